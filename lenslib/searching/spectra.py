"""Planning and scoring a search of spectra."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from lenslib.columns import Columns, joined
from lenslib.errors import BadFile
from lenslib.finders.line_features import propose
from lenslib.finders.spectra import judged
from lenslib.finders.stored import Finder
from lenslib.io.desi_catalogs import REDSHIFT_RANGE
from lenslib.io.discovery import bare_name, has_ending
from lenslib.io.redshifts import Redshifts, join_redshifts
from lenslib.io.spectra import SpectraFile, open_spectra
from lenslib.searching.pieces import OPENING, SMALL_FILE, Piece, blank_rows, remarks, spans
from lenslib.surveys import DESI_WAVE

MIN_GOOD_PIXELS = 1000
LARGE_COADD, ROWS_AT_ONCE = 2**28, 2048  # bytes beyond which a file is cut into pieces of so many spectra
BYTES_A_SPECTRUM = 450_000  # of a pipeline coadd, with its resolution matrix
BATCH_SIZE = 250
FAMILIAR_SCATTER = (0.3, 12.0)  # of the filter's S/N, which is 1 for pure noise of the stated size


def spectrum_pieces(files: Sequence[Path], redshifts: Redshifts | None) -> Iterator[Piece]:
    """With `redshifts` each file is opened now, so that a piece carries only the redshifts that it needs."""
    for file in files:
        size = file.stat().st_size if file.is_file() else 0
        if redshifts is None and (size <= LARGE_COADD or has_ending(file, [".gz"])):
            yield Piece((file,), guess=1 if size < SMALL_FILE else size // BYTES_A_SPECTRUM)
            continue
        try:
            with OPENING:
                meta = open_spectra(file, slice(0, 0)).whole
        except BadFile as error:
            yield Piece((file,), status=f"error: {error.cause}")
            continue
        if redshifts is not None:
            join_redshifts(meta, redshifts)
        for rows in spans(max(1, len(meta["id"])), ROWS_AT_ONCE):
            names = () if redshifts is None else ("z", "spectype", "zwarn")
            yield Piece((file,), rows, {name: np.array(meta[name][rows.start : rows.stop]) for name in names})


def status_of(objtype: np.ndarray, spectype: np.ndarray, good: np.ndarray) -> np.ndarray:
    """Either "ok", or why a spectrum gets no score."""
    reasons = {
        "sky fibre": objtype == "SKY",
        "no data": good < MIN_GOOD_PIXELS,
        "not a target": np.isin(objtype, ["NON", "BAD"]),
        "classed as a star": spectype == "STAR",
        "classed as a galaxy": spectype == "GALAXY",
    }
    return np.select(list(reasons.values()), list(reasons), "ok")


def good_pixels(flux: np.ndarray, ivar: np.ndarray) -> np.ndarray:
    """Counted on every seventh, which is near enough."""
    return 7 * np.count_nonzero(ivar[:, ::7] * flux[:, ::7], axis=1)


def notes_of(z: np.ndarray, zwarn: np.ndarray, noise: np.ndarray, good: np.ndarray) -> np.ndarray:
    notes = {
        "no redshift": np.isnan(z),
        f"beyond z = {REDSHIFT_RANGE[1]}": z > REDSHIFT_RANGE[1],
        "redshift warning": zwarn != 0,
        "large gaps": good < 0.75 * DESI_WAVE.size,
        "noise estimated": noise == "estimated",
    }
    return remarks(notes, len(z))


def open_piece(piece: Piece) -> SpectraFile:
    with OPENING:
        opened = open_spectra(piece.files[0], piece.span)
    if not len(opened):
        raise BadFile(piece.files[0], "it holds no spectra")
    meta = opened.meta
    meta |= piece.listed
    meta["z"] = np.where(meta["z"] > -0.01, meta["z"], np.nan)  # catalogues mark an unknown redshift as -1 or -99
    return opened


def _measure(opened: SpectraFile, rows: slice, finder: Finder) -> Columns:
    meta, (flux, ivar) = opened.meta, opened.read(rows)
    good = good_pixels(flux, ivar)
    status = status_of(meta["objtype"][rows], meta["spectype"][rows], good)
    scored = status == "ok"
    kept = slice(None) if scored.all() else scored
    found = propose(flux[kept], ivar[kept], meta["z"][rows][kept], meta["noise"][rows][kept] == "estimated")
    best = judged(finder, found) | {"scatter": found.scatter}
    measured = {name: np.full(len(good), np.nan) for name in best}
    for name, values in best.items():
        measured[name][scored] = values
    return measured | {"good": good, "status": status}


def _score(piece: Piece, finder: Finder) -> Columns:
    file = piece.files[0] if piece.files else Path()
    try:
        opened = None if piece.status else open_piece(piece)
        status = piece.status
    except BadFile as error:
        opened, status = None, f"error: {error.cause}"
    if opened is None:
        ids = piece.listed.get("id", [bare_name(file)])
        return blank_rows("spectra", len(ids), id=ids, file=str(file) if piece.files else "", status=status)
    meta, count = opened.meta, len(opened)
    measured = joined(_measure(opened, slice(span.start, span.stop), finder) for span in spans(count, BATCH_SIZE))
    unfamiliar = {
        "noise unlike its inverse variance": np.clip(measured["scatter"], *FAMILIAR_SCATTER) != measured["scatter"],
        "mostly masked": measured["good"] < 0.5 * DESI_WAVE.size,
    }
    said = {
        "unfamiliar": remarks(unfamiliar, count),
        "note": notes_of(meta["z"], meta["zwarn"], meta["noise"], measured["good"]),
    }
    said = {name: np.where(measured["status"] == "ok", texts, "") for name, texts in said.items()}
    return blank_rows("spectra", count, **meta, **measured, **said, z_lens=meta["z"])


def score_spectra(task: Sequence[Piece], finder: Finder) -> Columns:
    """The rows of all its pieces, each with the number of its `piece`."""
    parts = [_score(piece, finder) for piece in task]
    return joined(parts) | {"piece": np.repeat(range(len(task)), [len(part["id"]) for part in parts])}
