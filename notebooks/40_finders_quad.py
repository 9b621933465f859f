# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # 40 · The quads finder
#
# **Trains** the finder behind `lenslib search quads`, and **compares** it with Argus, the best model of Akhazhanov et
# al. 2022 (notebook 14).
#
# **Data.** It trains on **simulated** scenes, a few of them **injected** into real sky. It is tested on the paper's
# kind of simulation and, with the samples present, on **real** pictures and cutouts that no choice was made on. The
# `standard` profile gives the shipped weights. In `quick` every network is barely trained, so the shipped finder is
# shown too.

# %% tags=["parameters"]
profile = "quick"
seed = 0
ship = False  # replace the shipped weights with those trained here

# %%
from dataclasses import replace

import numpy as np
import pandas as pd
from IPython.display import display
from scipy import ndimage

import lenslib
from lenslib import paths
from lenslib.analysis import metrics
from lenslib.cache import cached_folder, cached_table
from lenslib.containers import Cutouts
from lenslib.finders.cascade import cutout_scores
from lenslib.io.kids_samples import FIELD_PIXEL
from lenslib.io.samples import sample_files
from lenslib.models.training import load_history
from lenslib.pipeline import finder_tests
from lenslib.pipeline.finder_models import ImageFinders, scene_scores, with_shipped
from lenslib.pipeline.finder_rivals import rival, rival_scores
from lenslib.pipeline.finder_training import processor_seconds
from lenslib.pipeline.quad_models import QuadModels, score_sets
from lenslib.pipeline.quad_samples import QuadSamples, labelled_pictures
from lenslib.report.comparisons import best_rival, counted, ranking_table, roc_figure, seen_pictures
from lenslib.report.galleries import gallery
from lenslib.report.run import Run
from lenslib.stamps import turned
from lenslib.surveys import DES

run = Run("40_finders_quad", profile, seed)
sizes = run.profile.finders["quads"]
models = ImageFinders("quads", sizes, seed)
examples, validation = models.sets
training_data = ("simulated", "injected") if examples.samples else ("simulated",)

# %% [markdown]
# ## What it trains on
#
# Noiseless scenes are drawn once, at any seeing from 0.5″ to 1.9″: the paper's quads and contaminants, and also doubles
# and quasars among other objects. Each time one is used it is *observed* afresh, with another depth, set of bands and
# calibration, sometimes on real sky, and sometimes as a colour JPEG. The finder sees every cutout in units of its own
# noise, so it needs no zero point.

# %%
rng, rows = run.rng("examples"), {}
for kind in ("quad", "double", "blue companions", "asterism", "pair among others", "merger"):
    rows[kind] = seen_pictures(examples.observe(np.flatnonzero(examples.kinds == kind)[:11], rng)[0], examples.grid)
figure = gallery(rows, "Training examples", survey=replace(DES, size=examples.grid.size), note="grey has one band")
run.figure(figure, "quads-examples", *training_data)

# %% [markdown]
# ## Training
#
# Two plain residual networks train side by side: a small *screen* that every object passes, and a larger *judge* for
# those that the screen does not dismiss. Part of the way through, the negatives that fool the judge most are *mined*
# and shown more often. The optimiser is Muon. The output is then shifted so that 1% of the validation set's other
# objects reach 0.5.
#
# Argus has already had its own training. As a second rival, all its layers now train on these same examples.

# %%
trained = models.trained()
finders = with_shipped(models.finder(trained), ship)
argus = QuadModels(QuadSamples.open(run.profile.quads, seed), run.profile.quads).argus()
further = cached_folder(rival, argus, models.sets, sizes.rival_examples, seed)
effort = [
    (name, f"{load_history(folder)['examples'][-1]:,}", f"{processor_seconds(folder) / 60:.1f}")
    for name, folder in (("finder", trained), ("Argus, same examples", further))
]
table = pd.DataFrame(effort, columns=["model", "examples", "processor minutes"])
run.table(table, "quads-effort", "Training on the finder's examples", *training_data)

