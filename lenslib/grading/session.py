"""One grader's way through a list of candidates. It knows nothing of how they are shown."""

import zlib
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lenslib.errors import LenslibError
from lenslib.grading.candidates import key_of
from lenslib.grading.grade_files import Mark, append_marks, own_marks
from lenslib.grading.mocks import can_host


def _hidden_mocks(candidates: pd.DataFrame, listed: int, share: float) -> list[tuple[int, int]]:
    """Rows and seeds, the same for every grader. Hosts are the next best objects, or else the worst of the list."""
    hosts = np.flatnonzero(can_host(candidates))
    hosts = np.r_[hosts[hosts >= listed], hosts[hosts < listed][::-1]][: int(np.ceil(share * listed))]
    if share and not len(hosts):
        raise LenslibError("none of these objects can be given a mock lens")
    return [(row, 1 + zlib.crc32(ascii(key_of(candidates.loc[row])).encode())) for row in hosts.tolist()]


class Session:
    """Places count along the list as this grader sees it. Every change is on disk before it shows."""

    def __init__(
        self, candidates: pd.DataFrame, folder: Path, grader: str, top: int | None, blind: bool, mocks: float
    ) -> None:
        if not 0 <= mocks <= 1 or (mocks and not blind):
            raise LenslibError("mocks is a share from 0 to 1, and needs blind=True, or the scores would give them away")
        if top is not None and top < 1:
            raise LenslibError(f"top must be 1 or more, not {top}")
        self.folder, self.grader, self.blind, self.kind = folder, grader, blind, candidates["kind"][0]
        self._marks, listed = own_marks(folder, grader, self.kind), len(candidates[:top])
        self._columns = {name: column.to_numpy() for name, column in candidates.items()}
        self._order = [(row, 0) for row in range(listed)] + _hidden_mocks(candidates, listed, mocks)
        if blind:
            np.random.default_rng(zlib.crc32(grader.encode())).shuffle(self._order)
        self._undone_by: list[dict[int, Mark]] = []
        self.is_graded = np.array([bool(self.mark(place).grade) for place in range(len(self))])
        self.place = int(np.argmin(self.is_graded))

    def __len__(self) -> int:
        return len(self._order)

    def mark(self, place: int) -> Mark:
        row, mock = self._order[place]
        candidate = {name: values[row] for name, values in self._columns.items()}
        blank = Mark(self.grader, candidate, mock)
        return self._marks.get(blank.key, blank)._replace(candidate=candidate)

    def ungraded(self, start: int, count: int) -> list[int]:
        """The next places from `start`, going round at the end."""
        waiting = np.flatnonzero(~self.is_graded)
        return np.roll(waiting, -np.searchsorted(waiting, start))[:count].tolist()

    def _store(self, marks: dict[int, Mark]) -> None:
        append_marks(self.folder, list(marks.values()))
        for place, mark in marks.items():
            self._marks[mark.key], self.is_graded[place] = mark, bool(mark.grade)

    def change(self, places: list[int], **changes: Any) -> None:
        """Set `grade`, `tags` or `comment`, as one step for `undo`."""
        if before := {place: self.mark(place) for place in places}:
            self._store({place: mark._replace(**changes) for place, mark in before.items()})
            self._undone_by.append(before)

    def move_on(self, after: int) -> None:
        self.place = (*self.ungraded(after + 1, 1), after)[0]

    def undo(self) -> None:
        if self._undone_by:
            self._store(self._undone_by[-1])
            self.place = next(iter(self._undone_by.pop()))
