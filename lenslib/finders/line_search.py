"""A noise-weighted matched filter that proposes redshifts for a star-forming galaxy behind a quasar."""

from typing import NamedTuple

import numba
import numpy as np

from lenslib.lines import C_KMS, HALPHA, HBETA, MIN_REDSHIFT_GAP, OII, OII_CENTRE, OII_SHARES, OIII, QUASAR_NARROW
from lenslib.surveys import DESI_PIXEL, DESI_WAVE

PROPOSALS = 6  # at most, for each spectrum
LEAST_SNR = 3.2
BLOCK = 8  # pixels that share a value of the continuum
REACH = 6  # blocks either side in the continuum's running median
LINE_SIGMA, HALF_KERNEL = 2.3, 7  # pixels: about 70 km/s
OWN_LINE_KMS, OWN_LINE_SNR = 600.0, 3.5  # near the quasar's own lines a proposal ranks no higher than this S/N
LANES = 128  # partial sums, which the processor can add at once

PIXELS = DESI_WAVE.size
BLOCKS = PIXELS // BLOCK
KERNEL = np.exp(-0.5 * (np.arange(-HALF_KERNEL, HALF_KERNEL + 1) / LINE_SIGMA) ** 2).astype(np.float32)
REDSHIFTS = np.arange(0.12, DESI_WAVE[-4] / OII[1] - 1, 1.25 * DESI_PIXEL / OII_CENTRE)
TYPICAL_FLUXES = {HBETA: 0.5, OIII[0]: 0.33, OIII[1]: 1.0, HALPHA: 1.4}  # of the companion lines, in any unit


def pixel_of(wave: np.ndarray) -> np.ndarray:
    """The nearest pixel, or PIXELS for a wavelength that is off the grid or unknown."""
    place = (wave - DESI_WAVE[0]) / DESI_PIXEL + 0.5
    return np.where((place >= 0) & (place < PIXELS), place, PIXELS).astype(np.uint32)


LINE_PIXELS = pixel_of(np.array([*OII, *TYPICAL_FLUXES]) * (1 + REDSHIFTS[:, None]))
LINE_SHARES = np.array([*OII_SHARES, *TYPICAL_FLUXES.values()], np.float32)
# The doublet's two lines overlap, so their noise is shared.
OVERLAP = np.exp(-(((OII[1] - OII[0]) * (1 + REDSHIFTS) / DESI_PIXEL / LINE_SIGMA) ** 2) / 4).astype(np.float32)

# Without fastmath, under which freshly compiled and cached code round differently.
compiled = numba.njit(cache=True, nogil=True, error_model="numpy")


class Filtered(NamedTuple):
    """What the filter leaves of n spectra.

    signal, weight: (n, PIXELS + 1), zero at the end; a line's S/N there is signal / sqrt(weight).
    continuum: (n, BLOCKS). scatter: (n,), of that S/N, which is 1 if the noise is as stated.
    steps, snr: (n, PROPOSALS), rows of REDSHIFTS and the S/N of all lines together, best first; 0 where there is none.
    """

    signal: np.ndarray
    weight: np.ndarray
    continuum: np.ndarray
    scatter: np.ndarray
    steps: np.ndarray
    snr: np.ndarray


