"""Fitting the [OII] doublet near a guessed redshift (McArthur et al. 2025, Sect. 3.2.2)."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from astropy.table import Table
from scipy.ndimage import gaussian_filter1d, median_filter
from scipy.optimize import least_squares

from lenslib.containers import Spectra
from lenslib.lines import OII, OII_CENTRE, OII_RED_OVER_BLUE, OII_SHARES
from lenslib.simulate.line_profiles import observed_sigma
from lenslib.surveys import DESI_PIXEL, DESI_WAVE

SEARCH_RANGE = 0.1  # in redshift, either side of the guess
TRIAL_WIDTHS_KMS = (40.0, 75.0, 130.0)
WIDTH_LIMITS_KMS = (20.0, 220.0)
TEMPLATE_HALF_WIDTH = 24  # pixels
FIT_HALF_WIDTH = 50  # pixels; the continuum is a straight line across them


class DoubletFit(NamedTuple):
    """`flux` is the doublet's total in 1e-17 erg/s/cm2; `continuum` lies under it, per Angstrom; `chi2` is reduced."""

    z: float = np.nan
    z_error: float = np.nan
    snr: float = np.nan
    flux: float = np.nan
    sigma_kms: float = np.nan
    continuum: float = np.nan
    chi2: float = np.nan


def gaussian(wave: np.ndarray, centre: np.ndarray | float, sigma: np.ndarray | float) -> np.ndarray:
    return np.exp(-0.5 * ((wave - centre) / sigma) ** 2) / (sigma * np.sqrt(2 * np.pi))


def doublet(wave: np.ndarray, z: np.ndarray | float, sigma_kms: float) -> np.ndarray:
    """[OII] of unit total flux at vacuum wavelengths, with its rest separation and a ratio of 1 : 1.3."""
    blue, red = (np.asarray(rest * (1 + z)) for rest in OII)
    sigma = observed_sigma(blue, sigma_kms)
    return OII_SHARES[0] * gaussian(wave, blue, sigma) + OII_SHARES[1] * gaussian(wave, red, sigma)


@functools.cache
def _templates() -> np.ndarray:
    """A doublet centred on every pixel at every trial width: (widths, 7781, window)."""
    wave = DESI_WAVE[:, None] + DESI_PIXEL * np.arange(-TEMPLATE_HALF_WIDTH, TEMPLATE_HALF_WIDTH + 1)
    return np.array([doublet(wave, DESI_WAVE[:, None] / OII_CENTRE - 1, sigma) for sigma in TRIAL_WIDTHS_KMS])


