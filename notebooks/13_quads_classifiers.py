# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # 13 · Quads: six classifiers
#
# **Reproduces** Sect. 4.3 of Akhazhanov et al. 2022, and the single networks of its Table 2.
#
# **Data.** The networks train on the **simulated** cutouts of notebook 10. With the samples present they are also
# tested on **real** lensed-quasar candidates. Our copy of the paper has no layer lists, so all six are
# **reconstructions** from its building blocks and parameter counts. Outside the `paper` profile they are narrower,
# and train for minutes where the paper's took 20 to 180 hours on a GPU.

# %% tags=["parameters"]
profile = "quick"
seed = 0
cutouts = ""  # your own FITS cutouts, in subfolders galaxies/, quads/ and contaminants/

# %%
from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from astropy.table import Table

from lenslib.analysis import metrics
from lenslib.cache import cached_folder
from lenslib.models.layers import Polar
from lenslib.models.quad_classifiers import ARCHITECTURES, INPUT_NOISE_VARIANCE
from lenslib.models.training import layer_output, load_history, load_model
from lenslib.pipeline import quad_training
from lenslib.pipeline.quad_models import QuadModels, apply_model, auroc_by_set, score_sets
from lenslib.pipeline.quad_samples import QuadSamples, evaluation_sets, real_objects
from lenslib.pipeline.quad_tuning import hyperband
from lenslib.report.diagrams import plot_estimates
from lenslib.report.galleries import gallery
from lenslib.report.run import Run
from lenslib.report.style import BLUE, GREY, ORANGE
from lenslib.stamps import instance_normalise

run = Run("13_quads_classifiers", profile, seed)
sizes = run.profile.quads
samples = QuadSamples.open(sizes, seed, cutouts)
models = QuadModels(samples, sizes)
sets = evaluation_sets(samples, real_objects(cutouts))

# %% [markdown]
# ## The networks
#
# | name | built from |
# | --- | --- |
# | CNNS, LensFlow | plain convolutions: two earlier lens finders, which the paper retrains |
# | NaiveNet | *inception* blocks, which set convolutions of different reach side by side |
# | NaiveNetV2 | an inception block, then *residual* blocks, which add their input to their output |
# | NaiveNetV2-polar | the same on the cutout resampled to radius and angle, where a rotation is a shift |
# | AttnNet | a U-Net that masks the image, then *dense* blocks, with orthogonal regularisation |
#
# All get Gaussian noise of variance 0.062 on their input, and end in a two-unit softmax. Adam's learning rate falls on
# a schedule, and is halved whenever the validation loss stalls; three stalls in a row stop the training. Each network
# first learns from one half of the training set, which is how Argus needs it in notebook 14. It is then refitted on
# both halves and the validation set.

# %%
figure, axes = plt.subplots()
for name in ARCHITECTURES:
    history = load_history(models.component(name))
    axes.plot(history["examples"], history["val_loss"], "o-", markersize=4, label=name)
axes.set(xlabel="cutouts seen before the refit", ylabel="validation loss, with regularisation", ylim=(0, None))
axes.legend(ncols=2, loc="lower left")
run.figure(figure, "learning", *samples.data)

# %% [markdown]
# ## Their AUROC
#
# The *mixed* set is half simulated and half turned copies of the real objects, as in the paper. Copies add no
# information, so the intervals resample whole objects, and show how small the real set is. Without real objects the
# mixed set is simulated alone. Notebook 14 adds Argus and the trivial baselines.

# %%
areas = {name: auroc_by_set(sets, score_sets(models.classifier(name), sets)[0]) for name in ARCHITECTURES}
table = pd.DataFrame(areas).T.map(str).reset_index(names="network")
run.table(table, "classifiers", "AUROC with 95% intervals", *samples.data, *(["real"] if "real" in sets else []))

# %%
for name in ("CNNS", "LensFlow", "NaiveNet", "NaiveNetV2"):
    run.claim(f"auroc-{name.lower()}-mixed", areas[name]["mixed"], "simulated", figure="classifiers")
run.claim("auroc-attnnet-sim", areas["AttnNet"]["simulated"], "simulated", figure="classifiers")
on_real = areas["AttnNet"].get("real", metrics.UNKNOWN)
run.claim("auroc-attnnet-real", on_real, "real" if "real" in sets else "simulated", figure="classifiers")

# %% [markdown]
# ## What AttnNet and the polar network see
#
# The mask is learned from the labels alone. In the polar view the radius grows upwards and the angle runs from left to
# right, so the images of a quad line up at the height of its Einstein radius.

