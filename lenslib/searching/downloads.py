"""A table as the only input: its positions come from the Legacy Surveys, and its TARGETIDs from SPARCL."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from tqdm.auto import tqdm

from lenslib.columns import unpacked
from lenslib.errors import BadFile, LenslibError
from lenslib.finders.views import GRIDS
from lenslib.io.catalogs import WAVELENGTHS, identifiers, named, read_objects
from lenslib.io.cutout_service import SERVICE, cutout_file, fetch_cutout, polite_session
from lenslib.io.discovery import FITS, REDSHIFT_PREFIXES, TEXT_TABLES, has_ending
from lenslib.io.fits_files import open_fits
from lenslib.io.tables import read_table
from lenslib.searching.pieces import Options, Piece, spans
from lenslib.surveys import DES

MOST_DOWNLOADS = 100_000  # about a day's worth; beyond that, fetch the survey's own files
GIVE_UP_AFTER = 5  # failures in a row


def is_listing(path: Path, kind: str) -> bool:
    """Whether a file is a table that lists objects, and holds no pixels."""
    try:
        if has_ending(path, FITS) and path.is_file() and not path.name.startswith(("coadd-", *REDSHIFT_PREFIXES)):
            with open_fits(path) as hdus:
                if len(hdus) != 2 or any(hdu.is_image and hdu.size for hdu in hdus):
                    return False
        elif not (has_ending(path, TEXT_TABLES) and path.is_file()):
            return False
        if kind != "spectra":
            return True
        table = read_table(path, (), [("targetid",)])
        return "targetid" in table.colnames and not named(table, WAVELENGTHS)
    except BadFile:
        return False


def _folder(service: str) -> Path:
    """Where one archive's downloads are kept. An installed package has no data folder of its own."""
    return (
        Path(os.environ.get("LENSLIB_CACHE") or "~/.cache/lenslib").expanduser().absolute()
        / "downloads"
        / re.sub(r"\W+", "-", service)
    )


def _check_count(table: Path, count: int) -> None:
    if not 0 < count <= MOST_DOWNLOADS:
        raise BadFile(table, f"lists {count:,} objects; from 1 to {MOST_DOWNLOADS:,} can be downloaded")


def _cutouts(table: Path, options: Options, service: str, progress: bool) -> Iterator[Piece]:
    objects, grid, failures = unpacked(read_objects(table)), GRIDS[options.kind], 0
    _check_count(table, count := len(objects["id"]))
    size = 2 * int(grid.size * grid.pixel_scale / DES.pixel_scale / 2) + 5
    with polite_session(service) as session:
        for name, ra, dec in tqdm(zip(*objects.values(), strict=True), "downloading", count, disable=not progress):
            listed = {"id": np.array([name]), "ra": np.array([ra]), "dec": np.array([dec])}
            if np.isnan(ra):
                yield Piece((), listed=listed, status="error: no valid position")
                continue
            file = cutout_file(_folder(service) / str(size), ra, dec)
            failure = fetch_cutout(session, service, ra, dec, size, file)
            failures = failures + 1 if failure.startswith("no answer") else 0
            if failures == GIVE_UP_AFTER:
                raise LenslibError(f"{service}: {failure}; the same command carries on from here")
            yield Piece((), listed=listed, status=f"error: {failure}") if failure else Piece((file,), listed=listed)


def _spectra(table: Path, service: str, progress: bool) -> Iterator[Piece]:
    from lenslib.io import sparcl

    ids, service = identifiers(read_table(table, ("targetid",)), table), service or sparcl.SERVICE
    assert ids is not None
    _check_count(table, len(ids))
    with polite_session(service) as session:
        for span in tqdm(list(spans(len(ids), sparcl.AT_ONCE)), "downloading", disable=not progress):
            wanted = ids[span.start : span.stop]
            coadd, absent = sparcl.fetch_spectra(session, service, wanted, _folder(service))
            if len(absent) < len(wanted):
                yield Piece((coadd,), guess=len(wanted) - len(absent))
            if len(absent):
                yield Piece((), listed={"id": absent}, status="not in SPARCL")


def downloaded_pieces(table: Path, options: Options, service: str, progress: bool) -> Iterator[Piece]:
    if options.kind == "spectra":
        return _spectra(table, service, progress)
    return _cutouts(table, options, service or SERVICE, progress)
