"""GAMA's AUTOZ redshifts: the two best peaks of each spectrum, and the strengths of the next two."""

from pathlib import Path

import numpy as np
from astropy.table import Table, vstack

from lenslib import paths
from lenslib.io.catalogs import read_placed_table
from lenslib.io.tables import numbers, read_table

# Our names for the columns of AATSpecAutozAll.
AUTOZ_COLUMNS = {
    "z1": "z",
    "sigma1": "cc_sigma",
    "template1": "template",
    "z2": "z2",
    "sigma2": "cc_sigma2",
    "template2": "template2",
    "sigma3": "cc_sigma3",
    "sigma4": "cc_sigma4",
}
SAMPLE_FILES = {"Knabel et al. 2023": "knabel2023_autoz_42.csv", "Li et al. 2020": "li2020_candidates_autoz_36.csv"}


def read_autoz(path: Path) -> Table:
    """`ra`, `dec` and AUTOZ_COLUMNS for each spectrum of a table with GAMA's column names."""
    table, places = read_placed_table(path, list(AUTOZ_COLUMNS.values()))
    ra, dec = places.T
    return Table({"ra": ra, "dec": dec} | {ours: numbers(table, theirs) for ours, theirs in AUTOZ_COLUMNS.items()})


def autoz_sample() -> Table | None:
    """78 real spectra of KiDS lens candidates, with their `sample` and, for 36, `zphot`. None if they are absent."""
    parts = []
    for name, file in SAMPLE_FILES.items():
        if not (path := paths.samples() / "gama_autoz" / file).is_file():
            return None
        table = read_table(path, ())
        table["sigma4"] = table["sigma3"]  # as in the source of these rows
        part = Table({column: numbers(table, column) for column in ("gama_id", "ra", "dec", *AUTOZ_COLUMNS)})
        part["zphot"], part["sample"] = numbers(table, "zphot") if "zphot" in table.colnames else np.nan, name
        parts.append(part)
    return vstack(parts)
