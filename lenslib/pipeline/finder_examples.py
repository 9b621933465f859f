"""The endless stream of cutouts that the image finders, and the networks they are compared with, train on."""

import functools
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm.auto import tqdm

from lenslib.cache import cached_folder
from lenslib.finders.views import GRIDS, Grid, Seen, standardise, turned_planes
from lenslib.io.samples import sample_files
from lenslib.pipeline.real_sky import FOLDERS, RealSky, real_sky
from lenslib.simulate.observing import (
    OBSERVING,
    add_sky_noise,
    as_pictures,
    crop,
    draw_bands,
    draw_depths,
    miscentre,
    spoil,
)

TARGETS = {"arcs": ("lens",), "quads": ("quad", "double")}  # the kinds of scene that each output stands for
BLOCK_SIZE = 256
STORED_UNIT = 16  # keeps bright stars within the range of float16
LEAST_SNR = 14.0  # of what shows of a lens; fainter ones are passed over, since no one could confirm them
SIGNALS_KEPT = 4096  # for painting onto real galaxies
LENS_SHARE, HARD_SHARE = 0.4, 0.3
REAL_OBJECT_SHARE = {"arcs": 0.1, "quads": 0.05}
REAL_BACKGROUND_SHARE = 0.1
HOME_SHARE = {"arcs": 0.35, "quads": 0.5}  # of fluxes have the depth and calibration of the paper's survey


class Block(NamedTuple):
    """Scenes: `light` (n, size, size, bands), `kinds`, each lens's `strengths` by band, and some lensed `signals`."""

    light: np.ndarray
    kinds: np.ndarray
    strengths: np.ndarray
    signals: np.ndarray


def store_scenes(folder: Path, kind: str, count: int, draw: Callable[[int], Block]) -> None:
    """As `Examples` reads them. `draw(start)` gives the BLOCK_SIZE scenes from that row, or the rest."""
    size, parts = GRIDS[kind].size, defaultdict(list)
    store = np.lib.format.open_memmap(folder / "light.npy", "w+", np.float16, (count, 4, size, size))
    for start in tqdm(range(0, count, BLOCK_SIZE), f"{kind} scenes", leave=False, mininterval=20, delay=20):
        block = draw(start)
        store[start : start + BLOCK_SIZE] = np.moveaxis(block.light / STORED_UNIT, -1, 1).clip(max=60_000)
        parts["kinds"].append(block.kinds)
        parts["strengths"].append(block.strengths)
        if sum(len(each) for each in parts["signals"]) < SIGNALS_KEPT:
            parts["signals"].append(np.moveaxis(block.signals, -1, 1))
    for name, values in parts.items():
        np.save(folder / f"{name}.npy", np.concatenate(values))


def _draw_scenes(folder: Path, kind: str, role: str, count: int, seed: int) -> None:
    # lenstronomy is slow to start, and a cached set needs none
    from lenslib.simulate.arc_scenes import arc_scenes, discernible
    from lenslib.simulate.quad_scenes import quad_scenes

    def draw(start: int) -> Block:
        rng = np.random.default_rng([seed, 40, ("training", "validation").index(role), start])
        scenes = {"arcs": arc_scenes, "quads": quad_scenes}[kind](min(BLOCK_SIZE, count - start), rng)
        is_lens, strengths = scenes.kinds == TARGETS[kind][0], np.zeros((len(scenes.kinds), 4), np.float32)
        signals = scenes.signal[is_lens]
        visible = discernible(scenes.light[is_lens], signals) if kind == "arcs" else signals
        strengths[is_lens] = np.sqrt(np.einsum("nyxb,nyxb->nb", visible, visible))
        return Block(scenes.light, scenes.kinds, strengths, signals)

    store_scenes(folder, kind, count, draw)


