"""Reading one piece of a search of images, and putting its objects on a finder's grid."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lenslib.columns import Columns, unpacked
from lenslib.errors import BadFile
from lenslib.finders.views import GRIDS, Grid, on_grid
from lenslib.io.discovery import bare_name, name_without_band
from lenslib.io.image_files import LARGEST_CUTOUT
from lenslib.io.stacks import DifferentObjects, Layer, open_stack
from lenslib.searching.pieces import OPENING, Options, Piece, blank_rows


class Opened(NamedTuple):
    """The objects of one stack: `rows` without scores, and for each layer its planes, or a strip of its tile.

    On a tile, `centres` has each layer's (row, column) of every object within that strip.
    """

    rows: Columns
    layers: list[Layer]
    planes: list[np.ndarray]
    centres: list[np.ndarray]


def _chosen(layers: list[Layer], grid: Grid, wanted: str) -> list[Layer]:
    """The layers with each band that the finder does not take, or that was not asked for, renamed to a dash."""
    if layers[0].pixels.is_picture:
        return [layers[0]._replace(bands=grid.picture_bands if layers[0].length("b") > 1 else "r")]
    present = "".join(layer.bands for layer in layers)
    asked = "".join(band for band in present if band in (wanted or present))
    used = {asked[plane] for plane in grid.slots(asked).values()}
    if not used:
        among = f"those of --bands and {', '.join(grid.bands)}" if wanted else ", ".join(grid.bands)
        raise BadFile(layers[0].pixels.path, f"has the bands {', '.join(present)}, and none is among {among}")
    renamed = [layer._replace(bands="".join(band if band in used else "-" for band in layer.bands)) for layer in layers]
    return [layer for layer in renamed if layer.bands.strip("-")]


def _half_side(layer: Layer, grid: Grid) -> int:
    return int(grid.size / 2 * grid.pixel_scale / min(layer.scales)) + 3


def object_name(files: tuple[Path, ...]) -> str:
    return name_without_band(files[0]) if len(files) > 1 else bare_name(files[0])


def open_images(piece: Piece, options: Options, grid: Grid) -> Opened:
    files = piece.files
    known: dict[str, Any] = {}
    with OPENING, open_stack(piece.plain or files, options.bands, options.pixel_scale, piece.on_tile) as stack:
        layers, centres, first = _chosen(stack.layers, grid, options.bands), [], stack.layers[0]
        if piece.on_tile:
            planes = []
            for layer in layers:
                y, x = np.nan_to_num(layer.pixel_of(piece.listed["ra"], piece.listed["dec"]), nan=-1e6).astype(int)
                low, high = np.clip(
                    [y.min() - _half_side(layer, grid), y.max() + _half_side(layer, grid) + 1], 0, layer.length("y")
                )
                planes.append(layer.read(rows=slice(low, max(high, low + 1)))[0])
                centres.append(np.c_[y - low, x])
        else:
            if (side := max(first.length("y"), first.length("x"))) > LARGEST_CUTOUT:
                raise BadFile(files[0], f"is {side:,} pixels across, so a tile; list its objects with --catalog")
            planes, places = [layer.read(piece.span) for layer in layers], range(len(stack))[piece.span]
            name = object_name(files)
            known = {"id": [name] if stack.is_single else [f"{name}:{row}" for row in places]}
            if stack.is_single:
                known["ra"], known["dec"] = first.centre()
            elif (positions := first.pixels.positions) and positions[0].shape == positions[1].shape == (len(stack),):
                known["ra"], known["dec"] = (np.array(values[piece.span], float) for values in positions)
    known |= unpacked(piece.listed)
    return Opened(blank_rows(options.kind, len(known["id"]), file=str(files[0]), **known), layers, planes, centres)


def open_piece(piece: Piece, options: Options) -> Iterator[Opened | Columns]:
    """Its stack, or a row for each object that says why there is none. Files named alike may prove to be several."""
    status = piece.status
    if not status:
        try:
            yield open_images(piece, options, GRIDS[options.kind])
            return
        except DifferentObjects:
            for file in piece.files:
                yield from open_piece(replace(piece, files=(file,), plain=()), options)
            return
        except BadFile as error:
            status = f"error: {error.cause}"
    name, where = (object_name(piece.files), str(piece.files[0])) if piece.files else ("", "")
    ids = [name] if piece.rows is None or len(piece.rows) == 1 else [f"{name}:{row}" for row in piece.rows]
    known = {"id": ids} | unpacked(piece.listed)
    yield blank_rows(options.kind, len(known["id"]), file=where, status=status, **known)


def _cut_out(strip: np.ndarray, centres: np.ndarray, half: int) -> np.ndarray:
    """Squares (n, bands, side, side) around pixels of a strip (bands, rows, columns), NaN beyond its edges."""
    cutouts = np.full((len(centres), len(strip), 2 * half + 1, 2 * half + 1), np.nan, np.float32)
    for cutout, (y, x) in zip(cutouts, centres.tolist(), strict=True):
        top, left = max(0, y - half), max(0, x - half)
        part = strip[:, top : max(0, y + half + 1), left : max(0, x + half + 1)]
        cutout[:, top - y + half :, left - x + half :][:, : part.shape[1], : part.shape[2]] = part
    return cutouts


def grid_planes(opened: Opened, rows: slice, grid: Grid) -> np.ndarray:
    """Some of the objects on the finder's grid and in its bands."""
    parts = []
    for number, (layer, planes) in enumerate(zip(opened.layers, opened.planes, strict=True)):
        native = (
            _cut_out(planes, opened.centres[number][rows], _half_side(layer, grid)) if opened.centres else planes[rows]
        )
        part = on_grid(native, layer.scales, layer.pixels.is_picture, grid)
        parts.append(part if layer.gain == 1 else part * np.float32(layer.gain))
    return grid.in_slots(
        np.concatenate(parts, axis=1) if len(parts) > 1 else parts[0], "".join(layer.bands for layer in opened.layers)
    )
