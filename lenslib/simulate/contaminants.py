"""What is mistaken for a quadruply imaged quasar. Brightness is relative: `quads.simulate_quads` sets it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lenslib.simulate.imaging import Layer, Sersic
from lenslib.simulate.populations import blue_colours, draw_deflectors, quasar_colours, red_galaxies, star_colours


class Scene(NamedTuple):
    """`central` holds the main galaxy, which a real one may replace; `outer` holds what lies around it."""

    central: Layer
    outer: Layer
    rng: np.random.Generator


def scattered(
    shape: tuple[int, ...], near: float, far: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """x and y at a distance between `near` and `far`, in any direction."""
    place = rng.uniform(near, far, shape) * np.exp(2j * np.pi * rng.random(shape))
    return place.real, place.imag


def _around(shape: tuple[int, ...], rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Places about as far out as a quad's images, so that size alone does not tell the classes apart."""
    x, y = scattered(shape, 0.6, 1.3, rng)
    reach = rng.lognormal(np.log(0.85), 0.35, (shape[0], *[1] * (len(shape) - 1))).clip(0.35, 2)
    return x * reach, y * reach


def disc(x: np.ndarray, y: np.ndarray, radius: tuple[float, float], rng: np.random.Generator) -> Sersic:
    return Sersic(x, y, *rng.uniform((radius[0], 0.7, 0.3, 0), (radius[1], 1.8, 1, np.pi), (len(x), 4)).T)


def red_galaxy(scene: Scene, rows: np.ndarray, x: np.ndarray | float = 0.0, y: np.ndarray | float = 0.0) -> None:
    layer = scene.central
    flux, shape = red_galaxies(layer.survey, *draw_deflectors(len(rows), scene.rng), scene.rng)
    layer.add_galaxies(rows, flux / flux[:, [layer.survey.bands.index("i")]], shape._replace(x=x, y=y))


def star_forming_galaxy(scene: Scene, rows: np.ndarray) -> None:
    """A red bulge in a blue disc, with bright knots around an inclined ring."""
    rng, survey, count = scene.rng, scene.central.survey, len(rows)
    centre = np.zeros(count)
    shape = disc(centre, centre, (0.3, 1.5), rng)
    scene.central.add_galaxies(rows, blue_colours(survey, (count,), rng, 1.0), shape)
    bulge = blue_colours(survey, (count,), rng, 1.8) * rng.uniform(0, 0.5, (count, 1))
    scene.central.add_galaxies(rows, bulge, Sersic(0.0, 0.0, 0.25, 2.0, 0.9, 0.0))
    x, y = scattered((count, 6), 0.8, 1.3, rng)
    radius, ratio, angle = (np.asarray(field)[:, None] for field in (shape.radius, shape.axis_ratio, shape.angle))
    knots = radius * (x + 1j * y * ratio) * np.exp(1j * angle)
    strength = rng.exponential(1, (count, 6, 1)) * rng.uniform(0, 0.12, (count, 1, 1))
    scene.outer.add_points(rows, strength * blue_colours(survey, (count, 1), rng, 0.2), knots.real, knots.imag)


def blue_companions(scene: Scene, rows: np.ndarray) -> None:
    """A red galaxy among one to four compact blue ones, as far out as a quad's images."""
    rng, count = scene.rng, len(rows)
    red_galaxy(scene, rows)
    strength = rng.lognormal(-0.8, 0.9, (count, 1))
    for chance, x, y in zip((1, 0.8, 0.6, 0.4), *np.swapaxes(_around((count, 4), rng), 1, 2), strict=True):
        flux = blue_colours(scene.outer.survey, (count,), rng, 0.45) * strength * rng.lognormal(0, 0.5, (count, 1))
        shape = disc(x, y, (0.08, 0.4), rng)
        scene.outer.add_galaxies(rows, flux * (rng.random((count, 1)) < chance), shape)


def asterism(scene: Scene, rows: np.ndarray) -> None:
    """Three to five stars in a chance group."""
    rng, shape = scene.rng, (len(rows), 5)
    flux = rng.lognormal(0, 0.6, shape) * (rng.random(shape) < [1, 1, 1, 0.6, 0.2])
    scene.outer.add_points(rows, star_colours(scene.outer.survey, shape, rng) * flux[..., None], *_around(shape, rng))


def _quasar(scene: Scene, rows: np.ndarray, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> None:
    rng, survey, count = scene.rng, scene.outer.survey, len(rows)
    strength = rng.lognormal(0, 0.5, (count, 1))
    scene.outer.add_points(rows, (quasar_colours(survey, z, rng) * strength)[:, None], x[:, None], y[:, None])
    host = blue_colours(survey, (count,), rng, 1.5) * strength * rng.lognormal(-2, 0.8, (count, 1)) / z[:, None] ** 2
    scene.central.add_galaxies(rows, host, disc(x, y, (0.3, 0.9), rng))


def single_quasar(scene: Scene, rows: np.ndarray) -> None:
    _quasar(scene, rows, np.zeros(len(rows)), np.zeros(len(rows)), scene.rng.uniform(0.4, 4, len(rows)))


def quasar_pair(scene: Scene, rows: np.ndarray) -> None:
    """Half are at one redshift, half in projection."""
    rng, count = scene.rng, len(rows)
    (x, y), (z, other) = _around((count,), rng), rng.uniform(0.6, 4, (2, count))
    _quasar(scene, rows, x, y, z)
    _quasar(scene, rows, -x, -y, np.where(rng.random(count) < 0.5, z, other))


def quasar_and_star(scene: Scene, rows: np.ndarray) -> None:
    rng, shape = scene.rng, (len(rows), 1)
    x, y = _around(shape, rng)
    _quasar(scene, rows, x[:, 0], y[:, 0], rng.uniform(0.6, 4, len(rows)))
    scene.outer.add_points(
        rows, star_colours(scene.outer.survey, shape, rng) * rng.lognormal(0, 0.7, (*shape, 1)), -x, -y
    )


def merger(scene: Scene, rows: np.ndarray) -> None:
    """A red and a blue galaxy, a tidal tail and starburst knots."""
    rng, survey, count = scene.rng, scene.outer.survey, len(rows)
    x, y = scattered((count,), 0.2, 0.9, rng)
    red_galaxy(scene, rows, x, y)
    colours = blue_colours(survey, (count,), rng, 0.8)
    scene.outer.add_galaxies(rows, colours * rng.lognormal(-0.3, 0.5, (count, 1)), disc(-x, -y, (0.2, 0.7), rng))
    tail = disc(*scattered((count,), 0.6, 1.8, rng), (0.3, 0.7), rng)._replace(sersic_index=0.6, axis_ratio=0.2)
    scene.outer.add_galaxies(rows, colours * rng.uniform(0, 0.4, (count, 1)), tail)
    knots = blue_colours(survey, (count, 3), rng, 0.2) * rng.exponential(0.1, (count, 3, 1))
    scene.outer.add_points(rows, knots, *_around((count, 3), rng))


# Each kind's share of the contaminants, and how it is drawn.
CONTAMINANTS: dict[str, tuple[float, Callable[[Scene, np.ndarray], None]]] = {
    "red galaxy": (0.07, red_galaxy),
    "star-forming galaxy": (0.13, star_forming_galaxy),
    "blue companions": (0.22, blue_companions),
    "asterism": (0.13, asterism),
    "quasar and star": (0.13, quasar_and_star),
    "quasar pair": (0.13, quasar_pair),
    "single quasar": (0.06, single_quasar),
    "merger": (0.13, merger),
}
