"""Constants of the surveys."""

from dataclasses import dataclass

import numpy as np

ZERO_POINT = 30.0  # of every image inside lenslib: AB magnitude = 30 - 2.5 log10(flux)


def flux_of(magnitude: np.ndarray) -> np.ndarray:
    return 10 ** (0.4 * (ZERO_POINT - magnitude))


def magnitude_of(flux: np.ndarray | float) -> np.ndarray:
    """No fainter than ZERO_POINT."""
    return ZERO_POINT - 2.5 * np.log10(np.maximum(flux, 1))


@dataclass(frozen=True)
class ImagingSurvey:
    """Typical conditions, with one value per band in each tuple."""

    bands: str
    filters: str  # speclite's name for them
    pixel_scale: float  # arcsec
    size: int  # of a cutout, in pixels; odd
    wavelengths: tuple[float, ...]  # Angstrom
    seeing: tuple[float, ...]  # FWHM in arcsec
    moffat_beta: float
    sky: tuple[float, ...]  # mag per square arcsec
    pixel_noise: tuple[float, ...]  # at ZERO_POINT
    noise_correlation: tuple[float, ...]  # between pixels 1, 2, ... apart, left by resampling; well below 0.5
    core: tuple[int, int]  # a galaxy's central pixels that are drawn finely, and the samples along each; both odd


# Seeing and sky are DR1's medians (arXiv:1801.03181); the noise is that of real coadd cutouts.
DES = ImagingSurvey(
    bands="griz",
    filters="decam2014",
    pixel_scale=0.263,
    size=25,
    wavelengths=(4770, 6370, 7770, 9160),
    seeing=(1.12, 0.96, 0.88, 0.84),
    moffat_beta=3.0,
    sky=(22.02, 21.12, 19.88, 18.73),
    pixel_noise=(2.9, 4.4, 7.2, 12.5),
    noise_correlation=(0.16,),
    core=(5, 5),
)

# Medians of 108 DR4 tiles. Resampling leaves a coadd's pixels 0.8 times as noisy as its weight map says.
KIDS_PIXEL_SCATTER = 0.8
KIDS = ImagingSurvey(
    bands="ugri",
    filters="sdss2010",
    pixel_scale=0.2,
    size=101,
    wavelengths=(3550, 4770, 6290, 7630),
    seeing=(0.94, 0.82, 0.65, 0.80),
    moffat_beta=2.4,
    sky=(22.5, 22.0, 21.0, 19.3),  # assumed: dark time, and moonlight in i
    pixel_noise=(4.26, 1.8, 1.9, 6.34),
    noise_correlation=(0.18, -0.12),
    core=(15, 3),
)
KIDS_UNIT = 10 ** (0.4 * ZERO_POINT)  # the coadds have a zero point of 0

# DESI: observed vacuum Angstrom. The three arms lie on one grid and overlap.
DESI_PIXEL = 0.8
DESI_WAVE = 3600.0 + DESI_PIXEL * np.arange(7781)
DESI_ARMS = {"B": slice(0, 2751), "R": slice(2700, 5026), "Z": slice(4900, 7781)}
DESI_ARM_JOINS = ((5760.0, 5800.0), (7520.0, 7620.0))
DESI_RED_BAND = slice(3000, 4750)  # 6000-7400 A, where brightness and noise are quoted
DESI_LINE_SPREAD = 0.7  # Gaussian sigma in Angstrom
DESI_FIBRE_DIAMETER = 1.5  # arcsec
