"""The arcs finder's second training, against its mistakes among the real galaxies that it may train on.

Those are smooth, compact galaxies, which it takes for lenses whose arcs only swell their deflector. So here every lens
shows a feature of its own, and flat-topped discs join the negatives.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from lenslib.cache import cached_folder
from lenslib.models.training import Batch, load_model
from lenslib.pipeline.finder_examples import BLOCK_SIZE, Block, Examples, store_scenes
from lenslib.pipeline.finder_training import Course, Feeding, finder_feeding, follow

LEAST_RELIEF = 1.2  # from which arcs can be seen as such
DISCS = 32  # in each block
OLD_SHARE = 0.25  # of a batch are negatives of the first training, half of them mined ones
RATE = 2e-3


def _draw_clear_scenes(folder: Path, count: int, seed: int) -> None:
    """A lens has no strength in a band where it has no relief."""
    from lenslib.simulate.arc_scenes import SURVEY, arc_scenes, discernible, flat_topped_scenes, relief

    def draw(start: int) -> Block:
        rng, r = np.random.default_rng([seed, 44, start // BLOCK_SIZE]), SURVEY.bands.index("r")
        scenes, discs = arc_scenes(BLOCK_SIZE - DISCS, rng), flat_topped_scenes(DISCS, rng)
        lenses, strengths = np.flatnonzero(scenes.kinds == "lens"), np.zeros((BLOCK_SIZE, 4), np.float32)
        light, arcs = scenes.light[lenses], scenes.signal[lenses]
        clear = relief(light, arcs) > LEAST_RELIEF
        strengths[lenses] = np.linalg.norm(discernible(light, arcs), axis=(1, 2)) * (clear | clear[:, [r]])
        kinds = np.array([*scenes.kinds, *DISCS * ["flat-topped disc"]])
        return Block(np.concatenate([scenes.light, discs]), kinds, strengths, arcs[clear[:, r]])

    store_scenes(folder, "arcs", -(-count // BLOCK_SIZE) * BLOCK_SIZE, draw)


@dataclass(frozen=True)
class Refinement:
    """The examples of the second training. `first` is the folder of the first, which holds its mined negatives."""

    old: Examples
    clear: Examples
    first: Path

    @staticmethod
    def open(old: Examples, first: Path, count: int, seed: int) -> "Refinement":
        return Refinement(old, replace(old, folder=cached_folder(_draw_clear_scenes, count, seed)), first)

    def train(self, folder: Path, feeding: Feeding, course: Course) -> None:
        """Carry the network of the first training through a course."""

        def batch(count: int, rng: np.random.Generator) -> Batch:
            half = int(OLD_SHARE * count / 2)
            old = np.r_[rng.choice(self.old.others, half), rng.choice(np.load(self.first / "hard.npy"), half)]
            fresh = np.r_[rng.choice(self.clear.lenses, half), self.clear.draw_rows(count - 3 * half, rng)]
            parts = self.old.observe(old, rng), self.clear.observe(fresh, rng)
            inputs = np.concatenate([feeding.inputs(seen) for seen, _ in parts])
            return inputs, feeding.targets(np.concatenate([labels for _, labels in parts]))

        def batches(_: int, rng: np.random.Generator) -> Iterator[Batch]:
            return (batch(course.batch_size, rng) for _ in range(course.steps))

        monitored = batch(min(1024, course.examples // 8), np.random.default_rng(1))
        follow(folder, lambda: load_model(self.first), batches, monitored, course, feeding.loss)


def refined(folder: Path, refinement: Refinement, count: int, seed: int) -> None:
    """A stage."""
    refinement.train(folder, finder_feeding("arcs"), Course(count, seed, rate=RATE))
