"""The rows of a ranked table, with all that it takes to read their pixels again."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from astropy.table import Table

from lenslib.errors import BadFile
from lenslib.io.catalogs import identifiers
from lenslib.io.discovery import FITS, has_ending
from lenslib.io.tables import numbers, read_table
from lenslib.searching.search import Name, checked_options

Candidate = Mapping[str, Any]
Ranked: TypeAlias = Table | Name

NUMBERS = ("score", "ra", "dec", "z_lens", "z_source", "snr")
# What a grade keeps of its candidate.
KEPT = ("kind", "id", "file", *NUMBERS, "bands", "pixel_scale", "catalog", "weights")


def key_of(candidate: Candidate) -> str:
    """Identifiers may repeat, between files or within a catalogue."""
    return "{id}\t{file}\t{ra:.5f}\t{dec:.5f}".format_map(candidate)


def _written(table: Table, name: str, path: Path) -> pd.Series:
    """A column of text, with the escapes of `io.candidates` undone."""
    cells = pd.Series([cell or "" for cell in table[name].astype(str).tolist()], dtype=object)
    if has_ending(path, FITS):
        return cells.str.replace(r"\\(x\w{2}|u\w{4}|U\w{8})", lambda code: chr(int(code[1][1:], 16)), regex=True)
    return cells.str.replace(r"^'(?=[-=+@])", "", regex=True) if has_ending(path, [".csv"]) else cells


def read_candidates(
    ranked: Ranked, *, bands: str = "", pixel_scale: float | None = None, catalog: Name = ""
) -> pd.DataFrame:
    """The scored rows, best first. The options are those of the search, and are needed only where CSV has lost them."""
    if isinstance(ranked, Table):
        table, path = ranked, Path("the table")
    else:
        table = read_table(path := Path(ranked).expanduser(), ("id", "file", "score"))
    if missing := {"id", "file", "score"} - set(table.colnames):
        raise BadFile(path, f"no column named {', '.join(sorted(missing))}")
    identifiers(table, path)  # refuses those that a spreadsheet has rounded
    meta = {name.lower(): value for name, value in table.meta.items()}
    kind = "spectra" if "z_source" in table.colnames else "quads" if "double_score" in table.colnames else "arcs"
    options = checked_options(meta.get("search", kind), bands or meta.get("bands"), pixel_scale or meta.get("pixscale"))
    frame = pd.DataFrame({name: numbers(table, name) if name in table.colnames else np.nan for name in NUMBERS})
    for name in ("id", "file", "known", "unfamiliar", "note"):
        frame[name] = _written(table, name, path) if name in table.colnames else ""
    frame = frame.assign(
        kind=options.kind,
        bands=options.bands,
        pixel_scale=options.pixel_scale or np.nan,
        catalog=str(Path(catalog).expanduser().absolute()) if catalog else meta.get("catalog", ""),
        weights=meta.get("weights", ""),
        model="" if meta.get("model") == "shipped" else meta.get("model", ""),
    )
    if len(odd := frame[(frame["score"] < 0) | (frame["score"] > 1)]):
        raise BadFile(path, f"{odd['id'].iloc[0]} has the score {odd['score'].iloc[0]}, which is not from 0 to 1")
    if frame["score"].isna().all():
        raise BadFile(path, "no object in it has a score")
    return frame.dropna(subset="score").sort_values("score", ascending=False, kind="stable", ignore_index=True)
