"""The pictures that a grader sees of a candidate, drawn ahead of time."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from PIL import Image

from lenslib.errors import LenslibError
from lenslib.finders.views import GRIDS
from lenslib.grading import mocks
from lenslib.grading.grade_files import Mark
from lenslib.grading.sources import Sources
from lenslib.report.pictures import View, data_uri, figure_picture
from lenslib.report.sheets import line_sheet, line_thumbnail

# Finer and wider than what the finders see.
SHOWN = {kind: replace(GRIDS[kind], pixel_scale=0.2, size=size) for kind, size in (("arcs", 101), ("quads", 47))}
BAR = 2.0  # arcsec


class Panels(NamedTuple):
    """Pictures by name, as data URIs, or why there are none."""

    pictures: dict[str, str]
    error: str = ""


class Painter:
    """Draws on one thread of its own."""

    def __init__(self, blind: bool, seeing: float) -> None:
        self._blind, self._seeing, self._sources = blind, seeing, Sources()
        self._thread = ThreadPoolExecutor(1)
        self._drawn: dict[tuple, Future[Panels]] = {}

    def _stamps(self, mark: Mark, small: bool, gain: float) -> dict[str, Image.Image]:
        grid = SHOWN[kind := mark.candidate["kind"]]
        planes, layer = self._sources.planes(mark.candidate, grid)
        if mark.mock:
            planes = mocks.hidden_planes(planes, layer, grid, kind, self._seeing, mark.mock)
        view = View.of(planes, layer, grid)
        pictures = {"colour": view.colour(gain)}
        if not small:
            pictures["fine detail"] = view.detail(gain)
            pictures |= {name: view.band(index, gain) for index, name in enumerate(view.names)}
        return {name: Image.fromarray(values) for name, values in pictures.items()}

    def _spectrum(self, mark: Mark, small: bool, gain: float) -> dict[str, Image.Image]:
        candidate = mark.candidate
        spectrum, z = self._sources.spectrum(candidate), candidate["z_source"]
        if mark.mock:
            spectrum, z = mocks.hidden_spectrum(spectrum, mark.mock)
        if small:
            return {"spectrum": line_thumbnail(spectrum, z, gain)}
        snr = np.nan if self._blind else candidate["snr"]
        return {"spectrum": figure_picture(line_sheet(spectrum, candidate["z_lens"], z, snr, smoothing=3 * gain))}

    def _draw(self, mark: Mark, small: bool, gain: float) -> Panels:
        draw = self._spectrum if mark.candidate["kind"] == "spectra" else self._stamps
        try:
            return Panels({name: data_uri(picture) for name, picture in draw(mark, small, gain).items()})
        except LenslibError as error:
            return Panels({}, str(error))

    def panels(self, marks: Sequence[Mark], upcoming: Sequence[Mark], small: bool, gain: float) -> list[Panels]:
        """Of the marks' candidates, while work on the `upcoming` ones carries on."""
        wanted = {(mark.key, small, gain): mark for mark in (*marks, *upcoming)}
        for key in self._drawn.keys() - wanted.keys():
            self._drawn.pop(key).cancel()
        for key, mark in wanted.items():
            if key not in self._drawn:
                self._drawn[key] = self._thread.submit(self._draw, mark, small, gain)
        return [self._drawn[mark.key, small, gain].result() for mark in marks]
