"""Training the networks of each phase. Every function here is a stage for `cache.cached_folder`."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from scipy.ndimage import uniform_filter1d

from lenslib.containers import Spectra
from lenslib.lines import OII_CENTRE
from lenslib.models.mcarthur import WINDOW, network_input, spectrum_network, window_network
from lenslib.models.training import Batch, Schedule, load_model, train
from lenslib.pipeline.two_phase import LENS_FRACTION, Split
from lenslib.profiles import Effort
from lenslib.simulate.line_profiles import nearest_pixel
from lenslib.simulate.mock_lenses import make_lenses
from lenslib.surveys import DESI_WAVE

Examples = Callable[[Spectra, Spectra, np.random.Generator], Batch]


def labelled_spectra(hosts: Spectra, sources: Spectra, rng: np.random.Generator) -> Batch:
    mocks = make_lenses(hosts, sources, LENS_FRACTION, rng)
    return network_input(mocks), np.asarray(mocks.meta["is_lens"], np.float32)


def lenses_with_redshifts(hosts: Spectra, sources: Spectra, rng: np.random.Generator) -> Batch:
    mocks = make_lenses(hosts, sources, 1, rng)
    lenses = mocks[mocks.meta["is_lens"]]
    return network_input(lenses), np.asarray(lenses.meta["source_z"], np.float32)


def labelled_windows(hosts: Spectra, sources: Spectra, rng: np.random.Generator) -> Batch:
    """A positive on each mock's [OII]. Negatives from the bare host: there, on its sharpest peak, and anywhere."""

    def windows(flux: np.ndarray, centres: np.ndarray) -> np.ndarray:
        starts = (centres - WINDOW // 2 + rng.integers(-32, 33, len(centres))).clip(0, DESI_WAVE.size - WINDOW)
        return np.take_along_axis(flux, starts[:, None] + np.arange(WINDOW), axis=1)

    mocks = make_lenses(hosts, sources, 1, rng)
    lensed = np.asarray(mocks.meta["is_lens"])
    doublets = nearest_pixel(OII_CENTRE * (1 + np.asarray(mocks.meta["source_z"])[lensed]))
    bare = network_input(hosts)
    peaks = ((uniform_filter1d(bare, 9) - uniform_filter1d(bare, 61)) * np.sqrt(hosts.ivar)).argmax(axis=1)
    anywhere = rng.integers(DESI_WAVE.size, size=len(hosts))
    negatives = [windows(bare[lensed], doublets), windows(bare, peaks), windows(bare, anywhere)]
    flux = np.concatenate([windows(network_input(mocks[lensed]), doublets), *negatives])
    return flux, (np.arange(len(flux)) < lensed.sum()).astype(np.float32)


def _fit(
    folder: Path, build: Callable, examples: Examples, loss: str, split: Split, phase: int, effort: Effort
) -> None:
    def shuffled_batches(rng: np.random.Generator) -> Iterator[Batch]:
        waiting: list[Batch] = []
        for hosts in split.training_hosts(phase, rng):
            waiting.append(examples(hosts, split.sources("training"), rng))
            inputs, targets = map(np.concatenate, zip(*waiting, strict=True))
            order = rng.permutation(len(inputs))
            *whole, rest = np.split(order, range(effort.batch_size, len(order) + 1, effort.batch_size))
            yield from ((inputs[rows], targets[rows]) for rows in whole)
            waiting = [(inputs[rest], targets[rest])]

    hosts = split.mocks(phase, "validation", effort.monitored, fraction=0)
    train(
        folder,
        build,
        lambda _, rng: itertools.islice(shuffled_batches(rng), -(-effort.examples // effort.batch_size)),
        examples(hosts, split.sources("validation"), np.random.default_rng([split.seed, 5, phase])),
        loss=loss,
        schedule=Schedule(effort.rounds, decay=effort.decay, decay_steps=effort.decay_steps),
        seed=10 * split.seed + phase,
    )


def warm_start(folder: Path, split: Split, phase: int, effort: Effort) -> None:
    """Our addition: teach the convolutions the doublet on short windows, which cost far less than spectra."""
    build = partial(window_network, f"warm_start_{phase}")
    _fit(folder, build, labelled_windows, "binary_crossentropy", split, phase, effort)


def classifier(folder: Path, split: Split, phase: int, effort: Effort, start: Path | None) -> None:
    build = partial(spectrum_network, f"classifier_{phase}", "sigmoid", start and load_model(start))
    _fit(folder, build, labelled_spectra, "binary_crossentropy", split, phase, effort)


def regressor(folder: Path, split: Split, phase: int, effort: Effort, start: Path | None) -> None:
    build = partial(spectrum_network, f"regressor_{phase}", None, start and load_model(start))
    _fit(folder, build, lenses_with_redshifts, "mean_squared_error", split, phase, effort)