# %% [markdown]
# ## On the paper's kind of simulation
#
# Lenses are rare, so what counts is how many are missed when only one contaminant in a thousand may pass.

# %%
test_set = cached_folder(finder_tests.write_quads, sizes.test, seed)
test = finder_tests.load_quads(test_set)
is_quad = np.asarray(test.meta["is_quad"])
rivals = {
    "Argus": score_sets(argus, {"test": test})[0]["test"],
    "Argus, same examples": np.asarray(cached_table(finder_tests.rival_on_quads, further, test_set)["score"]),
}
scores = {name: cutout_scores(finder, test, DES.pixel_scale)[:, 0] for name, finder in finders.items()}
run.figure(roc_figure(is_quad, scores | rivals, f"{len(test):,} DES-like cutouts"), "quads-roc", "simulated")
table = ranking_table(is_quad, scores | rivals, best_rival(is_quad, rivals))
on_simulations = table.set_index("model")
run.table(table, "quads-simulated", f"{is_quad.sum():,} quads among as many contaminants", "simulated")

# %% [markdown]
# A score must not depend on which way up the sky is. Quarter turns and mirrorings leave it unchanged by design. Other
# angles need interpolation, which also changes the noise.

# %%
shipped, score = next(iter(finders.values())), next(iter(scores.values()))
some = test[:400]
copies = {"mirrored": turned(some.images, 4), "turned by 90°": turned(some.images, 1)}
copies["turned by 30°"] = ndimage.rotate(some.images, 30, (1, 2), reshape=False, mode="mirror")
facts = {
    "quads at 0.5 or more": counted(score[is_quad] >= 0.5),
    "contaminants at 0.5 or more": counted(score[~is_quad] >= 0.5),
}
for name, images in copies.items():
    change = np.abs(cutout_scores(shipped, Cutouts(images, some.meta, DES.bands), DES.pixel_scale)[:, 0] - score[:400])
    facts[f"{name}: score changes by over 0.05"] = counted(change > 0.05)
run.table(
    pd.DataFrame(facts.items(), columns=["", "shipped finder"]), "quads-threshold", "At the threshold", "simulated"
)

# %% [markdown]
# ## What earns the gain
#
# Short trainings, each without one ingredient, and the full one without a step of its scoring. They are measured on the
# validation scenes under the whole range of conditions, and on the paper's kind of simulation. One seed each, so small
# differences mean nothing.

# %%
variants = {f"short: {name}": (models.finder(folder), (0, 1)) for name, folder in models.ablations().items()}
steps = {"screen alone": (1, 1), "judge in one orientation": (0, 1)}
variants |= {f"full: {name}": (models.finder(trained), gates) for name, gates in steps.items()}
rows, part = [], test[:6000]
for name, (finder, gates) in variants.items():
    labels, wide = scene_scores(finder, validation, gates)
    pairs = (
        (labels[:, 0], wide[:, 0]),
        (part.meta["is_quad"], cutout_scores(finder, part, DES.pixel_scale, gates)[:, 0]),
    )
    rows.append((name, *(f"{metrics.bootstrap(metrics.auroc, *pair, draws=100):.3f}" for pair in pairs)))
table = pd.DataFrame(rows, columns=["variant", "AUROC, all conditions", "AUROC, DES-like"])
run.table(table, "quads-ablation", f"Ablations; short trainings have {sizes.ablation_examples:,} examples", "simulated")

# %% [markdown]
# ## On real data
#
# The Legacy Surveys pictures are colour JPEGs of lensed-quasar candidates whose nature has since been published. Their
# quads happen to be the brightest of them, so brightness alone ranks them well; the finder's training gives it no such
# hint.

