"""Scoring spectra: the matched filter proposes redshifts, and the network judges each."""

import numpy as np
from scipy.special import expit

from lenslib.columns import Columns
from lenslib.containers import Spectra
from lenslib.finders.line_features import Proposals, propose
from lenslib.finders.stored import Finder


def best_proposals(found: Proposals, logits: np.ndarray) -> Columns:
    """Each spectrum's `score`, `z_source`, `snr`, and the number of that `proposal`. With none: 0, NaN, NaN and -1."""
    order, count = np.argsort(-logits, kind="stable"), len(found.scatter)
    rows, first = np.unique(found.rows[order], return_index=True)
    best = np.full(count, -1)
    best[rows] = order[first]
    columns = {"score": (expit(logits.astype(float)), 0), "z_source": (found.z, np.nan), "snr": (found.snr, np.nan)}
    return {name: np.r_[values, none][best] for name, (values, none) in columns.items()} | {"proposal": best}


def judged(finder: Finder, found: Proposals) -> Columns:
    return best_proposals(found, finder.logits("judge", found.features())[:, 0])


def proposals_of(spectra: Spectra) -> Proposals:
    """Behind the redshifts in their metadata."""
    estimated = np.broadcast_to(np.asarray(spectra.meta.columns.get("noise", "")) == "estimated", len(spectra))
    return propose(spectra.flux, spectra.ivar, np.asarray(spectra.meta["z"], float), estimated)


def spectrum_scores(finder: Finder, spectra: Spectra) -> Columns:
    """`best_proposals` of spectra in memory."""
    return judged(finder, proposals_of(spectra))
