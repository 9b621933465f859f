"""The trained networks of both phases and their scores, taken from the cache or made on first use."""

import functools
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from astropy.table import Table, vstack

from lenslib.analysis.metrics import best_f1_threshold
from lenslib.cache import cached_folder, cached_table
from lenslib.containers import Spectra
from lenslib.models.mcarthur import network_input
from lenslib.models.training import load_model, predict
from lenslib.pipeline import quasar_training
from lenslib.pipeline.two_phase import LENS_FRACTION, PHASES, Split
from lenslib.profiles import SpectraSizes

_loaded = functools.cache(load_model)


def apply_network(folder: Path, spectra: Spectra) -> np.ndarray:
    """The output, (n,), of the network trained in `folder`."""
    return predict(_loaded(folder), network_input(spectra))


def mock_predictions(
    network: Path, split: Split, phase: int, role: str, count: int | None, fraction: float, variant: str
) -> Table:
    """The truth of `split.mock_blocks`, with the network's output as `prediction`."""
    parts = []
    for mocks in split.mock_blocks(phase, role, count, fraction, variant):
        part = mocks.meta["id", "z", "is_lens", "source_id", "source_z", "oii_flux"]
        part["source_id"] = np.where(part["is_lens"], part["source_id"], part["id"])
        part["median_flux"] = np.median(mocks.flux, axis=1)
        part["prediction"] = apply_network(network, mocks)
        parts.append(part)
    return vstack(parts)


@dataclass(frozen=True)
class Networks:
    split: Split
    sizes: SpectraSizes

    def warm_start(self, phase: int) -> Path | None:
        effort = self.sizes.warm_start
        return cached_folder(quasar_training.warm_start, self.split, phase, effort) if effort.rounds else None

    def classifier(self, phase: int) -> Path:
        return cached_folder(
            quasar_training.classifier, self.split, phase, self.sizes.classifier, self.warm_start(phase)
        )

    def regressor(self, phase: int) -> Path:
        return cached_folder(quasar_training.regressor, self.split, phase, self.sizes.regressor, self.warm_start(phase))

    def scores(self, phase: int, role: str, variant: str = "physical") -> Table:
        """The classifier on a role's mocks. `source_id` groups the rows that share an ELG."""
        count = self.sizes.test_quasars if role == "test" else self.sizes.evaluated
        return cached_table(
            mock_predictions, self.classifier(phase), self.split, phase, role, count, LENS_FRACTION, variant
        )

    def test_lenses(self) -> Spectra:
        """The mock lenses of both phases' test samples."""
        blocks = (block for phase in PHASES for block in self.split.mock_blocks(phase, "test", self.sizes.test_quasars))
        return Spectra.concatenate([block[block.meta["is_lens"]] for block in blocks])

    @functools.cached_property
    def threshold(self) -> float:
        """The score with the best F1 on the validation mocks of both phases."""
        validation = vstack([self.scores(phase, "validation") for phase in PHASES])
        return best_f1_threshold(validation["is_lens"], validation["prediction"])

    @functools.cached_property
    def _folders(self) -> dict[str, list[Path]]:
        return {kind: [getattr(self, kind)(phase) for phase in PHASES] for kind in ("classifier", "regressor")}

    def blind(self, kind: str, spectra: Spectra) -> np.ndarray:
        """The mean output of the "classifier" or "regressor" over the phases that never saw each quasar."""
        outputs = np.full((len(PHASES), len(spectra)), np.nan)
        for output, phase, folder in zip(outputs, PHASES, self._folders[kind], strict=True):
            unseen = self.split.may_score(phase, spectra.meta["id"])
            output[unseen] = apply_network(folder, spectra[unseen])
        return np.nanmean(outputs, axis=0)
