"""Colours and shapes of the things on the sky. Colours are (..., bands) flux ratios to the i band."""

import functools

import numpy as np
from astropy.cosmology import Planck18

from lenslib.lines import C_KMS
from lenslib.simulate.image_tables import interpolate
from lenslib.simulate.imaging import Sersic
from lenslib.surveys import ImagingSurvey, flux_of

# Each band minus i along the stellar locus, from F stars to late M dwarfs. Approximate.
STELLAR_LOCUS = {
    "u": (1.25, 2.0, 2.95, 4.15, 4.8, 5.7),
    "g": (0.25, 0.7, 1.1, 1.7, 2.2, 3.0),
    "r": (0.05, 0.2, 0.32, 0.5, 0.8, 1.5),
    "i": (0, 0, 0, 0, 0, 0),
    "z": (0.0, -0.07, -0.15, -0.27, -0.42, -0.75),
}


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
    place = rng.uniform(0, 5, shape)
    offsets = [np.interp(place, range(6), STELLAR_LOCUS[band]) + rng.normal(0, 0.03, shape) for band in survey.bands]
    return _ratios(np.stack(offsets, -1))


def filter_names(survey: ImagingSurvey) -> list[str]:
    return [f"{survey.filters}-{band}" for band in survey.bands]


def galaxy_colours(
    survey: ImagingSurvey, z: np.ndarray, youth: np.ndarray | float, rng: np.random.Generator
) -> np.ndarray:
    """Old and young stars at redshift `z`, with a share `youth` of the i-band light from the young."""
    old, young = (interpolate(name, z, filter_names(survey)) for name in ("red_galaxies", "young_stars"))
    old, young = (_ratios(part - part[..., [survey.bands.index("i")]]) for part in (old, young))
    dust = rng.normal(0, 0.12, (*z.shape, 1)) * colour_tilt(survey) + rng.normal(0, 0.03, old.shape)
    return (old + np.asarray(youth)[..., None] * (young - old)) * _ratios(dust)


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
    magnitudes = interpolate("red_galaxies", z, filter_names(survey)) - brighter[:, None]
    magnitudes += rng.normal(0, 0.15, (count, 1)) * colour_tilt(survey) + rng.normal(0, 0.03, magnitudes.shape)
    radius = interpolate("red_galaxies", z, ["radius"])[:, 0] * 10 ** (0.2 * brighter) * rng.lognormal(0, 0.3, count)
    ratio = 1 - interpolate("quad_lenses", rng.random(count), ["ellipticity"])[:, 0]
    shape = Sersic(0.0, 0.0, radius.clip(0.25, 3), rng.uniform(2.5, 5, count), ratio, rng.uniform(0, np.pi, count))
    return flux_of(magnitudes), shape


@functools.cache
def _distances() -> tuple[np.ndarray, np.ndarray]:
    z = np.linspace(0, 7, 281)
    return z, Planck18.comoving_distance(z).value


def einstein_radius(sigma_kms: np.ndarray | float, z_lens: np.ndarray, z_source: np.ndarray) -> np.ndarray:
    """4 pi (sigma / c)^2 D_ls / D_s in arcsec, in Planck's flat universe. Negative for a source in front."""
    distance_ratio = 1 - np.interp(z_lens, *_distances()) / np.interp(z_source, *_distances())
    return np.degrees(4 * np.pi * (sigma_kms / C_KMS) ** 2 * distance_ratio) * 3600


def draw_deflectors(count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Redshifts and velocity dispersions in km/s of galaxies that make quads."""
    z, sigma_kms = (interpolate("quad_lenses", rng.random(count), [name])[:, 0] for name in ("z_lens", "sigma_kms"))
    return z, sigma_kms
