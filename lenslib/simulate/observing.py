"""Observing noiseless scenes as any ground-based survey might: depth, bands, calibration, defects and colour pictures.

Stacks here are planes, (n, bands, size, size), on a finder's grid.
"""

import functools
import io
from dataclasses import dataclass

import numpy as np
from PIL import Image
from scipy import ndimage

from lenslib.finders.views import Grid, linear_picture, regrid
from lenslib.simulate.field_objects import artefact

# Pixel sizes in arcsec of the cameras whose noise is imitated, each with the correlation of neighbouring pixels.
CAMERAS = ((0.168, 0.1), (0.187, 0.2), (0.2, 0.18), (0.214, 0.1), (0.263, 0.16), (0.263, 0.16), (0.339, 0), (0.396, 0))


@dataclass(frozen=True)
class Observing:
    """`noise` is the home survey's, per pixel of the grid. Band sets map to their shares."""

    noise: tuple[float, ...]
    band_sets: dict[str, float]
    picture_share: float
    crops: tuple[int, ...]  # sides in pixels that cutouts are cut down to, drawn evenly


OBSERVING = {
    "arcs": Observing(
        (6.3, 2.7, 2.8, 9.4),
        {"ugri": 0.3, "gri": 0.28, "r": 0.24, "i": 0.05, "g": 0.03, "gr": 0.03, "gi": 0.03, "ri": 0.02}
        | {"u": 0.004, "ur": 0.004, "ugr": 0.004, "uri": 0.004, "ugi": 0.004},
        0.27,
        (*28 * (63,), 37, 43, 49, 55),
    ),
    "quads": Observing(
        (2.9, 4.4, 7.2, 12.5),
        {"griz": 0.6, "grz": 0.1, "gri": 0.1, "r": 0.05, "i": 0.03, "z": 0.02, "g": 0.01, "rz": 0.02, "gr": 0.02}
        | {"ri": 0.01, "iz": 0.01, "gi": 0.01, "riz": 0.01, "giz": 0.01},
        0.22,
        (31, 31, 31, 31, 25, 25, 25, 25, 25, 21),
    ),
}


@functools.cache
def _noise_bank(pixel_scale: float, size: int) -> np.ndarray:
    """Every (size, size) window of each camera's noise on the grid. Its scatter on the scale of the seeing is 1."""
    rng, planes = np.random.default_rng(0), []
    for number, (native, correlation) in enumerate(CAMERAS):
        noise = rng.standard_normal((900 + number % 2,) * 2, np.float32)
        for axis in (0, 1):
            noise = ndimage.convolve1d(noise, [correlation / 2, 1, correlation / 2], axis)
        plane = regrid(noise[None, None], (pixel_scale / native,) * 2, 511)[0, 0]
        planes.append(plane / (3 * ndimage.uniform_filter(plane, 3).std()))
    return np.lib.stride_tricks.sliding_window_view(np.array(planes), (size, size), axis=(1, 2))


