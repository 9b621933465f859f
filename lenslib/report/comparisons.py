"""Tables and figures that set a finder beside its rivals."""

from collections.abc import Mapping
from functools import partial

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.metrics import roc_curve

from lenslib.analysis import metrics
from lenslib.finders.views import Grid, Seen
from lenslib.stamps import colour_pictures

FALSE_RATE = 0.001
DRAWS = 200


def counted(flagged: np.ndarray) -> str:
    return f"{np.sum(flagged):,} of {len(flagged):,}" + (f": {metrics.fraction(flagged):.1%}" if len(flagged) else "")


def ranking_table(labels: np.ndarray, scores: Mapping[str, np.ndarray], rival: str) -> pd.DataFrame:
    """Each model's AUROC and recall at FALSE_RATE, and its misses there over the `rival`'s on the same resamples."""
    recall = partial(metrics.recall_at_false_rate, rate=FALSE_RATE)

    def misses(labels: np.ndarray, ours: np.ndarray, theirs: np.ndarray) -> float:
        return (1 - recall(labels, ours)) / max(1 - recall(labels, theirs), 1e-9)

    rows = [
        (
            name,
            f"{metrics.bootstrap(metrics.auroc, labels, score, draws=DRAWS // 2):.4f}",
            f"{metrics.bootstrap(recall, labels, score, draws=DRAWS):.1%}",
            "1" if name == rival else f"{metrics.bootstrap(misses, labels, score, scores[rival], draws=DRAWS):.2f}",
        )
        for name, score in scores.items()
    ]
    return pd.DataFrame(
        rows, columns=["model", "AUROC", f"recall at {FALSE_RATE:.1%} false", "misses, over the best rival's"]
    )


def best_rival(labels: np.ndarray, scores: Mapping[str, np.ndarray]) -> str:
    return max(scores, key=lambda name: metrics.recall_at_false_rate(labels, scores[name], FALSE_RATE))


def roc_figure(labels: np.ndarray, scores: Mapping[str, np.ndarray], title: str) -> Figure:
    figure, axes = plt.subplots()
    for name, score in scores.items():
        false_rate, recall, _ = roc_curve(labels, score)
        axes.plot(100 * false_rate, 100 * recall, "-" if "finder" in name else "--", drawstyle="steps-post", label=name)
    axes.axvline(100 * FALSE_RATE, color="black", linewidth=0.6)
    axes.set(
        xscale="log",
        xlim=(0.01, 100),
        ylim=(0, 101),
        xlabel="false-positive rate (%)",
        ylabel="recall (%)",
        title=title,
    )
    axes.xaxis.set_major_formatter("{x:g}")
    axes.legend(loc="lower right")
    return figure


def seen_pictures(seen: Seen, grid: Grid) -> np.ndarray:
    """8-bit colour pictures (n, size, size, 3) of what a finder sees. A missing band takes the others' mean."""
    present = np.isfinite(seen.noise)[..., None, None]
    mean = seen.planes.sum(axis=1, keepdims=True) / present.sum(axis=1, keepdims=True)
    images = np.moveaxis(
        np.where(present, seen.planes, mean)[:, [grid.bands.index(band) for band in grid.picture_bands]], 1, -1
    )
    return np.array(
        [colour_pictures(image, "irg", 4 * np.sqrt(max(10, image.max())), (1, 1, 1), 4) for image in images]
    )
