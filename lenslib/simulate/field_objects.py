"""What fills a wide survey besides lenses. Each kind is drawn from an r-band flux, a redshift and a size."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lenslib.simulate.contaminants import disc, scattered
from lenslib.simulate.imaging import Layer, Sersic
from lenslib.simulate.populations import galaxy_colours, star_colours
from lenslib.surveys import flux_of


class Objects(NamedTuple):
    """Some cutouts of a layer, each with the r flux, redshift and half-light radius (arcsec) of its object."""

    layer: Layer
    rng: np.random.Generator
    rows: np.ndarray
    flux: np.ndarray
    z: np.ndarray
    radius: np.ndarray

    def light(self, youth: tuple[float, float], share: np.ndarray | float = 1.0) -> np.ndarray:
        """(rows, bands): `share` of the r flux, in the colours of stars with a youth in the given range."""
        colours = galaxy_colours(self.layer.survey, self.z, self.rng.uniform(*youth, len(self.z)), self.rng)
        return in_r(self.layer, colours, self.flux * share)

    def uniform(self, low: float, high: float) -> np.ndarray:
        return self.rng.uniform(low, high, len(self.rows))

    def add_knots(self, flux: np.ndarray, places: np.ndarray, weights: np.ndarray, sigma: np.ndarray) -> None:
        """Share `flux` among Gaussian knots at `places` (rows, knots), as x + iy."""
        shares = weights / weights.sum(axis=1, keepdims=True)
        self.layer.add_points(self.rows, flux[:, None] * shares[..., None], places.real, places.imag, sigma[:, None])


def in_r(layer: Layer, colours: np.ndarray, flux: np.ndarray) -> np.ndarray:
    """Scale colours (..., bands) to the given r flux."""
    return colours * (flux / colours[..., layer.survey.bands.index("r")])[..., None]


def draw_magnitudes(shape: int | tuple[int, ...], bright: float, faint: float, rng: np.random.Generator) -> np.ndarray:
    """r magnitudes whose counts rise by 10^0.26 a magnitude, as in the real KiDS field."""
    return bright + np.log10(1 + rng.random(shape) * (10 ** (0.26 * (faint - bright)) - 1)) / 0.26


def draw_objects(layer: Layer, rows: np.ndarray, magnitude: np.ndarray, rng: np.random.Generator) -> Objects:
    """Fainter galaxies are farther and smaller."""
    z = (0.14 * 10 ** (0.105 * (magnitude - 17.5)) * rng.lognormal(0, 0.3, len(rows))).clip(0.05, 1.3)
    radius = 0.85 * 10 ** (-0.14 * (magnitude - 20)) * rng.lognormal(0, 0.4, len(rows))
    return Objects(layer, rng, rows, flux_of(magnitude), z, radius.clip(0.1, 3.5))


def elliptical(objects: Objects, x: np.ndarray | float = 0.0, y: np.ndarray | float = 0.0) -> None:
    index = objects.uniform(2, 4.5).clip(max=1.5 + 3 * objects.radius)
    shape = Sersic(x, y, 0.85 * objects.radius, index, objects.uniform(0.55, 1), objects.uniform(0, np.pi))
    objects.layer.add_galaxies(objects.rows, objects.light((0, 0.06)), shape)


def _inclined(places: np.ndarray, shape: Sersic) -> np.ndarray:
    """From a disc's own plane, in half-light radii, to the sky."""
    radius, ratio, angle = (np.asarray(field)[:, None] for field in (shape.radius, shape.axis_ratio, shape.angle))
    return radius / np.sqrt(ratio) * (places.real + 1j * ratio * places.imag) * np.exp(1j * angle)


def _bulge_and_disc(objects: Objects, ratio: np.ndarray, bulge: np.ndarray, body: np.ndarray) -> Sersic:
    shape = Sersic(0.0, 0.0, objects.radius, objects.uniform(0.7, 1.3), ratio, objects.uniform(0, np.pi))
    objects.layer.add_galaxies(objects.rows, objects.light((0.25, 1), body), shape)
    centre = np.zeros((len(objects.rows), 1), complex)
    objects.add_knots(objects.light((0, 0.2), bulge), centre, centre.real + 1, 0.18 * objects.radius)
    return shape


