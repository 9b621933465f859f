# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # 30 · Galaxy-galaxy lenses: two simulated skies, and the sample
#
# **Reproduces** Sects. 2 and 3 of Grespan et al. 2024, *TEGLIE: Transformer encoders as strong gravitational lens
# finders in KiDS*.
#
# A massive galaxy bends the light of a galaxy behind it into *arcs*. The paper's networks learned to find them on the
# simulations of the Bologna lens challenge, and then met the real Kilo-Degree Survey (KiDS), where they flagged a
# thousand objects for each lens. The paper is about that gap.
#
# **Data.** Neither the challenge nor KiDS comes with lenslib, so both are **simulated**, in ugri at 101 × 101 pixels.
# With the samples present (`lenslib fetch arcs`), the simulator is set beside **real** KiDS pixels. With `survey`,
# notebooks 30 to 34 search real tiles.

# %% tags=["parameters"]
profile = "quick"
seed = 0
survey = ""  # a folder of real KiDS DR4 tiles; empty for the mock survey
grades = ""  # a table of ID and grade, which replaces the mock survey's truth as the inspector
prevalence = 0.0001  # the share of lenses that the mock survey is reweighted to

# %%
import time

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import cross_val_predict

from lenslib.analysis import metrics, selection
from lenslib.containers import Cutouts
from lenslib.io.kids_samples import bologna_examples, native_cutout
from lenslib.photometry import find_sources, photometry
from lenslib.pipeline.challenge import Challenge, load_set
from lenslib.pipeline.kids_field import FIELD_SEEING, field_cutouts
from lenslib.pipeline.kids_survey import KidsSurvey
from lenslib.report.galleries import gallery, show_stamp
from lenslib.report.run import Run
from lenslib.report.style import BLUE, GREY, ORANGE
from lenslib.simulate.field_objects import KINDS
from lenslib.simulate.imaging import conditions_of
from lenslib.simulate.kids import MASSIVE, simulate_survey, tile_conditions
from lenslib.simulate.reference import LensScene, Lenstronomy
from lenslib.stamps import sky_noise
from lenslib.surveys import KIDS

run = Run("30_arcs_selection", profile, seed)
sizes = run.profile.arcs
kids = KidsSurvey.open(sizes, seed, survey, grades, prevalence)

# %% [markdown]
# ## Drawing a lens
#
# Each pixel's ray is followed back through the lens to see what part of the source it meets. The plain way does that
# nine times a pixel, for each band. But rays do not depend on the band, and most miss the source. We trace them once,
# and finely only where they land on it. Both ways draw the same lenses below, with lenstronomy's deflections.

# %%
rng = run.rng("rays")
conditions = tile_conditions(rng)
scenes, plain = [LensScene.draw(rng) for _ in range(12)], Lenstronomy(conditions)
drawn, rates = {}, {}
for name, draw, repeats in (("lenstronomy", plain.image, 1), ("lenslib", lambda scene: scene.image(conditions), 8)):
    draw(scenes[0])  # the first call compiles
    start = time.perf_counter()
    drawn[name] = np.array([draw(scene) for scene in scenes * repeats])[: len(scenes)]
    rates[name] = repeats * len(scenes) / (time.perf_counter() - start)
    print(f"{name}: {rates[name]:.0f} four-band lenses/s")

flux_error = np.abs(drawn["lenslib"].sum(axis=(1, 2)) / drawn["lenstronomy"].sum(axis=(1, 2)) - 1).max()
in_noise = (drawn["lenslib"] - drawn["lenstronomy"]) / conditions.noise
assert flux_error < 0.01 and np.abs(in_noise).max() < 0.5
print(f"{rates['lenslib'] / rates['lenstronomy']:.0f} times as fast")
print(f"largest differences: {flux_error:.2%} in flux, and {np.abs(in_noise).max():.2f} of the sky's noise in a pixel")

# %%
worst, *_, band = np.unravel_index(np.abs(in_noise).argmax(), in_noise.shape)
figure, axes = plt.subplots(1, 3, figsize=(10, 3.2), subplot_kw={"xticks": [], "yticks": []})
for panel, (name, images) in zip(axes, drawn.items(), strict=False):
    show_stamp(panel, images[worst], KIDS.bands, 60)
    panel.set_title(name)
picture = axes[2].imshow(in_noise[worst, ..., band], cmap="RdBu_r", vmin=-0.5, vmax=0.5)
axes[2].set_title(f"difference in {KIDS.bands[band]}")
figure.colorbar(picture, ax=axes[2], label="share of the sky's noise")
figure.supxlabel(f"the worst of {len(scenes)} lenses; each panel is 20″ across", size=8)
run.figure(figure, "ray-tracing", "simulated")

# %% [markdown]
# ## The challenge
#
# Half of the challenge's cutouts are lenses, with wide, smooth arcs. The others are smooth galaxies with few
# neighbours, and the seeing hardly varies. As in the original, 15% of the training set is painted onto real galaxies
# when we have them.

