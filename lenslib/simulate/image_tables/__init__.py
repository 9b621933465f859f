"""Numbers measured from catalogues and templates for the image simulator. Each file's header names its source."""

import functools
from pathlib import Path

import numpy as np
from astropy.table import Table

FOLDER = Path(__file__).parent


@functools.cache
def table(name: str) -> Table:
    return Table.read(FOLDER / f"{name}.csv", format="ascii.csv", comment="#")


def interpolate(name: str, at: np.ndarray, columns: list[str]) -> np.ndarray:
    """Some columns of a table at the given values of its first: (..., columns)."""
    rows = table(name)
    return np.stack([np.interp(at, rows.columns[0], rows[column]) for column in columns], axis=-1)
