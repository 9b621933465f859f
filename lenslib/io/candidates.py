"""Writing a ranked table."""

import re
from contextlib import suppress
from pathlib import Path

import numpy as np
from astropy.table import MaskedColumn, Table

from lenslib.cache import atomic
from lenslib.errors import BadFile

FORMATS = {".ecsv": "ascii.ecsv", ".fits": "fits", ".csv": "ascii.csv"}
LEADING_COLUMNS = ["id", "file", "score", "status"]


def check_output(path: Path) -> list[str]:
    """Refuse an unknown format, or an existing file that is no ranked table. Returns that table's columns."""
    if path.suffix.lower() not in FORMATS:
        raise BadFile(path, f"the output's name must end in {' or '.join(FORMATS)}")
    columns: list[str] = []
    if path.exists():
        with suppress(Exception):  # what cannot be read is not ours
            columns = Table.read(path, format=FORMATS[path.suffix.lower()]).colnames
        if columns[: len(LEADING_COLUMNS)] != LEADING_COLUMNS:
            raise BadFile(path, "exists and is not a table of lenslib's, so it is not overwritten")
    return columns


def _inert(text: str) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe. Negative ids stay as they are."""
    return f"'{text}" if re.match(r"[=+@\t\r]|-(?!\d+$)", text) else text


def write_candidates(table: Table, path: Path) -> None:
    """Write as ECSV, FITS or CSV, whole or not at all. Unknown numbers are masked."""
    if added := [name for name in check_output(path) if name not in table.colnames]:
        raise BadFile(path, f"has columns that overwriting would lose ({', '.join(added)}); choose another name")
    table, kind = table.copy(), FORMATS[path.suffix.lower()]
    for name in table.colnames:
        values = np.asarray(table[name])
        if values.dtype.kind == "f":
            table[name] = MaskedColumn(values, mask=np.isnan(values), fill_value=np.nan)
        elif values.dtype.kind == "U" and kind == "fits":
            table[name] = np.char.encode(values, "ascii", "backslashreplace")
        elif values.dtype.kind == "U" and kind == "ascii.csv":
            table[name] = [_inert(text) for text in values]
    with atomic(path) as scratch:
        table.write(scratch, format=kind)
