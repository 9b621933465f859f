"""Where things live. Nothing here depends on the working directory."""

import os
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
CHECKOUT = PACKAGE.parent


def _folder(variable: str, default: Path) -> Path:
    return Path(os.environ.get(variable) or default).expanduser().resolve()


def home() -> Path:
    """The folder that holds notebooks/ and receives figures/ and runs/."""
    return _folder("LENSLIB_HOME", CHECKOUT)


def cache() -> Path:
    return _folder("LENSLIB_CACHE", home() / "data" / "cache")


def samples() -> Path:
    """The real samples that `lenslib fetch` downloads. The folder need not exist."""
    return _folder("LENSLIB_DATA", home() / "data" / "samples")


def figures(profile: str) -> Path:
    return home() / "figures" / profile


def runs(profile: str) -> Path:
    return home() / "runs" / profile
