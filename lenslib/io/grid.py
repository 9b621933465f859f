"""Putting one spectrum from any spectrograph on the DESI grid."""

import numpy as np
from scipy.ndimage import median_filter, uniform_filter1d

from lenslib.surveys import DESI_PIXEL, DESI_WAVE


def resample(wave: np.ndarray, flux: np.ndarray, ivar: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Flux and inverse variance on DESI_WAVE, each (7781,), from arrays on `wave` in Angstrom.

    The weight per Angstrom is kept, so a line has the same S/N after as before. Repeated wavelengths are
    averaged. With `ivar=None` the noise is estimated from the flux.
    """
    weight = np.ones(len(wave)) if ivar is None else ivar
    weight = np.where(np.isfinite(flux) & np.isfinite(weight) & (weight > 0), weight, 0.0)
    wave, bins = np.unique(np.round(wave, 3), return_inverse=True)
    if len(wave) < 2 or not np.isfinite(wave).all() or wave[-1] < DESI_WAVE[0] or wave[0] > DESI_WAVE[-1]:
        raise ValueError("the wavelengths do not overlap 3600-9824; they must be in Angstrom")
    total = np.bincount(bins, weight)
    mean = np.bincount(bins, weight * np.where(weight > 0, flux, 0)) / np.where(total > 0, total, 1)
    grid = np.round(DESI_WAVE, 3)
    good = np.interp(grid, wave, total > 0, left=0, right=0) > 0.999
    flux = np.where(good, np.interp(grid, wave, mean), 0)
    ivar = estimate_ivar(flux, good) if ivar is None else np.interp(grid, wave, total / np.gradient(wave)) * DESI_PIXEL
    return (flux * (ivar > 0)).astype(np.float32), (ivar * good).astype(np.float32)


def estimate_ivar(flux: np.ndarray, good: np.ndarray, box: int = 15) -> np.ndarray:
    """A smooth inverse variance from the scatter of `box`-pixel means. It knows nothing of single sky lines.

    Means over a line's width, unlike differences of neighbours, still measure the noise of a smoothed spectrum.
    """
    ivar = np.zeros(flux.size)
    if good.sum() > 10 * box:
        means = uniform_filter1d(flux[good], box)
        curvature = np.pad(2 * means[box:-box] - means[: -2 * box] - means[2 * box :], box, mode="reflect")
        variance = (1.4826 * median_filter(np.abs(curvature), 601)) ** 2 * box / 6
        ivar[good] = np.divide(1, variance, out=np.zeros_like(variance), where=variance > 0)
    return ivar