@compiled
def _continuum(flux: np.ndarray, ivar: np.ndarray, result: np.ndarray) -> None:
    """A running median of block means, which narrow lines do not move, lightly smoothed."""
    means, medians = np.empty(BLOCKS + 2 * REACH, np.float32), np.empty(BLOCKS + 4, np.float32)
    last, first = np.float32(0), -1
    levels, totals = np.empty(BLOCKS, np.float32), np.empty(BLOCKS, np.float32)
    for block in range(BLOCKS):
        light = total = np.float32(0)
        for pixel in range(BLOCK):
            light += flux[block * BLOCK + pixel] * ivar[block * BLOCK + pixel]
            total += ivar[block * BLOCK + pixel]
        levels[block], totals[block] = light / total, total
    for block in range(BLOCKS):
        if totals[block] > 0:
            last, first = levels[block], block if first < 0 else first
        elif block > 2 * REACH:  # a gap repeats what came before it
            last = means[block - 1]
        means[block + REACH] = last
    for block in range(max(first, 0) + REACH - 1, -1, -1):
        means[block] = means[min(block + REACH, BLOCKS)]
    for block in range(BLOCKS + REACH, BLOCKS + 2 * REACH):
        means[block] = means[block - REACH]
    for block in range(BLOCKS):
        medians[block + 2] = np.float32(-1e30)
    for one in range(2 * REACH + 1):  # the median is the largest value with at most REACH below it
        values = means[one:]
        for block in range(BLOCKS):
            rank = np.int32(0)
            for other in range(2 * REACH + 1):
                rank = np.int32(rank + (means[block + other] < values[block]))
            medians[block + 2] = max(medians[block + 2], values[block] if rank <= REACH else np.float32(-1e30))
    medians[0] = medians[1] = medians[2]
    medians[BLOCKS + 2] = medians[BLOCKS + 3] = medians[BLOCKS + 1]
    for block in range(BLOCKS):
        result[block] = (
            medians[block] + medians[block + 1] + medians[block + 2] + medians[block + 3] + medians[block + 4]
        ) / 5


