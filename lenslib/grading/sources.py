"""Reading a candidate's pixels or spectrum again, from the files that were searched."""

import functools
import re
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from lenslib.columns import unpacked
from lenslib.containers import Spectra
from lenslib.errors import BadFile
from lenslib.finders.views import Grid
from lenslib.grading.candidates import Candidate
from lenslib.io.catalogs import read_objects
from lenslib.io.discovery import band_group
from lenslib.io.stacks import DifferentObjects, Layer, open_stack
from lenslib.searching.image_plans import plain_files
from lenslib.searching.images import grid_planes, object_name, open_images
from lenslib.searching.pieces import OPENING, Options, Piece
from lenslib.searching.spectra import open_piece
from lenslib.searching.workspace import Workspace


def _only_row(rows: np.ndarray, file: Path | str, name: str) -> int:
    if len(rows) != 1:
        raise BadFile(file, f"has {len(rows) or 'no'} objects named {name}; has it changed since the search?")
    return int(rows[0])


class Sources:
    """Remembers the layout of the files that it has read lately, so it lasts for one job."""

    def __init__(self) -> None:
        self._scratch = tempfile.TemporaryDirectory()
        self._workspace = Workspace(Path(self._scratch.name), "", resumable=False)
        self._layout = functools.lru_cache(256)(self._find_layout)
        self._coadd = functools.lru_cache(4)(lambda file: open_piece(Piece((file,))))
        self._catalog_ids = functools.cache(lambda file: pd.Index(unpacked(read_objects(Path(file)))["id"]))

    def _find_layout(self, file: Path, options: Options, as_tile: bool) -> tuple[Piece, int | None]:
        """The files of its bands, and how many cutouts they stack, if they do."""

        def layout(files: tuple[Path, ...]) -> tuple[Piece, int | None]:
            plain = plain_files(files, self._workspace)
            with OPENING, open_stack(plain, options.bands, options.pixel_scale, as_tile) as stack:
                return Piece(files, plain=plain), None if stack.is_single else len(stack)

        try:
            return layout(band_group(file))
        except DifferentObjects:
            return layout((file,))
        except OSError as error:
            raise BadFile(file, str(error.strerror)) from error

    def _piece(self, candidate: Candidate, options: Options) -> Piece:
        file, name, catalog = Path(candidate["file"]), candidate["id"], candidate["catalog"]
        whole, count = self._layout(file, options, bool(catalog))
        if count is None:
            if not catalog and name in (object_name(whole.files), object_name((file,))):
                return whole
            position = {axis: np.array([candidate[axis]]) for axis in ("ra", "dec")}
            if np.isnan(candidate["ra"] + candidate["dec"]):
                raise BadFile(file, f"is not the image of {name}, which has no position either")
            return Piece(whole.files, listed=position | {"id": np.array([name])}, on_tile=True, plain=whole.plain)
        if catalog:
            rows = self._catalog_ids(catalog).get_indexer_for([name])
            row = _only_row(rows[rows >= 0], catalog, name)
        elif numbered := re.fullmatch(r".*:(\d+)", name):
            row = int(numbered[1])
        else:
            raise BadFile(file, f"is a stack, and it takes the search's catalog to find {name} in it")
        if row >= count:
            raise BadFile(file, f"has only {count:,} cutouts; has it changed since the search?")
        return Piece(whole.files, range(row, row + 1), plain=whole.plain)

    def planes(self, candidate: Candidate, grid: Grid) -> tuple[np.ndarray, Layer]:
        """(1, bands, size, size) on the grid, and the layer whose unit of light per pixel they have."""
        scale = candidate["pixel_scale"]
        options = Options(candidate["kind"], candidate["bands"], None if np.isnan(scale) else scale)
        opened = open_images(self._piece(candidate, options), options, grid)
        return grid_planes(opened, slice(0, 1), grid), opened.layers[0]

    def spectrum(self, candidate: Candidate) -> Spectra:
        """With the redshift that the search used."""
        opened = self._coadd(Path(candidate["file"]))
        row = _only_row(np.flatnonzero(opened.meta["id"] == candidate["id"]), candidate["file"], candidate["id"])
        spectrum = opened.spectra(slice(row, row + 1))
        spectrum.meta["z"] = [candidate["z_lens"]]
        return spectrum