def spiral(objects: Objects) -> None:
    """Two logarithmic arms of young knots."""
    count, bulge, arms = len(objects.rows), objects.uniform(0, 0.5) ** 2, objects.uniform(0.05, 0.35)
    shape = _bulge_and_disc(objects, objects.uniform(0.35, 1), bulge, 1 - bulge - arms)
    along, side = np.tile(np.linspace(0.5, 1.9, 12), 2), np.repeat([0, np.pi], 12)
    winding = objects.rng.choice([-1, 1], count) * objects.uniform(1.5, 3.5)
    phase = winding[:, None] * np.log(along) + side + objects.uniform(0, np.pi)[:, None]
    places = along * np.exp(1j * phase) + np.dot(objects.rng.normal(0, 0.06, (count, 24, 2)), [1, 1j])
    weights = objects.rng.gamma(1.5, size=(count, 24)) / along
    objects.add_knots(objects.light((0.7, 1), arms), _inclined(places, shape), weights, 0.12 * objects.radius)


def ring_galaxy(objects: Objects) -> None:
    """An old centre inside a clumpy ring of young stars."""
    count, ring = len(objects.rows), objects.uniform(0.15, 0.5)
    elliptical(objects._replace(flux=objects.flux * (1 - ring), radius=0.7 * objects.radius))
    shape = Sersic(
        0.0, 0.0, objects.radius * objects.uniform(1.3, 2.4), 1.0, objects.uniform(0.5, 1), objects.uniform(0, np.pi)
    )
    around = np.linspace(0, 2 * np.pi, 28, endpoint=False)
    lopsided = 1 + objects.uniform(0, 0.8)[:, None] * np.cos(around + objects.uniform(0, 7)[:, None])
    weights = objects.rng.gamma(3, size=(count, 28)) * lopsided
    places = _inclined(np.exp(1j * around)[None], shape)
    objects.add_knots(objects.light((0.5, 1), ring), places, weights, 0.22 * objects.radius)


def edge_on_disc(objects: Objects) -> None:
    bulge = objects.uniform(0, 0.5) ** 2
    _bulge_and_disc(objects._replace(radius=0.8 * objects.radius), objects.uniform(0.13, 0.3), bulge, 1 - bulge)


def merger(objects: Objects) -> None:
    """A main galaxy, a companion, and a tidal tail that curls away from it."""
    count, other, tail = len(objects.rows), objects.uniform(0.15, 0.4), objects.uniform(0.05, 0.25)
    centre = np.zeros(count)
    main = disc(centre, centre, (1, 1), objects.rng)._replace(radius=0.7 * objects.radius)
    objects.layer.add_galaxies(objects.rows, objects.light((0, 0.6), 1 - other - tail), main)
    place = (0.6 + objects.radius * objects.uniform(0.6, 1.8)) * np.exp(1j * objects.uniform(0, 2 * np.pi))
    companion = disc(place.real, place.imag, (1, 1), objects.rng)._replace(radius=0.5 * objects.radius)
    objects.layer.add_galaxies(objects.rows, objects.light((0.1, 1), other), companion)
    along = np.linspace(0, 1, 16)
    growth = objects.uniform(0, 0.8) + 1j * objects.rng.choice([-1, 1], count) * objects.uniform(0.8, 2.2)
    weights = objects.rng.gamma(3, size=(count, 16)) * (1.3 - along)
    places = place[:, None] * np.exp(growth[:, None] * along)
    objects.add_knots(objects.light((0.3, 1), tail), places, weights, 0.25 * objects.radius)


