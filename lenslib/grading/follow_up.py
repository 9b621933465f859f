"""How many lenses to expect down a ranked list, and so how far to go."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, logit, softmax

from lenslib.analysis.metrics import Estimate
from lenslib.errors import BadFile, LenslibError
from lenslib.grading.candidates import Ranked, key_of, read_candidates
from lenslib.grading.consensus import consensus
from lenslib.searching.search import Name

LOGITS = np.linspace(-16, 16, 161)  # scores are rounded to these
# The chance of a lens is expit(slope * (logit - middle)). The prior of the slope is log-normal about 1.
SLOPES, MIDDLES, SLOPE_SPREAD = np.geomspace(0.2, 5, 25), np.linspace(-20, 60, 641), 0.5
DRAWS = 1000
LABELS = {"lens": 1, "no lens": 0}


@dataclass(frozen=True)
class Forecast:
    """For each object, best first: its place in LOGITS, and 1 or 0 if graded as a lens or none, else NaN.

    `chances` (DRAWS, LOGITS) are draws from the posterior.
    """

    levels: np.ndarray
    labels: np.ndarray
    chances: np.ndarray

    def lenses(self, top: int) -> Estimate:
        """How many of the best `top` are lenses, with a 95% interval. The graded count as their grades say."""
        levels, labels = self.levels[:top], self.labels[:top]
        counts = np.bincount(levels[np.isnan(labels)], minlength=len(LOGITS))
        drawn = np.nansum(labels) + np.random.default_rng(0).binomial(counts, self.chances).sum(axis=1)
        return Estimate(float(self.expected()[:top][-1]), *np.quantile(drawn, [0.025, 0.975], method="inverted_cdf"))

    def expected(self) -> np.ndarray:
        """The mean number of lenses down to each rank."""
        return np.cumsum(np.where(np.isnan(self.labels), self.chances.mean(axis=0)[self.levels], self.labels))

    def table(self, tops: Sequence[int]) -> pd.DataFrame:
        """`lenses` and `purity` in the best N, for each N."""
        found = {top: self.lenses(top) for top in sorted({int(np.clip(top, 1, len(self.levels))) for top in tops})}
        rows = [(top, lenses, Estimate(*np.divide(lenses, top).tolist())) for top, lenses in found.items()]
        return pd.DataFrame(rows, columns=["top", "lenses", "purity"])

    def top_for_hours(self, hours: float, seconds_each: float = 5) -> int:
        """How far down so much more inspection reaches. What is graded already costs nothing."""
        if hours < 0 or seconds_each <= 0:
            raise LenslibError("hours and seconds_each must be positive")
        return int(np.searchsorted(np.cumsum(np.isnan(self.labels)), 3600 * hours / seconds_each, "right"))

    def top_for_targets(self, targets: int) -> int | None:
        """How far down to inspect for so many lenses to observe. None if the list is not expected to hold them."""
        top = int(np.searchsorted(self.expected(), targets)) + 1
        return top if top <= len(self.levels) else None


def forecast_from(scores: np.ndarray, labels: np.ndarray, rarity: float, doubt: float = 2) -> Forecast:
    """From scores, best first, and `labels` as in `Forecast`. See `forecast`."""
    if not 0 < rarity < 1 or doubt <= 1:
        raise LenslibError("rarity is the share of lenses, between 0 and 1, and doubt a factor above 1")
    levels = np.rint(np.interp(logit(scores), LOGITS, np.arange(len(LOGITS)))).astype(int)
    everything, lenses, others = (
        np.bincount(levels[rows], minlength=len(LOGITS)) for rows in (slice(None), labels == 1, labels == 0)
    )
    margins = SLOPES[:, None, None] * (LOGITS - MIDDLES[:, None])
    chances = expit(margins)
    log_share = np.log(chances @ everything / len(scores))
    evenness = np.log(np.abs(np.gradient(log_share, axis=1)) + 1e-300)  # the prior is on the share, not on the middle
    prior = evenness - ((log_share - np.log(rarity)) / np.log(doubt)) ** 2 / 2
    prior -= (np.log(SLOPES)[:, None] / SLOPE_SPREAD) ** 2 / 2
    likelihood = -np.logaddexp(0, -margins) @ lenses - np.logaddexp(0, margins) @ others
    drawn = np.random.default_rng(0).choice(prior.size, DRAWS, p=softmax((prior + likelihood).ravel()))
    return Forecast(levels, labels, chances.reshape(-1, len(LOGITS))[drawn])


def forecast(ranked: Ranked, rarity: float, grades: Name | None = None, *, doubt: float = 2) -> Forecast:
    """What a whole ranked table holds, if about a share `rarity` of its objects are lenses.

    The chance of a lens is taken to be logistic in the logit of the score. The rarity, uncertain by a factor `doubt`,
    fixes how many there are in all; a folder of `grades` corrects that, and how steeply the chance rises.
    """
    candidates = read_candidates(ranked)
    known = np.full(len(candidates), np.nan)
    if grades is not None:
        verdicts = consensus(grades)
        labels = {key_of(row): LABELS.get(row["status"], np.nan) for row in verdicts.to_dict("records")}
        named = candidates[candidates["id"].isin(verdicts["id"])]
        known[named.index] = [labels.get(key_of(row), np.nan) for row in named.to_dict("records")]
        if np.isnan(known).all():
            raise BadFile(Path(grades), "holds no grade of any object in this table")
    return forecast_from(candidates["score"].to_numpy(), known, rarity, doubt)