# %%
test = sets["simulated"][:400]
examples = np.r_[np.flatnonzero(test.meta["einstein_radius"] > 1)[:5], np.flatnonzero(~test.meta["is_quad"])[:5]]
images = instance_normalise(test.images[examples])
masks = apply_model(layer_output(load_model(models.classifier("AttnNet")), "mask"), images)
rows = {
    "cutout": images,
    "mask (white kept)": masks[..., 0],
    "masked": images * masks,
    "polar view": np.asarray(Polar()(images)),
}
captions = {"cutout": [kind.replace(" ", "\n", 1) for kind in test.meta["kind"][examples]]}
run.figure(gallery(rows, "AttnNet's masks and the polar view", captions=captions), "attention", *samples.data)

# %% [markdown]
# ## Hyperband
#
# Hyperband tries many settings for a moment each, and gives more time to those that start well. We run it on
# NaiveNetV2, over the paper's hyperparameters. The networks above keep the paper's input noise and do not take up the
# result, because a search this short favours whatever learns fastest.
#
# The paper's search chose an input noise variance of 0.062. Our interval is the spread of the winner when the tried
# settings are resampled. A search judged on simulations has no reason to want noise; its use is on real data.

# %%
folder = cached_folder(hyperband, samples, models.design, sizes.hyperband_epochs, sizes.trial_examples)
trials = Table.read(folder / "trials.ecsv").to_pandas()
settings = trials.drop_duplicates("noise_variance")  # each setting at its best
best_noise = metrics.bootstrap(lambda noise, loss: noise[loss.argmin()], settings["noise_variance"], settings["loss"])
run.claim("input-noise", best_noise, "simulated", figure="hyperband")

names = ["depth", "width", "kernel", "activation", "l2", "learning_rate", "noise_variance"]
figure, axes = plt.subplots(2, 4, figsize=(11, 5), sharey=True)
for panel, name in zip(axes.flat, names, strict=False):
    points = panel.scatter(trials[name], trials["loss"], c=trials["epochs"], cmap="viridis", vmin=0)
    panel.plot(trials[name][0], trials["loss"][0], "o", markersize=12, markerfacecolor="none", color="black")
    panel.set_xlabel(name.replace("_", " "))
    if name in names[4:]:
        panel.set_xscale("log")
        panel.minorticks_off()
axes[1, 2].axvline(INPUT_NOISE_VARIANCE, color=GREY, linestyle=":")
axes[1, 3].set_axis_off()
axes[1, 3].text(
    0, 0.5, f"{len(trials)} trials; the ring is the best.\nDotted: the published noise.", transform=axes[1, 3].transAxes
)
figure.colorbar(points, ax=axes[0], label="epochs given")
figure.supylabel("validation cross-entropy")
run.figure(figure, "hyperband", *samples.data)

# %% [markdown]
# ## Softmax against sigmoid
#
# The paper finds that two softmax units generalise better than one sigmoid. The two describe the same functions, since
# a softmax of two units is the sigmoid of their difference, so any gap must come from the path of training. We train
# LensFlow briefly with each, over several seeds.

# %%
effort = replace(sizes.classifier, rounds=1, examples=3 * sizes.trial_examples, monitored=32)
compared = {name: sets[name][:2000] for name in ("simulated", "real") if name in sets}
figure, axes = plt.subplots(1, len(compared), figsize=(3.6 * len(compared) + 1, 3.4), squeeze=False)
for place, (output, colour) in enumerate((("softmax", BLUE), ("sigmoid", ORANGE))):
    design = replace(models.design, output=output)
    for repeat in range(sizes.output_seeds):
        folder = cached_folder(quad_training.quad_network, samples, "LensFlow", design, effort, seed + 1 + repeat)
        for panel, (name, area) in zip(
            axes[0], auroc_by_set(compared, score_sets(folder, compared)[0]).items(), strict=True
        ):
            plot_estimates(panel, [place + 0.1 * (repeat - (sizes.output_seeds - 1) / 2)], [area], color=colour)
            panel.set(title=f"{name} objects", xticks=[0, 1], xticklabels=["softmax", "sigmoid"], xlim=(-0.5, 1.5))
figure.supylabel("AUROC, one point per seed")
run.figure(figure, "softmax", *samples.data, *list(compared)[1:])

# %% [markdown]
# ## Beside the paper
#
# Rows for the mixed set are marked `simulated`, since half of it is. With the samples present, 15% of the simulated
# cutouts lie on real galaxies, which the figures call `injected`.

# %%
run.finish()
