"""A user's list of objects: identifiers, and positions or redshifts, under the names that surveys give them."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from astropy import units
from astropy.table import Table, vstack

from lenslib.columns import Columns, packed
from lenslib.errors import BadFile
from lenslib.io.redshifts import Redshifts, best_redshifts
from lenslib.io.tables import numbers, read_table, table_blocks, texts

IDS = ("targetid", "id", "objid", "object_id", "obj_id", "coadd_object_id", "ls_id", "source_id", "name", "specid")
RA = (
    *("ra", "raj2000", "ra_j2000", "ra_deg", "radeg", "ra_icrs", "target_ra", "alpha_j2000"),
    *("alphawin_j2000", "_raj2000"),
)
DEC = (
    *("dec", "decj2000", "dej2000", "dec_j2000", "dec_deg", "dedeg", "de_icrs", "target_dec", "delta_j2000"),
    *("deltawin_j2000", "_dej2000", "de", "decl", "declination"),
)
WAVELENGTHS = ("wavelength", "wave", "lambda", "wl", "loglam")  # the mark of a table that is a spectrum
REDSHIFT = ("z", "redshift", "z_lens", "zspec", "z_spec")
SEXAGESIMAL = re.compile(r"([+-]?)(\d{1,3})[:hd° ] *(\d\d?)[:m'′ ] *(\d\d?(?:[.,]\d*)?)(?:s|\"|''|″|′′)?")
UNITS_ROW = re.compile(r"[(\[]?(deg(rees?)?|°|h:?m:?s|hh:mm:ss|--+|(?P<hours>h|hr|hours?))[)\]]?", re.I)
ROUNDED = re.compile(r"-?\d[.,]\d+E\+\d\d|-?\d{16,}[.,]0*", re.I)


def named(table: Table, names: tuple[str, ...]) -> str:
    """The first of the names that the table has, whatever unit follows it in brackets; else empty."""
    plain = {re.sub(r"\s*[(\[].*", "", column): column for column in reversed(table.colnames)}
    return next((plain[name] for name in names if name in plain), "")


def identifiers(table: Table, path: Path) -> np.ndarray | None:
    """As text, digit for digit; None without such a column. Those that have been through floats are refused."""
    if not (name := named(table, IDS)):
        return None
    if table[name].dtype.kind == "f":
        values = np.ma.filled(table[name], np.nan)
        if not (np.abs(values) < 2 ** (np.finfo(values.dtype).nmant + 1)).all() or (values % 1).any():
            raise BadFile(path, f"{name} is stored as a float, which has rounded it")
        return values.astype(np.int64).astype(str)
    ids = texts(table, name)
    if rounded := next(filter(ROUNDED.fullmatch, ids), ""):
        raise BadFile(path, f"{name} has been rounded to a float ({rounded}); save that column as text")
    return ids


def _degrees(table: Table, name: str, per_unit: float) -> np.ndarray:
    """Decimal cells are in the column's unit or degrees. Sexagesimal ones are in units of `per_unit` degrees."""
    stated = table[name].unit or ("hourangle" if re.search(r"[(\[](h|hr|hours?)[)\]]", name) else "deg")
    unit = units.hourangle if stated == units.hour else units.Unit(stated)
    values = numbers(table, name) * (unit.to("deg") if unit.is_equivalent("deg") else 1)
    unread = np.flatnonzero(np.isnan(values))
    for row, cell in zip(unread, texts(table[[name]][unread], name), strict=True):
        if (
            (match := SEXAGESIMAL.fullmatch(cell))
            and int(match[3]) < 60
            and (seconds := float(match[4].replace(",", "."))) <= 60
        ):
            scale = 1 if re.search("[d°]", cell) else per_unit
            values[row] = (-scale if match[1] == "-" else scale) * (int(match[2]) + int(match[3]) / 60 + seconds / 3600)
    return values


def _places(table: Table, path: Path) -> np.ndarray:
    """RA and Dec in degrees, (rows, 2); NaN where a row has no valid position."""
    ra_name, dec_name = named(table, RA), named(table, DEC)
    if not (ra_name and dec_name):
        raise BadFile(path, f"no columns of positions, such as ra and dec, among {', '.join(table.colnames[:12])}")
    ra, dec = _degrees(table, ra_name, 15), _degrees(table, dec_name, 1)
    valid = (ra >= -180) & (ra <= 360) & (np.abs(dec) <= 90)
    return np.where(valid[:, None], np.c_[np.nan_to_num(ra) % 360, dec], np.nan)


def _catalog_blocks(path: Path, required: Sequence[str] = ()) -> Iterator[Table]:
    """`table_blocks`, with any rows of units below the header applied and left out."""
    in_hours = False
    for number, table in enumerate(table_blocks(path, required, (RA, DEC))):
        ra_name = named(table, RA)
        while not number and len(table) and ra_name and (unit := UNITS_ROW.fullmatch(texts(table[:1], ra_name)[0])):
            table, in_hours = table[1:], in_hours or bool(unit["hours"])
        if not number and not len(table):
            raise BadFile(path, "it lists no objects")
        if in_hours:
            table[ra_name].unit = "hourangle"
        yield table


def read_placed_table(path: Path, required: Sequence[str]) -> tuple[Table, np.ndarray]:
    """A table in which every row must have a position, and those as RA and Dec in degrees, (rows, 2)."""
    table = vstack(list(_catalog_blocks(path, required)))
    places = _places(table, path)
    if (unknown := np.isnan(places[:, 0])).any():
        raise BadFile(path, f"row {np.argmax(unknown) + 1} has no valid position")
    return table, places


def read_objects(path: Path) -> Columns:
    """`id` (`packed`), and `ra` and `dec` in degrees, NaN where a row has no valid position. Without ids: STEM:ROW."""
    names, places = [], bytearray()  # which grows in place, where joining arrays would need twice the memory
    count = 0
    for table in _catalog_blocks(path):
        ids = identifiers(table, path)
        places += _places(table, path).tobytes()
        given = [""] * len(table) if ids is None else ids.tolist()
        names.append(packed(name or f"{path.stem}:{row}" for row, name in enumerate(given, count)))
        count += len(table)
    del table  # which keeps the whole file mapped
    ra, dec = np.frombuffer(places).reshape(-1, 2).T
    return {"id": np.concatenate(names), "ra": ra, "dec": dec}


def read_redshift_catalog(path: Path) -> Redshifts:
    table = read_table(path, (), (IDS, REDSHIFT))
    ids, name = identifiers(table, path), named(table, REDSHIFT)
    if ids is None or not name:
        raise BadFile(path, "needs a column of ids, such as TARGETID, and one of redshifts, such as Z")

    def optional(column: str, default: float) -> np.ndarray:
        return np.nan_to_num(numbers(table, column) if column in table.colnames else default, nan=default)

    spectype = texts(table, "spectype") if "spectype" in table.colnames else np.array("")
    return best_redshifts(ids, numbers(table, name), spectype, optional("zwarn", 0), optional("zcat_primary", 1))
