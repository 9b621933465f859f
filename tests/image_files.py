"""Small images in the layouts that astronomers keep them in."""

import numpy as np
from astropy.io import fits
from astropy.wcs import WCS

from lenslib.containers import Cutouts
from lenslib.simulate.kids import simulate_survey


def sky_header(ra=150.0, dec=2.0, scale=0.2, shape=(101, 101), angle=0.0, **cards):
    wcs, (cos, sin) = WCS(naxis=2), (np.cos(angle), np.sin(angle))
    wcs.wcs.ctype, wcs.wcs.crval = ["RA---TAN", "DEC--TAN"], [ra, dec]
    wcs.wcs.crpix, wcs.wcs.cd = (np.array(shape[::-1]) + 1) / 2, np.array([[-cos, sin], [sin, cos]]) * scale / 3600
    return fits.Header(dict(wcs.to_header()) | cards)


def write_image(path, planes, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    fits.writeto(path, planes, sky_header(shape=planes.shape[-2:], **options), overwrite=True)
    return path


def clear_lenses_and_others(count=8):
    """KiDS cutouts; the first half are clear lenses."""
    rng = np.random.default_rng(5)
    lenses = simulate_survey(np.ones(8 * count, bool), rng)
    lenses = lenses[np.argsort(lenses.meta["arc_magnitude"] - lenses.meta["einstein_radius"])[: count // 2]]
    return Cutouts.concatenate([lenses, simulate_survey(np.zeros(count // 2, bool), rng, magnitudes=(18, 21))])


def by_id(table, column="score"):
    return dict(zip(table["id"].tolist(), table[column].tolist(), strict=True))
