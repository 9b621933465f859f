"""Small drawing helpers that several notebooks share."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Circle

from lenslib.analysis.metrics import Estimate
from lenslib.report.style import BLUE, COLOURS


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


def venn(axes: Axes, sets: Mapping[str, np.ndarray]) -> None:
    """Three masks over the same objects as equal circles, with the count in each region."""
    centres, masks = 0.55 * np.exp(1j * np.radians([150, 30, 270])), np.array(list(sets.values()))
    for name, centre, colour in zip(sets, centres, COLOURS, strict=False):
        axes.add_patch(Circle((centre.real, centre.imag), 1, facecolor=colour, alpha=0.25, edgecolor="black"))
        axes.text(3.3 * centre.real, 3.1 * centre.imag, name, ha="center", va="center")
    for inside in np.array(list(np.ndindex(2, 2, 2))[1:], bool):
        place = centres[inside].sum() * (1.9 if inside.sum() == 1 else 1.3)
        axes.text(place.real, place.imag, f"{(masks == inside[:, None]).all(axis=0).sum():,}", ha="center", va="center")
    axes.set(xlim=(-1.9, 1.9), ylim=(-1.9, 1.5), aspect="equal")
    axes.set_axis_off()
