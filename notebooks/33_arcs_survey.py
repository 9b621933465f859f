# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # 33 · Arcs: searching the survey
#
# **Reproduces** Sects. 6, 9.1 and 9.2 of Grespan et al. 2024: Figs. 1, 10, 11 and 17, and Tables 4-8.
#
# **Data.** The M15 of notebook 32, fine-tuned with rotations, flips and transposes (RFT), searches the remaining tiles
# of the **simulated** survey. The truth table stands in for the inspector. Counts marked *scaled* are reweighted to
# `prevalence` and to the paper's 5,538,525 targets. With the samples present, 107 **real** candidates are matched to
# the lenses already published.

# %% tags=["parameters"]
profile = "quick"
seed = 0
survey = ""  # a folder of real KiDS DR4 tiles; empty for the mock survey
grades = ""  # a table of ID and grade, which replaces the mock survey's truth as the inspector
prevalence = 0.0001  # the share of lenses that the mock survey is reweighted to
simbad = False  # also look the confirmed candidates up in SIMBAD, which sends it their positions
output = ""  # for the ranked table: .ecsv, .fits or .csv; by default runs/PROFILE/arcs-candidates.ecsv

# %%
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from astropy.coordinates import SkyCoord
from astropy.table import Table
from IPython.display import display

from lenslib import paths
from lenslib.analysis import metrics, selection
from lenslib.analysis.inspection import THRESHOLD, is_confirmed, tally
from lenslib.analysis.matching import nearest
from lenslib.io import known_lenses
from lenslib.io.candidates import check_output, write_candidates
from lenslib.io.grades import UNGRADED
from lenslib.io.kids import DETECTION_PIXEL
from lenslib.pipeline.arc_models import ArcModels
from lenslib.pipeline.kids_field import candidate_cutouts
from lenslib.pipeline.kids_survey import KidsSurvey
from lenslib.report.diagrams import flow_chart
from lenslib.report.galleries import gallery, in_rows
from lenslib.report.run import Run
from lenslib.stamps import sky_noise
from lenslib.surveys import KIDS, KIDS_PIXEL_SCATTER, ZERO_POINT

run = Run("33_arcs_survey", profile, seed)
sizes = run.profile.arcs
ranked_file = Path(output).expanduser() if output else paths.runs(profile) / "arcs-candidates.ecsv"
check_output(ranked_file)
kids = KidsSurvey.open(sizes, seed, survey, grades, prevalence)
models = ArcModels(kids, sizes, seed)

# %% [markdown]
# ## Fig. 1: the search

# %%
targets = models.scored("search", "M15", models.best_recipe)
targets = targets[np.argsort(-targets["score"], kind="stable")]
flagged = np.asarray(targets["score"] > THRESHOLD)
found = tally(targets, flagged)
ungraded = np.sum(targets["grade"][flagged] == UNGRADED)
print(f"{len(targets):,} targets, {flagged.sum():,} flagged, {ungraded:,} of those ungraded")
print(f"recall {found.recall}; false-positive rate {found.false_rate}")


