# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # 41 · The spectra finder
#
# **Trains** the finder behind `lenslib search spectra`, and **compares** it with the classifier of McArthur et al. 2025
# (notebook 21).
#
# **Data.** It trains on **simulated** quasars, a few of them in real blank fibres. With the samples present it is
# tested on lines **injected** into real quasars, and on **real** quasars as they are. No real lensed spectrum is at
# hand. The `standard` profile gives the shipped weights. In `quick` training is short, so the shipped finder is shown
# too.

# %% tags=["parameters"]
profile = "quick"
seed = 0
ship = False  # replace the shipped weights with those trained here

# %%
from dataclasses import replace
from functools import partial

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from IPython.display import display

from lenslib.analysis import metrics
from lenslib.cache import cached_folder
from lenslib.containers import Spectra
from lenslib.finders.line_search import matched_filter
from lenslib.finders.spectra import spectrum_scores
from lenslib.io.grid import estimate_ivar
from lenslib.lines import OII_CENTRE
from lenslib.models.training import load_history
from lenslib.pipeline import finder_tests, quasar_training
from lenslib.pipeline.finder_models import LineFinders, proposal_scores, with_shipped
from lenslib.pipeline.finder_training import processor_seconds
from lenslib.pipeline.line_training import load_proposals, timed
from lenslib.pipeline.quasar_networks import apply_network
from lenslib.pipeline.real_spectra import injection_set, real_quasars
from lenslib.report.comparisons import counted
from lenslib.report.diagrams import plot_estimates
from lenslib.report.run import Run
from lenslib.report.sheets import plot_spectrum, shade_quasar_lines
from lenslib.report.style import BLUE, FLUX_LABEL, OII_LABEL, VERMILION, WAVE_LABEL
from lenslib.simulate.mock_lenses import inject_lines
from lenslib.simulate.spectrograph import simulate_quasars
from lenslib.surveys import DESI_WAVE

run = Run("41_finders_spectrum", profile, seed)
sizes = run.profile.finders["spectra"]
models = LineFinders(sizes, seed)
training_data = ("simulated", "injected") if models.split.survey.sky else ("simulated",)

# %% [markdown]
# ## Propose, then judge
#
# The paper's network sees neither the noise nor the quasar's redshift, and must learn the [O II] doublet anew at every
# wavelength. But the shape of a line is known. A *matched filter* slides it along the spectrum, less its continuum, and
# weights each pixel by its inverse variance, which gives the best S/N there is:
#
# $$\mathrm{S/N} = \frac{\sum_p w_p\, g_p\, (f_p - c_p)}{\sqrt{\sum_p w_p\, g_p^2}},$$
#
# where $f$ is the flux, $c$ the continuum, $w$ the inverse variance and $g$ the line's profile.
#
# The two [O II] lines, Hβ, [O III] and Hα are combined at each redshift, and the six highest peaks at least 0.1 behind
# the quasar become *proposals*.

# %%
rng = run.rng("example")
hosts = simulate_quasars(40, rng)
lens = inject_lines(hosts[int(np.argmin(np.abs(hosts.meta["z"] - 0.6)))], 14, rng, z_max=0.95)
filtered = matched_filter(lens.flux, lens.ivar, np.asarray(lens.meta["z"]))

figure, (top, bottom) = plt.subplots(2, figsize=(10, 4.6), sharex=True)
plot_spectrum(top, lens)
shade_quasar_lines(top, lens.meta["z"][0])
top.set(ylabel=FLUX_LABEL, title="A mock lens; grey bands are the quasar's own lines")
bottom.plot(DESI_WAVE, (filtered.signal / np.sqrt(filtered.weight + 1e-30))[0, :-1], color=BLUE, linewidth=0.4)
bottom.axvline(
    OII_CENTRE * (1 + lens.meta["source_z"][0]), color=VERMILION, linestyle=":", label="the source's [O II]", zorder=0
)
bottom.set(xlabel=WAVE_LABEL, ylabel="S/N of one narrow line", ylim=(-5, 12))
bottom.legend(loc="upper right")
run.figure(figure, "spectra-filter", "simulated")

# %% [markdown]
# Most peaks are something else: the quasar's own lines, sky residuals, cosmic rays. So four small networks, whose
# logits are averaged, judge each proposal from about a hundred numbers, in five groups:
#
# | group | tells it |
# | --- | --- |
# | strength | the doublet's S/N at four widths, and the redshift |
# | shape | how much better a doublet fits than a single line or a spike |
# | companions | the S/N of the source's other lines, and how well they could have been seen |
# | sky | sky lines, gaps and arm joins nearby, and how noisy the spectrum really is |
# | quasar | how near the quasar's own lines are, and whether the line could be one of those |
#
# Its hosts range from DESI's faint quasars to bright nearby ones as SDSS saw them. Some lack a redshift or an inverse
# variance, and some are ordinary galaxies. The output is shifted so that 0.5% of the validation hosts reach 0.5. The
# paper's classifier trains on the same hosts and sources, after the warm start of notebook 21.

