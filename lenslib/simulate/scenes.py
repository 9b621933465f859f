"""What the image finders' noiseless scenes have in common."""

from typing import NamedTuple

import numpy as np

from lenslib.simulate.imaging import Conditions, conditions_of
from lenslib.surveys import ImagingSurvey


class Scenes(NamedTuple):
    """All the `light` and the lensed `signal` within it, each (n, size, size, bands), and each scene's kind."""

    light: np.ndarray
    signal: np.ndarray
    kinds: np.ndarray


def wide_seeing(survey: ImagingSurvey, count: int, rng: np.random.Generator) -> np.ndarray:
    """FWHM in arcsec, (count, bands): from the best nights on Maunakea to those of SDSS."""
    seeing = np.array(survey.seeing) * rng.lognormal(0.05, 0.22, (count, 1))
    return (seeing * rng.lognormal(0, 0.11, seeing.shape)).clip(0.5, 1.9)


def wide_conditions(survey: ImagingSurvey, count: int, centring: np.ndarray, rng: np.random.Generator) -> Conditions:
    """Without noise. The PSF is tapered as by resampling, since a sharp one would ring on these pixels."""
    seeing = wide_seeing(survey, count, rng)
    conditions = conditions_of(survey, seeing, np.zeros_like(seeing), rng, centring)
    rows, columns = conditions.transfer.shape[-2:]
    taper = (1 - (2 * np.fft.fftfreq(rows)) ** 6).astype(np.float32)
    return conditions._replace(transfer=conditions.transfer * np.outer(taper, taper[:columns]))
