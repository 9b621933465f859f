"""The search of McArthur et al. 2025, Fig. 1: classify, guess the redshift, fit [OII], cut and grade."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from astropy.table import Table, vstack

from lenslib.analysis import vetting
from lenslib.analysis.oii import DoubletFit, fit_doublets
from lenslib.containers import Spectra
from lenslib.errors import BadFile, LenslibError
from lenslib.io.desi import CHUNK_ROWS, blank_meta, read_redshifts
from lenslib.io.discovery import bare_name, is_redshift_file
from lenslib.io.redshifts import join_redshifts
from lenslib.io.spectra import spectra_chunks
from lenslib.lines import MIN_REDSHIFT_GAP
from lenslib.pipeline.quasar_networks import Networks
from lenslib.pipeline.two_phase import PHASES
from lenslib.searching.spectra import good_pixels, notes_of, status_of
from lenslib.simulate.mock_lenses import make_lenses
from lenslib.surveys import DESI_WAVE

FITTED_ABOVE = 0.1  # in a user's files; the redshift and the fit cost several times a score
CUTS = ("score", "[OII] S/N", "redshift gap")


def _meta(spectra: Spectra, name: str, default: object) -> np.ndarray:
    return np.asarray(spectra.meta[name]) if name in spectra.meta.colnames else np.full(len(spectra), default)


def _spread(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    full = np.full(len(rows), np.nan)
    full[rows] = values
    return full


def search_spectra(
    spectra: Spectra, networks: Networks, *, fit_above: float = 1, ignore: np.ndarray | None = None
) -> Table:
    """One row per spectrum, in their order; docs/paper-search.md lists the columns.

    Scores above the threshold or `fit_above` get a redshift and a fit, which skips the pixels in `ignore` (7781,).
    """
    z_lens, good = np.asarray(spectra.meta["z"], float), good_pixels(spectra.flux, spectra.ivar)
    status = status_of(_meta(spectra, "objtype", ""), _meta(spectra, "spectype", ""), good)
    scored = status == "ok"
    score = _spread(networks.blind("classifier", spectra[scored]), scored)
    fitted = score >= min(fit_above, networks.threshold)
    promising = spectra[fitted]
    z_network = networks.blind("regressor", promising)
    fits = fit_doublets(promising, z_network, ignore=ignore)
    companions = [
        vetting.companion_snr(flux, ivar, DoubletFit(*fit))
        for flux, ivar, fit in zip(promising.flux, promising.ivar, fits, strict=True)
    ]

    table = Table({"id": np.asarray(spectra.meta["id"]), "file": _meta(spectra, "file", ""), "score": score})
    table["status"] = status
    table["ra"], table["dec"], table["z_lens"] = _meta(spectra, "ra", np.nan), _meta(spectra, "dec", np.nan), z_lens
    measured = {"z_source": fits["z"], "snr": fits["snr"], "z_network": z_network, "z_error": fits["z_error"]}
    measured |= {"oii_flux": fits["flux"], **{name: fits[name] for name in ("sigma_kms", "continuum", "chi2")}}
    for name, values in (measured | {"companion_snr": np.array(companions)}).items():
        table[name] = _spread(values, fitted)

    passes = [
        score >= networks.threshold,
        table["snr"] >= vetting.MIN_SNR,
        table["z_source"] - z_lens >= MIN_REDSHIFT_GAP,
    ]
    table["candidate"] = np.logical_and.reduce(passes)
    table["cut"] = np.select([scored & ~passed for passed in passes], CUTS, "")
    table["suspect"] = np.where(np.isfinite(table["z_source"]), vetting.suspect(table["z_source"], z_lens), "")
    table["grade"] = np.where(table["candidate"], vetting.grade(table), "")
    notes = notes_of(z_lens, _meta(spectra, "zwarn", 0), _meta(spectra, "noise", ""), good)
    table["note"] = np.where(scored, notes, "")
    return table


def ranked(table: Table) -> Table:
    """Best score first, ties by S/N; unscored rows last."""
    return table[np.lexsort([-np.nan_to_num(np.asarray(table[name]), nan=-np.inf) for name in ("snr", "score")])]


def _file_batches(files: Sequence[Path], faults: dict[Path, str]) -> Iterator[Spectra]:
    """The files' spectra, small files together. A bad file gives one empty spectrum, and its cause in `faults`."""
    waiting: list[Spectra] = []
    for path in files:
        try:
            count = 0
            for chunk in spectra_chunks(path):
                chunk.meta["row"] = count + np.arange(len(chunk))
                count += len(chunk)
                waiting.append(chunk)
                if sum(map(len, waiting)) >= CHUNK_ROWS:
                    yield Spectra.concatenate(waiting)
                    waiting = []
            if not count:
                raise BadFile(path, "it holds no spectra")
        except BadFile as error:
            faults[path] = error.cause
            meta, empty = Table(blank_meta(path, [bare_name(path)])), np.zeros((1, DESI_WAVE.size), np.float32)
            meta["row"] = -1
            waiting.append(Spectra(empty, empty, meta))
    if waiting:
        yield Spectra.concatenate(waiting)


