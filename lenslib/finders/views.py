"""How an image finder sees a cutout: on its own pixels and in units of the noise, whatever the survey.

Stacks here are planes, (n, bands, rows, columns). NaN marks a pixel without data, and fills a missing band.
"""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import ndimage

CHANNELS = 8
PICTURE_SOFTENING = 4.0  # a picture's stretch is unknown, so all are undone as arcsinh with this range
PICTURE_NOISE_FLOOR = 1.5 / 255  # a sky that was clipped to black has no noise to measure
DYNAMIC_RANGE = 3e4  # the largest ratio of peak to noise
NOISE_SPREAD = 5.0  # a band that is further than this from the others in noise must be in another unit
BOLOGNA_MASK = 100.0


@dataclass(frozen=True)
class Grid:
    bands: str
    pixel_scale: float  # arcsec
    size: int  # odd
    picture_bands: str  # what red, green and blue stand for
    lattice: int  # the sky is measured on pixels this far apart

    def slots(self, bands: str) -> dict[int, int]:
        """For each of our bands that a cutout has, its plane there. The nearest red band stands in for our reddest."""
        found = {slot: bands.index(band) for slot, band in enumerate(self.bands) if band in bands}
        stand_ins = [bands.index(band) for band in "zy" if band in bands and band not in self.bands]
        return ({len(self.bands) - 1: stand_ins[0]} if stand_ins else {}) | found

    def in_slots(self, planes: np.ndarray, bands: str) -> np.ndarray:
        """Planes in the given bands as planes in ours."""
        if bands == self.bands:
            return planes
        ours, slots = np.full((len(planes), len(self.bands), *planes.shape[2:]), np.nan, np.float32), self.slots(bands)
        ours[:, list(slots)] = planes[:, list(slots.values())]
        return ours


GRIDS = {"arcs": Grid("ugri", 0.28, 63, "irg", 3), "quads": Grid("griz", 0.263, 31, "zrg", 2)}


class Seen(NamedTuple):
    """Sky-subtracted planes without NaN, on one scale. `noise` (n, bands) is infinite in a missing band."""

    planes: np.ndarray
    noise: np.ndarray
    is_picture: np.ndarray


def linear_picture(rgb: np.ndarray) -> np.ndarray:
    """Roughly linear light from display values between 0 and 1, (n, colours, rows, columns). It is never zero."""
    shown = PICTURE_SOFTENING * rgb.mean(axis=1, keepdims=True) + np.float32(1e-6)
    return rgb * (np.sinh(shown) / shown) + 1


