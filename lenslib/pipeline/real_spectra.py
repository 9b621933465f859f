"""The real quasars among the samples, and the reference injection set that is made from them."""

import subprocess
import sys
from pathlib import Path

import numpy as np
from astropy import units
from astropy.coordinates import SkyCoord
from astropy.table import Table, join

from lenslib import paths
from lenslib.cache import cached_folder
from lenslib.containers import Spectra
from lenslib.io.desi import read_redshifts
from lenslib.io.redshifts import join_redshifts
from lenslib.io.samples import sample_files
from lenslib.io.spectra import read_spectra

SDSS_FOLDERS = ("sdss_lowz_qso", "boss_picca", "boss_squeze", "eboss_plate10000")
DESI_FOLDERS = ("desi_edr_mcarthur", "desi_andes", "desi_picca", "desi_fastspecfit", "desi_specutils", "desi_quasarnp")

# Each set of quasars: its folders, and the Gaussian blur in pixels that its lines have beyond DESI's own.
QUASAR_SETS = {
    "DESI EDR": (("desi_edr_mcarthur",), 0.0),
    "DESI commissioning": (("desi_andes",), 3.0),
    "DESI z > 1.9": (("desi_picca",), 0.0),
    "SDSS bright": (SDSS_FOLDERS[:1], 2.0),
    "BOSS": (SDSS_FOLDERS[1:], 2.0),
}


def sample_spectra_files() -> tuple[list[Path], list[Path]]:
    """The files of real spectra, and the redshift catalogues among them. Both are empty without the samples."""
    files = [file for file in sample_files(*DESI_FOLDERS, *SDSS_FOLDERS) if ".fits" in file.name]
    return files, [file for file in files if file.name.startswith("QSO_cat")]


def real_quasars() -> Spectra | None:
    """One spectrum of each real quasar with a trusted redshift, with its `set` and `blur`. None without the samples."""
    files, catalogs = sample_spectra_files()
    if not files:
        return None
    parts = []
    for name, (folders, blur) in QUASAR_SETS.items():
        spectra = read_spectra(
            file for file in files if file.relative_to(paths.samples()).parts[0] in folders and file not in catalogs
        )
        meta = spectra.meta
        for catalog in catalogs:
            join_redshifts(meta, read_redshifts(catalog))
        meta["set"], meta["blur"] = name, blur
        is_quasar = (meta["spectype"] == "QSO") | np.char.endswith(meta["id"], "qso") | ("desi_picca" in folders)
        parts.append(spectra[is_quasar & (meta["zwarn"] == 0)])
    quasars = Spectra.concatenate(parts)
    first = np.isin(np.arange(len(quasars)), np.unique(quasars.meta["id"], return_index=True)[1])
    located = np.flatnonzero(np.isfinite(quasars.meta["ra"]))
    sky = SkyCoord(quasars.meta["ra"][located], quasars.meta["dec"][located], unit="deg")
    one, other, *_ = sky.search_around_sky(sky, 2 * units.arcsec)
    first[located[other[other > one]]] = False  # repeat epochs
    return quasars[first]


def _write_injection_set(folder: Path, script: Path, _inputs: list[Path]) -> None:
    subprocess.run([sys.executable, script, paths.samples(), folder], check=True)


def injection_set() -> Spectra | None:
    """The test set of benchmarks/, with its truth and the authors' scores in `meta`. None without the samples."""
    inputs, benchmarks = sample_files("desi_picca", *SDSS_FOLDERS), paths.home() / "benchmarks"
    if not inputs:
        return None
    folder = cached_folder(_write_injection_set, benchmarks / "injection_set.py", inputs)
    spectra = read_spectra([folder / "coadd-test.fits"])
    truth = join(Table.read(folder / "truth.csv"), Table.read(benchmarks / "authors_scores.csv"), ["id", "oii_flux"])
    rows = np.searchsorted(truth["id"], spectra.meta["id"].astype(np.int64))
    for name in ("oii_flux", "z_source", "phase1", "phase2", "z_network"):
        spectra.meta[name] = truth[name][rows]
    return spectra
