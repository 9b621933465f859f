"""Measure the simulator's tables from the real samples: python -m lenslib.simulate.desi_tables.measure

Only the folders in TRAINING_FOLDERS are read. The hosts and noise of the injection set, and the five DESI quasars
that notebook 20 compares the simulator with, stay unseen.
"""

from pathlib import Path

import numpy as np
from astropy.io import fits
from astropy.table import Table
from scipy.ndimage import gaussian_filter1d, median_filter, percentile_filter
from scipy.optimize import nnls
from scipy.stats import norm

from lenslib import paths
from lenslib.containers import Spectra
from lenslib.io.discovery import find_files
from lenslib.io.spectra import read_spectra
from lenslib.lines import C_KMS, OII_CENTRE, QUASAR_BROAD, QUASAR_NARROW
from lenslib.simulate.desi_tables import FOLDER
from lenslib.simulate.measured import described, write_tables
from lenslib.surveys import DESI_PIXEL, DESI_RED_BAND, DESI_WAVE

TRAINING_FOLDERS = ("desi_andes", "desi_quasarnp", "desi_reference", "sed_templates")
BLANK_FIBRES = [0, 2, 10, 14, 17, 18]  # rows of the deep coadd without a source
BRIGHT_FIBRES = [8, 22]


def noise(deep: Spectra) -> Table:
    variance = 1 / np.where(deep.ivar > 0, deep.ivar, np.nan)
    blank = np.nanmedian(variance[BLANK_FIBRES], axis=0)
    floor = np.minimum(blank, gaussian_filter1d(percentile_filter(blank, 15, 41), 8))
    per_flux = np.nanmean((variance[BRIGHT_FIBRES] - blank) / median_filter(deep.flux[BRIGHT_FIBRES], (1, 51)), axis=0)
    unit = np.median(blank[DESI_RED_BAND])
    return described(
        {"floor": floor / unit, "sky_lines": (blank - floor) / unit, "per_flux": median_filter(per_flux, 31) / unit},
        "Variance per pixel of the DESI grid, in units of its median at 6000-7400 A, from 8 fibres of DESI tile 80605",
        "(desihub/QuasarNP). per_flux is the photon noise that a source of 1e-17 erg/s/cm2/A adds.",
    )


def _profiles(wave: np.ndarray, centres: np.ndarray, sigma_kms: float) -> np.ndarray:
    return norm.pdf(wave[:, None], centres, centres * sigma_kms / C_KMS)


def quasar_lines(samples: Path) -> Table:
    """Split the median quasar into broad lines, a comb of iron blends and narrow lines, by non-negative fitting."""
    broad, narrow = np.array(list(QUASAR_BROAD.values())), np.array(list(QUASAR_NARROW.values()))
    comb = np.exp(np.arange(np.log(1280), np.log(7000), 2500 / C_KMS))
    comb = comb[np.abs(np.log(comb[:, None] / broad)).min(axis=1) > 4000 / C_KMS]
    wide = np.r_[broad, comb]
    wave, emission, continuum = np.loadtxt(samples / "sed_templates/qsosed_emlines_20210625.dat", usecols=(0, 1, 2)).T
    basis = np.c_[(_profiles(wave, wide, 1200) + _profiles(wave, wide, 3200)) / 2, _profiles(wave, narrow, 280)]
    wide_widths = nnls(basis, emission / continuum, maxiter=10000)[0][: len(wide)]

    # That template is too coarse for narrow lines, so they come from the SDSS composite.
    wave, flux = np.loadtxt(samples / "desi_reference/qso_temp_vandenberk2001.mrt.txt", skiprows=23, usecols=(0, 1)).T
    excess = (flux - median_filter(flux, 31)) / median_filter(flux, 601)
    narrow_widths = nnls(_profiles(wave, narrow, 220), excess)[0]
    oii = np.abs(narrow - OII_CENTRE) < 3  # blended at this width
    narrow_widths[oii] = narrow_widths[oii].mean()

    kinds = np.repeat(["broad", "iron", "narrow"], [len(broad), len(comb), len(narrow)])
    centres, widths = np.r_[wide, narrow], np.r_[wide_widths, narrow_widths]
    kept = widths > 0.02
    return described(
        {"kind": kinds[kept], "wave": np.char.mod("%.2f", centres[kept]), "equivalent_width": widths[kept]},
        "Rest equivalent widths in Angstrom. Broad lines and iron are fitted to the median emission template of",
        "Temple et al. 2021 (qsogen), narrow lines to the SDSS composite of Vanden Berk et al. 2001.",
    )


