"""The parent sample of the quasar search, simulated or on disk, served in blocks that fit in memory."""

import functools
import re
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np
from astropy.table import Table

from lenslib.cache import cached_folder, cached_table
from lenslib.containers import Spectra
from lenslib.errors import LenslibError
from lenslib.fingerprint import digest
from lenslib.io.desi import read_targets
from lenslib.io.desi_catalogs import MIN_OII_3726_FLUX, read_catalog, read_fastspec, sample_cuts, select
from lenslib.lines import OII_SHARES
from lenslib.simulate.sources import elg_models
from lenslib.simulate.spectrograph import simulate_quasars

BLOCK_SIZE = 128


@dataclass(frozen=True)
class SimulatedSurvey:
    """Each block is drawn afresh from its own seed, so a quasar is the same whenever it is asked for."""

    quasars: int
    elgs: int
    seed: int
    data: ClassVar[str] = "simulated"
    mock_data: ClassVar[str] = "simulated"

    @functools.cached_property
    def blocks(self) -> int:
        return -(-self.quasars // BLOCK_SIZE)

    def block(self, number: int) -> Spectra:
        count = min(BLOCK_SIZE, self.quasars - number * BLOCK_SIZE)
        return simulate_quasars(count, np.random.default_rng([self.seed, 1, number]), prefix=f"qso-{number}")

    def blocks_of(self, ids: np.ndarray) -> np.ndarray:
        """The block of each id, or -1 for one that is not in the sample."""
        return np.array([int(match[1]) if (match := re.fullmatch(r"qso-(\d+)-\d+", id_)) else -1 for id_ in ids], int)

    def sources(self) -> Spectra:
        rng = np.random.default_rng([self.seed, 2])
        return elg_models(self.elgs, rng, min_oii_flux=MIN_OII_3726_FLUX / OII_SHARES[0])


def selected_targets(catalog: Path, spectype: str) -> Table:
    return select(read_catalog(catalog), spectype)["TARGETID", "HEALPIX", "Z"]


def cut_counts(catalog: Path) -> Table:
    """How many rows of a catalogue survive each cut of Sect. 2."""
    rows = read_catalog(catalog)
    counts = [
        (sample, cut, int(survivors.sum()))
        for sample, spectype in (("quasars", "QSO"), ("ELGs", "GALAXY"))
        for cut, survivors in sample_cuts(rows, spectype).items()
    ]
    return Table(rows=counts, names=("sample", "cut", "survivors"))


def _by_healpix(folder: str, kind: str) -> dict[int, Path]:
    files = sorted(Path(folder).rglob(f"{kind}-main-dark-*.fits*"))
    return {int(match[1]): file for file in files if (match := re.search(r"-(\d+)\.fits(\.gz)?$", file.name))}


def _gather_sources(folder: Path, catalog: Path, files: list[Path], count: int, seed: int) -> None:
    wanted = np.asarray(selected_targets(catalog, "GALAXY")["TARGETID"])
    parts: list[Spectra] = []
    for index in np.random.default_rng([seed, 2]).permutation(len(files)):
        if sum(map(len, parts)) < count:
            parts.append(read_fastspec(files[index], wanted))
    sources = Spectra.concatenate(parts)[:count]
    np.save(folder / "flux.npy", sources.flux)
    sources.meta.write(folder / "meta.ecsv", overwrite=True)


@dataclass(frozen=True)
class DesiSurvey:
    """A download of DESI DR1, whole or in part. A block is the selected quasars of one healpixel."""

    folder: str
    catalog: Path
    contents: str  # digest of the spectra on disk
    quasars: int
    elgs: int
    seed: int
    data: ClassVar[str] = "real"
    mock_data: ClassVar[str] = "injected"

    @staticmethod
    def open(folder: Path, quasars: int, elgs: int, seed: int) -> "DesiSurvey":
        catalogs = sorted(folder.rglob("zpix-main-dark.fits")) or sorted(folder.rglob("zall-pix-*.fits"))
        coadds, models = (list(_by_healpix(str(folder), kind).values()) for kind in ("coadd", "fastspec"))
        needed = {"zall-pix-*.fits": catalogs, "coadd-main-dark-*.fits": coadds, "fastspec-main-dark-*.fits": models}
        if missing := [name for name, files in needed.items() if not files]:
            raise LenslibError(f"{folder}: no {' and no '.join(missing)} in this folder or below it")
        return DesiSurvey(str(folder), catalogs[-1], digest(coadds), quasars, elgs, seed)

    @functools.cached_property
    def _coadds(self) -> dict[int, Path]:
        return _by_healpix(self.folder, "coadd")

    @functools.cached_property
    def _targets(self) -> Table:
        targets = cached_table(selected_targets, self.catalog, "QSO")
        targets = targets[np.isin(targets["HEALPIX"], list(self._coadds))]
        targets.sort(["HEALPIX", "TARGETID"])
        return targets[: self.quasars].group_by("HEALPIX")

    @functools.cached_property
    def blocks(self) -> int:
        return len(self._targets.groups)

    def block(self, number: int) -> Spectra:
        targets = self._targets.groups[int(number)]
        spectra = read_targets(self._coadds[targets["HEALPIX"][0]], np.asarray(targets["TARGETID"]).astype(str))
        spectra.meta["z"] = np.asarray(targets["Z"], float)
        return spectra

    @functools.cached_property
    def _block_of(self) -> dict[str, int]:
        blocks = np.unique(self._targets["HEALPIX"], return_inverse=True)[1]
        return dict(zip(np.asarray(self._targets["TARGETID"]).astype(str).tolist(), blocks.tolist(), strict=True))

    def blocks_of(self, ids: np.ndarray) -> np.ndarray:
        """The block of each id, or -1 for one that is not in the sample."""
        return np.array([self._block_of.get(id_, -1) for id_ in ids], int)

    def sources(self) -> Spectra:
        files = list(_by_healpix(self.folder, "fastspec").values())
        folder = cached_folder(_gather_sources, self.catalog, files, self.elgs, self.seed)
        flux = np.load(folder / "flux.npy")
        return Spectra(flux, np.broadcast_to(np.float32(1), flux.shape), Table.read(folder / "meta.ecsv"))


Survey = SimulatedSurvey | DesiSurvey


def open_survey(folder: str, *, quasars: int, elgs: int, seed: int) -> Survey:
    """The DESI download in `folder`, or the simulator if that is empty text."""
    if folder:
        return DesiSurvey.open(Path(folder).expanduser().resolve(), quasars, elgs, seed)
    return SimulatedSurvey(quasars, elgs, seed)
