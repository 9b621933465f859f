"""Users' tables, as people and spreadsheets save them."""

import csv
import re
import unicodedata
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, count, islice
from pathlib import Path

import numpy as np
import pandas as pd
from astropy.table import Table, vstack
from astropy.utils.exceptions import AstropyWarning

from lenslib.errors import BadFile
from lenslib.io.discovery import FITS, has_ending

BLOCK_ROWS = 20_000
DELIMITED = (".csv", ".tsv", ".txt", ".dat")
COMMENT = re.compile(r"#\s")  # not a spreadsheet's #REF!


def table_blocks(
    path: Path, required: Sequence[str], expected: Sequence[Sequence[str]] = (), *, whole: bool = False
) -> Iterator[Table]:
    """A FITS, ECSV, VOTable or CSV table in parts, with its column names in lower case. A CSV file's cells stay text.

    Its header is the first line with all the `required` names and one of each group of `expected` ones. With
    `whole` only CSV comes in parts, so that a mapped FITS table need not be copied together again.
    """
    try:
        groups = [*([name] for name in required), *expected]
        for table in _delimited_blocks(path, groups) if has_ending(path, DELIMITED) else _typed_blocks(path, whole):
            table.rename_columns(table.colnames, [name.strip().lower() for name in table.colnames])
            if missing := [name for name in required if name not in table.colnames]:
                raise ValueError(f"no column named {', '.join(missing)}")
            yield table
    except Exception as error:  # astropy's readers raise many types
        raise BadFile(path, getattr(error, "strerror", None) or str(error).splitlines()[0]) from error


def read_table(path: Path, required: Sequence[str], expected: Sequence[Sequence[str]] = ()) -> Table:
    """The whole of `table_blocks`."""
    blocks = list(table_blocks(path, required, expected, whole=True))
    return vstack(blocks) if len(blocks) > 1 else blocks[0]


def _typed_blocks(path: Path, whole: bool) -> Iterable[Table]:
    with warnings.catch_warnings(action="ignore", category=AstropyWarning):
        table = Table.read(path, **({"memmap": True} if has_ending(path, FITS) else {}))
    if whole or not len(table):
        return [table]
    return (table[start : start + BLOCK_ROWS] for start in range(0, len(table), BLOCK_ROWS))


def _separator(line: str) -> str:
    return max(",;\t| ", key=lambda mark: (mark in line and mark != " ", line.count(mark)))


def _is_header(line: str, last_line: str, groups: Sequence[Sequence[str]]) -> bool:
    """Whether its cells have a name from each group. A title may use the same words, but not as cells of this table."""
    separator = _separator(line)
    cells = [re.sub(r"[(\[].*", "", cell).strip('#" \ufeff\xa0') for cell in line.lower().split(separator)]
    is_title = separator == " " and len(line.lstrip("# ").split()) > len(last_line.split())
    return not is_title and all(set(cells).intersection(group) for group in groups)


def _is_filled(line: str) -> bool:
    return bool(line.strip(',;|\t" \n'))


def _cells(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)


@contextmanager
def _below_header(path: Path, groups: Sequence[Sequence[str]]) -> Iterator[tuple[list[str], str, Iterator[str]]]:
    """Distinct column names, the separator, and the lines that follow. A title may stand above the header."""
    with open(path, encoding="utf-8-sig") as stream:
        if not (head := [line.rstrip("\n") for line in islice(filter(_is_filled, stream), 500)]):
            raise ValueError("the file is empty")
        start = next((row for row, line in enumerate(head) if _is_header(line, head[-1], groups)), 0)
        separator, below = _separator(head[start]), chain(head[start + 1 :], stream)
        given = [name.strip().lower() for name in next(_cells(chain([head[start].lstrip("# ")], below), separator))]
        names = [name if name and given.index(name) == at else f"{name}_{at}" for at, name in enumerate(given)]
        yield names, separator, below


def _delimited_blocks(path: Path, groups: Sequence[Sequence[str]]) -> Iterator[Table]:
    with _below_header(path, groups) as (names, separator, lines):
        rows = _cells((line for line in lines if _is_filled(line) and not COMMENT.match(line)), separator)
        for number in count():
            cells: list[str] = []
            for row in islice(rows, BLOCK_ROWS):
                if len(row) != len(names):
                    raise ValueError(
                        f"the row that begins {row[0]!r} has {len(row)} cells, and the header {len(names)}"
                    )
                cells += row
            if number and not cells:
                return
            yield Table([np.array(cells[at :: len(names)], str) for at in range(len(names))], names=names, copy=False)


def read_measurements(path: Path, expected: Sequence[Sequence[str]]) -> Table:
    """`read_table` for a table without identifiers. Text that is all numbers is read as such, which is faster."""
    if has_ending(path, DELIMITED):
        with suppress(OSError, ValueError, csv.Error), _below_header(path, expected) as (names, separator, lines):
            if first := next(filter(_is_filled, lines), ""):
                values = np.loadtxt(
                    chain([first], lines), comments=None, delimiter=separator.strip(" ") or None, ndmin=2
                )
                return Table(list(values.T), names=names)
    return read_table(path, (), expected)


def texts(table: Table, name: str) -> np.ndarray:
    """A column as plain stripped text, empty where it is masked."""
    cells = ("" if cell is None else unicodedata.normalize("NFKC", str(cell)) for cell in table[name].tolist())
    return np.array([cell.strip().replace("−", "-") for cell in cells], str)


def numbers(table: Table, name: str) -> np.ndarray:
    """A column as floats, decimal commas included. NaN where a cell is no number."""
    if table[name].dtype.kind in "biuf":
        return np.ma.filled(np.ma.asarray(table[name]).astype(float), np.nan).view(np.ndarray)
    values = pd.to_numeric(table[name].tolist(), errors="coerce").astype(float)
    if len(odd := np.flatnonzero(np.isnan(values))):
        cells = [cell.replace(",", ".") for cell in texts(Table({name: table[name][odd]}), name)]
        values[odd] = pd.to_numeric(cells, errors="coerce")
    return values
