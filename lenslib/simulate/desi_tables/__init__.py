"""Numbers measured from real spectra for the DESI simulator. Each file's header names its source."""

import functools
from pathlib import Path

from astropy.table import Table

FOLDER = Path(__file__).parent


@functools.cache
def table(name: str) -> Table:
    return Table.read(FOLDER / f"{name}.csv", format="ascii.csv", comment="#")


def level(name: str) -> float:
    """One number of levels.csv."""
    levels = table("levels")
    return float(levels["value"][levels["name"] == name][0])
