"""Lists and sorting on disk, so that a search's memory hardly grows with its length."""

import os
import pickle
import tempfile
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from lenslib.columns import Columns, gathered, joined, taken

Item = TypeVar("Item")
BLOCK_ROWS = 25_000
HELD_BYTES = 2**22  # up to which a list stays in memory


class Spill(Sequence[Item]):
    """A list in a nameless file, which no other program writes and which goes when the list does."""

    def __init__(self, folder: Path, items: Iterable[Item] = ()) -> None:
        self._file = tempfile.SpooledTemporaryFile(HELD_BYTES, dir=str(folder))  # noqa: SIM115
        self._starts: list[int] = []
        weakref.finalize(self, self._file.close)
        for item in items:
            self.append(item)

    def append(self, item: Item) -> int:
        """Returns its index."""
        self._starts.append(self._file.seek(0, os.SEEK_END))
        pickle.dump(item, self._file)
        self._file.flush()
        return len(self) - 1

    def __len__(self) -> int:
        return len(self._starts)

    def __getitem__(self, index: Any) -> Any:
        self._file.seek(self._starts[index])
        return pickle.load(self._file)


def sorted_blocks(parts: Iterable[Columns], key: Callable[[Columns], np.ndarray], folder: Path) -> Iterator[Columns]:
    """All their rows in stable order of `key`, BLOCK_ROWS at a time. Only the keys are ever all in memory."""
    runs: Spill[Columns] = Spill(folder, gathered(parts, BLOCK_ROWS))
    order = np.argsort(np.concatenate([key(run) for run in runs]), kind="stable").astype(np.int32)
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order), dtype=np.int32)
    shares: Spill[Columns] = Spill(folder)
    by_block = defaultdict(list)
    for run in runs:
        run["rank"], ranks = np.split(ranks, [len(run["id"])])
        for block in np.unique(blocks := run["rank"] // BLOCK_ROWS):
            by_block[block].append(shares.append(taken(run, blocks == block)))
    for block in sorted(by_block):
        rows = joined(shares[index] for index in by_block[block])
        places = np.argsort(rows.pop("rank"))
        yield taken(rows, places)
