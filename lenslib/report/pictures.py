"""Pictures of a user's candidates for a web page."""

import base64
import io
from typing import NamedTuple

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image
from scipy import ndimage

from lenslib.finders.views import Grid, standardise
from lenslib.io.stacks import Layer
from lenslib.stamps import IRG_WEIGHTS, colour_pictures

VIEWER = "https://www.legacysurvey.org/viewer?ra={0:.6f}&dec={1:.6f}&layer=ls-dr10&zoom=16&mark={0:.6f},{1:.6f}"


def data_uri(picture: Image.Image) -> str:
    picture.save(stream := io.BytesIO(), "PNG", compress_level=3)
    return f"data:image/png;base64,{base64.b64encode(stream.getvalue()).decode()}"


def figure_picture(figure: Figure) -> Image.Image:
    (canvas := FigureCanvasAgg(figure)).draw()
    return Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB").quantize(64, Image.Quantize.FASTOCTREE)


def sky_link(ra: float, dec: float) -> str:
    return VIEWER.format(ra, dec) if np.isfinite(ra + dec) else ""


def _grey(values: np.ndarray, low: float, high: float) -> np.ndarray:
    return np.interp(values, (low, high + 1e-6), (0, 255)).astype(np.uint8)[..., None].repeat(3, axis=-1)


class View(NamedTuple):
    """One object's bands, bluest first, in units of the noise. Row 0 is the north, and column 0 the east.

    Its pictures are 8-bit (size, size, 3). A `gain` above 1 brings out what is faint.
    """

    planes: np.ndarray
    names: list[str]
    level: float  # the geometric mean of the noise and the central peak
    is_picture: bool

    @staticmethod
    def of(planes: np.ndarray, layer: Layer, grid: Grid) -> "View":
        """From planes (1, bands, size, size) on a grid, and the file's layer that they came from."""
        is_picture, middle = layer.pixels.is_picture, np.full(2, grid.size // 2)
        seen, turn = standardise(planes, np.array([is_picture]), grid), np.linalg.inv(layer.to_sky()).round(3)
        if not len(slots := np.flatnonzero(np.isfinite(seen.noise[0]))):
            slots = np.array([grid.bands.index("r")])
        upright = [
            ndimage.affine_transform(each, turn, middle - turn @ middle, order=1) for each in seen.planes[0, slots]
        ]
        core = ndimage.gaussian_filter(np.mean(upright[-3:], axis=0), 1)[middle[0] - 4 :, middle[1] - 4 :][:9, :9]
        names = [grid.bands[slot] for slot in slots]
        if is_picture:
            names = ["blue", "green", "red"] if len(slots) == 3 else len(slots) * ["grey"]
        return View(np.array(upright)[:, ::-1], names, float(np.sqrt(max(10, core.max()))), is_picture)

    def colour(self, gain: float = 1) -> np.ndarray:
        """By Lupton et al. 2004, from the three reddest bands."""
        planes = self.planes[-3:]
        weights = IRG_WEIGHTS if len(planes) > 1 and not self.is_picture else (1.0, 1.0, 1.0)
        gri = np.moveaxis(planes[[0, len(planes) // 2, -1]], 0, -1)
        return colour_pictures(gri, "gri", 5 * self.level / gain, weights, softening=4)

    def band(self, index: int, gain: float = 1) -> np.ndarray:
        return _grey(np.arcsinh(2 * gain * self.planes[index] / self.level), -0.4, 3.5)

    def detail(self, gain: float = 1) -> np.ndarray:
        """The bluer bands less their own blur, in which faint arcs stand out from a smooth galaxy."""
        stretched = np.arcsinh(self.planes[-3:][:2].mean(axis=0) / self.level)
        detail = ndimage.gaussian_filter(stretched, 0.6) - ndimage.gaussian_filter(stretched, 2.5)
        most = np.percentile(np.abs(detail), 99.5) / gain
        return _grey(detail, -most / 2, most)
