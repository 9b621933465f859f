"""The real KiDS pixels among the samples, at `surveys.ZERO_POINT`. Each reader gives None if its files are absent."""

from pathlib import Path

import numpy as np
from astropy.io import fits
from astropy.table import Table
from astropy.wcs import WCS

from lenslib.cache import cached_folder
from lenslib.containers import Cutouts
from lenslib.io.discovery import bare_name
from lenslib.io.samples import sample_files
from lenslib.surveys import KIDS, KIDS_UNIT, ZERO_POINT

FIELD_PIXEL = 0.339  # arcsec; inferred, since the headers are bare
CANDIDATE_ZERO_POINT = 24.7  # estimated, since the headers have none
BOLOGNA_MASK = 100


def _unpack_field(folder: Path, files: list[Path]) -> None:
    planes = {file.stem: fits.getdata(file, 1) for file in files}
    np.save(folder / "field.npy", np.stack([planes[band] for band in KIDS.bands], -1).astype("f4") * KIDS_UNIT)


def wide_field() -> np.ndarray | None:
    """(2600, 2600, 4) in ugri, with pixels of FIELD_PIXEL."""
    files = sample_files("kids_wide_field")
    return np.load(cached_folder(_unpack_field, files) / "field.npy", mmap_mode="c") if files else None


def native_cutout() -> np.ndarray | None:
    """(101, 101, 3) in gri: the one sample with the coadds' own pixels and noise."""
    files = sample_files("kids_gri_example")
    by_band = {file.stem[-1]: file for file in files}
    return np.stack([fits.getdata(by_band[band]) for band in "gri"], -1).astype("f4") * KIDS_UNIT if files else None


def published_candidates() -> Cutouts | None:
    """107 r-band cutouts of 151 pixels from the detection images, with `ra` and `dec`."""
    if not (files := sample_files("kids_dr4_r_candidates")):
        return None
    images, headers = zip(*(fits.getdata(file, header=True, memmap=False) for file in files), strict=True)
    ra, dec = np.transpose([WCS(header, fix=False).pixel_to_world_values(75, 75) for header in headers])
    meta = Table({"id": [bare_name(file).replace("_", " ") for file in files], "ra": ra, "dec": dec})
    return Cutouts(np.array(images, "f4")[..., None] * 10 ** (0.4 * (ZERO_POINT - CANDIDATE_ZERO_POINT)), meta, "r")


def bologna_examples() -> Cutouts | None:
    """Six lenses and six others from the challenge's own simulations (Metcalf et al. 2019)."""
    if not (files := sample_files("bologna_ground")):
        return None
    planes = {tuple(file.stem.lower().split("_")[1].split("-")): file for file in files}
    ids = sorted({number for _, number in planes})
    images = np.array([[fits.getdata(planes[band, number]) for band in KIDS.bands] for number in ids], "f4")
    meta = Table({"id": ids, "is_lens": [planes["r", number].parents[1].name == "lens" for number in ids]})
    return Cutouts(np.where(images == BOLOGNA_MASK, 0, images).transpose(0, 2, 3, 1) * KIDS_UNIT, meta, KIDS.bands)
