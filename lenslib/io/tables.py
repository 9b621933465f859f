"""Users' tables, as people and spreadsheets save them."""

import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from astropy import units
from astropy.coordinates import SkyCoord
from astropy.table import Table

from lenslib.errors import BadFile


def read_table(path: Path, required: Sequence[str]) -> Table:
    """A FITS, ECSV, VOTable or CSV table with its column names in lower case. A CSV file's cells stay text."""
    try:
        if path.suffix.lower() in (".csv", ".tsv", ".txt"):
            table = _read_delimited(path, required)
        else:
            table = Table.read(path)
            table.convert_bytestring_to_unicode()
        table.rename_columns(table.colnames, [name.strip().lower() for name in table.colnames])
    except Exception as error:  # astropy's readers raise many types
        raise BadFile(path, getattr(error, "strerror", None) or str(error).splitlines()[0]) from error
    if missing := [name for name in required if name not in table.colnames]:
        raise BadFile(path, f"no column named {', '.join(missing)}")
    return table


def _read_delimited(path: Path, required: Sequence[str]) -> Table:
    """Any separator, a title above the header, and empty rows."""
    lines = [line for line in path.read_text(encoding="utf-8-sig").splitlines() if line.strip(',;|\t" ')]
    if not lines:
        raise ValueError("the file is empty")
    start = next((row for row, line in enumerate(lines) if set(required) <= set(re.findall(r"\w+", line.lower()))), 0)
    separator = max(",;\t| ", key=lambda mark: (mark in lines[start] and mark != " ", lines[start].count(mark)))
    return Table.read(
        [lines[start].lstrip("# "), *lines[start + 1 :]],
        format="ascii.basic",
        delimiter=separator,
        comment=r"#\s",  # not a spreadsheet's #REF!
        guess=False,
        converters={"*": str},
        fill_values=None,
    )


def texts(table: Table, name: str) -> np.ndarray:
    """A column as plain stripped text, empty where it is masked."""
    cells = ("" if cell is None else unicodedata.normalize("NFKC", str(cell)) for cell in table[name].tolist())
    return np.array([cell.strip().replace("−", "-") for cell in cells], str)


def numbers(table: Table, name: str) -> np.ndarray:
    """A column as floats, decimal commas included. NaN where a cell is no number."""
    return pd.to_numeric([cell.replace(",", ".") for cell in texts(table, name)], errors="coerce").astype(float)


def positions(table: Table, path: Path) -> SkyCoord:
    """The `ra` and `dec` columns of the table read from `path`, in degrees unless they state a unit."""
    ra, dec = (units.Quantity(numbers(table, name), table[name].unit or "deg") for name in ("ra", "dec"))
    if not (known := np.isfinite(ra.value + dec.value)).all():
        raise BadFile(path, f"row {np.argmin(known) + 1} has no position in decimal degrees")
    try:
        return SkyCoord(ra, dec)
    except (ValueError, TypeError) as error:
        raise BadFile(path, str(error).splitlines()[0]) from error
