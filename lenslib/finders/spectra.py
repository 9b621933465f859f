"""Scoring spectra: the matched filter proposes redshifts, and the network judges each."""

import numpy as np
from scipy.special import expit

from lenslib.containers import Spectra
from lenslib.finders.line_features import Proposals, propose
from lenslib.finders.stored import Finder


def best_proposals(found: Proposals, logits: np.ndarray, count: int) -> dict[str, np.ndarray]:
    """`score`, `z_source` and `snr` of each of `count` spectra. Without a proposal they are 0, NaN and NaN."""
    order = np.argsort(-logits, kind="stable")
    rows, first = np.unique(found.rows[order], return_index=True)
    best = {"score": np.zeros(count), "z_source": np.full(count, np.nan), "snr": np.full(count, np.nan)}
    for column, values in zip(best.values(), (expit(logits.astype(float)), found.z, found.snr), strict=True):
        column[rows] = values[order[first]]
    return best


def spectrum_scores(finder: Finder, spectra: Spectra) -> dict[str, np.ndarray]:
    """`best_proposals` of spectra in memory, behind the redshifts in their metadata."""
    estimated = np.broadcast_to(np.asarray(spectra.meta.columns.get("noise", "")) == "estimated", len(spectra))
    found = propose(spectra.flux, spectra.ivar, np.asarray(spectra.meta["z"], float), estimated)
    return best_proposals(found, finder.logits("judge", found.features())[:, 0], len(spectra))
