"""The trained transformers and their scores, taken from the cache or made on first use."""

import functools
import zlib
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from astropy.table import Table, vstack

from lenslib.analysis.inspection import is_confirmed
from lenslib.cache import cached_folder, cached_table
from lenslib.containers import Cutouts
from lenslib.models.transformers import ADAPTATIONS, ENCODERS, Encoder
from lenslib.pipeline import arc_training
from lenslib.pipeline.augmentation import Recipe
from lenslib.pipeline.challenge import Challenge
from lenslib.pipeline.kids_survey import KidsSurvey, looked_up
from lenslib.profiles import ArcsSizes
from lenslib.surveys import KIDS

TILES_AT_ONCE = 10  # scored into one cache entry, so that a long search resumes


def _fine_tuning_pool(folder: Path, encoder: Encoder, lenses: np.ndarray, negatives: np.ndarray) -> None:
    np.save(folder / "lenses.npy", encoder.inputs(lenses, KIDS.bands))
    np.save(folder / "negatives.npy", encoder.inputs(negatives, KIDS.bands))


@dataclass(frozen=True)
class ArcModels:
    """Networks go by their names in `models.transformers`. With a recipe they are fine-tuned on the survey."""

    survey: KidsSurvey
    sizes: ArcsSizes
    seed: int
    _pools: dict[str, Path] = field(default_factory=dict)
    _targets: dict[str, Table] = field(default_factory=dict)

    def encoder(self, name: str) -> Encoder:
        return replace((ENCODERS | ADAPTATIONS)[name], width=self.sizes.width)

    def challenge(self, name: str = "M15") -> Challenge:
        return Challenge(self.sizes.challenge, self.seed, self.encoder(name).pictures)

    def pretrained(self, name: str) -> Path:
        """M15 and M21 differ only in their seeds. M15-authors shares M15's seed and warm start."""
        twin = self.encoder(name.removesuffix("-authors"))
        seed = zlib.crc32(f"{self.seed} {twin.name}".encode()) % 10**8
        sets, start = [self.challenge(name).folder(role) for role in ("training", "validation")], None
        if self.sizes.warm_start.rounds:
            start = cached_folder(arc_training.warm_start, twin, sets, self.sizes.warm_start, seed)
        return cached_folder(arc_training.pretrained, self.encoder(name), sets, start, self.sizes.pretraining, seed)

    def folder(self, name: str, recipe: Recipe | None = None) -> Path:
        if recipe is None:
            return self.pretrained(name)
        if name not in self._pools:
            negatives = self.survey.cutouts(self.hard_negatives(name))
            self._pools[name] = cached_folder(_fine_tuning_pool, self.encoder(name), self.known_lenses[0], negatives)
        arguments = self.encoder(name), self.pretrained(name), self._pools[name], recipe, self.sizes.views
        return cached_folder(arc_training.fine_tuned, *arguments)

    @functools.cached_property
    def known_lenses(self) -> tuple[np.ndarray, str]:
        return self.survey.known_lenses(self.sizes.known_lenses, self.seed)

    @property
    def best_recipe(self) -> Recipe:
        """The paper's choice for its survey, whatever ours would have been."""
        return Recipe("RFT", self.seed)

    def scored(self, role: str, name: str, recipe: Recipe | None = None) -> Table:
        """The targets on one role's tiles with their `score`. Those without a whole cutout are left out."""
        tiles, folder = self.survey.tiles[role], self.folder(name, recipe)
        groups = (tiles[start : start + TILES_AT_ONCE] for start in range(0, len(tiles), TILES_AT_ONCE))
        scores = vstack([cached_table(arc_training.tile_scores, self.encoder(name), folder, group) for group in groups])
        if role not in self._targets:
            self._targets[role] = self.survey.targets(role)
        targets = self._targets[role].copy(copy_data=False)
        targets["score"] = looked_up(scores, targets["ID"], "score", np.nan)
        return targets[np.isfinite(targets["score"])]

    def hard_negatives(self, name: str) -> Table:
        """The highest-scoring objects that are not lenses, as many from each of the comparison tiles."""
        scored = self.scored("comparison", name)
        rejects = scored[~is_confirmed(scored)]
        rejects = rejects[np.argsort(-rejects["score"], kind="stable")]
        return vstack(
            [rejects[rejects["KIDS_TILE"] == tile.name][: self.sizes.mined] for tile in self.survey.tiles["comparison"]]
        )

    def challenge_scores(self, name: str) -> np.ndarray:
        arguments = self.encoder(name), self.pretrained(name), self.challenge(name).folder("test")
        return np.asarray(cached_table(arc_training.challenge_scores, *arguments)["score"])

    def scores(self, cutouts: Cutouts, name: str, recipe: Recipe | None = None) -> np.ndarray:
        return arc_training.apply_network(self.encoder(name), self.folder(name, recipe), cutouts)

    def out_of_fold_scores(self, stamps: Cutouts, augmentation: str) -> np.ndarray:
        """Scores of colour pictures from RIG-pictures, fine-tuned in folds on the other pictures."""
        name, recipe = "RIG-pictures", Recipe(augmentation, self.seed, test_share=0)
        arguments = self.encoder(name), self.pretrained(name), stamps, recipe, self.sizes.folds, self.sizes.views
        return np.asarray(cached_table(arc_training.out_of_fold_scores, *arguments)["score"])
