"""Cutting a search of images into pieces: stacks by rows, and tiles by their catalogue's objects."""

import zipfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from astropy.coordinates import angular_separation

from lenslib.columns import Columns, taken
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


def plain_files(files: tuple[Path, ...], workspace: Workspace) -> tuple[Path, ...]:
    return tuple(workspace.unpacked(file) if file.is_file() and _is_packed(file) else file for file in files)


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
            plain = plain_files(files, workspace)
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


def _margins(layer: Layer, objects: Columns, by_dec: np.ndarray, decs: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
    """The objects on a tile, in parts: their rows in the catalogue and of pixels, and arcsec to the nearest edge."""
    height, width = layer.length("y"), layer.length("x")
    (ra, dec), reach = layer.centre(), 0.55 * np.hypot(height, width) * max(layer.scales) / 3600
    band = by_dec[slice(*np.searchsorted(decs, np.array([dec - reach - 1e-4, dec + reach + 1e-4], np.float32)))]
    for near in np.array_split(band, 1 + len(band) // 50_000):
        places = [objects[name][near] for name in ("ra", "dec")]
        if (close := np.degrees(angular_separation(*np.radians([ra, dec]), *np.radians(places))) < reach).any():
            y, x = layer.pixel_of(places[0][close], places[1][close])
            margin = np.minimum(np.minimum(y, height - 1 - y), np.minimum(x, width - 1 - x)) * min(layer.scales)
            yield near[close][margin >= 0], y[margin >= 0], margin[margin >= 0]


def _strips(y: np.ndarray, most_rows: int) -> Iterator[slice]:
    """Runs of sorted rows of pixels that can be read together."""
    start = 0
    while start < len(y):
        stop = min(start + OBJECTS_AT_ONCE, int(np.searchsorted(y, y[start] + most_rows)))
        yield slice(start, stop)
        start = stop


def catalog_pieces(
    groups: Sequence[tuple[Path, ...]], objects: Columns, options: Options, workspace: Workspace
) -> Iterator[Piece]:
    """Each object from the tile on which it lies deepest. One stack is matched to the catalogue row by row instead."""
    by_dec = np.argsort(objects["dec"], kind="stable").astype(np.int32)
    decs, pending, count = objects["dec"][by_dec].astype(np.float32), list(groups), len(by_dec)
    tiles: list[tuple[tuple[Path, ...], tuple[Path, ...], int]] = []
    lost = "on no tile"
    best_tile, best_y, best_margin = best = np.full((3, count), -1, np.float32)
    for files in pending:
        try:
            plain = plain_files(files, workspace)
            with open_stack(plain, options.bands, options.pixel_scale, as_tile=True) as stack:
                if not stack.is_single:
                    if len(groups) > 1 or len(stack) != count:
                        raise LenslibError(
                            f"{files[0]}: holds {len(stack):,} cutouts and the catalogue {count:,} rows; "
                            "a catalogue can name the cutouts of one stack, row by row"
                        )
                    for piece in _stack_pieces(files, plain, stack):
                        yield Piece(files, piece.rows, taken(objects, piece.span), plain=plain)
                    return
                if any(layer.wcs is None for layer in stack.layers):
                    raise BadFile(files[0], "has no WCS, so the catalogue's objects cannot be found on it")
                found = list(_margins(stack.layers[0], objects, by_dec, decs))
                row_bytes = 4 * sum(layer.length("x") * layer.length("b") for layer in stack.layers)
        except DifferentObjects:
            pending += [(file,) for file in files]
        except NoImage:
            continue  # such as the tiles' own catalogues
        except BadFile as error:
            lost = f"error: on no tile that could be read; {files[0].name}: {error.cause}"
            yield Piece(files, status=f"error: {error.cause}")
        else:
            for rows, y, margin in found:
                deeper = margin > best_margin[rows]
                best[:, rows[deeper]] = np.broadcast_arrays(len(tiles), y[deeper], margin[deeper])
            tiles.append((files, plain, int(np.clip(PIECE_BYTES // row_bytes, 64, LARGEST_CUTOUT))))

    del by_dec, decs
    order = np.lexsort((best_y, best_tile)).astype(np.int32)
    homeless, *housed = np.split(order, np.searchsorted(best_tile[order], np.arange(len(tiles))))
    for (files, plain, most_rows), rows in zip(tiles, housed, strict=True):
        for strip in _strips(best_y[rows], most_rows):
            yield Piece(files, listed=taken(objects, rows[strip]), on_tile=True, plain=plain)
    unplaced = np.isnan(objects["dec"][homeless])
    for status, rows in ((lost, homeless[~unplaced]), ("error: no valid position", homeless[unplaced])):
        for span in spans(len(rows), 16 * OBJECTS_AT_ONCE):
            yield Piece((), listed=taken(objects, rows[span.start : span.stop]), status=status)


def image_pieces(
    files: Sequence[Path], objects: Columns | None, options: Options, workspace: Workspace
) -> Iterator[Piece]:
    groups = band_groups(files)
    return (
        cutout_pieces(groups, options, workspace)
        if objects is None
        else catalog_pieces(groups, objects, options, workspace)
    )
