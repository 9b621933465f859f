"""The mock catalogue of lensed quasars of Oguri & Marshall 2010."""

from pathlib import Path

import numpy as np
from astropy.table import Table

COLUMNS = (
    *("images", "z_lens", "sigma_kms", "z_source", "unlensed_i", "lensed_i", "separation"),
    *("ellipticity", "ellipticity_angle", "shear", "shear_angle", "source_x", "source_y", "flag", "id"),
)


def read_mock_lenses(folder: Path) -> tuple[Table, dict[int, np.ndarray]]:
    """The lenses (angles in degrees), and by id their images: rows of x, y in arcsec and signed magnification."""
    lenses = Table(np.loadtxt(folder / "qso_mock_result+lensphot+lensgeom.dat", usecols=range(15)), names=COLUMNS)
    lines, images = iter((folder / "qso_mock_log.dat").read_text().splitlines()), {}
    for heading in lines:
        count, *_, name = heading.split()
        images[int(name)] = np.array([next(lines).split()[:3] for _ in range(int(count))], float)
    return lenses, images
