"""Lensed galaxies. Rays are traced once for all bands, and finely only where they land on the source."""

import numpy as np

from lenslib.simulate.imaging import Layer, Sersic
from lenslib.simulate.lensing import Lens

SAMPLING = 3  # rays along each side of a pixel that sees the source
FINE_REACH, FULL_REACH = 3.0, 8.0  # half-light radii within which the source is sampled finely, and at all


def lensed_light(lens: Lens, source: Sersic, axis: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mask of the pixels on `axis` that see a source, and each part's light there per unit flux: (parts, pixels).

    The parts of `source` must fall off as fast as an exponential disc.
    """
    x, y = np.meshgrid(axis, axis)
    step, side = float(axis[1] - axis[0]), len(axis)
    centre = source.x[0] + 1j * source.y[0]  # type: ignore[index]
    offsets, radii = np.abs(source.x + 1j * source.y - centre), source.radius / np.sqrt(source.axis_ratio)

    # One ray in sixteen finds the pixels worth tracing. Around the lens's centre a cell spans too much of the source.
    coarse = np.s_[2::4, 2::4]
    landed = np.abs(np.dot([1, 1j], np.reshape(lens.trace(x[coarse].ravel(), y[coarse].ravel()), (2, -1))) - centre)
    cells = landed.reshape(x[coarse].shape) < np.max(offsets + FULL_REACH * radii) + 4 * step
    seen = cells.repeat(4, 0).repeat(4, 1)[:side, :side] | (x**2 + y**2 < (5 * step) ** 2)
    x, y = x[seen], y[seen]
    source_x, source_y = np.array(lens.trace(x, y), np.float32)
    light = source.light(source_x, source_y)[:, 0]

    fine = np.abs(source_x + 1j * source_y - centre) < np.max(offsets + FINE_REACH * radii) + step
    fine |= x**2 + y**2 < (2 * step) ** 2
    shift_x, shift_y = np.reshape(np.meshgrid(*2 * [(np.arange(SAMPLING) - SAMPLING // 2) * step / SAMPLING]), (2, -1))
    rays = lens.trace((x[fine] + shift_x[:, None]).ravel(), (y[fine] + shift_y[:, None]).ravel())
    light[:, fine] = source.light(*np.array(rays, np.float32)).reshape(len(light), SAMPLING**2, -1).mean(axis=1)
    return seen, light


def add_arcs(layer: Layer, row: int, lens: Lens, source: Sersic, flux: np.ndarray, least: float = 0.0) -> float:
    """Draw a lensed source whose parts have unlensed `flux` (parts, bands). Returns its lensed flux in r.

    A source whose arcs would be fainter than `least` in r is brightened to that.
    """
    seen, light = lensed_light(lens, source, layer.axis)
    light = flux.T.astype(np.float32) @ light
    total = float(light[layer.survey.bands.index("r")].sum()) * layer.survey.pixel_scale**2
    layer.add_pixels(row, seen, light * max(1.0, least / total))
    return max(total, least)


def draw_source(lens: Lens, clumps: int, rng: np.random.Generator) -> tuple[Sersic, np.ndarray]:
    """A disc with star-forming clumps, near enough to the axis to be imaged twice or more; and their shares."""
    parts, radius = 1 + clumps, rng.lognormal(np.log(0.2), 0.4)
    centre = lens.einstein_radius * 0.5 * rng.random() ** 0.7 * np.exp(2j * np.pi * rng.random())
    places = centre + np.r_[0, np.dot([1, 1j], rng.normal(0, 0.8 * radius, (2, clumps)))]
    radii = np.r_[radius, rng.uniform(0.04, 0.1, clumps)]
    shape = rng.uniform((0.6, 0.4, 0), (1.1, 1, np.pi), (parts, 3)).T
    shares = np.r_[1, rng.exponential(0.15, clumps)]
    return Sersic(places.real, places.imag, radii, *shape), shares / shares.sum()
