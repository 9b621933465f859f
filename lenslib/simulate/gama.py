"""A stand-in for GAMA's spectra of the mock KiDS survey."""

import numpy as np
from astropy.table import Table

from lenslib.io.gama import AUTOZ_COLUMNS


def mock_autoz(objects: Table, rng: np.random.Generator) -> Table:
    """GAMA-like spectra, as `io.gama.read_autoz` gives them, of the mock galaxies to r = 19.8. The numbers are assumed.

    The second peak is a lens's source if its [O II] is in range, and otherwise noise at a random redshift.
    """
    if "kind" not in objects.colnames:  # real objects get no invented spectra
        return Table(names=("ra", "dec", *AUTOZ_COLUMNS))
    objects = objects[(objects["MAG_AUTO"] < 19.8) & (objects["kind"] != "star")]
    count, blended = len(objects), np.asarray(objects["z_source"] < 1.35)
    noise = np.sort(rng.normal(2.6, 0.4, (count, 3)))
    offset = rng.normal(size=(2, count)) * np.where(rng.random(count) < 0.1, 1.3, 0.15) / 3600
    passive = np.isin(objects["kind"], ["lens", "elliptical", "group"])
    columns = {
        "ra": objects["RAJ2000"] + offset[0],
        "dec": objects["DECJ2000"] + offset[1],
        "z1": objects["z"],
        "sigma1": rng.uniform(7, 13, count),
        "template1": np.where(passive, 40, rng.integers(43, 48, count)),
        "z2": np.where(blended, objects["z_source"], rng.uniform(0, 0.9, count)),
        "sigma2": noise[:, 2] + blended * rng.exponential(1.5, count),
        "template2": rng.integers(np.where(blended, 43, 40), 48),
    }
    return Table(columns | {"sigma3": noise[:, 1], "sigma4": noise[:, 0]})
