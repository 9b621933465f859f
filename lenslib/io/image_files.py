"""The arrays of pixels in a FITS, NumPy, HDF5 or picture file, with what the file says about them."""

import functools
import gzip
import re
import shutil
import struct
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits
from astropy.wcs import WCS
from PIL import Image

from lenslib.errors import BadFile, LenslibError
from lenslib.io.discovery import BAND_WORD, BANDS, COMPANION, PICTURES, has_ending
from lenslib.io.fits_files import open_fits, sliceable

LEAST_SIDE, LARGEST_CUTOUT, LARGEST_TILE = 9, 2048, 100_000  # pixels
LARGEST_ARRAY = 2**42  # bytes
BAND_KEYS = ("BAND", "FILTER", "FILT_ID", "FPA.FILTER", "EXTNAME")
ZERO_POINT_KEYS = ("MAGZERO", "MAGZP", "PHOTZP", "MZP_AB", "ZEROPNT", "FPA.ZP")
SCALE_KEYS = ("PIXSCALE", "PIXEL_SCALE", "PIXEL_SCALE_ARCSEC")
WCS_CARD = re.compile(
    r"(CTYPE|CRVAL|CRPIX|CDELT|CUNIT|CROTA)[12]$|(CD|PC|PV)[12]_\d+$|PC00[12]00[12]|[AB]P?_(ORDER|\d)|L(ON|AT)POLE"
)


class NoImage(BadFile):
    """A sound file that holds something else."""


@dataclass(frozen=True)
class Pixels:
    """One array, read only when sliced. `cards` is its header or attributes, with keys in upper case."""

    path: Path
    values: Any
    shape: tuple[int, ...]
    is_picture: bool = False
    cards: Mapping[str, Any] = field(default_factory=dict)
    positions: tuple[Any, Any] | None = None  # ra and dec of a stack's objects

    @property
    def bands(self) -> str:
        """As the file states them; else empty."""
        listed = "".join(np.char.lower(np.atleast_1d(self.cards.get("BANDS", "")).astype(str)))
        if (letters := re.sub(r"[ ,]", "", listed)) and set(letters) <= set(BANDS):
            return letters
        words = (BAND_WORD.search(str(self.cards.get(key, ""))) for key in BAND_KEYS)
        return next((word[0].lower() for word in words if word), "")

    @property
    def zero_point(self) -> float | None:
        if isinstance(flux := self.cards.get("FLUXMAG0"), float) and flux > 0:
            return 2.5 * np.log10(flux)
        return next((value for key in ZERO_POINT_KEYS if isinstance(value := self.cards.get(key), int | float)), None)

    @property
    def pixel_scale(self) -> float | None:
        """In arcsec, where it is stated apart from a WCS."""
        return next(
            (float(value) for key in SCALE_KEYS if isinstance(value := self.cards.get(key), float | np.floating)), None
        )

    def wcs(self) -> WCS | None:
        if not str(self.cards.get("CTYPE1", "")).startswith(("RA--", "DEC-")):
            return None
        cards = {key: value for key, value in self.cards.items() if WCS_CARD.match(key)}
        if not any(key.startswith(("CD1", "CDELT")) for key in cards):
            return None
        places = [f"{name}{axis}" for name in ("CRVAL", "CRPIX") for axis in (1, 2)]
        is_plain = str(cards["CTYPE1"]).endswith("-TAN") and not any(key.startswith(("A_", "PV")) for key in cards)
        in_degrees = all(cards.get(f"CUNIT{axis}", "deg") == "deg" for axis in (1, 2))
        # Otherwise astropy derives more from the pointing, such as the pole, and a copy would keep another's.
        if not (is_plain and in_degrees and cards.keys() >= set(places)) or 90 in (cards["CRVAL1"], cards["CRVAL2"]):
            return WCS(cards, fix=False)
        values = [cards.pop(key) for key in places]
        wcs = _projection(tuple(cards.items())).deepcopy()
        wcs.wcs.crval, wcs.wcs.crpix = values[:2], values[2:]
        return wcs


@functools.lru_cache(16)
def _projection(cards: tuple[tuple[str, Any], ...]) -> WCS:
    """A survey's cutouts differ only in where they point, and a copy takes a tenth of the time of a new WCS."""
    return WCS(dict(cards), fix=False)


def _is_image(shape: tuple[int, ...]) -> bool:
    return sum(side >= LEAST_SIDE for side in shape) >= 2


def _cards(header: fits.Header) -> dict[str, Any]:
    """The cards that matter here. Parsing every value would take longer than scoring the image."""
    wanted = {*BAND_KEYS, *ZERO_POINT_KEYS, *SCALE_KEYS, "BANDS", "FLUXMAG0", "EXTTYPE"}
    return {key.upper(): header[key] for key in header if key.upper() in wanted or WCS_CARD.match(key)}


@contextmanager
def _fits(path: Path) -> Iterator[list[Pixels]]:
    with open_fits(path) as hdus:
        found, shared = [], _cards(hdus[0].header) if not hdus[0].size else {}
        for hdu in hdus:
            if (
                hdu.is_image
                and _is_image(hdu.shape)
                and not COMPANION.search(f"{hdu.name} {hdu.header.get('EXTTYPE')}")
            ):
                found.append(Pixels(path, sliceable(hdu), hdu.shape, False, shared | _cards(hdu.header)))
        yield found


