"""The papers' best networks, trained on further with the very examples that the image finders train on."""

from collections.abc import Callable, Iterable
from pathlib import Path

import keras
import numpy as np
from scipy import ndimage

from lenslib.finders.views import GRIDS, Seen
from lenslib.models import transformers
from lenslib.models.training import load_model, predict
from lenslib.pipeline.finder_examples import Examples
from lenslib.pipeline.finder_training import Course, train_on_examples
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


# For each search: the network's input, its loss, and Adam's highest rate.
RIVALS: dict[str, tuple[Callable[[Seen], np.ndarray], str, float]] = {
    "quads": (_argus_inputs, "sparse_categorical_crossentropy", 7e-4),
    "arcs": (_m15_inputs, "binary_crossentropy", 2e-4),
}


def _thawed(model: keras.Model) -> keras.Model:
    """With every layer trainable, also those of Argus's frozen components."""
    model.trainable = True
    for layer in getattr(model, "layers", ()):
        _thawed(layer)
    return model


def rival(folder: Path, start: Path, sets: tuple[Examples, Examples], count: int, seed: int) -> None:
    """A stage: every layer of the trained network in `start`, with hard negatives of its own."""
    inputs, loss, rate = RIVALS[sets[0].kind]

    course = Course(count, seed, "Adam", rate, batch_size=64)
    train_on_examples(
        folder, lambda: _thawed(load_model(start)), inputs, lambda labels: labels[:, 0], -1, sets, course, loss
    )


def rival_scores(folder: Path, kind: str, batches: Iterable[Seen]) -> np.ndarray:
    model = load_model(folder)
    return np.concatenate(
        [predict(model, RIVALS[kind][0](seen), 64).reshape(len(seen.planes), -1)[:, -1] for seen in batches]
    )