def draw_depths(observing: Observing, count: int, wide: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Noise (count, bands): the home survey's, or where `wide`, from six times deeper to twice as shallow."""
    home = np.array(observing.noise) * rng.lognormal(0, 0.15, (count, 1)) * rng.lognormal(0, 0.14, (count, 4))
    evened = (np.min(observing.noise) / np.array(observing.noise)) ** rng.uniform(0, 0.9, (count, 1))
    other = evened * np.exp(rng.uniform(np.log(0.22), np.log(2.8), (count, 1))) * rng.lognormal(0, 0.22, (count, 4))
    return (home * np.where(wide[:, None], other, 1)).astype(np.float32)


def draw_bands(observing: Observing, grid: Grid, count: int, rng: np.random.Generator) -> np.ndarray:
    """Which bands each cutout has, (count, bands)."""
    sets = np.array([[band in bands for band in grid.bands] for bands in observing.band_sets])
    return sets[rng.choice(len(sets), count, p=list(observing.band_sets.values()))]


def add_sky_noise(
    light: np.ndarray, noise: np.ndarray, has_sky: np.ndarray, grid: Grid, rng: np.random.Generator
) -> None:
    """Add in place the noise of the source, and of the sky unless a cutout `has_sky`."""
    bank, count = _noise_bank(grid.pixel_scale, grid.size), len(light)
    unit = bank[rng.integers(len(bank), size=(count, 1)), *rng.integers(bank.shape[1], size=(2, *noise.shape))]
    photon = (noise / np.exp(rng.uniform(np.log(35), np.log(250), (count, 1)))).astype(np.float32)
    variance = np.abs(light) * photon[..., None, None]
    variance += (noise**2 * ~has_sky[:, None])[..., None, None]
    light += np.multiply(np.sqrt(variance, out=variance), unit, out=variance)


def miscentre(planes: np.ndarray, rng: np.random.Generator) -> None:
    """Move some cutouts by about half an arcsec, and a few by more: a catalogue may centre on one image of a lens."""
    for row in np.flatnonzero(rng.random(len(planes)) < 0.3):
        planes[row] = np.roll(planes[row], np.rint(1.5 * rng.standard_t(4, 2)).clip(-6, 6).astype(int), axis=(1, 2))


def spoil(planes: np.ndarray, noise: np.ndarray, rng: np.random.Generator) -> None:
    """Give a few cutouts a trail or a reflection, a saturated core, a cosmic ray, or a survey's edge."""
    size = planes.shape[-1]
    for row in np.flatnonzero(rng.random(len(planes)) < 0.07):
        kind, band, (y, x) = rng.integers(6), rng.integers(planes.shape[1]), rng.integers(size - 2, size=2)
        if kind < 3:
            artefact(np.moveaxis(planes[row], 0, -1), noise[row], rng)
        elif kind == 3:
            planes[row, band] = planes[row, band].clip(max=max(150 * noise[row, band], 0.4 * planes[row, band].max()))
        elif kind == 4:
            planes[row, band, y : y + 2, x] += noise[row, band] * rng.uniform(5, 60)
        else:
            planes[row, :, : y // 3] = np.nan


def _through_jpeg(rgb: np.ndarray, quality: int) -> np.ndarray:
    stream = io.BytesIO()
    Image.fromarray(np.moveaxis(rgb, 0, -1)).save(stream, "JPEG", quality=quality)
    return np.moveaxis(np.asarray(Image.open(stream)), -1, 0)


def as_pictures(light: np.ndarray, noise: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Red, green and blue planes, shown in 8 bits under a random stretch, and made linear as a user's would be."""
    count = len(light)

    def uniform(low: float, high: float) -> np.ndarray:
        return rng.uniform(low, high, (count, 1, 1, 1)).astype(np.float32)

    weights = np.exp(uniform(0.2, 1.35) * np.array([0, 0.38, 1])[:, None, None] + rng.normal(0, 0.1, (count, 3, 1, 1)))
    grain = np.exp(uniform(np.log(0.05), np.log(0.7)))  # the sky's noise where the stretch is still linear
    weights = (weights * grain / (weights * noise[..., None, None]).mean(axis=1, keepdims=True)).astype(np.float32)
    weighted = np.nan_to_num(light) * weights + grain * uniform(-0.3, 2.2)
    intensity = np.where(uniform(0, 1) < 0.8, weighted.clip(0).mean(axis=1, keepdims=True), weighted).clip(1e-4)
    shown = weighted * (np.arcsinh(intensity) / (intensity * uniform(2, 6.5)))
    shown /= np.where(uniform(0, 1) < 0.3, shown.max(axis=1, keepdims=True).clip(1), 1)  # keep the colours of cores
    rgb = np.rint(255 * shown.clip(0, 1)).astype(np.uint8)
    for row in np.flatnonzero(rng.random(count) < 0.55):
        rgb[row] = _through_jpeg(rgb[row], int(rng.integers(70, 98)))
    return linear_picture(rgb / np.float32(255))


def crop(planes: np.ndarray, sides: np.ndarray) -> None:
    """Mask in place all but the central square of each cutout."""
    for side in np.unique(sides[sides < planes.shape[-1]]):
        rows, margin = np.flatnonzero(sides == side), (planes.shape[-1] - side) // 2
        for edge in (slice(None, margin), slice(-margin, None)):
            planes[rows, :, edge] = planes[rows, :, :, edge] = np.nan
