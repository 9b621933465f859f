"""SDSS, BOSS and eBOSS spec files."""

from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits
from astropy.table import Table

from lenslib.containers import Spectra
from lenslib.io.desi import blank_meta
from lenslib.io.fits_files import column, has_columns
from lenslib.io.grid import resample

FITS_TYPES = {"A": "S1", "L": "S1", "B": "u1", "I": ">i2", "J": ">i4", "K": ">i8", "E": ">f4", "D": ">f8"}


def is_spec_file(hdus: fits.HDUList) -> bool:
    return len(hdus) > 1 and has_columns(hdus[1], "LOGLAM", "FLUX", "IVAR")


def _summary(hdus: fits.HDUList) -> dict[str, Any]:
    """The scalars of the one-row table in HDU 2. Letting astropy build its 200 columns takes ten times as long."""
    header, place = hdus[2].header, hdus.fileinfo(2)
    place["file"].seek(place["datLoc"])
    row, start, values = place["file"].read(header["NAXIS1"]), 0, {}
    for number in range(1, header["TFIELDS"] + 1):
        form = header[f"TFORM{number}"]
        repeats, code = int(form[:-1] or 1), form[-1]
        kind = np.dtype(f"S{repeats}" if code == "A" else FITS_TYPES[code])
        if repeats:
            values[header[f"TTYPE{number}"].upper()] = np.frombuffer(row, kind, 1, start)[0].item()
        start += repeats * np.dtype(FITS_TYPES[code]).itemsize
    if missing := {"PLATE", "MJD", "FIBERID", "Z", "CLASS", "ZWARNING"} - set(values):
        raise ValueError(f"no {', '.join(sorted(missing))} in HDU 2: not an SDSS spec file")
    return values


def spec_file(path: Path, hdus: fits.HDUList) -> Spectra:
    """The spectrum on the DESI grid, with PLATE-MJD-FIBER as its id.

    Only ivar = 0 marks a bad pixel: a good SDSS spectrum can have mask bits set everywhere.
    """
    if len(hdus) < 3:
        raise ValueError("the table with the redshift is missing; the file may be truncated")
    pixels, summary = hdus[1], _summary(hdus)
    flux, ivar = resample(10 ** column(pixels, "LOGLAM").astype(float), column(pixels, "FLUX"), column(pixels, "IVAR"))
    meta = Table(blank_meta(path, ["{PLATE:04d}-{MJD}-{FIBERID:04d}".format(**summary)]))
    meta["ra"], meta["dec"] = (summary.get(f"PLUG_{name}", summary.get(name, np.nan)) for name in ("RA", "DEC"))
    meta["z"], meta["zwarn"] = summary["Z"], summary["ZWARNING"]
    meta["spectype"] = [summary["CLASS"].decode().strip()]
    meta["objtype"] = ["SKY" if summary["ZWARNING"] & 1 else "TGT"]
    return Spectra(flux[None], ivar[None], meta)
