"""The trained quad models and their scores, taken from the cache or made on first use."""

from dataclasses import dataclass, replace
from pathlib import Path

import keras
import numpy as np
from astropy.table import Table

from lenslib.analysis import metrics
from lenslib.cache import cached_folder, cached_table
from lenslib.containers import Cutouts
from lenslib.models.quad_classifiers import Design
from lenslib.models.training import load_model, predict
from lenslib.pipeline import quad_training
from lenslib.pipeline.quad_samples import QuadSamples
from lenslib.pipeline.quad_training import Task
from lenslib.profiles import QuadsSizes
from lenslib.stamps import instance_normalise

ARGUS_CLASSIFIERS = ("AttnNet", "NaiveNetV2", "NaiveNetV2-polar")
# Argus's four VAEs: what each learns to draw, and the VAE whose reconstruction it is given.
ARGUS_VAES = {
    "VAE_LQ": (Task("images", "quads"), None),
    "VAE_G": (Task("images", "contaminants"), None),
    "VAE_Q": (Task("quasar", "quads"), "VAE_LQ"),
    "VAE_D": (Task("deflector", "quads"), "VAE_G"),
}


def apply_model(model: keras.Model, images: np.ndarray) -> np.ndarray:
    """A model's output for cutouts in any flux unit, which it reads from disk a few at a time."""
    starts = range(0, len(images), 4096)
    return np.concatenate([predict(model, instance_normalise(images[start : start + 4096]), 64) for start in starts])


def quad_scores(folder: Path, sets: dict[str, np.ndarray]) -> Table:
    """`set` and `score` for every cutout of the named stacks, and the model's `parameters`."""
    model = load_model(folder)
    scores = [apply_model(model, images).reshape(len(images), -1)[:, -1] for images in sets.values()]
    names = np.repeat(list(sets), [len(part) for part in scores])
    return Table({"set": names, "score": np.concatenate(scores)}, meta={"parameters": model.count_params()})


def score_sets(folder: Path, sets: dict[str, Cutouts]) -> tuple[dict[str, np.ndarray], int]:
    """A trained model's scores on each set, and its number of parameters."""
    table = cached_table(quad_scores, folder, {name: cutouts.images for name, cutouts in sets.items()})
    return {name: np.asarray(table["score"][table["set"] == name]) for name in sets}, table.meta["parameters"]


def auroc_by_set(sets: dict[str, Cutouts], scores: dict[str, np.ndarray]) -> dict[str, metrics.Estimate]:
    """AUROC on each set. The intervals resample real objects with all their copies."""
    return {
        name: metrics.bootstrap(
            metrics.auroc, cutouts.meta["is_quad"], scores[name], groups=cutouts.meta["object"], draws=200
        )
        for name, cutouts in sets.items()
    }


@dataclass(frozen=True)
class QuadModels:
    """Each method gives the folder of a trained model, for `models.training.load_model`."""

    samples: QuadSamples
    sizes: QuadsSizes

    @property
    def design(self) -> Design:
        return Design(width=self.sizes.width, depth=self.sizes.depth)

    def component(self, name: str) -> Path:
        """A classifier that has seen the first half of the training set only."""
        arguments = self.samples, name, self.design, self.sizes.classifier, self.samples.seed
        return cached_folder(quad_training.quad_network, *arguments)

    def classifier(self, name: str) -> Path:
        """The same after its refit on all training and validation data."""
        if not self.sizes.refit_examples:
            return self.component(name)
        effort = replace(self.sizes.classifier, rounds=1, examples=self.sizes.refit_examples, monitored=32)
        return cached_folder(quad_training.refit, self.samples, self.component(name), effort)

    def _vae(self, name: str, task: Task, latent: int, below: Path | None = None) -> Path:
        arguments = self.samples, name, task, latent, self.design, self.sizes.autoencoder, below
        return cached_folder(quad_training.autoencoder, *arguments)

    def wide_vae(self, bands: str) -> Path:
        """A VAE of both classes in the given bands, with the wide latent space of Fig. 7D."""
        return self._vae(f"VAE_{bands}", Task("images", bands=bands), self.sizes.wide_latent)

    def argus_vae(self, name: str) -> Path:
        task, below = ARGUS_VAES[name]
        return self._vae(name, task, self.sizes.latent, self.argus_vae(below) if below else None)

    def argus(self) -> Path:
        classifiers = [self.component(name) for name in ARGUS_CLASSIFIERS]
        stacked = [self.argus_vae(name) for name, (_, below) in ARGUS_VAES.items() if below]
        return cached_folder(quad_training.blend, self.samples, classifiers, stacked, self.sizes.blend)
