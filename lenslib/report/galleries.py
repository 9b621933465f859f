"""Galleries of cutouts, with north up and east to the left."""

from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lenslib.stamps import colour_pictures
from lenslib.surveys import DES, ImagingSurvey

COLOUR_NOTE = "Lupton i, r, g colours"


def show_stamp(axes: Axes, image: np.ndarray, bands: str, stretch: float | None = None, caption: str = "") -> None:
    """A cutout in colour, at its own stretch unless one is given. 8-bit pictures are shown as they are.

    A single plane is drawn in grey: linearly, or on an arcsinh scale if a stretch is given.
    """
    if image.ndim == 2:
        image = image if stretch is None else np.arcsinh(6 * image / stretch).clip(-0.25, 4)
    elif image.dtype != np.uint8:
        sky = np.percentile(image, 10, axis=(0, 1)) if stretch is None else 0
        with np.errstate(invalid="ignore"):  # astropy divides by a pixel at the black level, and then discards it
            image = colour_pictures(image - sky, bands, stretch or 3 * float(image.std()) + 1e-6)
    axes.imshow(image, cmap="gray", origin="lower", interpolation="nearest")
    axes.text(0.04, 0.96, caption, transform=axes.transAxes, color="white", size=7, va="top", parse_math=False)


def in_rows(items: Any, columns: int) -> dict[str, Any]:
    """Images or captions broken into unlabelled rows for `gallery`."""
    return {" " * row: items[row * columns : (row + 1) * columns] for row in range(max(1, -(-len(items) // columns)))}


def gallery(
    rows: Mapping[str, Sequence[np.ndarray] | np.ndarray],
    title: str,
    *,
    stretch: Mapping[str, float] | float | None = None,
    captions: Mapping[str, Sequence[str]] | None = None,
    survey: ImagingSurvey = DES,
    note: str = COLOUR_NOTE,
) -> Figure:
    """One labelled row of stamps for each entry. Rows without a `stretch` scale each stamp by its own deviation."""
    columns, inches = max(6, *map(len, rows.values())), 0.9 if survey.size < 50 else 1.05
    stretches = stretch if isinstance(stretch, Mapping) else dict.fromkeys(rows, stretch)
    figure, axes = plt.subplots(
        len(rows), columns, figsize=(inches * columns + 1.6, inches * len(rows) + 0.7), squeeze=False
    )
    figure.get_layout_engine().set(w_pad=0.01, h_pad=0.01, wspace=0, hspace=0)  # type: ignore[union-attr, call-arg]
    for panels, (name, images) in zip(axes, rows.items(), strict=True):
        for panel in panels:
            panel.set_axis_off()
        for column, image in enumerate(images):
            caption = captions[name][column] if captions and name in captions else ""
            show_stamp(panels[column], image, survey.bands, stretches.get(name), caption)
        panels[0].text(-0.08, 0.5, name, transform=panels[0].transAxes, ha="right", va="center")
    bar = 2 / survey.pixel_scale / survey.size
    axes[0, 0].plot([0.06, 0.06 + bar], [0.07, 0.07], color="white", transform=axes[0, 0].transAxes)
    figure.suptitle(title)
    figure.supxlabel(f"{note}; north up, east left; the bar is 2″", size=8)
    return figure
