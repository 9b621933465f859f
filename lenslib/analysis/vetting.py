"""What else a fitted line could be, and a grade by rule in place of the paper's visual inspection."""

import functools

import numpy as np
from astropy.table import Table
from scipy.ndimage import binary_dilation, median_filter

from lenslib.analysis.oii import DoubletFit, gaussian
from lenslib.lines import C_KMS, HBETA, OII_CENTRE, OIII, QUASAR_BROAD, QUASAR_NARROW
from lenslib.simulate.desi_tables import table
from lenslib.simulate.line_profiles import nearest_pixel, observed_sigma
from lenslib.surveys import DESI_ARM_JOINS, DESI_WAVE

MIN_SNR = 3.0
QUASAR_LINE_KMS = 1000.0  # catalogue redshifts of quasars are often off by several hundred km/s
SUSPECTS = ("quasar line", "arm join", "sky line", "none")
GRADE_A_SNR = 6.0
GRADE_A_MAX_CHI2 = 2.0
GRADE_A_MAX_KMS = 200.0


@functools.cache
def sky_line_pixels() -> np.ndarray:
    """The pixels, (7781,), on or beside a sky line that at least triples the variance."""
    noise = table("noise")
    return binary_dilation(np.asarray(noise["sky_lines"] > 2 * noise["floor"]))


def suspect(z_source: np.ndarray, z_quasar: np.ndarray) -> np.ndarray:
    """The first of SUSPECTS that lies at the wavelength of each fitted [OII]."""
    wave = OII_CENTRE * (1 + np.nan_to_num(np.asarray(z_source, float)))
    lines = np.array([*QUASAR_NARROW.values(), *QUASAR_BROAD.values()]) * (1 + np.asarray(z_quasar, float)[:, None])
    tests = [
        (np.abs(wave[:, None] / lines - 1) < QUASAR_LINE_KMS / C_KMS).any(axis=1),
        np.any([(wave > low - 5) & (wave < high + 5) for low, high in DESI_ARM_JOINS], axis=0),
        sky_line_pixels()[nearest_pixel(wave)],
    ]
    return np.select(tests, SUSPECTS[:-1], SUSPECTS[-1])


def companion_snr(flux: np.ndarray, ivar: np.ndarray, fit: DoubletFit) -> float:
    """S/N of H-beta and [OIII] together at the fitted redshift. NaN if the spectrum covers none of them."""
    centres = np.array([HBETA, *OIII]) * (1 + fit.z)
    good = ivar > 0
    if not np.isfinite(fit.z) or not (np.abs(DESI_WAVE[good] - centres[:, None]) < 1).any():
        return np.nan
    profile = gaussian(DESI_WAVE[good, None], centres, observed_sigma(centres, fit.sigma_kms)) @ np.array([2, 1, 3])
    residual = flux[good] - median_filter(flux[good], 101)
    return float((profile * residual) @ ivar[good] / np.sqrt(profile**2 @ ivar[good]))


def grade(rows: Table) -> np.ndarray:
    """Grades from `snr`, `chi2`, `sigma_kms`, `suspect` and `companion_snr`, for objects that passed the cuts.

    A: a strong, narrow doublet that fits well, and either lies on nothing suspect or is backed by H-beta and [OIII].
    C: otherwise on a line of the quasar. B: the rest.
    """
    strong = (rows["snr"] >= GRADE_A_SNR) & (rows["chi2"] < GRADE_A_MAX_CHI2) & (rows["sigma_kms"] < GRADE_A_MAX_KMS)
    suspects, companions = rows["suspect"], rows["companion_snr"]
    return np.select([strong & ((suspects == "none") | (companions >= 5)), suspects == "quasar line"], ["A", "C"], "B")
