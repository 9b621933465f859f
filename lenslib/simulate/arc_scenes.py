"""Noiseless scenes for the arcs finder: a wider range of lenses, look-alikes and seeing than any one survey has."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from lenslib.simulate.arcs import add_arcs, draw_source
from lenslib.simulate.contaminants import scattered
from lenslib.simulate.field_objects import KINDS, Objects, add_members, add_neighbours, draw_objects, elliptical, in_r
from lenslib.simulate.imaging import Layer, Sersic
from lenslib.simulate.lensing import Lens
from lenslib.simulate.look_alikes import (
    add_bright_stars,
    add_companions,
    add_tidal_debris,
    armed_spiral,
    early_type,
    flat_topped_disc,
    irregular,
    ringed_galaxy,
    some,
)
from lenslib.simulate.populations import galaxy_colours, red_galaxies
from lenslib.simulate.scenes import Scenes, wide_conditions
from lenslib.surveys import KIDS, flux_of

SURVEY = replace(KIDS, pixel_scale=0.28, size=63, core=(7, 3))
DRAWN = {name: draw for name, (_, draw) in KINDS.items() if name != "artefact"}
DRAWN |= {"armed spiral": armed_spiral, "ringed galaxy": ringed_galaxy, "irregular": irregular}
SHARES = {
    **{"lens": 0.37, "massive galaxy": 0.26, "armed spiral": 0.12, "ringed galaxy": 0.05, "irregular": 0.03},
    **{"spiral": 0.03, "ring galaxy": 0.03, "merger": 0.04, "edge-on disc": 0.02, "elliptical": 0.02},
    **{"group": 0.02, "star": 0.01},
}
GROUP_SHARE = 0.27
CORE_RADIUS = 1.2  # arcsec
GLARE = 0.04  # the share of a galaxy's light that hides arcs as noise does
CONTRAST = (0.2, 1.0)  # the least light of the arcs, over the deflector's in a ring one arcsec wide


def _add_crowd(heads: Objects) -> None:
    """The crowded centre of a group, whose members may rival its head."""
    for chance in (0.7, 0.5, 0.5, 0.5):
        members = some(heads, chance)
        share = 10 ** members.uniform(-1.8, -0.2)
        members = members._replace(flux=members.flux * share, radius=members.radius * share**0.4)
        elliptical(members, *scattered(members.rows.shape, 1.2, 7, heads.rng))


def _add_lensed_sources(layer: Layer, deflectors: Objects, shape: Sersic, in_group: np.ndarray) -> None:
    rng, count = deflectors.rng, len(deflectors.rows)
    radius = rng.lognormal(np.log(np.where(in_group, 2.9, 1.55)), np.where(in_group, 0.4, 0.33)).clip(0.7, 7)
    ratio = (shape.axis_ratio * rng.uniform(0.85, 1.2, count)).clip(0.35, 0.97)
    shear = rng.rayleigh(np.where(in_group, 0.08, 0.045))
    mass = radius, ratio, shape.angle + rng.normal(0, 0.25, count), shear, rng.uniform(0, np.pi, count)
    ring = radius[:, None, None]
    under_ring = deflectors.flux * (2 * np.pi * ring * shape._replace(axis_ratio=1.0).light(ring, 0 * ring)).ravel()
    least = np.maximum(under_ring * rng.uniform(*CONTRAST, count), flux_of(rng.uniform(21.7, 23.6, count)))
    is_red = rng.random(count) < 0.15
    z = np.where(is_red, rng.uniform(0.7, 1.6, count), rng.uniform(0.8, 3.6, count))
    youth = np.where(is_red, rng.uniform(0.1, 0.6, count), rng.uniform(0.6, 1, count))[:, None] ** [1, 0.5, 0.5, 0.5]
    colours = galaxy_colours(SURVEY, z[:, None].repeat(4, 1), youth, rng)
    unlensed = flux_of(rng.normal(24.5, 0.8, count))
    for index, lens in enumerate(map(Lens, *(values.tolist() for values in mass))):
        source, shares = draw_source(lens, 3, rng)
        flux = in_r(layer, colours[index], unlensed[index] * shares)
        add_arcs(layer, deflectors.rows[index], lens, source, flux, least[index])


def _add_massive_galaxies(
    layer: Layer, arcs: Layer, rows: np.ndarray, lensing: np.ndarray, rng: np.random.Generator
) -> None:
    """Deflectors, and galaxies just like them but for the arcs."""
    count = len(rows)
    z, in_group = rng.gamma(6, 0.077, count).clip(0.12, 1), rng.random(count) < GROUP_SHARE
    flux, shape = red_galaxies(SURVEY, z, rng.normal(245, 45, count).clip(140), rng)
    shape = shape._replace(
        axis_ratio=1 - 0.7 * rng.beta(1.5, 3, count), radius=shape.radius * rng.uniform(0.7, 1.1, count)
    )
    heads = Objects(layer, rng, rows, flux[:, SURVEY.bands.index("r")], z, np.asarray(shape.radius))
    early_type(heads, flux, np.asarray(shape.axis_ratio), np.asarray(shape.angle))
    add_members(some(heads, in_group), 0.6)
    _add_crowd(some(heads, 0.5 * in_group))
    add_companions(some(heads, np.where(lensing, 0.25, 0.6)))
    add_tidal_debris(some(heads, np.where(lensing, 0.02, 0.12)))
    shape = Sersic(*(np.broadcast_to(field, count)[lensing] for field in shape))
    _add_lensed_sources(arcs, some(heads, lensing), shape, in_group[lensing])


def discernible(light: np.ndarray, arcs: np.ndarray) -> np.ndarray:
    """The arcs' part that an eye could pick out: sharper than a galaxy's own profile, and not lost in its glare."""
    sharp = arcs - ndimage.gaussian_filter(arcs, (0, 3, 3, 0), truncate=2.5)
    return sharp / np.hypot(1, GLARE * (light - arcs) / np.array(SURVEY.pixel_noise, np.float32))


def relief(light: np.ndarray, arcs: np.ndarray) -> np.ndarray:
    """How far arcs rise as a ridge of their own away from their galaxy's core, (n, bands), in a logarithmic stretch."""
    host, middle = light - arcs, SURVEY.size // 2
    near = host[:, middle - 6 : middle + 7, middle - 6 : middle + 7, -1].reshape(len(host), 169)
    peaks = np.array(np.divmod(near.argmax(axis=1), 13))[..., None, None] + middle - 6
    outside = np.hypot(*(np.indices(host.shape[1:3])[:, None] - peaks)) * SURVEY.pixel_scale > CORE_RADIUS
    stretched = np.arcsinh(np.array([light, host]) / (2 * np.array(SURVEY.pixel_noise, np.float32)))
    ridges = (stretched - ndimage.gaussian_filter(stretched, (0, 0, 1.5, 1.5, 0), truncate=2.5)).clip(0)
    return np.sqrt((((ridges[0] - ridges[1]).clip(0) * outside[..., None]) ** 2).sum(axis=(1, 2)))