def _named_arrays(path: Path, arrays: Mapping[str, Any], attributes: Mapping[str, Any]) -> list[Pixels]:
    """The one image array of a container, or its arrays named after bands."""
    images = {name: array for name, array in arrays.items() if array.dtype.kind in "fiu" and _is_image(array.shape)}
    images = {name: array for name, array in images.items() if not COMPANION.search(name)}
    by_band = {name: array for name, array in images.items() if BAND_WORD.search(name)}
    if len(images) > 1 and not by_band:
        images = {name: array for name, array in images.items() if name.lower() in ("image", "images")} or images
        if len(images) > 1:
            raise BadFile(path, f"holds several arrays of images ({', '.join(images)}); name one of them images")
    named = {name.upper(): array for name, array in arrays.items()}
    small = {key: named[key][()] for key in ("BANDS", *SCALE_KEYS) if key in named and named[key].size < 9}
    positions = (named["RA"], named["DEC"]) if {"RA", "DEC"} <= set(named) else None
    found = []
    for name, array in (by_band if len(images) > 1 else images).items():
        stated = {**attributes, **getattr(array, "attrs", {})}
        cards = small | {key.upper(): value for key, value in stated.items()} | {"EXTNAME": name}
        is_picture = array.dtype == np.uint8 and array.shape[-1] in (3, 4)
        found.append(Pixels(path, array, array.shape, is_picture, cards, positions))
    return found


def _npz_member(path: Path, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> np.ndarray | None:
    """Mapped from disk unless it is compressed. Arrays of Python objects are pickles, and are never opened."""
    with archive.open(member) as stream:
        version = np.lib.format.read_magic(stream)
        read_header = np.lib.format.read_array_header_1_0 if version == (1, 0) else np.lib.format.read_array_header_2_0
        shape, is_fortran, dtype = read_header(stream)
        start, order = stream.tell(), "F" if is_fortran else "C"
        if dtype.hasobject:
            return None
        if member.compress_type != zipfile.ZIP_STORED or not shape:
            return np.frombuffer(stream.read(), dtype).reshape(shape, order=order)  # type: ignore[call-overload]
    with open(path, "rb") as raw:
        raw.seek(member.header_offset + 26)
        start += member.header_offset + 30 + sum(struct.unpack("<HH", raw.read(4)))
    return np.memmap(path, dtype, "r", start, shape, order)  # type: ignore[call-overload]


@contextmanager
def _npz(path: Path) -> Iterator[list[Pixels]]:
    with zipfile.ZipFile(path) as archive:
        members = {each.filename[:-4]: _npz_member(path, archive, each) for each in archive.infolist()}
    yield _named_arrays(path, {name: array for name, array in members.items() if array is not None}, {})


@contextmanager
def _npy(path: Path) -> Iterator[list[Pixels]]:
    yield _named_arrays(path, {"": np.lib.format.open_memmap(path, "r")}, {})


@contextmanager
def _hdf5(path: Path) -> Iterator[list[Pixels]]:
    import h5py

    with h5py.File(path, locking=False) as store:
        arrays: dict[str, Any] = {}
        store.visititems(lambda name, item: arrays.update({name: item}) if isinstance(item, h5py.Dataset) else None)
        yield _named_arrays(path, arrays, store.attrs)


@contextmanager
def _picture(path: Path) -> Iterator[list[Pixels]]:
    with Image.open(path, formats=("PNG", "JPEG")) as picture:
        if max(picture.size) > LARGEST_CUTOUT:
            raise BadFile(path, f"is {picture.width} x {picture.height} pixels; the limit is {LARGEST_CUTOUT} a side")
        values = np.asarray(picture if picture.mode == "I;16" else picture.convert("RGB"))
    if values.ndim == 3 and (values == values[..., :1]).all():
        values = values[..., 0]
    yield [Pixels(path, values, values.shape, is_picture=True)]


OPENERS: dict[tuple[str, ...], Callable] = {
    PICTURES: _picture,
    (".npy",): _npy,
    (".npz",): _npz,
    (".h5", ".hdf5"): _hdf5,
}


@contextmanager
def open_pixels(path: Path) -> Iterator[list[Pixels]]:
    """A file's arrays of sky, without its weights and masks. A fault, now or within the block, raises BadFile."""
    try:
        with next((opener for endings, opener in OPENERS.items() if has_ending(path, endings)), _fits)(path) as found:
            if not found:
                raise NoImage(path, f"holds no image of numbers that is {LEAST_SIDE} pixels or more a side")
            for pixels in found:
                if 4 * np.prod(pixels.shape, dtype=float) > LARGEST_ARRAY:
                    raise BadFile(path, f"claims a shape of {pixels.shape}, which is beyond the limit of 4 TB")
            yield found
    except LenslibError:
        raise
    except Exception as error:  # each library reports damage in its own way
        cause = "not a PNG or JPEG picture" if isinstance(error, Image.UnidentifiedImageError) else str(error)
        raise BadFile(path, getattr(error, "strerror", None) or f"cannot be read: {cause}") from error


def unpack(path: Path, target: Path) -> None:
    """Write a gzipped or compressed npz file out plain, so that parts of it can be read without the whole."""
    if path.suffix.lower() == ".gz":
        with gzip.open(path) as source, open(target, "wb") as plain:
            shutil.copyfileobj(source, plain)
        return
    with zipfile.ZipFile(path) as archive, zipfile.ZipFile(target, "w") as copy:
        for name in archive.namelist():
            with archive.open(name) as member, copy.open(name, "w", force_zip64=True) as stored:
                shutil.copyfileobj(member, stored)
