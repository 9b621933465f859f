"""The `lenslib` command. Each subcommand imports what it needs, so that --help answers at once."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from lenslib import __version__, paths
from lenslib.errors import LenslibError
from lenslib.profiles import PROFILES


def _run(options: argparse.Namespace) -> None:
    from lenslib.runner import run_notebooks

    index = run_notebooks(options.patterns, options.profile, dict(options.parameter), force=options.force)
    print(f"figures and ledger: {paths.figures(options.profile)}\nexecuted notebooks: {index}")


def _search(options: argparse.Namespace) -> None:
    from lenslib.searching.search import carry_out, checked_request

    if options.report is True:
        options.report = Path(options.output).with_suffix(".html")
    carry_out(checked_request(**vars(options)))
    print(f"ranked table: {options.output}" + (f"\nreport: {options.report}" if options.report else ""))


def _init(options: argparse.Namespace) -> None:
    from lenslib.project import init_project

    init_project(options.folder.expanduser())
    print(f"the notebooks are in {options.folder}; there, use `lenslib run` or `jupyter lab`")


def _fetch(options: argparse.Namespace) -> None:
    from lenslib.io.samples import fetch

    fetch(options.names)
    print(f"the samples are in {paths.samples()}")


def _cutouts(options: argparse.Namespace) -> None:
    from lenslib.io.cutout_service import SERVICE, download_cutouts

    if failures := download_cutouts(options.table, options.output, service=options.service or SERVICE):
        listed = "\n".join(failures[:10])
        raise LenslibError(f"{len(failures)} cutouts were not fetched; run the command again to retry them\n{listed}")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="lenslib", description="Find strong gravitational lenses with neural networks."
    )
    parser.add_argument("--version", action="version", version=f"lenslib {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    search = commands.add_parser(
        "search", help="rank your own images or spectra with a trained finder", allow_abbrev=False
    )
    search.add_argument(
        "kind", choices=("quads", "spectra", "arcs"), help="lensed quasars, quasars as lenses, or galaxy-galaxy lenses"
    )
    search.add_argument(
        "inputs",
        nargs="+",
        metavar="INPUT",
        help="files, folders or globs; or one table of positions or TARGETIDs to download",
    )
    search.add_argument("-o", "--output", required=True, metavar="OUT", help="an .ecsv, .fits or .csv file")
    search.add_argument("--bands", metavar="g,r,i", help="of images that do not name theirs; else those to use")
    search.add_argument("--pixel-scale", type=float, metavar="ARCSEC", help="of images without a WCS")
    search.add_argument("--catalog", metavar="TABLE", help="positions to cut out of tiles, or redshifts for spectra")
    search.add_argument(
        "--report",
        nargs="?",
        const=True,
        metavar="HTML",
        help="write a page of the best candidates (default name: OUT's)",
    )
    search.add_argument("--model", metavar="PATH", help="the folder of another finder than the one that ships")
    search.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
    search.add_argument("--service", metavar="URL", help="a mirror of the archive to download from")
    search.add_argument("-q", "--quiet", dest="verbose", action="store_false", help="show no progress or summary")
    search.set_defaults(action=_search)

    run = commands.add_parser(
        "run", help="execute notebooks, and write their figures and the ledger", allow_abbrev=False
    )
    run.add_argument(
        "patterns", nargs="*", metavar="PATTERN", help="such as 23, 2 or spectra (default: every notebook)"
    )
    run.add_argument("--profile", choices=PROFILES, default="quick", help="the sizes to run at (default: quick)")
    run.add_argument("--force", action="store_true", help="also run what is up to date; the cache is still used")
    run.add_argument(
        "-p",
        "--parameter",
        nargs=2,
        action="append",
        default=[],
        metavar=("NAME", "VALUE"),
        help="set a notebook parameter",
    )
    run.set_defaults(action=_run)

    init = commands.add_parser("init", help="copy the notebooks into a folder of your own")
    init.add_argument("folder", type=Path, metavar="DIR")
    init.set_defaults(action=_init)

    fetch = commands.add_parser("fetch", help="download the real samples into $LENSLIB_DATA")
    fetch.add_argument(
        "names", nargs="*", metavar="NAME", help="a paper, such as spectra, or one folder (default: all)"
    )
    fetch.set_defaults(action=_fetch)

    cutouts = commands.add_parser("cutouts", help="download Legacy Surveys cutouts for the quads notebooks")
    cutouts.add_argument("table", type=Path, help="with ra, dec and kind: quad, contaminant or galaxy")
    cutouts.add_argument("-o", "--output", type=Path, required=True, metavar="FOLDER")
    cutouts.add_argument("--service", metavar="URL", help="a mirror of the fits-cutout service")
    cutouts.set_defaults(action=_cutouts)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        options.action(options)
    except LenslibError as error:
        print(f"lenslib: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("lenslib: interrupted; the same command carries on from here", file=sys.stderr)
        return 130
    return 0
