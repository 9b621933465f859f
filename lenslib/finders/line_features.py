"""What the spectra finder's network is told about each proposed redshift. Nothing here has a unit of flux."""

from typing import NamedTuple

import numpy as np

from lenslib.finders.line_search import (
    BLOCK,
    BLOCKS,
    LEAST_SNR,
    PIXELS,
    REDSHIFTS,
    TYPICAL_FLUXES,
    matched_filter,
    pixel_of,
)
from lenslib.lines import (
    C_KMS,
    HALPHA,
    HBETA,
    OII,
    OII_CENTRE,
    OII_SHARES,
    OIII,
    QUASAR_BROAD,
    QUASAR_NARROW,
    QUASAR_WEAK,
)
from lenslib.surveys import DESI_ARM_JOINS, DESI_PIXEL, DESI_WAVE

NII, SII = QUASAR_NARROW["[N II] 6584"], QUASAR_NARROW["[S II] 6716"]
WINDOW = np.arange(-20, 21)  # pixels around the doublet
DOUBLET_SIGMAS, SINGLE_SIGMAS = (1.3, 2.2, 3.4, 5.5), (0.6, 1.2, 2.4, 7.5)  # pixels
PROFILE = np.r_[-26:-10:3, -10:11:2, 14:27:3]
SURROUNDINGS = np.r_[-200:-28:8, 32:204:8]
# The source's other lines, then where the neighbours would be if the doublet were really some other line.
COMPANIONS = np.array([*TYPICAL_FLUXES, NII, QUASAR_NARROW["Hγ"], QUASAR_NARROW["[Ne III] 3869"]])
MISTAKEN = (
    *((OIII[1], OIII[0]), (OIII[1], OII_CENTRE), (OIII[0], OIII[1]), (HBETA, OIII[1]), (HALPHA, NII)),
    *((HALPHA, OIII[1]), (NII, HALPHA), (SII, HALPHA), (OIII[1], HBETA)),
)
STRONG = np.array([OII_CENTRE, HBETA, *OIII, HALPHA, NII, SII, QUASAR_NARROW["[S II] 6731"]])
OWN_LINES = (STRONG, np.array([*QUASAR_NARROW.values(), *QUASAR_WEAK]), np.array(list(QUASAR_BROAD.values())))
BROAD = np.array([QUASAR_BROAD[name] for name in ("C III]", "Mg II", "Hβ", "Hα")])


class Proposals(NamedTuple):
    """One entry for each proposal: the `rows` of its spectrum, its redshift, the doublet's S/N, and named features."""

    rows: np.ndarray
    z: np.ndarray
    snr: np.ndarray
    groups: dict[str, np.ndarray]
    scatter: np.ndarray  # one for each spectrum, as in `line_search.Filtered`

    def features(self, without: str = "") -> np.ndarray:
        """(proposals, features), with zeros in place of the group named `without`."""
        parts = [values * (name != without) for name, values in self.groups.items()]
        return np.concatenate(parts, axis=1, dtype=np.float32)


def _templates() -> np.ndarray:
    """Doublets of each width and single lines on each component, (redshifts, templates, WINDOW), on a coarse grid."""
    gaps = (np.array(OII) - OII_CENTRE) * (1 + np.linspace(0.1, 1.7, 17))[:, None] / DESI_PIXEL
    offsets = WINDOW - gaps[..., None]
    doublets = [np.array(OII_SHARES) @ np.exp(-0.5 * (offsets / sigma) ** 2) for sigma in DOUBLET_SIGMAS]
    singles = [np.exp(-0.5 * (offsets[:, line] / sigma) ** 2) for sigma in SINGLE_SIGMAS for line in (0, 1)]
    return np.stack([*doublets, *singles], axis=1).astype(np.float32).round(6)


TEMPLATES = _templates()


def _squashed(snr: np.ndarray) -> np.ndarray:
    return np.arcsinh(snr / 3)


