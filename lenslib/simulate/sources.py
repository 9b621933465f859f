"""Noiseless spectra of quasars and emission-line galaxies (ELGs).

Medians come from `desi_tables`. The scatter about them is our assumption, chosen wide.
"""

import functools

import numpy as np
from astropy.table import Table
from scipy import fft

from lenslib.containers import Spectra
from lenslib.lines import C_KMS, HALPHA, HBETA, MGII, OII, OIII, QUASAR_BROAD, QUASAR_NARROW
from lenslib.simulate.desi_tables import level, table
from lenslib.simulate.line_profiles import add_lines, nearest_pixel, observed_sigma
from lenslib.surveys import DESI_RED_BAND, DESI_WAVE

STEP_KMS = 200.0
LOG_REST = np.log(1000.0) + STEP_KMS / C_KMS * np.arange(3600)  # to 11,000 A
REST = np.exp(LOG_REST).astype(np.float32)
FREQUENCIES = np.arange(1000) / (LOG_REST.size * STEP_KMS)  # cycles per km/s; broad lines have no power beyond
IRON_BLEND_KMS = 1000.0  # each iron entry is a blend, so its table's even spacing never shows
ABSORBER_LINES = np.array([*MGII, 2344.21, 2382.76, 2586.65, 2600.17, 2852.96])  # Mg II, Fe II, Mg I
ABSORBER_DEPTHS = np.array([1.0, 0.8, 0.4, 0.55, 0.35, 0.55, 0.25])


def draw_redshifts(tracer: str, count: int, rng: np.random.Generator, z_max: float = 1.8) -> np.ndarray:
    bins = table("redshifts")
    edges, cumulative = np.r_[bins["z_min"], 1.8], np.r_[0, np.cumsum(bins[tracer])]
    low, high = np.interp([0.03, z_max], edges, cumulative)
    return np.interp(rng.uniform(low, high, count), cumulative, edges)


@functools.cache
def _broad_lines() -> tuple[Table, np.ndarray]:
    """The broad and iron lines, and the Fourier transform of a unit equivalent width at each."""
    lines = table("quasar_lines")
    lines = lines[lines["kind"] != "narrow"]
    wave = np.asarray(lines["wave"])[:, None]
    phases = np.exp(-2j * np.pi * FREQUENCIES * (np.log(wave) - LOG_REST[0]) * C_KMS) * C_KMS / (wave * STEP_KMS)
    phases[lines["kind"] == "iron"] *= np.exp(-0.5 * (2 * np.pi * FREQUENCIES * IRON_BLEND_KMS) ** 2)
    return lines, phases.astype(np.complex64)


