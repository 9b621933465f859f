"""Downloading cutouts from the Legacy Surveys viewer, one at a time."""

import time
from pathlib import Path

import requests
from astropy.coordinates import SkyCoord
from requests.adapters import HTTPAdapter, Retry
from tqdm import tqdm

from lenslib.cache import atomic
from lenslib.errors import BadFile
from lenslib.io.tables import positions, read_table, texts
from lenslib.surveys import DES

SERVICE = "https://www.legacysurvey.org/viewer/fits-cutout"
FOLDERS = {"quad": "quads", "contaminant": "contaminants", "galaxy": "galaxies"}


def read_positions(path: Path) -> tuple[SkyCoord, list[str]]:
    """The positions and kinds in a FITS, ECSV, VOTable or CSV table with `ra` and `dec` in degrees, and `kind`."""
    table = read_table(path, ("ra", "dec", "kind"))
    kinds = [kind.lower() for kind in texts(table, "kind")]
    if unknown := set(kinds) - set(FOLDERS):
        raise BadFile(path, f"kind is {', '.join(sorted(unknown))}; it must be one of {', '.join(FOLDERS)}")
    return positions(table, path), kinds


def download_cutouts(table: Path, folder: Path, *, service: str = SERVICE, pause: float = 0.3) -> list[str]:
    """Fetch a griz cutout of each row into the subfolder of its kind, unless it is there. Returns the failures."""
    sky, kinds = read_positions(table)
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
