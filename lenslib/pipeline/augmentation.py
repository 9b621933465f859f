"""The seven fine-tuning sets of Grespan et al. 2024, Sect. 4.4. Images are network inputs, in units of 1e-11."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lenslib.stamps import turned

ROTATIONS, FLIP, TRANSPOSE = (0, 1, 2, 3), 4, 7  # as `stamps.turned` numbers them
SHIFT = 5  # pixels: 5% of a cutout


def _views(turns: Sequence[int], noise: float = 0.0) -> list[tuple[int, float]]:
    return [(turn, noise) for turn in turns]


# The copies made of each lens: how it is turned, and the deviation of the noise added.
AUGMENTATIONS = {
    "none": _views([0]),
    "R": _views(ROTATIONS),
    "R + noise 1e-11": _views(ROTATIONS, 1.0),
    "R + noise 1e-15": _views(ROTATIONS, 1e-4),
    "R, R + noise 1e-15": _views(ROTATIONS) + _views(ROTATIONS, 1e-4),
    "RF": _views([*ROTATIONS, FLIP]),
    "RFT": _views([*ROTATIONS, FLIP, TRANSPOSE]),
}


def view(images: np.ndarray, turn: int, noise: float, rng: np.random.Generator) -> np.ndarray:
    images = turned(images, turn)
    return images + noise * rng.standard_normal(images.shape, np.float32) if noise else images


def jittered(images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A batch flipped and shifted at random, as in the authors' training."""
    (top, left), (up, across), size = rng.integers(2 * SHIFT + 1, size=2), rng.choice([-1, 1], 2), images.shape[1]
    padded = np.pad(images, [(0, 0), (SHIFT, SHIFT), (SHIFT, SHIFT), (0, 0)], "reflect")
    return padded[:, top : top + size, left : left + size][:, ::up, ::across]


class Part(NamedTuple):
    """Rows of the lenses, which copy of each is meant, and as many rows of the negatives."""

    lenses: np.ndarray
    copies: np.ndarray
    negatives: np.ndarray


@dataclass(frozen=True)
class Recipe:
    augmentation: str
    seed: int
    split_first: bool = True  # the paper augments first, which puts copies of one lens on both sides
    jitter: bool = False  # the authors' code also flips and shifts every set, "none" included
    test_share: float = 0.2

    def split(self, lenses: int, negatives: int) -> dict[str, Part]:
        """The "training", "validation" (a tenth of the rest) and "test" parts. Negatives repeat if they run out."""
        rng, copies = np.random.default_rng([self.seed, 33]), len(AUGMENTATIONS[self.augmentation])

        def parts(count: int) -> list[np.ndarray]:
            test = round(self.test_share * count)
            return np.split(rng.permutation(count), [test, test + max(1, round(0.1 * (count - test)))])

        pools = parts(negatives)
        if self.split_first:
            examples = [(rows[:, None] * copies + np.arange(copies)).ravel() for rows in parts(lenses)]
        else:
            examples = parts(lenses * copies)
        return {
            role: Part(rows // copies, rows % copies, np.resize(pool, len(rows)))
            for role, rows, pool in zip(("test", "validation", "training"), examples, pools, strict=True)
        }

    def examples(self, part: Part, lenses: np.ndarray, negatives: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A part's images, lenses first, and their labels."""
        rng, images = (
            np.random.default_rng([self.seed, 34]),
            np.concatenate([lenses[part.lenses], negatives[part.negatives]]),
        )
        for copy, (turn, noise) in enumerate(AUGMENTATIONS[self.augmentation]):
            rows = np.flatnonzero(part.copies == copy)
            images[rows] = view(images[rows], turn, noise, rng)
        return images, np.repeat(np.array([1, 0], np.float32), len(part.lenses))
