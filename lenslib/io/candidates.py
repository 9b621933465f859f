"""Writing a ranked table, a block at a time, so that its size costs little memory."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
from astropy.io import fits
from astropy.table import MaskedColumn, Table

from lenslib.cache import atomic
from lenslib.errors import BadFile

ENDINGS = (".ecsv", ".fits", ".csv")
LEADING_COLUMNS = ["id", "file", "score", "status"]


def _columns_of(path: Path) -> list[str]:
    if path.suffix.lower() == ".fits":
        with fits.open(path) as hdus:
            return hdus[1].columns.names if len(hdus) == 2 else []
    with open(path, encoding="utf-8") as stream:
        return re.findall(r'[^\s,"]+', next(line for line in stream if not line.startswith("#")))


def check_output(path: Path, columns: list[str] | None = None) -> None:
    """Refuse an unknown format, or an existing file that is no ranked table or has more than these columns."""
    if path.suffix.lower() not in ENDINGS:
        raise BadFile(path, f"the output's name must end in {' or '.join(ENDINGS)}")
    if path.exists():
        present: list[str] = []
        with suppress(Exception):  # what cannot be read is not ours
            present = _columns_of(path)
        if present[: len(LEADING_COLUMNS)] != LEADING_COLUMNS:
            raise BadFile(path, "exists and is not a table of lenslib's, so it is not overwritten")
        if added := [name for name in present if columns and name not in columns]:
            raise BadFile(path, f"has columns that overwriting would lose ({', '.join(added)}); choose another name")


def _is_text(column: pd.Series) -> bool:
    return column.dtype.kind == "O"


def as_table(frame: pd.DataFrame, meta: Mapping[str, Any]) -> Table:
    """With unknown numbers masked."""
    table = Table(meta=dict(meta))
    for name, column in frame.items():
        values = np.array(column.tolist(), str) if _is_text(column) else column.to_numpy(copy=True)
        if values.dtype.kind == "f":
            values = MaskedColumn(values, mask=np.isnan(values), fill_value=np.nan)
        table.add_column(values, name=name, copy=False)
    return table


def _inert(text: str) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe. Negative ids stay as they are."""
    return f"'{text}" if re.match(r"[=+@\t\r]|-(?!\d+$)", text) else text


def _write_text(
    blocks: Sequence[pd.DataFrame], names: list[str], meta: Mapping[str, Any], stream: IO[bytes], is_ecsv: bool
) -> None:
    header = io.StringIO()
    as_table(blocks[0][names][:0], meta if is_ecsv else {}).write(
        header, format="ascii.ecsv" if is_ecsv else "ascii.csv", delimiter=","
    )
    stream.write(header.getvalue().encode())
    for block in (each[names] for each in blocks):
        if not is_ecsv:
            block = block.apply(lambda column: column.astype(str).map(_inert) if _is_text(column) else column)
        stream.write(
            block.to_csv(header=False, index=False, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n").encode(
                errors="backslashreplace"
            )
        )


def _ascii(text: str) -> bytes:
    return text.encode("ascii", "backslashreplace")


def _write_fits(blocks: Sequence[pd.DataFrame], names: list[str], meta: Mapping[str, Any], stream: IO[bytes]) -> None:
    columns, count = blocks[0][names], 0
    widths = {name: 1 for name, column in columns.items() if _is_text(column)}
    for block in blocks:
        count += len(block)
        widths = {
            name: max([most, *(len(_ascii(text)) for text in block[name].unique())]) for name, most in widths.items()
        }
    record = np.dtype([(name, f"S{widths[name]}" if name in widths else each.dtype) for name, each in columns.items()])
    cards = {key: _ascii(value).decode() if isinstance(value, str) else value for key, value in meta.items()}
    header = fits.table_to_hdu(Table(np.zeros(0, record), meta=cards), character_as_bytes=True).header
    header["NAXIS2"] = count
    stream.write((fits.PrimaryHDU().header.tostring() + header.tostring()).encode())
    for block in (each[names] for each in blocks):
        rows = np.zeros(len(block), record.newbyteorder(">"))
        for name, column in block.items():
            if column.dtype == bool:
                rows[name].view(np.uint8)[:] = np.where(column, ord("T"), ord("F"))
            else:
                rows[name] = [_ascii(text) for text in column.tolist()] if name in widths else column
        stream.write(rows.tobytes())
    stream.write(bytes(-stream.tell() % 2880))


def write_blocks(blocks: Sequence[pd.DataFrame], names: list[str], meta: Mapping[str, Any], path: Path) -> None:
    """The named columns as ECSV, FITS or CSV, whole or not at all. NaN is unknown. CSV has no place for `meta`."""
    check_output(path, names)
    with atomic(path) as scratch, open(scratch, "wb") as stream:
        if path.suffix.lower() == ".fits":
            _write_fits(blocks, names, meta, stream)
        else:
            _write_text(blocks, names, meta, stream, path.suffix.lower() == ".ecsv")


def write_candidates(table: Table, path: Path) -> None:
    frame = pd.DataFrame({name: np.asarray(table[name]) for name in table.colnames})
    write_blocks([frame], table.colnames, table.meta, path)
