"""Simulated objects in each layout that a search reads, with the barest way to read it, for the benchmarks."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
from astropy.io import fits
from astropy.table import Table
from PIL import Image

from lenslib.containers import Cutouts, Spectra
from lenslib.io.desi import write_coadd
from lenslib.stamps import colour_pictures
from lenslib.surveys import DESI_WAVE, KIDS

STEP = KIDS.pixel_scale / 3600
SKY = {"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CRVAL2": 2.0, "CRPIX1": 51.0, "CRPIX2": 51.0}
SKY |= {"CD1_1": -STEP, "CD1_2": 0.0, "CD2_1": 0.0, "CD2_2": STEP}


def _header(row: int, **cards: str) -> fits.Header:
    return fits.Header(SKY | {"CRVAL1": 150 + row / 1000} | cards)


def _cubes(folder: Path, cutouts: Cutouts) -> None:
    for row, image in enumerate(cutouts.images):
        fits.writeto(folder / f"{row}.fits", np.moveaxis(image, -1, 0), _header(row, BANDS=cutouts.bands))


def _band_files(folder: Path, cutouts: Cutouts) -> None:
    for row, image in enumerate(cutouts.images):
        for plane, band in enumerate(cutouts.bands):
            fits.writeto(folder / f"{row}_{band}.fits", image[..., plane], _header(row, FILTER=band))


def _jpegs(folder: Path, cutouts: Cutouts) -> None:
    for row, image in enumerate(cutouts.images):
        Image.fromarray(colour_pictures(image, cutouts.bands, 35)[::-1]).save(folder / f"{row}.jpg", quality=90)


def _hdf5(folder: Path, cutouts: Cutouts) -> None:
    with h5py.File(folder / "stack.h5", "w") as store:
        store["images"] = cutouts.images


def _read_hdf5(file: Path) -> np.ndarray:
    with h5py.File(file) as store:
        return store["images"][:]


def _spec_files(folder: Path, spectra: Spectra) -> None:
    loglam = np.arange(3.56, 3.99, 1e-4)
    for row in range(len(spectra)):
        pixels = {name: np.interp(10**loglam, DESI_WAVE, getattr(spectra, name)[row]) for name in ("flux", "ivar")}
        summary = {
            "PLATE": 1,
            "MJD": 50_000,
            "FIBERID": row,
            "CLASS": "QSO",
            "Z": spectra.meta["z"][row],
            "ZWARNING": 0,
        }
        summary |= {f"OTHER{number}": 0.0 for number in range(120)}  # as many columns as the pipeline writes
        tables = Table(pixels | {"loglam": loglam}), Table([summary])
        fits.HDUList([fits.PrimaryHDU(), *map(fits.BinTableHDU, tables)]).writeto(folder / f"spec-{row}.fits")


def _text_tables(folder: Path, spectra: Spectra) -> None:
    for row in range(len(spectra)):
        columns = np.c_[DESI_WAVE, spectra.flux[row], spectra.ivar[row]]
        np.savetxt(folder / f"{row}.csv", columns, "%.6g", ",", header="wavelength,flux,ivar", comments="")


def _read_fits(file: Path) -> list[np.ndarray]:
    with fits.open(file) as hdus:
        return [np.array(hdu.data) for hdu in hdus if hdu.size and "RESOLUTION" not in hdu.name]


class Layout(NamedTuple):
    """`write(folder, objects)` takes arcs' Cutouts or Spectra, and `read(file)` is its library's own call."""

    kind: str
    write: Callable[[Path, Any], object]
    read: Callable[[Path], object]


LAYOUTS = {
    "npy stack": Layout("arcs", lambda folder, cutouts: np.save(folder / "stack.npy", cutouts.images), np.load),
    "HDF5 stack": Layout("arcs", _hdf5, _read_hdf5),
    "a FITS cube each": Layout("arcs", _cubes, _read_fits),
    "a FITS file for each band": Layout("arcs", _band_files, _read_fits),
    "a JPEG each": Layout("arcs", _jpegs, lambda file: np.asarray(Image.open(file))),
    "DESI coadd": Layout("spectra", lambda folder, spectra: write_coadd(spectra, folder / "coadd-0.fits"), _read_fits),
    "an SDSS file each": Layout("spectra", _spec_files, _read_fits),
    "a CSV table each": Layout("spectra", _text_tables, lambda file: np.loadtxt(file, delimiter=",", skiprows=1)),
}
