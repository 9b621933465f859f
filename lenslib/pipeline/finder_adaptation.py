"""A last, short training of the arcs finder, with real graded pictures among its simulated examples."""

from pathlib import Path

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold

from lenslib.containers import Cutouts
from lenslib.finders.views import Grid, Seen, features, on_grid, standardise, turned_planes
from lenslib.models.training import Batch
from lenslib.pipeline.finder_refinement import Refinement
from lenslib.pipeline.finder_training import Course

RATE = 6e-4
REAL_LENSES, REAL_OTHERS = 10, 22  # in each batch
PICTURE_SCALE = 0.2  # arcsec a pixel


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
    folder: Path, start: Path, refinement: Refinement, pictures: np.ndarray, is_lens: np.ndarray, count: int, seed: int
) -> None:
    """A stage: `start` on `count` more examples. No real picture decides when to stop."""

    def draw(size: int, rng: np.random.Generator) -> Batch:
        rows = np.r_[
            rng.choice(np.flatnonzero(is_lens), REAL_LENSES), rng.choice(np.flatnonzero(~is_lens), REAL_OTHERS)
        ]
        inputs, labels = refinement.draw(size - len(rows), rng)
        real = features(_varied(pictures[rows], refinement.old.grid, rng))
        return np.concatenate([inputs, real]), np.r_[labels, is_lens[rows, None]]

    refinement.train(folder, start, draw, Course(count, seed, rate=RATE))
