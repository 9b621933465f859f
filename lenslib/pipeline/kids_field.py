"""The real KiDS field and candidates among the samples, as cutouts on the coadds' pixels."""

import numpy as np
from astropy.table import Table, hstack
from scipy import fft

from lenslib.containers import Cutouts
from lenslib.io.kids import DETECTION_PIXEL
from lenslib.io.kids_samples import FIELD_PIXEL, published_candidates, wide_field
from lenslib.photometry import find_sources, photometry
from lenslib.stamps import resampled
from lenslib.surveys import KIDS

# Only the first half may be trained or calibrated on.
HALVES = {"calibration": slice(0, 1300), "unseen": slice(1300, 2600)}
FIELD_SEEING = (0.95, 1.05, 0.85, 0.92)  # arcsec in ugri, from its stars
# Half-light radii in arcsec: below the first a bright object is a star, and above the second part of something larger.
STAR_RADIUS, LARGEST_RADIUS = 0.77, 3.5


def _fine_noise(count: int, rng: np.random.Generator) -> np.ndarray:
    """The part of a coadd's noise that is finer than the field's pixels, which resampling cannot bring back."""
    frequency = np.abs(fft.fftfreq(KIDS.size, KIDS.pixel_scale))
    lost = np.maximum.outer(frequency, frequency) > 0.45 / FIELD_PIXEL
    turns = 2 * np.pi * np.outer(np.arange(1, len(KIDS.noise_correlation) + 1), frequency * KIDS.pixel_scale)
    response = 1 + np.dot(KIDS.noise_correlation, np.cos(turns))
    shaped = (lost * np.outer(response, response))[:, : KIDS.size // 2 + 1, None].astype(np.float32)
    white = rng.standard_normal((count, KIDS.size, KIDS.size, len(KIDS.bands)), np.float32)
    return fft.irfft2(fft.rfft2(white, axes=(1, 2)) * shaped, white.shape[1:3], axes=(1, 2)) * np.array(
        KIDS.pixel_noise, np.float32
    )


def field_cutouts(half: str, faintest: float) -> Cutouts | None:
    """Objects from r = 17 to `faintest` with their `photometry`; None without the field. Fine noise is added."""
    if (field := wide_field()) is None:
        return None
    field, margin = field[HALVES[half]], KIDS.size * KIDS.pixel_scale / FIELD_PIXEL / 2
    level = 9 * 10 ** (-0.25 * (faintest - 23.3))  # below the peak of nearly all that are so bright
    centres = find_sources(field[..., KIDS.bands.index("r")], level)
    centres = centres[((centres > margin) & (centres < np.array(field.shape[:2]) - margin)).all(axis=1)]
    images = resampled(field, centres, KIDS.pixel_scale / FIELD_PIXEL, KIDS.size)
    images += _fine_noise(len(images), np.random.default_rng(0))
    meta = hstack(
        [
            Table({"id": [f"field {row} {column}" for row, column in centres]}),
            photometry(images, KIDS.bands, KIDS.pixel_scale),
        ]
    )
    return Cutouts(images, meta, KIDS.bands)[
        (meta["r"] > 17) & (meta["r"] < faintest) & (meta["radius"] < LARGEST_RADIUS)
    ]


def field_galaxies(half: str = "calibration", faintest: float = 21) -> Cutouts | None:
    objects = field_cutouts(half, faintest)
    return objects and objects[objects.meta["radius"] > STAR_RADIUS]


def candidate_cutouts() -> Cutouts | None:
    """The published candidates, in the r band; None without them."""
    if (candidates := published_candidates()) is None:
        return None
    centre, step = np.array([candidates.images.shape[1:3]]) // 2, KIDS.pixel_scale / DETECTION_PIXEL
    return Cutouts(
        np.concatenate([resampled(image, centre, step, KIDS.size) for image in candidates.images]), candidates.meta, "r"
    )
