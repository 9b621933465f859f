"""Colour stamps of CFHTLS lens candidates, graded by the experts of Space Warps (More et al. 2016)."""

from collections.abc import Sequence
from pathlib import Path

import h5py
import numpy as np
from astropy.table import Table
from PIL import Image

from lenslib import paths
from lenslib.cache import atomic
from lenslib.containers import Cutouts

FOLDER = "spacewarps_cfhtls"
PICTURE_SCALE = 0.2  # arcsec a pixel
CENTRE, SIDE, SIZE = 243, 375.9, 121  # the square of an original PNG that becomes a stamp


def stamps_file() -> Path:
    return paths.samples() / FOLDER / "stamps.h5"


def build_stamps(originals: Sequence[Path], target: Path) -> None:
    """Cut the stamps from PNGs named CFHTLSJ..._SpaceWarps_ZOOID_gradeGRADE_30asec_gri.png."""
    box, pictures = 2 * (CENTRE - SIDE / 2,) + 2 * (CENTRE + SIDE / 2,), []
    for file in originals:
        with Image.open(file) as picture:
            pictures.append(np.asarray(picture.convert("RGB").resize((SIZE, SIZE), Image.Resampling.BOX, box)))
    words = [file.name.split("_") for file in originals]
    with atomic(target) as scratch, h5py.File(scratch, "w") as store:
        store["rgb"] = np.array(pictures)
        store["original_name"] = np.array([file.name for file in originals], "S")
        store["zoo_id"] = np.array([each[2] for each in words], "S")
        store["expert_grade"] = [float(each[3].removeprefix("grade")) for each in words]


def read_stamps() -> Cutouts | None:
    """The lenses (mean grade of 2 or more) and look-alikes (under 1) as 8-bit i, r, g pictures. None if absent.

    Stamps that share an `object` come from one image.
    """
    if not stamps_file().is_file():
        return None
    with h5py.File(stamps_file()) as store:
        grade, pictures = store["expert_grade"][:], store["rgb"][:]
        meta = Table({"id": store["original_name"][:].astype(str), "object": store["zoo_id"][:].astype(str)})
    meta["is_lens"] = grade >= 2
    return Cutouts(pictures[:, ::-1], meta, "irg")[(grade >= 2) | (grade < 1)]