def propose(flux: np.ndarray, ivar: np.ndarray, z_lens: np.ndarray, noise_estimated: np.ndarray) -> Proposals:
    """For spectra (n, 7781), with their quasars' redshifts or NaN, and whether each `ivar` was only estimated."""
    filtered = matched_filter(flux, ivar, z_lens)
    rows, ranks = np.nonzero(filtered.snr)
    z, z_lens, scatter = REDSHIFTS[filtered.steps[rows, ranks]], z_lens[rows, None], filtered.scatter[rows, None]
    wave, stretch = OII_CENTRE * (1 + z[:, None]), 1 + z[:, None]
    centre = pixel_of(wave).astype(int)

    def filter_at(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A narrow line's S/N, and the S/N of a unit one, at pixels (proposals, places)."""
        places = rows[:, None] * (PIXELS + 1) + np.where(pixels < 0, PIXELS, np.minimum(pixels, PIXELS))
        depth = np.sqrt(filtered.weight.take(places))
        return filtered.signal.take(places) / (depth * scatter + 1e-30), depth / scatter

    def continuum_at(pixels: np.ndarray) -> np.ndarray:
        return filtered.continuum.take(rows[:, None] * BLOCKS + (pixels // BLOCK).clip(0, BLOCKS - 1))

    pixels = (centre + WINDOW).clip(0, PIXELS - 1)
    weights = ivar.take(rows[:, None] * PIXELS + pixels)
    excess = (flux.take(rows[:, None] * PIXELS + pixels) - continuum_at(pixels)) * weights / scatter
    templates = TEMPLATES[np.rint(10 * z - 1).astype(int)]
    fits = (templates @ excess[..., None] / np.sqrt(templates**2 @ weights[..., None] + 1e-30))[..., 0]
    snr = fits[:, : len(DOUBLET_SIGMAS)].max(axis=1, keepdims=True)
    scale, single_pixels = snr.clip(LEAST_SNR), excess / np.sqrt(weights + 1e-30)
    profile, profile_depth = filter_at(centre + PROFILE)
    around, around_depth = filter_at(centre + SURROUNDINGS)
    typical_depth = around_depth.mean(axis=1, keepdims=True) + 1e-15
    depth = profile_depth[:, len(PROFILE) // 2, None] + 1e-3 * typical_depth
    others, other_depth = filter_at(pixel_of(COMPANIONS * stretch))
    level, known = continuum_at(centre), np.isfinite(z_lens)
    beside = continuum_at(centre + SURROUNDINGS)
    gain = (templates[:, 1] * weights).sum(axis=1) / np.sqrt((templates[:, 1] ** 2 * weights).sum(axis=1) + 1e-30)
    # Where the continuum is straight, a wider mean of it is less noisy than the running median.
    wider = np.transpose([beside[:, np.abs(SURROUNDINGS) <= reach].mean(axis=1) for reach in (90, 200)])
    over_wider = fits[:, 1:2] + (level - wider) * gain[:, None] / scatter
    expected = other_depth[:, :4] * np.array(list(TYPICAL_FLUXES.values()), np.float32)
    support = (expected * others[:, :4].clip(-4, 8)).sum(axis=1) / (np.linalg.norm(expected, axis=1) + 1e-30)
    # Dips are never lines, so they show how much of a spectrum's structure is not.
    everywhere = filtered.signal[:, 3000::5] / np.sqrt(filtered.weight[:, 3000::5] + 1e-30) / filtered.scatter[:, None]
    dips = np.sort(everywhere)[:, [0, 3, 10, 30, 150]][rows]

    def nearness(lines: np.ndarray, to: np.ndarray) -> np.ndarray:
        apart = np.abs(np.log(to / (1 + z_lens)) - np.log(lines)).min(axis=1, keepdims=True) * C_KMS
        return np.nan_to_num(1 / (1 + (apart / np.array([300, 1500])) ** 2))

    own = pixel_of(STRONG[[0, 3, 4], None] * (1 + z_lens[..., None]) + np.arange(-9, 10, 3))
    own_snr = filter_at(own.reshape(len(rows), 21))[0].reshape(-1, 3, 7).max(axis=2)
    broad = pixel_of(BROAD * stretch).astype(int)
    bump = continuum_at(broad) - (continuum_at(broad - 110) + continuum_at(broad + 110)) / 2
    overall = filtered.continuum[:, 100:-100:16].mean(axis=1)[rows, None]
    groups = {
        "strength": [
            _squashed(np.c_[fits[:, :4], over_wider]),
            (np.c_[snr, over_wider] - 4).clip(-2, 3),
            _squashed(filtered.snr[rows, ranks, None]),
            stretch - 2,
            ranks[:, None] / 3,
        ],
        "shape": [
            np.arcsinh(fits - snr),
            (2 * profile / scale).clip(-4, 4),
            (np.c_[single_pixels.max(axis=1), single_pixels.min(axis=1)] / scale).clip(-4, 4),
        ],
        "companions": [_squashed(np.c_[others, support]), np.arcsinh(other_depth / depth)],
        "sky": [
            (profile_depth[:, ::2] / typical_depth).clip(max=2) - 1,
            (weights == 0).mean(axis=1, keepdims=True) * 4,
            *(1 / (1 + ((wave - np.mean(join)) / np.ptp(join)) ** 2) for join in DESI_ARM_JOINS),
            np.exp((wave - DESI_WAVE[-1]) / 30),
            np.log(scatter).clip(-1.5, 1.5),
            noise_estimated[rows, None],
            np.arcsinh(2 * (dips + np.array([3.1, 2.6, 2.3, 1.85, 1.0]))),
            *(np.arcsinh(each(around, axis=1, keepdims=True)) for each in (np.std, np.max, np.min)),
        ],
        "quasar": [
            known,
            np.nan_to_num(z[:, None] - z_lens).clip(max=1.5),
            *(nearness(lines, wave) for lines in OWN_LINES),
            *(nearness(STRONG, line * stretch) for line in (HBETA, OIII[1])),
            _squashed(own_snr),
            _squashed(filter_at(pixel_of(wave * np.array([partner / line for line, partner in MISTAKEN])))[0]),
            _squashed(np.c_[level, overall] * typical_depth),
            _squashed(bump * filter_at(broad)[1]),
            *(
                _squashed((2 * level - continuum_at(centre - far) - continuum_at(centre + far)) * depth)
                for far in (48, 130)
            ),
        ],
    }
    return Proposals(
        rows, z, snr[:, 0], {name: np.concatenate(parts, axis=1) for name, parts in groups.items()}, filtered.scatter
    )
