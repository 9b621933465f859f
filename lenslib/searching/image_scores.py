"""Scoring the pieces of a search of images, and saying which scores are not to be trusted."""

from collections.abc import Iterator, Sequence

import numpy as np

from lenslib.columns import Columns, gathered, joined
from lenslib.finders.cascade import BATCH_SIZE, seen_scores
from lenslib.finders.stored import Finder
from lenslib.finders.views import GRIDS, NOISE_SPREAD, standardise
from lenslib.searching.images import Opened, grid_planes, open_piece
from lenslib.searching.pieces import Options, Piece, remarks, spans

# What the finders were trained on.
FAMILIAR_SCALES = (0.1, 0.5)  # arcsec a pixel
LEAST_FIELD = {"arcs": 9.0, "quads": 5.0}  # arcsec
LEAST_PEAK, MOST_PEAK = 4.0, 2e4  # over the noise, near the centre


def _cutouts(opened: Opened, kind: str) -> Iterator[Columns]:
    """Batches of `planes`, with the file's `field` and `scale` in arcsec and the number of bands `expected`."""
    first = opened.layers[0]
    field = np.inf if opened.centres else min(first.length("y") * first.scales[0], first.length("x") * first.scales[1])
    expected = len("".join(layer.bands for layer in opened.layers).replace("-", ""))
    facts = {"is_picture": first.pixels.is_picture, "field": field, "scale": min(first.scales), "expected": expected}
    for span in spans(len(opened.rows["id"]), BATCH_SIZE):
        planes = grid_planes(opened, slice(span.start, span.stop), GRIDS[kind])
        yield {"planes": planes} | {name: np.full(len(span), value) for name, value in facts.items()}


def _measured(batch: Columns, finder: Finder) -> Columns:
    """With scores and measurements in place of the planes."""
    planes = batch.pop("planes")
    seen = standardise(planes, batch["is_picture"], GRIDS[finder.kind])
    size, present = planes.shape[-1], np.isfinite(seen.noise)
    middle = slice(size // 2 - 7, size // 2 + 8)
    return batch | {
        "scores": seen_scores(finder, seen),
        "bands": present.sum(axis=1),
        "has_centre": (present & ~np.isnan(planes[:, :, size // 2, size // 2])).any(axis=1),
        "peak": (seen.planes[:, :, middle, middle].reshape(*present.shape, -1).max(axis=2) / seen.noise).max(axis=1),
        "masked": np.isnan(planes[:, :, 1::4, 1::4].reshape(*present.shape, -1)).all(axis=1).mean(axis=1),
        "spread": np.abs(np.log(np.where(present, seen.noise, 1))).max(axis=1),
    }


def _verdicts(measured: Columns, options: Options) -> Columns:
    """The scores, `status` and remarks."""
    field, scale, bands, peak, masked = (measured[name] for name in ("field", "scale", "bands", "peak", "masked"))
    grid, is_small = GRIDS[options.kind], field < LEAST_FIELD[options.kind]
    reasons = {"too small a cutout": (bands == 0) & is_small, "no data": bands == 0}
    reasons["no data at the centre"] = ~measured["has_centre"]
    status = np.select(list(reasons.values()), list(reasons), "ok")
    uncovered = 1 - np.minimum(1, field / (grid.size * grid.pixel_scale)) ** 2
    unfamiliar = {
        "pixel scale": (scale < FAMILIAR_SCALES[0] * 0.98) | (scale > FAMILIAR_SCALES[1]),
        "small cutout": is_small,
        "nothing at the centre": peak < LEAST_PEAK,
        "no noise": peak > MOST_PEAK,
        "bands in different units": measured["spread"] > 0.999 * np.log(NOISE_SPREAD),
        "mostly masked": masked > uncovered + 0.5 * (1 - uncovered),
    }
    notes = {
        "a band has no data": bands < measured["expected"],
        "partly masked or off the edge": masked > uncovered + 0.1,
        "pixel scale from the WCS": abs((options.pixel_scale or scale) / scale - 1) > 0.02,
    }
    scored, said = status == "ok", {"unfamiliar": unfamiliar, "note": notes}
    return (
        dict(zip(("score", "double_score"), np.where(scored, measured["scores"].T, np.nan), strict=False))
        | {"status": status}
        | {name: np.where(scored, remarks(holds, len(status)), "") for name, holds in said.items()}
    )


def score_images(task: Sequence[Piece], finder: Finder, options: Options) -> Columns:
    """The rows of all its pieces, each with the number of its `piece`. Files of one object share a batch."""
    parts: list[Columns] = []

    def cutouts() -> Iterator[Columns]:
        for number, piece in enumerate(task):
            for opened in open_piece(piece, options):
                rows = opened.rows if isinstance(opened, Opened) else opened
                parts.append(rows | {"piece": np.full(len(rows["id"]), number)})
                yield from _cutouts(opened, options.kind) if isinstance(opened, Opened) else ()

    measured = [_measured(batch, finder) for batch in gathered(cutouts(), BATCH_SIZE)]
    rows = joined(parts)
    was_read = rows["status"] == ""
    for name, values in (_verdicts(joined(measured), options) if measured else {}).items():
        rows[name] = rows[name].astype(np.result_type(rows[name], values))
        rows[name][was_read] = values
    return rows
