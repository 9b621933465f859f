# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # 51 · Grade the candidates, and fine-tune on the grades
#
# A search ends in a ranked list, and someone must look at it. Here you grade that list from the keyboard, and your
# grades then teach the finder what it gets wrong in your data. `docs/grading.md` is the reference.
#
# **Data.** Set `table` to the output of your own search (notebook 50). Without one, the notebook searches **simulated**
# files, and two simulated graders go through the best candidates. The last section replays **real** grades.

# %% tags=["parameters"]
profile = "quick"
seed = 0
table = ""  # a search's .ecsv or .fits file
grades = ""  # the folder that keeps the grades; by default NAME-grades, beside the table
grader = ""  # your name; by default your login
blind = False  # shuffle the list, hide names and scores, and mix in mock lenses
top = 1000  # how many of the best to list
kind = "quads"  # of the example: quads, spectra or arcs

# %%
import tempfile
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from IPython.display import display

import lenslib
from lenslib import grading, paths
from lenslib.analysis import metrics
from lenslib.errors import LenslibError
from lenslib.io.space_warps import PICTURE_SCALE, read_stamps
from lenslib.pipeline.example_files import example_search
from lenslib.report.diagrams import plot_estimates
from lenslib.report.run import Run
from lenslib.report.style import BLUE, GREY, ORANGE

run = Run("51_grading", profile, seed)
sizes = run.profile.grading
if table:
    ranked, folder = table, Path(grades).expanduser() if grades else grading.folder_beside(table)
else:
    ranked, is_lens, folder = example_search(kind, sizes.objects, 0.04, profile, seed)
    for name in ("simulated A", "simulated B"):
        says_lens = is_lens[:200] ^ (run.rng(name).random(200) < 0.05)  # each is wrong one time in twenty
        grading.record_grades(ranked, folder, zip(ranked["id"][:200], says_lens.astype(int), strict=True), grader=name)

# %% [markdown]
# ## Grading
#
# Click the frame below, then use the keys. Each grade is on disk the moment you give it, so you can stop at any time:
# running this cell again carries on at the first candidate that you have not graded.
#
# | key | |
# | --- | --- |
# | `1`, `2` (spectra: `a`, `b`) | most likely a lens; possibly a lens |
# | `0`, `3` | no lens; looks like one, but is not |
# | `m` | a mosaic of 24: click those worth a closer look, and `Enter` rejects the rest |
# | `←`, `→`, `u` | back, skip, undo |
#
# In images, look for blue arcs that curve around a red galaxy, or four points around a faint one. Spiral arms and rings
# are the usual impostors: they join on to their galaxy. In spectra, look for a double peak at the red marks, away from
# the quasar's own lines.
#
# When no one is at the keyboard, as under papermill, the cell shows the best candidates with their saved grades.

# %%
if grading.is_attended():
    display(grading.grade(ranked, folder, grader=grader, top=top, blind=blind, mocks=0.1 if blind else 0))
else:
    display(grading.gallery(ranked, folder))

# %% [markdown]
# ## What the graders say
#
# Several people can grade into one folder. A candidate's `status` is what most of them say. The list is exported to
# `graded.ecsv` in that folder, and never holds a mock.

# %%
graded = grading.consensus(folder)
if len(graded):
    grading.export(folder, folder / "graded.ecsv")
print(", ".join(f"{count} {status}" for status, count in graded["status"].value_counts().items()) or "No grades yet.")
graded[["id", "score", "status", "grade", "grades", "tags", "comments"]].head(8).round(3)

# %% [markdown]
# Cohen's κ measures how well two graders agree on what is a lens: 1 is always, and 0 no more than by chance. After
# blind grading, the share of the hidden mocks that each one caught is shown too. Brackets are 95% intervals.

# %%
for result in (grading.agreement(folder), grading.mock_completeness(folder)):
    if len(result):
        display(result.map(lambda cell: f"{cell:.2f}" if isinstance(cell, metrics.Estimate) else cell))

# %% [markdown]
# ## Fine-tuning
#
# A few hundred grades are too few to retrain a network. So the finder's logit gets a *correction*: a weighted sum of
# its last hidden layer, and of the brightness and colours in rings around the object (for spectra, of the line's
# features). Each grade is scored by a correction that was fitted without it, and the result is kept only if it ranks
# those better. The example's objects are just what the finder was trained on, so expect little gain there.

# %%
try:
    tuning = grading.fine_tune(folder)
    display(tuning.table())
    print("The correction is kept." if tuning.improved else "No better, so the original finder is kept.")
    print(f"Search with it: lenslib search ... --model {Path(folder.name, tuning.model.name)}")
except LenslibError as error:
    print(error)

# %% [markdown]
# ## How much do grades help? Space Warps
#
# The Space Warps experts graded real CFHTLS pictures that volunteers had taken for lenses (More et al. 2016), so the
# 176 that are not lenses are hard ones. The arcs finder has never trained on them. We set aside a fold of the pictures,
# replay the experts' grades of the rest in random order, and after each batch fine-tune and search again. Every picture
# is thus scored by finders that have seen none of its fold.

