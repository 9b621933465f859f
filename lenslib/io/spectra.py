"""Reading spectra from a file of any supported layout."""

import glob
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from astropy import units
from astropy.table import Table

from lenslib.columns import Columns, taken
from lenslib.containers import Spectra
from lenslib.errors import BadFile
from lenslib.io.catalogs import WAVELENGTHS, named
from lenslib.io.desi import CHUNK_ROWS, blank_meta, coadd_meta, is_coadd, join_sibling_redshifts, merge_arms, read_arms
from lenslib.io.discovery import TEXT_TABLES, bare_name, has_ending, is_redshift_file
from lenslib.io.fits_files import by_name, has_columns, open_fits
from lenslib.io.grid import resample
from lenslib.io.sdss import is_spec_file, spec_file
from lenslib.io.tables import numbers, read_measurements

FLUX_UNIT = units.Unit("1e-17 erg / (s cm2 Angstrom)")
FLUXES = ("flux", "flam", "f_lambda")
OTHER_PRODUCTS = ("emline-", "qso_mgii-", "qso_qn-", "QSO_cat", "zall-", "zpix-", "ztile-", "zmtl-", "spAll-")
ERRORS = ("error", "err", "sigma", "flux_err", "flux_error", "uncertainty")


@dataclass(frozen=True)
class SpectraFile:
    """Some rows of a file. `read(rows)` gives the flux and inverse variance of some of those."""

    whole: Columns  # the metadata of every row
    meta: Columns
    read: Callable[[slice | np.ndarray], tuple[np.ndarray, np.ndarray]]

    def __len__(self) -> int:
        return len(self.meta["id"])

    def spectra(self, rows: slice | np.ndarray) -> Spectra:
        return Spectra(*self.read(rows), Table(taken(self.meta, rows)))


def is_companion(path: Path, named: bool) -> bool:
    """Whether a file holds no spectra by design. Unless it was `named`, so do DESI's other products, and text
    without a wavelength column."""
    if is_redshift_file(path) or named:
        return is_redshift_file(path)
    if path.name.startswith("spectra-"):  # the exposures that went into a coadd
        return any(path.parent.glob(glob.escape(bare_name(path).replace("spectra-", "coadd-", 1)) + ".fits*"))
    if not has_ending(path, TEXT_TABLES) or not path.is_file():
        return path.name.startswith(OTHER_PRODUCTS)
    with open(path, errors="replace") as stream:
        return not set(WAVELENGTHS) & set(re.findall(r"[a-z]+", stream.read(20_000).lower()))


def open_spectra(path: Path, rows: slice = slice(None)) -> SpectraFile:
    """A DESI coadd, SDSS spec file or table of wavelength and flux. A coadd's pixels stay on disk until read."""
    held = None
    if not has_ending(path, TEXT_TABLES):
        with open_fits(path) as hdus:
            if is_coadd(extensions := by_name(hdus)):
                meta = coadd_meta(path, extensions)
                arms = read_arms(extensions, rows, len(meta["id"]))
                return SpectraFile(meta, taken(meta, rows), lambda some: merge_arms(arms, some))
            if is_spec_file(hdus):
                held = spec_file(path, hdus)
            elif len(hdus) < 2 or not any(has_columns(hdus[1], name.upper()) for name in WAVELENGTHS):
                raise BadFile(path, "not a DESI coadd, an SDSS spec file or a table of wavelength and flux")
    try:
        flux, ivar, meta = held or _table_spectra(path)
    except ValueError as error:
        raise BadFile(path, str(error)) from error
    return SpectraFile(meta, taken(meta, rows), lambda some: (flux[rows][some], ivar[rows][some]))


def spectra_chunks(path: Path) -> Iterator[Spectra]:
    """Every spectrum of a file, a few hundred at a time."""
    opened = open_spectra(path)
    for start in range(0, len(opened), CHUNK_ROWS):
        yield opened.spectra(slice(start, start + CHUNK_ROWS))


def read_spectra(files: Iterable[Path]) -> Spectra:
    """All spectra of the files, in memory."""
    return Spectra.concatenate([part for path in files if not is_redshift_file(path) for part in spectra_chunks(path)])


def _scale(table: Table, name: str, unit: units.UnitBase) -> float:
    """The factor from a column's own unit, stated apart or in brackets after its name, to ours; else 1."""
    stated = str(table[name].unit or "").replace("Angstroms", "Angstrom")
    in_name = name.partition("(")[2].strip(") ") or name.partition("[")[2].strip("] ")
    stated = stated or (in_name if in_name in ("nm", "um", "micron") else "")
    return float(units.Unit(stated).to(unit)) if stated else 1.0


def _table_spectra(path: Path) -> tuple[np.ndarray, np.ndarray, Columns]:
    """Wavelengths with either a flux (and perhaps its error and a redshift) or one TARGET<id> column per object."""
    table = read_measurements(path, (WAVELENGTHS,))
    targets = [name for name in table.colnames if name.startswith("target") and name.removeprefix("target").isdigit()]
    wave_name, ivar_name, error_name = (named(table, names) for names in (WAVELENGTHS, ("ivar",), ERRORS))
    if not wave_name or not (targets or named(table, FLUXES)):
        raise ValueError("no columns named wavelength and flux")
    if table[wave_name].ndim > 1 and len(table) > 1:
        raise ValueError("it has several spectra as rows; save each as a table of its own")
    wave = numbers(table, wave_name).ravel()
    if not np.isfinite(wave).any():
        raise ValueError(f"no {wave_name} in it is a plain number")
    if table[wave_name].ndim == 1 and not np.isfinite(wave).all():  # such as a row of units
        table, wave = table[np.isfinite(wave)], wave[np.isfinite(wave)]
    wave = 10**wave if wave_name == "loglam" else wave * _scale(table, wave_name, units.AA)
    meta = blank_meta(path, [name.removeprefix("target") for name in targets] or [bare_name(path)])
    meta["z"][:] = numbers(table, name)[0] if (name := named(table, ("redshift", "z"))) else np.nan
    join_sibling_redshifts(meta, path)
    has_noise = (ivar_name or error_name) and not targets
    meta["noise"] = np.full(len(meta["id"]), "pipeline" if has_noise else "estimated")
    pairs = []
    for name in targets or [named(table, FLUXES)]:
        flux, ivar = numbers(table, name).ravel(), None
        scale = _scale(table, name, FLUX_UNIT)
        scale *= 1e17 if np.nanmedian(np.abs(flux[flux != 0] * scale)) < 1e-9 else 1  # plain erg/s/cm2/A
        if has_noise:
            with np.errstate(divide="ignore"):
                ivar = (numbers(table, ivar_name) if ivar_name else numbers(table, error_name) ** -2).ravel() / scale**2
        pairs.append(resample(wave, flux * scale, ivar))
    flux, ivar = np.swapaxes(pairs, 0, 1)
    return flux, ivar, meta
