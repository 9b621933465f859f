# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # 34 · Arcs: redshifts and colours of the candidates
#
# **Reproduces** Sects. 7 and 8 of Grespan et al. 2024: Eq. 3 and Figs. 12-16.
#
# **Data.** The candidates of notebook 33, in the **simulated** survey, are matched to a **simulated** table of GAMA
# spectra unless `gama` names the real one. The test for two redshifts in one spectrum uses 78 **real** GAMA rows if
# they are among the samples.

# %% tags=["parameters"]
profile = "quick"
seed = 0
survey = ""  # a folder of real KiDS DR4 tiles; empty for the mock survey
grades = ""  # a table of ID and grade, which replaces the mock survey's truth as the inspector
prevalence = 0.0001  # the share of lenses that the mock survey is reweighted to
gama = ""  # GAMA's AATSpecAutozAll table

# %%
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from astropy.coordinates import SkyCoord

from lenslib.analysis import metrics, selection
from lenslib.analysis.inspection import THRESHOLD, is_confirmed
from lenslib.analysis.matching import blend_ratio, nearest, pair_types
from lenslib.io.gama import autoz_sample, read_autoz
from lenslib.io.kids import DETECTION_PIXEL
from lenslib.pipeline.arc_models import ArcModels
from lenslib.pipeline.kids_survey import KidsSurvey
from lenslib.report.run import Run
from lenslib.report.style import BLUE, GREY, ORANGE, PURPLE, VERMILION
from lenslib.simulate.gama import mock_autoz

run = Run("34_arcs_candidates", profile, seed)
sizes = run.profile.arcs
kids = KidsSurvey.open(sizes, seed, survey, grades, prevalence)
models = ArcModels(kids, sizes, seed)
targets = models.scored("search", "M15", models.best_recipe)
candidates = targets[(targets["score"] > THRESHOLD) & is_confirmed(targets)]

# %% [markdown]
# ## Sect. 7: finding the spectra
#
# A candidate takes the nearest GAMA spectrum within 3″. That may be a neighbour's, so the match is trusted only if it
# also lies within the candidate's half-light radius. `FLUX_RADIUS` is in pixels of the detection image.

# %%
autoz = read_autoz(Path(gama).expanduser()) if gama else mock_autoz(targets, run.rng("gama"))
sky = SkyCoord(candidates["RAJ2000"], candidates["DECJ2000"], unit="deg")
rows, distance = nearest(sky, SkyCoord(autoz["ra"], autoz["dec"], unit="deg"))
trusted = (distance < 3) & (distance < candidates["FLUX_RADIUS"] * DETECTION_PIXEL)
matched = autoz[rows[trusted]]
for name in ("Z_B", "Z_B_MIN", "Z_B_MAX"):
    matched[name] = candidates[name][trusted]
counts = {"ours": [len(candidates), np.sum(distance < 3), trusted.sum()], "published": [264, 144, 132]}
pd.DataFrame(counts, index=["candidates", "with a spectrum within 3″", "and within FLUX_RADIUS"])

# %% [markdown]
# ## Eq. 3: two redshifts in one spectrum
#
# GAMA's pipeline reports the strengths $\sigma_1 \ldots \sigma_4$ of the four best redshifts. A second galaxy in the
# fibre makes the second stand out from the third and fourth, which are noise:
#
# $$R = \frac{\sigma_2}{\sqrt{\sigma_3^2/2 + \sigma_4^2/2}}.$$
#
# The paper prints this without the squares. That form is not a pure ratio, and with noise peaks near 3 it is 1.7 times
# too large, so nearly everything passes. Of the real rows, Knabel et al.'s were already cut at $R \ge 1.2$, and
# Li et al.'s were not. Their source gives no separate $\sigma_4$, so it is set to $\sigma_3$.

# %%
real = autoz_sample()
groups = {f"our candidates ({'real' if gama else 'simulated'})": matched}
if real is not None:
    groups = {f"{name} (real)": real[real["sample"] == name] for name in np.unique(real["sample"])} | groups
data = list(dict.fromkeys([*(["real"] if real is not None else []), "real" if gama else "simulated"]))

