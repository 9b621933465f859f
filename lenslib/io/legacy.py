"""Cutouts and colour pictures of the DESI Legacy Imaging Surveys, as DES-like griz `Cutouts`."""

import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from astropy.table import Table
from astropy.wcs import WCS
from PIL import Image

from lenslib.containers import Cutouts
from lenslib.errors import BadFile
from lenslib.io.discovery import bare_name
from lenslib.io.fits_files import open_fits
from lenslib.surveys import DES, ZERO_POINT

NANOMAGGY = 10 ** (0.4 * (ZERO_POINT - 22.5))

# The viewer's colour stretch for grz data (legacysurvey/imagine): weights of g, r and z, a pedestal, and a softening.
PICTURE_WEIGHTS = np.array([6.0, 3.4, 2.2])
PICTURE_PEDESTAL = 0.03
PICTURE_SOFTENING = 20.0


def with_i_band(grz: np.ndarray) -> np.ndarray:
    """griz from grz (..., 3), with i interpolated in wavelength between r and z. It adds no information."""
    _, r, i, z = DES.wavelengths
    share = (i - r) / (z - r)
    return np.insert(grz, 2, (1 - share) * grz[..., 1] + share * grz[..., 2], axis=-1).astype(np.float32)


def _read_cube(path: Path, size: int) -> np.ndarray:
    with open_fits(path) as hdus:
        header, cube = hdus[0].header, hdus[0].data
        bands = str(header.get("BANDS", "")).strip().lower()
        if cube is None or cube.ndim != 3 or len(bands) != len(cube):
            raise BadFile(path, "not a Legacy Surveys cutout: expected a cube with its bands named in BANDS")
        wcs = WCS(header, naxis=2)
        scale = np.sqrt(np.abs(np.linalg.det(wcs.pixel_scale_matrix))) * 3600
        if not wcs.has_celestial or abs(scale / DES.pixel_scale - 1) > 0.03:
            found = f"{scale:.3f} arcsec pixels" if wcs.has_celestial else "no WCS"
            raise BadFile(path, f"has {found}; cutouts of {DES.pixel_scale} arcsec pixels are needed")
        if min(cube.shape[1:]) < size:
            raise BadFile(path, f"is {cube.shape[2]} x {cube.shape[1]} pixels; at least {size} a side are needed")
        top, left = ((side - size + 1) // 2 for side in cube.shape[1:])
        planes = NANOMAGGY * cube[:, top : top + size, left : left + size].astype(np.float32)
    if not np.isfinite(planes).all():
        raise BadFile(path, "has NaN or infinite pixels near its centre")
    # The service fills a band that was not observed with zeros.
    observed = {band: plane for band, plane in zip(bands, planes, strict=True) if plane.any()}
    if missing := [band for band in "grz" if band not in observed]:
        raise BadFile(path, f"has no data in {', '.join(missing)}")
    image = np.stack([observed[band] for band in DES.bands if band in observed], axis=-1)
    return image if "i" in observed else with_i_band(image)


def read_cutouts(files: Sequence[Path], size: int = DES.size) -> tuple[Cutouts, list[BadFile]]:
    """The central `size` pixels of each FITS cube, and an error for each file that could not be used."""
    images, used, errors = [], [], []
    for path in files:
        try:
            images.append(_read_cube(path, size))
            used.append(path)
        except BadFile as error:
            errors.append(error)
    meta = Table({"id": np.array([bare_name(path) for path in used], str)})
    return Cutouts(np.array(images, np.float32).reshape(-1, size, size, len(DES.bands)), meta, DES.bands), errors


def undo_stretch(rgb: np.ndarray) -> np.ndarray:
    """griz flux from 8-bit pictures (..., rows, columns, 3) with north at the top. Saturated cores stay too faint."""
    colour = rgb[..., ::-1, :, ::-1] / 255
    shown = colour.mean(axis=-1, keepdims=True).clip(1e-6)
    intensity = np.sinh(shown * np.sqrt(PICTURE_SOFTENING)) / PICTURE_SOFTENING
    return with_i_band((colour * intensity / shown - PICTURE_PEDESTAL) / PICTURE_WEIGHTS * NANOMAGGY)


def as_picture(image: np.ndarray, quality: int = 90) -> np.ndarray:
    """One griz cutout as the viewer would serve it: stretched, without i, in 8 bits, and through JPEG."""
    weighted = image[..., [0, 1, 3]] / NANOMAGGY * PICTURE_WEIGHTS + PICTURE_PEDESTAL
    intensity = weighted.clip(0).mean(axis=-1, keepdims=True).clip(1e-6)
    colour = weighted * np.arcsinh(PICTURE_SOFTENING * intensity) / np.sqrt(PICTURE_SOFTENING) / intensity
    stream = io.BytesIO()
    Image.fromarray(np.rint(255 * colour.clip(0, 1)).astype(np.uint8)[::-1, :, ::-1]).save(
        stream, "JPEG", quality=quality
    )
    return np.asarray(Image.open(stream))


def read_pictures(files: Sequence[Path]) -> Cutouts:
    """Colour JPEGs of one size, as approximate fluxes."""
    pictures = []
    for path in files:
        with Image.open(path) as picture:
            pictures.append(np.asarray(picture.convert("RGB")))
    return Cutouts(undo_stretch(np.array(pictures)), Table({"id": [path.stem for path in files]}), DES.bands)
