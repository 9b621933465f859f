"""What the graders of one folder say together, how well they agree, and how many hidden mocks each one found."""

from collections import defaultdict
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd

from lenslib.analysis import metrics
from lenslib.errors import BadFile
from lenslib.grading.candidates import KEPT
from lenslib.grading.grade_files import FORMAT, LENS_GRADES, OTHER_GRADES, Mark, read_marks
from lenslib.io.candidates import write_blocks
from lenslib.searching.search import Name

VERDICT = ("status", "grade", "graders", "grades", "tags", "comments")


def _verdict(marks: list[Mark]) -> tuple[str | int, ...]:
    grades = [mark.grade for mark in marks if mark.grade]
    lead = sum(1 if grade in LENS_GRADES else -1 for grade in grades)
    status = "lens" if lead > 0 else "no lens" if lead < 0 else "disputed" if grades else "ungraded"
    return (
        status,
        max(LENS_GRADES if lead > 0 else OTHER_GRADES, key=grades.count) if lead else "",
        len(grades),
        "; ".join(f"{mark.grader}: {mark.grade}" for mark in marks if mark.grade),
        "; ".join(sorted({tag for mark in marks for tag in mark.tags})),
        "; ".join(f"{mark.grader}: {mark.comment}" for mark in marks if mark.comment),
    )


def consensus(folder: Name) -> pd.DataFrame:
    """A row for each marked candidate, best score first. Hidden mocks are never among them.

    `status` is what most graders say: "lens", "no lens", "disputed" in a tie, or "ungraded". `grade` is the commonest
    on that side, and the more cautious of equally common ones.
    """
    by_candidate = defaultdict(list)
    for mark in read_marks(folder):
        if not mark.mock and (mark.grade or mark.tags or mark.comment):
            by_candidate[mark.key].append(mark)
    rows = [(*marks[-1].candidate.values(), *_verdict(marks)) for marks in by_candidate.values()]
    frame = pd.DataFrame(rows, columns=[*KEPT, *VERDICT])
    return frame.sort_values(["score", "id", "file"], ascending=[False, True, True], ignore_index=True)


def export(folder: Name, output: Name) -> None:
    """Write `consensus` as .ecsv, .fits or .csv. Only an earlier export, with no column added, is replaced."""
    if not len(frame := consensus(folder)):
        raise BadFile(Path(folder), "holds no grades")
    kind = frame["kind"][0]
    names = [
        "id",
        "file",
        "score",
        *VERDICT,
        "ra",
        "dec",
        *(("z_lens", "z_source", "snr") if kind == "spectra" else ()),
    ]
    write_blocks([frame], names, {"search": kind, "format": FORMAT}, Path(output).expanduser())


def _kappa(first: np.ndarray, second: np.ndarray) -> float:
    by_chance = first.mean() * second.mean() + (1 - first.mean()) * (1 - second.mean())
    return (np.mean(first == second) - by_chance) / (1 - by_chance) if by_chance < 1 else np.nan


def _grades_by_grader(folder: Name, mocks: bool) -> dict[str, dict[tuple[str, int], str]]:
    grades: dict[str, dict[tuple[str, int], str]] = defaultdict(dict)
    for mark in read_marks(folder):
        if mark.grade and bool(mark.mock) == mocks:
            grades[mark.grader][mark.key] = mark.grade
    return dict(sorted(grades.items()))


def agreement(folder: Name) -> pd.DataFrame:
    """For each pair of graders, on the candidates that both graded. Cohen's kappa is for lens or not: 0 is chance."""
    rows = []
    for (one, first), (other, second) in combinations(_grades_by_grader(folder, False).items(), 2):
        if both := sorted(first.keys() & second.keys()):
            grades = np.array([[each[key] for key in both] for each in (first, second)])
            kappa = metrics.bootstrap(_kappa, *np.isin(grades, LENS_GRADES))
            rows.append((one, other, len(both), metrics.fraction(grades[0] == grades[1]), kappa))
    return pd.DataFrame(rows, columns=["grader", "other grader", "both graded", "same grade", "kappa"])


def mock_completeness(folder: Name) -> pd.DataFrame:
    """The share of the hidden mock lenses that each grader took for lenses."""
    rows = [
        (grader, len(grades), metrics.fraction(np.isin(list(grades.values()), LENS_GRADES)))
        for grader, grades in _grades_by_grader(folder, True).items()
    ]
    return pd.DataFrame(rows, columns=["grader", "mocks seen", "completeness"])