def search_files(files: Sequence[Path], networks: Networks, catalogs: Sequence[Path] = ()) -> Table:
    """A ranked row for every spectrum in the files, and one whose status begins "error" for each unreadable file.

    `catalogs` supply redshifts by TARGETID, in place of a redrock file's. If nothing can be scored, that is an error.
    """
    redshifts = [read_redshifts(catalog) for catalog in catalogs]
    faults: dict[Path, str] = {}
    parts = []
    for spectra in _file_batches(
        [file for file in files if file not in catalogs and not is_redshift_file(file)], faults
    ):
        for known in redshifts:
            join_redshifts(spectra.meta, known)
        part = search_spectra(spectra, networks, fit_above=FITTED_ABOVE)
        part["row"] = spectra.meta["row"]
        part["status"] = [f"error: {faults[Path(row['file'])]}" if row["row"] < 0 else row["status"] for row in part]
        parts.append(part)
    if not parts:
        raise LenslibError(f"{files[0]} holds redshifts, not spectra: give the coadd file")
    table = ranked(vstack(parts))
    if table["status"][0] != "ok":
        reasons = dict.fromkeys(f"{row['file']}: {row['status'].removeprefix('error: ')}" for row in table[:10])
        raise LenslibError("nothing could be scored\n" + "\n".join(reasons))
    return table


def spectra_of_rows(rows: Table) -> Spectra:
    """The spectra behind some rows of `search_files`."""
    found = []
    for row in rows:
        position = row["row"]
        for chunk in spectra_chunks(Path(row["file"])):
            if 0 <= position < len(chunk):
                found.append(chunk[position])
            position -= len(chunk)
    return Spectra.concatenate(found)


def blind_block(networks: Networks, number: int) -> Spectra:
    """One block as the blind search sees it. In a simulated survey a few quasars are made lenses."""
    split = networks.split
    fraction = networks.sizes.planted_fraction if split.survey.data == "simulated" else 0
    rng = np.random.default_rng([split.seed, 6, number])
    return make_lenses(split.survey.block(number), split.sources("blind"), fraction, rng)


def blind_search(networks: Networks) -> Table:
    """Every quasar of the survey, scored by the phase to which it is blind, with the truth about planted lenses."""
    parts = []
    for phase in PHASES:
        for number in networks.split.blocks(phase, "blind"):
            spectra = blind_block(networks, number)
            part = search_spectra(spectra, networks)
            part["phase"], part["block"], part["row"] = phase, number, np.arange(len(part))
            part["planted"], part["z_planted"] = spectra.meta["is_lens"], spectra.meta["source_z"]
            parts.append(part)
    return ranked(vstack(parts))
