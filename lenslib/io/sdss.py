"""SDSS, BOSS and eBOSS spec files."""

from pathlib import Path

import numpy as np
from astropy.io import fits

from lenslib.containers import Spectra
from lenslib.io.desi import blank_meta
from lenslib.io.fits_files import column, has_columns
from lenslib.io.grid import resample


def is_spec_file(hdus: fits.HDUList) -> bool:
    return len(hdus) > 1 and has_columns(hdus[1], "LOGLAM", "FLUX", "IVAR")


def spec_file(path: Path, hdus: fits.HDUList) -> Spectra:
    """The spectrum on the DESI grid, with PLATE-MJD-FIBER as its id.

    Only ivar = 0 marks a bad pixel: a good SDSS spectrum can have mask bits set everywhere.
    """
    if len(hdus) < 3:
        raise ValueError("the table with the redshift is missing; the file may be truncated")
    pixels, summary = hdus[1], hdus[2]
    flux, ivar = resample(10 ** column(pixels, "LOGLAM").astype(float), column(pixels, "FLUX"), column(pixels, "IVAR"))
    plate, mjd, fiber = (int(column(summary, name)[0]) for name in ("PLATE", "MJD", "FIBERID"))
    meta = blank_meta(path, [f"{plate:04d}-{mjd}-{fiber:04d}"])
    meta["ra"] = column(summary, "PLUG_RA", "RA", default=[np.nan]).astype(float)
    meta["dec"] = column(summary, "PLUG_DEC", "DEC", default=[np.nan]).astype(float)
    meta["z"] = column(summary, "Z").astype(float)
    meta["spectype"] = column(summary, "CLASS")
    meta["zwarn"] = column(summary, "ZWARNING").astype(int)
    meta["objtype"] = np.where(meta["zwarn"] & 1, "SKY", "TGT")
    return Spectra(flux[None], ivar[None], meta)
