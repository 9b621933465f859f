"""Galaxies with the structure that is mistaken for arcs: arms, rings, bars, shells, knots and close companions."""

import numpy as np
from scipy import ndimage

from lenslib.simulate.contaminants import disc, scattered
from lenslib.simulate.field_objects import Objects, in_r
from lenslib.simulate.imaging import Layer, Sersic
from lenslib.simulate.populations import blue_colours, galaxy_colours, star_colours
from lenslib.surveys import flux_of


def some(objects: Objects, chance: float | np.ndarray) -> Objects:
    """A random share of the objects."""
    kept = objects.uniform(0, 1) < chance
    return Objects(objects.layer, objects.rng, *(field[kept] for field in objects[2:]))


def _each(objects: Objects, low: float, high: float) -> np.ndarray:
    return objects.uniform(low, high).astype(np.float32)[:, None, None]


def _in_plane(objects: Objects, ratio: np.ndarray, angle: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's distance in half-light radii, and its azimuth, in the plane of an inclined disc."""
    axis = objects.layer.axis
    ratio, angle, radius = (np.asarray(field, np.float32)[:, None, None] for field in (ratio, angle, objects.radius))
    along = axis * np.cos(angle) + axis[:, None] * np.sin(angle)
    across = (axis[:, None] * np.cos(angle) - axis * np.sin(angle)) / ratio
    return np.sqrt((along**2 + across**2) * ratio + 1e-3) / radius, np.arctan2(across, along)


def _add_pattern(objects: Objects, flux: np.ndarray, pattern: np.ndarray, roughness: float) -> None:
    """Spread `flux` over a pattern, (rows, side, side), mottled by up to `roughness` e-foldings."""
    mottling = ndimage.gaussian_filter(objects.rng.standard_normal(pattern.shape, np.float32), (0, 1, 1), truncate=2)
    pattern = pattern * np.exp(3.5 * _each(objects, 0, roughness) * mottling) + 1e-12
    area = pattern.sum(axis=(1, 2), keepdims=True) * objects.layer.survey.pixel_scale**2
    objects.layer.add_light(objects.rows, flux, pattern / area)


def _bell(distance: np.ndarray) -> np.ndarray:
    return np.exp(-0.5 * np.minimum(distance**2, 50))


def early_type(objects: Objects, flux: np.ndarray, ratio: np.ndarray, angle: np.ndarray) -> None:
    """A core in a bluer, twisted envelope, since no real elliptical is one Sersic profile."""
    count, outer = len(objects.rows), objects.uniform(0.1, 0.6)[:, None]
    core = Sersic(0.0, 0.0, objects.radius * objects.uniform(0.4, 0.9), objects.uniform(1.5, 4.5), ratio, angle)
    objects.layer.add_galaxies(objects.rows, flux * (1 - outer), core)
    x, y = objects.rng.normal(0, 0.06, (2, count)) * objects.radius
    twist, flattening = objects.rng.normal(0, 0.25, count), (ratio * objects.uniform(0.7, 1.25)).clip(0.15, 1)
    envelope = Sersic(
        x, y, objects.radius * objects.uniform(1.1, 2), objects.uniform(0.7, 3), flattening, angle + twist
    )
    bluer = in_r(objects.layer, blue_colours(objects.layer.survey, (count,), objects.rng, -0.6), np.ones(count)) ** 0.2
    objects.layer.add_galaxies(objects.rows, flux * outer * bluer, envelope)


def _bulge_bar_and_disc(objects: Objects, ratio: np.ndarray, angle: np.ndarray, share: np.ndarray) -> None:
    bulge, bar = objects.uniform(0.1, 0.85) ** 2, objects.uniform(-0.25, 0.25).clip(0)
    layer, rows, radius = objects.layer, objects.rows, objects.radius
    middle = Sersic(0.0, 0.0, radius * objects.uniform(0.12, 0.45), objects.uniform(1, 3.5), np.sqrt(ratio), angle)
    layer.add_galaxies(rows, objects.light((0, 0.15), share * bulge), middle)
    across = Sersic(
        0.0, 0.0, 0.35 * radius, 0.5, objects.uniform(0.2, 0.45), angle + objects.uniform(-1.6, 1.6) * ratio
    )
    layer.add_galaxies(rows, objects.light((0, 0.2), share * bar), across)
    body = Sersic(0.0, 0.0, radius, objects.uniform(0.5, 1.3), ratio, angle)
    layer.add_galaxies(rows, objects.light((0.05, 0.8), share * (1 - bulge - bar).clip(0.05)), body)


def _lopsided(objects: Objects, azimuth: np.ndarray, most: float) -> np.ndarray:
    return np.exp(most * _each(objects, 0, 1) ** 2 * np.cos(azimuth - _each(objects, 0, 7)))


def armed_spiral(objects: Objects) -> None:
    """One to four arms, from grand design to flocculent, around any size of bulge."""
    ratio, angle, share = objects.uniform(0.3, 1), objects.uniform(0, np.pi), objects.uniform(0.05, 0.55)
    _bulge_bar_and_disc(objects, ratio, angle, 1 - share)
    distance, azimuth = _in_plane(objects, ratio, angle)
    arms = objects.rng.choice(np.array([1, 2, 2, 2, 2, 3, 4], np.float32), (len(ratio), 1, 1))
    winding = _each(objects, 1.2, 5) * np.sign(_each(objects, -1, 1))
    crests = np.exp(_each(objects, 1, 5) * np.cos(arms * (azimuth - winding * np.log(distance)) + _each(objects, 0, 7)))
    extent = _bell((distance - _each(objects, 0.7, 1.5)) / _each(objects, 0.35, 0.8))
    _add_pattern(objects, objects.light((0.3, 1), share), crests * extent * _lopsided(objects, azimuth, 1.2), 1)


def ringed_galaxy(objects: Objects) -> None:
    """A resonance or collision ring, in a disc."""
    ratio, angle, share = objects.uniform(0.35, 1), objects.uniform(0, np.pi), objects.uniform(0.1, 0.55)
    _bulge_bar_and_disc(objects._replace(radius=objects.radius * objects.uniform(0.6, 1.1)), ratio, angle, 1 - share)
    distance, azimuth = _in_plane(objects, ratio, angle)
    ring = _bell((distance / _each(objects, 0.9, 2) - 1) / _each(objects, 0.12, 0.35))
    _add_pattern(objects, objects.light((0.15, 1), share), ring * _lopsided(objects, azimuth, 1), 0.9)


def irregular(objects: Objects) -> None:
    """Starburst knots in a lopsided body, some with an old centre."""
    ratio, angle, share = objects.uniform(0.3, 1), objects.uniform(0, np.pi), objects.uniform(0.3, 0.9)
    _bulge_bar_and_disc(objects, ratio, angle, 1 - share)
    distance, azimuth = _in_plane(objects, ratio, angle)
    _add_pattern(objects, objects.light((0.5, 1), share), _bell(distance) * _lopsided(objects, azimuth, 2), 2.2)


def add_tidal_debris(objects: Objects) -> None:
    """A broad shell or a tail that winds outwards, in nearly the colour of its galaxy."""
    distance, azimuth = _in_plane(objects, objects.uniform(0.6, 1), objects.uniform(0, np.pi))
    turn = (azimuth - _each(objects, -3, 3) + np.pi) % (2 * np.pi) - np.pi
    crest = _each(objects, 1.3, 3.5) * np.exp(_each(objects, -0.8, 0.8) * turn)
    debris = _bell((distance / crest - 1) / _each(objects, 0.13, 0.35)) * _bell(turn / _each(objects, 0.3, 1))
    _add_pattern(objects, objects.light((0, 0.25), objects.uniform(0.03, 0.25)), debris, 0.4)


def add_companions(objects: Objects) -> None:
    """One to five unrelated galaxies of any colour, where arcs would be."""
    rng, layer = objects.rng, objects.layer
    for chance in (1, 0.55, 0.35, 0.2, 0.1):
        rows = some(objects, chance).rows
        colours = galaxy_colours(layer.survey, rng.uniform(0.2, 2.2, len(rows)), rng.random(len(rows)) ** 0.5, rng)
        x, y = np.array(scattered(rows.shape, 1, 1, rng)) * rng.lognormal(np.log(2.4), 0.5, len(rows)).clip(0.8)
        shape = disc(x, y, (0.08, 0.6), rng)._replace(axis_ratio=rng.uniform(0.15, 1, len(rows)))
        layer.add_galaxies(rows, in_r(layer, colours, flux_of(rng.triangular(20.5, 23.5, 25, len(rows)))), shape)


def add_bright_stars(layer: Layer, rows: np.ndarray, reach: float, rng: np.random.Generator) -> None:
    """A star within `reach` arcsec in x and y, with the spikes of a telescope's vanes."""
    count = len(rows)
    flux = in_r(layer, star_colours(layer.survey, (count,), rng), flux_of(rng.uniform(14.5, 19, count)))
    x, y = rng.uniform(-reach, reach, (2, count, 1))
    layer.add_points(rows, flux[:, None], x, y)
    turn = np.exp(1j * np.pi / 4 * rng.integers(2, size=(count, 1, 1)))
    place = (layer.axis - x[..., None] + 1j * (layer.axis[:, None] - y[..., None])) * turn
    spikes = (_bell(place.real / 0.2) + _bell(place.imag / 0.2)) / (1 + np.abs(place) ** 2)
    layer.add_light(rows, flux * rng.uniform(0, 0.012, (count, 1)), spikes.astype(np.float32))


def flat_topped_disc(objects: Objects) -> None:
    """A plateau of light around a nucleus, which in one band passes for a ring that the seeing has filled in."""
    ratio, angle, nucleus = objects.uniform(0.4, 1), objects.uniform(0, np.pi), objects.uniform(0, 0.7) ** 2
    core = Sersic(0.0, 0.0, objects.radius * objects.uniform(0.15, 0.6), objects.uniform(1, 3), np.sqrt(ratio), angle)
    objects.layer.add_galaxies(objects.rows, objects.light((0, 0.2), nucleus), core)
    distance, azimuth = _in_plane(objects, ratio, angle)
    plateau = np.exp(-np.minimum((distance / 1.25) ** _each(objects, 1.3, 4), 25))
    flux = np.where(objects.uniform(0, 1)[:, None] < 0.35, objects.light((0, 0.1)), objects.light((0.1, 0.9)))
    _add_pattern(objects, flux * (1 - nucleus[:, None]), plateau * _lopsided(objects, azimuth, 0.5), 0.6)
