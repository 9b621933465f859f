"""Matching by position, and spectra that hold two redshifts (Grespan et al. 2024, Sects. 3.4 and 7)."""

import numpy as np
from astropy.coordinates import SkyCoord
from astropy.table import Table


def nearest(sky: SkyCoord, others: SkyCoord) -> tuple[np.ndarray, np.ndarray]:
    """For each position, the row of the nearest other and its distance in arcsec; infinite if there is none."""
    if not len(sky) or not len(others):
        return np.zeros(len(sky), int), np.full(len(sky), np.inf)
    rows, distance, _ = sky.match_to_catalog_sky(others)
    return rows, distance.arcsec


def blend_ratio(spectra: Table, *, squared: bool = True) -> np.ndarray:
    """The second peak over the rms of the third and fourth. Eq. 3 as printed lacks the squares."""
    power = 2 if squared else 1
    return np.asarray(spectra["sigma2"] / np.sqrt(spectra["sigma3"] ** power / 2 + spectra["sigma4"] ** power / 2))


def pair_types(spectra: Table) -> np.ndarray:
    """Such as "PG+ELG": passive or emission-line galaxy, or star, with the nearer of the two redshifts first."""
    first, second = (
        np.array(["star", "PG", "ELG"])[np.digitize(spectra[name], (40, 43))] for name in ("template1", "template2")
    )
    in_order = np.asarray(spectra["z1"] <= spectra["z2"])
    return np.where(in_order, first, second) + "+" + np.where(in_order, second, first)