kinds, rows = ["PG+ELG", "ELG+PG", "ELG+ELG", "PG+PG"], []
for name, spectra in groups.items():
    for form, squared in (("squared", True), ("as printed", False)):
        ratio = blend_ratio(spectra, squared=squared)
        pairs = pair_types(spectra)[ratio >= 1.2]
        rows.append(
            (
                name,
                form,
                len(spectra),
                np.sum(ratio >= 1.2),
                np.sum(ratio >= 1.85),
                *(np.sum(pairs == kind) for kind in kinds),
            )
        )
rows.append(("published", "", 31, 31, 26, 7, 13, 8, 3))
table = pd.DataFrame(rows, columns=["spectra of", "form", "spectra", "R ≥ 1.2", "R ≥ 1.85", *kinds])
run.table(
    table,
    "blend-ratio",
    "Eq. 3, and the galaxy pairs at R ≥ 1.2 (PG passive, ELG emission-line; the nearer first)",
    *data,
)

# %% [markdown]
# ## Fig. 12: spectroscopic against photometric redshift
#
# The paper finds the photometric redshifts of its lenses too high, and suspects the light of the arcs. The mock
# catalogue has no such bias built in, so only real points can test that.

# %%
panels = {list(groups)[-1]: (matched, "Z_B")}
if real is not None:
    panels["Li et al. 2020 (real)"] = real[np.isfinite(real["zphot"])], "zphot"
figure, axes = plt.subplots(1, len(panels), figsize=(1 + 4.3 * len(panels), 4.4), sharey=True, squeeze=False)
for panel, (name, (spectra, column)) in zip(axes[0], panels.items(), strict=True):
    photometric, blended = spectra[column], blend_ratio(spectra) >= 1.2
    interval = [spectra["Z_B"] - spectra["Z_B_MIN"], spectra["Z_B_MAX"] - spectra["Z_B"]] if column == "Z_B" else None
    panel.errorbar(
        spectra["z1"], photometric, interval, fmt="o", markersize=3, elinewidth=0.4, color=BLUE, label="best redshift"
    )
    lower = np.minimum(spectra["z1"], spectra["z2"])
    panel.plot(
        lower[blended], photometric[blended], "x", color=VERMILION, zorder=3, label="the lower of two, at R ≥ 1.2"
    )
    panel.plot([0, 0.9], [0, 0.9], color="black", linewidth=0.7)
    panel.set(
        xlabel="spectroscopic redshift",
        title=f"{name}\nmedian excess {pd.Series(photometric - spectra['z1']).median():+.2f}",
    )
axes[0, 0].set_ylabel("photometric redshift")
axes[0, 0].legend(loc="lower right")
run.figure(figure, "fig12", *data)

# %% [markdown]
# ## Fig. 13: the gap between the two redshifts
#
# A lens needs its source well behind it, so gaps below 0.1 are taken for chance overlaps. The cut on the nearer
# redshift is 0.05; the paper also prints 0.5.

# %%
figure, axes = plt.subplots(1, len(groups), figsize=(1 + 3.4 * len(groups), 3.4), squeeze=False)
for panel, (name, spectra) in zip(axes[0], groups.items(), strict=True):
    spectra = spectra[(blend_ratio(spectra) >= 1.2) & np.isin(pair_types(spectra), kinds)]
    gap, likely = np.abs(spectra["z2"] - spectra["z1"]), pair_types(spectra) == "PG+ELG"
    passing = np.sum((gap > 0.1) & (np.minimum(spectra["z1"], spectra["z2"]) > 0.05))
    panel.hist(
        [gap[likely], gap[~likely]],
        np.arange(0, 1.3, 0.1),
        stacked=True,
        color=[PURPLE, BLUE],
        label=["PG+ELG", "other pairs"],
    )
    panel.axvline(0.1, color="black", linewidth=0.7)
    panel.set(xlabel="gap in redshift", title=f"{name}\n{passing} of {len(spectra)} pass both cuts")
    panel.locator_params(axis="y", integer=True)
axes[0, 0].set_ylabel("spectra with R ≥ 1.2")
figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside upper right", ncols=2)
run.figure(figure, "fig13", *data)

# %% [markdown]
# ## Figs. 14 and 15: brightness and colour against redshift
#
# The paper compares its grade 1 candidates with those of earlier searches among bright galaxies. We use the lenses that
# your grades mark as `known`, or else the grade 1 lenses on the other tiles that pass the BG cut, found or not.

