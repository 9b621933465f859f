"""Reading spectra from a file of any supported layout."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from astropy import units
from astropy.io import fits

from lenslib.containers import Spectra
from lenslib.errors import BadFile
from lenslib.io.desi import blank_meta, coadd_chunks, is_coadd, join_sibling_redshifts
from lenslib.io.fits_files import column, has_columns, open_fits, stem
from lenslib.io.grid import resample
from lenslib.io.sdss import is_spec_file, spec_file

FLUX_UNIT = units.Unit("1e-17 erg / (s cm2 Angstrom)")


def is_redshift_file(path: Path) -> bool:
    """Whether DESI's naming marks this as a coadd's companion, which holds no spectra."""
    return path.name.startswith(("redrock-", "zbest-"))


def spectra_chunks(path: Path) -> Iterator[Spectra]:
    """Every spectrum of a DESI coadd, SDSS spec file or FITS table, a few hundred at a time."""
    with open_fits(path) as hdus:
        if is_coadd(hdus):
            yield from coadd_chunks(path, hdus)
        elif is_spec_file(hdus):
            yield spec_file(path, hdus)
        elif len(hdus) > 1 and any(has_columns(hdus[1], name) for name in ("WAVELENGTH", "WAVE")):
            yield _table_spectra(path, hdus[1])
        else:
            raise BadFile(path, "not a DESI coadd, an SDSS spec file or a table of wavelength and flux")


def read_spectra(files: Iterable[Path]) -> Spectra:
    """All spectra of the files, in memory."""
    return Spectra.concatenate([part for path in files if not is_redshift_file(path) for part in spectra_chunks(path)])


def _scale(hdu: fits.BinTableHDU, names: tuple[str, ...], unit: units.UnitBase) -> float:
    """The factor from a column's own unit, if it states one, to ours."""
    stated = next(hdu.columns[name].unit for name in hdu.columns.names if name.upper() in names)
    return float(units.Unit(stated.replace("Angstroms", "Angstrom")).to(unit)) if stated else 1.0


def _table_spectra(path: Path, hdu: fits.BinTableHDU) -> Spectra:
    """A wavelength column with either FLUX (and perhaps IVAR and REDSHIFT) or one TARGET<id> column per object."""
    wave = column(hdu, "WAVELENGTH", "WAVE").astype(float).ravel() * _scale(hdu, ("WAVELENGTH", "WAVE"), units.AA)
    names = [name.upper() for name in hdu.columns.names if name.upper().removeprefix("TARGET").isdigit()]
    meta = blank_meta(path, [name.removeprefix("TARGET") for name in names] or [stem(path)])
    meta["z"] = float(column(hdu, "REDSHIFT", "Z", default=[np.nan])[0])
    join_sibling_redshifts(meta, path)
    has_ivar = has_columns(hdu, "IVAR") and not names
    meta["noise"] = ["pipeline" if has_ivar else "estimated"] * len(meta)
    pairs = []
    for name in names or ["FLUX"]:
        flux = column(hdu, name).astype(float).ravel()
        scale = _scale(hdu, (name,), FLUX_UNIT)
        pairs.append(resample(wave, flux * scale, column(hdu, "IVAR").ravel() / scale**2 if has_ivar else None))
    flux, ivar = np.swapaxes(pairs, 0, 1)
    return Spectra(flux, ivar, meta)
