"""The arcs finder's second training, against its mistakes among the real galaxies that it may train on.

Those are smooth, compact galaxies, which it takes for lenses whose arcs only swell their deflector. So here every lens
shows a feature of its own, and flat-topped discs join the negatives.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import keras
import numpy as np

from lenslib.cache import cached_folder
from lenslib.finders.views import Seen, features
from lenslib.models.training import Batch, load_model
from lenslib.pipeline.finder_examples import SIGNALS_KEPT, STORED_UNIT, Examples
from lenslib.pipeline.finder_training import Course, both_networks, follow

LEAST_RELIEF = 1.2  # from which arcs can be seen as such
SCENES, DISCS = 224, 32  # in each block
OLD_SHARE = 0.25  # of a batch are negatives of the first training, half of them mined ones
RATE = 2e-3


def _draw_clear_scenes(folder: Path, count: int, seed: int) -> None:
    """As `Examples` reads them. A lens has no strength in a band where it has no relief."""
    from lenslib.simulate.arc_scenes import SURVEY, arc_scenes, discernible, flat_topped_scenes, relief

    blocks, r = -(-count // (SCENES + DISCS)), SURVEY.bands.index("r")
    shape = (blocks * (SCENES + DISCS), len(SURVEY.bands), SURVEY.size, SURVEY.size)
    store = np.lib.format.open_memmap(folder / "light.npy", "w+", np.float16, shape).reshape(blocks, -1, *shape[1:])
    strengths, kinds, signals = np.zeros((blocks, SCENES + DISCS, shape[1]), np.float32), [], []  # type: ignore[var-annotated]
    for block in range(blocks):
        rng = np.random.default_rng([seed, 44, block])
        scenes, discs = arc_scenes(SCENES, rng), flat_topped_scenes(DISCS, rng)
        store[block] = np.moveaxis(np.concatenate([scenes.light, discs]) / STORED_UNIT, -1, 1).clip(max=60_000)
        lenses = np.flatnonzero(scenes.kinds == "lens")
        light, arcs = scenes.light[lenses], scenes.signal[lenses]
        clear = relief(light, arcs) > LEAST_RELIEF
        strengths[block, lenses] = np.linalg.norm(discernible(light, arcs), axis=(1, 2)) * (clear | clear[:, [r]])
        kinds += [*scenes.kinds, *DISCS * ["flat-topped disc"]]
        if len(signals) < SIGNALS_KEPT:
            signals += list(np.moveaxis(arcs[clear[:, r]], -1, 1))
    for name, values in (("kinds", kinds), ("strengths", strengths.reshape(shape[:2])), ("signals", signals)):
        np.save(folder / f"{name}.npy", values)


@dataclass(frozen=True)
class Refinement:
    """The examples of the second training. `first` is the folder of the first, which holds its mined negatives."""

    old: Examples
    clear: Examples
    first: Path

    @staticmethod
    def open(old: Examples, first: Path, count: int, seed: int) -> "Refinement":
        return Refinement(old, replace(old, folder=cached_folder(_draw_clear_scenes, count, seed)), first)

    def draw(self, count: int, rng: np.random.Generator, inputs: Callable[[Seen], np.ndarray] = features) -> Batch:
        """Inputs, and labels (count, 1)."""
        half = int(OLD_SHARE * count / 2)
        old = np.r_[rng.choice(self.old.others, half), rng.choice(np.load(self.first / "hard.npy"), half)]
        fresh = np.r_[rng.choice(self.clear.lenses, half), self.clear.draw_rows(count - 3 * half, rng)]
        parts = self.old.observe(old, rng), self.clear.observe(fresh, rng)
        return np.concatenate([inputs(seen) for seen, _ in parts]), np.concatenate([labels for _, labels in parts])

    def train(
        self, folder: Path, start: Path, draw: Callable[[int, np.random.Generator], Batch], course: Course
    ) -> None:
        """Carry the networks in `start` through a course of `draw`'s batches. Only simulations are monitored."""

        def batches(_: int, rng: np.random.Generator) -> Iterator[Batch]:
            for _ in range(course.steps):
                inputs, labels = draw(course.batch_size, rng)
                yield inputs, both_networks(labels)

        inputs, labels = self.draw(min(1024, course.examples // 8), np.random.default_rng(1))
        loss = keras.losses.BinaryCrossentropy(from_logits=True)
        follow(folder, lambda: load_model(start), batches, (inputs, both_networks(labels)), course, loss)


def refined(folder: Path, refinement: Refinement, count: int, seed: int) -> None:
    """A stage."""
    refinement.train(folder, refinement.first, refinement.draw, Course(count, seed, rate=RATE))