@dataclass(frozen=True)
class Examples:
    """Scenes on disk, observed afresh at each draw. Unless `wide`, only as the paper's survey would see them."""

    kind: str
    folder: Path
    samples: list[Path]  # of real sky; with none, all is simulated
    wide: bool = True

    @staticmethod
    def open(kind: str, role: str, count: int, seed: int) -> "Examples":
        """The "training" scenes, with real sky if it is present, or the "validation" scenes."""
        samples = sample_files(*FOLDERS) if role == "training" else []
        return Examples(kind, cached_folder(_draw_scenes, kind, role, count, seed), samples)

    @property
    def grid(self) -> Grid:
        return GRIDS[self.kind]

    @functools.cached_property
    def _stored(self) -> dict[str, np.ndarray]:
        return {file.stem: np.asarray(np.load(file, mmap_mode="r")) for file in self.folder.glob("*.npy")}

    @property
    def kinds(self) -> np.ndarray:
        return self._stored["kinds"]

    @functools.cached_property
    def labels(self) -> np.ndarray:
        return (self.kinds[:, None] == np.array(TARGETS[self.kind])).astype(np.float32)

    @functools.cached_property
    def lenses(self) -> np.ndarray:
        return np.flatnonzero(self.labels[:, 0])

    @functools.cached_property
    def others(self) -> np.ndarray:
        return np.flatnonzero(self.labels[:, 0] == 0)

    @functools.cached_property
    def _real(self) -> RealSky | None:
        return real_sky(self.grid) if self.samples else None

    def draw_rows(self, count: int, rng: np.random.Generator, hard: np.ndarray | None = None) -> np.ndarray:
        """Scenes for `observe`. With `hard` rows, HARD_SHARE of the negatives are among those."""
        others = rng.choice(self.others, count)
        if hard is not None:
            others = np.where(rng.random(count) < HARD_SHARE, rng.choice(hard, count), others)
        return np.where(rng.random(count) < LENS_SHARE, rng.choice(self.lenses, count), others)

    def _visible(self, rows: np.ndarray, noise: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The rows, with each lens that would be lost in its `noise` exchanged for one that is not."""
        trials = np.c_[rows, rng.choice(self.lenses, (len(rows), 7))]
        snr = np.linalg.norm(self._stored["strengths"][trials] / noise[:, None], axis=-1).clip(max=LEAST_SNR)
        return np.where(self.labels[rows, 0] == 1, trials[np.arange(len(rows)), snr.argmax(axis=1)], rows)

    def _real_rows(self, is_lens: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """For each example its row of the real sky, or -1, and whether that replaces the scene. Both classes alike."""
        count, real = len(is_lens), self._real
        if real is None:
            return np.full(count, -1), np.zeros(count, bool)
        chance = rng.random(count)
        replaces = chance < REAL_OBJECT_SHARE[self.kind]
        pools = (real.is_deflector, real.is_object, ~real.is_object)
        deflectors, objects, skies = (rng.choice(np.flatnonzero(pool), count) for pool in pools)
        centred = np.where(is_lens | (rng.random(count) < 0.4), deflectors, objects)
        return np.select([replaces, chance > 1 - REAL_BACKGROUND_SHARE], [centred, skies], -1), replaces

    def _painted(self, galaxies: np.ndarray, noise: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Lensed light that can be seen against real galaxies."""
        signals = self._stored["signals"][rng.integers(len(self._stored["signals"]), size=len(galaxies))]
        confusion = np.hypot(noise[..., None, None], 0.12 * np.nan_to_num(galaxies))
        snr = np.sqrt(((signals / confusion) ** 2).sum(axis=(1, 2, 3)))
        return signals * (snr.clip(1.3 * LEAST_SNR, 6 * LEAST_SNR) / snr.clip(1e-3))[:, None, None, None]

    def observe(self, rows: np.ndarray, rng: np.random.Generator) -> tuple[Seen, np.ndarray]:
        """Cutouts as a finder sees them, and their labels (n, targets)."""
        grid, observing, count = self.grid, OBSERVING[self.kind], len(rows)
        colours = [grid.bands.index(band) for band in grid.picture_bands]
        is_picture = self.wide & (rng.random(count) < observing.picture_share)
        wide = self.wide & (rng.random(count) > np.where(is_picture, 0.3, HOME_SHARE[self.kind]))
        noise, bands = (
            draw_depths(observing, count, wide, rng),
            draw_bands(observing, grid, count, rng) | (not self.wide),
        )
        bands[is_picture] = np.isin(range(4), colours)

        real_rows, replaces = self._real_rows(self.labels[rows, 0] == 1, rng)
        is_real = real_rows >= 0
        if self._real is not None:
            real, real_noise = (part[real_rows[is_real]] for part in self._real[:2])
            known = np.isfinite(real_noise)
            noise[is_real], bands[is_real] = np.where(known, real_noise, noise[is_real]), bands[is_real] & known
            bands[is_real, grid.bands.index("r")] |= ~bands[is_real].any(axis=1)
            is_picture &= bands[:, colours].all(axis=1)
        effective = np.where(bands, noise, np.inf)
        rows = self._visible(rows, effective, rng)
        labels = self.labels[rows]
        planes = self._stored["light"][rows].astype(np.float32)
        planes *= STORED_UNIT
        if self._real is not None:
            planes[replaces], labels[replaces, 1:] = 0, 0
            painted = replaces & (labels[:, 0] == 1)
            planes[painted] = self._painted(real[painted[is_real]], effective[painted], rng)
        add_sky_noise(planes, noise, is_real, grid, rng)
        if self._real is not None:
            planes[is_real] += turned_planes(real, rng.integers(8))
        miscentre(planes, rng)
        spoil(planes, noise, rng)

        # Other filters, extinction and errors of calibration all show as a gain by band.
        spread = np.where(wide, np.where(rng.random(count) < 0.12, 0.45, 0.1), 0.015)[:, None]
        gains = np.exp(spread * (rng.normal(size=(count, 4)) + rng.normal(size=(count, 1)) * np.linspace(-1, 1, 4)))
        planes *= np.where(bands, np.where(is_picture[:, None], 1, gains), np.nan).astype(np.float32)[..., None, None]
        shown = np.ix_(np.flatnonzero(is_picture), np.array(colours))
        planes[shown] = as_pictures(planes[shown], noise[shown], rng)
        crop(planes, rng.choice(observing.crops, count))
        return standardise(turned_planes(planes, rng.integers(8)), is_picture, grid), labels
