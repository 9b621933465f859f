"""Scores with 95% intervals."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.stats import binomtest, rankdata


class Estimate(NamedTuple):
    """A value and its 95% interval."""

    value: float
    low: float
    high: float

    def __format__(self, spec: str) -> str:
        return "{} ({} to {})".format(*(format(number, spec or ".4g") for number in self))

    def __str__(self) -> str:
        return format(self)


UNKNOWN = Estimate(np.nan, np.nan, np.nan)


def fraction(successes: np.ndarray) -> Estimate:
    """The share of True among independent trials, with Wilson's interval."""
    if not len(successes):
        return UNKNOWN
    test = binomtest(int(np.sum(successes)), len(successes))
    interval = test.proportion_ci(method="wilson")
    return Estimate(float(test.statistic), float(interval.low), float(interval.high))


def bootstrap(
    statistic: Callable[..., float], *columns: np.ndarray, groups: np.ndarray | None = None, draws: int = 400
) -> Estimate:
    """`statistic(*columns)` with a percentile interval. Rows that share a group are resampled together."""
    arrays = [np.asarray(column) for column in columns]
    if not len(arrays[0]):
        return UNKNOWN
    group_of = np.arange(len(arrays[0])) if groups is None else np.unique(np.asarray(groups), return_inverse=True)[1]
    count, rng = group_of.max() + 1, np.random.default_rng(0)
    values = []
    for _ in range(draws):
        copies = np.bincount(rng.integers(count, size=count), minlength=count)[group_of]
        values.append(statistic(*(np.repeat(array, copies, axis=0) for array in arrays)))
    known = np.array(values)[~np.isnan(values)]
    low, high = np.quantile(known, [0.025, 0.975], method="inverted_cdf") if len(known) else (np.nan, np.nan)
    return Estimate(float(statistic(*arrays)), float(low), float(high))


def folds(labels: np.ndarray, groups: np.ndarray, count: int, seed: int = 0) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each fold the rows to train on and the rows to score, with each group kept together."""
    from sklearn.model_selection import StratifiedGroupKFold  # takes a second to start

    return list(StratifiedGroupKFold(count, shuffle=True, random_state=seed).split(labels, labels, groups))


def grouped_fraction(successes: np.ndarray, groups: np.ndarray) -> Estimate:
    """A fraction whose trials share objects. Never narrower than Wilson's interval, so 100% is not called certain."""
    plain, grouped = fraction(successes), bootstrap(np.mean, successes, groups=groups)
    return Estimate(plain.value, min(plain.low, grouped.low), max(plain.high, grouped.high))


def auroc(labels: np.ndarray, scores: np.ndarray) -> float:
    """The chance that a positive outscores a negative, ties counting half. NaN if a class is absent."""
    labels = np.asarray(labels, bool)
    positives, negatives = int(labels.sum()), int((~labels).sum())
    if not positives or not negatives:
        return np.nan
    return float((rankdata(scores)[labels].sum() - positives * (positives + 1) / 2) / (positives * negatives))


def f1(labels: np.ndarray, flagged: np.ndarray) -> float:
    """2 TP / (2 TP + FP + FN)."""
    return float(2 * np.sum(np.logical_and(labels, flagged)) / max(1, np.sum(labels) + np.sum(flagged)))


THRESHOLDS = np.round(np.arange(0.01, 1, 0.01), 2)


def f1_curve(labels: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """F1 at each of THRESHOLDS."""
    labels, scores = np.asarray(labels, bool), np.asarray(scores)
    true, flagged = (len(part) - np.searchsorted(np.sort(part), THRESHOLDS) for part in (scores[labels], scores))
    return 2 * true / np.maximum(1, labels.sum() + flagged)


def best_f1_threshold(labels: np.ndarray, scores: np.ndarray) -> float:
    return float(THRESHOLDS[np.argmax(f1_curve(labels, scores))])


def purity(recall: np.ndarray | float, false_positive_rate: np.ndarray | float, prevalence: float) -> np.ndarray:
    """The share of true lenses among the flagged, where `prevalence` of all objects are lenses."""
    true = np.asarray(recall) * prevalence
    return true / np.maximum(true + np.asarray(false_positive_rate) * (1 - prevalence), 1e-300)


def completeness(flux: np.ndarray, detected: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The injected fluxes above zero, and the fraction detected at each."""
    levels = np.unique(flux[flux > 0])
    return levels, np.array([np.mean(detected[flux == level]) for level in levels])


def half_complete_flux(flux: np.ndarray, detected: np.ndarray) -> float:
    """Where completeness first reaches 50%, interpolated in log flux. Infinite if it never does."""
    levels, found = completeness(np.asarray(flux), np.asarray(detected))
    if not (found >= 0.5).any():
        return np.inf
    last = int(np.argmax(found >= 0.5)) + 1
    pair = slice(max(0, last - 2), last)
    return float(np.exp(np.interp(0.5, found[pair], np.log(levels[pair]))))


def above_false_positive_rate(scores: np.ndarray, negative: np.ndarray, rate: float) -> np.ndarray:
    """Which scores exceed the threshold that `rate` of the negatives exceed."""
    return np.asarray(scores) > np.quantile(np.asarray(scores)[np.asarray(negative)], 1 - rate)


def recall_before_false(labels: np.ndarray, scores: np.ndarray, mistakes: int) -> float:
    """The share of positives that outscore all but `mistakes` negatives: the challenge's TPR0 is 0, and TPR10 is 9."""
    labels, scores = np.asarray(labels, bool), np.asarray(scores)
    return float(np.mean(scores[labels] > np.sort(scores[~labels])[::-1][min(mistakes, np.sum(~labels) - 1)]))


def false_rate_at_recall(labels: np.ndarray, scores: np.ndarray, recall: float) -> float:
    """The share of negatives at or above the highest threshold that keeps `recall` of the positives."""
    labels, scores = np.asarray(labels, bool), np.asarray(scores)
    if labels.all() or not labels.any():
        return np.nan
    return float(np.mean(scores[~labels] >= -np.quantile(-scores[labels], recall, method="inverted_cdf")))


def false_removed(labels: np.ndarray, before: np.ndarray, after: np.ndarray, recall: float) -> float:
    """The share of the false positives under the scores `before` that are gone `after`, at the same recall."""
    rates = [false_rate_at_recall(labels, scores, recall) for scores in (before, after)]
    return 1 - rates[1] / rates[0] if rates[0] else np.nan


def recall_at_false_rate(labels: np.ndarray, scores: np.ndarray, rate: float) -> float:
    """The share of positives above the threshold that `rate` of the negatives exceed."""
    labels = np.asarray(labels, bool)
    if labels.all() or not labels.any():
        return np.nan
    return float(np.mean(above_false_positive_rate(scores, ~labels, rate)[labels]))