def tile_quality(tile):
    """The half-light radius of bright stars in arcsec, and the 5σ r magnitude in an aperture 2″ across."""
    rows = tile.catalogue()
    stars = rows["FLUX_RADIUS"][(rows["SG2DPHOT"] == 1) & (rows["MAG_AUTO"] < 21)]
    noise = np.median(sky_noise(next(tile.cutouts(rows[:: max(1, len(rows) // 20)])).images)[:, KIDS.bands.index("r")])
    aperture_noise = noise / KIDS_PIXEL_SCATTER * np.sqrt(np.pi) / KIDS.pixel_scale
    return np.median(stars) * DETECTION_PIXEL if len(stars) else np.nan, ZERO_POINT - 2.5 * np.log10(5 * aperture_noise)


figure, (chart, axes) = plt.subplots(2, 1, figsize=(11, 5.6), height_ratios=[1, 2])
steps = [
    ("train on the\nchallenge", f"{sizes.challenge[0]:,} cutouts"),
    ("compare four\nmodels", f"{len(models.scored('comparison', 'M15')):,} targets"),
    ("fine-tune\nM15", f"{len(models.known_lenses[0])} lenses,\n{len(models.hard_negatives('M15')):,} negatives"),
    ("search", f"{len(targets):,} targets"),
    ("inspect", f"{flagged.sum():,} flagged"),
    ("candidates", f"{found.true:,} of grade 1 or 2\n(not reweighted)"),
]
flow_chart(chart, steps)
uses = {
    "comparison": "comparing models (Table 4)",
    "trial": "comparing augmentations (Table 5)",
    "search": "the search",
}
for (role, use), marker in zip(uses.items(), "os^", strict=True):
    quality = np.transpose([tile_quality(tile) for tile in kids.tiles[role]])
    axes.plot(*quality, marker, label=f"{len(kids.tiles[role])} tiles for {use}")
axes.set(xlabel="seeing in r: half-light radius of stars (arcsec)", ylabel="depth in r (5σ, 2″ aperture)")
axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
run.figure(figure, "tiles", kids.data)

# %% [markdown]
# ## Table 6: the candidates
#
# The file holds every flagged object, best first. Copy its `id` column into a table of your own, add a `grade` to each
# as you inspect it, and pass that as `grades`.

# %%
candidates = targets[flagged]
image_of = {tile.name: str(tile.image_files[KIDS.bands.index("r")]) for tile in kids.tiles["search"]}
ranked = Table({"id": candidates["ID"], "file": np.array([image_of[name] for name in candidates["KIDS_TILE"]], str)})
ranked["score"], ranked["status"] = candidates["score"], np.full(len(ranked), "ok")
ranked["ra"], ranked["dec"] = candidates["RAJ2000"], candidates["DECJ2000"]
ranked.meta = {"profile": profile, "seed": seed, "commit": run.commit, "cutoff": THRESHOLD}
write_candidates(ranked, ranked_file)
run.outputs.append(ranked_file.absolute())

table = ranked["id", "ra", "dec", "score"][:15].to_pandas().round({"ra": 5, "dec": 5})
table["score"] = table["score"].map("{:.5f}".format)
table["grade"] = np.where(candidates["grade"][:15] == UNGRADED, "", candidates["grade"][:15].astype(str))
run.table(table, "table6", f"Table 6: the first of {len(ranked):,} flagged objects", kids.data)

# %% [markdown]
# ## Figs. 10, 11 and 17: found, missed and mistaken
#
# Compare the first two galleries. If plain rings around faint galaxies are missed while faint arcs around giants are
# found, the network has learned what a deflector looks like rather than what an arc does. Nothing in the fine-tuning
# prevents that, since few mined negatives are large red galaxies.


# %%
def stamps_of(rows, title):
    captions = [f"{row['score']:.2f}" for row in rows]
    title = title if len(rows) else f"{title}: none"
    return gallery(in_rows(kids.cutouts(rows), 8), title, stretch=60, captions=in_rows(captions, 8), survey=KIDS)


clear = np.asarray(targets["grade"] == 1)
shown = targets[flagged & clear]
shown = shown[:: max(1, len(shown) // 32)][:32]
run.figure(stamps_of(shown, "Grade 1 candidates, evenly down the ranking, with their scores"), "fig10", kids.data)

# %%
run.figure(stamps_of(targets[~flagged & clear][::-1][:16], "Grade 1 lenses that were missed"), "fig11", kids.data)

# %%
look_alikes = targets[targets["grade"] == 3][:24]
run.figure(stamps_of(look_alikes, "Grade 3: the ring galaxies and mergers with the highest scores"), "fig17", kids.data)
if "kind" in targets.colnames:
    display(pd.Series(candidates["kind"][~candidates["is_lens"]]).value_counts().rename("false positives"))

# %% [markdown]
# ## Table 8: preselection and threshold
#
# Would a stricter sample or a higher threshold have saved the inspector work, and at what loss? The last rows use no
# network at all: they take the brightest LRGs and BGs.

# %%
scale, samples = 5_538_525 / targets["weight"].sum(), selection.preselections(targets)
chosen = {
    (name, f"{level}"): rows & np.asarray(targets["score"] > level)
    for name, rows in samples.items()
    for level in (0.8, 0.9, 0.98)
}
chosen |= {(name, "none; r < 19"): samples[name] & np.asarray(targets["MAG_AUTO"] < 19) for name in ("BG", "LRG")}
rows = []
for (name, level), kept in chosen.items():
    each, weights = tally(targets, kept), targets["weight"] * scale
    counts = (weights[rows].sum() for rows in (samples[name], kept, kept & is_confirmed(targets), kept & clear))
    rates = (f"{each.precision:.2%}", f"{each.recall:.0%}")
    rows.append((name, level, *map("{:,.0f}".format, counts), *rates, f"{each.true} + {each.false}"))
rows.append(("published", "0.8", "5,538,525", "51,626", "231", "56", "0.45%", "", ""))
columns = [
    "sample",
    "threshold",
    "targets",
    "flagged",
    "lenses",
    "grade 1",
    "precision",
    "recall",
    "unscaled: true + false",
]

on_survey = bool(survey)
run.claim("flagged-survey", found.flagged, kids.data, figure="table8", on_survey=on_survey)
run.claim("precision-survey", found.precision, kids.data, figure="table8", on_survey=on_survey)
run.claim("bg-kept", metrics.fraction(samples["BG"][flagged & clear]), kids.data, figure="table8", on_survey=on_survey)
run.table(pd.DataFrame(rows, columns=columns), "table8", "Table 8, scaled to the paper's number of targets", kids.data)

# %% [markdown]
# ## Table 7: which are already known?
#
# A candidate counts as known if lenscat, a compilation of published lenses and candidates, has one within 10″. Mock
# objects lie at invented places, so their rows count chance matches. The real candidates were all published,
# though lenscat does not list every search; shifting them by 2′ shows how many would match by chance.

# %%
sky = SkyCoord(candidates["RAJ2000"], candidates["DECJ2000"], unit="deg")
lists = {f"{kids.data}, flagged": sky, f"{kids.data}, grades 1 and 2": sky[is_confirmed(candidates)]}
if (published := candidate_cutouts()) is not None:
    for name, shift in (("107 real KiDS candidates", 0), ("the same, shifted by 2′", 2 / 60)):
        lists[name] = SkyCoord(published.meta["ra"], published.meta["dec"] + shift, unit="deg")

table = pd.DataFrame({"list": list(lists), "objects": [len(each) for each in lists.values()]})
if (known := known_lenses.lenscat()) is not None:
    searches = {  # lenscat names a source by its authors or only by its arXiv number
        "any": "",
        "LinKS": "1812.03168",
        "SuGOHI": "1704.01585|1904.10465|1911.02587|2002.01611|2004.00634|2312.07333",
        "Legacy Surveys": "Huang|Storfer|Stein",
    }
    for name, cited in searches.items():
        theirs = known[pd.Series(known["ref"]).str.contains(cited).to_numpy()]
        places = SkyCoord(theirs["ra"], theirs["dec"], unit="deg")
        table[name] = [np.sum(nearest(each, places)[1] < 10) for each in lists.values()]
else:
    print("lenscat is not installed, so nothing is matched. It is in lenslib's `catalogs` extra.")
data = ["real", kids.data] if published is not None else [kids.data]
run.table(table, "table7", "Table 7: matches within 10″ in lenscat", *dict.fromkeys(data))

# %% [markdown]
# SIMBAD can reveal that a candidate is something else: one of the paper's arcs was a white dwarf.

# %%
confirmed = is_confirmed(candidates)
if simbad and confirmed.any():
    listed = known_lenses.simbad(sky[confirmed], 10)
    rows, listed["arcsec"] = nearest(SkyCoord(listed["ra"], listed["dec"], unit="deg"), sky[confirmed])
    listed["candidate"] = candidates["ID"][confirmed][rows]
    display(listed.to_pandas())

# %% [markdown]
# ## Beside the paper

# %%
run.finish()