@compiled
def _correlate(
    flux: np.ndarray, ivar: np.ndarray, continuum: np.ndarray, signal: np.ndarray, weight: np.ndarray
) -> float:
    """Fill `signal` and `weight`, and return the scatter of the S/N."""
    excess, known = np.empty(PIXELS + 2 * HALF_KERNEL, np.float32), np.empty(PIXELS + 2 * HALF_KERNEL, np.float32)
    excess[:HALF_KERNEL] = known[:HALF_KERNEL] = 0
    excess[BLOCKS * BLOCK :] = known[BLOCKS * BLOCK :] = 0
    for block in range(BLOCKS):
        level, rise = continuum[block], continuum[min(block + 1, BLOCKS - 1)] - continuum[max(block - 1, 0)]
        for step in range(BLOCK):
            signal[block * BLOCK + step] = level + rise * np.float32((step - 3.5) / 16)
    for pixel in range(BLOCKS * BLOCK):
        excess[pixel + HALF_KERNEL] = (flux[pixel] - signal[pixel]) * ivar[pixel]
    for pixel in range(BLOCKS * BLOCK):
        known[pixel + HALF_KERNEL] = ivar[pixel]
    for pixel in range(PIXELS):
        light = total = np.float32(0)
        for tap in range(2 * HALF_KERNEL + 1):
            light += KERNEL[tap] * excess[pixel + tap]
            total += KERNEL[tap] * KERNEL[tap] * known[pixel + tap]
        signal[pixel], weight[pixel] = light, total
    signal[PIXELS] = weight[PIXELS] = 0
    counted, spread, lanes = 0, np.float32(1e30), np.empty(LANES, np.float32)
    excess[PIXELS // 4 : PIXELS // 4 + LANES] = 0
    for sample in range(PIXELS // 4):
        excess[sample] = abs(signal[4 * sample]) / np.sqrt(weight[4 * sample] + np.float32(1e-30))
        counted += weight[4 * sample] > 0
    for _ in range(3):  # the mean size of the S/N, with lines clipped
        lanes[:] = 0
        for turn in range(PIXELS // 4 // LANES + 1):
            for lane in range(LANES):
                lanes[lane] += min(excess[turn * LANES + lane], np.float32(2.5) * spread)
        spread = np.float32(1.26 * lanes.sum() / max(counted, 1) + 1e-6)
    return float(spread)


@compiled
def _propose(
    signal: np.ndarray,
    weight: np.ndarray,
    scatter: float,
    first: int,
    own: np.ndarray,
    steps: np.ndarray,
    snr: np.ndarray,
) -> None:
    """The highest separate peaks from step `first`. `own` is (lines, 2): ranges of pixels on the quasar's lines."""
    together, tiny, unit = np.empty(len(REDSHIFTS), np.float32), np.float32(1e-30), np.float32(1 / scatter)
    is_free = np.ones(PIXELS + 1, np.bool_)
    for line in range(len(own)):
        for pixel in range(own[line, 0], own[line, 1]):
            is_free[pixel] = False
    for step in range(first, len(REDSHIFTS)):
        blue, red = LINE_PIXELS[step, 0], LINE_PIXELS[step, 1]
        light = LINE_SHARES[0] * signal[blue] + LINE_SHARES[1] * signal[red]
        total = LINE_SHARES[0] ** 2 * weight[blue] + LINE_SHARES[1] ** 2 * weight[red]
        total *= np.float32(1) + OVERLAP[step]
        together[step] = 0
        if light > 0 and (light * unit) ** 2 > total:
            doublet, light, total = unit * light / np.sqrt(total + tiny), np.float32(0), tiny
            for line in range(2, len(LINE_SHARES)):
                if is_free[LINE_PIXELS[step, line]]:
                    light += LINE_SHARES[line] * signal[LINE_PIXELS[step, line]]
                    total += LINE_SHARES[line] ** 2 * weight[LINE_PIXELS[step, line]]
            # Companions may support a doublet, but one strong line of any kind must not make a proposal alone.
            support = min(max(unit * light / np.sqrt(total), np.float32(0)), np.float32(1.2) * doublet)
            together[step] = np.sqrt(doublet**2 + support**2)
            if not (is_free[blue] and is_free[red]):
                together[step] = min(together[step], np.float32(OWN_LINE_SNR) + np.float32(1e-3) * together[step])
    for step in range(first, len(REDSHIFTS)):
        value = together[step]
        if value > LEAST_SNR and value > snr[PROPOSALS - 1]:
            is_peak = True
            for other in range(max(first, step - 14), min(len(REDSHIFTS), step + 15)):
                is_peak &= together[other] < value or (together[other] == value and other >= step)
            if is_peak:
                place = PROPOSALS - 1
                while place > 0 and snr[place - 1] < value:
                    snr[place], steps[place] = snr[place - 1], steps[place - 1]
                    place -= 1
                snr[place], steps[place] = value, step


@compiled
def _filter(flux: np.ndarray, ivar: np.ndarray, first: np.ndarray, own: np.ndarray, out: Filtered) -> None:
    for row in range(len(flux)):
        _continuum(flux[row], ivar[row], out.continuum[row])
        out.scatter[row] = _correlate(flux[row], ivar[row], out.continuum[row], out.signal[row], out.weight[row])
        _propose(out.signal[row], out.weight[row], out.scatter[row], first[row], own[row], out.steps[row], out.snr[row])


def matched_filter(flux: np.ndarray, ivar: np.ndarray, z_lens: np.ndarray) -> Filtered:
    """Filter finite spectra (n, PIXELS) for sources at least MIN_REDSHIFT_GAP behind `z_lens`, which may be NaN."""
    count, known = len(flux), np.nan_to_num(z_lens, nan=-1.0)
    lines = np.array(list(QUASAR_NARROW.values()))[:, None] * (1 + OWN_LINE_KMS / C_KMS * np.array([-1, 1]))
    own = np.searchsorted(DESI_WAVE, lines * (1 + known[:, None, None]))
    signal, weight = np.empty((2, count, PIXELS + 1), np.float32)
    continuum, scatter = np.empty((count, BLOCKS), np.float32), np.empty(count, np.float32)
    out = Filtered(
        signal, weight, continuum, scatter, np.zeros((count, PROPOSALS), int), np.zeros((count, PROPOSALS), np.float32)
    )
    flux, ivar = (np.require(values, np.float32, ["C", "W"]) for values in (flux, ivar))
    _filter(flux, ivar, np.searchsorted(REDSHIFTS, known + MIN_REDSHIFT_GAP), own, out)
    return out
