"""Galleries of cutouts, with north up and east to the left."""

from collections.abc import Mapping, Sequence

import matplotlib.pyplot as plt
import numpy as np
from astropy.visualization import make_lupton_rgb
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lenslib.surveys import DES, ImagingSurvey

COLOUR_NOTE = "Lupton i, r, g colours"
BAND_WEIGHTS = {"i": 1.0, "r": 1.25, "g": 1.8}


def colour_picture(image: np.ndarray, stretch: float, survey: ImagingSurvey = DES) -> np.ndarray:
    """8-bit RGB of one cutout. `stretch` is about the flux that the arcsinh scale shows at mid brightness."""
    planes = [image[..., survey.bands.index(band)] * weight for band, weight in BAND_WEIGHTS.items()]
    return make_lupton_rgb(*planes, minimum=-0.04 * stretch, stretch=stretch, Q=6)


def show_stamp(axes: Axes, image: np.ndarray, stretch: float | None = None, caption: str = "") -> None:
    """A cutout in colour, at its own stretch unless one is given. A single plane is drawn in grey, linearly."""
    if image.ndim == 2:
        axes.imshow(image, cmap="gray", origin="lower", interpolation="nearest")
    else:
        sky = np.percentile(image, 10, axis=(0, 1)) if stretch is None else 0
        picture = colour_picture(image - sky, stretch or 3 * float(image.std()) + 1e-6)
        axes.imshow(picture, origin="lower", interpolation="nearest")
    axes.text(0.04, 0.96, caption, transform=axes.transAxes, color="white", size=7, va="top")


def gallery(
    rows: Mapping[str, Sequence[np.ndarray] | np.ndarray],
    title: str,
    *,
    stretch: Mapping[str, float] | None = None,
    captions: Mapping[str, Sequence[str]] | None = None,
    survey: ImagingSurvey = DES,
) -> Figure:
    """One labelled row of stamps for each entry. Rows without a `stretch` scale each stamp by its own deviation."""
    columns = max(6, *map(len, rows.values()))
    figure, axes = plt.subplots(len(rows), columns, figsize=(0.9 * columns + 1.6, 0.9 * len(rows) + 0.7), squeeze=False)
    figure.get_layout_engine().set(w_pad=0.01, h_pad=0.01, wspace=0, hspace=0)  # type: ignore[union-attr, call-arg]
    for panels, (name, images) in zip(axes, rows.items(), strict=True):
        for panel in panels:
            panel.set_axis_off()
        for column, image in enumerate(images):
            caption = captions[name][column] if captions and name in captions else ""
            show_stamp(panels[column], image, (stretch or {}).get(name), caption)
        panels[0].text(-0.08, 0.5, name, transform=panels[0].transAxes, ha="right", va="center")
    bar = 2 / survey.pixel_scale / survey.size
    axes[0, 0].plot([0.06, 0.06 + bar], [0.07, 0.07], color="white", transform=axes[0, 0].transAxes)
    figure.suptitle(title)
    figure.supxlabel(f"{COLOUR_NOTE}; north up, east left; the bar is 2″", size=8)
    return figure
