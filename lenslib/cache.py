"""Results on disk, keyed on a stage's arguments and its source code."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from astropy.table import Table
from filelock import FileLock

from lenslib import paths
from lenslib.fingerprint import digest


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` only once the block has finished."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{os.getpid()}-{path.name}")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def _ensure(stage: Callable[..., Any], arguments: tuple[Any, ...], fill: Callable[[Path], object]) -> Path:
    folder = paths.cache() / f"{stage.__name__}-{digest(stage, arguments)}"
    if not folder.is_dir():
        partial = folder.with_suffix(".partial")
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            if not folder.is_dir():
                partial.mkdir(exist_ok=True)
                fill(partial)
                partial.rename(folder)
    return folder


def cached_folder(stage: Callable[..., object], *arguments: Any) -> Path:
    """The folder that `stage(folder, *arguments)` fills. After a kill the stage gets its unfinished folder back."""
    return _ensure(stage, arguments, lambda folder: stage(folder, *arguments))


def cached_table(stage: Callable[..., Table], *arguments: Any) -> Table:
    """The table that `stage(*arguments)` returns."""
    folder = _ensure(stage, arguments, lambda folder: stage(*arguments).write(folder / "table.ecsv", overwrite=True))
    return Table.read(folder / "table.ecsv")
