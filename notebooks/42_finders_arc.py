# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # 42 · The arcs finder
#
# **Trains** the finder behind `lenslib search arcs`, and **compares** it with the fine-tuned transformers of Grespan et
# al. 2024 (notebook 32).
#
# **Data.** It trains on **simulated** scenes, some of them **injected** into real sky. It is tested on the mock survey
# of notebook 30, on the **real** graded pictures of Space Warps, and on **real** KiDS candidates and galaxies. The
# `standard` profile with the samples gives the shipped weights. In `quick` every network is barely trained, so the
# shipped finder is shown too.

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

from lenslib.analysis import metrics
from lenslib.analysis.inspection import THRESHOLD, tally
from lenslib.cache import cached_folder, cached_table
from lenslib.containers import Cutouts
from lenslib.finders.cascade import cutout_scores
from lenslib.io.kids_samples import FIELD_PIXEL
from lenslib.io.space_warps import PICTURE_SCALE, read_stamps
from lenslib.models.training import load_history
from lenslib.photometry import photometry
from lenslib.pipeline import finder_tests
from lenslib.pipeline.arc_models import ArcModels
from lenslib.pipeline.arc_training import tile_cutouts
from lenslib.pipeline.finder_models import ImageFinders, scene_scores, with_shipped
from lenslib.pipeline.finder_rivals import refined_rival, rival, rival_scores
from lenslib.pipeline.finder_training import processor_seconds
from lenslib.pipeline.kids_field import candidate_cutouts
from lenslib.pipeline.kids_survey import KidsSurvey
from lenslib.report.comparisons import best_rival, counted, ranking_table, roc_figure, seen_pictures
from lenslib.report.galleries import gallery
from lenslib.report.run import Run
from lenslib.stamps import resampled, turned
from lenslib.surveys import KIDS

run = Run("42_finders_arc", profile, seed)
sizes = run.profile.finders["arcs"]
models = ImageFinders("arcs", sizes, seed)
examples, validation = models.sets
training_data = ("simulated", "injected") if examples.samples else ("simulated",)

# %% [markdown]
# ## What it trains on
#
# The transformers learned largely to find big red galaxies. So here many of the negatives are deflectors with nothing
# behind them, often with companions or tidal shells where arcs would be, and the rest are mostly spirals and rings. As
# in notebook 40, each scene is observed afresh whenever it is used. A lens that would be invisible at that depth is
# exchanged for another.

# %%
rng, rows = run.rng("examples"), {}
for kind in ("lens", "massive galaxy", "armed spiral", "ringed galaxy", "merger"):
    rows[kind] = seen_pictures(examples.observe(np.flatnonzero(examples.kinds == kind)[:10], rng)[0], examples.grid)
on_grid = replace(KIDS, size=examples.grid.size, pixel_scale=examples.grid.pixel_scale)
run.figure(
    gallery(rows, "Training examples", survey=on_grid, note="grey has one band"), "arcs-examples", *training_data
)

# %% [markdown]
# ## Training
#
# A screen and a judge train as in notebook 40. At that point their mistakes among the real galaxies that they may train
# on are smooth, compact ones. So a second training has only lenses whose arcs stand out as a feature of their own, and
# adds flat-topped discs to the negatives. The output is then shifted so that 3% of the validation set's negatives,
# which are far harder than a survey's, reach 0.5.
#
# The rivals are M15 fine-tuned with the paper's best augmentation (RFT, notebook 32), and M15 trained on from its
# pre-training through the same two trainings as the finder, for at least as long. It is slower, so it sees fewer
# examples in that time. It is scored after each training, and the better of the two counts.

# %%
trained = models.refined()
finders = with_shipped(models.finder(trained), ship)
kids = KidsSurvey.open(run.profile.arcs, seed)
transformers = ArcModels(kids, run.profile.arcs, seed)
first = cached_folder(rival, transformers.folder("M15"), models.sets, sizes.rival_examples, seed)
second = cached_folder(refined_rival, models.refinement(first), sizes.rival_refinement, seed)
further = {"M15, first training": first, "M15, both trainings": second}
stages = {"finder": [models.trained(), trained], "M15, first training": [first], "M15, both trainings": [first, second]}
effort = [
    (
        name,
        f"{sum(load_history(each)['examples'][-1] for each in folders):,}",
        f"{processor_seconds(*folders) / 60:.1f}",
    )
    for name, folders in stages.items()
]
table = pd.DataFrame(effort, columns=["model", "examples", "processor minutes"])
run.table(table, "arcs-effort", "Training on the finder's examples", *training_data)

