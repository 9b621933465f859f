"""What an inspector finds among flagged objects, reweighted from an enriched mock survey to the real rarity."""

from typing import NamedTuple

import numpy as np
from astropy.table import Table

from lenslib.analysis.metrics import Estimate, fraction
from lenslib.io.grades import UNGRADED

THRESHOLD = 0.8


class Tally(NamedTuple):
    """`true` and `false` count the flagged as they are; `flagged` and `precision` are reweighted."""

    true: int
    false: int
    flagged: Estimate
    precision: Estimate
    recall: Estimate
    false_rate: Estimate


def is_confirmed(objects: Table, grades: tuple[int, ...] = (1, 2)) -> np.ndarray:
    return np.isin(objects["grade"], grades)


def tally(objects: Table, flagged: np.ndarray, grades: tuple[int, ...] = (1, 2)) -> Tally:
    """`objects` has `grade`, and a `weight` that is below 1 for planted lenses. Those of `grades` count as true.

    Precision is among the graded; in the false-positive rate the ungraded count as no lenses, as nearly all are.
    """
    weight, true = np.asarray(objects["weight"]), is_confirmed(objects, grades)
    judged = flagged & np.asarray(objects["grade"] != UNGRADED)
    share = np.array(fraction(true[judged]))
    true_weight, false_weight = (weight[rows].mean() if rows.any() else 1.0 for rows in (true, judged & ~true))
    precision = true_weight * share / (true_weight * share + false_weight * (1 - share))
    common = weight == 1
    planted = weight[flagged & ~common].sum()
    rate = (planted + common.sum() * np.array(fraction(flagged[common]))) / max(weight.sum(), 1e-300)
    counts = int(np.sum(judged & true)), int(np.sum(flagged & ~is_confirmed(objects)))
    return Tally(
        *counts,
        Estimate(*rate),
        Estimate(*precision),
        fraction(flagged[true]),
        fraction(flagged[~is_confirmed(objects)]),
    )