def arc_scenes(count: int, rng: np.random.Generator) -> Scenes:
    kinds = rng.choice(list(SHARES), count, p=list(SHARES.values()))
    layer, arcs, rows = Layer(SURVEY, count), Layer(SURVEY, count), np.arange(count)
    for kind, draw in DRAWN.items():
        chosen = rows[kinds == kind]
        objects = draw_objects(layer, chosen, rng.triangular(16.8, 20, 23.3, len(chosen)), rng)
        draw(objects._replace(z=objects.z * objects.uniform(0.9, 1.9), radius=objects.radius * objects.uniform(1, 1.5)))
        add_companions(some(objects, 0.25))
        add_members(some(objects, 0.08))
    massive = rows[np.isin(kinds, ["lens", "massive galaxy"])]
    _add_massive_galaxies(layer, arcs, massive, kinds[massive] == "lens", rng)
    add_neighbours(layer, rows, rng)
    add_neighbours(layer, rows[rng.random(count) < 0.35], rng)
    add_bright_stars(layer, rows[rng.random(count) < 0.04], 10, rng)
    conditions = wide_conditions(SURVEY, count, np.where(rng.random(count) < 0.15, 0.9, 0.1), rng)
    signal = arcs.blurred(conditions)
    return Scenes(layer.blurred(conditions) + signal, signal, kinds)


def flat_topped_scenes(count: int, rng: np.random.Generator) -> np.ndarray:
    """The light of the kind of real galaxy that a finder trained on `arc_scenes` alone most often mistakes."""
    layer, rows = Layer(SURVEY, count), np.arange(count)
    objects = draw_objects(layer, rows, rng.triangular(17.8, 20.3, 22.5, count), rng)
    flat_topped_disc(objects._replace(z=objects.z * objects.uniform(0.9, 1.8), radius=objects.radius.clip(0.45, 2.2)))
    add_companions(some(objects, 0.15))
    add_neighbours(layer, rows, rng)
    return layer.blurred(wide_conditions(SURVEY, count, np.full(count, 0.1), rng))
