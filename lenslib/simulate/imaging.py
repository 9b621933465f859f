"""The image simulator: galaxies and point sources, blurred and made noisy as a survey of `surveys` sees them.

Positions and sizes are in arcsec from the cutout's centre, x along columns and y along rows. Angles are in radians.
"""

from typing import NamedTuple

import numpy as np
from scipy import fft, ndimage, special
from threadpoolctl import ThreadpoolController

from lenslib.surveys import ImagingSurvey, flux_of

MARGIN = 7  # least pixels drawn beyond each edge, so that light from outside blurs in and none wraps round
SOFTENING = 0.02  # arcsec, within which a profile is flat, so that no sample lands on its cusp
BLAS = ThreadpoolController()


class Sersic(NamedTuple):
    """Each field is one number or one per galaxy. `radius` is the geometric mean of the half-light axes."""

    x: np.ndarray | float
    y: np.ndarray | float
    radius: np.ndarray | float
    sersic_index: np.ndarray | float
    axis_ratio: np.ndarray | float
    angle: np.ndarray | float

    def light(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Light per square arcsec for unit flux, at positions that broadcast to (galaxies, rows, columns)."""
        x0, y0, radius, index, ratio, angle = (np.asarray(field, np.float32).reshape(-1, 1, 1) for field in self)
        along = ((x - x0) * np.cos(angle) + (y - y0) * np.sin(angle)) / radius
        across = ((y - y0) * np.cos(angle) - (x - x0) * np.sin(angle)) / radius
        steepness = 2 * index - 1 / 3 + 4 / (405 * index)
        peak = steepness ** (2 * index) / (2 * np.pi * index * special.gamma(2 * index) * radius**2)
        distance = np.maximum(along**2 * ratio + across**2 / ratio, (SOFTENING / radius) ** 2) ** (0.5 / index)
        return peak * np.exp(-np.minimum(steepness * distance, 60))


def _axis(survey: ImagingSurvey) -> tuple[np.ndarray, slice]:
    """The drawing grid's coordinates along one side, and the cutout's place on it."""
    side = fft.next_fast_len(survey.size + 2 * MARGIN, real=True)
    first = side // 2 - survey.size // 2
    return ((np.arange(side) - side // 2) * survey.pixel_scale).astype(np.float32), slice(first, first + survey.size)


class Conditions(NamedTuple):
    """Per cutout, or once for all, and per band: FWHM in arcsec, sky noise, and the PSF's Fourier transform."""

    seeing: np.ndarray
    noise: np.ndarray
    transfer: np.ndarray


def draw_conditions(
    survey: ImagingSurvey, count: int, rng: np.random.Generator, centring: np.ndarray | float = 0.0
) -> Conditions:
    """Seeing and a sky level that vary by object and by band about the survey's."""
    shape = (count, len(survey.bands))
    seeing = np.array(survey.seeing) * rng.lognormal(0.04, 0.09, (count, 1)) * rng.lognormal(0, 0.07, shape)
    noise = np.array(survey.pixel_noise) * rng.lognormal(0, 0.15, (count, 1)) * rng.lognormal(0, 0.12, shape)
    return conditions_of(survey, seeing, noise, rng, centring)


def conditions_of(
    survey: ImagingSurvey, seeing: np.ndarray, noise: np.ndarray, rng: np.random.Generator, centring: np.ndarray | float
) -> Conditions:
    """Slightly elliptical Moffat profiles for `seeing` and `noise` of shape (count, bands).

    The PSF, and so the whole scene, is off centre by `centring` arcsec (rms) in each direction.
    """
    count = len(seeing)
    beta = (survey.moffat_beta * rng.lognormal(0, 0.12, (count, 1, 1, 1))).astype(np.float32)
    stretch, skew = rng.normal(0, 0.03, (2, count, 1, 1, 1)).astype(np.float32)
    core = seeing[..., None, None].astype(np.float32) / (2 * np.sqrt(2 ** (1 / beta) - 1))
    axis = fft.ifftshift(_axis(survey)[0])
    offsets = (rng.normal(size=(2, count)) * centring).astype(np.float32).reshape(2, count, 1, 1, 1)
    x, y = axis - offsets[0], axis[:, None] - offsets[1]
    psf = (1 + ((1 + stretch) * x**2 + (1 - stretch) * y**2 + 2 * skew * x * y) / core**2) ** -beta
    transfer = fft.rfft2(psf)
    return Conditions(seeing, noise, transfer / transfer[..., :1, :1].real)


class Layer:
    """The light of one kind of source in many cutouts. In each call `rows` are distinct, and fluxes end in bands."""

    def __init__(self, survey: ImagingSurvey, count: int) -> None:
        self.survey = survey
        self.axis, self._inner = _axis(survey)
        side = len(self.axis)
        self._extended = np.zeros((count, len(survey.bands), side, side), np.float32)
        self._points = np.zeros((count, len(survey.bands), side, side // 2 + 1), np.complex64)

    def add_light(self, rows: np.ndarray, flux: np.ndarray, light: np.ndarray) -> None:
        """Add surface brightness per unit flux, (rows, side, side), sampled at `axis`."""
        self._extended[rows] += (flux * self.survey.pixel_scale**2).astype(np.float32)[..., None, None] * light[:, None]

    def add_pixels(self, row: int, where: np.ndarray, light: np.ndarray) -> None:
        """Add surface brightness, (bands, pixels), to one cutout at the pixels of a (side, side) mask."""
        self._extended[row][:, where] += light * self.survey.pixel_scale**2

    def add_galaxies(self, rows: np.ndarray, flux: np.ndarray, shape: Sersic) -> None:
        """Add Sersic profiles, sampled finely where they are steep."""
        scale, side, (width, sampling) = self.survey.pixel_scale, len(self.axis), self.survey.core
        shape = Sersic(*(np.broadcast_to(field, len(rows)) for field in shape))
        light = shape.light(self.axis, self.axis[:, None])
        left, bottom = (
            (np.rint(np.asarray(centre) / scale).astype(int) + side // 2 - width // 2).clip(0, side - width)
            for centre in (shape.x, shape.y)
        )
        fine = (((np.arange(width * sampling) + 0.5) / sampling - 0.5) * scale).astype(np.float32)
        core = shape.light(self.axis[left, None, None] + fine, self.axis[bottom, None, None] + fine[:, None])
        pixels = np.arange(width)
        light[
            np.arange(len(rows))[:, None, None], bottom[:, None, None] + pixels[:, None], left[:, None, None] + pixels
        ] = core.reshape(-1, width, sampling, width, sampling).mean(axis=(2, 4))
        self.add_light(rows, flux, light)

    def add_points(
        self, rows: np.ndarray, flux: np.ndarray, x: np.ndarray, y: np.ndarray, sigma: np.ndarray | float = 0.0
    ) -> None:
        """Add points, or round Gaussians, at exact positions: `flux` is (rows, points, bands), the rest (rows, points).

        Those beyond the drawing grid are left out, since they would wrap round.
        """
        side, scale = len(self.axis), self.survey.pixel_scale
        width = np.asarray(sigma, np.float32)[..., None]

        def transform(place: np.ndarray, frequency: np.ndarray) -> np.ndarray:
            wavenumber = (2 * np.pi * frequency).astype(np.float32)
            phase = (place - self.axis[0]).astype(np.float32)[..., None] * wavenumber
            envelope = np.exp(-np.minimum((width * wavenumber) ** 2 / 2, 15))
            return (np.cos(phase) - 1j * np.sin(phase)) * envelope * (np.abs(place) < self.axis[-1])[..., None]

        across, up = transform(x, fft.rfftfreq(side, scale)), transform(y, fft.fftfreq(side, scale))
        weighted = flux.astype(np.float32).transpose(0, 2, 1)[:, :, None, :] * up.transpose(0, 2, 1)[:, None]
        with BLAS.limit(limits=1):  # on a busy machine, threads make these small products 50 times slower
            self._points[rows] += weighted @ across[:, None]

    def blurred(self, conditions: Conditions) -> np.ndarray:
        """The noiseless cutouts, (count, size, size, bands)."""
        images = fft.irfft2((fft.rfft2(self._extended) + self._points) * conditions.transfer, self._extended.shape[2:])
        return np.ascontiguousarray(images[..., self._inner, self._inner].transpose(0, 2, 3, 1))


def add_noise(
    light: np.ndarray, survey: ImagingSurvey, conditions: Conditions, rng: np.random.Generator, has_sky: np.ndarray
) -> np.ndarray:
    """`light` with its Poisson noise, and the sky's unless the cutout `has_sky` already.

    A coadd holds thousands of photons a pixel, so both are Gaussian. The sky's level and noise fix the gain.
    """
    sky = flux_of(np.array(survey.sky)) * survey.pixel_scale**2
    variance = conditions.noise[:, None, None].astype(np.float32) ** 2
    sky_share = (~has_sky)[:, None, None, None].astype(np.float32)
    sigma = np.sqrt(variance * (sky_share + light.clip(0) / sky.astype(np.float32)))
    wing = np.array(survey.noise_correlation) / 2
    kernel = np.r_[wing[::-1], 1, wing]
    noise = rng.standard_normal(light.shape, np.float32)
    for axis in (1, 2):
        noise = ndimage.convolve1d(noise, kernel / np.linalg.norm(kernel), axis, mode="wrap")
    return light + sigma * noise
