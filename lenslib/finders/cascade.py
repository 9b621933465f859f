"""Scoring cutouts in three steps, each of which sees only what the last one found promising."""

import numpy as np
from scipy.special import expit, logit

from lenslib.containers import Cutouts
from lenslib.finders.stored import Finder
from lenslib.finders.views import GRIDS, Seen, features, on_grid, standardise, turned_planes

BATCH_SIZE = 16  # keeps every step within the processor's cache
# The scores from which the judge is asked, and from which it is asked in all eight orientations.
GATES = (0.05, 0.2)


def _upright(seen: Seen) -> Seen:
    """Each cutout turned to put its light's centre in one octant, so that any turned copy of it scores the same."""
    light, planes = seen.planes.sum(axis=1), np.empty_like(seen.planes)
    places = np.arange(light.shape[-1], dtype=np.float32) - light.shape[-1] // 2
    rows, columns = (places @ light).sum(axis=1), (light @ places).sum(axis=1)
    for row, turn in enumerate(((rows < 0) + 2 * (columns < 0) + 4 * (np.abs(rows) < np.abs(columns))).tolist()):
        planes[row] = turned_planes(seen.planes[row], turn)
    return seen._replace(planes=planes)


def seen_scores(finder: Finder, seen: Seen, gates: tuple[float, float] = GATES) -> np.ndarray:
    """Scores (n, outputs). A gate of 0 passes every cutout, and a gate of 1 none."""
    inputs = features(_upright(seen))
    logits = finder.logits("screen", inputs)
    rows = np.flatnonzero(logits.max(axis=1) > logit(gates[0]))
    logits[rows] = finder.logits("judge", inputs[rows])
    for row in rows[logits[rows].max(axis=1) > logit(gates[1])]:
        views = np.array([turned_planes(inputs[row], turn) for turn in range(1, 8)])
        logits[row] = (logits[row] + finder.logits("judge", views).sum(axis=0)) / 8
    return expit(logits.astype(float))


def see(cutouts: Cutouts, pixel_scale: float, kind: str) -> Seen:
    """Cutouts in memory, with pixels of `pixel_scale` arcsec, as a finder sees them."""
    is_picture = cutouts.images.dtype == np.uint8
    bands = GRIDS[kind].picture_bands if is_picture else cutouts.bands
    planes = on_grid(np.moveaxis(cutouts.images, -1, 1), (pixel_scale, pixel_scale), is_picture, GRIDS[kind])
    return standardise(GRIDS[kind].in_slots(planes, bands), np.full(len(cutouts), is_picture), GRIDS[kind])


def cutout_scores(
    finder: Finder, cutouts: Cutouts, pixel_scale: float, gates: tuple[float, float] = GATES
) -> np.ndarray:
    """Scores (n, outputs) of cutouts in memory."""
    batches = (cutouts[start : start + 4 * BATCH_SIZE] for start in range(0, len(cutouts), 4 * BATCH_SIZE))
    return np.concatenate([seen_scores(finder, see(batch, pixel_scale, finder.kind), gates) for batch in batches])