# %%
challenge = load_set(Challenge(sizes.challenge, seed).folder("training"))[:400]
is_lens, painted = np.asarray(challenge.meta["is_lens"]), np.asarray(challenge.meta["painted"])
rows = {"lenses": challenge.images[is_lens & ~painted][:9], "others": challenge.images[~is_lens & ~painted][:9]}
if painted.any():
    rows["arcs on\nreal galaxies"] = challenge.images[is_lens & painted][:9]
if (bologna := bologna_examples()) is not None:
    rows["Bologna's own\nlenses"] = bologna.images[bologna.meta["is_lens"]]
    rows["Bologna's own\nothers"] = bologna.images[~bologna.meta["is_lens"]]
figure = gallery(rows, "The challenge-like domain", stretch=50, survey=KIDS)
run.figure(figure, "challenge", "simulated", *(["injected"] if painted.any() else []))

# %% [markdown]
# ## The survey
#
# Real lenses are massive red galaxies whose arcs are mostly 1″ to 2″ out and half hidden in their light. And the other
# objects are not smooth. Most are faint; the gallery shows bright ones, since those get mistaken for lenses. One in a
# hundred is a galaxy like the deflectors with no arcs, so that being large and red is not enough. Seeing and depth vary
# by tile as in 108 real DR4 tiles. The shares of the kinds are our assumptions. An inspector would give a lens *grade*
# 1 if it is clear, and 2 if it is only possible.

# %%
rng = run.rng("kinds")
lenses = Cutouts.concatenate([simulate_survey(np.ones(8, bool), rng) for _ in range(5)])
others = Cutouts.concatenate([simulate_survey(np.zeros(32, bool), rng, magnitudes=(17.5, 20.5)) for _ in range(22)])
rows = {f"lens, grade {grade}": lenses.images[lenses.meta["grade"] == grade][:9] for grade in (1, 2)}
rows |= {kind: others.images[others.meta["kind"] == kind][:9] for kind in (MASSIVE, *KINDS)}
run.figure(gallery(rows, "The survey-like domain", stretch=60, survey=KIDS), "survey", "simulated")

# %% [markdown]
# ## Beside real pixels
#
# The samples hold one real KiDS field. Its pixels are 0.34″, so we resample it to 0.2″ and add the fine noise that
# is missing. The simulated objects get its seeing and depth. Below, real and simulated objects of equal brightness are
# shuffled: can you tell which is which?

