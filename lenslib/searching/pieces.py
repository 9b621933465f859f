"""The parts that a search is cut into, and the rows that each gives back."""

import threading
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from lenslib.columns import Columns

COLUMNS = {
    "quads": ("id", "file", "score", "status", "ra", "dec", "double_score"),
    "spectra": ("id", "file", "score", "status", "ra", "dec", "z_lens", "z_source", "snr"),
    "arcs": ("id", "file", "score", "status", "ra", "dec"),
}
REMARKS = ("unfamiliar", "note")
TEXT_COLUMNS = ("id", "file", "status", *REMARKS)
SMALL_FILE = 8 * 2**20  # bytes; larger files are opened beforehand, and cut into pieces
FILES_AT_ONCE, OBJECTS_AT_ONCE = 64, 512

# Held while files are open: astropy's checks for damage work through Python's warnings, which threads share.
OPENING = threading.Lock()


@dataclass(frozen=True)
class Options:
    kind: str
    bands: str = ""
    pixel_scale: float | None = None


@dataclass(frozen=True)
class Piece:
    """Some objects of one file, or of one file for each band.

    `rows` are their places in a stack or coadd; None for all. `listed` holds a catalogue's columns for them. With
    `on_tile` they are cut out at those positions. With a `status` nothing is read. `plain` are `files` unpacked.
    """

    files: tuple[Path, ...]
    rows: range | None = None
    listed: Columns = field(default_factory=dict)
    on_tile: bool = False
    status: str = ""
    plain: tuple[Path, ...] = ()
    guess: int = 1  # at the number of objects, where that is not yet known

    def __len__(self) -> int:
        return len(self.rows if self.rows is not None else self.listed.get("id", range(self.guess)))

    @property
    def span(self) -> slice:
        return slice(None) if self.rows is None else slice(self.rows.start, self.rows.stop)


def blank_rows(kind: str, count: int, **known: Any) -> Columns:
    """Every column of a search for `count` objects, empty but for those given."""
    columns = {name: known.get(name, "" if name in TEXT_COLUMNS else np.nan) for name in (*COLUMNS[kind], *REMARKS)}
    return {
        name: np.array(np.broadcast_to(values, count), str if name in TEXT_COLUMNS else float)
        for name, values in columns.items()
    }


def remarks(holds: Mapping[str, Any], count: int) -> np.ndarray:
    """For each of `count` objects, the remarks that hold for it, as one text."""
    codes = sum((np.asarray(each, int) << bit for bit, each in enumerate(holds.values())), np.zeros(count, int))
    distinct, places = np.unique(codes, return_inverse=True)
    return np.array(["; ".join(text for bit, text in enumerate(holds) if code >> bit & 1) for code in distinct], str)[
        places
    ]


def spans(count: int, most: int) -> Iterator[range]:
    return (range(start, min(start + most, count)) for start in range(0, count, most))


def into_tasks(pieces: Iterable[Piece]) -> Iterator[list[Piece]]:
    """Small pieces together, so that each task is worth a file of results."""
    waiting: list[Piece] = []
    for piece in pieces:
        waiting.append(piece)
        if len(waiting) >= FILES_AT_ONCE or sum(map(len, waiting)) >= OBJECTS_AT_ONCE // 2:
            yield waiting
            waiting = []
    if waiting:
        yield waiting
