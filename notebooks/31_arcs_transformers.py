# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # 31 · Arcs: four transformer encoders
#
# **Reproduces** Sects. 4.1 and 5.1 of Grespan et al. 2024: Figs. 2 and 6-8, and Table 2.
#
# **Data.** The networks train on the **simulated** challenge of notebook 30, and are then tried on ten tiles of the
# **simulated** survey. The layers are those of the authors' code; their weights are not public. They trained on seven
# million images. Ours see about a hundredth of that in the `standard` profile, and in `quick` they are also narrower
# and learn very little.

# %% tags=["parameters"]
profile = "quick"
seed = 0
survey = ""  # a folder of real KiDS DR4 tiles; empty for the mock survey
grades = ""  # a table of ID and grade, which replaces the mock survey's truth as the inspector
prevalence = 0.0001  # the share of lenses that the mock survey is reweighted to

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from lenslib.analysis import metrics
from lenslib.analysis.inspection import THRESHOLD, is_confirmed, tally
from lenslib.models.transformers import ENCODERS, attention_maps, positional_code
from lenslib.pipeline.arc_models import ArcModels
from lenslib.pipeline.arc_training import network
from lenslib.pipeline.challenge import load_set
from lenslib.pipeline.kids_survey import KidsSurvey
from lenslib.report.diagrams import flow_chart, plot_estimates, venn
from lenslib.report.galleries import show_stamp
from lenslib.report.run import Run
from lenslib.report.style import BLUE, GREY, ORANGE, VERMILION
from lenslib.surveys import KIDS

run = Run("31_arcs_transformers", profile, seed)
sizes = run.profile.arcs
kids = KidsSurvey.open(sizes, seed, survey, grades, prevalence)
models = ArcModels(kids, sizes, seed)
test = load_set(models.challenge().folder("test"))
is_lens = np.asarray(test.meta["is_lens"])

# %% [markdown]
# ## Fig. 2: the network
#
# Eight convolutions reduce the cutout to a 5 × 5 grid of *tokens*, each 128 numbers about one patch of sky. In
# *self-attention* every token then takes a weighted mean of all the others, so an arc on one side can be related to its
# counter-image on the other. Attention knows nothing of place, so a *positional code* is added first (Eqs. 4-5):
#
# $$PE_{p,\,2i} = \sin\frac{p}{12800^{2i/d}}, \qquad PE_{p,\,2i+1} = \cos\frac{p}{12800^{2i/d}}.$$
#
# The authors' code alternates sine and cosine over the positions $p$ instead. We follow the equations.
#
# | name | layers |
# | --- | --- |
# | M15 | two stages of two attention layers side by side |
# | M21 | the same, from other random weights |
# | M16 | two whole networks, with four attention layers side by side and in a chain, and a vote |
# | RIG | M15 without the u band |
#
# From random weights these networks learn very slowly, under so much dropout. In the `standard` profile the
# convolutions are therefore first trained alone. That *warm start* is our addition.

# %%
parameters = {name: encoder.build().count_params() for name, encoder in ENCODERS.items()}
encoder = models.encoder("M15")
shown = np.flatnonzero((test.meta["einstein_radius"] > 2) & (test.meta["arc_magnitude"] < 22))[:3]
examples = test.images[np.r_[shown, 1]]
attention = attention_maps(network(encoder, models.folder("M15")), encoder.inputs(examples, KIDS.bands))

figure = plt.figure(figsize=(11, 7.6))
top, bottom = figure.subfigures(2, 1, height_ratios=[1, 4])
steps = [("cutout", "101 × 101 × 4"), ("8 convolutions", "5 × 5 × 128"), ("+ positional\ncode", "25 tokens")]
steps += [("2 × 2 attention\nlayers", "8 heads each"), ("feed-forward,\nmean", "128"), ("3 dense layers", "score")]
flow_chart(top.subplots(), steps)
left, right = bottom.subfigures(1, 2, width_ratios=[2, 3])
for panel, (alternate, title) in zip(
    left.subplots(2), (("dimensions", "Eqs. 4-5"), ("positions", "authors' code")), strict=True
):
    picture = panel.imshow(positional_code(25, 128, alternate), cmap="RdBu_r", aspect="auto")
    panel.set(title=f"positional code: {title}", xlabel="dimension", ylabel="token")
left.colorbar(picture, ax=left.axes, shrink=0.5)
axes = right.subplots(len(examples), 5, subplot_kw={"xticks": [], "yticks": []}, squeeze=False)
for panels, image, maps in zip(axes, examples, attention, strict=True):
    show_stamp(panels[0], image, KIDS.bands, 50)
    for panel, received in zip(panels[1:], maps, strict=True):
        picture = panel.imshow(25 * received, cmap="cividis", vmin=0, vmax=25 * attention.max())
for panel, title in zip(axes[0], ["cutout, 20″", "stage 1, a", "stage 1, b", "stage 2, a", "stage 2, b"], strict=True):
    panel.set_title(title)
right.colorbar(picture, ax=axes, shrink=0.6, label="attention a token receives (1 is even)")
run.figure(figure, "fig2", "simulated")

# %% [markdown]
# Each token sees two thirds of the cutout's width, so the maps are coarse, and after a short training they show no
# clear link to the arcs. The last row is not a lens.
#
# ## Table 2: on the challenge
#
# The AUROC is the chance that a lens outscores another object. TPR0 is the share of lenses that outscore *every* other
# object, and TPR10 the share found with fewer than ten mistakes. Those two fall as a test set grows, and the
# authors' had 100,000 images, so ours are not comparable with theirs unless the profile is `paper`.

