"""Training the image finders. Functions that take a folder first are stages for `cache.cached_folder`."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import keras
import numpy as np

from lenslib.cache import atomic
from lenslib.finders.views import Seen, features
from lenslib.models.finders import OUTPUTS, Muon, image_networks
from lenslib.models.training import Batch, Schedule, predict, train
from lenslib.pipeline.finder_examples import Examples

BATCH_SIZE = 128
ROUND_EXAMPLES = 100_000
MONITORED = 2048
RATES = {"Muon": 4e-3, "Adam": 1.5e-3}
MINE_AFTER, MINED_SHARE = 0.4, 0.1  # of the training, and of the negatives that are looked at


@dataclass(frozen=True)
class Triangle(Schedule):
    """A quick rise to `learning_rate`, and a straight fall to nothing at step `decay_steps`."""

    def rate(self, step: int, plateaus: int) -> float:
        done = (step + 1) / self.decay_steps
        return self.learning_rate * max(0.01, min(done / 0.03, 1, (1 - done) / 0.7))


@dataclass(frozen=True)
class Course:
    """How long a network trains, and with what."""

    examples: int
    seed: int
    optimiser: str = "Muon"
    rate: float = 0.0  # 0 for that of RATES
    mining: bool = True
    batch_size: int = BATCH_SIZE

    @property
    def rounds(self) -> int:
        return max(2, round(self.examples / ROUND_EXAMPLES))

    @property
    def steps(self) -> int:
        """In each round."""
        return -(-self.examples // (self.rounds * self.batch_size))


def follow(
    folder: Path,
    build: Callable[[], keras.Model],
    batches: Callable[[int, np.random.Generator], Iterable[Batch]],
    validation: Batch,
    course: Course,
    loss: keras.Loss | str,
) -> None:
    """`train` on a course, keeping each round's processor time, which unlike the clock's ignores other programs."""

    def compiled() -> keras.Model:
        model = build()
        muon = course.optimiser == "Muon"
        model.compile(
            Muon(weight_decay=0.05, momentum=0.9) if muon else keras.optimizers.Adam(), loss, jit_compile=False
        )
        return model

    def timed(number: int, rng: np.random.Generator) -> Iterator[Batch]:
        start = time.process_time()
        yield from batches(number, rng)
        (folder / f"seconds-{number}.txt").write_text(str(time.process_time() - start))

    rate = course.rate or RATES[course.optimiser]
    schedule = Triangle(course.rounds, rate, decay_steps=course.rounds * course.steps)
    train(folder, compiled, timed, validation, loss=loss, schedule=schedule, seed=course.seed)


def processor_seconds(*folders: Path) -> float:
    """The time that `follow` spent in these folders, summed over the cores."""
    return sum(float(file.read_text()) for folder in folders for file in folder.glob("seconds-*.txt"))


class Feeding(NamedTuple):
    """How a network takes examples: its inputs, its targets from the labels, its loss, and the column that ranks."""

    inputs: Callable[[Seen], np.ndarray]
    targets: Callable[[np.ndarray], np.ndarray]
    loss: keras.Loss | str
    column: int = -1


def _mine(model: keras.Model, examples: Examples, feeding: Feeding, count: int) -> np.ndarray:
    """The negatives that score highest, of the first `count`."""
    rng, rows, scores = np.random.default_rng(0), examples.others[:count], []
    for part in np.array_split(rows, -(-len(rows) // BATCH_SIZE)):
        outputs = predict(model, feeding.inputs(examples.observe(part, rng)[0]), BATCH_SIZE)
        scores.append(outputs.reshape(len(part), -1)[:, feeding.column])
    return rows[np.argsort(-np.concatenate(scores))[: max(1, int(MINED_SHARE * len(rows)))]]


def train_on_examples(
    folder: Path, build: Callable[[], keras.Model], feeding: Feeding, sets: tuple[Examples, Examples], course: Course
) -> None:
    """Any network on the training and validation `sets`."""
    examples, validation = sets

    def batch(source: Examples, count: int, rng: np.random.Generator, hard: np.ndarray | None = None) -> Batch:
        seen, labels = source.observe(source.draw_rows(count, rng, hard), rng)
        return feeding.inputs(seen), feeding.targets(labels)

    def batches(number: int, rng: np.random.Generator) -> Iterator[Batch]:
        mined = folder / "hard.npy"
        if course.mining and number >= MINE_AFTER * course.rounds and not mined.exists():
            model = keras.saving.load_model(folder / f"round-{number}.keras", compile=False)
            with atomic(mined) as scratch:
                np.save(scratch, _mine(model, examples, feeding, course.examples // 10))
        hard = np.load(mined) if mined.exists() else None
        for _ in range(course.steps):
            yield batch(examples, course.batch_size, rng, hard)

    monitored = batch(validation, min(MONITORED, course.examples // 8), np.random.default_rng(1))
    follow(folder, build, batches, monitored, course, feeding.loss)


def finder_feeding(kind: str) -> Feeding:
    """The screen and the judge have the same targets, and the judge ranks."""
    loss = keras.losses.BinaryCrossentropy(from_logits=True)
    return Feeding(features, lambda labels: np.tile(labels, 2), loss, OUTPUTS[kind])


def image_finder(folder: Path, sets: tuple[Examples, Examples], course: Course) -> None:
    kind = sets[0].kind
    train_on_examples(folder, lambda: image_networks(kind), finder_feeding(kind), sets, course)
