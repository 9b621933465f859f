"""Measure the image simulator's tables from the samples: python -m lenslib.simulate.image_tables.measure"""

from pathlib import Path

import numpy as np
from astropy import units
from astropy.cosmology import Planck18
from astropy.stats import mad_std
from astropy.table import Table
from speclite.filters import load_filters

from lenslib import paths
from lenslib.io.om10 import read_mock_lenses
from lenslib.simulate.image_tables import FOLDER
from lenslib.simulate.measured import described, write_tables
from lenslib.simulate.populations import filter_names
from lenslib.surveys import DES, KIDS, KIDS_PIXEL_SCATTER

FILTERS = [*filter_names(DES), *filter_names(KIDS)]


def _redshifted(wave: np.ndarray, flux: np.ndarray, redshifts: np.ndarray) -> np.ndarray:
    """AB magnitudes (redshifts, FILTERS) of a rest-frame f_lambda, without the distance modulus."""
    observed = np.arange(2900.0, 12_000, 10)
    spectra = np.array([np.interp(observed, wave * (1 + z), flux) / (1 + z) for z in redshifts])
    return load_filters(*FILTERS).get_ab_magnitudes(spectra, observed).to_pandas().to_numpy()


def quasar_colours(samples: Path) -> Table:
    z, *magnitudes = np.loadtxt(samples / "om10/QSOo.txt", usecols=range(5)).T
    colours = np.transpose(magnitudes) - magnitudes[2][:, None]
    grid = np.arange(0.2, 4.7, 0.2)
    near = [colours[np.argsort(np.abs(z - centre))[:120]] for centre in grid]
    columns = {"redshift": grid}
    for index, band in enumerate("griz"):
        columns[band] = np.array([np.median(rows[:, index]) for rows in near])
        columns[f"{band}_scatter"] = np.array([mad_std(rows[:, index]) for rows in near])
    return described(columns, "Each band minus i, for the 120 SDSS quasars nearest each redshift in OM10's table.")


def red_galaxies(samples: Path) -> Table:
    """The S0 template, fading passively, at the brightness and size of real red galaxies."""
    wave, flux = np.loadtxt(samples / "sed_templates/S0_template_norm.sed").T
    grid = np.arange(0.05, 1.45, 0.05)
    magnitudes = _redshifted(wave, flux, grid) + (Planck18.distmod(grid).value - grid)[:, None]

    z, sigma, radius, i_band = np.loadtxt(samples / "om10/LRGo.txt", usecols=(0, 1, 4, 8)).T
    good = (z > 0.15) & (sigma > 170) & (sigma < 330) & (radius > 0.2) & (radius < 10)
    z, sigma, radius, i_band = z[good], sigma[good] / 250, radius[good], i_band[good]
    magnitudes += np.median(i_band + 10 * np.log10(sigma) - np.interp(z, grid, magnitudes[:, 2]))

    def arcsec_per_kpc(redshift: np.ndarray) -> np.ndarray:
        return Planck18.arcsec_per_kpc_proper(redshift).to_value(units.arcsec / units.kpc) / (1 + redshift)

    columns = {"redshift": grid} | dict(zip(FILTERS, magnitudes.T, strict=True))
    columns["radius"] = np.median(radius / sigma / arcsec_per_kpc(z)) * arcsec_per_kpc(grid)
    return described(
        columns,
        "Magnitudes and half-light radius in arcsec of a red galaxy of 250 km/s: the S0 template of Temple et al. 2021",
        "through DECam's and SDSS's filters, scaled to the SDSS red galaxies in OM10's table.",
    )


def young_stars(_: Path) -> Table:
    wave, grid = np.arange(500.0, 12_000, 10), np.arange(0, 3.7, 0.15)
    breaks = np.interp(wave, [900, 920, 1200, 1230, 3650, 3950], [0.01, 0.7, 0.7, 1, 1, 1.55])
    magnitudes = _redshifted(wave, wave ** (0.45 - 2) * breaks, grid)
    return described(
        {"redshift": grid} | dict(zip(FILTERS, (magnitudes - magnitudes[:, [2]]).T, strict=True)),
        "Colours of a schematic young population: f_nu as wavelength^0.45, with Balmer and Lyman breaks.",
    )


def kids_tiles(samples: Path) -> Table:
    tiles, grid = Table.read(samples / "kids_psf_noise/noise_selec_combined.csv"), np.linspace(0.01, 0.99, 15)
    columns = {"quantile": grid}
    for band in KIDS.bands:
        columns[f"seeing_{band}"] = np.quantile(tiles[f"MeasSeeing_{band}"], grid)
        columns[f"noise_{band}"] = np.quantile(tiles[f"rmsAW_{band}"], grid) * KIDS_PIXEL_SCATTER
    return described(
        columns, "Quantiles of FWHM in arcsec and of pixel scatter over the 108 DR4 tiles of KiDS-WL/MultiBand_ImSim."
    )


def quad_lenses(samples: Path) -> Table:
    lenses = read_mock_lenses(samples / "om10")[0]
    lenses = lenses[(lenses["images"] == 4) & (lenses["separation"] > 0.8) & (lenses["separation"] < 4.5)]
    grid = np.linspace(0.01, 0.99, 15)
    names = ("z_lens", "z_source", "sigma_kms", "ellipticity", "shear")
    return described(
        {"quantile": grid} | {name: np.quantile(lenses[name], grid) for name in names},
        "Quantiles of the quads 0.8 to 4.5 arcsec across in the mock catalogue of Oguri & Marshall 2010.",
    )


def measure(samples: Path, folder: Path) -> None:
    stages = quasar_colours, red_galaxies, young_stars, kids_tiles, quad_lenses
    write_tables({stage.__name__: stage(samples) for stage in stages}, folder, ".4g")


if __name__ == "__main__":
    measure(paths.samples(), FOLDER)