# %%
measures = {
    "accuracy": lambda labels, scores: np.mean((scores > 0.5) == labels),
    "AUROC": metrics.auroc,
    "TPR0": lambda labels, scores: metrics.recall_before_false(labels, scores, 0),
    "TPR10": lambda labels, scores: metrics.recall_before_false(labels, scores, 9),
}
results = {}
for name in [*ENCODERS, *(["M15-authors"] if sizes.variant_seeds else [])]:
    scores = models.challenge_scores(name)
    results[name] = {key: metrics.bootstrap(measure, is_lens, scores, draws=200) for key, measure in measures.items()}
table = pd.DataFrame(results).T.map("{:.3f}".format)
table.insert(0, "parameters at full width", [f"{parameters[name.removesuffix('-authors')]:,}" for name in table.index])
table.loc["M15, published"] = ["3,194,849", "0.930", "0.978", "0.14", "0.48"]
table = table.rename({"M15-authors": "M15, authors' positional code"}).reset_index(names="model")

run.claim("m15-parameters", metrics.Estimate(*3 * [parameters["M15"]]), "simulated", figure="table2")
run.claim("m15-auroc", results["M15"]["AUROC"], "simulated", figure="table2")
run.table(table, "table2", f"Table 2: {len(test):,} challenge-like cutouts, with 95% intervals", "simulated")

# %% [markdown]
# ## Fig. 6: on ten tiles of the survey
#
# Everything above 0.8 is *flagged* for inspection. The inspector gives grade 1 to a clear lens, 2 to a possible one, 3
# to a look-alike and 0 to the rest. In the mock survey the truth table plays that part, and makes no mistakes.

# %%
scored = {name: models.scored("comparison", name) for name in ENCODERS}
objects = scored["M15"]
flagged = {name: np.asarray(rows["score"] > THRESHOLD) for name, rows in scored.items()}
found = {name: tally(objects, rows) for name, rows in flagged.items()}
weight = np.asarray(objects["weight"]) * 238_028 / objects["weight"].sum()  # scaled to the paper's ten tiles

figure, (left, right) = plt.subplots(1, 2, figsize=(10.5, 3.8))
for name, rows in scored.items():
    left.hist(rows["score"], np.linspace(0, 1, 26), weights=weight, histtype="step", log=True, label=name)
left.axvline(THRESHOLD, color="black", linewidth=0.8, label="threshold")
left.set(xlabel="score", ylabel="objects per 238,028")
left.legend(ncols=2, loc="upper center")
places = np.arange(len(ENCODERS))
for shift, label, colour, kept in (
    (-0.2, "flagged", ORANGE, True),
    (0.2, "of those, lenses", BLUE, is_confirmed(objects)),
):
    bars = right.bar(
        places + shift, [weight[rows & kept].sum() for rows in flagged.values()], 0.4, color=colour, label=label
    )
    right.bar_label(bars, fmt="{:,.0f}", size=8)
right.plot([*places - 0.2, *places + 0.2], [9944, 4026, 7882, 6100, 11, 4, 6, 3], "*", color="black", label="published")
right.set(xticks=places, xticklabels=list(ENCODERS), yscale="log", ylim=(1, 2e6), ylabel="objects per 238,028")
right.legend(ncols=3, loc="upper center")
run.figure(figure, "fig6", kids.data)
run.claim("flagged-m15", found["M15"].flagged, kids.data, figure="fig6", on_survey=bool(survey))

# %% [markdown]
# How many are flagged measures the distance between our two simulated domains, which need not be that between the
# challenge and KiDS. It also varies widely with the seed: M15 and M21 differ in nothing else.
#
# ## Fig. 7: precision
#
# *Precision* is the share of lenses among the flagged. With lenses this rare, even a low rate of false positives
# buries them.

# %%
figure, axes = plt.subplots()
for shift, kept, label, colour in ((-0.08, (1, 2), "grades 1 and 2", BLUE), (0.08, (1,), "grade 1", VERMILION)):
    precision = [100 * np.array(tally(objects, rows, kept).precision) for rows in flagged.values()]
    plot_estimates(axes, places + shift, precision, color=colour, linestyle="", label=label)
axes.plot(places - 0.08, [0.11, 0.099, 0.076, 0.049], "*", color=GREY, markersize=10, label="published, grades 1 and 2")
axes.set(xticks=places, xticklabels=[f"{name}\n{found[name].true} lenses" for name in ENCODERS])
axes.set(ylabel="precision (%)", ylim=(0, None))
figure.legend(ncols=3, loc="outside upper center")
run.figure(figure, "fig7", kids.data)
run.claim("precision-m15", found["M15"].precision, kids.data, figure="fig7", on_survey=bool(survey))

pd.DataFrame(
    {name: {"recall": each.recall, "false-positive rate": each.false_rate} for name, each in found.items()}
).T.map(str)

# %% [markdown]
# ## Fig. 8: do the models flag the same objects?
#
# These counts are not reweighted.

# %%
figure, axes = plt.subplots(1, 2, figsize=(9, 4.2))
for panel, title, kept in zip(axes, ("flagged", "of those, lenses"), (True, is_confirmed(objects)), strict=True):
    venn(panel, {name: flagged[name] & kept for name in ("M15", "M16", "M21")})
    panel.set_title(title)
run.figure(figure, "fig8", kids.data)

# %% [markdown]
# ## Beside the paper

# %%
run.finish()
