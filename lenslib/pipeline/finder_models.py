"""The finders that the notebooks train, taken from the cache or made on first use, in the form that a search loads."""

import functools
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import logit

from lenslib.cache import atomic, cached_folder
from lenslib.finders.cascade import seen_scores
from lenslib.finders.spectra import best_proposals
from lenslib.finders.stored import NETWORKS, SHIPPED, Finder, load_finder, write_card
from lenslib.finders.views import Seen
from lenslib.io.samples import sample_files
from lenslib.models.finders import export, image_networks, line_judge
from lenslib.models.training import load_model, predict
from lenslib.pipeline.finder_examples import Examples
from lenslib.pipeline.finder_refinement import Refinement, refined
from lenslib.pipeline.finder_training import Course, image_finder
from lenslib.pipeline.line_training import WideSurvey, line_finder, load_proposals, timed, write_proposals
from lenslib.pipeline.two_phase import Split
from lenslib.profiles import FinderSizes

# The share of the validation set's negatives, which are mostly hard ones, that reach a score of 0.5.
FALSE_RATES = {"quads": 0.01, "spectra": 0.005, "arcs": 0.03}
LINE_BATCH_SIZE = 1024


def observed(examples: Examples, count: int | None = None) -> Iterator[tuple[Seen, np.ndarray]]:
    """The first `count` scenes with their labels, in batches, and always observed alike."""
    rows, rng = np.arange(len(examples.kinds))[:count], np.random.default_rng(2)
    return (examples.observe(part, rng) for part in np.array_split(rows, -(-len(rows) // 64)))


def scene_scores(finder: Finder, examples: Examples, *gates: tuple[float, float]) -> tuple[np.ndarray, np.ndarray]:
    """Labels and scores, each (n, outputs), of a set of scenes."""
    parts = [(labels, seen_scores(finder, seen, *gates)) for seen, labels in observed(examples)]
    labels, scores = map(np.concatenate, zip(*parts, strict=True))
    return labels, scores


def _offset(negatives: np.ndarray, kind: str) -> float:
    return round(float(logit(np.quantile(negatives, 1 - FALSE_RATES[kind]).clip(1e-6, 1 - 1e-6))), 3)


def _packed_images(folder: Path, trained: Path, validation: Examples, facts: dict[str, Any]) -> None:
    kind, model = validation.kind, image_networks(validation.kind, "float32")
    model.set_weights(load_model(trained).get_weights())
    export(model, folder, NETWORKS[kind])
    write_card(folder, kind, [0.0] * validation.labels.shape[1])
    labels, scores = scene_scores(load_finder(kind, folder), validation)
    offsets = [_offset(score[label == 0], kind) for label, score in zip(labels.T, scores.T, strict=True)]
    write_card(folder, kind, offsets, validation_false_rate=FALSE_RATES[kind], **facts)


def proposal_scores(trained: Path, proposals: Path, without: str = "") -> tuple[np.ndarray, np.ndarray]:
    """Each mock's [OII] flux, and its score from a network that has no offset yet."""
    found, _, oii_flux = load_proposals(proposals)
    return oii_flux, best_proposals(found, predict(line_judge(load_model(trained)), found.features(without), 4096))[
        "score"
    ]


def _packed_lines(folder: Path, trained: Path, validation: Path, facts: dict[str, Any]) -> None:
    export(line_judge(load_model(trained)), folder, NETWORKS["spectra"])
    oii_flux, scores = proposal_scores(trained, validation)
    write_card(
        folder,
        "spectra",
        [_offset(scores[oii_flux == 0], "spectra")],
        validation_false_rate=FALSE_RATES["spectra"],
        **facts,
    )


@dataclass(frozen=True)
class ImageFinders:
    kind: str
    sizes: FinderSizes
    seed: int

    @functools.cached_property
    def sets(self) -> tuple[Examples, Examples]:
        """For training and for validation."""
        training = Examples.open(self.kind, "training", self.sizes.scenes, self.seed)
        return training, Examples.open(self.kind, "validation", self.sizes.validation, self.seed)

    def trained(self) -> Path:
        return cached_folder(image_finder, self.sets, Course(self.sizes.examples, self.seed))

    def refinement(self, first: Path) -> Refinement:
        """The examples of the arcs finder's second training, for the network that `first` holds."""
        return Refinement.open(self.sets[0], first, self.sizes.refinement // 8, self.seed)

    def refined(self) -> Path:
        return cached_folder(refined, self.refinement(self.trained()), self.sizes.refinement, self.seed)

    def ablations(self) -> dict[str, Path]:
        """Short trainings, each without one ingredient of the first."""
        (examples, validation), course = self.sets, Course(self.sizes.ablation_examples, self.seed)
        variants = {
            "everything": (examples, course),
            "Adam for Muon": (examples, replace(course, optimiser="Adam")),
            "no mining": (examples, replace(course, mining=False)),
            "one survey's depth and bands, no real sky": (replace(examples, wide=False, samples=[]), course),
        }
        return {
            name: cached_folder(image_finder, (each, validation), steps)
            for name, (each, steps) in variants.items()
            if course.examples
        }

    def finder(self, trained: Path) -> Finder:
        facts = {
            "seed": self.seed,
            "scenes": self.sizes.scenes,
            "examples": self.sizes.examples,
            "real_data": bool(self.sets[0].samples),
        }
        return load_finder(self.kind, cached_folder(_packed_images, trained, self.sets[1], facts))


@dataclass(frozen=True)
class LineFinders:
    sizes: FinderSizes
    seed: int

    @functools.cached_property
    def split(self) -> Split:
        return Split(
            WideSurvey(1_000_000, min(20_000, self.sizes.scenes), self.seed, sample_files("desi_quasarnp")), self.seed
        )

    @functools.cached_property
    def sets(self) -> list[Path]:
        """The filter's proposals in the training and the validation mocks."""
        counts = {"training": self.sizes.scenes, "validation": self.sizes.validation}
        return [cached_folder(timed, write_proposals, self.split, role, count) for role, count in counts.items()]

    def trained(self, examples: int | None = None, without: str = "") -> Path:
        course = Course(examples or self.sizes.examples, self.seed, batch_size=LINE_BATCH_SIZE)
        return cached_folder(line_finder, self.sets, course, without)

    def finder(self) -> Finder:
        facts = {
            "seed": self.seed,
            "mocks": self.sizes.scenes,
            "examples": self.sizes.examples,
            "real_data": bool(sample_files("desi_quasarnp")),
        }
        return load_finder("spectra", cached_folder(_packed_lines, self.trained(), self.sets[1], facts))


def with_shipped(finder: Finder, ship: bool) -> dict[str, Finder]:
    """The finder by name, beside the shipped one if that differs. With `ship`, it first becomes the shipped one."""
    for file in finder.folder.iterdir() if ship else ():
        with atomic(SHIPPED / finder.kind / file.name) as scratch:
            shutil.copyfile(file, scratch)
    shipped = load_finder(finder.kind)
    return (
        {"finder": shipped}
        if shipped.digest == finder.digest
        else {"shipped finder": shipped, "finder trained here": finder}
    )
