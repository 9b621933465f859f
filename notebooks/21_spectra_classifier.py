# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # 21 · Quasars as lenses: the classifier
#
# **Reproduces** Sects. 3.1.2 and 4.1 of McArthur et al. 2025: Table 1 and Figs. 2 and 3.
#
# **Data.** The **simulated** mocks of notebook 20, unless `survey` names a download of DESI DR1. The network is the
# paper's, layer for layer, but outside the `paper` profile it sees far fewer spectra, and makes up for that with a
# warm start that is our own. With the real samples present, the last section tests it on lines **injected** into
# real quasars, beside the authors' own networks.

# %% tags=["parameters"]
profile = "quick"
seed = 0
survey = ""  # folder with a download of DESI DR1; empty for the simulator

# %%
from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from astropy.table import vstack
from IPython.display import display
from sklearn.metrics import log_loss, roc_curve

from lenslib.analysis import metrics
from lenslib.analysis.oii import doublet_scan
from lenslib.cache import cached_folder
from lenslib.models.mcarthur import spectrum_network
from lenslib.models.training import load_history
from lenslib.pipeline import quasar_training
from lenslib.pipeline.quasar_networks import Networks, apply_network
from lenslib.pipeline.quasar_survey import open_survey
from lenslib.pipeline.real_spectra import injection_set
from lenslib.pipeline.two_phase import PHASES, Split
from lenslib.report.diagrams import plot_estimates
from lenslib.report.run import Run
from lenslib.report.style import BLUE, GREY, OII_LABEL, ORANGE
from lenslib.simulate.mock_lenses import MAGNIFICATION_LIMITS
from lenslib.surveys import DESI_WAVE

run = Run("21_spectra_classifier", profile, seed)
sizes = run.profile.spectra
split = Split(open_survey(survey, quasars=sizes.quasars, elgs=sizes.elgs, seed=seed), seed)
networks = Networks(split, sizes)
data = split.survey.mock_data
colours = {1: BLUE, 2: ORANGE}

# %% [markdown]
# ## Sect. 3.1.2: the network
#
# Its input is the 7781 flux values, shifted to zero mean and scaled to a largest absolute value of 1. It sees neither
# the noise nor the quasar's redshift. Six blocks of convolution and pooling feed dense layers of 30 and 25 units, and
# one sigmoid gives the score.

# %%
network = spectrum_network("classifier", "sigmoid")
assert network.count_params() == 502_531
pd.DataFrame(
    [(type(layer).__name__, layer.output.shape[1:], layer.count_params()) for layer in network.layers if layer.weights],
    columns=["layer", "output", "parameters"],
)

# %% [markdown]
# ## Training
#
# As in the paper: one quasar in ten is made a lens, the loss is binary cross-entropy, and Adam runs on batches of 32
# with a learning rate that falls in steps of 5%. The pairing of quasars and ELGs is drawn anew on every pass.
#
# The line covers ten pixels of 7781, so a network that starts from random weights learns slowly, as the green curve
# below shows where the profile has time for it. The authors had a GPU and resumed from earlier runs. We instead first
# teach the convolutions on 380-pixel windows of the training quasars, then train the whole network. Weights are cached,
# and an interrupted run carries on from its last round.

# %%
histories = {f"phase {phase}": load_history(networks.classifier(phase)) for phase in PHASES}
if sizes.cold_start_rounds:
    effort = replace(sizes.classifier, rounds=sizes.cold_start_rounds)
    cold = cached_folder(quasar_training.classifier, split, 1, effort, None)
    histories["phase 1 without the warm start"] = load_history(cold)

figure, axes = plt.subplots()
for name, history in histories.items():
    axes.plot(history["examples"], history["val_loss"], "o-", label=name)
validation = {phase: networks.scores(phase, "validation") for phase in PHASES}
labels = validation[1]["is_lens"]
axes.axhline(log_loss(labels, np.full(len(labels), labels.mean())), color=GREY, linestyle=":", label="knowing nothing")
axes.set(xlabel="whole spectra seen", ylabel="validation loss (cross-entropy)", ylim=(0, None))
axes.legend()
run.figure(figure, "learning", data)

# %% [markdown]
# ## Fig. 2: the threshold
#
# $$F_1 = \frac{2\,\mathrm{TP}}{2\,\mathrm{TP} + \mathrm{FP} + \mathrm{FN}}$$
#
# The paper takes the threshold with the best F1 on its test samples. We take it on the validation samples, which
# leaves the test samples untouched by any choice. The curve is flat, so its peak is poorly determined. Every
# interval in this notebook resamples together the mocks that share an ELG.


# %%
def estimate(statistic, scores):
    return metrics.bootstrap(statistic, scores["is_lens"], scores["prediction"], groups=scores["source_id"])


