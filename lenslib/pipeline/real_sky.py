"""The real galaxies and real sky that the image finders may train on, as planes on a finder's grid."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from astropy.io import fits

from lenslib.finders.views import Grid, regrid, standardise
from lenslib.io.kids_samples import FIELD_PIXEL, wide_field
from lenslib.io.legacy import NANOMAGGY
from lenslib.io.samples import sample_files
from lenslib.photometry import find_sources
from lenslib.pipeline.kids_field import HALVES
from lenslib.stamps import sky_noise
from lenslib.surveys import DES, KIDS

FOLDERS = ("kids_wide_field", "des_galaxies", "des_lrgs", "cfhtls_field", "decam_fields")
HALF_WIDTH = 9.6  # arcsec


class RealSky(NamedTuple):
    """`planes` (n, bands, size, size) at the zero point, and their `noise`, infinite in a missing band.

    Each is centred on an `is_object`, which may be a red `is_deflector`, or else on empty sky.
    """

    planes: np.ndarray
    noise: np.ndarray
    is_object: np.ndarray
    is_deflector: np.ndarray


def _from_field(field: np.ndarray, bands: str, scale: float, rng: np.random.Generator) -> tuple[np.ndarray, str, float]:
    """Cutouts around a field's clear sources, and twice as many at random."""
    plane, half = field[bands.index("r")], int(HALF_WIDTH / scale)
    sources = find_sources(plane, 2.5 * float(sky_noise(plane[None])[0]))
    centres = np.r_[sources, rng.integers(plane.shape, size=(2 * len(sources), 2))]
    centres = centres[((centres >= half) & (centres < np.array(plane.shape) - half)).all(axis=1)]
    return np.array([field[:, y - half : y + half + 1, x - half : x + half + 1] for y, x in centres]), bands, scale


def _sets(rng: np.random.Generator) -> Iterator[tuple[np.ndarray, str, float]]:
    """Planes, their bands and their pixel scale."""
    files = {f"{file.parent.name}/{file.stem}": file for file in sample_files(*FOLDERS)}

    def planes(pattern: str, bands: str) -> np.ndarray:
        return np.array([fits.getdata(files[pattern.format(band)]) for band in bands], np.float32)

    if (field := wide_field()) is not None:
        yield _from_field(np.moveaxis(field[HALVES["calibration"]], -1, 0), KIDS.bands, FIELD_PIXEL, rng)
    yield _from_field(planes("cfhtls_field/CFHTLS-test_{}", "gri"), "gri", 0.186, rng)
    yield _from_field(NANOMAGGY * planes("decam_fields/img_{}", "grz"), "grz", 0.262, rng)
    yield planes("des_galaxies/{}", DES.bands).swapaxes(0, 1), DES.bands, DES.pixel_scale
    lrgs = [file for name, file in files.items() if name.startswith("lens/")]
    yield np.array([[fits.getdata(file, hdu) for hdu in range(3)] for file in lrgs], np.float32), "gri", DES.pixel_scale


def real_sky(grid: Grid) -> RealSky | None:
    """None without the samples."""
    if not sample_files(*FOLDERS):
        return None
    parts = []
    for cutouts, bands, scale in _sets(np.random.default_rng(0)):
        step = grid.pixel_scale / scale
        parts.append(grid.in_slots(regrid(cutouts, (step, step), grid.size) * step**2, bands))
    planes = np.concatenate(parts)
    noise = sky_noise(np.moveaxis(planes[..., 6:-6, 6:-6] if grid.size > 50 else planes, 1, -1)).astype(np.float32)
    seen, middle = standardise(planes, np.zeros(len(planes), bool), grid), grid.size // 2
    distance = np.hypot(*np.indices((grid.size, grid.size)) - middle)
    core, skirt = (seen.planes[..., ring].mean(axis=-1) for ring in (distance < 1.5, np.abs(distance - 4.5) < 1))
    g, r = grid.bands.index("g"), grid.bands.index("r")
    is_object = (core[:, r] > 2.5) & (core[:, r] > 1.5 * skirt[:, r])
    is_deflector = is_object & (core[:, r] > 2.6 * core[:, g]) & (core[:, r] > 10) & (skirt[:, r] > 0.1 * core[:, r])
    kept = is_object | (np.abs(core[:, r]) < 1)
    return RealSky(planes[kept], np.where(np.isnan(noise), np.inf, noise)[kept], is_object[kept], is_deflector[kept])