# %%
finders = with_shipped(models.finder(), ship)
paper = run.profile.spectra
start = None
if paper.warm_start.rounds:
    start = cached_folder(
        timed, quasar_training.warm_start, models.split, 1, replace(paper.warm_start, examples=sizes.rival_examples)
    )
effort = replace(
    paper.classifier, examples=sizes.rival_examples // paper.classifier.rounds, monitored=512, decay_steps=40
)
classifier = cached_folder(timed, quasar_training.classifier, models.split, 1, effort, start)
rows = [
    ("finder, with its simulation", f"{sizes.scenes:,}", processor_seconds(*models.sets, models.trained())),
    (
        "paper's classifier, with its simulation and warm start",
        f"{load_history(classifier)['examples'][-1]:,}",
        processor_seconds(*filter(None, [start, classifier])),
    ),
]
table = pd.DataFrame(
    [(*row[:2], f"{row[2] / 60:.1f}") for row in rows], columns=["model", "spectra", "processor minutes"]
)
run.table(table, "spectra-effort", "Training on the finder's mocks", *training_data)

# %% [markdown]
# ## What earns the gain
#
# On the validation mocks, which are harder than DESI's spectra: the filter's S/N alone, and networks that are blind to
# one group. The table gives the share of sources with an [O II] flux of 5 to 20 that are found at 1% false positives.

# %%
found, _, oii_flux = load_proposals(models.sets[1])
highest = np.zeros(len(oii_flux))
np.maximum.at(highest, found.rows, found.snr)
variants = {"finder": proposal_scores(models.trained(), models.sets[1])[1], "the filter's S/N alone": highest}
for group in ("", *list(found.groups)[1:]) if sizes.ablation_examples else ():
    short = models.trained(sizes.ablation_examples, group)
    variants[f"short: without {group}" if group else "short: everything"] = proposal_scores(
        short, models.sets[1], group
    )[1]
kept = (oii_flux == 0) | ((oii_flux > 5) & (oii_flux < 20))
recall = partial(metrics.recall_at_false_rate, rate=0.01)
rows = [
    (name, f"{metrics.bootstrap(recall, oii_flux[kept] > 0, score[kept], draws=100):.1%}")
    for name, score in variants.items()
]
title = "Ablations: sources with a flux of 5 to 20, at 1% false positives"
run.table(pd.DataFrame(rows, columns=["variant", "found"]), "spectra-ablation", title, *training_data)

# %% [markdown]
# ## The benchmark
#
# Real SDSS quasars, dimmed to DESI's brightness and given its noise, with lines injected at six fluxes. The measure is
# the flux at which half are found, when 1% of the unlensed ones are. The finder is also run as it would be on files
# that have no redshift, or no inverse variance.


# %%
def half_complete(flux, score):
    return metrics.half_complete_flux(flux, metrics.above_false_positive_rate(score, flux == 0, 0.01))


def without_redshifts(spectra):
    (meta := spectra.meta.copy())["z"] = np.nan
    return Spectra(spectra.flux, spectra.ivar, meta)


def without_ivar(spectra):
    (meta := spectra.meta.copy())["noise"] = np.full(len(spectra), "estimated")
    ivar = [estimate_ivar(flux, weight > 0) for flux, weight in zip(spectra.flux, spectra.ivar, strict=True)]
    return Spectra(spectra.flux, np.array(ivar, np.float32), meta)