def doublet_scan(flux: np.ndarray, ivar: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """S/N of a doublet centred on each of `pixels` of one spectrum, above a running median: (widths, pixels)."""
    good = ivar > 0
    residual = np.zeros(flux.size)
    residual[good] = flux[good] - median_filter(flux[good], 101)
    signal, weight = (
        np.lib.stride_tricks.sliding_window_view(np.pad(values, TEMPLATE_HALF_WIDTH), 2 * TEMPLATE_HALF_WIDTH + 1)[
            pixels
        ]
        for values in (residual * ivar, ivar)
    )
    templates = _templates()[:, pixels]
    # The floor keeps a template that lies in a gap from scoring on its far wings.
    return (templates * signal).sum(-1) / np.sqrt((templates**2 * weight).sum(-1) + 1e-3 * weight.max() + 1e-300)


def _window(z_guess: float, rest: float) -> np.ndarray:
    return np.flatnonzero(np.abs(DESI_WAVE / rest - 1 - z_guess) <= SEARCH_RANGE)


def fit_doublet(flux: np.ndarray, ivar: np.ndarray, z_guess: float) -> DoubletFit:
    """The most significant doublet within 0.1 of `z_guess`. Its S/N is flux over error, continuum subtracted."""
    pixels = _window(z_guess, OII_CENTRE)
    if not (ivar[pixels] > 0).any():
        return DoubletFit()
    scan = doublet_scan(flux, ivar, pixels)
    width, best = np.unravel_index(scan.argmax(), scan.shape)
    near = (np.abs(np.arange(flux.size) - pixels[best]) <= FIT_HALF_WIDTH) & (ivar > 0)
    if near.sum() < 15:
        return DoubletFit()
    wave, weight, centre = DESI_WAVE[near], np.sqrt(ivar[near].astype(float)), DESI_WAVE[pixels[best]]
    data = flux[near] * weight

    def linear_fit(shift: float, sigma_kms: float) -> tuple[np.ndarray, np.ndarray]:
        line = doublet(wave, (centre + shift) / OII_CENTRE - 1, sigma_kms)
        design = np.c_[line, np.ones(len(wave)), wave - centre] * weight[:, None]
        return design, np.linalg.lstsq(design, data)[0]

    def residuals(parameters: np.ndarray) -> np.ndarray:
        design, amplitudes = linear_fit(*parameters)
        return data - design @ amplitudes

    limits = np.transpose([(-3, 3), WIDTH_LIMITS_KMS])
    fit = least_squares(residuals, [0.01, TRIAL_WIDTHS_KMS[width]], bounds=limits, x_scale=[1, 30], ftol=1e-5)
    design, (line_flux, continuum, _) = linear_fit(*fit.x)
    line, base = design[:, 0], design[:, 1:]
    inverse_error = np.linalg.norm(line - base @ np.linalg.lstsq(base, line)[0])
    return DoubletFit(
        z=(centre + fit.x[0]) / OII_CENTRE - 1,
        z_error=1 / max(float(np.linalg.norm(fit.jac[:, 0])), 1e-6) / OII_CENTRE,
        snr=line_flux * inverse_error,
        flux=line_flux,
        sigma_kms=fit.x[1],
        continuum=continuum,
        chi2=2 * fit.cost / (len(wave) - 5),
    )


def fit_as_authors(flux: np.ndarray, ivar: np.ndarray, z_guess: float) -> DoubletFit:
    """The fit as the authors' code does it, for comparison: `z` and `snr` only.

    It starts on the highest pixel, leaves the separation free, divides by the air wavelength 3726, and its S/N is
    the mean per pixel with the quasar's continuum left in.
    """
    pixels = _window(z_guess, 3726)
    pixels = pixels[ivar[pixels] > 0]
    if len(pixels) < 15:
        return DoubletFit()
    wave, smooth, weight = DESI_WAVE[pixels], gaussian_filter1d(flux, 1)[pixels].astype(float), np.sqrt(ivar[pixels])
    peak, base = wave[smooth.argmax()], np.median(smooth)

    def residuals(parameters: np.ndarray) -> np.ndarray:
        height, blue, red, sigma, continuum = parameters
        blue_line, red_line = (np.exp(-0.5 * ((wave - peak - shift) / sigma) ** 2) for shift in (blue, red))
        return (smooth - continuum - height * (blue_line + OII_RED_OVER_BLUE * red_line)) * weight

    limits = ([0, -5, 1, 0.5, -np.inf], [np.inf, 5, 8, 5, np.inf])
    blue = peak + least_squares(residuals, [smooth.max() - base, 0, 2.7, 2, base], bounds=limits, ftol=1e-5).x[1]
    ten = pixels[np.argsort(np.abs(wave - blue))[:10]]
    return DoubletFit(z=blue / 3726 - 1, snr=float(flux[ten].sum() / (ivar[ten] ** -0.5).sum()))


def fit_doublets(
    spectra: Spectra,
    z_guess: np.ndarray,
    method: Callable[[np.ndarray, np.ndarray, float], DoubletFit] = fit_doublet,
    ignore: np.ndarray | None = None,
) -> Table:
    """One DoubletFit per spectrum, as a table. `ignore` (7781,) marks pixels to leave out."""
    ivar = spectra.ivar if ignore is None else spectra.ivar * ~ignore
    fits = [method(*arguments) for arguments in zip(spectra.flux, ivar, z_guess, strict=True)]
    return Table(np.array(fits, float).reshape(-1, len(DoubletFit._fields)), names=DoubletFit._fields)


def expected_snr(spectra: Spectra, sigma_kms: float = 70.0) -> np.ndarray:
    """The S/N that each mock's true [OII] flux and redshift give in its noise. It depends on no fit."""
    profiles = doublet(DESI_WAVE, np.asarray(spectra.meta["source_z"])[:, None], sigma_kms)
    return np.asarray(spectra.meta["oii_flux"]) * np.sqrt((profiles**2 * spectra.ivar).sum(axis=1))
