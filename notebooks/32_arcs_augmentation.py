# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # 32 · Arcs: fine-tuning with augmentation
#
# **Reproduces** Sects. 4.4 and 5.2 of Grespan et al. 2024: Figs. 3-5 and 9, and Table 3.
#
# The paper's central claim is that *fine-tuning*, a little more training on a few known lenses and the network's own
# mistakes, removes 70% of the false positives, and that turned copies of the lenses help.
#
# **Data.** First the **simulated** survey of notebook 30. With the samples present, the claim is then tested on
# **real** graded pictures from Space Warps, and recall is measured on 107 **real** KiDS candidates. Both need an
# **adaptation** of the networks. Outside the `paper` profile, fine-tuning stops sooner than its 50 epochs:
# in `standard`, once each lens has been seen 30 times.

# %% tags=["parameters"]
profile = "quick"
seed = 0
survey = ""  # a folder of real KiDS DR4 tiles; empty for the mock survey
grades = ""  # a table of ID and grade, which replaces the mock survey's truth as the inspector
prevalence = 0.0001  # the share of lenses that the mock survey is reweighted to

# %%
from dataclasses import replace
from functools import partial

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from astropy.table import Table
from IPython.display import display

from lenslib.analysis import metrics
from lenslib.analysis.inspection import THRESHOLD, is_confirmed, tally
from lenslib.analysis.selection import red_sequence_colours
from lenslib.io.space_warps import read_stamps
from lenslib.photometry import photometry
from lenslib.pipeline.arc_models import ArcModels
from lenslib.pipeline.augmentation import AUGMENTATIONS, FLIP, TRANSPOSE, Recipe, view
from lenslib.pipeline.challenge import load_set
from lenslib.pipeline.kids_field import candidate_cutouts, field_galaxies
from lenslib.pipeline.kids_survey import KidsSurvey
from lenslib.report.diagrams import plot_estimates
from lenslib.report.galleries import gallery, in_rows
from lenslib.report.run import Run
from lenslib.report.style import BLUE, GREY, VERMILION
from lenslib.surveys import KIDS, KIDS_UNIT

run = Run("32_arcs_augmentation", profile, seed)
sizes = run.profile.arcs
kids = KidsSurvey.open(sizes, seed, survey, grades, prevalence)
models = ArcModels(kids, sizes, seed)

# %% [markdown]
# ## Figs. 3-5: the examples
#
# The paper has 169 clear lenses from earlier searches. Ours come from other mock tiles.

# %%
lenses, lens_data = models.known_lenses
figure = gallery(in_rows(lenses[:24], 8), f"Some of the {len(lenses)} known lenses", stretch=60, survey=KIDS)
run.figure(figure, "fig3", lens_data)

# %% [markdown]
# *Augmentation* makes more of them: rotated (R), flipped (F), transposed (T), or with noise added. The coadds' own
# noise is about 2 × 10⁻¹² in r, so the paper's larger noise drowns the arcs and its smaller one changes nothing. Only
# the lenses are augmented, which invites a network to learn the noise instead of the arcs.

# %%
copies = {"original": (0, 0), "90°": (1, 0), "180°": (2, 0), "270°": (3, 0), "flipped": (FLIP, 0)}
copies |= {"transposed": (TRANSPOSE, 0), "noise 1e-15": (0, 1e-15), "noise 1e-11": (0, 1e-11)}
rng = run.rng("copies")
rows = {"": [view(lenses[1:2], turn, noise * KIDS_UNIT, rng)[0] for turn, noise in copies.values()]}
figure = gallery(rows, "One lens under each augmentation", stretch=60, captions={"": list(copies)}, survey=KIDS)
run.figure(figure, "fig4", lens_data)

# %% [markdown]
# The negatives are *mined*: from each tile of notebook 31, the objects that M15 scores highest and the inspector
# rejects, 150 in the paper.