test = {phase: networks.scores(phase, "test") for phase in PHASES}
threshold = estimate(metrics.best_f1_threshold, vstack(list(validation.values())))
assert threshold.value == networks.threshold

figure, axes = plt.subplots()
for phase in PHASES:
    for name, scores, style in (("validation", validation[phase], "-"), ("test", test[phase], "--")):
        curve = metrics.f1_curve(scores["is_lens"], scores["prediction"])
        axes.plot(metrics.THRESHOLDS, curve, style, color=colours[phase], label=f"phase {phase}, {name}")
axes.axvspan(threshold.low, threshold.high, color=GREY, alpha=0.15, linewidth=0)
axes.axvline(threshold.value, color="black", linewidth=0.8, label=f"our threshold, {threshold}")
axes.axvline(0.7, color=GREY, linestyle=":", label="published threshold, 0.70")
axes.set(xlabel="score threshold", ylabel="F1", xlim=(0, 1), ylim=(0, 1))
axes.legend(loc="lower center", frameon=True, edgecolor="none", framealpha=0.9)
run.figure(figure, "fig2", data)
run.claim("threshold", threshold, data, figure="fig2")

# %% [markdown]
# ## Table 1
#
# Accuracy and F1 are at a score of 0.5, as during the paper's training. Calling everything a non-lens is already
# more than 90% accurate.

# %%
statistics = {
    "loss": lambda labels, scores: -np.log(np.where(labels, scores, 1 - scores).clip(1e-7)).mean(),
    "accuracy": lambda labels, scores: np.mean(labels == (scores >= 0.5)),
    "F1": lambda labels, scores: metrics.f1(labels, scores >= 0.5),
    "AUC": metrics.auroc,
}
published = {
    ("training", 1): (0.0217, 0.994, 0.8957, 0.9951),
    ("training", 2): (0.0386, 0.989, 0.8601, 0.9900),
    ("validation", 1): (0.0254, 0.9931, 0.8913, 0.9923),
    ("validation", 2): (0.0338, 0.9900, 0.8767, 0.9941),
}
rows = []
for (role, phase), theirs in published.items():
    scores = networks.scores(phase, role)
    ours = {name: estimate(statistic, scores) for name, statistic in statistics.items()}
    rows += [
        (role, phase, f"ours, {len(scores):,} spectra", *map(str, ours.values())),
        (role, phase, "published", *theirs),
    ]
    if role == "validation":
        run.claim(f"auc-phase{phase}", ours["AUC"], data, figure="table1")
        run.claim(f"f1-phase{phase}", ours["F1"], data, figure="table1")
table = pd.DataFrame(rows, columns=["sample", "phase", "source", *statistics])
run.table(table, "table1", "Table 1: the classifier, with 95% intervals", data)

# %% [markdown]
# ## Fig. 3: ROC curves
#
# The dotted curve needs no spectrum at all: it ranks by the quasar's redshift, since the most distant quasars have
# no ELG behind them. On the right, what the curves mean on the sky. With the paper's 7 good candidates in 812,118
# quasars, a false-positive rate of 0.1% still gives a hundred false alarms for each lens.

# %%
prevalence = 7 / 812_118
figure, (roc, pure) = plt.subplots(1, 2, figsize=(10, 4))
for phase, scores in validation.items():
    false_rate, recall, _ = roc_curve(scores["is_lens"], scores["prediction"])
    area = estimate(metrics.auroc, scores)
    roc.plot(false_rate, recall, color=colours[phase], label=f"phase {phase}, AUC {area}")
    measured = false_rate * np.sum(~scores["is_lens"]) >= 3
    pure.semilogy(recall[measured], metrics.purity(recall, false_rate, prevalence)[measured], color=colours[phase])
scores = validation[1]
trivial = f"quasar redshift alone, AUC {metrics.auroc(scores['is_lens'], -scores['z']):.2f}"
roc.plot(*roc_curve(scores["is_lens"], -scores["z"])[:2], ":", color=GREY, label=trivial)
roc.set(xscale="log", xlim=(1e-4, 1), xlabel="false-positive rate", ylabel="true-positive rate")
roc.legend(loc="lower left", bbox_to_anchor=(0, 1))
pure.set(xlabel="true-positive rate", ylabel="purity", title="at 7 lenses in 812,118 (3 or more false positives)")
run.figure(figure, "fig3", data)

# %% [markdown]
# ## What the magnification does
#
# The same trained network on the same test quasars, with μ drawn in each of the three ways of notebook 20.

# %%
rows = []
for variant, limits in MAGNIFICATION_LIMITS.items():
    scores = networks.scores(1, "test", variant)
    lenses = scores[scores["is_lens"]]
    found = metrics.grouped_fraction(lenses["prediction"] >= networks.threshold, lenses["source_id"])
    rows.append((variant, "{:g} to {:g}".format(*limits), str(estimate(metrics.auroc, scores)), str(found)))
