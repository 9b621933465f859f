"""Quadruply imaged quasars and their contaminants: our reconstruction of Sect. 3 of Akhazhanov et al. 2022."""

from typing import NamedTuple

import numpy as np
from astropy.table import Table

from lenslib.containers import Cutouts
from lenslib.simulate.contaminants import CONTAMINANTS, Scene, disc, scattered
from lenslib.simulate.image_tables import interpolate, table
from lenslib.simulate.imaging import Layer, Sersic, add_noise, draw_conditions
from lenslib.simulate.lensing import Lens
from lenslib.simulate.populations import (
    blue_colours,
    colour_tilt,
    draw_deflectors,
    einstein_radius,
    quasar_colours,
    red_galaxies,
    star_colours,
)
from lenslib.stamps import light_moments, turned
from lenslib.surveys import DES, ImagingSurvey, flux_of

EINSTEIN_RADII = (0.45, 2.2)  # arcsec: resolved, and within the cutout
QUASAR_MAGNITUDES = (16.6, 22.6)  # i band, all four images together
LEAST_QUASAR_SHARE = (0.1, 0.6)  # of the deflector's i flux, below which no inspection would find the quad
PAINTED_SHARE = 0.15


class QuadScenes(NamedTuple):
    """The cutouts, and for quads their noiseless parts, shaped like the images and zero for contaminants."""

    cutouts: Cutouts
    quasar: np.ndarray
    deflector: np.ndarray


