# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # 14 · Quads: the Argus ensemble
#
# **Reproduces** Figs. 11–15 and Table 2 of Akhazhanov et al. 2022.
#
# **Data.** Argus trains on the **simulated** cutouts of notebook 10. With the samples present it is tested on **real**
# objects too: Legacy Surveys pictures of 9 known quads and 34 known contaminants from the candidates of He et al.
# 2023, where the paper had DES pixels of 20 lenses and 108 others. The stack follows the paper's text; its components
# are the **reconstructions** of notebooks 12 and 13.

# %% tags=["parameters"]
profile = "quick"
seed = 0
cutouts = ""  # your own FITS cutouts, in subfolders galaxies/, quads/ and contaminants/

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.metrics import roc_curve

from lenslib.analysis import metrics
from lenslib.models.quad_classifiers import ARCHITECTURES
from lenslib.models.training import load_model
from lenslib.pipeline.quad_models import ARGUS_VAES, QuadModels, apply_model, auroc_by_set, score_sets
from lenslib.pipeline.quad_samples import QuadSamples, evaluation_sets, real_objects, through_pictures
from lenslib.report.diagrams import plot_estimates
from lenslib.report.galleries import gallery
from lenslib.report.run import Run
from lenslib.report.style import BLUE, GREY, ORANGE
from lenslib.stamps import instance_normalise, light_moments

run = Run("14_quads_argus", profile, seed)
sizes = run.profile.quads
samples = QuadSamples.open(sizes, seed, cutouts)
models = QuadModels(samples, sizes)
sets = evaluation_sets(samples, real_objects(cutouts))
shown_data = [*samples.data, "real"] if "real" in sets else samples.data
mixed_name = "mixed set" if "real" in sets else "mixed set (simulated only: no real objects at hand)"
colours = {"Argus": BLUE, "AttnNet": ORANGE}

# %% [markdown]
# ## Fig. 11: the ensemble
#
# One branch joins the last features of AttnNet and both NaiveNetV2s, 768 numbers, and reduces them to 128. The other
# joins four VAEs. VAE_LQ learned to redraw quads and VAE_G contaminants. VAE_Q takes VAE_LQ's redrawing and draws the
# quasar images alone; VAE_D takes VAE_G's and draws the deflector. Their means and their deviations are blended
# separately, then together, into 64 numbers. One softmax layer reads both branches.
#
# The components learn from the first half of the training set and are frozen. The blending layers, under an elastic
# net, learn from the second half, so that they see how the components behave on new objects.

# %%
argus = models.argus()
test = sets["simulated"]
examples = np.flatnonzero((test.meta["einstein_radius"] > 0.9) & (test.magnitude("i") < 20))[:9]
images = np.asarray(test.images[examples])
drawn = {name: apply_model(load_model(models.argus_vae(name)), images) for name in ARGUS_VAES}
truth = {
    part: instance_normalise(samples.part("test", part)[examples], like=images) for part in ("quasar", "deflector")
}
rows = {
    "unseen quad": instance_normalise(images),
    "VAE_LQ": drawn["VAE_LQ"],
    "VAE_Q, on VAE_LQ": drawn["VAE_Q"],
    "true quasar": truth["quasar"],
    "VAE_G": drawn["VAE_G"],
    "VAE_D, on VAE_G": drawn["VAE_D"],
    "true deflector": truth["deflector"],
}
title = (
    "AttnNet (512) + NaiveNetV2, rectangular and polar (128 each) → 256 → 128\n"
    f"four VAEs: means ({4 * sizes.latent}) → 64 and deviations ({4 * sizes.latent}) → 64, together → 64\n"
    "both branches (128 + 64) → softmax"
)
rows = {name: stamps + 0.5 for name, stamps in rows.items()}  # normalising puts the sky below zero
run.figure(gallery(rows, title, stretch=3), "fig11", *samples.data)

# %% [markdown]
# ## Table 2
#
# The real pictures have lost their i band, their bright cores and their fine noise (notebook 10). The column
# *as pictures* shows what that alone costs, by putting simulated cutouts through the same treatment. The last rows are
# single measurements with no learning. **Read the real column against them**: the known quads are mostly brighter
# and redder than the known contaminants, so a network can score well on that set for reasons other than lensing.

