"""Cutting a search of images into pieces: stacks by rows, and tiles by their catalogue's objects."""

import zipfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
from astropy.coordinates import angular_separation

from lenslib.errors import BadFile, LenslibError
from lenslib.io.discovery import PICTURES, band_groups, has_ending
from lenslib.io.image_files import LARGEST_CUTOUT, NoImage
from lenslib.io.stacks import DifferentObjects, Layer, Stack, open_stack
from lenslib.searching.pieces import OBJECTS_AT_ONCE, SMALL_FILE, Options, Piece, spans
from lenslib.searching.workspace import Workspace

PIECE_BYTES = 2**27  # of pixels, at most, unless one object or one row of objects needs more


def _is_packed(path: Path) -> bool:
    if has_ending(path, [".npz"]):
        with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:  # the reader names any damage
            return any(member.compress_type and member.file_size > SMALL_FILE for member in archive.infolist())
    return has_ending(path, [".gz"]) and path.stat().st_size > SMALL_FILE


def _size(files: Sequence[Path]) -> int:
    return sum(file.stat().st_size for file in files if file.is_file())


def _plain(files: tuple[Path, ...], workspace: Workspace) -> tuple[Path, ...]:
    return tuple(workspace.unpacked(file) if file.is_file() and _is_packed(file) else file for file in files)


def _listed(objects: pd.DataFrame, rows: np.ndarray | range) -> dict[str, np.ndarray]:
    return {name: np.array(column.iloc[rows].tolist()) for name, column in objects.items()}


def _stack_pieces(files: tuple[Path, ...], plain: tuple[Path, ...], stack: Stack) -> list[Piece]:
    object_bytes = 4 * sum(np.prod(layer.pixels.shape) for layer in stack.layers) // len(stack)
    return [
        Piece(files, rows, plain=plain)
        for rows in spans(len(stack), int(np.clip(PIECE_BYTES // object_bytes, 1, OBJECTS_AT_ONCE)))
    ]


def cutout_pieces(groups: Sequence[tuple[Path, ...]], options: Options, workspace: Workspace) -> Iterator[Piece]:
    """Without a catalogue, the centre of every image is an object."""
    for files in groups:
        try:
            plain = _plain(files, workspace)
            if (_size(plain) <= SMALL_FILE and not has_ending(files[0], (".h5", ".hdf5"))) or has_ending(
                files[0], PICTURES
            ):
                yield Piece(files)
                continue
            with open_stack(plain, options.bands, options.pixel_scale) as stack:
                pieces = _stack_pieces(files, plain, stack)
            yield from pieces
        except DifferentObjects:
            yield from cutout_pieces([(file,) for file in files], options, workspace)
        except BadFile as error:
            yield Piece(files, status=f"error: {error.cause}")


def _margins(layer: Layer, objects: pd.DataFrame, by_dec: np.ndarray, decs: np.ndarray) -> tuple[np.ndarray, ...]:
    """The objects on a tile: their rows in the catalogue, their rows of pixels, and arcsec to the nearest edge."""
    height, width = layer.length("y"), layer.length("x")
    (ra, dec), reach = layer.centre(), 0.55 * np.hypot(height, width) * max(layer.scales) / 3600
    near = by_dec[slice(*np.searchsorted(decs, [dec - reach, dec + reach]))]
    places = [objects[name].to_numpy()[near] for name in ("ra", "dec")]
    close = np.degrees(angular_separation(*np.radians([ra, dec]), *np.radians(places))) < reach
    if not close.any():
        return near[:0], decs[:0], decs[:0]
    y, x = layer.pixel_of(places[0][close], places[1][close])
    margin = np.minimum(np.minimum(y, height - 1 - y), np.minimum(x, width - 1 - x)) * min(layer.scales)
    return near[close][margin >= 0], y[margin >= 0], margin[margin >= 0]


def _strips(y: np.ndarray, most_rows: int) -> Iterator[slice]:
    """Runs of sorted rows of pixels that can be read together."""
    start = 0
    while start < len(y):
        stop = min(start + OBJECTS_AT_ONCE, int(np.searchsorted(y, y[start] + most_rows)))
        yield slice(start, stop)
        start = stop


def catalog_pieces(
    groups: Sequence[tuple[Path, ...]], objects: pd.DataFrame, options: Options, workspace: Workspace
) -> Iterator[Piece]:
    """Each object from the tile on which it lies deepest. One stack is matched to the catalogue row by row instead."""
    by_dec = np.argsort(objects["dec"].to_numpy(), kind="stable")
    decs, pending = objects["dec"].to_numpy()[by_dec], list(groups)
    tiles: list[tuple[tuple[Path, ...], tuple[Path, ...], int]] = []
    lost = "on no tile"
    best_tile, best_y, best_margin = np.full((3, len(objects)), -1, np.float32)
    for files in pending:
        try:
            plain = _plain(files, workspace)
            with open_stack(plain, options.bands, options.pixel_scale, as_tile=True) as stack:
                if not stack.is_single:
                    if len(groups) > 1 or len(stack) != len(objects):
                        raise LenslibError(
                            f"{files[0]}: holds {len(stack):,} cutouts and the catalogue {len(objects):,} rows; "
                            "a catalogue can name the cutouts of one stack, row by row"
                        )
                    for piece in _stack_pieces(files, plain, stack):
                        yield Piece(files, piece.rows, _listed(objects, piece.rows or range(0)), plain=plain)
                    return
                if any(layer.wcs is None for layer in stack.layers):
                    raise BadFile(files[0], "has no WCS, so the catalogue's objects cannot be found on it")
                rows, y, margin = _margins(stack.layers[0], objects, by_dec, decs)
                row_bytes = 4 * sum(layer.length("x") * layer.length("b") for layer in stack.layers)
        except DifferentObjects:
            pending += [(file,) for file in files]
        except NoImage:
            continue  # such as the tiles' own catalogues
        except BadFile as error:
            lost = f"error: on no tile that could be read; {files[0].name}: {error.cause}"
            yield Piece(files, status=f"error: {error.cause}")
        else:
            deeper = margin > best_margin[rows]
            best_tile[rows[deeper]], best_y[rows[deeper]], best_margin[rows[deeper]] = (
                len(tiles),
                y[deeper],
                margin[deeper],
            )
            tiles.append((files, plain, int(np.clip(PIECE_BYTES // row_bytes, 64, LARGEST_CUTOUT))))

    order = np.lexsort((best_y, best_tile))
    homeless, *housed = np.split(order, np.searchsorted(best_tile[order], np.arange(len(tiles))))
    for (files, plain, most_rows), rows in zip(tiles, housed, strict=True):
        for strip in _strips(best_y[rows], most_rows):
            yield Piece(files, listed=_listed(objects, rows[strip]), on_tile=True, plain=plain)
    unplaced = objects["dec"].isna().to_numpy()[homeless]
    for status, rows in ((lost, homeless[~unplaced]), ("error: no valid position", homeless[unplaced])):
        for span in spans(len(rows), 16 * OBJECTS_AT_ONCE):
            yield Piece((), listed=_listed(objects, rows[span.start : span.stop]), status=status)


def image_pieces(
    files: Sequence[Path], objects: pd.DataFrame | None, options: Options, workspace: Workspace
) -> Iterator[Piece]:
    groups = band_groups(files)
    return (
        cutout_pieces(groups, options, workspace)
        if objects is None
        else catalog_pieces(groups, objects, options, workspace)
    )
