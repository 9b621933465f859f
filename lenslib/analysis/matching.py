"""Matching by position, and spectra that hold two redshifts (Grespan et al. 2024, Sects. 3.4 and 7)."""

from collections.abc import Callable

import numpy as np
from astropy.coordinates import SkyCoord
from astropy.table import Table
from scipy.spatial import KDTree

ARCSEC = np.radians(1 / 3600)


def _directions(ra: np.ndarray, dec: np.ndarray) -> np.ndarray:
    ra, dec = np.radians(ra), np.radians(dec)
    return np.c_[np.cos(dec) * np.cos(ra), np.cos(dec) * np.sin(ra), np.sin(dec)]


def matcher(ra: np.ndarray, dec: np.ndarray) -> Callable[..., tuple[np.ndarray, np.ndarray]]:
    """A function of positions in degrees, that gives the row of the nearest of these and its distance in arcsec.

    Beyond `within` arcsec they are -1 and infinite. Astropy's matching takes no such bound, which saves time.
    """
    tree = KDTree(_directions(ra, dec), balanced_tree=False)

    def match(ra: np.ndarray, dec: np.ndarray, within: float = np.inf) -> tuple[np.ndarray, np.ndarray]:
        chord, rows = tree.query(_directions(ra, dec), distance_upper_bound=within * ARCSEC)
        found = np.isfinite(chord)
        return np.where(found, rows, -1), np.where(found, 2 * np.arcsin(chord.clip(max=2) / 2) / ARCSEC, np.inf)

    return match


def close_pairs(ra: np.ndarray, dec: np.ndarray, within: float) -> np.ndarray:
    """The rows (pairs, 2) of positions in degrees that lie `within` arcsec of each other. NaN is near nothing."""
    rows = np.flatnonzero(np.isfinite(ra + dec))
    return rows[KDTree(_directions(ra, dec)[rows]).query_pairs(within * ARCSEC, output_type="ndarray")]


def nearest(sky: SkyCoord, others: SkyCoord) -> tuple[np.ndarray, np.ndarray]:
    """For each position, the row of the nearest other and its distance in arcsec; infinite if there is none."""
    return matcher(others.ra.deg, others.dec.deg)(sky.ra.deg, sky.dec.deg)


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