def host_light(samples: Path) -> Table:
    wave, flux = np.loadtxt(samples / "sed_templates/S0_template_norm.sed").T
    grid = np.r_[1200:3600:200, 3600:5400:20, 5400:10001:200]
    return described(
        {"wave": grid, "flux": np.interp(grid, wave, flux) / np.interp(5500, wave, flux)},
        "Flux per Angstrom of an S0 galaxy relative to 5500 A, read off the template used by Temple et al. 2021.",
    )


def redshifts(samples: Path) -> Table:
    counts = Table.read(samples / "desi_reference/qa-reference-nz.ecsv")
    edges = np.arange(0, 1.8, 0.05)
    columns: dict[str, object] = {"z_min": edges}
    for name, tracer in (("quasar", "QSO"), ("elg", "ELG_LOP")):
        rows = counts[counts["TRACER"] == tracer]
        weights = np.interp(edges, rows["ZMIN"], rows["N_MEAN"])
        columns[name] = 100 * weights / weights.sum()
    return described(columns, "Per cent of targets in bins of 0.05 below z = 1.8, from desispec's reference n(z).")


def levels(samples: Path, deep: Spectra) -> Table:
    andes = read_spectra(find_files(samples / "desi_andes"))
    andes = andes[np.unique(andes.meta["id"], return_index=True)[1]]
    brightness = np.median(andes.flux[:, DESI_RED_BAND], axis=1)
    is_elg = (np.char.find(andes.meta["file"], "coadd-elg") >= 0) & (andes.meta["spectype"] == "GALAXY")
    oii_flux = []
    for flux, z in zip(andes.flux[is_elg], andes.meta["z"][is_elg], strict=True):
        offset = np.abs(DESI_WAVE - OII_CENTRE * (1 + z))
        oii_flux.append((flux[offset < 15] - np.median(flux[offset < 100])).sum() * DESI_PIXEL)

    # What blank fibres scatter by on sky lines, beyond what their inverse variance allows.
    lines = noise(deep)
    on_line = np.asarray(lines["sky_lines"] > lines["floor"])
    blank = deep[BLANK_FIBRES]
    chi2 = ((blank.flux - median_filter(blank.flux, (1, 151))) ** 2 * blank.ivar)[:, on_line].mean()
    line_share = np.mean((lines["sky_lines"] / (lines["sky_lines"] + lines["floor"]))[on_line])

    values = {
        "quasar_flux": np.median(brightness[andes.meta["spectype"] == "QSO"]),
        "elg_continuum": np.median(brightness[is_elg]),
        "elg_oii_flux": np.median(oii_flux),
        "elg_oii_log_scatter": np.log(np.divide(*np.percentile(oii_flux, [84, 16]))) / 2,
        "pixel_noise": np.median(andes.ivar[:, DESI_RED_BAND]) ** -0.5,
        "sky_residual": np.sqrt((chi2 - 1) / line_share),
    }
    return described(
        {"name": list(values), "value": list(values.values())},
        "Medians at 6000-7400 A in 1e-17 erg/s/cm2/A, and [OII] in 1e-17 erg/s/cm2, of 109 DESI commissioning spectra",
        "(DESIHIGH/desihigh). sky_residual is in units of the sky lines' noise, from blank fibres of tile 80605.",
    )


def line_ratios(samples: Path) -> Table:
    """Mean and scatter of the log ratios, with the mixture's components pooled."""
    with fits.open(samples / "desi_reference/forbidden_mogs.fits") as hdus:
        weights, means, covariances = (hdus[name].data.astype(float) for name in ("WEIGHTS", "MEANS", "COVARS"))
    to_oii = np.array([[0, -1, 0, 0], [1, -1, 0, 0], [0, -1, 1, 0], [0, -1, 0, 1]])
    means = means @ to_oii.T
    mean = weights @ means
    variance = weights @ (np.einsum("ai,kij,aj->ka", to_oii, covariances, to_oii) + (means - mean) ** 2)
    return described(
        {"line": ["Hbeta", "OIII", "NII", "SII"], "mean": mean, "scatter": np.sqrt(variance)},
        "log10 of each line's flux over the [OII] doublet's, from the moments of desisim's line-ratio mixture.",
    )


def measure(samples: Path, folder: Path) -> None:
    deep = read_spectra([samples / "desi_quasarnp/test_coadd.fits"])
    tables = {
        "noise": noise(deep),
        "quasar_lines": quasar_lines(samples),
        "host_light": host_light(samples),
        "redshifts": redshifts(samples),
        "levels": levels(samples, deep),
        "line_ratios": line_ratios(samples),
    }
    write_tables(tables, folder, ".3g")


if __name__ == "__main__":
    measure(paths.samples(), FOLDER)
