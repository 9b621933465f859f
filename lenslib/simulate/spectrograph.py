"""What DESI and the night sky do to a spectrum."""

import numpy as np

from lenslib.containers import Spectra
from lenslib.simulate.desi_tables import level, table
from lenslib.simulate.line_profiles import add_lines, nearest_pixel
from lenslib.simulate.sources import quasar_models
from lenslib.surveys import DESI_ARM_JOINS, DESI_WAVE

# Noise over that of the commissioning tiles, which were observed for longer than the survey's single pass.
DEPTH_RANGE = (1.0, 3.5)
# Sky residuals scale with the sky, so they are less of the noise here than in the deep coadd they were measured on.
SKY_RESIDUAL_SHARE = 0.4
SKY_LINE_PIXELS = 12  # pixels that share one sky-subtraction error


def _column(values: np.ndarray) -> np.ndarray:
    return values[:, None].astype(np.float32)


def _add_arm_steps(flux: np.ndarray, noise: np.ndarray, rng: np.random.Generator) -> None:
    """The blue and the infrared arm each get their own gain and zero level against the red one."""
    blue_end, infrared_start = nearest_pixel(np.mean(DESI_ARM_JOINS, axis=1))
    for pixels in (slice(0, blue_end), slice(infrared_start, None)):
        flux[:, pixels] *= 1 + _column(0.025 * rng.standard_t(3, len(flux)).clip(-10, 10))
        flux[:, pixels] += _column(0.15 * noise * rng.standard_t(3, len(flux)).clip(-10, 10))


def _add_spikes(flux: np.ndarray, variance: np.ndarray, rng: np.random.Generator) -> None:
    """Cosmic rays anywhere, and glitches of either sign at the arm joins and in the mirror's dip near 4400 A."""

    def add(span: tuple[float, float], chance: float, widths: tuple[float, float], height: float, up: float) -> None:
        shape = (len(flux), 3)
        centre, width = rng.uniform(*span, shape), rng.uniform(*widths, shape)
        sigma = np.sqrt(np.take_along_axis(variance, nearest_pixel(centre), axis=1))
        peak = rng.lognormal(np.log(height), 0.7, shape) * sigma
        peak *= (rng.random(shape) < chance) * np.where(rng.random(shape) < up, 1, -1)
        add_lines(flux, centre, width, peak * width * np.sqrt(2 * np.pi))

    add((DESI_WAVE[0], DESI_WAVE[-1]), 0.15, (0.3, 0.9), 6, up=0.8)
    for join in DESI_ARM_JOINS:
        add(join, 0.15, (0.4, 2.0), 2.5, up=0.5)
    add((4320, 4450), 0.5, (4, 15), 0.5, up=0.5)


def _add_noise(flux: np.ndarray, noise: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Add read, sky and photon noise and sky residuals in place, and return the variance.

    One spectrum at a time, which keeps every step within the processor's cache.
    """
    floor, sky_lines, per_flux = (np.asarray(column, np.float32) for column in table("noise").itercols())
    # The barycentric correction moves sky lines by up to a pixel.
    shifted_lines = [np.roll(sky_lines, shift) for shift in (-1, 0, 1)]
    log_wave = np.log(DESI_WAVE / 6700).astype(np.float32)
    blue_end = np.exp((DESI_WAVE[0] - DESI_WAVE) / 350).astype(np.float32)
    line_of_pixel = np.arange(DESI_WAVE.size) // SKY_LINE_PIXELS
    sky_residual = SKY_RESIDUAL_SHARE * level("sky_residual")
    variance = np.empty_like(flux)
    for row, unit in enumerate((noise**2).tolist()):
        sky = shifted_lines[rng.integers(3)] * (unit * rng.lognormal(0, 0.35))
        smooth = floor * np.exp(rng.normal(0, 0.5) * log_wave) + per_flux * np.maximum(flux[row], 0)
        variance[row] = unit * smooth * (1 - rng.uniform(0, 0.85) * blue_end) + sky  # moonlight, then airmass
        flux[row] += np.sqrt(variance[row]) * rng.standard_normal(DESI_WAVE.size, np.float32)

        # Each sky line is subtracted with the wrong strength, and all at a slightly wrong wavelength.
        profile = np.sqrt(sky) * sky / variance[row] * (sky_residual * rng.lognormal(0, 0.6))
        flux[row] += profile * rng.standard_normal(line_of_pixel[-1] + 1, np.float32)[line_of_pixel]
        flux[row, 1:-1] += (profile[2:] - profile[:-2]) * rng.normal(0, 0.7)
    return variance


def observe(model: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Flux and inverse variance, each (n, 7781), of noiseless spectra seen by DESI.

    The inverse variance knows of read, sky and photon noise. Like the real one, it does not know of sky residuals,
    cosmic rays or steps between arms.
    """
    flux = model.astype(np.float32, order="C")
    noise = level("pixel_noise") * np.exp(rng.uniform(np.log(DEPTH_RANGE[0]), np.log(DEPTH_RANGE[1]), len(flux)))
    variance = _add_noise(flux, noise, rng)
    _add_arm_steps(flux, noise, rng)
    _add_spikes(flux, variance, rng)
    ivar = np.reciprocal(variance, out=variance)
    for row in np.flatnonzero(rng.random(len(flux)) < 0.4):
        for start in rng.integers(DESI_WAVE.size, size=rng.integers(1, 4)):
            gap = slice(start, start + int(rng.lognormal(1.2, 1.1)) + 1)
            flux[row, gap] = ivar[row, gap] = 0
    return flux, ivar


def simulate_quasars(count: int, rng: np.random.Generator, *, prefix: str = "qso") -> Spectra:
    """DESI quasars at 0.03 < z < 1.8, none of them a lens."""
    model, truth = quasar_models(count, rng)
    truth.add_column([f"{prefix}-{row}" for row in range(count)], name="id", index=0)
    return Spectra(*observe(model, rng), truth)