# %%
sets["as pictures"] = through_pictures(test[:2000])
folders = {name: models.classifier(name) for name in ARCHITECTURES} | {"Argus": argus}
scores, parameters = {}, {}
for name, folder in folders.items():
    scores[name], parameters[name] = score_sets(folder, sets)

trivial = {
    "brighter": lambda cutouts: -cutouts.magnitude("i"),
    "larger": lambda cutouts: light_moments(cutouts.images.sum(axis=-1))[0],
    "redder in g − r": lambda cutouts: cutouts.magnitude("g") - cutouts.magnitude("r"),
}
for name, measure in trivial.items():
    scores[name] = {key: measure(cutouts) for key, cutouts in sets.items()}
areas = {name: auroc_by_set(sets, by_set) for name, by_set in scores.items()}

published = dict.fromkeys(("CNNS", "LensFlow", "NaiveNet"), "? / ? / 0.85") | {"NaiveNetV2": "? / ? / 0.86"}
published |= {"AttnNet": "0.940 / 0.774 / ?", "Argus": "0.997 / under 0.774 / 0.894"}
table = pd.DataFrame(areas).T.map("{:.3f}".format)
table.insert(0, "parameters", pd.Series(parameters).map("{:,}".format))
table["published: simulated / real / mixed"] = pd.Series(published)
run.claim("auroc-argus-sim", areas["Argus"]["simulated"], "simulated", figure="table2")
run.claim("auroc-argus-mixed", areas["Argus"]["mixed"], "simulated", figure="table2")
run.table(table.fillna("").reset_index(names="model"), "table2", "Table 2: AUROC with 95% intervals", *shown_data)

# %% [markdown]
# ## Fig. 12: ROC curves on the mixed set

# %%
mixed = sets["mixed"]
is_quad, objects = np.asarray(mixed.meta["is_quad"]), np.asarray(mixed.meta["object"])


def recall_at_30_percent(is_quad, score):
    return metrics.above_false_positive_rate(score, ~is_quad, 0.3)[is_quad].mean()


figure, axes = plt.subplots(figsize=(5.5, 4.6))
for (name, colour), theirs in zip(colours.items(), (1.0, 0.8), strict=True):
    label = "{}: AUROC {:.3f} ({:.3f} to {:.3f})".format(name, *areas[name]["mixed"])
    axes.plot(*roc_curve(is_quad, scores[name]["mixed"])[:2], color=colour, label=label)
    axes.plot(0.3, theirs, "*", color=colour, markersize=10, label=f"{name}, published")
    recall = metrics.bootstrap(recall_at_30_percent, is_quad, scores[name]["mixed"], groups=objects)
    run.claim(f"tpr-{name.lower()}", recall, "simulated", figure="fig12")
axes.plot([0, 1], [0, 1], ":", color=GREY)
axes.set(xlabel="false-positive rate", ylabel="true-positive rate", title=mixed_name)
axes.legend(loc="lower right")
run.figure(figure, "fig12", *shown_data)

# %% [markdown]
# ## Fig. 13: precision and recall against magnitude
#
# A score of 0.5 or more counts as a detection. The five bins are one magnitude wide, in the light of the whole cutout;
# the outer two also take what lies beyond them.

# %%
centres = np.arange(17, 22)
magnitude_bin = np.rint(mixed.magnitude("i")).clip(centres[0], centres[-1])
figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), sharey=True)
for shift, (name, colour) in zip((-0.05, 0.05), colours.items(), strict=True):
    found = scores[name]["mixed"] >= 0.5
    bins = [magnitude_bin == centre for centre in centres]
    precision = [metrics.grouped_fraction(is_quad[rows & found], objects[rows & found]) for rows in bins]
    recall = [metrics.grouped_fraction(found[rows & is_quad], objects[rows & is_quad]) for rows in bins]
    plot_estimates(left, centres + shift, precision, color=colour, label=name)
    plot_estimates(right, centres + shift, recall, color=colour)
    if name == "Argus":
        run.claim("precision-bright", precision[0], "simulated", figure="fig13")
        run.claim("precision-faint", precision[-1], "simulated", figure="fig13")
        run.claim("recall", recall[np.nanargmin([each.value for each in recall])], "simulated", figure="fig13")
