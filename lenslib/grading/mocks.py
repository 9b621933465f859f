"""Mock lenses painted onto a user's own objects. They add no photon noise, since the gain is not known."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import fft, ndimage

from lenslib.containers import Spectra
from lenslib.finders.line_search import REDSHIFTS
from lenslib.finders.views import PICTURE_NOISE_FLOOR, Grid, plane_noise
from lenslib.io.stacks import Layer
from lenslib.lines import MIN_REDSHIFT_GAP, OII_CENTRE
from lenslib.stamps import IRG_WEIGHTS
from lenslib.surveys import DES, DESI_WAVE, KIDS

EINSTEIN_RADII = {"arcs": (0.6, 4.0), "quads": (0.4, 2.2)}  # arcsec
NEAREST_SOURCE, FARTHEST_SOURCE = 0.3, float(REDSHIFTS[-1])
HIDDEN_SNR = {"arcs": (30, 200), "quads": (30, 300), "spectra": (4, 16)}  # from hard to plain
FWHM_OVER_SIGMA = 2.355


def log_uniform(limits: tuple[float, float], rng: np.random.Generator) -> float:
    return float(np.exp(rng.uniform(*np.log(limits))))


def can_host(candidates: pd.DataFrame) -> pd.Series:
    """Which have something to do the lensing, and room for a source behind it."""
    is_too_far = candidates["z_lens"] > FARTHEST_SOURCE - MIN_REDSHIFT_GAP
    return ~is_too_far & ~candidates["unfamiliar"].str.contains("nothing at the centre")


def lensed_planes(kind: str, grid: Grid, radius: float, seeing: float, rng: np.random.Generator) -> np.ndarray:
    """Arcs or four quasar images without their deflector, (bands, size, size), which sum to 1 in r."""
    from lenslib.simulate import arcs, imaging, lensing, populations, quads  # lenstronomy is slow to start

    survey = replace(KIDS if kind == "arcs" else DES, pixel_scale=grid.pixel_scale, size=grid.size)
    layer, (angle, shear_angle) = imaging.Layer(survey, 1), rng.uniform(0, np.pi, 2)
    lens = lensing.Lens(radius, rng.uniform(0.5, 0.95), angle, rng.rayleigh(0.045), shear_angle)
    z = rng.uniform(1, 3.2, 1)
    if kind == "arcs":
        source, shares = arcs.draw_source(lens, 3, rng)
        arcs.add_arcs(layer, 0, lens, source, shares[:, None] * populations.galaxy_colours(survey, z, 0.9, rng))
    else:
        _, x, y = lens.draw_quad(rng)
        gains = lens.magnification(x, y)[None]
        flux = np.abs(gains).clip(max=60)[..., None] * quads.microlensing(survey, gains, rng)
        layer.add_points(np.array([0]), flux * populations.quasar_colours(survey, z, rng), x[None], y[None])
    widths = np.full((1, len(grid.bands)), seeing)
    light = np.moveaxis(layer.blurred(imaging.conditions_of(survey, widths, 0 * widths, rng, 0.05))[0], -1, 0)
    return light / light[grid.bands.index("r")].sum()


def noise_of(planes: np.ndarray, layer: Layer, grid: Grid) -> np.ndarray:
    """(bands, 1, 1), NaN in a missing band."""
    return plane_noise(planes, grid)[0, :, None, None].clip(PICTURE_NOISE_FLOOR * layer.pixels.is_picture)


def at_snr(light: np.ndarray, snr: float, planes: np.ndarray, layer: Layer, grid: Grid) -> np.ndarray:
    """The light scaled to a total S/N against the sky of the planes, and for a picture tinted as those usually are."""
    if layer.pixels.is_picture:
        weights = dict(zip(grid.picture_bands, IRG_WEIGHTS, strict=True))
        light = light * np.array([weights.get(band, 1) for band in grid.bands], np.float32)[:, None, None]
    noise = noise_of(planes, layer, grid)
    known = (noise > 0).ravel()
    return light * np.float32(snr / np.linalg.norm(light[known] / noise[known]) if known.any() else 0)


def in_worse_seeing(
    planes: np.ndarray, noise: np.ndarray, widening: float, grid: Grid, rng: np.random.Generator
) -> np.ndarray:
    """Blurred by a Gaussian of FWHM `widening` arcsec, with the noise that this smooths away put back."""
    sigma, known = widening / FWHM_OVER_SIGMA / grid.pixel_scale, np.isfinite(planes)
    light, cover = ndimage.gaussian_filter(np.array([np.where(known, planes, 0), known], "f4"), sigma, axes=(-2, -1))
    impulse = np.zeros(planes.shape[-2:])
    impulse[0, 0] = 1
    kept = fft.rfft2(ndimage.gaussian_filter(impulse, sigma, mode="wrap")).real
    fresh = fft.irfft2(fft.rfft2(rng.standard_normal(planes.shape)) * np.sqrt((1 - kept**2).clip(0)), impulse.shape)
    return np.where(known, light / cover.clip(1e-6) + noise * fresh, np.nan).astype(np.float32)


def source_lines(host: Spectra, rng: np.random.Generator) -> tuple[np.ndarray, float]:
    """The lines (1, 7781) of a galaxy with unit [OII] flux, where the host has data; and its redshift."""
    from lenslib.simulate.sources import emission_lines

    z = rng.uniform(np.fmax(NEAREST_SOURCE, host.meta["z"][0] + MIN_REDSHIFT_GAP), FARTHEST_SOURCE)
    return emission_lines(np.array([z]), np.ones(1), rng) * (host.ivar > 0), z


def hidden_spectrum(host: Spectra, seed: int) -> tuple[Spectra, float]:
    """With a mock source for a grader to find, and its redshift."""
    rng = np.random.default_rng(seed)
    for _ in range(20):  # until it falls outside any gap
        lines, z = source_lines(host, rng)
        if unit_snr := np.sqrt((lines**2 * host.ivar)[0, np.abs(DESI_WAVE - OII_CENTRE * (1 + z)) < 20].sum()):
            break
    flux = log_uniform(HIDDEN_SNR["spectra"], rng) / (unit_snr or np.inf)
    return Spectra(host.flux + np.float32(flux) * lines, host.ivar, host.meta), z


def hidden_planes(planes: np.ndarray, layer: Layer, grid: Grid, kind: str, seeing: float, seed: int) -> np.ndarray:
    """With a mock lens for a grader to find."""
    rng = np.random.default_rng(seed)
    light = lensed_planes(kind, grid, rng.uniform(1, 0.8 * EINSTEIN_RADII[kind][1]), seeing, rng)
    return planes + at_snr(light, log_uniform(HIDDEN_SNR[kind], rng), planes, layer, grid)
