# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # 52 · What was missed, and how far to look
#
# A list of lenses is of use for statistics only if you know which lenses could never have been in it. That is the
# *selection function*, and it depends on your data as much as on the finder. This notebook measures it, and then
# forecasts what more inspection would bring.
#
# **Data.** Set `table` to the output of your own search, and mock lenses are **injected** into your objects. Without
# one, the notebook searches **simulated** files, grades the best 100 from their truth, and checks the forecast on mock
# surveys.

# %% tags=["parameters"]
profile = "quick"
seed = 0
table = ""  # a search's .ecsv or .fits file
grades = ""  # the folder of its grades; by default NAME-grades, beside the table
seeing = 0.0  # of your images: FWHM in arcsec
zero_point = ""  # of your images, such as "22.5"; without one, brightness is given as S/N
rarity = 0.001  # the share of your objects that you expect to be lenses
hours = 0.25  # of inspection that you can still afford
seconds_each = 5.0  # that a candidate takes
targets = 10  # that a telescope can observe
kind = "arcs"  # of the example: quads, spectra or arcs

# %%
import tempfile

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from IPython.display import display

from lenslib import grading
from lenslib.analysis import metrics
from lenslib.grading.follow_up import forecast_from
from lenslib.pipeline.example_files import SURVEYS, example_search
from lenslib.report.run import Run
from lenslib.report.style import BLUE, ORANGE
from lenslib.surveys import ZERO_POINT

run = Run("52_selection", profile, seed)
sizes, zero = run.profile.grading, float(zero_point) if zero_point != "" else None
if table:
    ranked, beside = table, grading.folder_beside(table)
    folder = grades or (beside if beside.is_dir() else None)
else:
    rarity, hours = 0.04, 0.05  # the example is small, and rich in lenses
    ranked, is_lens, _ = example_search(kind, sizes.objects, rarity, profile, seed)
    folder = (scratch := tempfile.TemporaryDirectory()).name
    grading.record_grades(ranked, folder, zip(ranked["id"], 1 * is_lens[:100], strict=False), grader="simulated")
    seeing, zero = (SURVEYS[kind].seeing[2], ZERO_POINT) if kind in SURVEYS else (0, None)

# %% [markdown]
# ## The selection function
#
# Each trial takes one of your objects that scored low, paints a lensed source around it, and asks the finder again. The
# object stands for the deflector, whatever it is, so the result holds for lenses that look like your objects: to learn
# about massive galaxies alone, pass only their rows. A third of the trials are blurred to worse seeing. In spectra the
# mock is a star-forming galaxy's lines, and counts as found only at its true redshift.

# %%
trials = grading.selection_function(ranked, sizes.mocks, seeing=seeing, zero_point=zero, seed=seed)
figure = grading.completeness_figure(trials)
if not table:
    run.figure(figure, f"{kind}-completeness", "simulated")
trials.head().round(3)

# %% [markdown]
# Each curve averages over the other properties, which are drawn evenly and not as in nature. To correct a count of
# lenses, weight the rows of `trials` by your own model of the population.
#
# ## How many lenses are in the list?
#
# A score is not the chance of being a lens, since that depends on how rare lenses are. We take that chance to be
#
# $$p = \frac{1}{1 + e^{-a\,(\ell - \ell_0)}},$$
#
# where $\ell$ is the logit of the score. The `rarity`, which is doubted by a factor of two, fixes the sum of $p$ over
# all objects. Grades then correct both numbers, and graded objects count as their grades say.

# %%
forecast = grading.forecast(ranked, rarity, folder)
tops = np.unique(np.geomspace(1, len(forecast.levels), 30).round().astype(int))
expected = forecast.table(tops)
figure, panels = plt.subplots(1, 2, figsize=(9, 3.3))
for panel, name, label in zip(panels, ("lenses", "purity"), ("lenses in the best N", "purity"), strict=True):
    value, low, high = np.transpose(expected[name].tolist())
    panel.fill_between(tops, low, high, color=BLUE, alpha=0.2, linewidth=0)
    panel.plot(tops, value, color=BLUE, label="forecast, with 95% interval")
    if not table:
        panel.plot(
            tops, np.cumsum(is_lens)[tops - 1] / (tops if name == "purity" else 1), "--", color=ORANGE, label="truth"
        )
    panel.set(xscale="log", xlabel="N", ylabel=label, ylim=(0, None))
panels[0].legend(loc="upper left")
if not table:
    run.figure(figure, "forecast", "simulated")

# %% [markdown]
# ## What your time buys

# %%
budgets = {
    f"{hours:g} hours more at {seconds_each:g} s each": forecast.top_for_hours(hours, seconds_each),
    f"{targets} lenses to observe": forecast.top_for_targets(targets),
}
for budget, top in budgets.items():
    if top:
        _, lenses, purity = forecast.table([top]).loc[0]
        print(f"{budget}: the best {top:,}, which hold {lenses:.0f} lenses, a purity of {purity:.0%}")
    else:
        print(f"{budget}: out of reach in this list")

# %% [markdown]
# ## Is the forecast calibrated?
#
# We draw mock surveys from a large simulated search, each with its own rarity about 1 in 500, and forecast each with a
# stated rarity that is wrong by as much as the forecast allows for. A calibrated 95% interval holds the truth 95 times
# in 100, and the forecasts add up to the true total. The surveys share one pool of objects, so they are not
# independent.

# %%
rows = []
for name in () if table else ("arcs", "quads"):
    pool, rng = example_search(name, sizes.pool, 0.04, profile, seed + 1), run.rng(name)
    scores, odds = np.asarray(pool.table["score"].filled(0)), pool.is_lens.mean() / (1 - pool.is_lens.mean())
    outcomes = []
    for _ in range(sizes.surveys):
        true_rarity = 0.002 * 2 ** rng.normal()
        kept = rng.random(len(scores)) < np.where(pool.is_lens, 0.5 * true_rarity / odds, 0.5)
        truth = pool.is_lens[kept]
        for graded in (0, 20):
            labels = np.where(np.arange(len(truth)) < graded, truth, np.nan)
            mock = forecast_from(scores[kept], labels, 0.002)
            outcomes += [(graded, top, truth[:top].sum(), *mock.lenses(top)) for top in (30, 100, 1000)]
    for (graded, top), part in pd.DataFrame(outcomes).groupby([0, 1]):
        true, value, low, high = part.to_numpy()[:, 2:].T
        inside = metrics.fraction((low <= true) & (true <= high))
        rows.append((name, graded, top, f"{true.mean():.1f}", f"{value.mean():.1f}", f"{inside:.0%}"))
if rows:
    columns = ["search", "graded", "best N", "mean lenses", "mean forecast", "truth within the interval"]
    display(run.table(pd.DataFrame(rows, columns=columns), "calibration", f"{sizes.surveys} mock surveys", "simulated"))

# %%
run.finish()