def add_members(objects: Objects, brightest: float = 0.7) -> None:
    """One to four fainter red galaxies at the same redshift."""
    for chance in (1, 0.7, 0.5, 0.3):
        present = objects.uniform(0, 1) < chance
        share = brightest * 10 ** objects.uniform(-1.1, 0)
        rows, flux, z, radius = objects.rows, objects.flux * share, objects.z, objects.radius * share**0.3
        members = Objects(objects.layer, objects.rng, *(field[present] for field in (rows, flux, z, radius)))
        elliptical(members, *scattered(members.rows.shape, 1.8, 10, objects.rng))


def group(objects: Objects) -> None:
    elliptical(objects)
    add_members(objects)


def star(objects: Objects) -> None:
    centre = np.zeros((len(objects.rows), 1))
    colours = star_colours(objects.layer.survey, centre.shape, objects.rng)
    objects.layer.add_points(objects.rows, in_r(objects.layer, colours, objects.flux[:, None]), centre, centre)


def add_neighbours(layer: Layer, rows: np.ndarray, rng: np.random.Generator, density: float = 1.0) -> None:
    """Unrelated galaxies to r = 26 and stars, at `density` times their numbers in the real KiDS field."""
    reach = float(layer.axis[-1])
    for _ in range(3):
        chosen = rows[rng.random(len(rows)) < 0.17 * density]
        objects = draw_objects(layer, chosen, draw_magnitudes(len(chosen), 18, 23, rng), rng)
        x, y = rng.uniform(-reach, reach, (2, len(chosen)))
        layer.add_galaxies(chosen, objects.light((0, 0.9)), disc(x, y, (1, 1), rng)._replace(radius=objects.radius))
    shape = (len(rows), 16)
    is_star = np.arange(16) == 0
    magnitude = np.where(is_star, rng.uniform(16, 23.5, shape), draw_magnitudes(shape, 23, 26, rng))
    galaxies = galaxy_colours(layer.survey, rng.uniform(0.3, 1.4, shape), rng.random(shape) ** 0.5, rng)
    colours = np.where(is_star[:, None], star_colours(layer.survey, shape, rng), galaxies)
    flux = flux_of(magnitude) * (rng.random(shape) < np.where(is_star, 0.2, 0.5) * density)
    sigma = ~is_star * rng.lognormal(np.log(0.27), 0.4, shape)
    x, y = rng.uniform(-reach, reach, (2, *shape))
    layer.add_points(rows, in_r(layer, colours, flux), x, y, sigma)


def artefact(image: np.ndarray, noise: np.ndarray, rng: np.random.Generator) -> None:
    """Spoil one band of a cutout in place: a trail, the rim of a reflection, a chip's edge or a dead column."""
    y, x = np.indices(image.shape[:2]) - len(image) // 2
    band, angle, offset = rng.integers(image.shape[-1]), rng.uniform(0, 2 * np.pi), rng.uniform(-25, 25)
    across, radius = x * np.cos(angle) + y * np.sin(angle), rng.uniform(15, 120)
    rim = np.hypot(across - radius - offset, y * np.cos(angle) - x * np.sin(angle)) - radius
    patterns = [
        rng.uniform(1, 8) * np.exp(-(((across - offset) / rng.uniform(1.5, 4)) ** 2)),
        rng.uniform(1, 4) * (np.exp(-((rim / 4) ** 2)) + 0.4 * (rim < 0)),
        (x > offset) * rng.normal(rng.uniform(0, 1.5), 1, x.shape),
    ]
    if (kind := rng.integers(4)) < len(patterns):
        image[..., band] += noise[band] * patterns[kind]
    else:
        image[np.abs(x - offset) < 2, band] = 0


# Each kind's share of the objects that are not lenses, and how it is drawn. The shares are assumptions.
KINDS: dict[str, tuple[float, Callable[[Objects], None]]] = {
    "elliptical": (0.17, elliptical),
    "spiral": (0.41, spiral),
    "ring galaxy": (0.02, ring_galaxy),
    "merger": (0.05, merger),
    "edge-on disc": (0.1, edge_on_disc),
    "group": (0.06, group),
    "star": (0.16, star),
    "artefact": (0.03, spiral),
}
