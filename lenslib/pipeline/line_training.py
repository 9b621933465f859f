"""Training the spectra finder. Functions that take a folder first are stages for `cache.cached_folder`."""

import functools
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras
import numpy as np

from lenslib.columns import Columns, joined
from lenslib.containers import Spectra
from lenslib.finders.line_features import Proposals, propose
from lenslib.io.spectra import read_spectra
from lenslib.models.finders import MEMBERS, line_network
from lenslib.models.training import Batch
from lenslib.pipeline.finder_training import Course, follow
from lenslib.pipeline.quasar_survey import BLOCK_SIZE, SimulatedSurvey
from lenslib.pipeline.two_phase import Split
from lenslib.simulate.wide_spectra import wide_quasars, wide_sources

BLANK_FIBRES = {"training": [0, 10, 17], "test": [2, 14, 18]}  # rows of the deep coadd in desi_quasarnp
LENS_FRACTION = 0.5
SAME_REDSHIFT = 0.0012


def blank_sky(files: list[Path], role: str) -> Spectra | None:
    return read_spectra(files)[BLANK_FIBRES[role]] if files else None


@dataclass(frozen=True)
class WideSurvey(SimulatedSurvey):
    """What the finder, and the paper's network for comparison, train on. `sky` is desi_quasarnp's files, if any."""

    sky: list[Path]

    @functools.cached_property
    def _fibres(self) -> Spectra | None:
        return blank_sky(self.sky, "training")

    def block(self, number: int) -> Spectra:
        return wide_quasars(BLOCK_SIZE, np.random.default_rng([self.seed, 41, number]), self._fibres, f"qso-{number}")

    def sources(self) -> Spectra:
        return wide_sources(self.elgs, np.random.default_rng([self.seed, 42]))


def timed(folder: Path, stage: Callable[..., None], *arguments: Any) -> None:
    """Another stage, with its processor time kept as `finder_training.follow` keeps it."""
    start = time.process_time()
    stage(folder, *arguments)
    (folder / "seconds-all.txt").write_text(str(time.process_time() - start))


def write_proposals(folder: Path, split: Split, role: str, count: int) -> None:
    """The filter's proposals in `count` mocks, each marked `is_true` or not, and each mock's `oii_flux`."""
    parts: list[Columns] = []
    fluxes: list[float] = []
    for mocks in split.mock_blocks(1, role, count, LENS_FRACTION):
        meta = {name: np.asarray(mocks.meta[name]) for name in mocks.meta.colnames}
        found = propose(mocks.flux, mocks.ivar, meta["z_given"], meta["noise"] == "estimated")
        is_true = np.abs(found.z - meta["source_z"][found.rows]) < SAME_REDSHIFT
        groups = {name: values.astype(np.float32) for name, values in found.groups.items()}
        parts.append({"rows": found.rows + len(fluxes), "z": found.z, "snr": found.snr, "is_true": is_true} | groups)
        fluxes += np.nan_to_num(meta["oii_flux"]).tolist()
    columns: dict[str, Any] = joined(parts)
    np.savez(folder / "proposals.npz", **columns, oii_flux=fluxes)


def load_proposals(folder: Path) -> tuple[Proposals, np.ndarray, np.ndarray]:
    """The proposals, which of them are true, and the [OII] flux of each spectrum."""
    with np.load(folder / "proposals.npz") as stored:
        columns = dict(stored)
    rows, z, snr, is_true, oii_flux = map(columns.pop, ("rows", "z", "snr", "is_true", "oii_flux"))
    return Proposals(rows, z, snr, columns, np.ones(len(oii_flux))), is_true, oii_flux


def line_finder(folder: Path, sets: list[Path], course: Course, without: str) -> None:
    """The network on the training and validation `sets`, blind to the group of features named `without`."""
    (inputs, labels), validation = (
        (found.features(without), np.tile(is_true[:, None].astype(np.float32), MEMBERS))
        for found, is_true, _ in map(load_proposals, sets)
    )

    def batches(_: int, rng: np.random.Generator) -> Iterator[Batch]:
        for rows in rng.integers(len(inputs), size=(course.steps, course.batch_size)):
            yield inputs[rows], labels[rows]

    monitored, loss = (validation[0][:4096], validation[1][:4096]), keras.losses.BinaryCrossentropy(from_logits=True)
    follow(folder, lambda: line_network(inputs.shape[1]), batches, monitored, course, loss)