# %% [markdown]
# ## On the mock survey
#
# The tiles that notebook 33 searches. The fine-tuned transformers were trained on this very simulator's lenses and
# mistakes; the finder's scenes share its building blocks but not its population.

# %%
tiles = kids.tiles["search"]
objects = transformers.scored("search", "M15", transformers.best_recipe)
is_lens = np.asarray(objects["is_lens"])
rivals = {"M15, RFT": np.asarray(objects["score"])}
for name, folder in further.items():
    rivals[name] = np.asarray(cached_table(finder_tests.rival_on_tiles, folder, tiles)["score"])
scores = {
    name: np.concatenate([cutout_scores(finder, batch, KIDS.pixel_scale)[:, 0] for batch in tile_cutouts(tiles)])
    for name, finder in finders.items()
}
run.figure(
    roc_figure(is_lens, scores | rivals, f"{len(objects):,} objects of the mock survey"), "arcs-roc", "simulated"
)
table = ranking_table(is_lens, scores | rivals, best_rival(is_lens, rivals))
run.table(table, "arcs-simulated", f"{is_lens.sum():,} lenses among {np.sum(~is_lens):,} other objects", "simulated")

# %%
shipped, score = next(iter(finders.values())), next(iter(scores.values()))
facts = {
    "lenses at 0.5 or more": counted(score[is_lens] >= 0.5),
    "others at 0.5 or more": counted(score[~is_lens] >= 0.5),
}
for kind in ("massive galaxy", "ring galaxy", "merger", "spiral"):
    facts[f"of those: {kind}"] = counted(score[objects["kind"] == kind] >= 0.5)
some = next(tile_cutouts(tiles))
copies = {"mirrored": turned(some.images, 4), "turned by 90°": turned(some.images, 1)}
copies["turned by 30°"] = ndimage.rotate(some.images, 30, (1, 2), reshape=False, mode="mirror")
for name, images in copies.items():
    copy = cutout_scores(shipped, Cutouts(images, some.meta, KIDS.bands), KIDS.pixel_scale)[:, 0]
    facts[f"{name}: score changes by over 0.05"] = counted(np.abs(copy - score[: len(some)]) > 0.05)
run.table(
    pd.DataFrame(facts.items(), columns=["", "shipped finder"]), "arcs-threshold", "At the threshold", "simulated"
)

# %% [markdown]
# ## What earns the gain
#
# As in notebook 40, on the validation scenes under all conditions and under KiDS's alone.

# %%
variants = {f"short: {name}": (models.finder(folder), (0, 1)) for name, folder in models.ablations().items()}
steps = {"screen alone": (1, 1), "judge in one orientation": (0, 1)}
variants |= {f"full: {name}": (models.finder(trained), gates) for name, gates in steps.items()}
rows = []
for name, (finder, gates) in variants.items():
    pairs = (scene_scores(finder, each, gates) for each in (validation, replace(validation, wide=False)))
    rows.append(
        (
            name,
            *(
                f"{metrics.bootstrap(metrics.auroc, labels[:, 0], found[:, 0], draws=100):.3f}"
                for labels, found in pairs
            ),
        )
    )
table = pd.DataFrame(rows, columns=["variant", "AUROC, all conditions", "AUROC, KiDS-like"])
run.table(table, "arcs-ablation", f"Ablations; short trainings have {sizes.ablation_examples:,} examples", "simulated")

# %% [markdown]
# ## On real pictures: Space Warps
#
# Volunteers picked every one of these as a possible lens, so the negatives are hard. No network here has trained on
# them; notebook 51 does that. The look-alikes that we simulate were chosen with a quarter of the pictures in view, so
# the rest are also given alone.

# %%
if (stamps := read_stamps()) is not None:
    labels, groups = np.asarray(stamps.meta["is_lens"]), np.asarray(stamps.meta["object"])
    unviewed, found = metrics.folds(labels, groups, 4)[0][0], cutout_scores(shipped, stamps, PICTURE_SCALE)[:, 0]
    real_scores = {"finder": found}
    for name, folder in further.items():
        real_scores[name] = rival_scores(folder, "arcs", finder_tests.in_batches(stamps, PICTURE_SCALE, "arcs"))
    centre = stamps.central(31).images.mean(axis=(1, 2))
    real_scores["trivial: redder"] = centre[:, 0] / centre[:, 2]
    rows = []
    for name, each in real_scores.items():
        row = {"model": name}
        for column, kept in (("AUROC", slice(None)), ("without that quarter", unviewed)):
            row[column] = f"{metrics.bootstrap(metrics.auroc, labels[kept], each[kept], groups=groups[kept]):.3f}"
        for column, kept in (("lenses at 0.5", labels), ("others", ~labels)):
            row[f"of {kept.sum()} {column}"] = "" if "trivial" in name else np.sum(each[kept] >= 0.5)
        rows.append(row)
    title = "Space Warps; its volunteers reach 0.863 (published grades)"
    display(run.table(pd.DataFrame(rows), "arcs-space-warps", title, "real"))

    best, others = (np.flatnonzero(kept)[np.argsort(-found[kept])] for kept in (labels, ~labels))
    chosen = {"best lenses": best[:9], "worst lenses": best[-9:], "worst look-alikes": others[:9]}
    captions = {name: [f"{each:.2f}" for each in found[rows]] for name, rows in chosen.items()}
    rows = {name: stamps.central(KIDS.size).images[rows] for name, rows in chosen.items()}
    run.figure(
        gallery(rows, "The finder's scores", captions=captions, survey=KIDS, note="i, r, g"),
        "arcs-space-warps-gallery",
        "real",
    )
