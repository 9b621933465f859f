"""Constants of the surveys."""

from dataclasses import dataclass

import numpy as np

ZERO_POINT = 30.0  # of every image inside lenslib: AB magnitude = 30 - 2.5 log10(flux)


@dataclass(frozen=True)
class ImagingSurvey:
    """Typical conditions, with one value per band in each tuple."""

    bands: str
    pixel_scale: float  # arcsec
    size: int  # of a cutout, in pixels; odd
    wavelengths: tuple[float, ...]  # Angstrom
    seeing: tuple[float, ...]  # FWHM in arcsec
    moffat_beta: float
    sky: tuple[float, ...]  # mag per square arcsec
    pixel_noise: tuple[float, ...]  # at ZERO_POINT
    noise_correlation: float  # between neighbouring pixels, left by resampling; well below 0.5


# Seeing and sky are DR1's medians (arXiv:1801.03181); the noise is that of real coadd cutouts.
DES = ImagingSurvey(
    bands="griz",
    pixel_scale=0.263,
    size=25,
    wavelengths=(4770, 6370, 7770, 9160),
    seeing=(1.12, 0.96, 0.88, 0.84),
    moffat_beta=3.0,
    sky=(22.02, 21.12, 19.88, 18.73),
    pixel_noise=(2.9, 4.4, 7.2, 12.5),
    noise_correlation=0.16,
)

# DESI: observed vacuum Angstrom. The three arms lie on one grid and overlap.
DESI_PIXEL = 0.8
DESI_WAVE = 3600.0 + DESI_PIXEL * np.arange(7781)
DESI_ARMS = {"B": slice(0, 2751), "R": slice(2700, 5026), "Z": slice(4900, 7781)}
DESI_ARM_JOINS = ((5760.0, 5800.0), (7520.0, 7620.0))
DESI_RED_BAND = slice(3000, 4750)  # 6000-7400 A, where brightness and noise are quoted
DESI_LINE_SPREAD = 0.7  # Gaussian sigma in Angstrom
DESI_FIBRE_DIAMETER = 1.5  # arcsec