# %%
pictures = finder_tests.legacy_pictures()
if pictures is not None:
    kinds, fluxes = np.asarray(pictures.meta["kind"]), labelled_pictures()
    both = {name: cutout_scores(finder, pictures, 0.262) for name, finder in finders.items()}
    both["Argus"] = score_sets(argus, {"real": fluxes})[0]["real"][:, None]
    both["Argus, same examples"] = rival_scores(further, "quads", finder_tests.in_batches(pictures, 0.262, "quads"))[
        :, None
    ]
    both["trivial: brighter"] = -fluxes.magnitude("i")[:, None]
    rows = []
    for name, score in both.items():
        row = {"model": name}
        for column, kind in enumerate(("quad", "double")):
            kept = np.isin(kinds, [kind, "contaminant"])
            area = metrics.bootstrap(metrics.auroc, kinds[kept] == kind, score[kept, min(column, score.shape[1] - 1)])
            row[f"AUROC, {np.sum(kinds == kind)} {kind}s"] = f"{area:.3f}"
        for kind in ("quad", "contaminant"):
            row[f"{kind}s at 0.5"] = "" if "trivial" in name else np.sum(score[kinds == kind, 0] >= 0.5)
        rows.append(row)
    title = f"Legacy Surveys pictures, against {np.sum(kinds == 'contaminant')} contaminants"
    display(on_pictures := run.table(pd.DataFrame(rows), "quads-real", title, "real").set_index("model"))

    score = next(iter(both.values()))[:, 0]
    order = {
        kind: [row for row in np.argsort(-score) if kinds[row] == kind][:9]
        for kind in ("quad", "double", "contaminant")
    }
    rows = {f"{kind}s": pictures.central(31).images[best] for kind, best in order.items()}
    captions = {f"{kind}s": [f"{each:.2f}" for each in score[best]] for kind, best in order.items()}
    figure = gallery(
        rows, "The highest quad scores of each kind", captions=captions, survey=replace(DES, size=31), note="z, r, g"
    )
    run.figure(figure, "quads-real-gallery", "real")
else:
    print("The Legacy Surveys pictures are absent, so this section is skipped. Get them with `lenslib fetch`.")

# %% [markdown]
# Ordinary objects should stay below 0.5: unlensed quasars from HSC, far deeper and sharper than DES, and galaxies from
# the half of the KiDS field that nothing was trained on. Last come three lensed quasars in linear flux.

# %%
galaxies = finder_tests.unseen_galaxies(22)
if galaxies is not None and sample_files("hsc_quasars", "lensed_quasar_fits"):
    quasars = lenslib.search("quads", paths.samples() / "hsc_quasars/images", model=shipped.folder, verbose=False)
    flagged = {"HSC quasars": np.asarray(quasars["score"] >= 0.5)}
    flagged["KiDS galaxies to r = 22"] = cutout_scores(shipped, galaxies, FIELD_PIXEL)[:, 0] >= 0.5
    flagged["together"] = np.concatenate(list(flagged.values()))
    table = pd.DataFrame([(name, counted(each)) for name, each in flagged.items()], columns=["set", "at 0.5 or more"])
    display(run.table(table, "quads-real-negatives", "Unseen real objects that are not quads", "real"))
    lenses = lenslib.search("quads", paths.samples() / "lensed_quasar_fits", model=shipped.folder, verbose=False)
    table = lenses["id", "score", "double_score"].to_pandas().round(3)
    display(
        run.table(table, "quads-real-fits", "H1413+117 is a quad, in three exposures; the others are doubles", "real")
    )

# %% [markdown]
# ## Beside the paper
#
# The published figures are on the authors' own simulations and real objects, which we do not have. So the fair
# comparison is with our Argus, on the same cutouts as the finder.

# %%
comparison = {"Argus, published": ("0.997", "under 0.774")}
for name in rivals | scores:
    real = "no samples" if pictures is None else on_pictures.loc[name].iloc[0]
    comparison[name] = (on_simulations.loc[name, "AUROC"], real)
pd.DataFrame(comparison, index=["AUROC, simulated", "AUROC, real"]).T

# %%
run.finish()