# %%
real = field_cutouts("calibration", 23)
if real is not None:
    rng = run.rng("field")
    like_field = conditions_of(
        KIDS, np.array([FIELD_SEEING]), np.median(sky_noise(real.images), axis=0)[None], rng, 0.1
    )
    mock = Cutouts.concatenate([simulate_survey(np.zeros(32, bool), rng, like_field) for _ in range(len(real) // 16)])
    mock.meta.update(photometry(mock.images, KIDS.bands, KIDS.pixel_scale))
    mock = mock[(mock.meta["r"] > 17) & (mock.meta["r"] < 23)]

    rows, answers = {}, []
    for faintest in (19, 20, 21, 22):
        pools = [rng.permutation(np.flatnonzero(abs(each.meta["r"] - faintest + 0.6) < 0.6)) for each in (real, mock)]
        is_real = rng.random(10) < 0.5
        picks = [(real if truly else mock).images[pools[not truly][place]] for place, truly in enumerate(is_real)]
        rows[f"r about {faintest - 0.6}"] = picks
        answers.append("".join(np.where(is_real, "R", "S")))
    note = f"Real and Simulated, by row: {' / '.join(answers)}\nLupton i, r, g colours"
    run.figure(
        gallery(rows, "Which are real?", stretch=50, survey=KIDS, note=note), "which-is-real", "real", "simulated"
    )
else:
    print("The real field is absent, so this section is skipped. Get it with `lenslib fetch arcs`.")

# %% [markdown]
# The same measurements on both, and a random forest that tries to tell them apart from those numbers: an AUROC of 0.5
# would mean that it cannot, and 1 that it always can. The last panel compares the grain of the noise with the one
# real cutout that has the coadds' own pixels.


# %%
def correlation(image):
    """Of the r band's sky between pixels 1 to 4 apart."""
    sky = np.where(np.abs(image) < 4 * sky_noise(image[None]), image, np.nan)
    sky -= np.nanmedian(sky)
    return [np.nanmean(sky[:, lag:] * sky[:, :-lag]) / np.nanvar(sky) for lag in range(1, 5)]


if real is not None:
    labels = {"r": "r magnitude", "radius": "half-light radius (arcsec)", "u_g": "u − g", "g_r": "g − r"}
    labels |= {"r_i": "r − i", "neighbours": "sources in the cutout"}
    for cutouts in (real, mock):
        cutouts.meta["neighbours"] = [len(find_sources(image[..., 2], 4, spacing=11)) for image in cutouts.images]
    figure, axes = plt.subplots(2, 4, figsize=(11, 5.2))
    for panel, (name, label) in zip(axes.flat, labels.items(), strict=False):
        bins = (
            np.arange(0.5, 10)
            if name == "neighbours"
            else np.linspace(*np.percentile(real.meta[name], [0.5, 99.5]), 16)
        )
        values, names = [real.meta[name], mock.meta[name]], ["real", "simulated"]
        panel.hist(values, bins, density=True, histtype="step", color=[ORANGE, BLUE], label=names)
        panel.set(xlabel=label, yticks=[])
    axes[0, 0].legend(loc="upper left")
    for cutouts, colour in ((mock[: len(real)], BLUE), (real, ORANGE)):
        bright = cutouts.meta[cutouts.meta["r"] < 22]
        axes[1, 2].plot(bright["g_r"], bright["r_i"], ".", markersize=3, color=colour)
    axes[1, 2].set(xlabel="g − r", ylabel="r − i", xlim=(0, 2.2), ylim=(-0.2, 1.7))
    if (native := native_cutout()) is not None:
        axes[1, 3].plot(range(1, 5), correlation(native[..., 1]), "o-", color=ORANGE)
    axes[1, 3].plot(
        range(1, 5), np.median([correlation(each[..., 2]) for each in mock.images[:40]], 0), "s--", color=BLUE
    )
    axes[1, 3].axhline(0, color=GREY, linewidth=0.6)
    axes[1, 3].set(xlabel="pixels apart", ylabel="correlation of the noise")

    features = pd.concat([each.meta[list(labels)].to_pandas() for each in (real, mock)])
    is_real = np.arange(len(features)) < len(real)
    forest = RandomForestClassifier(50, min_samples_leaf=5, random_state=seed)
    votes = cross_val_predict(forest, features, is_real, cv=4, method="predict_proba")[:, 1]
    area = metrics.bootstrap(metrics.auroc, is_real, votes, draws=200)
    figure.suptitle(f"{len(real)} real objects; the forest's AUROC is {area:.2f}")
    run.figure(figure, "calibration", "real", "simulated")

# %% [markdown]
# ## Sect. 3.2: the sample
#
# A mock tile is written in the files and columns of DR4, so the code below is the code that reads real ones. Earlier
# searches looked only at bright galaxies (BG: r ≤ 21 and not star-like), or at the luminous red galaxies (LRG) among
# them, with $r \le 20$ and
#
# $$|c_\perp| < 0.2, \qquad r < 14 + c_\parallel / 0.3,$$
#
# where $c_\parallel = 0.7\,(g - r) + 1.2\,(r - i - 0.18)$ and $c_\perp = (r - i) - (g - r)/4 - 0.18$. TEGLIE takes
# everything with a photometric redshift below 0.8. A mock tile holds few objects that fail that cut, since drawing them
# would be wasted, so compare the last rows: the shares of BGs and LRGs among the targets.

# %%
counts = []
for tile in kids.tiles["search"]:
    catalogue = kids.annotated(tile.catalogue())
    kept = {"in the catalogue": np.ones(len(catalogue), bool)}
    for name, passes in selection.target_cuts(catalogue).items():
        kept[name] = passes & list(kept.values())[-1]
    target = selection.is_target(catalogue)
    kept |= {f"of those, {name}": target & rows for name, rows in list(selection.preselections(catalogue).items())[1:]}
    is_lens = np.isin(catalogue["grade"], (1, 2))
    counts.append(
        pd.DataFrame({name: [np.sum(rows & ~is_lens), np.sum(rows & is_lens)] for name, rows in kept.items()})
    )
table = sum(counts).T.set_axis(["others", "lenses"], axis=1)
table["others, per target"] = (table["others"] / table["others"].iloc[-3]).map("{:.3f}".format)
table["published"] = ["21,950,980", "", "", "", "", "5,538,525", "about 0.15 per target", "about 0.005 per target"]
title = f"Objects left after each cut, on {len(counts)} tiles"
run.table(table.reset_index(names="cut"), "selection", title, kids.data)

# %% [markdown]
# At the real rarity, a survey this small would hold two or three lenses, so the mock one is *enriched*. Every count and
# precision in the next notebooks weights the lenses down to `prevalence`, one target in 10,000 unless you set it. That
# is an assumption: the paper confirmed one in 24,000, and missed some.
#
# ## Beside the paper
#
# The published shares of BGs and LRGs combine the paper's count of targets with the counts it quotes for all of DR4.

# %%
shares = table["others, per target"].iloc[-2:]
pd.DataFrame(
    {
        "published": ["5,538,525", "about 0.15", "about 0.005", "1 in 24,000 confirmed"],
        f"ours ({kids.data})": [f"{table.iloc[-3, :2].sum():,}", *shares, f"1 in {1 / prevalence:,.0f} assumed"],
    },
    index=["targets searched", "share that are BGs", "share that are LRGs", "lenses among them"],
)

# %%
run.finish()
