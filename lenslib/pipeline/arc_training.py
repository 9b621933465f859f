"""Training and applying the transformers. Functions that take a folder first are stages for `cache.cached_folder`."""

import functools
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import keras
import numpy as np
from astropy.table import Table

from lenslib.analysis import metrics
from lenslib.analysis.selection import is_target
from lenslib.containers import Cutouts
from lenslib.io.kids import Tile
from lenslib.models.training import Batch, Schedule, load_model, predict, train
from lenslib.models.transformers import Encoder
from lenslib.pipeline.augmentation import AUGMENTATIONS, Recipe, jittered
from lenslib.pipeline.challenge import load_set
from lenslib.profiles import Effort

LOSS = "binary_crossentropy"
LEARNING_RATE, WARM_START_RATE = 1e-4, 2e-3
BATCH_SIZE, MOST_EPOCHS, PATIENCE = 32, 50, 5


_built = functools.cache(Encoder.build)


def _shared(encoder: Encoder) -> keras.Model:
    """One model serves each layout, so that it is traced only once."""
    model = _built(replace(encoder, name="encoder", bands="-" * len(encoder.bands), pictures=False))
    model.name = encoder.name
    return model


def network(encoder: Encoder, folder: Path) -> keras.Model:
    """The network trained in `folder`, until the next call."""
    (model := _shared(encoder)).load_weights(folder / "best.keras")
    return model


def _untrained(encoder: Encoder, start: Path | None) -> keras.Model:
    weights = encoder.build(start and load_model(start)).get_weights()
    (model := _shared(encoder)).set_weights(weights)
    return model


def _pretrain(
    folder: Path,
    build: Callable[[], keras.Model],
    encoder: Encoder,
    sets: list[Path],
    effort: Effort,
    rate: float,
    seed: int,
) -> None:
    training, validation = map(load_set, sets)

    def examples(cutouts: Cutouts, rows: np.ndarray) -> Batch:
        return encoder.inputs(cutouts.images[rows], cutouts.bands), np.asarray(
            cutouts.meta["is_lens"][rows], np.float32
        )

    def batches(_: int, rng: np.random.Generator) -> Iterator[Batch]:
        for rows in np.resize(
            rng.permutation(len(training)), (effort.examples // effort.batch_size, effort.batch_size)
        ):
            inputs, labels = examples(training, rows)
            yield jittered(inputs, rng), labels

    schedule = Schedule(effort.rounds, rate, effort.decay, effort.decay_steps)
    train(
        folder,
        build,
        batches,
        examples(validation, np.arange(effort.monitored)),
        loss=LOSS,
        schedule=schedule,
        seed=seed,
    )


def warm_start(folder: Path, encoder: Encoder, sets: list[Path], effort: Effort, seed: int) -> None:
    _pretrain(folder, encoder.warm_start, encoder, sets, effort, WARM_START_RATE, seed)


def pretrained(folder: Path, encoder: Encoder, sets: list[Path], start: Path | None, effort: Effort, seed: int) -> None:
    """The whole network on the challenge's training set. The round that is best on its validation set is kept."""
    _pretrain(folder, lambda: _untrained(encoder, start), encoder, sets, effort, LEARNING_RATE, seed)


def _fine_tune(
    folder: Path, encoder: Encoder, start: Path, lenses: np.ndarray, negatives: np.ndarray, recipe: Recipe, views: int
) -> None:
    parts = recipe.split(len(lenses), len(negatives))
    inputs, labels = recipe.examples(parts["training"], lenses, negatives)
    epochs = min(MOST_EPOCHS, -(-views // len(AUGMENTATIONS[recipe.augmentation])))

    def batches(_: int, rng: np.random.Generator) -> Iterator[Batch]:
        for rows in np.resize(rng.permutation(len(inputs)), (-(-len(inputs) // BATCH_SIZE), BATCH_SIZE)):
            yield jittered(inputs[rows], rng) if recipe.jitter else inputs[rows], labels[rows]

    validation, schedule = (
        recipe.examples(parts["validation"], lenses, negatives),
        Schedule(epochs, LEARNING_RATE, patience=PATIENCE),
    )
    train(folder, lambda: network(encoder, start), batches, validation, loss=LOSS, schedule=schedule, seed=recipe.seed)


def fine_tuned(folder: Path, encoder: Encoder, start: Path, pool: Path, recipe: Recipe, views: int) -> None:
    """Every layer of `start` on the `lenses` and `negatives` of `pool`. `test.ecsv` has the scores of the test part."""
    lenses, negatives = (np.load(pool / f"{name}.npy") for name in ("lenses", "negatives"))
    _fine_tune(folder, encoder, start, lenses, negatives, recipe, views)
    part = recipe.split(len(lenses), len(negatives))["test"]
    inputs, labels = recipe.examples(part, lenses, negatives)
    scores = Table({"object": np.r_[part.lenses, -1 - part.negatives], "is_lens": labels == 1})
    scores["score"] = predict(network(encoder, folder), inputs)
    scores.write(folder / "test.ecsv", overwrite=True)


def out_of_fold_scores(encoder: Encoder, start: Path, stamps: Cutouts, recipe: Recipe, folds: int, views: int) -> Table:
    """Each stamp's `score` from a network fine-tuned without any stamp of its `object`."""
    inputs, is_lens = encoder.inputs(stamps.images, stamps.bands), np.asarray(stamps.meta["is_lens"])
    scores = np.zeros(len(stamps))
    for seen, unseen in metrics.folds(is_lens, stamps.meta["object"], folds, recipe.seed):
        with tempfile.TemporaryDirectory() as scratch:
            lenses, negatives = inputs[seen[is_lens[seen]]], inputs[seen[~is_lens[seen]]]
            _fine_tune(Path(scratch), encoder, start, lenses, negatives, recipe, views)
            scores[unseen] = predict(network(encoder, Path(scratch)), inputs[unseen])
    return Table({"score": scores})


def apply_network(encoder: Encoder, folder: Path, cutouts: Cutouts) -> np.ndarray:
    model, starts = network(encoder, folder), range(0, len(cutouts), 512)
    return np.concatenate(
        [predict(model, encoder.inputs(cutouts.images[at : at + 512], cutouts.bands)) for at in starts]
    )


def challenge_scores(encoder: Encoder, folder: Path, test_set: Path) -> Table:
    return Table({"score": apply_network(encoder, folder, load_set(test_set))})


def tile_cutouts(tiles: list[Tile]) -> Iterator[Cutouts]:
    """Of the targets, in the order of `ArcModels.scored`."""
    for tile in tiles:
        catalogue = tile.catalogue()
        yield from tile.cutouts(catalogue[is_target(catalogue)])


def tile_scores(encoder: Encoder, folder: Path, tiles: list[Tile]) -> Table:
    """`ID` and `score` of each target of the tiles that has a whole cutout."""
    model, ids, scores = network(encoder, folder), [], []
    for batch in tile_cutouts(tiles):
        ids += batch.meta["id"].tolist()
        scores += predict(model, encoder.inputs(batch.images, batch.bands)).tolist()
    return Table({"ID": np.array(ids, str), "score": np.array(scores, np.float32)})
