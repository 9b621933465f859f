"""The papers' best networks, trained on further with the very examples that the image finders train on."""

from collections.abc import Iterable
from pathlib import Path

import keras
import numpy as np
from scipy import ndimage

from lenslib.finders.views import GRIDS, Seen
from lenslib.models import transformers
from lenslib.models.training import load_model, predict
from lenslib.pipeline.finder_examples import Examples
from lenslib.pipeline.finder_refinement import Refinement
from lenslib.pipeline.finder_training import Course, Feeding, train_on_examples
from lenslib.stamps import instance_normalise
from lenslib.surveys import DES, KIDS

NOISE_IN_M15_UNITS = 0.235  # of a KiDS cutout on the finder's grid, per pixel of the coadd


def _argus_inputs(seen: Seen) -> np.ndarray:
    margin = (seen.planes.shape[-1] - DES.size) // 2
    return instance_normalise(np.moveaxis(seen.planes[..., margin:-margin, margin:-margin], 1, -1))


def _m15_inputs(seen: Seen) -> np.ndarray:
    grid = GRIDS["arcs"]
    places = np.indices((KIDS.size, grid.size), float)
    places[0] = (places[0] - KIDS.size // 2) * KIDS.pixel_scale / grid.pixel_scale + grid.size // 2
    zoom = ndimage.map_coordinates(np.eye(grid.size, dtype=np.float32), places, order=1)
    planes = seen.planes[:, [grid.bands.index(band) for band in transformers.ENCODERS["M15"].bands]]
    return np.moveaxis((NOISE_IN_M15_UNITS * zoom @ planes @ zoom.T).clip(-100, 100), 1, -1)


def _is_lens(labels: np.ndarray) -> np.ndarray:
    return labels[:, 0]


FEEDINGS = {
    "quads": Feeding(_argus_inputs, _is_lens, "sparse_categorical_crossentropy"),
    "arcs": Feeding(_m15_inputs, _is_lens, "binary_crossentropy"),
}
RATES = {"quads": 7e-4, "arcs": 2e-4}  # Adam's highest


def _course(kind: str, count: int, seed: int) -> Course:
    return Course(count, seed, "Adam", RATES[kind], batch_size=64)


def _thawed(model: keras.Model) -> keras.Model:
    """With every layer trainable, also those of Argus's frozen components."""
    model.trainable = True
    for layer in getattr(model, "layers", ()):
        _thawed(layer)
    return model


def rival(folder: Path, start: Path, sets: tuple[Examples, Examples], count: int, seed: int) -> None:
    """A stage: every layer of the trained network in `start`, with hard negatives of its own."""
    kind = sets[0].kind
    train_on_examples(folder, lambda: _thawed(load_model(start)), FEEDINGS[kind], sets, _course(kind, count, seed))


def refined_rival(folder: Path, refinement: Refinement, count: int, seed: int) -> None:
    """A stage: the arcs finder's second training, for M15."""
    refinement.train(folder, FEEDINGS["arcs"], _course("arcs", count, seed))


def rival_scores(folder: Path, kind: str, batches: Iterable[Seen]) -> np.ndarray:
    model = load_model(folder)
    return np.concatenate(
        [predict(model, FEEDINGS[kind].inputs(seen), 64).reshape(len(seen.planes), -1)[:, -1] for seen in batches]
    )