def _draw_redshifts(z_lens: np.ndarray, sigma_kms: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Source redshifts that give Einstein radii within EINSTEIN_RADII. Hopeless deflectors are redrawn in place."""
    z_source, pending = np.zeros(len(z_lens)), np.arange(len(z_lens))
    while len(pending):
        trials = interpolate("quad_lenses", rng.random((len(pending), 8)), ["z_source"])[..., 0]
        radius = einstein_radius(sigma_kms[pending, None], z_lens[pending, None], trials)
        fits = (radius > EINSTEIN_RADII[0]) & (radius < EINSTEIN_RADII[1])
        z_source[pending] = trials[np.arange(len(pending)), fits.argmax(axis=1)]
        pending = pending[~fits.any(axis=1)]
        z_lens[pending], sigma_kms[pending] = draw_deflectors(len(pending), rng)
    return z_source


def microlensing(survey: ImagingSurvey, magnification: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Flux factors (n, 4, bands). Saddle points vary most, and so does blue light, which comes from a smaller disc."""
    in_i = rng.normal(0, np.where(magnification < 0, 0.4, 0.22))[..., None]
    dust = rng.exponential(0.06, in_i.shape)
    return 10 ** (-0.4 * (in_i * (1 + 0.35 * colour_tilt(survey)) + dust * colour_tilt(survey)))


def _add_quads(scene: Scene, rows: np.ndarray, real: Cutouts, painted: np.ndarray) -> dict[str, np.ndarray]:
    """Draw quads into `rows`. Those `painted` take their deflector's shape, colour and dispersion from `real`."""
    rng, survey, count = scene.rng, scene.outer.survey, len(rows)
    z_lens, sigma_kms = draw_deflectors(count, rng)
    known = table("red_galaxies")[:10]  # g - i rises steadily to z = 0.5
    redness = known[f"{survey.filters}-g"] - known[f"{survey.filters}-i"]
    z_lens[painted] = np.interp(real.magnitude("g") - real.magnitude("i"), redness, known["redshift"])
    sigma_kms[painted] = np.where(np.isnan(real.meta["sigma_kms"]), sigma_kms[painted], real.meta["sigma_kms"])
    z_source = _draw_redshifts(z_lens, sigma_kms, rng)
    flux, shape = red_galaxies(survey, z_lens, sigma_kms, rng)
    scene.central.add_galaxies(rows, flux, shape)

    ratio, angle = np.array(shape.axis_ratio), np.array(shape.angle)
    _, ratio[painted], angle[painted] = light_moments(real.images.sum(axis=-1))
    radius = einstein_radius(sigma_kms, z_lens, z_source)
    shear = interpolate("quad_lenses", rng.random(count), ["shear"])[:, 0]
    mass = radius, ratio.clip(0.3, 0.97), angle + rng.normal(0, 0.15, count), shear, rng.uniform(0, np.pi, count)
    sources, (x, y, magnification) = np.zeros(count, complex), np.zeros((3, count, 4))
    grid = np.meshgrid(scene.outer.axis, scene.outer.axis)
    rays = np.zeros((2, count, *grid[0].shape), np.float32)
    for row, lens in enumerate(map(Lens, *(values.tolist() for values in mass))):
        sources[row], x[row], y[row] = lens.draw_quad(rng)
        magnification[row] = lens.magnification(x[row], y[row])
        rays[:, row] = lens.trace(*grid)

    total = flux_of(rng.triangular(QUASAR_MAGNITUDES[0], 21.3, QUASAR_MAGNITUDES[1], count))
    deflector_flux = flux[:, survey.bands.index("i")].copy()
    deflector_flux[painted] = flux_of(real.magnitude("i"))
    total = np.maximum(total, deflector_flux * rng.uniform(*LEAST_QUASAR_SHARE, count))
    gains = np.abs(magnification).clip(max=60)  # a real source is not quite a point
    unlensed = (total / gains.sum(axis=1))[:, None]
    images = (unlensed * quasar_colours(survey, z_source, rng))[:, None] * gains[..., None]
    scene.outer.add_points(rows, images * microlensing(survey, magnification, rng), x, y)
    host = Sersic(sources.real, sources.imag, rng.uniform(0.2, 0.45, count), 1.0, 0.8, rng.uniform(0, np.pi, count))
    host_flux = unlensed * rng.lognormal(-2.7, 0.8, (count, 1)) * blue_colours(survey, (count,), rng, 0.8)
    scene.outer.add_light(rows, host_flux, host.light(*rays))
    return {"z_lens": z_lens, "z_source": z_source, "sigma_kms": sigma_kms, "einstein_radius": radius}


def _neighbours(survey: ImagingSurvey, count: int, rng: np.random.Generator) -> Layer:
    """Faint galaxies and stars that have nothing to do with the object, in both classes alike."""
    layer = Layer(survey, count)
    rows = np.flatnonzero(rng.random(count) < 0.35)
    flux = flux_of(rng.triangular(21, 24.5, 24.5, (len(rows), 1))) * blue_colours(survey, rows.shape, rng, 1.2)
    layer.add_galaxies(rows, flux, disc(*scattered(rows.shape, 1.5, 4.3, rng), (0.15, 0.7), rng))
    rows = np.flatnonzero(rng.random(count) < 0.06)
    flux = flux_of(rng.uniform(20, 23.5, (len(rows), 1, 1))) * star_colours(survey, (len(rows), 1), rng)
    layer.add_points(rows, flux, *scattered((len(rows), 1), 1.5, 4.3, rng))
    return layer


def _match_brightness(
    light: np.ndarray, is_quad: np.ndarray, group: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Factors that give each contaminant of the group the `light` of one of the group's quads; 1 elsewhere."""
    factors, rows, models = np.ones(len(light), np.float32), group & ~is_quad & (light > 0), light[group & is_quad]
    factors[rows] = rng.choice(models if len(models) else light[is_quad], rows.sum()) / light[rows]
    return factors[:, None, None, None]


def simulate_quads(
    count: int, rng: np.random.Generator, galaxies: Cutouts | None = None, survey: ImagingSurvey = DES
) -> QuadScenes:
    """Every other cutout is a quad, starting with the first. The contaminants have the quads' i magnitudes.

    With real `galaxies` (centred, with `sigma_kms`), PAINTED_SHARE of both classes have one as their central galaxy.
    """
    is_quad = np.arange(count) % 2 == 0
    painted = rng.random(count) < (PAINTED_SHARE if galaxies else 0)
    kinds = rng.choice(list(CONTAMINANTS), count, p=[share for share, _ in CONTAMINANTS.values()])
    kinds[painted] = rng.choice(["red galaxy", "blue companions"], painted.sum(), p=[0.2, 0.8])
    kinds[is_quad] = "quad"
    meta = Table({"id": np.arange(count).astype(str), "is_quad": is_quad, "kind": kinds})
    meta["galaxy"], meta["sigma_kms"] = np.full(count, "", "U40"), np.nan
    backgrounds = np.zeros((count, survey.size, survey.size, len(survey.bands)), np.float32)
    if galaxies:
        chosen = galaxies[rng.integers(len(galaxies), size=painted.sum())].central(survey.size)
        for row, image in zip(np.flatnonzero(painted), chosen.images, strict=True):
            backgrounds[row] = turned(image[None], rng.integers(8))[0]
        meta["galaxy"][painted], meta["sigma_kms"][painted] = chosen.meta["id"], chosen.meta["sigma_kms"]

    scene = Scene(Layer(survey, count), Layer(survey, count), rng)
    real = Cutouts(backgrounds, meta, survey.bands)[is_quad & painted]
    for name, values in _add_quads(scene, np.flatnonzero(is_quad), real, painted[is_quad]).items():
        meta[name] = np.nan
        meta[name][is_quad] = values
    for kind, (_, draw) in CONTAMINANTS.items():
        draw(scene, np.flatnonzero(kinds == kind))

    # The whole scene sits about half a pixel from the centre, as a catalogue's position would. A real galaxy stays put.
    conditions = draw_conditions(survey, count, rng, centring=np.where(painted, 0, survey.pixel_scale / 2))
    central, outer = scene.central.blurred(conditions), scene.outer.blurred(conditions)
    central[painted] = 0
    light = (central + outer)[..., survey.bands.index("i")].sum(axis=(1, 2))
    scale = _match_brightness(light, is_quad, painted, rng) * _match_brightness(light, is_quad, ~painted, rng)
    drawn = (central + outer) * scale + _neighbours(survey, count, rng).blurred(conditions)
    images = add_noise(drawn, survey, conditions, rng, has_sky=painted) + backgrounds
    only_quads = is_quad[:, None, None, None]
    return QuadScenes(Cutouts(images, meta, survey.bands), outer * only_quads, (central + backgrounds) * only_quads)
