"""Where things live."""

import os
from collections.abc import Callable
from pathlib import Path

from lenslib.errors import LenslibError

PACKAGE = Path(__file__).resolve().parent
CHECKOUT = PACKAGE.parent  # or site-packages


def _folder(variable: str, default: Callable[[], Path]) -> Path:
    return Path(os.environ.get(variable) or default()).expanduser().resolve()


def _nearest_project() -> Path:
    for folder in (Path.cwd(), *Path.cwd().parents, CHECKOUT):
        if (folder / "notebooks").is_dir() and (folder / "data" / "CLAIMS.csv").is_file():
            return folder
    raise LenslibError("there are no notebooks here: run `lenslib init DIR`, then work in DIR")


def home() -> Path:
    """The folder that holds notebooks/ and receives figures/ and runs/: the one we are in, or else the checkout."""
    return _folder("LENSLIB_HOME", _nearest_project)


def cache() -> Path:
    return _folder("LENSLIB_CACHE", lambda: home() / "data" / "cache")


def samples() -> Path:
    """The real samples that `lenslib fetch` downloads. The folder need not exist."""
    return _folder("LENSLIB_DATA", lambda: home() / "data" / "samples")


def figures(profile: str) -> Path:
    return home() / "figures" / profile


def runs(profile: str) -> Path:
    return home() / "runs" / profile
