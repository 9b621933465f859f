"""Quasars and sources for the spectra finder: a wider range of hosts, depths and reductions than DESI's own."""

import numpy as np
from astropy.table import Table
from scipy.ndimage import gaussian_filter1d, uniform_filter1d

from lenslib.containers import Spectra
from lenslib.io.grid import estimate_ivar
from lenslib.lines import OII, QUASAR_WEAK
from lenslib.simulate.desi_tables import table
from lenslib.simulate.line_profiles import add_lines, nearest_pixel, observed_sigma
from lenslib.simulate.sources import draw_redshifts, elg_models, emission_lines, quasar_models
from lenslib.simulate.spectrograph import observe
from lenslib.surveys import DESI_WAVE

FARTHEST = DESI_WAVE[-1] / OII[1] - 1
OII_FLUXES = (0.8, 25.0)  # 1e-17 erg/s/cm2, before magnification
# Shares of the hosts.
NEARBY, SDSS_LIKE, SMOOTHED, NO_IVAR, NO_REDSHIFT, REAL_SKY, GALAXIES = 0.45, 0.2, 0.04, 0.08, 0.2, 0.06, 0.04
CLEAN = 0.35  # have no defect, so that the network learns to tell how far a spectrum can be trusted


def _add_fine_structure(model: np.ndarray, z: np.ndarray, rng: np.random.Generator) -> None:
    """What scales with the continuum: weak narrow lines, listed or not, and the ripple of starlight, narrow iron and
    imperfect calibration, which is patchy and worst among the sky's bands."""
    count, pixels = len(z), DESI_WAVE.size
    listed = np.array(QUASAR_WEAK) * (1 + z[:, None]) * (1 + rng.normal(0, 3e-4, (count, 1)))
    centre = np.c_[listed, rng.uniform(DESI_WAVE[0], DESI_WAVE[-1], (count, 12))]
    widths = rng.lognormal(np.log(0.4), 0.8, (count, 1)) * rng.lognormal(0, 0.7, centre.shape)
    widths[:, -12:] = widths[:, -12:].clip(max=3) * (1 + z[:, None]) * np.tile([0.7, 0.7, -0.7], 4)
    behind = np.take_along_axis(model, nearest_pixel(centre), axis=1)
    add_lines(model, centre, observed_sigma(centre, rng.lognormal(np.log(150), 0.45, (count, 1))), widths * behind)
    box = int(rng.integers(3, 12))
    ripple, patches = (
        gaussian_filter1d(rng.standard_normal(4 * pixels, np.float32), sigma) for sigma in (box / 2.5, 25)
    )
    ripple *= np.exp(0.4 * patches / patches.std())
    ripple /= ripple.std()
    bands = np.sqrt(uniform_filter1d(np.asarray(table("noise")["sky_lines"] / table("noise")["floor"]), 15).clip(0, 4))
    for row, start in enumerate(rng.integers(3 * pixels, size=count)):
        strength = min(0.06, rng.lognormal(np.log(0.015), 0.8)) * (1 + rng.random() * bands)
        model[row] *= 1 + ripple[start : start + pixels] * strength


def on_real_sky(model: np.ndarray, sky: Spectra, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Flux and inverse variance of noiseless spectra in real blank fibres, scaled to a random DESI depth."""
    fibres, (_, wanted) = sky[rng.integers(len(sky), size=len(model))], observe(model, rng)
    factor = np.median(fibres.ivar, axis=1, keepdims=True) / np.median(wanted, axis=1, keepdims=True)
    good, gain = fibres.ivar > 0, np.sqrt(factor, dtype=np.float32)
    # The real residuals are scaled up with the noise, which is the harder assumption.
    flux = model + gain * fibres.flux * rng.choice(np.array([-1, 1], np.float32), (len(model), 1))
    return flux * good, fibres.ivar / gain**2


def wide_quasars(count: int, rng: np.random.Generator, sky: Spectra | None, prefix: str) -> Spectra:
    """Unlensed hosts. `z` is their redshift, and `z_given` what a search is told, which may be nothing."""

    def some(share: float) -> np.ndarray:
        return np.flatnonzero(rng.random(count) < share)

    z = draw_redshifts("quasar", count, rng, z_max=1.55)
    nearby = some(NEARBY)
    z[nearby] = rng.triangular(0.05, 0.25, 1, len(nearby))
    model, truth = quasar_models(count, rng, z)
    model[nearby] *= np.exp(rng.uniform(-3.2, 3.2, (len(nearby), 1)).clip(0)).astype(np.float32)
    _add_fine_structure(model, z, rng)
    meta = Table({"id": [f"{prefix}-{row}" for row in range(count)], "z": truth["z"], "z_given": truth["z"]})
    meta["z_given"][some(NO_REDSHIFT)], meta["noise"] = np.nan, np.full(count, "pipeline", "U9")

    # Without redshifts a coadd's ordinary galaxies are searched too, and their own lines are not lenses.
    galaxies = some(GALAXIES)
    model[galaxies] = elg_models(len(galaxies), rng, min_oii_flux=4).flux * rng.lognormal(0.3, 0.6, (len(galaxies), 1))
    meta["z"][galaxies], meta["z_given"][galaxies] = 2 * FARTHEST, np.nan

    sdss = some(SDSS_LIKE)
    model[sdss] = gaussian_filter1d(model[sdss], 1.5)
    flux, ivar = observe(model, rng)
    clean = some(CLEAN)
    flux[clean] = model[clean] + rng.standard_normal(ivar[clean].shape, np.float32) / np.sqrt(ivar[clean].clip(1e-6))
    if sky is not None and len(rows := some(REAL_SKY)):
        flux[rows], ivar[rows] = on_real_sky(model[rows], sky, rng)
    for rows, sigma in ((sdss, rng.uniform(0.7, 1.3)), (smoothed := some(SMOOTHED), rng.uniform(1.5, 3.5))):
        flux[rows] = gaussian_filter1d(Spectra(flux[rows], ivar[rows], meta[rows]).filled(), sigma)
    ivar[np.ix_(sdss[::2], (DESI_WAVE < 3800) | (DESI_WAVE > 9200))] = 0
    for row in np.union1d(smoothed, some(NO_IVAR)):
        ivar[row], meta["noise"][row] = estimate_ivar(flux[row], ivar[row] > 0), "estimated"
    return Spectra(flux * (ivar > 0), ivar, meta)


def wide_sources(count: int, rng: np.random.Generator) -> Spectra:
    """Noiseless emitters from well below the limit of detection to far above it. Some have broader lines."""
    z = np.where(
        rng.random(count) < 0.5, rng.uniform(0.3, FARTHEST, count), draw_redshifts("elg", count, rng, FARTHEST)
    )
    oii_flux = np.exp(np.log(OII_FLUXES[0]) + np.log(OII_FLUXES[1] / OII_FLUXES[0]) * rng.random(count) ** 1.7)
    flux = emission_lines(z, oii_flux, rng)
    others = 1.02 * OII[1] * (1 + z[:, None]) < DESI_WAVE  # dust, metallicity and slit losses vary the ratios further
    flux *= np.where(others, rng.lognormal(-0.2, 0.35, (count, 1)).astype(np.float32), 1)
    flux[::5] = gaussian_filter1d(flux[::5], 1.8)
    meta = Table({"id": [f"elg-{row}" for row in range(count)], "z": z, "oii_flux": oii_flux})
    return Spectra(flux, np.broadcast_to(np.float32(1), flux.shape), meta)