# %%
ours = candidates[candidates["grade"] == 1]
if kids.grades["known"].any():
    earlier = kids.known_rows()
else:
    earlier = kids.targets("trial")
    earlier = earlier[(earlier["grade"] == 1) & selection.is_bright_galaxy(earlier)]
samples = {"our grade 1 candidates": (ours, BLUE, "o"), "lenses among BGs": (earlier, ORANGE, "x")}


def against_redshift(column, label, span):
    figure, axes = plt.subplots(
        2, 2, figsize=(7.5, 6), sharex="col", sharey="row", width_ratios=[4, 1], height_ratios=[1, 4]
    )
    (top, corner), (main, side) = axes
    for name, (rows, colour, marker) in samples.items():
        z, values = pd.Series(rows["Z_B"]), pd.Series(rows[column])
        errors = [z - rows["Z_B_MIN"], rows["Z_B_MAX"] - z]
        text = f"{name}: medians {z.median():.2f} and {values.median():.2f}"
        main.errorbar(
            z, values, xerr=np.abs(errors), fmt=marker, markersize=3.5, elinewidth=0.3, color=colour, label=text
        )
        top.hist(z, np.arange(0.005, 0.9, 0.05), histtype="step", color=colour)
        side.hist(values, np.linspace(*span, 18), histtype="step", color=colour, orientation="horizontal")
        top.axvline(z.median(), color=colour, linestyle=":")
        side.axhline(values.median(), color=colour, linestyle=":")
    corner.set_axis_off()
    top.set_ylabel("lenses")
    side.set_xlabel("lenses")
    main.set(xlabel="photometric redshift", ylabel=label)
    return figure, main


figure, axes = against_redshift("MAG_AUTO", "r magnitude", (15.5, 23))
axes.plot(
    [0.46, 0.45], [19.33, 18.66], "*", color="black", markersize=10, zorder=3, label="published medians of the two"
)
axes.legend(loc="upper left")
run.figure(figure, "fig14", kids.data)

# %%
figure, axes = against_redshift("COLOUR_GAAP_g_r", "g − r", (0, 2.2))
axes.legend(loc="lower left")
run.figure(figure, "fig15", kids.data)

# %% [markdown]
# Blue arcs lie within the aperture, and pull the colour of a faint deflector towards theirs.
#
# ## Fig. 16: what the colour cuts would lose

# %%
figure, axes = plt.subplots(figsize=(7, 5.2))
g_r = np.array([0, 2.3])
axes.fill_between(g_r, g_r / 4 - 0.02, g_r / 4 + 0.38, color=GREY, alpha=0.2, linewidth=0, label="$|c_\\perp| < 0.2$")
is_bright, is_red = selection.is_bright_galaxy(ours), selection.is_luminous_red_galaxy(ours)
for name, rows, style in (
    ("lenses among BGs", earlier, {"marker": "x", "color": ORANGE}),
    ("ours: LRG", ours[is_red], {"marker": "s", "color": VERMILION}),
    ("ours: BG but not LRG", ours[is_bright & ~is_red], {"marker": "o", "color": BLUE}),
    ("ours: neither", ours[~is_bright], {"marker": "o", "color": "black", "fillstyle": "none"}),
):
    axes.plot(
        rows["COLOUR_GAAP_g_r"],
        rows["COLOUR_GAAP_r_i"],
        linestyle="",
        markersize=4,
        label=f"{name} ({len(rows)})",
        **style,
    )
axes.set(xlabel="g − r", ylabel="r − i", xlim=g_r)
axes.legend(loc="upper left")
run.figure(figure, "fig16", kids.data)

# %% [markdown]
# ## Beside the paper
#
# A mock survey is enriched in lenses and has our assumed population, so only real tiles make this a test.

# %%
comparison = {
    "grade 1 and 2 candidates": (264, len(candidates)),
    "share with a trusted spectrum": ("50%", f"{metrics.fraction(np.asarray(trusted)):.0%}"),
    "grade 1: median r magnitude": (19.33, f"{metrics.bootstrap(np.median, ours['MAG_AUTO']):.2f}"),
    "grade 1: median photometric redshift": (0.46, f"{metrics.bootstrap(np.median, ours['Z_B']):.2f}"),
}
pd.DataFrame(comparison, index=["published", f"ours ({kids.data})"], dtype=object).T

# %%
run.finish()