# %%
mined = models.hard_negatives("M15")
shown = mined[np.argsort(-mined["score"])[: len(mined) // 2]][:: max(1, len(mined) // 48)][:24]
captions = [f"{row['score']:.2f}\n{row.get('kind', '')}" for row in shown]
title = f"Some of the {len(mined):,} mined negatives, with M15's scores"
figure = gallery(in_rows(kids.cutouts(shown), 8), title, stretch=60, captions=in_rows(captions, 8), survey=KIDS)
run.figure(figure, "fig5", kids.data)

# %% [markdown]
# ## Table 3: the seven sets
#
# Each has as many negatives as lenses, and is split 72 : 8 : 20. We split the lenses first and copy them afterwards, so
# that no lens is on two sides.

# %%
table = pd.DataFrame(
    [
        {"set": name, "lenses": len(lenses) * len(views)}
        | {
            role: 2 * len(part.lenses)
            for role, part in reversed(Recipe(name, seed).split(len(lenses), len(mined)).items())
        }
        for name, views in AUGMENTATIONS.items()
    ]
)
run.table(table, "table3", "Table 3: lenses with their copies, and images of both classes in each part", lens_data)

# %% [markdown]
# ## Fig. 9: precision on ten other tiles
#
# Every layer of M15 is trained on. The paper ran each set once. We repeat it with other seeds, which change the split,
# the negatives and the order: where the points of two sets mingle, their difference is noise.
#
# A network can shed false positives just by scoring everything lower, so the last panel sets the threshold to keep
# as many lenses as M15 found before. The known lenses are bright and red and most mined negatives are not, so its lines
# show how far those two numbers alone would get.

# %%
recipes = {name: [Recipe(name, seed + repeat) for repeat in range(sizes.seeds)] for name in AUGMENTATIONS}
if sizes.variant_seeds:
    recipes["none, authors' flips"] = [replace(recipe, jitter=True) for recipe in recipes["none"]]
scores = {"not fine-tuned": [np.asarray(models.scored("trial", "M15")["score"])]}
scores |= {
    name: [np.asarray(models.scored("trial", "M15", recipe)["score"]) for recipe in each]
    for name, each in recipes.items()
}
objects = models.scored("trial", "M15")
is_lens, before = is_confirmed(objects), scores["not fine-tuned"][0]
recall_before = tally(objects, before > THRESHOLD).recall.value


def at_equal_recall(labels, score):
    return metrics.false_rate_at_recall(labels, score, recall_before)


figure, axes = plt.subplots(4, 1, figsize=(9.5, 10), sharex=True)
for place, repeats in enumerate(scores.values()):
    x = place + 0.2 * (np.arange(len(repeats)) - (len(repeats) - 1) / 2)
    found, clear = ([tally(objects, score > THRESHOLD, kept) for score in repeats] for kept in ((1, 2), (1,)))
    equal = [metrics.bootstrap(at_equal_recall, is_lens, score, draws=100) for score in repeats]
    columns = (
        [each.precision for each in found],
        [each.recall for each in found],
        [each.false_rate for each in found],
        equal,
    )
    for panel, estimates in zip(axes, columns, strict=True):
        plot_estimates(panel, x, 100 * np.array(estimates), color=BLUE, linestyle="", label="grades 1 and 2")
    plot_estimates(
        axes[0],
        x + 0.07,
        [100 * np.array(each.precision) for each in clear],
        color=VERMILION,
        linestyle="",
        marker="s",
        label="grade 1",
    )
axes[0].legend(*(each[:2] for each in axes[0].get_legend_handles_labels()), loc="upper left")
axes[0].set(title=f"above {THRESHOLD}; one point for each seed, with its 95% interval", ylabel="precision (%)")
axes[1].set(ylabel="recall (%)", ylim=(-3, 103))
axes[2].set(ylabel="false-positive rate (%)")
axes[3].set(title=f"at a recall of {recall_before:.0%}", ylabel="false-positive rate (%)")
redness = red_sequence_colours(objects["COLOUR_GAAP_g_r"], objects["COLOUR_GAAP_r_i"])[0] / 0.3
for name, score, style in (("brighter", 0, ":"), ("brighter and redder, as in the LRG cut", redness, "--")):
    rate = at_equal_recall(is_lens, score - objects["MAG_AUTO"])
    axes[3].axhline(100 * rate, color=GREY, linestyle=style, label=f"no network: {name} ({rate:.1%})")
axes[3].legend(handles=axes[3].lines[-2:], loc="lower left")
for panel in axes[[0, 2, 3]]:
    panel.set_yscale("symlog", linthresh=0.01, linscale=0.3)
    panel.set_ylim(0, 150)
    panel.yaxis.set_major_formatter("{x:g}")
axes[3].set_xticks(
    range(len(scores)),
    [name.replace(", ", ",\n").replace(" noise ", "\nnoise ").replace("not ", "not\n") for name in scores],
)
run.figure(figure, "fig9", kids.data)

# %% [markdown]
# The paper's 70% compares counts above 0.8. The interval resamples the objects and spans the seeds.


# %%
def removed(before, after):
    return 1 - after.sum() / before.sum() if before.any() else np.nan


flagged_before = before[~is_lens] > THRESHOLD
value, low, high = np.transpose(
    [metrics.bootstrap(removed, flagged_before, score[~is_lens] > THRESHOLD) for score in scores["RFT"]]
)
reduction = metrics.Estimate(value.mean(), low.min(), high.max())
run.claim("fp-reduction", reduction, kids.data, figure="fig9")
print(f"share of false positives removed by RFT: {reduction}")

# %% [markdown]
# ## What the paper's order leaks
#
# The paper augments first and splits afterwards, so nearly every test lens has a turned copy in the training set. If
# that flatters the test, its recall will exceed the recall on grade 1 lenses of other tiles by more than it does when
# we split first.

# %%
rows = []
for order, split_first in (("split first", True), ("augment first", False)):
    for recipe in (replace(recipe, split_first=split_first) for recipe in recipes["RFT"]):
        parts, test = recipe.split(len(lenses), len(mined)), Table.read(models.folder("M15", recipe) / "test.ecsv")
        lens_rows, fresh = test[test["is_lens"]], models.scored("trial", "M15", recipe)
        estimates = (
            metrics.bootstrap(metrics.auroc, test["is_lens"], test["score"], groups=test["object"], draws=200),
            metrics.grouped_fraction(np.asarray(lens_rows["score"] > THRESHOLD), lens_rows["object"]),
            tally(fresh, np.asarray(fresh["score"] > THRESHOLD), (1,)).recall,
        )
        seen = np.isin(parts["test"].lenses, parts["training"].lenses).mean()
        assert not (split_first and seen)
        rows.append((order, recipe.seed, f"{seen:.0%}", *(f"{each:.3f}" for each in estimates)))
columns = ["order", "seed", "test lenses trained on", "test AUROC", "test recall", "recall on new lenses"]
run.table(pd.DataFrame(rows, columns=columns), "split-leak", "RFT, split before and after augmenting", kids.data)

# %% [markdown]
# ## On real pictures: Space Warps
#
# Volunteers picked these objects from the CFHT Legacy Survey, and the project's experts graded them, so even the
# negatives look like lenses. They are colour pictures, not fluxes. Our **adaptation** is a RIG pre-trained on
# challenge-like simulations under a similar display stretch. It is fine-tuned in folds, and each picture is scored by
# the network that did not see it.

# %%
stamps = read_stamps()
if stamps is not None:
    stamps = stamps.central(KIDS.size)
    labels, groups = np.asarray(stamps.meta["is_lens"]), stamps.meta["object"]
    pictures = load_set(models.challenge("RIG-pictures").folder("validation"))
    rows = {"real lenses": stamps.images[labels][:9], "real look-alikes": stamps.images[~labels][:9]}
    rows["simulated, for\npre-training"] = pictures.images[:9]
    run.figure(gallery(rows, "Space Warps and its stand-in", survey=KIDS), "space-warps-examples", "real", "simulated")

    real_scores = {"not fine-tuned": models.scores(stamps, "RIG-pictures")}
    real_scores |= {
        name: models.out_of_fold_scores(stamps, name) for name in list(AUGMENTATIONS)[-sizes.real_augmentations :]
    }
    centre = stamps.central(31).images.mean(axis=(1, 2))
    real_scores |= {"trivial: brighter": centre.sum(axis=1), "trivial: redder": centre[:, 0] / centre[:, 2]}
else:
    print("The Space Warps stamps are absent, so this section is skipped. Get them with `lenslib fetch arcs`.")

# %% [markdown]
# Each row counts the look-alikes that must be accepted to keep half, or 80%, of the lenses. *Removed* compares that
# with the first row, on the same resampled pictures. An AUROC whose interval includes 0.5 is no better than chance.

# %%
if stamps is not None:
    rows = []
    for name, score in real_scores.items():
        row = {
            "set": name,
            "AUROC": f"{metrics.bootstrap(metrics.auroc, labels, score, groups=groups, draws=200):.2f}",
        }
        for recall in (0.5, 0.8):
            share = metrics.bootstrap(
                partial(metrics.false_removed, recall=recall),
                labels,
                real_scores["not fine-tuned"],
                score,
                groups=groups,
                draws=200,
            )
            row[f"false at {recall:.0%}"] = round(metrics.false_rate_at_recall(labels, score, recall) * np.sum(~labels))
            row[f"removed at {recall:.0%}"] = f"{share:.0%}" if rows else ""
        rows.append(row)
    title = (
        f"False positives at equal recall: {labels.sum()} real lenses and {np.sum(~labels)} look-alikes, out of fold"
    )
    display(run.table(pd.DataFrame(rows), "space-warps", title, "real"))

# %% [markdown]
# ## On real KiDS candidates
#
# 107 published candidates are at hand, in the r band alone. They are graded by eye, not confirmed. Our **adaptation**
# is M15 with one band, fine-tuned on the mock survey like the others. Recall means little without a false-positive
# rate, so we also score equally bright galaxies from the half of the real field that nothing was calibrated on. Their
# pixels were processed differently, which alone could separate the two sets.

# %%
candidates, galaxies = candidate_cutouts(), field_galaxies("unseen", 21.5)
if candidates is not None and galaxies is not None:
    measured = photometry(candidates.images, "r", KIDS.pixel_scale)
    galaxies = galaxies[galaxies.meta["r"] < np.quantile(measured["r"], 0.95)]
    labels = np.arange(len(candidates) + len(galaxies)) < len(candidates)
    real_scores = {
        name: np.concatenate([models.scores(each, "M15-r", recipe) for each in (candidates, galaxies)])
        for name, recipe in (("not fine-tuned", None), ("RFT", models.best_recipe))
    }
    flagged = {name: score > THRESHOLD for name, score in real_scores.items()}
    real_scores["trivial: brighter"] = brightness = -np.r_[measured["r"], galaxies.meta["r"]]
    flagged["trivial: brighter"] = brightness > np.quantile(brightness[labels], 1 - flagged["RFT"][labels].mean())
    rows = [
        (
            name,
            *(
                f"{each.sum()} of {len(each)}: {metrics.fraction(each):.0%}"
                for each in (flagged[name][labels], flagged[name][~labels])
            ),
            f"{metrics.bootstrap(metrics.auroc, labels, score, draws=200):.2f}",
        )
        for name, score in real_scores.items()
    ]
    table = pd.DataFrame(rows, columns=["one-band M15", "candidates flagged", "field galaxies flagged", "AUROC"])
    display(
        run.table(
            table,
            "real-candidates",
            f"Real KiDS r-band cutouts above {THRESHOLD}; the trivial cut keeps as many as RFT",
            "real",
        )
    )
else:
    print("The KiDS candidates are absent, so this section is skipped. Get them with `lenslib fetch arcs`.")

# %% [markdown]
# ## Beside the paper

# %%
run.finish()
