"""SDSS, BOSS and eBOSS spec files."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits

from lenslib.columns import Columns
from lenslib.io.desi import blank_meta
from lenslib.io.fits_files import column, has_columns
from lenslib.io.grid import resample

FITS_TYPES = {"A": "S1", "L": "S1", "B": "u1", "I": ">i2", "J": ">i4", "K": ">i8", "E": ">f4", "D": ">f8"}
TEXT_CARD = re.compile(r"(T(?:TYPE|FORM)\d+) *= *'([^']*?) *'")


def is_spec_file(hdus: fits.HDUList) -> bool:
    return len(hdus) > 1 and has_columns(hdus[1], "LOGLAM", "FLUX", "IVAR")


def _summary(hdus: fits.HDUList) -> dict[str, Any]:
    """The scalars of the one-row table in HDU 2. Letting astropy build its 200 columns takes ten times as long."""
    place = hdus[2].fileinfo()
    place["file"].seek(place["hdrLoc"])
    cards = dict(TEXT_CARD.findall(place["file"].read(place["datLoc"] - place["hdrLoc"]).decode("ascii")))
    row, start, values = place["file"].read(place["datSpan"]), 0, {}
    for number in range(1, 1 + sum(name.startswith("TFORM") for name in cards)):
        form, name = cards[f"TFORM{number}"], cards[f"TTYPE{number}"].upper()
        repeats, kind = int(form[:-1] or 1), np.dtype(FITS_TYPES[form[-1]])
        if repeats:
            values[name] = np.frombuffer(row, f"S{repeats}" if form[-1] == "A" else kind, 1, start)[0].item()
        start += repeats * kind.itemsize
    if missing := {"PLATE", "MJD", "FIBERID", "Z", "CLASS", "ZWARNING"} - set(values):
        raise ValueError(f"no {', '.join(sorted(missing))} in HDU 2: not an SDSS spec file")
    return values


def spec_file(path: Path, hdus: fits.HDUList) -> tuple[np.ndarray, np.ndarray, Columns]:
    """The flux and inverse variance on the DESI grid, and the metadata, with PLATE-MJD-FIBER as its id.

    Only ivar = 0 marks a bad pixel: a good SDSS spectrum can have mask bits set everywhere.
    """
    if len(hdus) < 3:
        raise ValueError("the table with the redshift is missing; the file may be truncated")
    pixels, summary = hdus[1], _summary(hdus)
    flux, ivar = resample(10 ** column(pixels, "LOGLAM").astype(float), column(pixels, "FLUX"), column(pixels, "IVAR"))
    known = {name.lower(): summary.get(f"PLUG_{name}", summary.get(name, np.nan)) for name in ("RA", "DEC")}
    known |= {"z": summary["Z"], "zwarn": summary["ZWARNING"], "spectype": summary["CLASS"].decode().strip()}
    known["objtype"] = "SKY" if summary["ZWARNING"] & 1 else "TGT"
    meta = blank_meta(path, ["{PLATE:04d}-{MJD}-{FIBERID:04d}".format(**summary)])
    return flux[None], ivar[None], meta | {name: np.array([value]) for name, value in known.items()}
