"""Simple operations on stacks of cutouts, (n, size, size, bands)."""

import numpy as np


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
