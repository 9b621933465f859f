"""Mock quasar lenses, by Eq. 1 of McArthur et al. 2025, on simulated or real hosts."""

import numpy as np
from scipy.stats import truncnorm

from lenslib.containers import Spectra
from lenslib.simulate.sources import emission_lines

# Limits on the paper's N(4, 2). An isothermal lens that makes two images magnifies at least twofold.
MAGNIFICATION_LIMITS = {"physical": (2.0, np.inf), "printed": (-np.inf, np.inf), "authors": (2.0, 4.0)}


def draw_magnification(count: int, rng: np.random.Generator, variant: str = "physical") -> np.ndarray:
    low, high = (np.array(MAGNIFICATION_LIMITS[variant]) - 4) / 2
    return truncnorm.rvs(low, high, loc=4, scale=2, size=count, random_state=rng)


def _with_sources(hosts: Spectra, rows: np.ndarray, light: np.ndarray, **truth: np.ndarray) -> Spectra:
    flux, meta = hosts.flux.copy(), hosts.meta.copy()
    flux[rows] += light * (hosts.ivar[rows] > 0)
    meta["is_lens"] = np.isin(np.arange(len(hosts)), rows)
    for name, values in truth.items():
        full = np.full(len(hosts), "" if values.dtype.kind == "U" else np.nan, values.dtype)
        full[rows] = values
        meta[name] = full
    return Spectra(flux, hosts.ivar, meta)


def make_lenses(
    hosts: Spectra, sources: Spectra, fraction: float, rng: np.random.Generator, variant: str = "physical"
) -> Spectra:
    """Eq. 1: give a random `fraction` of the hosts a magnified source from behind them. No noise is added.

    A host that has no source behind it stays unlensed. The truth goes into `is_lens`, `source_id`, `source_z`,
    `magnification` and `oii_flux` (magnified, 1e-17 erg/s/cm2).
    """
    by_redshift = np.argsort(sources.meta["z"])
    first_behind = np.searchsorted(sources.meta["z"][by_redshift], hosts.meta["z"], side="right")
    rows = np.flatnonzero((rng.random(len(hosts)) < fraction) & (first_behind < len(sources)))
    chosen = sources[by_redshift[rng.integers(first_behind[rows], len(sources))]]
    magnification = draw_magnification(len(rows), rng, variant)
    return _with_sources(
        hosts,
        rows,
        magnification[:, None].astype(np.float32) * chosen.flux,
        source_id=np.asarray(chosen.meta["id"], "U24"),
        source_z=np.asarray(chosen.meta["z"]),
        magnification=magnification,
        oii_flux=magnification * np.asarray(chosen.meta["oii_flux"]),
    )


def inject_lines(hosts: Spectra, oii_flux: float, rng: np.random.Generator, *, z_max: float = 1.6) -> Spectra:
    """Add to each host an emitter of the given total [OII] flux, at least 0.1 behind it and beyond z = 0.7.

    Hosts with no room behind them, below `z_max`, stay unlensed.
    """
    nearest = np.maximum(0.7, np.asarray(hosts.meta["z"]) + 0.1)
    rows = np.flatnonzero(nearest < z_max)
    z, flux = rng.uniform(nearest[rows], z_max), np.full(len(rows), float(oii_flux))
    return _with_sources(hosts, rows, emission_lines(z, flux, rng), source_z=z, oii_flux=flux)
