"""Small drawing helpers that several notebooks share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from lenslib.analysis.metrics import Estimate
from lenslib.report.style import BLUE


def flow_chart(axes: Axes, steps: Sequence[tuple[str, str]]) -> None:
    """Boxes from left to right, joined by arrows. Each step is the text in its box and the text below it."""
    for index, (inside, below) in enumerate(steps):
        box = {"boxstyle": "round,pad=0.5", "facecolor": "#E8F1F8", "edgecolor": BLUE}
        axes.text(index, 0.6, inside, ha="center", va="center", bbox=box)
        axes.text(index, 0.35, below, ha="center", va="top")
        if index:
            axes.plot([index - 1, index], [0.6, 0.6], color=BLUE, zorder=0)
            axes.plot(index - 0.5, 0.6, ">", color=BLUE)
    axes.set(xlim=(-0.5, len(steps) - 0.5), ylim=(0, 1))
    axes.set_axis_off()


def plot_estimates(axes: Axes, x: Sequence[float] | np.ndarray, estimates: Sequence[Estimate], **style: Any) -> None:
    """Points with their 95% intervals."""
    value, low, high = np.transpose(estimates)
    axes.errorbar(
        x, value, np.abs([value - low, high - value]), **{"marker": "o", "markersize": 4, "capsize": 2, **style}
    )
