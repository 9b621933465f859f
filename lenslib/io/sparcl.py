"""DESI DR1 spectra by TARGETID from NOIRLab's SPARCL. Its own client asks for pickles, so we ask for JSON."""

import hashlib
import re
from pathlib import Path
from typing import Any

import numpy as np
import requests
from astropy.io import fits
from astropy.table import Table

from lenslib.cache import atomic
from lenslib.errors import LenslibError
from lenslib.io.fits_files import open_fits, target_ids
from lenslib.surveys import DESI_WAVE

SERVICE = "https://astrosparcl.datalab.noirlab.edu"
RELEASE = "DESI-DR1"
AT_ONCE = 100
FIELDS = "sparcl_id,specid,ra,dec,redshift,spectype,flux,ivar,mask"


def _records(session: requests.Session, url: str, query: dict[str, Any], body: Any) -> list[dict[str, Any]]:
    response = session.post(url, params=query, json=body, timeout=300)
    response.raise_for_status()
    return response.json()[1:]  # the first is the service's status


def _download(session: requests.Session, service: str, ids: list[int]) -> dict[int, dict[str, Any]]:
    """The primary spectrum of each TARGETID that has one. In DESI's data sets `specid` is the TARGETID."""
    search = [["specid", *ids], ["data_release", RELEASE]]
    found = _records(
        session,
        f"{service}/api/find/",
        {"limit": 10 * len(ids)},
        {"outfields": ["sparcl_id", "specid", "specprimary"], "search": search},
    )
    best = {each["specid"]: each["sparcl_id"] for each in sorted(found, key=lambda each: bool(each["specprimary"]))}
    query, names = {"include": FIELDS, "format": "json", "dataset_list": RELEASE}, list(best.values())
    return {
        int(each["specid"]): each
        for each in (_records(session, f"{service}/api/spectras/", query, names) if names else [])
    }


def _write(records: list[dict[str, Any]], coadd: Path) -> None:
    """As a coadd with its arms merged, and a redrock file beside it."""

    def values(name: str, kind: type) -> np.ndarray:
        return np.array([each[name] for each in records], kind)

    ids = {"TARGETID": values("specid", np.int64)}
    fibermap = Table(ids | {"TARGET_RA": values("ra", float), "TARGET_DEC": values("dec", float)})
    hdus = [
        fits.PrimaryHDU(),
        fits.BinTableHDU(fibermap, name="FIBERMAP"),
        fits.ImageHDU(DESI_WAVE, name="BRZ_WAVELENGTH"),
    ]
    for name, kind in (("flux", np.float32), ("ivar", np.float32), ("mask", np.int64)):
        hdus.append(fits.ImageHDU(values(name, kind).reshape(len(records), DESI_WAVE.size), name=f"BRZ_{name.upper()}"))
    with atomic(coadd.with_name(coadd.name.replace("coadd", "redrock"))) as scratch:
        Table(ids | {"Z": values("redshift", float), "SPECTYPE": values("spectype", str)}).write(scratch)
    with atomic(coadd) as scratch:
        fits.HDUList(hdus).writeto(scratch)


def fetch_spectra(session: requests.Session, service: str, ids: np.ndarray, folder: Path) -> tuple[Path, np.ndarray]:
    """A coadd of those of the TARGETIDs (text) that SPARCL has, downloaded unless it is in `folder`; and the others."""
    coadd = folder / f"coadd-{hashlib.sha256(' '.join(ids).encode()).hexdigest()[:20]}.fits"
    if not coadd.exists():
        numbers = [int(name) for name in ids if re.fullmatch(r"-?\d{1,19}", name)]
        try:
            records = _download(session, service, numbers) if numbers else {}
            _write([records[number] for number in numbers if number in records], coadd)
        except (requests.RequestException, KeyError, TypeError, ValueError) as error:
            raise LenslibError(f"{service}: {error}; the same command carries on from here") from error
    with open_fits(coadd) as hdus:
        return coadd, ids[~np.isin(ids, target_ids(hdus["FIBERMAP"]))]
