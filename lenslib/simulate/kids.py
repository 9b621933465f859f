"""KiDS cutouts in two domains: one like the Bologna challenge, and one like the survey."""

import numpy as np
from astropy.table import Table

from lenslib.containers import Cutouts
from lenslib.simulate.arcs import add_arcs, draw_source
from lenslib.simulate.field_objects import (
    KINDS,
    Objects,
    add_members,
    add_neighbours,
    artefact,
    draw_magnitudes,
    draw_objects,
    in_r,
)
from lenslib.simulate.image_tables import interpolate
from lenslib.simulate.imaging import Conditions, Layer, Sersic, add_noise, conditions_of
from lenslib.simulate.lensing import Lens
from lenslib.simulate.populations import einstein_radius, galaxy_colours, red_galaxies
from lenslib.stamps import light_moments, turned
from lenslib.surveys import KIDS, flux_of, magnitude_of

PAINTED_SHARE = 0.15  # of the challenge set, which had real galaxies too
MASSIVE, MASSIVE_SHARE = "massive galaxy", 0.01  # of the other objects: deflectors with nothing behind them
TARGET_MAGNITUDES = (17.0, 23.3)
EINSTEIN_RADII = (0.8, 4.5)  # arcsec, in the survey
# An inspector could see every survey lens: its arcs together reach this r magnitude, and this share of the deflector's
# light in a ring one arcsec wide.
FAINTEST_ARCS, LEAST_CONTRAST = 22.6, (0.2, 0.5)


def tile_conditions(rng: np.random.Generator, spread: float = 1.0, depth: tuple[float, ...] = (1,)) -> Conditions:
    """Seeing and noise of one tile, from the central `spread` of the real tiles', with the noise times `depth`."""
    seeing, noise = (
        np.array(
            [
                interpolate("kids_tiles", 0.5 + spread * rng.uniform(-0.5, 0.5, 1), [f"{name}_{band}"])[:, 0]
                for band in KIDS.bands
            ]
        ).T
        for name in ("seeing", "noise")
    )
    return conditions_of(KIDS, seeing, noise * depth, rng, KIDS.pixel_scale / 4)


