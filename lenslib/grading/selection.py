"""The selection function: which mock lenses, painted onto a user's own objects, the finder finds."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from tqdm.auto import tqdm

from lenslib.analysis import metrics
from lenslib.containers import Spectra
from lenslib.errors import BadFile, LenslibError
from lenslib.finders.cascade import seen_scores
from lenslib.finders.spectra import spectrum_scores
from lenslib.finders.stored import Finder, load_finder
from lenslib.finders.views import GRIDS, standardise
from lenslib.grading import mocks
from lenslib.grading.candidates import Candidate, Ranked, read_candidates
from lenslib.grading.sources import Sources
from lenslib.report.diagrams import plot_estimates
from lenslib.report.style import OII_LABEL
from lenslib.searching.ranking import THRESHOLD
from lenslib.searching.search import Name

MAGNITUDES = {"arcs": (20.0, 25.0), "quads": (17.5, 23.5)}  # r, of all the lensed light
SNRS, OII_FLUXES = (8, 800), (2, 80)
WORST_SEEING = 1.8  # times the data's own
SAME_REDSHIFT = 0.005
LABELS = {
    "einstein_radius": "Einstein radius (arcsec)",
    "magnitude": "r magnitude of the lensed light",
    "snr": "S/N of the lensed light",
    "seeing": "seeing (arcsec)",
    "oii_flux": OII_LABEL,
    "z_source": "source redshift",
}
LOGARITHMIC = ("snr", "oii_flux")


def _image_trial(
    host: Candidate, sources: Sources, finder: Finder, seeing: float, zero_point: float | None, rng: np.random.Generator
) -> dict[str, Any]:
    grid, trial = GRIDS[finder.kind], {"einstein_radius": rng.uniform(*mocks.EINSTEIN_RADII[finder.kind])}
    planes, layer = sources.planes(host, grid)
    light = mocks.lensed_planes(finder.kind, grid, trial["einstein_radius"], seeing, rng)
    if zero_point is None:
        trial["snr"] = mocks.log_uniform(SNRS, rng)
        light = mocks.at_snr(light, trial["snr"], planes, layer, grid)
    elif layer.pixels.is_picture:
        raise BadFile(host["file"], "is a picture, which has no zero point")
    else:
        trial["magnitude"] = rng.uniform(*MAGNITUDES[finder.kind])
        light *= 10 ** (0.4 * (zero_point - trial["magnitude"])) * np.prod(layer.scales) / grid.pixel_scale**2
    trial["seeing"] = seeing * rng.uniform(1, WORST_SEEING) if rng.random() < 1 / 3 else seeing
    widening, noise = np.sqrt(trial["seeing"] ** 2 - seeing**2), mocks.noise_of(planes, layer, grid)
    painted = mocks.in_worse_seeing(planes + light, noise, widening, grid, rng) if widening else planes + light
    score = seen_scores(finder, standardise(painted, np.array([layer.pixels.is_picture]), grid))[0, 0]
    return trial | {"score": score, "found": score >= THRESHOLD}


def _spectrum_trial(host: Candidate, sources: Sources, finder: Finder, rng: np.random.Generator) -> dict[str, Any]:
    spectrum, flux = sources.spectrum(host), mocks.log_uniform(OII_FLUXES, rng)
    lines, z = mocks.source_lines(spectrum, rng)
    best = spectrum_scores(finder, Spectra(spectrum.flux + np.float32(flux) * lines, spectrum.ivar, spectrum.meta))
    found = best["score"][0] >= THRESHOLD and abs(best["z_source"][0] - z) < SAME_REDSHIFT
    return {"oii_flux": flux, "z_source": z, "score": best["score"][0], "found": found}


def selection_function(
    ranked: Ranked,
    trials: int = 2000,
    *,
    seeing: float | None = None,
    zero_point: float | None = None,
    model: Name | None = None,
    seed: int = 0,
    **search: Any,
) -> pd.DataFrame:
    """Paint a mock lens onto each of `trials` objects that scored under 0.5, and search them again.

    seeing: the images' own FWHM in arcsec. A third of the trials are blurred to worse.
    zero_point: of the images' first band. Without one, brightness is given as S/N and not in magnitudes.
    model: another finder than the one that made the table.

    Returns a row for each trial: its `host`, the mock's properties, the `score`, and whether it was `found`.
    """
    candidates, rng, sources = read_candidates(ranked, **search), np.random.default_rng(seed), Sources()
    kind, weights = candidates.loc[0, ["kind", "weights"]]
    finder = load_finder(kind, model or candidates["model"][0])
    if not model and weights not in ("", finder.digest):
        raise LenslibError("the table was made with other weights than are at hand; search again, or give `model`")
    if kind != "spectra" and not 0.2 <= (seeing or 0) <= 4:
        raise LenslibError("give `seeing`, the FWHM of your images, from 0.2 to 4 arcsec")
    hosts = np.flatnonzero(mocks.can_host(candidates) & (candidates["score"] < THRESHOLD))
    if not len(hosts) or trials < 1:
        raise LenslibError("there is nothing to paint on: it takes a trial, and an object that scored under 0.5")
    chosen, rows = candidates.loc[np.resize(rng.permutation(hosts), trials)].sort_values("file", kind="stable"), []
    for host in tqdm(chosen.to_dict("records"), "mock lenses", leave=False, delay=10):
        if kind == "spectra":
            rows.append({"host": host["id"]} | _spectrum_trial(host, sources, finder, rng))
        else:
            rows.append({"host": host["id"]} | _image_trial(host, sources, finder, seeing or 0, zero_point, rng))
    return pd.DataFrame(rows)


def completeness(trials: pd.DataFrame, against: str, bins: int = 6) -> pd.DataFrame:
    """The median of one property in each of its bins, and the share `found` there. Intervals resample hosts."""
    values = np.log(trials[against]) if against in LOGARITHMIC else trials[against]
    rows = [
        (part[against].median(), metrics.grouped_fraction(part["found"].to_numpy(), part["host"].to_numpy()))
        for _, part in trials.groupby(pd.cut(values, bins), observed=True)
    ]
    return pd.DataFrame(rows, columns=[against, "found"])


def completeness_figure(trials: pd.DataFrame) -> Figure:
    """Against each property in turn, for all mocks and for the brighter half. Only one panel mixes seeings."""
    names = [name for name in LABELS if name in trials]
    brightness = -trials["magnitude"] if "magnitude" in trials else trials["snr" if "snr" in trials else "oii_flux"]
    figure, panels = plt.subplots(1, len(names), figsize=(3.7 * len(names) + 0.5, 3.4), sharey=True)
    for panel, name in zip(panels, names, strict=True):
        shown = trials if name == "seeing" or "seeing" not in trials else trials[trials.seeing == trials.seeing.min()]
        curves = {
            "all mocks": (shown, "o-"),
            "the brighter half": (shown[brightness[shown.index] > brightness.median()], "s--"),
        }
        for label, (part, style) in list(curves.items())[: 1 if name == brightness.name else 2]:
            if len(part):
                table = completeness(part, name)
                shares = [100 * np.array(each) for each in table["found"]]
                plot_estimates(panel, table[name], shares, label=label, marker=style[0], linestyle=style[1:])
        panel.set(xlabel=LABELS[name], xscale="log" if name in LOGARITHMIC else "linear", ylim=(-3, 103))
        panel.xaxis.set_major_formatter("{x:g}")
    panels[0].set_ylabel(f"found at {THRESHOLD} or more (%)")
    figure.legend(*panels[-1].get_legend_handles_labels(), loc="outside upper right", ncols=2)
    return figure
