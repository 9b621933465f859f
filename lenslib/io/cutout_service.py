"""Downloading cutouts from the Legacy Surveys viewer, one at a time."""

import re
import time
from pathlib import Path

import numpy as np
import pandas as pd
import requests
from astropy import units
from astropy.coordinates import SkyCoord
from astropy.table import Table
from requests.adapters import HTTPAdapter, Retry
from tqdm import tqdm

from lenslib.cache import atomic
from lenslib.errors import BadFile
from lenslib.surveys import DES

SERVICE = "https://www.legacysurvey.org/viewer/fits-cutout"
FOLDERS = {"quad": "quads", "contaminant": "contaminants", "galaxy": "galaxies"}


def read_positions(path: Path) -> tuple[SkyCoord, list[str]]:
    """The positions and kinds in a FITS, ECSV, VOTable or CSV table with `ra` and `dec` in degrees, and `kind`."""
    try:
        if path.suffix.lower() in (".csv", ".tsv", ".txt"):
            table = _read_delimited(path)
        else:
            table = Table.read(path)
            table.convert_bytestring_to_unicode()
        table.rename_columns(table.colnames, [name.strip().lower() for name in table.colnames])
        if missing := [name for name in ("ra", "dec", "kind") if name not in table.colnames]:
            raise ValueError(f"no column named {', '.join(missing)}")
        ra, dec = (
            units.Quantity(pd.to_numeric(table[name].tolist(), errors="coerce"), table[name].unit or "deg").to("deg")
            for name in ("ra", "dec")
        )
        if not np.isfinite(ra + dec).all():
            raise ValueError(f"row {np.argmin(np.isfinite(ra + dec)) + 1} has no position in decimal degrees")
        kinds = [str(kind).strip().lower() for kind in table["kind"]]
        if unknown := set(kinds) - set(FOLDERS):
            raise ValueError(f"kind is {', '.join(sorted(unknown))}; it must be one of {', '.join(FOLDERS)}")
        return SkyCoord(ra, dec), kinds
    except Exception as error:  # astropy's readers raise many types
        raise BadFile(path, getattr(error, "strerror", None) or str(error).splitlines()[0]) from error


def _read_delimited(path: Path) -> Table:
    """A table as spreadsheets save it: any separator, a title above the header, empty rows, decimal commas."""
    lines = [line for line in path.read_text(encoding="utf-8-sig").splitlines() if line.strip(',;|\t" ')]
    start = next(
        (number for number, line in enumerate(lines) if {"ra", "dec"} <= set(re.findall(r"\w+", line.lower()))), 0
    )
    separator = max(",;\t| ", key=lambda mark: (mark in lines[start] and mark != " ", lines[start].count(mark)))
    table = Table.read(
        lines[start:], format="ascii.basic", delimiter=separator, guess=False, converters={"*": str}, fill_values=None
    )
    return Table({name: np.char.replace(np.array(table[name].tolist(), str), ",", ".") for name in table.colnames})


def download_cutouts(positions: Path, folder: Path, *, service: str = SERVICE, pause: float = 0.3) -> list[str]:
    """Fetch a griz cutout of each row into the subfolder of its kind, unless it is there. Returns the failures."""
    sky, kinds = read_positions(positions)
    failures = []
    with requests.Session() as session:
        retries = Retry(total=4, backoff_factor=3 * pause, status_forcelist=(429, 500, 502, 503, 504))
        session.mount(service, HTTPAdapter(max_retries=retries))
        for ra, dec, kind in tqdm(list(zip(sky.ra.deg, sky.dec.deg, kinds, strict=True)), desc="cutouts", unit="file"):
            target = folder / FOLDERS[kind] / f"{ra:.6f}{dec:+.6f}.fits"
            if target.exists():
                continue
            query = {
                "ra": ra,
                "dec": dec,
                "layer": "ls-dr10",
                "pixscale": DES.pixel_scale,
                "bands": DES.bands,
                "size": 45,
            }
            try:
                response = session.get(service, params=query, timeout=60)
                response.raise_for_status()
                if not response.content.startswith(b"SIMPLE") or len(response.content) % 2880:
                    raise requests.RequestException("the answer is not a whole FITS file")
            except requests.RequestException as error:
                failures.append(f"{target.name}: {error}")
            else:
                with atomic(target) as scratch:
                    scratch.write_bytes(response.content)
            time.sleep(pause)
    return failures
