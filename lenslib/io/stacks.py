"""Making sense of arrays of pixels: which axis holds objects and which bands, at what scale, and where on the sky."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from astropy.coordinates import angular_separation
from astropy.wcs import WCS

from lenslib.errors import BadFile
from lenslib.io.discovery import band_in_name
from lenslib.io.image_files import LARGEST_TILE, LEAST_SIDE, Pixels, open_pixels

SAME_PLACE = 1.0  # arcsec, within which two bands' centres must agree
SCALES = (0.02, 2.0)  # arcsec a pixel, beyond which a scale must be a mistake


class DifferentObjects(BadFile):
    """Files that are named like the bands of one image, but are not."""


class Layer(NamedTuple):
    """Some bands of a stack. Its `axes` are among n (objects), b (bands), y and x. `scales` are y and x in arcsec."""

    pixels: Pixels
    axes: str
    bands: str  # empty for a picture
    scales: tuple[float, float]
    wcs: WCS | None
    gain: float = 1.0  # to the first layer's units of light per square arcsec

    def length(self, axis: str) -> int:
        return self.pixels.shape[self.axes.index(axis)] if axis in self.axes else 1

    def read(self, objects: slice = slice(None), rows: slice = slice(None)) -> np.ndarray:
        """Planes (n, bands, rows, columns) of the file's own type, left on disk if they can be mapped."""
        values = self.pixels.values[tuple({"n": objects, "y": rows}.get(axis, slice(None)) for axis in self.axes)]
        missing = "".join(axis for axis in "nb" if axis not in self.axes)
        planes = np.asarray(values)[(None,) * len(missing)].transpose(
            [(missing + self.axes).index(each) for each in "nbyx"]
        )
        return planes[:, :3] if self.pixels.is_picture else planes

    def centre(self) -> tuple[float, float]:
        """RA and Dec in degrees, or NaN."""
        if self.wcs is None:
            return np.nan, np.nan
        world = self.wcs.all_pix2world((self.length("x") - 1) / 2, (self.length("y") - 1) / 2, 0)
        return float(world[self.wcs.wcs.lng]), float(world[self.wcs.wcs.lat])

    def pixel_of(self, ra: np.ndarray, dec: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The nearest row and column as floats, NaN on the far side of the sky."""
        assert self.wcs is not None
        world = (ra, dec) if self.wcs.wcs.lng == 0 else (dec, ra)
        x, y = self.wcs.all_world2pix(*world, 0, quiet=True)
        return np.rint(y), np.rint(x)

    def to_sky(self) -> np.ndarray:
        """The unit steps (north, west) that one row and one column make, as columns. Without a WCS, the usual ones."""
        if self.wcs is None:
            return np.diag([-1.0 if self.pixels.is_picture else 1.0, 1.0])
        steps = self.wcs.pixel_scale_matrix[[self.wcs.wcs.lat, self.wcs.wcs.lng], ::-1] * [[1], [-1]]
        return steps / np.linalg.norm(steps, axis=0)


@dataclass(frozen=True)
class Stack:
    """One or more objects in all their bands."""

    layers: list[Layer]

    def __len__(self) -> int:
        return self.layers[0].length("n")

    @property
    def is_single(self) -> bool:
        return "n" not in self.layers[0].axes


def _axes(pixels: Pixels, bands: int) -> str:
    shape = pixels.shape
    if len(shape) == 2:
        return "yx"
    if pixels.is_picture:
        return "nyxb"[-len(shape) :]
    layouts = {3: ["yxb", "byx"] + ["nyx"] * (bands == 1), 4: ["nyxb", "nbyx"]}.get(len(shape), [])
    for axes in layouts:
        sides = dict(zip(axes, shape, strict=True))
        if sides.get("b", 1) == bands and min(sides["y"], sides["x"]) >= LEAST_SIDE:
            return axes
    raise BadFile(
        pixels.path, f"has the shape {shape}, which does not fit {bands} band{'s' * (bands > 1)}; see --bands"
    )


def _bands(arrays: Sequence[Pixels], given: str) -> list[str]:
    """Each array's bands: from its header, else its file's name, else as given."""
    path, stated = arrays[0].path, [pixels.bands for pixels in arrays]
    if arrays[0].is_picture:
        return [""]
    if len({pixels.path for pixels in arrays}) > 1:
        return [bands or band_in_name(pixels.path) for bands, pixels in zip(stated, arrays, strict=True)]
    if len(arrays) > 1:
        if all(stated) and len(set(stated)) == len(stated):
            return stated
        if len(given) == len(arrays):
            return list(given)
        raise BadFile(path, f"has {len(arrays)} images that it does not name as distinct bands; name them with --bands")
    shape = arrays[0].shape
    may_be_cube = len(shape) > 2 and any(1 < side < LEAST_SIDE for side in shape)
    known = stated[0] if len(stated[0]) > 1 or not may_be_cube else ""
    if bands := known or ("" if may_be_cube or len(given) == 1 else band_in_name(path)) or given:
        return [bands]
    raise BadFile(path, "does not name its bands; name them with --bands")


def _layer(pixels: Pixels, bands: str, pixel_scale: float | None) -> Layer:
    wcs, axes = pixels.wcs(), _axes(pixels, len(bands))
    if "b" not in axes and len(bands) > 1:
        raise BadFile(pixels.path, f"is one plane, but has the bands {', '.join(bands)}; see --bands")
    if wcs is not None:
        scales = tuple(3600 * np.linalg.norm(wcs.pixel_scale_matrix, axis=0)[::-1].round(12))
    elif scale := pixel_scale or pixels.pixel_scale:
        scales = (scale, scale)
    else:
        raise BadFile(pixels.path, "does not state its pixel scale; give it with --pixel-scale")
    if not all(SCALES[0] <= scale <= SCALES[1] for scale in scales):
        raise BadFile(pixels.path, f"has pixels of {scales[1]:.3g} arcsec; the limits are {SCALES[0]} and {SCALES[1]}")
    layer = Layer(pixels, axes, bands, (float(scales[0]), float(scales[1])), wcs)
    if (side := max(layer.length("y"), layer.length("x"))) > LARGEST_TILE:
        raise BadFile(pixels.path, f"claims {side:,} pixels a side; the limit is {LARGEST_TILE:,}")
    return layer


def _aligned(layers: list[Layer], as_tile: bool) -> list[Layer]:
    """The layers on one flux scale, once they are seen to show the same sky the same way up."""
    first, zero_points = layers[0], [layer.pixels.zero_point for layer in layers]
    aligned, centre = [first], np.radians(first.centre()) if len(layers) > 1 else None
    for layer, zero_point in zip(layers[1:], zero_points[1:], strict=True):
        apart = 0 if as_tile else np.degrees(angular_separation(*centre, *np.radians(layer.centre()))) * 3600  # type: ignore[misc]
        if apart > SAME_PLACE:
            raise DifferentObjects(layer.pixels.path, f"its bands are centred {apart:.1f} arcsec apart")
        if layer.length("n") != first.length("n"):
            raise BadFile(layer.pixels.path, "its bands hold different numbers of objects")
        if np.abs(layer.to_sky() - first.to_sky()).max() > 0.03:
            raise BadFile(layer.pixels.path, "its bands are turned differently on the sky")
        gain = 1 if None in zero_points else 10 ** (0.4 * (zero_points[0] - zero_point))  # type: ignore[operator]
        aligned.append(layer._replace(gain=float(gain * np.prod(first.scales) / np.prod(layer.scales))))
    return aligned


@contextmanager
def open_stack(files: Sequence[Path], bands: str, pixel_scale: float | None, as_tile: bool = False) -> Iterator[Stack]:
    """One file, or one for each band. `bands` and `pixel_scale` supply what the files do not state."""
    with ExitStack() as opened:
        arrays = [pixels for file in files for pixels in opened.enter_context(open_pixels(file))]
        names = _bands(arrays, bands)
        if len(files) > 1:
            are_cubes = any(
                pixels.is_picture or (min(pixels.shape) < LEAST_SIDE and len(pixels.shape) > 3) for pixels in arrays
            )
            if are_cubes or len(arrays) > len(files) or sum(map(len, set(names))) != len(files):
                raise DifferentObjects(files[0], "is not one band of the files that are named like it")
        layers = [_layer(pixels, name, pixel_scale) for pixels, name in zip(arrays, names, strict=False)]
        yield Stack(_aligned(layers, as_tile))