@functools.lru_cache(64)
def _resampling(length: int, step: float, size: int) -> tuple[slice, np.ndarray, np.ndarray]:
    """Along one axis: the old pixels that are used, their cubic weights (used, size), and the new ones off the edge."""
    places = (length - 1) / 2 + (np.arange(size) - size // 2) * step
    width = max(1.0, step)
    first = max(0, int(places[0] - 2 * width) + 1)
    distance = np.abs(np.arange(first, length - first)[:, None] - places.clip(0, length - 1)) / width
    weights = np.where(
        distance < 1, (1.5 * distance - 2.5) * distance**2 + 1, 0.5 * (1 - distance) * (2 - distance) ** 2
    )
    weights *= distance < 2
    outside = np.abs(places - (length - 1) / 2) > length / 2
    return slice(first, length - first), (weights / weights.sum(axis=0)).astype(np.float32), outside


def _patched(plane: np.ndarray, zero_is_mask: bool) -> tuple[np.ndarray, np.ndarray]:
    """A plane whose masked pixels are filled from around them, and the pixels that are too far from any data."""
    good = np.isfinite(plane) & ~((plane == 0) & zero_is_mask)
    if good.any() and np.median(np.abs(plane[good])) < 1e-6:
        good &= plane != BOLOGNA_MASK
    if not good.any():
        return np.zeros_like(plane), ~good
    light, cover = ndimage.gaussian_filter(np.array([np.where(good, plane, 0), good], np.float32), (0, 1.5, 1.5))
    return np.where(good, plane, light / np.maximum(cover, 1e-20)), cover < 1e-3


def regrid(planes: np.ndarray, steps: tuple[float, float], size: int) -> np.ndarray:
    """The centre of planes of any type as `size` pixels a side, each `steps` old rows and columns across.

    Surface brightness is kept. Among floats an exact zero is a mask, as is the Bologna challenge's 100.
    """
    (rows, down, above), (columns, across, beside) = (
        _resampling(length, step, size) for length, step in zip(planes.shape[2:], steps, strict=True)
    )
    used = planes[:, :, rows, columns].astype(np.float32, order="C")
    flat, zero_is_mask = used.reshape(-1, *used.shape[2:]), planes.dtype.kind == "f"
    peaks = flat.max(axis=(1, 2))
    suspect = ~np.isfinite(peaks) | (peaks == BOLOGNA_MASK) | ((flat == 0) | (flat == -np.inf)).any(axis=(1, 2))
    holes = {}
    for index in np.flatnonzero(suspect):
        flat[index], holes[index] = _patched(flat[index], zero_is_mask)
    result = down.T @ (flat.reshape(-1, flat.shape[2]) @ across).reshape(len(flat), -1, size)
    for index, hole in holes.items():
        result[index][np.abs(down.T) @ hole.astype(np.float32) @ np.abs(across) > 0] = np.nan
    result[:, above] = result[:, :, beside] = np.nan
    return result.reshape(*planes.shape[:2], size, size)


def on_grid(planes: np.ndarray, scales: tuple[float, float], is_picture: bool, grid: Grid) -> np.ndarray:
    """Planes whose rows and columns are `scales` arcsec apart, on the grid. Pictures are of unsigned integers."""
    if is_picture:
        planes = linear_picture(planes / np.float32(np.iinfo(planes.dtype).max))
    return regrid(planes, (grid.pixel_scale / scales[0], grid.pixel_scale / scales[1]), grid.size)


def _quantile(planes: np.ndarray, share: float, least: int = 9) -> np.ndarray:
    """Of each plane's known values, (n, bands); NaN with fewer than `least`."""
    values = np.sort(planes.reshape(*planes.shape[:2], -1))
    counts = np.count_nonzero(values == values, axis=-1)
    return np.where(
        counts < least, np.nan, np.take_along_axis(values, (share * counts).astype(int)[..., None], -1)[..., 0]
    )


def _lattice(planes: np.ndarray, grid: Grid) -> np.ndarray:
    start = grid.size // 2 % grid.lattice
    return np.ascontiguousarray(planes[:, :, start :: grid.lattice, start :: grid.lattice])


def plane_noise(planes: np.ndarray, grid: Grid) -> np.ndarray:
    """(n, bands), from second differences, which smooth light hardly enters. NaN in a missing band."""
    return 1.4826 / 6 * _quantile(np.abs(np.diff(np.diff(_lattice(planes, grid), 2, axis=2), 2, axis=3)), 0.5)


def standardise(planes: np.ndarray, is_picture: np.ndarray, grid: Grid) -> Seen:
    """Measure each plane's sky and noise, and remove the unit. The ratios between bands, their colours, are kept."""
    noise, low = plane_noise(planes, grid), _quantile(_lattice(planes, grid), 0.2)
    peak = np.fmax.reduce(planes.reshape(*low.shape, -1), axis=-1) - low
    present = np.isfinite(noise) & (peak > 1e-5 * np.abs(low))
    floor = np.maximum(peak / DYNAMIC_RANGE, PICTURE_NOISE_FLOOR * is_picture[:, None])
    log_noise = np.log(np.where(present, np.maximum(noise, floor), 1).astype(float))
    typical = log_noise.sum(axis=1, keepdims=True) / present.sum(axis=1, keepdims=True).clip(1)
    relative = np.exp(log_noise - typical).clip(1 / NOISE_SPREAD, NOISE_SPREAD)
    scaled = planes - (low + 0.84 * noise)[..., None, None]
    scaled *= np.where(present, relative / np.exp(log_noise), 0).astype(np.float32)[..., None, None]
    np.copyto(scaled, 0, where=np.isnan(scaled))
    return Seen(scaled, np.where(present, relative, np.inf).astype(np.float32), is_picture)


def _colour_terms(present: np.ndarray) -> np.ndarray:
    """(n, bands - 1, bands): each band minus the last one before it that is present, or nothing."""
    bands = np.arange(present.shape[1])
    before = np.maximum.accumulate(np.where(present, bands, -1), axis=1)[:, :-1]
    terms = (bands[1:, None] == bands).astype(np.float32) - (before[..., None] == bands)
    return terms * (present[:, 1:] & (before >= 0))[..., None]


@functools.cache
def _blur(size: int, sigma: float) -> np.ndarray:
    return ndimage.gaussian_filter1d(np.eye(size, dtype=np.float32), sigma, axis=0)


def _blurred(planes: np.ndarray, sigma: float) -> np.ndarray:
    matrix = _blur(planes.shape[-1], sigma)
    return matrix @ planes @ matrix.T


def features(seen: Seen) -> np.ndarray:
    """The networks' input, (n, CHANNELS, size, size).

    Stretched brightness; three colours; linear brightness; whether it was a picture; and the fine detail of brightness
    and of colour, in which faint arcs stand out from a smooth galaxy.
    """
    count, bands, size, _ = seen.planes.shape
    pixels, weights = seen.planes.reshape(count, bands, -1), seen.noise**-2
    weights /= np.sqrt(weights.sum(axis=1, keepdims=True)).clip(1e-6)
    brightness = weights[:, None] @ pixels  # in units of its own noise
    centre = brightness.reshape(count, size, size)[:, size // 3 : -(size // 3), size // 3 : -(size // 3)]
    result = np.empty((count, CHANNELS, size * size), np.float32)
    result[:, :1] = 0.6 * np.arcsinh(0.5 * brightness)
    result[:, 1:4] = _colour_terms(np.isfinite(seen.noise)) @ np.arcsinh(0.3 * pixels)
    result[:, 4:5] = (brightness * (3 / centre.max(axis=(1, 2)).clip(10))[:, None, None]).clip(max=4)
    result[:, 5] = 0.5 * seen.is_picture[:, None]
    images = result.reshape(count, CHANNELS, size, size)
    images[:, 6] = 3 * (images[:, 0] - _blurred(images[:, 0], 2.0))
    colour = _blurred(images[:, 2] + images[:, 3], 0.8)
    images[:, 7] = 4 * (colour - _blurred(colour, 3.0))
    return images


def turned_planes(planes: np.ndarray, turn: int | np.integer) -> np.ndarray:
    """One of the eight rotations and mirrorings. The bits of `turn` flip the rows, flip the columns, and transpose."""
    flipped = planes[..., :: -1 if turn & 1 else 1, :: -1 if turn & 2 else 1]
    return flipped.swapaxes(-1, -2) if turn & 4 else flipped
