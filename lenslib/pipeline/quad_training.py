"""Training the quad models. The functions that take a folder are stages for `cache.cached_folder`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import keras
import numpy as np

from lenslib.models.argus import argus
from lenslib.models.quad_classifiers import LOSSES, Design, quad_classifier
from lenslib.models.training import Batch, Schedule, load_model, train
from lenslib.models.vae import gated_vae
from lenslib.pipeline.quad_samples import ROLES, QuadSamples
from lenslib.profiles import Effort
from lenslib.stamps import instance_normalise, turned
from lenslib.surveys import DES

LEARNING_RATE = 1e-3


@dataclass(frozen=True)
class Task:
    """What a model sees and must give back.

    target: "label", or one of `quad_samples.PARTS`. objects: "all", "quads" or "contaminants".
    """

    target: str = "label"
    objects: str = "all"
    bands: str = DES.bands

    def rows(self, count: int) -> np.ndarray:
        return np.arange(count)[
            {"all": slice(None), "quads": slice(0, None, 2), "contaminants": slice(1, None, 2)}[self.objects]
        ]

    def examples(self, samples: QuadSamples, role: str, rows: np.ndarray, turn: int | np.integer = 0) -> Batch:
        def read(part: str) -> np.ndarray:
            return turned(samples.part(role, part)[rows][..., [DES.bands.index(band) for band in self.bands]], turn)

        images = read("images")
        if self.target == "label":
            return instance_normalise(images), (rows % 2 == 0).astype(np.float32)
        return instance_normalise(images), instance_normalise(read(self.target), like=images)


def _fit(
    folder: Path,
    build: Callable[[], keras.Model],
    loss: str,
    task: Task,
    samples: QuadSamples,
    roles: Sequence[str],
    effort: Effort,
    seed: int,
    learning_rate: float = LEARNING_RATE,
) -> None:
    """Each batch is a random rotation or mirroring of random cutouts of one of the roles."""
    rows = {role: task.rows(count) for role, count in zip(ROLES, samples.counts, strict=True)}
    shares = np.array([len(rows[role]) for role in roles])

    def batches(_: int, rng: np.random.Generator) -> Iterator[Batch]:
        for role in rng.choice(roles, effort.examples // effort.batch_size, p=shares / shares.sum()):
            yield task.examples(samples, role, rng.choice(rows[role], effort.batch_size), rng.integers(8))

    schedule = Schedule(effort.rounds, learning_rate, effort.decay, effort.decay_steps, plateau_decay=0.5, patience=3)
    validation = task.examples(samples, "validation", rows["validation"][: effort.monitored])
    train(folder, build, batches, validation, loss=loss, schedule=schedule, seed=seed)


def quad_network(folder: Path, samples: QuadSamples, name: str, design: Design, effort: Effort, seed: int) -> None:
    """A classifier on the first half of the training set, stopped early on the validation set."""
    build = partial(quad_classifier, name, design)
    _fit(folder, build, LOSSES[design.output], Task(), samples, ["first half"], effort, seed)


def refit(folder: Path, samples: QuadSamples, start: Path, effort: Effort) -> None:
    """One more round on training and validation data together. With one round, no choice rests on the latter."""
    build = partial(load_model, start)
    _fit(folder, build, LOSSES["softmax"], Task(), samples, ROLES[:3], effort, samples.seed, 0.4 * LEARNING_RATE)


def autoencoder(
    folder: Path,
    samples: QuadSamples,
    name: str,
    task: Task,
    latent: int,
    design: Design,
    effort: Effort,
    below: Path | None,
) -> None:
    build = partial(gated_vae, name, len(task.bands), latent, design, below and load_model(below))
    _fit(folder, build, "mean_squared_error", task, samples, ["first half"], effort, samples.seed)


def blend(
    folder: Path, samples: QuadSamples, classifiers: list[Path], stacked_vaes: list[Path], effort: Effort
) -> None:
    """Argus's blending layers, on the half of the training set that its components have not seen."""
    build = partial(argus, [*map(load_model, classifiers)], [*map(load_model, stacked_vaes)])
    _fit(folder, build, LOSSES["softmax"], Task(), samples, ["second half"], effort, samples.seed)
