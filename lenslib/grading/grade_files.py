"""Grades on disk: in one folder, a file for each grader, to which every change adds a line of JSON."""

import json
import os
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from filelock import FileLock

from lenslib.errors import BadFile, LenslibError
from lenslib.grading.candidates import KEPT, Candidate, Ranked, key_of, read_candidates
from lenslib.searching.search import Name

FORMAT = 1
ENDING = ".grades.jsonl"
SCHEMES = {
    "0-3": {"0": "no lens", "1": "most likely a lens", "2": "possibly a lens", "3": "looks like one, but is not"},
    "A-B": {"0": "no lens", "A": "a clear lens", "B": "possibly a lens"},
}
LENS_GRADES, OTHER_GRADES = ("2", "B", "1", "A"), ("0", "3")  # each from the least to the most lens-like


class Mark(NamedTuple):
    """What one grader says of one candidate. An empty `grade` is none. A `mock` is the seed of a hidden mock lens."""

    grader: str
    candidate: Candidate
    mock: int = 0
    grade: str = ""
    tags: tuple[str, ...] = ()
    comment: str = ""
    time: str = ""

    @property
    def key(self) -> tuple[str, int]:
        return key_of(self.candidate), self.mock


def folder_beside(table: Name) -> Path:
    """Where the notebooks keep a table's grades unless told otherwise."""
    return (path := Path(table).expanduser()).with_name(f"{path.stem}-grades")


def _line(mark: Mark) -> bytes:
    kept = {name: None if pd.isna(value := mark.candidate[name]) else value for name in KEPT}
    stamped = mark._replace(candidate=kept, time=datetime.now(UTC).isoformat(timespec="milliseconds"))
    return json.dumps({"format": FORMAT} | stamped._asdict()).encode() + b"\n"


def append_marks(folder: Path, marks: list[Mark]) -> None:
    """One grader's marks, which are on the disk itself when this returns."""
    file = folder / (re.sub(r"\W+", "-", marks[0].grader)[:60] + ENDING)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / f".{file.name}.lock"), open(file, "a+b") as stream:
            stream.seek(max(0, stream.tell() - 1))
            after_cut_line = b"" if stream.read(1) in b"\n" else b"\n"
            stream.write(after_cut_line + b"".join(map(_line, marks)))
            stream.flush()
            os.fsync(stream.fileno())
    except OSError as error:
        raise BadFile(file, f"{error.strerror}, so this was not saved") from error


def _marks_in(file: Path) -> Iterator[Mark]:
    for number, line in enumerate(file.read_bytes().splitlines(), 1):
        try:
            entry = json.loads(line)
            if entry.pop("format") > FORMAT:
                raise BadFile(file, "was written by a later version of lenslib")
            stored = entry["candidate"]
            candidate = {name: np.nan if stored[name] is None else stored[name] for name in KEPT}
            mark = Mark(**entry | {"candidate": candidate, "tags": tuple(entry["tags"])})
        except (ValueError, KeyError, TypeError, AttributeError):
            if line.strip():
                warnings.warn(f"{file}: line {number} is cut short or damaged, and is passed over", stacklevel=1)
        else:
            yield mark


def read_marks(folder: Name) -> list[Mark]:
    """Each grader's last word on each candidate. A folder that does not exist has none."""
    latest: dict[tuple[Any, ...], Mark] = {}
    for file in sorted(Path(folder).expanduser().glob(f"[!.]*{ENDING}")):
        own = {(mark.grader, *mark.key): mark for mark in _marks_in(file)}
        latest |= {key: mark for key, mark in own.items() if key not in latest or mark.time >= latest[key].time}
    return list(latest.values())


def own_marks(folder: Path, grader: str, kind: str) -> dict[tuple[str, int], Mark]:
    """One grader's marks by their `key`, once the folder is seen to be for this kind of search."""
    if not grader.strip():
        raise LenslibError("the grader needs a name")
    marks = read_marks(folder)
    if marks and marks[0].candidate["kind"] != kind:
        raise BadFile(folder, f"holds grades of {marks[0].candidate['kind']}; use another folder for {kind}")
    return {mark.key: mark for mark in marks if mark.grader == grader}


def record_grades(
    ranked: Ranked, folder: Name, grades: Mapping[Any, Any] | Iterable[Any], *, grader: str, **search: Any
) -> None:
    """Enter grades that were given elsewhere, as {id: grade} or such pairs. Nothing is written if one is wrong."""
    candidates, path = read_candidates(ranked, **search), Path(folder).expanduser()
    given = {str(name): str(grade).strip().upper() for name, grade in dict(grades).items()}
    rows = candidates[candidates["id"].isin(given)]
    counts = rows["id"].value_counts().to_dict()
    for name, grade in given.items():
        if grade not in (*LENS_GRADES, *OTHER_GRADES):
            raise LenslibError(f"{name} has the grade {grade!r}; it must be 0, 1, 2, 3, A or B")
        if counts.get(name) != 1:
            raise LenslibError(f"the table has {counts.get(name, 'no')} scored objects named {name}")
    earlier = own_marks(path, grader, candidates["kind"][0])
    marks = [earlier.get((key_of(row), 0), Mark(grader, row)) for row in rows.to_dict("records")]
    if changed := [mark._replace(grade=new) for mark in marks if mark.grade != (new := given[mark.candidate["id"]])]:
        append_marks(path, changed)
