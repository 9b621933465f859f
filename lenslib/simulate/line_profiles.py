"""Drawing narrow lines into many spectra at once."""

import numpy as np

from lenslib.lines import C_KMS
from lenslib.surveys import DESI_LINE_SPREAD, DESI_PIXEL, DESI_WAVE


def observed_sigma(centre: np.ndarray, sigma_kms: np.ndarray | float) -> np.ndarray:
    """A line's Gaussian width in Angstrom after the spectrograph."""
    return np.hypot(centre * sigma_kms / C_KMS, DESI_LINE_SPREAD)


def nearest_pixel(wave: np.ndarray) -> np.ndarray:
    return np.rint((wave - DESI_WAVE[0]) / DESI_PIXEL).astype(int).clip(0, DESI_WAVE.size - 1)


def add_lines(flux: np.ndarray, centre: np.ndarray, sigma: np.ndarray | float, line_flux: np.ndarray) -> None:
    """Add Gaussians in place to C-ordered `flux` (n, 7781). The other arguments broadcast to (n, lines).

    `centre` and `sigma` are in observed Angstrom, `line_flux` in 1e-17 erg/s/cm2.
    """
    rows, centre, sigma, line_flux = np.broadcast_arrays(np.arange(len(flux))[:, None], centre, sigma, line_flux)
    seen = (line_flux != 0) & (centre + 4 * sigma > DESI_WAVE[0]) & (centre - 4 * sigma < DESI_WAVE[-1])
    reach = 2 ** np.ceil(np.log2(4.5 * sigma / DESI_PIXEL + 1)).astype(int)
    for half in np.unique(reach[seen]):  # like widths together, so that one wide line costs no other a wide window
        group = seen & (reach == half)
        pixels = nearest_pixel(centre[group]).clip(half, DESI_WAVE.size - half - 1)[:, None] + np.arange(
            -half, half + 1
        )
        width = sigma[group][:, None].astype(np.float32)
        offset = (DESI_WAVE[pixels] - centre[group][:, None]).astype(np.float32) / width
        values = np.exp(-0.5 * offset**2) * (line_flux[group][:, None] / (width * np.sqrt(2 * np.pi))).astype(
            np.float32
        )
        np.add.at(flux.reshape(-1), (rows[group][:, None] * DESI_WAVE.size + pixels).ravel(), values.ravel())
