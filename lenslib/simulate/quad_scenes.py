"""Noiseless scenes for the quads finder: the paper's classes at any seeing, doubles, and further contaminants."""

from dataclasses import replace

import numpy as np

from lenslib.simulate.contaminants import Scene, disc, quasar_pair, scattered, single_quasar
from lenslib.simulate.imaging import Layer
from lenslib.simulate.lensing import Lens
from lenslib.simulate.look_alikes import add_bright_stars
from lenslib.simulate.populations import blue_colours, draw_deflectors, quasar_colours, red_galaxies, star_colours
from lenslib.simulate.quads import simulate_quads
from lenslib.simulate.scenes import Scenes, wide_conditions, wide_seeing
from lenslib.surveys import DES, flux_of

SURVEY = replace(DES, size=31)
PAPER_SHARE, BLOCK = 0.75, 64  # of the scenes are the paper's classes, drawn this many to a seeing
FURTHER = {"double": 0.45, "pair among others": 0.3, "quasar among others": 0.25}


def _add_doubles(scene: Scene, rows: np.ndarray) -> None:
    """Two images where a lens model puts them, and the deflector between."""
    rng, count = scene.rng, len(rows)
    flux, shape = red_galaxies(SURVEY, *draw_deflectors(count, rng), rng)
    share = rng.lognormal(-1.3, 1.0, (count, 1))
    radius, ratio = rng.lognormal(np.log(0.85), 0.4, count).clip(0.4, 2.2), np.clip(shape.axis_ratio, 0.5, 0.97)
    mass = radius, ratio, np.asarray(shape.angle), rng.rayleigh(0.04, count), rng.uniform(0, np.pi, count)
    x, y, gain = np.zeros((3, count, 2))
    for row, lens in enumerate(map(Lens, *(values.tolist() for values in mass))):
        places: tuple[np.ndarray, ...] = (np.zeros(0),)
        while len(places[0]) != 2:
            source = lens.einstein_radius * rng.uniform(0.1, 0.7) * np.exp(2j * np.pi * rng.random())
            places = lens.images(source.real, source.imag)
        x[row], y[row] = places
        gain[row] = np.abs(lens.magnification(x[row], y[row])).clip(max=20) * rng.lognormal(0, 0.25, 2)
    gain /= gain.sum(axis=1, keepdims=True)
    centre_x, centre_y = (gain * [x, y]).sum(axis=2) * rng.random(count)  # a catalogue centres on the light
    colours = quasar_colours(SURVEY, rng.uniform(0.9, 4, count), rng)[:, None] * rng.lognormal(0, 0.04, (count, 2, 4))
    scene.outer.add_points(rows, colours * gain[..., None], x - centre_x[:, None], y - centre_y[:, None])
    scene.central.add_galaxies(
        rows, share * flux / flux[:, [SURVEY.bands.index("i")]], shape._replace(x=-centre_x, y=-centre_y)
    )


def _add_bystanders(scene: Scene, rows: np.ndarray, chance: float) -> None:
    """Stars and galaxies of any colour, up to as bright as the object itself."""
    rng = scene.rng
    for _ in range(3):
        chosen = rows[rng.random(len(rows)) < chance]
        flux = blue_colours(SURVEY, chosen.shape, rng, 1.1) ** rng.uniform(0.3, 2, (len(chosen), 1))
        shape = disc(*scattered(chosen.shape, 0.8, 4.5, rng), (0.1, 0.9), rng)
        scene.central.add_galaxies(chosen, flux * 10 ** rng.uniform(-2.3, -0.2, (len(chosen), 1)), shape)
    chosen = rows[rng.random(len(rows)) < chance]
    flux = star_colours(SURVEY, (len(chosen), 1), rng) * 10 ** rng.uniform(-1.7, 0.2, (len(chosen), 1, 1))
    scene.central.add_points(chosen, flux, *scattered((len(chosen), 1), 0.8, 4.5, rng))


def _further_scenes(count: int, rng: np.random.Generator) -> Scenes:
    kinds, rows = rng.choice(list(FURTHER), count, p=list(FURTHER.values())), np.arange(count)
    scene = Scene(Layer(SURVEY, count), Layer(SURVEY, count), rng)
    _add_doubles(scene, rows[kinds == "double"])
    quasar_pair(scene, rows[kinds == "pair among others"])
    single_quasar(scene, rows[kinds == "quasar among others"])
    _add_bystanders(scene, rows[kinds == "double"], 0.1)
    _add_bystanders(scene, rows[kinds != "double"], 0.35)
    conditions, stars = wide_conditions(SURVEY, count, np.full(count, 0.13), rng), Layer(SURVEY, count)
    add_bright_stars(stars, rows[rng.random(count) < 0.04], 5, rng)
    quasars = scene.outer.blurred(conditions)
    light = quasars + scene.central.blurred(conditions)
    flux = flux_of(rng.triangular(16.3, 20.3, 22.3, count))
    scale = (flux / light[..., SURVEY.bands.index("i")].sum(axis=(1, 2))).astype(np.float32)[:, None, None, None]
    return Scenes(light * scale + stars.blurred(conditions), quasars * scale, kinds)


def quad_scenes(count: int, rng: np.random.Generator) -> Scenes:
    blocks = int(PAPER_SHARE * count / BLOCK)
    parts = [_further_scenes(count - blocks * BLOCK, rng)]
    for seeing in wide_seeing(SURVEY, blocks, rng).clip(0.62):
        survey = replace(SURVEY, seeing=tuple(seeing), pixel_noise=(0,) * 4, moffat_beta=rng.uniform(2.3, 4.5))
        cutouts, quasars, _ = simulate_quads(BLOCK, rng, survey=survey)
        parts.append(Scenes(cutouts.images, quasars, np.asarray(cutouts.meta["kind"])))
    return Scenes(*map(np.concatenate, zip(*parts, strict=True)))