shipped, benchmark = next(iter(finders.values())), injection_set()
if benchmark is not None:
    benchmark = benchmark[:: paper.benchmark_stride]
    flux, z_source = (np.asarray(benchmark.meta[name]) for name in ("oii_flux", "z_source"))
    results = {name: spectrum_scores(finder, benchmark) for name, finder in finders.items()}
    results["without redshifts"] = spectrum_scores(shipped, without_redshifts(benchmark))
    results["without inverse variance"] = spectrum_scores(shipped, without_ivar(benchmark))
    results["paper's classifier, same mocks"] = {"score": apply_network(classifier, benchmark)}
    results["authors' weights"] = {
        "score": np.asarray(benchmark.meta["phase2"]),
        "z_source": np.asarray(benchmark.meta["z_network"]),
    }

    figure, axes = plt.subplots(figsize=(7.5, 4.2))
    rows, levels = [], np.unique(flux[flux > 0])
    for name, result in results.items():
        detected = metrics.above_false_positive_rate(result["score"], flux == 0, 0.01)
        shares = [100 * np.array(metrics.fraction(detected[flux == level])) for level in levels]
        plot_estimates(axes, levels, shares, label=name, linestyle="-" if "finder" in name else "--")
        right = np.abs(result.get("z_source", np.nan) - z_source)[detected & (flux >= 10)] < 0.001
        at_half = counted(result["score"][flux == 0] >= 0.5) if "snr" in result else ""
        rows.append(
            (
                name,
                f"{metrics.bootstrap(half_complete, flux, result['score']):.1f}",
                f"{metrics.fraction(right):.1%}" if "z_source" in result else "",
                at_half,
            )
        )
    axes.set(xscale="log", xlabel=OII_LABEL, ylabel="found at 1% false positives (%)")
    axes.set_xticks(levels, [f"{level:g}" for level in levels])
    axes.minorticks_off()
    axes.legend(loc="lower right")
    run.figure(figure, "spectra-benchmark", "injected")
    columns = ["model", "flux at 50%", "z within 0.001, flux ≥ 10", "unlensed at 0.5 or more"]
    table = pd.DataFrame(rows, columns=columns)
    half_fluxes = table.set_index("model")["flux at 50%"]
    display(run.table(table, "spectra-benchmark-table", f"{len(benchmark):,} benchmark spectra", "injected"))
else:
    print("The real spectra are absent, so the benchmark is skipped. Get them with `lenslib fetch`.")

# %% [markdown]
# ## In other hosts
#
# The benchmark's hosts are mostly nearby and its noise is Gaussian. Here the threshold is 0.5, and the hosts are real
# quasars as observed, or simulated ones at z = 1 to 1.5 in three real blank fibres that were not trained on. Intervals
# resample the real hosts, and do not cover how few those fibres are. Behind a quasar beyond z = 1.5, [O II] has left
# the spectrum.

# %%
rng, quasars = run.rng("hosts"), real_quasars()
distant, distant_data = finder_tests.distant_hosts(sizes.test, rng)
host_sets = {"simulated, z = 1 to 1.5": distant}
for name in () if quasars is None else ("DESI EDR", "BOSS", "SDSS bright"):
    rows = np.flatnonzero((quasars.meta["set"] == name) & (quasars.meta["z"] < 1.49))
    host_sets[f"{name}: {len(rows)} quasars"] = quasars[np.repeat(rows, len(finder_tests.FLUXES) * paper.injections)]
rows = []
for name, hosts in host_sets.items():
    mocks = finder_tests.with_injected_lines(hosts, rng)
    flux, detected = np.asarray(mocks.meta["oii_flux"]), spectrum_scores(shipped, mocks)["score"] >= 0.5
    shares = {
        level: metrics.grouped_fraction(detected[flux == level], mocks.meta["id"][flux == level])
        for level in (0, 5, 10, 20, 40)
    }
    rows.append({"hosts": name} | {f"flux {level}": f"{share:.0%}" for level, share in shares.items()})
data = dict.fromkeys([distant_data, *(["injected"] if quasars else [])])
run.table(
    pd.DataFrame(rows), "spectra-completeness", "The share that score 0.5 or more, by injected [O II] flux", *data
)

# %% [markdown]
# ## Real quasars as they are
#
# Lenses are too rare for one to be expected here, so every score of 0.5 or more counts as a false positive.

# %%
if quasars is not None:
    flagged = spectrum_scores(shipped, quasars)["score"] >= 0.5
    blind = spectrum_scores(shipped, without_redshifts(quasars))["score"] >= 0.5
    groups = {name: np.asarray(quasars.meta["set"] == name) for name in dict.fromkeys(quasars.meta["set"])}
    groups["all"] = np.ones(len(quasars), bool)
    rows = [(name, counted(flagged[kept]), counted(blind[kept])) for name, kept in groups.items()]
    table = pd.DataFrame(rows, columns=["quasars", "at 0.5 or more", "without their redshifts"])
    display(run.table(table, "spectra-real", "False positives", "real"))

# %% [markdown]
# ## Beside the paper
#
# Only the limiting flux compares like with like. The paper gives none, so that row is the authors' own weights on our
# benchmark. The AUCs do not: our validation mocks include many lines that are lost in the noise, so that training sees
# where the limit lies. And it would take thousands of real quasars to measure a share as small as the one they flag.

# %%
area = metrics.bootstrap(metrics.auroc, oii_flux > 0, variants["finder"], draws=50)
comparison = {"AUC, each on its own mocks": ("0.992", f"{area:.3f}")}
if quasars is not None and benchmark is not None:
    comparison["real quasars flagged"] = ("494 of 812,118: 0.06%", counted(flagged))
    comparison["[O II] flux at which half are found"] = tuple(half_fluxes[["authors' weights", next(iter(finders))]])
pd.DataFrame(comparison, index=["the paper", "the finder"]).T

# %%
run.finish()