left.plot([17, 21], [0.85, 0.7], "*", color=GREY, markersize=10, label="published")
left.set(xlabel="i magnitude", ylabel="precision", xticks=centres, ylim=(0, 1.03), title=mixed_name)
right.set(xlabel="i magnitude", ylabel="recall", xticks=centres)
left.legend(loc="lower left")
run.figure(figure, "fig13", *shown_data)

# %% [markdown]
# ## Fig. 14: what fools Argus
#
# The contaminants with the highest scores, and below them the share of each simulated kind that reaches 0.5.

# %%
rows, captions = {}, {}
for name in (name for name in ("real", "simulated") if name in sets):
    score = scores["Argus"][name]
    worst = [row for row in np.argsort(-score) if not sets[name].meta["is_quad"][row]][:9]
    rows[name] = sets[name].images[worst]
    kinds = sets[name].meta["kind"][worst] if name == "simulated" else [""] * len(worst)
    captions[name] = [
        f"{score[row]:.2f}\n" + kind.replace(" ", "\n", 1) for row, kind in zip(worst, kinds, strict=True)
    ]
run.figure(gallery(rows, "Contaminants with Argus's highest scores", captions=captions), "fig14", *shown_data)

flagged = pd.Series(scores["Argus"]["simulated"] >= 0.5)
flagged.groupby(np.asarray(test.meta["kind"])).mean().sort_values().round(3).rename("share flagged")

# %% [markdown]
# ## Fig. 15: following up the best candidates
#
# Telescope time goes to the top of the ranking. These curves look good because a third or more of the mixed set is
# quads.

# %%
figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), sharey=True)
followed = np.arange(1, len(mixed) + 1)
for name, colour in colours.items():
    found = np.cumsum(is_quad[np.argsort(-scores[name]["mixed"])])
    left.plot(followed, found / followed, color=colour, label=name)
    right.plot(followed, found / is_quad.sum(), color=colour)
for panel, name in ((left, "precision"), (right, "recall")):
    panel.axvline(is_quad.sum(), color=GREY, linestyle=":", label="quads in the set")
    panel.set(xlabel="candidates followed up", ylabel=name, ylim=(0, 1.03))
left.set_title(mixed_name)
left.legend(loc="lower left")
run.figure(figure, "fig15", *shown_data)

# %% [markdown]
# ## At a realistic rarity
#
# On the sky, even among objects preselected to look like our contaminants, perhaps one in a thousand or ten thousand
# is a quad; those rates are our assumptions. Precision then follows from the recall and the false-positive rate on the
# simulated test set. The thresholds are set on the validation set, and the intervals carry the uncertainty of the
# false-positive rate, which dominates.

# %%
validation = samples.cutouts("validation")[:20_000]
on_validation = score_sets(argus, {"validation": validation})[0]["validation"][validation.meta["is_quad"]]
score, is_quad, objects = scores["Argus"]["simulated"], np.asarray(test.meta["is_quad"]), test.meta["object"]
rows = []
for threshold in sorted([0.5, *np.quantile(on_validation, [0.2, 0.5])]):
    recall, false_rate = (
        metrics.grouped_fraction(score[side] >= threshold, objects[side]) for side in (is_quad, ~is_quad)
    )
    rates = np.array([false_rate.value, false_rate.high, false_rate.low])
    precisions = [metrics.purity(recall.value, rates, prevalence) for prevalence in (0.5, 1e-3, 1e-4)]
    rows.append((f"{threshold:.3f}", *(f"{metrics.Estimate(*each):.2%}" for each in (recall, false_rate, *precisions))))
columns = ["threshold", "recall", "false-positive rate", "precision, balanced", "at 1 in 1,000", "at 1 in 10,000"]
run.table(pd.DataFrame(rows, columns=columns), "rarity", "Argus when quads are rare", *samples.data)

# %% [markdown]
# ## Beside the paper
#
# Rows for the mixed set are marked `simulated`, since half of it is. With the samples present, 15% of the simulated
# cutouts lie on real galaxies, which the figures call `injected`.

# %%
run.finish()
