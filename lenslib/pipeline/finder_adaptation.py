"""A last, short training of the arcs finder, on real graded pictures and on the kind of its real mistakes."""

from collections.abc import Iterator
from pathlib import Path

import keras
import numpy as np
from sklearn.model_selection import StratifiedGroupKFold

from lenslib.cache import cached_folder
from lenslib.containers import Cutouts
from lenslib.finders.views import Grid, Seen, features, on_grid, standardise, turned_planes
from lenslib.models.training import Batch, load_model
from lenslib.pipeline.finder_examples import STORED_UNIT, Examples
from lenslib.pipeline.finder_training import Course, both_networks, follow

RATE = 6e-4
REAL_LENSES, REAL_OTHERS, DISCS = 9, 19, 18  # in each batch
PICTURE_SCALE = 0.2  # arcsec a pixel


class Discs(Examples):
    """Scenes of which none is a lens."""

    def _visible(self, rows: np.ndarray, noise: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return rows


def _draw_discs(folder: Path, count: int, seed: int) -> None:
    from lenslib.simulate.arc_scenes import flat_topped_scenes  # lenstronomy is slow to start

    blocks = [flat_topped_scenes(64, np.random.default_rng([seed, 44, start])) for start in range(0, count, 64)]
    np.save(
        folder / "light.npy", np.moveaxis(np.concatenate(blocks) / STORED_UNIT, -1, 1).astype(np.float16, order="C")
    )
    np.save(folder / "kinds.npy", np.full(64 * len(blocks), "flat-topped disc"))


def folds(stamps: Cutouts, count: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """Rows to train on and rows to score, with the pictures of one `object` kept together."""
    labels = np.asarray(stamps.meta["is_lens"])
    return list(StratifiedGroupKFold(count, shuffle=True, random_state=0).split(labels, labels, stamps.meta["object"]))


def _varied(pictures: np.ndarray, grid: Grid, rng: np.random.Generator) -> Seen:
    """8-bit pictures (n, size, size, 3) moved, turned, zoomed, tinted and made noisier."""
    count, side = len(pictures), pictures.shape[1] - 12
    corners = np.rint(rng.normal(6, 1.8, (count, 2))).clip(0, 12).astype(int)
    planes = np.array(
        [
            turned_planes(np.moveaxis(each[y : y + side, x : x + side], -1, 0), rng.integers(8))
            for each, (y, x) in zip(pictures, corners, strict=True)
        ]
    )
    planes = planes * (rng.lognormal(0, 0.15, (count, 1, 1, 1)) * rng.lognormal(0, 0.05, (count, 3, 1, 1))).astype(
        np.float32
    )
    planes += rng.standard_normal(planes.shape, np.float32) * rng.uniform(0, 6, (count, 1, 1, 1)).astype(np.float32)
    scale = PICTURE_SCALE * rng.uniform(0.87, 1.15)
    gridded = on_grid(planes.clip(0, 255).astype(np.uint8), (scale, scale), True, grid)
    return standardise(grid.in_slots(gridded, grid.picture_bands), np.ones(count, bool), grid)


def adapted(
    folder: Path,
    start: Path,
    sets: tuple[Examples, Examples],
    pictures: np.ndarray,
    is_lens: np.ndarray,
    count: int,
    seed: int,
) -> None:
    """A stage: `start` on `count` more examples. No real picture decides when to stop."""
    (examples, validation), course = sets, Course(count, seed, rate=RATE)
    hard, simulated = np.load(start / "hard.npy"), course.batch_size - REAL_LENSES - REAL_OTHERS - DISCS
    discs = Discs(examples.kind, cached_folder(_draw_discs, count // 6, seed), [])

    def batches(_: int, rng: np.random.Generator) -> Iterator[Batch]:
        for _ in range(course.steps):
            seen, labels = examples.observe(examples.draw_rows(simulated, rng, hard), rng)
            rows = np.r_[
                rng.choice(np.flatnonzero(is_lens), REAL_LENSES), rng.choice(np.flatnonzero(~is_lens), REAL_OTHERS)
            ]
            inputs = np.concatenate(
                [
                    features(seen),
                    features(_varied(pictures[rows], examples.grid, rng)),
                    features(discs.observe(rng.choice(discs.others, DISCS), rng)[0]),
                ]
            )
            yield inputs, both_networks(np.r_[labels, is_lens[rows, None], np.zeros((DISCS, 1), np.float32)])

    seen, labels = validation.observe(np.arange(min(512, count // 8)), np.random.default_rng(1))
    loss = keras.losses.BinaryCrossentropy(from_logits=True)
    follow(folder, lambda: load_model(start), batches, (features(seen), both_networks(labels)), course, loss)