else:
    print("The Space Warps stamps are absent, so this section is skipped. Get them with `lenslib fetch`.")

# %% [markdown]
# ## On real KiDS candidates
#
# 107 published candidates, graded by eye and not confirmed, against galaxies as bright from the unseen half of the real
# field. Both are in the r band alone. The candidates are scored on their own pixels, and again on the field's coarser
# ones, so that resolution cannot separate the two sets; their processing still differs. The trivial cut is the one on
# brightness and size that, with hindsight, keeps as many candidates and the fewest galaxies.

# %%
candidates, galaxies = candidate_cutouts(), finder_tests.unseen_galaxies(21.5)
if candidates is not None and galaxies is not None:
    measured = photometry(candidates.images, "r", KIDS.pixel_scale)
    galaxies = galaxies[galaxies.meta["r"] < np.quantile(measured["r"], 0.95)]
    galaxies = Cutouts(galaxies.images[..., [KIDS.bands.index("r")]], galaxies.meta, "r")
    middle, side = np.array([[KIDS.size // 2] * 2]), galaxies.images.shape[1]
    smoothed = (
        ndimage.uniform_filter(candidates.images, (1, 3, 3, 1)) * 0.55 + 0.45 * candidates.images
    )  # a wider pixel
    coarse = Cutouts(
        np.concatenate([resampled(image, middle, FIELD_PIXEL / KIDS.pixel_scale, side) for image in smoothed]),
        candidates.meta,
        "r",
    )
    field = cutout_scores(shipped, galaxies, FIELD_PIXEL)[:, 0]
    found = {"on their own pixels": cutout_scores(shipped, candidates, KIDS.pixel_scale)[:, 0]}
    found["on the field's pixels"] = cutout_scores(shipped, coarse, FIELD_PIXEL)[:, 0]
    labels = np.arange(len(candidates) + len(galaxies)) < len(candidates)
    rows = [
        (
            f"finder, {name}",
            counted(each >= 0.5),
            counted(field >= 0.5),
            f"{metrics.bootstrap(metrics.auroc, labels, np.r_[each, field]):.2f}",
        )
        for name, each in found.items()
    ]
    r, radius = (np.r_[measured[name], galaxies.meta[name]] for name in ("r", "radius"))
    cuts = [(r <= faintest) & (radius >= smallest) for faintest in r[labels] for smallest in radius[labels]]
    wanted = np.sum(found["on the field's pixels"] >= 0.5)
    cut = min((each for each in cuts if each[labels].sum() >= wanted), key=lambda each: each[~labels].sum())
    rows.append(("trivial: bright and large", counted(cut[labels]), counted(cut[~labels]), ""))
    table = pd.DataFrame(rows, columns=["", "candidates flagged", "field galaxies flagged", "AUROC"])
    display(run.table(table, "arcs-real-candidates", "Real KiDS r-band cutouts at a score of 0.5 or more", "real"))
else:
    print("The KiDS candidates are absent, so this section is skipped. Get them with `lenslib fetch`.")

# %% [markdown]
# ## Beside the paper
#
# Our rows are on the mock survey, reweighted to one lens in 10,000. The paper's is on the real sky, which is much
# harder, as the last two sections show. So compare the finder with our M15, and not with the published row.

# %%
comparison = {"M15, RFT, published": ("0.93%", "0.45%", "not known")}
flagged = {"M15, RFT": rivals["M15, RFT"] > THRESHOLD} | {name: each >= 0.5 for name, each in scores.items()}
for name, kept in flagged.items():
    each = tally(objects, kept)
    comparison[name] = (f"{each.flagged:.2%}", f"{each.precision:.2%}", f"{each.recall:.0%}")
pd.DataFrame(comparison, index=["share flagged", "precision", "recall"]).T

# %%
run.finish()
