"""Simple operations on stacks of cutouts, (n, size, size, bands)."""

from collections.abc import Sequence

import numpy as np
from astropy.visualization import make_lupton_rgb
from scipy import ndimage

IRG_WEIGHTS = (1.0, 1.25, 1.8)


def instance_normalise(images: np.ndarray, like: np.ndarray | None = None) -> np.ndarray:
    """Zero mean and unit deviation over each cutout's pixels and bands together (Akhazhanov et al. 2022, Eq. 3).

    With `like`, the mean and deviation are those of that stack, which keeps a component in proportion to its whole.
    """
    like = images if like is None else like
    axes = (1, 2, 3)
    return (images - like.mean(axes, keepdims=True)) / (like.std(axes, keepdims=True) + np.float32(1e-18))


def turned(images: np.ndarray, turn: int | np.integer) -> np.ndarray:
    """One of the eight rotations and mirrorings, 0 to 7, that need no interpolation and so leave the noise alone."""
    return np.rot90(images[:, ::-1] if turn >= 4 else images, int(turn) % 4, axes=(1, 2))


def light_moments(images: np.ndarray, window: float = 6.0) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rms radius in pixels, axis ratio and angle of one-band images (n, size, size), within a Gaussian `window`."""
    y, x = np.indices(images.shape[1:]) - (images.shape[1] - 1) / 2
    weights = images * np.exp(-(x**2 + y**2) / (2 * window**2))
    weights = weights / weights.sum(axis=(1, 2), keepdims=True)
    offset = x + 1j * y - (weights * (x + 1j * y)).sum(axis=(1, 2), keepdims=True)
    spread = (weights * np.abs(offset) ** 2).sum(axis=(1, 2)).clip(1e-6)
    shape = (weights * offset**2).sum(axis=(1, 2)) / spread
    elongation = np.abs(shape).clip(max=0.99)
    return np.sqrt(spread), np.sqrt((1 - elongation) / (1 + elongation)), np.angle(shape) / 2


def pixel_noise(images: np.ndarray) -> np.ndarray:
    """Noise per pixel, (n, bands), from second differences in both directions, which smooth light hardly enters."""
    curvature = np.diff(np.diff(images, 2, axis=1), 2, axis=2)
    return 1.4826 * np.median(np.abs(curvature), axis=(1, 2)) / 6


def sky_noise(images: np.ndarray) -> np.ndarray:
    """The scatter of the sky, (n, bands), from pixels three apart, between which resampling leaves no correlation."""
    return pixel_noise(images[:, ::3, ::3])


def colour_pictures(
    images: np.ndarray, bands: str, stretch: float, weights: Sequence[float] = IRG_WEIGHTS, softening: float = 6
) -> np.ndarray:
    """8-bit Lupton RGB from i, r and g, (..., 3). `stretch` is about the flux that is shown at mid brightness."""
    planes = [
        images[..., bands.index(band)].reshape(-1, images.shape[-2]).astype(np.float32) * weight
        for band, weight in zip("irg", weights, strict=True)
    ]
    return make_lupton_rgb(*planes, minimum=-0.04 * stretch, stretch=stretch, Q=softening).reshape(
        *images.shape[:-1], 3
    )


def resampled(image: np.ndarray, centres: np.ndarray, step: float, size: int) -> np.ndarray:
    """Cutouts (n, size, size, bands) of an image (rows, columns, bands) around `centres` (n, 2), as row and column.

    Each new pixel spans `step` old ones, and flux is conserved. Steps well above 1 would skip pixels.
    """
    offsets = (np.indices((size, size)) - size // 2) * step
    places = np.transpose(centres)[:, :, None, None] + offsets[:, None]
    planes = [ndimage.map_coordinates(plane, places, mode="mirror") for plane in np.moveaxis(image, -1, 0)]
    return np.stack(planes, axis=-1).astype(np.float32) * step**2
