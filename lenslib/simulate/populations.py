"""Colours and shapes of the things on the sky. Colours are (..., bands) flux ratios to the i band."""

import numpy as np

from lenslib.simulate.image_tables import interpolate
from lenslib.simulate.imaging import Sersic, flux_of
from lenslib.surveys import ImagingSurvey

# g - i, r - i and z - i along the stellar locus, from F stars to late M dwarfs. Approximate.
STELLAR_LOCUS = np.array(
    [(0.25, 0.05, 0.0), (0.7, 0.2, -0.07), (1.1, 0.32, -0.15), (1.7, 0.5, -0.27), (2.2, 0.8, -0.42), (3.0, 1.5, -0.75)]
)


def _ratios(offsets: np.ndarray) -> np.ndarray:
    return 10 ** (-0.4 * offsets)


def colour_tilt(survey: ImagingSurvey) -> np.ndarray:
    """Magnitudes by band for a reddening of 1 in g - i, leaving i alone."""
    inverse = dict(zip(survey.bands, 1 / np.array(survey.wavelengths), strict=True))
    return (np.array(list(inverse.values())) - inverse["i"]) / (inverse["g"] - inverse["i"])


def quasar_colours(survey: ImagingSurvey, z: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    median = interpolate("quasar_colours", z, list(survey.bands))
    scatter = interpolate("quasar_colours", z, [f"{band}_scatter" for band in survey.bands])
    slope = np.sign(colour_tilt(survey)) * rng.normal(size=(*z.shape, 1))
    return _ratios(median + scatter * (0.8 * slope + 0.6 * rng.normal(size=median.shape)))


def star_colours(survey: ImagingSurvey, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    place = rng.uniform(0, len(STELLAR_LOCUS) - 1, shape)
    offsets = {band: np.interp(place, range(len(STELLAR_LOCUS)), STELLAR_LOCUS[:, k]) for k, band in enumerate("grz")}
    return _ratios(np.stack([offsets.get(band, 0 * place) + rng.normal(0, 0.03, shape) for band in survey.bands], -1))


def blue_colours(
    survey: ImagingSurvey, shape: tuple[int, ...], rng: np.random.Generator, mean: float = 0.6
) -> np.ndarray:
    """Star-forming light, with g - i about `mean`."""
    offsets = rng.normal(mean, 0.35, (*shape, 1)) * colour_tilt(survey)
    return _ratios(offsets + rng.normal(0, 0.08, offsets.shape))


def red_galaxies(
    survey: ImagingSurvey, z: np.ndarray, sigma_kms: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, Sersic]:
    """Flux (n, bands) by the Faber-Jackson relation, and centred shapes."""
    count = len(z)
    brighter = 10 * np.log10(sigma_kms / 250) + rng.normal(0, 0.45, count)
    magnitudes = interpolate("red_galaxies", z, list(survey.bands)) - brighter[:, None]
    magnitudes += rng.normal(0, 0.15, (count, 1)) * colour_tilt(survey) + rng.normal(0, 0.03, magnitudes.shape)
    radius = interpolate("red_galaxies", z, ["radius"])[:, 0] * 10 ** (0.2 * brighter) * rng.lognormal(0, 0.3, count)
    ratio = 1 - interpolate("quad_lenses", rng.random(count), ["ellipticity"])[:, 0]
    shape = Sersic(0.0, 0.0, radius.clip(0.25, 3), rng.uniform(2.5, 5, count), ratio, rng.uniform(0, np.pi, count))
    return flux_of(magnitudes), shape


def draw_deflectors(count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Redshifts and velocity dispersions in km/s of galaxies that make quads."""
    z, sigma_kms = (interpolate("quad_lenses", rng.random(count), [name])[:, 0] for name in ("z_lens", "sigma_kms"))
    return z, sigma_kms
