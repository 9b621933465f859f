"""Catalogue measurements of the object at the centre of each cutout."""

from itertools import pairwise

import numpy as np
from astropy.table import Table
from scipy import ndimage

from lenslib.stamps import sky_noise
from lenslib.surveys import magnitude_of


def photometry(images: np.ndarray, bands: str, pixel_scale: float) -> Table:
    """`r` and the half-light `radius` (arcsec) within two Petrosian radii; colours such as `g_r` in a 1" Gaussian.

    Neighbours are removed where a pixel far outshines the one opposite it.
    """
    opposite, plane = images[:, ::-1, ::-1], images[..., bands.index("r")]
    is_neighbour = plane > 3 * plane[:, ::-1, ::-1].clip(0) + 5 * sky_noise(plane)[:, None, None]
    images = np.where(is_neighbour[..., None], opposite, images)
    distance = np.hypot(*np.indices(images.shape[1:3]) - images.shape[1] // 2).ravel() * pixel_scale
    pixels, radii = images.reshape(len(images), len(distance), len(bands)), np.arange(1, 41) * 0.2
    apertures = ((radii - distance[:, None]) / pixel_scale + 0.5).clip(0, 1).astype(np.float32)
    growth, area = np.ascontiguousarray(pixels[..., bands.index("r")]) @ apertures, apertures.sum(axis=0)
    faded = np.diff(growth) / np.diff(area) < 0.2 * growth[:, 1:] / area[1:]
    faded[:, :2], faded[:, -1] = False, True
    total = growth[np.arange(len(growth)), np.minimum(2 * faded.argmax(axis=1) + 3, len(radii) - 1)]
    radius = [
        np.interp(flux / 2, np.maximum.accumulate(curve), radii) for flux, curve in zip(total, growth, strict=True)
    ]
    weighted = magnitude_of(np.exp(-(distance**2) / 2).astype(np.float32) @ pixels)
    colours = {f"{blue}_{red}": weighted[:, k] - weighted[:, k + 1] for k, (blue, red) in enumerate(pairwise(bands))}
    return Table({"r": magnitude_of(total), "radius": radius} | colours)


def find_sources(plane: np.ndarray, level: float, spacing: int = 7) -> np.ndarray:
    """Rows and columns (n, 2) of the peaks of a lightly smoothed image that rise `level` above their surroundings."""
    smooth = ndimage.gaussian_filter(plane, 1.0)
    prominent = smooth - ndimage.gaussian_filter(plane, 6.0) > np.maximum(level, 0.4 * smooth)
    return np.argwhere((smooth == ndimage.maximum_filter(smooth, spacing)) & prominent)