table = pd.DataFrame(rows, columns=["variant", "limits on μ", "AUC", "lenses above the threshold"])
run.table(table, "magnification", "Phase 1 test sample under each reading of the magnification", data)

# %% [markdown]
# ## Beside the authors' own networks
#
# The scores above depend on how bright our mocks are, so they cannot say whether our network is as good as the
# authors'. `benchmarks/injection_set.py` can: it dims real SDSS quasars to DESI brightness, adds DESI-like noise and
# injects lines of known flux, and `benchmarks/authors_scores.csv` holds what the published weights give on the same
# rows. Nothing here was trained or tuned on those hosts or that noise.
#
# Each method gets the threshold that 1% of the unlensed rows pass. The baseline is the strongest doublet anywhere
# behind z = 0.7, with no network. Intervals resample the host quasars.

# %%
benchmark = injection_set()
if benchmark is None:
    print("The real samples are absent, so this section is skipped. Get them with `lenslib fetch spectra`.")
else:
    benchmark = benchmark[:: sizes.benchmark_stride]
    flux = np.asarray(benchmark.meta["oii_flux"])
    hosts = np.round(benchmark.meta["z"], 2)  # repeat epochs of a quasar share its redshift
    behind = np.flatnonzero(DESI_WAVE > 6330)[::2]
    methods = {f"ours, phase {phase}": apply_network(networks.classifier(phase), benchmark) for phase in PHASES}
    methods |= {f"authors', phase {phase}": np.asarray(benchmark.meta[f"phase{phase}"]) for phase in PHASES}
    methods["strongest doublet"] = np.array(
        [doublet_scan(*pair, behind).max() for pair in zip(benchmark.flux, benchmark.ivar, strict=True)]
    )


def detected(flux, scores):
    return metrics.above_false_positive_rate(scores, flux == 0, 0.01)


def half_flux(flux, scores):
    return metrics.half_complete_flux(flux, detected(flux, scores))


# %%
if benchmark is not None:
    figure, axes = plt.subplots(figsize=(7.5, 4.5))
    levels = np.unique(flux[flux > 0])
    styles = [(BLUE, "-"), (ORANGE, "-"), (BLUE, "--"), (ORANGE, "--"), (GREY, ":")]
    for shift, ((name, scores), (colour, line)) in enumerate(zip(methods.items(), styles, strict=True)):
        found = detected(flux, scores)
        points = [metrics.grouped_fraction(found[flux == level], hosts[flux == level]) for level in levels]
        plot_estimates(axes, levels * 1.02 ** (shift - 2), points, color=colour, linestyle=line, label=name)
    axes.axhline(0.5, color=GREY, linewidth=0.5)
    axes.set(xscale="log", xlabel=OII_LABEL, ylabel="completeness at 1% false positives")
    axes.set_xticks(levels, [f"{level:g}" for level in levels])
    axes.minorticks_off()
    axes.legend()
    run.figure(figure, "benchmark", "injected")

# %% [markdown]
# The flux at which each is half complete, over all sources and by the source's redshift. The dense layer learns every
# wavelength separately, and notebook 20 showed that few training mocks have a source nearer than z = 1, so that is
# where a short training should fall behind first.

# %%
if benchmark is not None:
    z_source = np.ma.filled(benchmark.meta["z_source"], np.nan)
    subsets = {"all sources": np.ones(len(flux), bool)}
    for low, high in ((0.7, 1.0), (1.0, 1.3), (1.3, 1.6)):
        subsets[f"z = {low}–{high}"] = (flux == 0) | ((z_source > low) & (z_source <= high))

    def by_subset(statistic, *scores):
        columns = flux, *scores
        return [
            "{:.3g} ({:.3g} to {:.3g})".format(
                *metrics.bootstrap(statistic, *(column[rows] for column in columns), groups=hosts[rows], draws=200)
            )
            for rows in subsets.values()
        ]

    rows = [(name, *by_subset(half_flux, scores)) for name, scores in methods.items()]
    for phase in PHASES:
        pair = methods[f"ours, phase {phase}"], methods[f"authors', phase {phase}"]
        ratios = by_subset(lambda flux, ours, theirs: half_flux(flux, ours) / half_flux(flux, theirs), *pair)
        rows.append((f"ours over authors', phase {phase}", *ratios))
    title = f"[O II] flux for 50% completeness on {len(benchmark):,} spectra (inf: not reached by a flux of 80)"
    display(run.table(pd.DataFrame(rows, columns=["method", *subsets]), "benchmark-table", title, "injected"))

# %% [markdown]
# ## Beside the paper
#
# On simulated quasars, `agrees` means agreement on simulations and no more.

# %%
run.finish()
