"""`lenslib.search`, and the `lenslib search` command."""

import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
from astropy.table import Table

from lenslib import __version__
from lenslib.errors import LenslibError
from lenslib.finders.stored import load_finder
from lenslib.io.candidates import as_table, check_output, write_blocks
from lenslib.io.catalogs import read_objects, read_redshift_catalog
from lenslib.io.discovery import (
    ARRAYS,
    BANDS,
    FITS,
    PICTURES,
    TEXT_TABLES,
    find_files,
    image_companions,
    is_redshift_file,
)
from lenslib.io.stacks import SCALES
from lenslib.searching.downloads import downloaded_pieces, is_listing
from lenslib.searching.image_plans import image_pieces
from lenslib.searching.pieces import Options, Piece, into_tasks
from lenslib.searching.ranking import output_columns, ranked_blocks, summary
from lenslib.searching.spill import Spill
from lenslib.searching.tasks import run_tasks
from lenslib.searching.workspace import Workspace, open_workspace

Name = str | PathLike[str]


def _path(name: Name | None) -> Path | None:
    return Path(name).expanduser().absolute() if name else None


def checked_options(kind: str, bands: str | Sequence[str] | None, pixel_scale: float | None) -> Options:
    letters = re.sub(r"[\s,]", "", "".join(bands or "").lower())
    if set(letters) - set(BANDS) or len(set(letters)) < len(letters):
        raise LenslibError(f"--bands takes distinct letters among {', '.join(BANDS)}, not {bands!r}")
    if pixel_scale is not None and not SCALES[0] <= pixel_scale <= SCALES[1]:
        raise LenslibError(f"--pixel-scale is in arcsec, from {SCALES[0]} to {SCALES[1]}, not {pixel_scale}")
    if kind == "spectra" and (letters or pixel_scale):
        raise LenslibError("--bands and --pixel-scale are for images, not spectra")
    return Options(kind, letters, pixel_scale)


@dataclass(frozen=True)
class Request:
    """The arguments of `search`, checked."""

    options: Options
    inputs: tuple[Path, ...]
    output: Path | None
    model: Path | None
    catalog: Path | None
    report: Path | None
    scheduler: str
    service: str
    verbose: bool

    def say(self, line: str) -> None:
        if self.verbose:
            print(line, file=sys.stderr)

    def _files(self) -> list[Path]:
        """The inputs without the companions that lie among them: weights, masks, redshifts, and our own tables."""
        if self.options.kind == "spectra":
            from lenslib.io.spectra import is_companion

            found, what = (
                find_files(*self.inputs, endings=FITS + TEXT_TABLES),
                "tables of redshifts or other files without spectra",
            )
            named = set(self.inputs)
            companions = {file for file in found if is_companion(file, named=file in named)}
        else:
            found, what = find_files(*self.inputs, endings=FITS + PICTURES + ARRAYS), "weights, masks or PSFs"
            companions = image_companions(found)
        ours = {path.resolve() for path in (self.output, self.catalog) if path}
        files = [file for file in found if file not in companions and file.resolve() not in ours]
        if not files:
            raise LenslibError(f"{found[0]}: the inputs hold only {what}")
        if passed_over := sorted(file for file in companions if not is_redshift_file(file)):
            self.say(f"passed over as {what}: {len(passed_over):,} files, such as {passed_over[0]}")
        return files

    def pieces(self, workspace: Workspace) -> Iterator[Piece]:
        if len(self.inputs) == 1 and not self.catalog and is_listing(self.inputs[0], self.options.kind):
            return downloaded_pieces(self.inputs[0], self.options, self.service, self.verbose)
        if self.options.kind == "spectra":
            from lenslib.searching.spectra import spectrum_pieces

            return spectrum_pieces(self._files(), read_redshift_catalog(self.catalog) if self.catalog else None)
        return image_pieces(
            self._files(), read_objects(self.catalog) if self.catalog else None, self.options, workspace
        )


def carry_out(request: Request) -> tuple[Sequence[pd.DataFrame], dict[str, Any]]:
    """The ranked rows and the table's metadata, once the output and the report are written."""
    options, kind = request.options, request.options.kind
    finder = load_finder(kind, request.model)
    if request.output:
        check_output(request.output, output_columns(kind))
    if request.report:
        from lenslib.searching.page import SHOWN, check_report, write_report  # starts matplotlib

        check_report(request.report)
    meta: dict[str, Any] = {
        "search": kind,
        "lenslib": __version__,
        "model": str(request.model or "shipped"),
        "weights": finder.digest,
    }
    stated = {"bands": ",".join(options.bands), "pixscale": options.pixel_scale, "catalog": str(request.catalog or "")}
    meta |= {name: value for name, value in stated.items() if value}
    with open_workspace(request.output, f"{options} {finder.digest}") as workspace:
        tasks: Spill[list[Piece]] = Spill(workspace.folder, into_tasks(request.pieces(workspace)))
        results = run_tasks(tasks, finder, request.model, options, workspace, request.scheduler, request.verbose)
        blocks: Spill[pd.DataFrame] = Spill(workspace.folder, ranked_blocks(kind, results, workspace.folder))
        lines, best = summary(blocks), blocks[0]
        succeeded = best["status"][0] == "ok"
        if succeeded and request.output:
            write_blocks(blocks, output_columns(kind), meta, request.output)
        if succeeded and request.report:
            write_report(request.report, best[: SHOWN[kind]], tasks, options, meta, lines)
    if not succeeded:
        raise LenslibError("\n".join(["nothing could be scored", *lines[1:]]))
    request.say("\n".join(lines))
    return blocks, meta


def checked_request(kind: str, inputs: Name | Sequence[Name], **given: Any) -> Request:
    names = [inputs] if isinstance(inputs, str | PathLike) else list(inputs)
    if not names or not all(names):
        raise LenslibError("no input was given")
    files = {name: _path(given[name]) for name in ("output", "model", "catalog", "report")}
    return Request(
        checked_options(kind, given["bands"], given["pixel_scale"]),
        tuple(Path(name).expanduser().absolute() for name in names),
        **files,
        scheduler=given["scheduler"] or "",
        service=given["service"] or "",
        verbose=given["verbose"],
    )


def search(
    kind: str,
    inputs: Name | Sequence[Name],
    output: Name | None = None,
    *,
    model: Name | None = None,
    bands: str | Sequence[str] | None = None,
    pixel_scale: float | None = None,
    catalog: Name | None = None,
    report: Name | None = None,
    scheduler: str | None = None,
    service: str | None = None,
    verbose: bool = True,
) -> Table:
    """Rank every object in some files, folders or globs by how much it looks like a lens.

    kind: "quads", "spectra" or "arcs".
    output: an .ecsv, .fits or .csv file to write. With one, an interrupted search carries on when it is repeated.
    model: the folder of another finder than the one that ships.
    bands, pixel_scale: such as "g,r,i" and 0.2 (arcsec), for images that do not state their own.
    catalog: a table of positions to cut out of tiles, or of ids and redshifts for spectra.
    report: an HTML page of the best candidates to write.
    scheduler: the address of a Dask scheduler to run on.
    service: a mirror of the archive from which a table of positions or TARGETIDs is downloaded.
    verbose: show progress and a summary.

    Returns one row for each object, best first; docs/searching.md lists the columns. Raises LenslibError if nothing
    could be scored.
    """
    blocks, meta = carry_out(checked_request(**locals()))
    return as_table(pd.concat(block[output_columns(kind)] for block in blocks), meta)
