"""Writing the small tables that the simulators are calibrated by."""

from collections.abc import Mapping
from pathlib import Path

from astropy.table import Table


def described(columns: Mapping[str, object], *comments: str) -> Table:
    return Table(dict(columns), meta={"comments": list(comments)})


def write_tables(tables: Mapping[str, Table], folder: Path, number_format: str) -> None:
    for name, table in tables.items():
        formats = {column: number_format for column in table.colnames if table[column].dtype.kind == "f"}
        table.write(folder / f"{name}.csv", format="ascii.csv", comment="# ", formats=formats, overwrite=True)
