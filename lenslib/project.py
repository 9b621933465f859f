"""`lenslib init`: a folder of notebooks to work in, copied out of the installed package."""

import shutil
from pathlib import Path

from lenslib import paths
from lenslib.errors import BadFile

PACKED = paths.PACKAGE.with_name("lenslib_project")  # where a wheel puts these files
PATTERNS = ("notebooks/[0-9]*.*", "benchmarks/*.*", "data/*.?sv", "data/README.md", "docs/*.md")
PAIRING = 'formats = "notebooks///ipynb,notebooks///py:percent"\ncell_metadata_filter = "tags,-all"\n'


def init_project(folder: Path) -> None:
    """Files that are there already must be the same as ours, since they may hold someone's work."""
    source = PACKED if PACKED.is_dir() else paths.CHECKOUT
    copies = {folder / file.relative_to(source): file for pattern in PATTERNS for file in source.glob(pattern)}
    try:
        for copy, file in copies.items():
            if copy.exists() and copy.read_bytes() != file.read_bytes():
                raise BadFile(copy, "exists and differs from lenslib's, so nothing was copied; choose another folder")
        for copy in sorted(copies, key=lambda copy: copy.suffix == ".py"):  # jupytext wants the script to be the newer
            copy.parent.mkdir(parents=True, exist_ok=True)
            if not copy.exists():
                shutil.copyfile(copies[copy], copy)
        if not (folder / "jupytext.toml").exists():
            (folder / "jupytext.toml").write_text(PAIRING)
    except OSError as error:
        raise BadFile(error.filename or folder, error.strerror or "cannot be written") from error