# %%
stamps = None if table else read_stamps()
if stamps is not None:
    labels, groups = np.asarray(stamps.meta["is_lens"]), np.asarray(stamps.meta["object"])
    scratch, rng = tempfile.TemporaryDirectory(), run.rng("replay")
    # Stamps cut from one image get one stand-in position, which keeps them together in fine-tuning's own folds.
    ra = 0.1 * np.unique(groups, return_inverse=True)[1]
    np.savez(pictures := Path(scratch.name, "stamps.npz"), images=stamps.images[:, ::-1], ra=ra, dec=0 * ra)
    search = partial(lenslib.search, "arcs", pictures, pixel_scale=PICTURE_SCALE, verbose=False)
    ids, first = np.array([f"stamps:{row}" for row in range(len(stamps))]), search()

    def in_order(found):
        return found.to_pandas(index="id")["score"][ids].to_numpy()

    # The scores after each number of grades, in several replays that split the pictures differently.
    before, after, kept = in_order(first), np.zeros((len(sizes.replayed), len(ids), sizes.replays)), []
    for replay in range(sizes.replays):
        for seen, unseen in metrics.folds(labels, groups, sizes.folds, seed + replay):
            saved, seen = tempfile.mkdtemp(dir=scratch.name), rng.permutation(seen)
            for step, count in enumerate(sizes.replayed):
                given = seen[:count]
                grading.record_grades(first, saved, zip(ids[given], 1 * labels[given], strict=True), grader="experts")
                tuning = grading.fine_tune(saved) if len(set(groups[given][labels[given]])) >= 5 else None
                is_kept = bool(tuning and tuning.improved)
                after[step, unseen, replay] = (in_order(search(model=tuning.model)) if is_kept else before)[unseen]
                kept.append((len(given), is_kept))
    counts, kept = np.reshape(kept, (-1, len(sizes.replayed), 2)).mean(axis=0).T
    grading.record_grades(first, saved, zip(ids, 1 * labels, strict=True), grader="experts")
    title = "One call on all the Space Warps grades, each scored out of fold"
    display(run.table(grading.fine_tune(saved).table(), "space-warps-all", title, "real"))
    scratch.cleanup()
elif not table:
    print("The Space Warps stamps are absent, so this section is skipped. Get them with `lenslib fetch arcs`.")

# %% [markdown]
# That table always applies the correction. A user's finder changes only when the correction passes its test, which with
# so few grades it often does not, and the curves below include that. Their measure is the number of look-alikes that
# must be accepted to keep half, or 80%, of the 56 lenses. Grespan et al. 2024 removed 70% of their false positives by
# fine-tuning.


# %%
def over_replays(statistic, scores):
    """The mean of statistic(labels, before, after), with an interval that resamples the pictures."""

    def mean(labels, before, scores):
        return np.mean([statistic(labels, before, each) for each in scores.T])

    return metrics.bootstrap(mean, labels, before, scores, groups=groups, draws=200)


def accepted(resampled, _, after, recall):
    return metrics.false_rate_at_recall(resampled, after, recall) * np.sum(~labels)


if stamps is not None:
    steps, numbers = (before[:, None], *after), np.r_[0, counts.round()].astype(int)
    columns = {"grades": numbers, "correction kept": ["", *(f"{share:.0%}" for share in kept)]}
    columns["AUROC"] = [f"{over_replays(lambda y, _, new: metrics.auroc(y, new), each):.2f}" for each in steps]
    figure, axes = plt.subplots()
    for recall, marker, colour in ((0.5, "o", BLUE), (0.8, "s", ORANGE)):
        false = [over_replays(partial(accepted, recall=recall), each) for each in steps]
        removed = [over_replays(partial(metrics.false_removed, recall=recall), each) for each in after]
        columns[f"false at {recall:.0%}"] = [round(each.value) for each in false]
        columns[f"removed at {recall:.0%}"] = ["", *(f"{each:.0%}" for each in removed)]
        plot_estimates(
            axes, numbers + 3 * (recall - 0.65), false, marker=marker, color=colour, label=f"at {recall:.0%} recall"
        )
        axes.axhline(0.3 * false[0].value, color=colour, linestyle=":", linewidth=0.9)
    axes.plot([], ":", color=GREY, label="70% fewer than at first")
    axes.set(xlabel="grades fine-tuned on", ylabel=f"look-alikes accepted, of {np.sum(~labels)}", ylim=(0, None))
    figure.legend(loc="outside upper center", ncols=3)
    run.figure(figure, "space-warps", "real")
    display(run.table(pd.DataFrame(columns), "space-warps-table", "Fine-tuning the arcs finder, out of fold", "real"))

# %% [markdown]
# ## Beside the paper
#
# The paper's own recipe on the same pictures, if notebook 32 has been run in this profile. It starts from a far worse
# ranking, so compare both the counts and the shares removed.

# %%
theirs = paths.figures(profile) / "arcs" / "space-warps.csv"
if stamps is not None and theirs.is_file():
    display(pd.read_csv(theirs).fillna("").query("set in ('not fine-tuned', 'RFT')"))

# %%
run.finish()
