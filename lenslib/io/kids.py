"""Tiles of KiDS DR4: their catalogues, and cutouts from their coadds."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from astropy.io import fits
from astropy.table import Table
from astropy.wcs import WCS
from astropy.wcs.utils import proj_plane_pixel_scales

from lenslib.containers import Cutouts
from lenslib.errors import BadFile, LenslibError
from lenslib.io.discovery import find_files
from lenslib.io.fits_files import column, has_columns, open_fits
from lenslib.surveys import KIDS, KIDS_UNIT

COLUMNS = (
    *("ID", "RAJ2000", "DECJ2000", "MAG_AUTO", "FLUX_RADIUS", "Flag", "IMAFLAGS_ISO", "MASK", "SG2DPHOT"),
    *("Z_B", "Z_B_MIN", "Z_B_MAX", "Z_ML", "EXTINCTION_r", "COLOUR_GAAP_g_r", "COLOUR_GAAP_r_i"),
)
DETECTION_PIXEL = 0.214  # arcsec: FLUX_RADIUS is measured on the detection images
FILE_NAME = re.compile(r"KiDS_DR4\.\d_(?P<tile>[\d.]+_-?[\d.]+)_(?P<part>[ugri]_sci|ugriZYJHKs_cat)\.fits", re.I)
BATCH = 256  # cutouts read before the files are closed, which frees the pages that were touched


@dataclass(frozen=True)
class Tile:
    name: str
    catalogue_file: Path
    image_files: tuple[Path, ...]  # in the order of KIDS.bands

    def catalogue(self) -> Table:
        """COLUMNS, and the tile's name as KIDS_TILE."""
        with open_fits(self.catalogue_file) as hdus:
            objects = next((hdu for hdu in hdus if has_columns(hdu, "RAJ2000")), hdus[-1])
            table = Table({name: column(objects, name.upper()) for name in COLUMNS})
        table["KIDS_TILE"] = self.name
        return table

    def _planes(self, path: Path, rows: Table) -> np.ndarray:
        """(rows, size, size) in the file's units, all NaN for an object too near the edge."""
        planes, half = np.full((len(rows), KIDS.size, KIDS.size), np.nan, np.float32), KIDS.size // 2
        with open_fits(path) as hdus:
            hdu = next((hdu for hdu in hdus if hdu.is_image and len(hdu.shape) == 2), None)
            if hdu is None or not (wcs := WCS(hdu.header)).has_celestial:
                raise BadFile(path, "holds no image with a WCS")
            if not np.allclose(scale := proj_plane_pixel_scales(wcs) * 3600, KIDS.pixel_scale, rtol=0.01):
                raise BadFile(path, f"has {scale[0]:.3f} arcsec pixels, where the coadds have {KIDS.pixel_scale}")
            pixels = hdu.section if isinstance(hdu, fits.CompImageHDU) else hdu.data  # the latter is mapped, not read
            x, y = np.rint(wcs.world_to_pixel_values(rows["RAJ2000"], rows["DECJ2000"]))
            inside = (np.minimum(x, y) >= half) & (x < hdu.shape[1] - half) & (y < hdu.shape[0] - half)
            for row, left, bottom in zip(
                np.flatnonzero(inside), x[inside].astype(int) - half, y[inside].astype(int) - half, strict=True
            ):
                planes[row] = pixels[bottom : bottom + KIDS.size, left : left + KIDS.size]
        return planes

    def cutouts(self, rows: Table) -> Iterator[Cutouts]:
        """The catalogue's `rows` in batches, each with its own metadata. Those at the edge or with NaN are left out."""
        with open_fits(self.catalogue_file) as hdus:
            corrections = np.array([hdus[0].header.get(f"DMAG_{band.upper()}", 0.0) for band in KIDS.bands])
        scale = (KIDS_UNIT * 10 ** (-0.4 * corrections)).astype(np.float32)
        for start in range(0, len(rows), BATCH):
            batch = rows[start : start + BATCH]
            images = np.stack([self._planes(path, batch) for path in self.image_files], axis=-1) * scale
            batch["id"] = batch["ID"]
            yield Cutouts(images, batch, KIDS.bands)[np.isfinite(images).all(axis=(1, 2, 3))]


def find_tiles(folder: Path) -> list[Tile]:
    """The tiles anywhere under a folder, by name. Each needs its catalogue and all four coadds."""
    found: dict[str, dict[str, Path]] = {}
    for file in find_files(folder):
        if match := FILE_NAME.match(file.name):
            found.setdefault(match["tile"], {})[match["part"].lower()] = file  # DR4.1 sorts after DR4.0
    if not found:
        raise LenslibError(f"{folder.absolute()}: no file is named like KiDS_DR4.0_135.0_0.5_r_sci.fits")
    parts = ["ugrizyjhks_cat", *(f"{band}_sci" for band in KIDS.bands)]
    for name, files in found.items():
        if missing := [part for part in parts if part not in files]:
            raise LenslibError(f"{folder.absolute()}: tile {name} has no file ending in {', '.join(missing)}")
    return [
        Tile(f"KIDS_{name}", files[parts[0]], tuple(files[part] for part in parts[1:]))
        for name, files in sorted(found.items())
    ]
