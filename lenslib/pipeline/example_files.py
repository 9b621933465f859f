"""Simulated objects in files like a user's, for the tour, the benchmarks and the tests."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from astropy.io import fits
from astropy.table import Table, vstack

import lenslib
from lenslib import paths
from lenslib.cache import cached_folder
from lenslib.containers import Cutouts, Spectra
from lenslib.io.desi import write_coadd
from lenslib.simulate.kids import simulate_survey
from lenslib.simulate.mock_lenses import inject_lines
from lenslib.simulate.quads import simulate_quads
from lenslib.simulate.spectrograph import simulate_quasars
from lenslib.surveys import DES, KIDS

SURVEYS = {"quads": DES, "arcs": KIDS}
COADD_ROWS, FIRST_ID = 500, 39627000000000001
OII_FLUX = 20.0  # 1e-17 erg/s/cm2


def example_cutouts(kind: str, count: int, lens_share: float, rng: np.random.Generator) -> Iterator[Cutouts]:
    """Blocks of the paper's simulated survey, with `is_lens`."""
    for start in range(0, count, 128):
        is_lens = rng.random(min(128, count - start)) < lens_share
        if kind == "arcs":
            yield simulate_survey(is_lens, rng)
        else:
            block = simulate_quads(2 * len(is_lens), rng).cutouts[2 * np.arange(len(is_lens)) + ~is_lens]
            block.meta["is_lens"] = is_lens
            yield block


def example_spectra(count: int, lens_share: float, rng: np.random.Generator) -> Spectra:
    """Quasars with `is_lens`. The farthest have no room for a source, so somewhat fewer than `lens_share` are."""
    hosts = simulate_quasars(count, rng)
    lenses, chosen = inject_lines(hosts, OII_FLUX, rng), rng.random(count) < lens_share
    lenses.meta["is_lens"] &= chosen
    lenses.meta["source_z"][~chosen] = np.nan
    return Spectra(np.where(chosen[:, None], lenses.flux, hosts.flux), hosts.ivar, lenses.meta)


def _write_stack(folder: Path, kind: str, count: int, lens_share: float, rng: np.random.Generator) -> Table:
    survey, truth = SURVEYS[kind], []
    header = fits.PrimaryHDU(np.zeros((1, len(survey.bands), survey.size, survey.size), np.float32)).header
    header.update(NAXIS4=count, BANDS=survey.bands, PIXSCALE=survey.pixel_scale)
    with fits.StreamingHDU(folder / f"{kind}.fits", header) as stream:
        for block in example_cutouts(kind, count, lens_share, rng):
            stream.write(np.ascontiguousarray(np.moveaxis(block.images, -1, 1)))
            truth.append(block.meta["is_lens", "kind"])
    return Table({"id": [f"{kind}:{row}" for row in range(count)], **vstack(truth).columns})


def _write_coadds(folder: Path, count: int, lens_share: float, rng: np.random.Generator) -> Table:
    truth = []
    for start in range(0, count, COADD_ROWS):
        spectra = example_spectra(min(COADD_ROWS, count - start), lens_share, rng)
        ids = FIRST_ID + start + np.arange(len(spectra))
        ra, dec = rng.uniform((150, 1), (152, 3), (len(ids), 2)).T
        write_coadd(spectra, folder / f"coadd-{start}.fits", {"TARGETID": ids, "TARGET_RA": ra, "TARGET_DEC": dec})
        Table({"TARGETID": ids, "Z": spectra.meta["z"], "SPECTYPE": ["QSO"] * len(ids)}).write(
            folder / f"redrock-{start}.fits"
        )
        truth.append(Table({"id": ids.astype(str), **spectra.meta["is_lens", "source_z"].columns}))
    return vstack(truth)


def write_examples(folder: Path, kind: str, count: int, lens_share: float, rng: np.random.Generator) -> Table:
    """Fill a new folder with DESI coadds or a FITS stack. Returns each `id` with `is_lens`."""
    folder.mkdir(parents=True)
    return (
        _write_coadds(folder, count, lens_share, rng)
        if kind == "spectra"
        else _write_stack(folder, kind, count, lens_share, rng)
    )


def _example_survey(folder: Path, kind: str, count: int, lens_share: float, seed: int) -> None:
    shutil.rmtree(folder / "files", ignore_errors=True)
    truth = write_examples(folder / "files", kind, count, lens_share, np.random.default_rng([seed, 51]))
    truth["id", "is_lens"].write(folder / "truth.ecsv", overwrite=True)


class ExampleSearch(NamedTuple):
    """A search's table, whether each of its rows `is_lens`, and a folder for its grades."""

    table: Table
    is_lens: np.ndarray
    grades: Path


def example_search(kind: str, count: int, lens_share: float, profile: str, seed: int) -> ExampleSearch:
    """Of simulated files that stay in the cache, since grading reads them again."""
    folder = cached_folder(_example_survey, kind, count, lens_share, seed)
    table, truth = lenslib.search(kind, folder / "files", verbose=False), Table.read(folder / "truth.ecsv")
    grades = paths.runs(profile) / f"example-grades-{folder.name[-8:]}"
    return ExampleSearch(table, np.isin(table["id"], truth["id"][truth["is_lens"]]), grades)
