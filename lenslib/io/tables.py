"""Users' tables, as people and spreadsheets save them."""

import re
import unicodedata
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from astropy import units
from astropy.coordinates import SkyCoord
from astropy.table import Table
from astropy.utils.exceptions import AstropyWarning

from lenslib.errors import BadFile
from lenslib.io.discovery import FITS, has_ending


def read_table(path: Path, required: Sequence[str], expected: Sequence[Sequence[str]] = ()) -> Table:
    """A FITS, ECSV, VOTable or CSV table with its column names in lower case. A CSV file's cells stay text.

    Its header is the first line with all the `required` names and one of each group of `expected` ones.
    """
    try:
        if path.suffix.lower() in (".csv", ".tsv", ".txt", ".dat"):
            table = _read_delimited(path, [*([name] for name in required), *expected])
        else:
            with warnings.catch_warnings(action="ignore", category=AstropyWarning):
                table = Table.read(path, **({"memmap": True} if has_ending(path, FITS) else {}))
        table.rename_columns(table.colnames, [name.strip().lower() for name in table.colnames])
    except Exception as error:  # astropy's readers raise many types
        raise BadFile(path, getattr(error, "strerror", None) or str(error).splitlines()[0]) from error
    if missing := [name for name in required if name not in table.colnames]:
        raise BadFile(path, f"no column named {', '.join(missing)}")
    return table


def _separator(line: str) -> str:
    return max(",;\t| ", key=lambda mark: (mark in line and mark != " ", line.count(mark)))


def _is_header(line: str, last_line: str, groups: Sequence[Sequence[str]]) -> bool:
    """Whether its cells have a name from each group. A title may use the same words, but not as cells of this table."""
    separator = _separator(line)
    cells = [re.sub(r"[(\[].*", "", cell).strip('#" \ufeff\xa0') for cell in line.lower().split(separator)]
    is_title = separator == " " and len(line.lstrip("# ").split()) > len(last_line.split())
    return not is_title and all(set(cells).intersection(group) for group in groups)


def _read_delimited(path: Path, groups: Sequence[Sequence[str]]) -> Table:
    """Any separator, a title above the header, and empty rows."""
    lines = [line for line in path.read_text(encoding="utf-8-sig").splitlines() if line.strip(',;|\t" ')]
    if not lines:
        raise ValueError("the file is empty")
    start = next((row for row, line in enumerate(lines[:500]) if _is_header(line, lines[-1], groups)), 0)
    separator = _separator(lines[start])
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
    if table[name].dtype.kind in "biuf":
        return np.ma.filled(np.ma.asarray(table[name]).astype(float), np.nan).view(np.ndarray)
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
