"""Where a search keeps its finished chunks, so that the same command carries on after an interruption."""

import functools
import glob
import hashlib
import os
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from lenslib import paths
from lenslib.cache import atomic
from lenslib.columns import Columns
from lenslib.errors import BadFile, LenslibError
from lenslib.io.discovery import redshift_files
from lenslib.io.image_files import unpack
from lenslib.searching.pieces import Piece


@functools.cache
def code_digest() -> str:
    """Of all the code between a file and its score."""
    files = [
        file
        for pattern in ("*.py", "io/*.py", "finders/*.py", "searching/*.py")
        for file in paths.PACKAGE.glob(pattern)
    ]
    return hashlib.sha256(b"".join(file.read_bytes() for file in sorted(files))).hexdigest()


def _identity(file: Path) -> str:
    """Changes when the file does, even if its size and modification time are put back."""
    status = file.stat() if file.exists() else None
    return f"{file} {status and (status.st_size, status.st_mtime_ns, status.st_ctime_ns)}"


@dataclass(frozen=True)
class Workspace:
    """`settings` describes all but the inputs that a result depends on. Unless `resumable`, no chunk is kept."""

    folder: Path
    settings: str
    resumable: bool

    def chunk_file(self, task: Sequence[Piece]) -> Path:
        hasher = hashlib.sha256(f"{self.settings} {code_digest()}".encode())
        for piece in task:
            files = [each for file in piece.files for each in (file, *redshift_files(file))]
            hasher.update(os.fsencode(repr((*map(_identity, files), piece.rows, piece.on_tile, piece.status))))
            for name, values in piece.listed.items():
                hasher.update(f"{name} {values.dtype}".encode() + values.tobytes())
        return self.folder / f"{hasher.hexdigest()[:24]}.npy"

    def recall(self, file: Path) -> Columns | None:
        try:
            records = np.load(file)
            return {name: records[name] for name in records.dtype.names}
        except (OSError, ValueError, EOFError):  # absent, or damaged by a power cut
            return None

    def keep(self, file: Path, rows: Columns) -> None:
        if self.resumable:
            with atomic(file) as scratch:
                np.save(
                    scratch, np.rec.fromarrays(list(rows.values()), [(name, each.dtype) for name, each in rows.items()])
                )

    def unpacked(self, file: Path) -> Path:
        """A plain copy of a large compressed file."""
        name = hashlib.sha256(os.fsencode(_identity(file))).hexdigest()[:24]
        copy = self.folder / name / file.name.removesuffix(".gz").removesuffix(".GZ")
        if not copy.exists():
            try:
                with atomic(copy) as scratch:
                    unpack(file, scratch)
            except (EOFError, zlib.error, zipfile.BadZipFile, OSError) as error:
                if getattr(error, "errno", None) and getattr(error, "filename", None) != str(file):
                    raise  # our disk, not their file
                raise BadFile(file, "the file is truncated or damaged; download it again") from error
        return copy


@contextmanager
def open_workspace(output: Path | None, settings: str) -> Iterator[Workspace]:
    """A hidden folder beside the output, which is removed once the block has finished."""
    if output is None:
        with tempfile.TemporaryDirectory() as scratch:
            yield Workspace(Path(scratch), settings, resumable=False)
        return
    folder = output.with_name(f".{output.name}.chunks")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / "lock", timeout=0):
            for leftover in output.parent.glob(f".[0-9]*-{glob.escape(output.name)}"):
                leftover.unlink()
            try:
                yield Workspace(folder, settings, resumable=True)
            except LenslibError:
                if not any(folder.glob("*.npy")):
                    shutil.rmtree(folder)
                raise
            shutil.rmtree(folder)
    except Timeout:
        raise LenslibError(f"another search is writing to {output}") from None
    except OSError as error:
        raise LenslibError(
            f"{error.filename or output}: {error.strerror}; the same command carries on from here"
        ) from error