def _broad_emission(fwhm_kms: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Broad lines and iron over the continuum, (n, REST.size): a core and a shifted wing for every line."""
    lines, phases = _broad_lines()
    count = len(fwhm_kms)
    iron = np.asarray(lines["kind"] == "iron")
    overall = np.where(iron, rng.lognormal(0, 0.5, (count, 1)), rng.lognormal(0, 0.4, (count, 1)))
    widths = np.asarray(lines["equivalent_width"]) * overall * rng.lognormal(0, 0.25, (count, len(lines)))
    core = fwhm_kms[:, None] / 2.8

    def kernel(sigma: np.ndarray, shift_kms: float) -> np.ndarray:
        angle = (2 * np.pi * FREQUENCIES).astype(np.float32)
        turn = angle * rng.normal(0, shift_kms, (count, 1)).astype(np.float32)
        return np.exp(-0.5 * np.minimum((angle * sigma.astype(np.float32)) ** 2, 60)) * (
            np.cos(turn) + 1j * np.sin(turn)
        )

    share = rng.uniform(0.3, 0.7, (count, 1)).astype(np.float32)
    shape = share * kernel(core, 300) + (1 - share) * kernel(core * rng.uniform(1.8, 3.2, (count, 1)), 800)
    return fft.irfft((widths.astype(np.complex64) @ phases) * shape, LOG_REST.size)


def _absorption_troughs(rest_flux: np.ndarray, rng: np.random.Generator) -> None:
    """Broad absorption blueward of C IV in a tenth of the quasars, and of Mg II in a few."""
    for line, fraction in ((QUASAR_BROAD["C IV"], 0.1), (QUASAR_BROAD["Mg II"], 0.02)):
        rows = np.flatnonzero(rng.random(len(rest_flux)) < fraction)
        velocity = (LOG_REST - np.log(line)) * C_KMS
        for _ in range(3):
            centre, sigma, depth = rng.uniform((-15000, 300, 0.1), (-1000, 2000, 0.8), (len(rows), 3)).T[..., None]
            rest_flux[rows] *= 1 - depth * np.exp(-0.5 * np.minimum(((velocity - centre) / sigma) ** 2, 60))


def _observe(rest_flux: np.ndarray, z: np.ndarray, brightness: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Redshift onto the DESI grid and scale to `brightness` in DESI_RED_BAND. Also returns the scale."""
    flux = np.empty((len(z), DESI_WAVE.size), np.float32)
    log_wave = np.log(DESI_WAVE)
    for row, shift in enumerate(np.log1p(z)):
        flux[row] = np.interp(log_wave, LOG_REST + shift, rest_flux[row])
    scale = (brightness / flux[:, DESI_RED_BAND].mean(axis=1))[:, None].astype(np.float32)
    flux *= scale
    return flux, scale


def _add_narrow_lines(
    flux: np.ndarray, continuum: np.ndarray, z: np.ndarray, host_share: np.ndarray, rng: np.random.Generator
) -> None:
    """The narrow-line region with its blue [OIII] wing. Hosts that form stars add to [OII] and the Balmer lines."""
    lines = table("quasar_lines")
    lines = lines[lines["kind"] == "narrow"]
    count, rest = len(z), np.asarray(lines["wave"])
    strength = rng.lognormal(0, 0.7, (count, 1)) * (1 + host_share[:, None])
    widths = np.asarray(lines["equivalent_width"]) * strength * rng.lognormal(0, 0.3, (count, len(rest)))
    weak, strong = (np.abs(rest - line).argmin() for line in OIII)
    widths[:, weak] = widths[:, strong] / 2.98
    stellar = np.abs(rest[:, None] - [*OII, HBETA, HALPHA, QUASAR_NARROW["[N II] 6584"]]).min(axis=1) < 1
    widths[:, stellar] *= 1 + rng.lognormal(0, 1, (count, 1)) * 1.5 * host_share[:, None]
    line_flux = widths * continuum[:, np.searchsorted(REST, rest)] * (1 + z[:, None])
    centre = rest * (1 + z[:, None])
    sigma_kms = rng.lognormal(np.log(170), 0.4, (count, 1)).clip(60, 450) * np.where(stellar, 0.8, 1)
    add_lines(flux, centre, observed_sigma(centre, sigma_kms), line_flux)
    oiii = [weak, strong]
    wing = centre[:, oiii] * (1 + rng.normal(-200, 150, (count, 1)) / C_KMS)
    wing_flux = line_flux[:, oiii] * rng.uniform(0, 0.7, (count, 1))
    add_lines(flux, wing, observed_sigma(wing, 2.5 * sigma_kms[:, oiii]), wing_flux)


def _add_absorbers(flux: np.ndarray, z: np.ndarray, rng: np.random.Generator) -> None:
    """Up to two intervening metal-line systems."""
    for _ in range(2):
        centre = ABSORBER_LINES * (1 + rng.uniform(0.2, 1, len(z)) * z)[:, None]
        depth = ABSORBER_DEPTHS * (rng.uniform(0.2, 0.9, len(z)) * (rng.random(len(z)) < 0.15))[:, None]
        sigma = observed_sigma(centre, rng.uniform(20, 90, (len(z), 1)))
        behind = np.take_along_axis(flux, nearest_pixel(centre), axis=1)
        add_lines(flux, centre, sigma, -depth * behind * sigma * np.sqrt(2 * np.pi))


def quasar_models(count: int, rng: np.random.Generator, z: np.ndarray | None = None) -> tuple[np.ndarray, Table]:
    """Noiseless flux (count, 7781) and its truth. `z` is the catalogue's redshift, which errs from `z_true`."""
    z = draw_redshifts("quasar", count, rng) if z is None else z
    brightness = level("quasar_flux") * rng.lognormal(0, 0.9, count)
    slope = rng.normal(-1.5, 0.45, (count, 1)).astype(np.float32)
    dust = rng.exponential(0.1, (count, 1)).astype(np.float32)  # optical depth at 5500 A
    continuum = np.exp(slope * np.log(REST / 5500) - dust * ((5500 / REST) ** 1.2 - 1))
    fwhm_kms = rng.lognormal(np.log(3800), 0.4, count).clip(1200, 12000)
    rest_flux = continuum * (1 + _broad_emission(fwhm_kms, rng))
    _absorption_troughs(rest_flux, rng)

    # Host light matters in faint, nearby quasars.
    host = rng.lognormal(0, 0.9, count) * 0.5 * (brightness / level("quasar_flux")) ** -0.5 / (0.3 + z) ** 2
    starlight = np.interp(REST, table("host_light")["wave"], table("host_light")["flux"])
    rest_flux += host[:, None].astype(np.float32) * starlight.astype(np.float32)
    flux, scale = _observe(rest_flux, z, brightness)
    host_share = host / (1 + host)
    _add_narrow_lines(flux, continuum * scale, z, host_share, rng)
    _add_absorbers(flux, z, rng)

    error_kms = rng.normal(0, np.where(rng.random(count) < 0.05, 1500, 250))
    truth = {"z": z + (1 + z) * error_kms / C_KMS, "z_true": z, "brightness": brightness, "host_share": host_share}
    return flux, Table(truth | {"fwhm_kms": fwhm_kms})


def emission_lines(z: np.ndarray, oii_flux: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The lines of star-forming galaxies, (n, 7781). `oii_flux` is the doublet's total in 1e-17 erg/s/cm2."""
    count, ratios = len(z), table("line_ratios")
    hbeta, oiii, nii, sii = 10 ** rng.normal(ratios["mean"], ratios["scatter"], (count, 4)).clip(max=0.7).T
    blue_over_red = rng.normal(0.73, 0.05, count)
    shares = {
        OII[0]: blue_over_red / (1 + blue_over_red),
        OII[1]: 1 / (1 + blue_over_red),
        QUASAR_NARROW["[Ne III] 3869"]: 0.08 * oiii,
        QUASAR_NARROW["Hδ"]: 0.26 * hbeta,
        QUASAR_NARROW["Hγ"]: 0.47 * hbeta,
        HBETA: hbeta,
        OIII[0]: oiii / 2.98,
        OIII[1]: oiii,
        HALPHA: 2.86 * hbeta,
        QUASAR_NARROW["[N II] 6584"]: nii,
        QUASAR_NARROW["[S II] 6716"]: 0.58 * sii,
        QUASAR_NARROW["[S II] 6731"]: 0.42 * sii,
    }
    flux = np.zeros((count, DESI_WAVE.size), np.float32)
    centre = np.array(list(shares)) * (1 + z[:, None])
    sigma_kms = rng.lognormal(np.log(70), 0.35, (count, 1)).clip(25, 180)
    add_lines(flux, centre, observed_sigma(centre, sigma_kms), oii_flux[:, None] * np.transpose(list(shares.values())))
    return flux


def elg_models(count: int, rng: np.random.Generator, *, min_oii_flux: float) -> Spectra:
    """Noiseless ELGs with [OII] on the grid and above `min_oii_flux` in total, in place of FastSpecFit's models."""
    z = draw_redshifts("elg", count, rng, z_max=DESI_WAVE[-1] / OII[1] - 1)
    oii_flux = np.zeros(count)
    while (faint := oii_flux <= min_oii_flux).any():
        oii_flux[faint] = level("elg_oii_flux") * rng.lognormal(0, level("elg_oii_log_scatter"), faint.sum())
    slope, balmer_break = rng.uniform((-1.8, 0.1), (-0.6, 0.9), (count, 2)).T[..., None].astype(np.float32)
    continuum = np.exp(slope * np.log(REST / 3700)) * (1 + balmer_break * ((REST - 3650) / 350).clip(0, 1))
    flux = _observe(continuum, z, level("elg_continuum") * rng.lognormal(0, 0.4, count))[0]
    flux += emission_lines(z, oii_flux, rng)
    meta = Table({"id": [f"elg-{row}" for row in range(count)], "z": z, "oii_flux": oii_flux})
    return Spectra(flux, np.broadcast_to(np.float32(1), flux.shape), meta)
