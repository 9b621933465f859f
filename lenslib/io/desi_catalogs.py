"""The DESI redshift catalogue and FastSpecFit files, with the sample cuts of McArthur et al. 2025, Sect. 2."""

from pathlib import Path

import numpy as np
from astropy.table import Table

from lenslib.containers import Spectra
from lenslib.io.desi import arm_pixels
from lenslib.io.fits_files import column, open_fits
from lenslib.surveys import DESI_PIXEL, DESI_WAVE

REDSHIFT_RANGE = (0.03, 1.8)
MIN_OII_3726_FLUX = 2.0  # 1e-17 erg/s/cm2
ELG_TARGET_BIT = 2  # ELG in DESI_TARGET
CATALOG_COLUMNS = (
    *("TARGETID", "SURVEY", "PROGRAM", "HEALPIX", "OBJTYPE"),
    *("ZCAT_PRIMARY", "ZWARN", "SPECTYPE", "Z", "DESI_TARGET"),
)


def read_catalog(path: Path) -> Table:
    """The columns of a zall-pix or zpix catalogue that the cuts need."""
    with open_fits(path) as hdus:
        hdu = hdus["ZCATALOG"]
        # A zpix file states its survey and program once, in the header.
        stated = {
            name: np.full(len(hdu.data), hdu.header[name]) for name in ("SURVEY", "PROGRAM") if name in hdu.header
        }
        return Table({name: column(hdu, name, default=stated.get(name)) for name in CATALOG_COLUMNS}, copy=False)


def sample_cuts(catalog: Table, spectype: str) -> dict[str, np.ndarray]:
    """The cuts of Sect. 2 in order, each as the mask of rows that survive it and all before it."""
    low, high = REDSHIFT_RANGE
    cuts = {
        "main survey, dark time": (catalog["SURVEY"] == "main") & (catalog["PROGRAM"] == "dark"),
        "OBJTYPE = TGT": catalog["OBJTYPE"] == "TGT",
        "ZCAT_PRIMARY": catalog["ZCAT_PRIMARY"].astype(bool),
        "ZWARN = 0": catalog["ZWARN"] == 0,
        f"SPECTYPE = {spectype}": catalog["SPECTYPE"] == spectype,
        f"{low} ≤ z ≤ {high}": (catalog["Z"] >= low) & (catalog["Z"] <= high),
    }
    if spectype == "GALAXY":
        cuts["ELG target"] = catalog["DESI_TARGET"] & ELG_TARGET_BIT != 0
    return dict(zip(cuts, np.logical_and.accumulate(list(cuts.values())), strict=True))


def select(catalog: Table, spectype: str) -> Table:
    return catalog[list(sample_cuts(catalog, spectype).values())[-1]]


def read_fastspec(path: Path, wanted_ids: np.ndarray) -> Spectra:
    """Noiseless continuum-plus-line models of those wanted TARGETIDs (integers) that pass the [OII] cut.

    The smooth correction is left out, as the authors did. `ivar` is 1 throughout: a model has no noise.
    """
    with open_fits(path) as hdus:
        measured, metadata, models = hdus["FASTSPEC"], hdus["METADATA"], hdus["MODELS"]
        ids, blue = column(metadata, "TARGETID"), column(measured, "OII_3726_FLUX")
        rows = np.flatnonzero(np.isin(ids, wanted_ids) & (blue > MIN_OII_3726_FLUX))
        pixels = arm_pixels(models.header["CRVAL1"] + DESI_PIXEL * np.arange(models.shape[-1]))
        flux = np.zeros((len(rows), DESI_WAVE.size), np.float32)
        flux[:, pixels] = models.data[rows, 0] + models.data[rows, 2]
        meta = Table({"id": ids[rows].astype(str), "z": column(metadata, "Z")[rows].astype(float)})
        meta["oii_flux"] = (blue + column(measured, "OII_3729_FLUX"))[rows].astype(float)
    return Spectra(flux, np.broadcast_to(np.float32(1), flux.shape), meta)
