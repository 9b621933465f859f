"""Downloading cutouts from the Legacy Surveys viewer, one at a time."""

import time
from pathlib import Path

import numpy as np
import requests
from requests.adapters import HTTPAdapter, Retry
from tqdm import tqdm

from lenslib import __version__
from lenslib.cache import atomic
from lenslib.errors import BadFile
from lenslib.io.catalogs import read_placed_table
from lenslib.io.tables import texts
from lenslib.surveys import DES

SERVICE = "https://www.legacysurvey.org/viewer/fits-cutout"
PAUSE = 0.3  # seconds before each request
FOLDERS = {"quad": "quads", "contaminant": "contaminants", "galaxy": "galaxies"}


def read_positions(path: Path) -> tuple[np.ndarray, list[str]]:
    """RA and Dec in degrees, (rows, 2), and the kinds in a table of positions with a column `kind`."""
    table, places = read_placed_table(path, ["kind"])
    kinds = [kind.lower() for kind in texts(table, "kind")]
    if unknown := set(kinds) - set(FOLDERS):
        found = ", ".join(kind or "empty" for kind in sorted(unknown))
        raise BadFile(path, f"kind is {found}; it must be one of {', '.join(FOLDERS)}")
    return places, kinds


def polite_session(service: str, pause: float = PAUSE) -> requests.Session:
    """One that says who it is, and waits longer after each refusal, or as long as it is told."""
    session = requests.Session()
    retries = Retry(total=4, backoff_factor=3 * pause, status_forcelist=(429, 500, 502, 503, 504), allowed_methods=None)
    session.mount(service, HTTPAdapter(max_retries=retries))
    session.headers["User-Agent"] = f"lenslib/{__version__}"
    return session


def cutout_file(folder: Path, ra: float, dec: float) -> Path:
    return folder / f"{ra:.6f}{dec:+.6f}.fits"


def fetch_cutout(
    session: requests.Session, service: str, ra: float, dec: float, size: int, target: Path, pause: float = PAUSE
) -> str:
    """Download a griz cutout unless it is there already. Returns why that failed, or empty text."""
    if target.exists():
        return ""
    query = {"ra": ra, "dec": dec, "layer": "ls-dr10", "pixscale": DES.pixel_scale, "bands": DES.bands, "size": size}
    time.sleep(pause)
    try:
        response = session.get(service, params=query, timeout=60)  # type: ignore[arg-type]
        response.raise_for_status()
    except (requests.ConnectionError, requests.Timeout) as error:
        return f"no answer from the service ({type(error).__name__})"
    except requests.RequestException as error:
        return f"the download failed: {error}"
    if not response.content.startswith(b"SIMPLE") or len(response.content) % 2880:
        return "the answer is not a whole FITS file; the position may lie outside the survey"
    with atomic(target) as scratch:
        scratch.write_bytes(response.content)
    return ""


def download_cutouts(table: Path, folder: Path, *, service: str = SERVICE, pause: float = PAUSE) -> list[str]:
    """Fetch a cutout of each row into the subfolder of its kind. Returns the failures."""
    places, kinds = read_positions(table)
    failures = []
    with polite_session(service, pause) as session:
        for (ra, dec), kind in tqdm(list(zip(places.tolist(), kinds, strict=True)), desc="cutouts", unit="file"):
            target = cutout_file(folder / FOLDERS[kind], ra, dec)
            if failure := fetch_cutout(session, service, ra, dec, 45, target, pause):
                failures.append(f"{target.name}: {failure}")
    return failures