def _add_sources(
    layer: Layer,
    meta: Table,
    shape: Sersic,
    clumps: int,
    magnitudes: np.ndarray,
    least: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Arcs around each lens of `meta`, whose mass follows the light of `shape`. Fills in `arc_magnitude`."""
    rows = np.flatnonzero(meta["is_lens"])
    z_source, radius = (np.asarray(meta[name])[rows] for name in ("z_source", "einstein_radius"))
    ratio, angle = np.clip(shape.axis_ratio, 0.4, 0.97), shape.angle + rng.normal(0, 0.15, len(rows))
    mass = radius, ratio, angle, rng.rayleigh(0.04, len(rows)), rng.uniform(0, np.pi, len(rows))
    youth = np.c_[rng.uniform(0.6, 1, len(rows)), np.ones((len(rows), clumps))]
    colours = galaxy_colours(KIDS, z_source[:, None].repeat(1 + clumps, 1), youth, rng)
    for index, lens in enumerate(map(Lens, *(values.tolist() for values in mass))):
        source, shares = draw_source(lens, clumps, rng)
        flux = in_r(layer, colours[index], flux_of(magnitudes[index]) * shares)
        meta["arc_magnitude"][rows[index]] = magnitude_of(
            add_arcs(layer, rows[index], lens, source, flux, least[index])
        )


def _truth(is_lens: np.ndarray, kinds: np.ndarray) -> Table:
    meta = Table(
        {"id": np.arange(len(kinds)).astype(str), "is_lens": is_lens, "kind": np.where(is_lens, "lens", kinds)}
    )
    for name in ("z", "z_source", "einstein_radius", "arc_magnitude"):
        meta[name] = np.nan
    return meta


def simulate_challenge(
    count: int, rng: np.random.Generator, galaxies: Cutouts | None = None, depth: tuple[float, ...] = (1,)
) -> Cutouts:
    """Smooth bright galaxies under nearly constant seeing. Every other one, from the first, has wide, smooth arcs.

    With real `galaxies`, PAINTED_SHARE of both classes have one in place of the smooth galaxy and the sky.
    """
    rows, layer = np.arange(count), Layer(KIDS, count)
    is_lens, painted = rows % 2 == 0, rng.random(count) < (PAINTED_SHARE if galaxies else 0)
    meta, lenses = _truth(is_lens, np.full(count, "smooth galaxy")), int(is_lens.sum())
    meta["painted"] = painted
    objects = draw_objects(layer, rows, rng.uniform(17.5, 22, count), rng)
    ratio, angle = objects.uniform(0.45, 1), objects.uniform(0, np.pi)
    shape = Sersic(0.0, 0.0, objects.radius, objects.uniform(1, 4), ratio, angle)
    layer.add_galaxies(rows, objects.light((0, 0.3), ~painted), shape)
    add_neighbours(layer, rows[~painted], rng, density=0.3)

    backgrounds = np.zeros((count, KIDS.size, KIDS.size, len(KIDS.bands)), np.float32)
    if galaxies:
        backgrounds[painted] = turned(rng.choice(galaxies.images, painted.sum()), rng.integers(8))
    _, ratio[painted], angle[painted] = light_moments(backgrounds[painted, ..., KIDS.bands.index("r")])
    meta["z"], meta["z_source"][is_lens] = objects.z, rng.uniform(1.4, 3.2, lenses)
    meta["einstein_radius"][is_lens] = rng.lognormal(np.log(2.3), 0.4, lenses).clip(0.9, 6)
    shape = shape._replace(axis_ratio=ratio[is_lens], angle=angle[is_lens])
    _add_sources(layer, meta, shape, 0, rng.uniform(22.5, 26, lenses), flux_of(np.full(lenses, 23.3)), rng)

    conditions = tile_conditions(rng, 0.3, depth)
    return Cutouts(add_noise(layer.blurred(conditions), KIDS, conditions, rng, painted) + backgrounds, meta, KIDS.bands)


def _add_massive_galaxies(layer: Layer, meta: Table, rng: np.random.Generator) -> None:
    """The lenses, and galaxies just like them but for the arcs. A quarter head a group, whose halo widens the ring."""
    rows = np.flatnonzero(meta["is_lens"] | (meta["kind"] == MASSIVE))
    lensing = np.asarray(meta["is_lens"][rows])
    trials = 20 * len(rows) + 50
    z, sigma_kms = rng.gamma(7, 0.062, trials), rng.normal(245, 45, trials)
    z_source, in_group = rng.uniform(1, 3.2, trials), rng.random(trials) < 0.25
    radius = einstein_radius(sigma_kms, z, z_source) * np.where(in_group, rng.uniform(1.1, 2, trials), 1)
    chance = (radius > EINSTEIN_RADII[0]) * (radius < EINSTEIN_RADII[1]) * (z > 0.12) * (z < 1) * np.minimum(radius, 2)
    kept = rng.choice(trials, len(rows), replace=False, p=chance / chance.sum())
    z, in_group = z[kept], in_group[kept]
    meta["z"][rows] = z
    meta["z_source"][rows], meta["einstein_radius"][rows] = np.where(lensing, [z_source[kept], radius[kept]], np.nan)

    flux, shape = red_galaxies(KIDS, z, sigma_kms[kept], rng)
    shape = shape._replace(axis_ratio=rng.uniform(0.55, 1, len(rows)))
    layer.add_galaxies(rows, flux, shape)
    heads = (rows, flux[:, KIDS.bands.index("r")], z, np.asarray(shape.radius))
    add_members(Objects(layer, rng, *(field[in_group] for field in heads)), 0.4)
    ring = radius[kept, None, None]
    under_ring = heads[1] * (2 * np.pi * ring * shape._replace(axis_ratio=1.0).light(ring, 0 * ring)).ravel()
    least = np.maximum(flux_of(np.array(FAINTEST_ARCS)), under_ring * rng.uniform(*LEAST_CONTRAST, len(rows)))
    shape = Sersic(*(np.broadcast_to(field, len(rows))[lensing] for field in shape))
    _add_sources(layer, meta, shape, 3, rng.uniform(23, 25, lensing.sum()), least[lensing], rng)


def simulate_survey(
    is_lens: np.ndarray,
    rng: np.random.Generator,
    conditions: Conditions | None = None,
    magnitudes: tuple[float, float] = TARGET_MAGNITUDES,
) -> Cutouts:
    """Objects of one tile, lenses where asked. `grade` in the metadata is what a faultless inspector would give.

    Lenses are 1 if their arcs are bright and well resolved, else 2. Ring galaxies and mergers to r = 21 are 3.
    """
    count, conditions = len(is_lens), conditions or tile_conditions(rng)
    magnitude = draw_magnitudes(count, *magnitudes, rng)
    shares = np.tile([share for share, _ in KINDS.values()], (count, 1))
    shares[:, list(KINDS).index("star")] *= 10 ** (-0.2 * (magnitude - 21.5))  # most bright objects are stars
    chosen = (rng.random((count, 1)) * shares.sum(axis=1, keepdims=True) > shares.cumsum(axis=1)).sum(axis=1)
    meta, layer = (
        _truth(is_lens, np.where(rng.random(count) < MASSIVE_SHARE, MASSIVE, np.array(list(KINDS))[chosen])),
        Layer(KIDS, count),
    )
    for kind, (_, draw) in KINDS.items():
        if len(rows := np.flatnonzero(meta["kind"] == kind)):
            objects = draw_objects(layer, rows, magnitude[rows], rng)
            if kind in ("elliptical", "group"):  # luminous, so farther at the same magnitude
                objects = objects._replace(z=1.2 * objects.z)
            draw(objects)
            meta["z"][rows] = 0 if kind == "star" else objects.z
    if np.isin(meta["kind"], ["lens", MASSIVE]).any():
        _add_massive_galaxies(layer, meta, rng)
    add_neighbours(layer, np.arange(count), rng)

    images = add_noise(layer.blurred(conditions), KIDS, conditions, rng, np.zeros(count, bool))
    images += (conditions.noise * rng.normal(0, 0.05, (count, len(KIDS.bands)))).astype(np.float32)[:, None, None]
    for row in np.flatnonzero(meta["kind"] == "artefact"):
        artefact(images[row], conditions.noise[0], rng)
    clear = (meta["arc_magnitude"] < 22) & (meta["einstein_radius"] > 2 * conditions.seeing[0, KIDS.bands.index("r")])
    look_alike = np.isin(meta["kind"], ["ring galaxy", "merger"]) & (magnitude < 21)
    meta["grade"] = np.select([clear, is_lens, look_alike], [1, 2, 3], 0)
    return Cutouts(images, meta, KIDS.bands)
