# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # 23 · Quasars as lenses: the search
#
# **Reproduces** Sects. 4.3 and 5 of McArthur et al. 2025: Fig. 1, Figs. 5–9 and Tables 3–4. It also **searches your
# own DESI or SDSS files**: set `input` below.
#
# **Data.** The networks are those of notebooks 21 and 22. The blind search runs on the **simulated** survey, in which
# a few lenses are planted, unless `survey` names a download of DESI DR1. With the real samples present, the last
# section measures false positives on **real** quasars, and completeness for lines **injected** into them.
#
# The `quick` networks train for seconds and miss most lenses. To search as the paper did, use `standard`.
# To find the most lenses, use `lenslib search spectra` (notebook 50): it needs no training, and reaches lines half as
# bright.

# %% tags=["parameters"]
profile = "quick"
seed = 0
survey = ""  # folder with a download of DESI DR1; empty for the simulator
input = ""  # your spectra: a file, a folder or a glob
catalog = ""  # FITS table with TARGETID and Z, for coadds that have no redrock file beside them
output = ""  # .ecsv, .fits or .csv; empty for runs/PROFILE/candidates.ecsv

# %%
import functools
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from astropy.io import fits
from astropy.table import Table, vstack
from IPython.display import display
from matplotlib.patches import Circle
from scipy.ndimage import gaussian_filter, gaussian_filter1d

from lenslib import __version__, paths
from lenslib.analysis import metrics, vetting
from lenslib.cache import cached_table
from lenslib.containers import Spectra
from lenslib.io.candidates import check_output, write_candidates
from lenslib.io.desi import write_coadd
from lenslib.io.discovery import find_files
from lenslib.io.samples import sample_files
from lenslib.pipeline import quasar_search
from lenslib.pipeline.quasar_networks import Networks
from lenslib.pipeline.quasar_survey import open_survey
from lenslib.pipeline.real_spectra import real_quasars, sample_spectra_files
from lenslib.pipeline.two_phase import PHASES, Split
from lenslib.report.diagrams import flow_chart, plot_estimates
from lenslib.report.run import Run
from lenslib.report.sheets import candidate_sheets
from lenslib.report.style import BLUE, GREY, OII_LABEL, ORANGE
from lenslib.simulate.mock_lenses import inject_lines
from lenslib.simulate.populations import einstein_radius
from lenslib.simulate.spectrograph import simulate_quasars
from lenslib.surveys import DESI_FIBRE_DIAMETER, DESI_RED_BAND

run = Run("23_spectra_search", profile, seed)
sizes = run.profile.spectra
split = Split(open_survey(survey, quasars=sizes.quasars, elgs=sizes.elgs, seed=seed), seed)
networks = Networks(split, sizes)
data = split.survey.data

# %% [markdown]
# ## Searching files
#
# Every spectrum goes through the steps of the paper's Fig. 1:
#
# 1. The classifier scores it, and the score must reach the threshold of notebook 21.
# 2. The redshift network guesses the source's redshift, and the [O II] fit refines it. The S/N must be at least 3.
# 3. The source must lie at least 0.1 behind the quasar.
# 4. In place of the authors' inspection, a rule grades what is left. **A**: S/N of 6 or more, a good, narrow fit,
#    and either nothing suspect at that wavelength or Hβ and [O III] in support. **C**: on one of the quasar's own
#    lines. **B**: the rest. These grades are a program's, not an astronomer's: look at the sheets.
#
# With no `input`, we search the real samples, or else a small simulated coadd.

# %%
files, catalogs = sample_spectra_files()
destination = paths.runs(profile) / "example-candidates.ecsv"
if input:
    files, catalogs = find_files(str(input)), []
    destination = paths.runs(profile) / "candidates.ecsv"
elif not files:
    example = inject_lines(simulate_quasars(12, run.rng("example")), 60, run.rng("example lines"))
    files, catalogs = [paths.runs(profile) / "coadd-example.fits"], [paths.runs(profile) / "redshifts-example.fits"]
    paths.runs(profile).mkdir(parents=True, exist_ok=True)
    write_coadd(example, files[0])
    Table({"TARGETID": np.arange(1, 13), "Z": example.meta["z"]}).write(catalogs[0], overwrite=True)
if catalog:
    catalogs = find_files(str(catalog))
if output:
    destination = Path(output).expanduser().absolute()
check_output(destination)

# %% [markdown]
# A file that cannot be read costs only its own row, which names the cause.

# %%
found = quasar_search.search_files([file for file in files if file != destination], networks, catalogs)
found.meta = {"lenslib": __version__, "model": "McArthur et al. 2025", "profile": profile, "seed": seed}
found.meta |= {"commit": run.commit, "trained": f"on {data} quasars", "cutoff": networks.threshold}
write_candidates(found, destination)
run.outputs.append(destination)

scored = found[found["status"] == "ok"]
report = [f"{row['file']}: {row['status']}" for row in found if row["status"].startswith("error")]
report += [f"{len(scored)} of {len(found)} rows scored, {scored['candidate'].sum()} candidates, in {destination}"]
if unknown := np.isnan(scored["z_lens"]).sum():
    report += [f"{unknown} have no quasar redshift, so they cannot pass the gap cut; `catalog` supplies redshifts."]
print("\n".join(report), file=sys.stderr if input else sys.stdout)
found.to_pandas()["status"].value_counts()

# %%
shown = ["id", "score", "z_lens", "z_source", "snr", "cut", "suspect", "grade"]
scored[shown][:10].to_pandas().round(3)

# %% [markdown]
# The best few, candidates first. These sheets stay in this notebook and are not saved among the figures.

# %%
best = scored[np.argsort(~scored["candidate"], kind="stable")[:4]]
candidate_sheets(quasar_search.spectra_of_rows(best), best, "The best of the files searched", companions=True)
plt.show()

# %% [markdown]
# ## Sect. 4.3: the blind search, and Fig. 1
#
# Each quasar of the survey is scored by the phase that never saw it. Many planted lenses fall at the third step: as in
# the paper's mocks, a source may lie at any distance behind its quasar, and most quasars leave little room.

# %%
blind = cached_table(quasar_search.blind_search, networks)
for name in ("cut", "suspect", "grade"):
    blind[name] = np.ma.filled(blind[name], "")
for phase in PHASES:
    assert split.may_score(phase, blind["id"][blind["phase"] == phase]).all()
planted = np.asarray(blind["planted"])
flagged = np.asarray(blind["score"] >= networks.threshold)
steps = {
    "quasars": (np.ones(len(blind), bool), "812,118"),
    f"classifier\nscore ≥ {networks.threshold:g}": (flagged, "494"),
    "redshift network,\n[O II] fit: S/N ≥ 3": (flagged & (blind["snr"] >= vetting.MIN_SNR), "not given"),
    "source at least\n0.1 behind": (blind["candidate"], "not given"),
    "grade A or B": (np.isin(blind["grade"], ["A", "B"]), "11"),
    "grade A": (blind["grade"] == "A", "7"),
}

figure, axes = plt.subplots(figsize=(11.5, 1.9))
planted_line = "{:,} planted lenses\n" if planted.any() else ""
counts = [
    f"{rows.sum():,}\n{planted_line.format(planted[rows].sum())}published: {theirs}" for rows, theirs in steps.values()
]
flow_chart(axes, list(zip(steps, counts, strict=True)))
run.figure(figure, "fig1", data)
run.claim("flagged", metrics.fraction(flagged[~planted]), data, figure="fig1", on_survey=data == "real")

# %% [markdown]
# ## Tables 3 and 4: the candidates
#
# Our best A and B candidates above the 11 published ones. The published S/N is the authors' per-pixel kind.

# %%
published = pd.read_csv(paths.home() / "data" / "mcarthur2025_candidates.csv", dtype={"targetid": str})
ours = vstack([blind[blind["grade"] == grade][:count] for grade, count in (("A", 7), ("B", 4))]).to_pandas()
ours["name"] = ours["id"]
ours["origin"] = np.where(ours["planted"], "ours: planted lens", "ours: false positive" if planted.any() else "ours")
published["origin"] = np.where(published["targetid"].isin(blind["id"][blind["candidate"]]), "also ours", "published")
columns = ["origin", "name", "grade", "z_lens", "score", "z_network", "z_source", "chi2", "snr"]
table = pd.concat([ours[columns], published[columns]], ignore_index=True).round(4).round({"chi2": 2, "snr": 1})
run.table(
    table, "table3", f"Tables 3 and 4: candidates among {data} quasars, graded by rule, and the published ones", data
)

# %% [markdown]
# ## Figs. 5, 6, 8 and 9: candidate sheets
#
# On the left the whole spectrum, with the quasar's own lines shaded and the source's [O II] marked. Then the doublet
# with its fit and 1σ band. Beyond z = 0.96 [O III] leaves the spectrum and the doublet is all there is, as in Fig. 5;
# the two best A and the two best B candidates are shown.


# %%
def spectra_of(rows):
    """The spectra behind rows of the blind search, in their order."""
    block = functools.lru_cache(1)(functools.partial(quasar_search.blind_block, networks))
    parts = [block(row["block"])[row["row"]] for row in rows]
    return Spectra.concatenate(parts) if parts else block(0)[:0]


candidates = blind[blind["candidate"]]
alone = candidates[np.isnan(candidates["companion_snr"])]
rows = vstack([alone[alone["grade"] == grade][:2] for grade in "AB"])
run.figure(candidate_sheets(spectra_of(rows), rows, "Candidates that show [O II] alone"), "fig5", data)

# %% [markdown]
# A nearer source also shows Hβ and [O III], which settles what the line is (Fig. 6).

# %%
supported = candidates[np.isfinite(candidates["companion_snr"])]
rows = supported[np.argsort(-supported["companion_snr"])[:3]]
title = "Candidates whose Hβ and [O III] fall within the spectrum"
run.figure(candidate_sheets(spectra_of(rows), rows, title, companions=True), "fig6", data)

# %% [markdown]
# ## Fig. 7: why pictures do not help
#
# The paper shows Legacy Surveys stamps of its candidates. Ours are **models**, not pictures: an isothermal lens
# of 200 km/s at the two redshifts of each of its seven grade A candidates, with
#
# $$\theta_\mathrm{E} = 4\pi \left(\frac{\sigma}{c}\right)^2 \frac{D_\mathrm{ls}}{D_\mathrm{s}},$$
#
# and a source that adds a fifth to the quasar's light. From space the ring shows; from the ground it is lost in the
# quasar, and falls inside the fibre. The last row, if the samples are present, is real unlensed quasars.


# %%
def model_stamp(radius, seeing, binning, rng):
    """6 arcsec a side, drawn at 0.05 arcsec a pixel and then binned."""
    y, x = (np.mgrid[:120, :120] - 59.5) * 0.05
    bend = 1 - radius / np.hypot(x, y)
    light = np.exp(-np.hypot(x * bend - radius / 2, y * bend) / 0.08)
    light *= 0.2 / light.sum()
    light[59:61, 59:61] += 0.25
    stamp = gaussian_filter(light, seeing / 2.355 / 0.05).reshape(120 // binning, binning, -1, binning).sum((1, 3))
    return stamp + rng.normal(0, 5e-6 * binning**2, stamp.shape)


def show_stamp(axes, stamp, title, side=6.0):
    axes.imshow(np.arcsinh(stamp / stamp.max() * 300), cmap="gray", extent=np.array([-1, 1, -1, 1]) * side / 2)
    axes.add_patch(Circle((0, 0), DESI_FIBRE_DIAMETER / 2, fill=False, color=ORANGE))
    axes.set_title(title, size=8.5)


pairs = published[["z_lens", "z_source"]].to_numpy()[:7]
real_images = [file for file in sample_files("hsc_quasars") if "cutout-HSC-R" in file.name][-7:]
figure, axes = plt.subplots(
    2 + bool(real_images), 7, figsize=(12.5, 4.2 + 1.8 * bool(real_images)), sharex=True, sharey=True
)
rng = run.rng("stamps")
for column, (z_lens, z_source) in enumerate(pairs):
    radius = einstein_radius(200, z_lens, z_source)
    show_stamp(
        axes[0, column], model_stamp(radius, 0.1, 1, rng), f"z = {z_lens:.2f}, {z_source:.2f}\nθ$_E$ = {radius:.2f}″"
    )
    show_stamp(axes[1, column], model_stamp(radius, 1.1, 5, rng), "")
for column, file in enumerate(real_images):
    image = fits.getdata(file, 1)
    top, left = np.array(np.unravel_index(image[41:61, 41:61].argmax(), (20, 20))) + 41 - 17
    show_stamp(axes[2, column], image[top : top + 35, left : left + 35], "", side=35 * 0.168)
for panel, name in zip(axes[:, 0], ("model, from space", "model, 1.1″ seeing", "real, HSC r band"), strict=False):
    panel.set_ylabel(name)
figure.supxlabel("offset (arcsec); arcsinh stretch; the circle is DESI's 1.5″ fibre")
run.figure(figure, "fig7", "simulated", *(["real"] if real_images else []))

# %% [markdown]
# ## Sect. 5: what the false positives are
#
# The paper blames the quasar's own lines, sky lines (a pair of which mimics [O II] at z = 1.49), and the joins of the
# spectrograph's arms. We name what lies at each false positive's fitted wavelength, and compare with chance, a
# redshift drawn evenly from 0.7 to 1.63 behind a random quasar. On the real
# survey every flagged object counts as false, since nearly all are.
#
# The paper expects masking sky lines to help the fit. The right panel repeats the fit without those pixels, on the
# false positives and on the test lenses that the classifier flags.

# %%
false = blind[flagged & ~planted & np.isfinite(blind["z_source"])][:2000]
false.sort("block")
rng = run.rng("chance")
z_lens = rng.choice(blind["z_lens"], 20_000)
chance = vetting.suspect(rng.uniform(0.7, 1.63, 20_000), z_lens)

test = networks.test_lenses()
false_spectra = spectra_of(false)
outcomes = {}
for name, ignore in (("all pixels", None), ("sky lines masked", vetting.sky_line_pixels())):
    again, lenses = (
        quasar_search.search_spectra(spectra, networks, ignore=ignore) for spectra in (false_spectra, test)
    )
    passed = np.asarray(lenses["score"] >= networks.threshold)
    right = lenses["candidate"] & (np.abs(lenses["z_source"] - test.meta["source_z"]) < 0.001)
    outcomes[name] = [
        metrics.fraction(again["candidate"]),
        metrics.fraction(again["grade"] == "A"),
        metrics.grouped_fraction(right[passed], test.meta["source_id"][passed]),
    ]

# %%
figure, (where, causes, masking) = plt.subplots(1, 3, figsize=(13, 4), width_ratios=[1.5, 1, 1.1])
by_suspect = [false["z_source"][false["suspect"] == name] for name in vetting.SUSPECTS]
where.hist(by_suspect, np.arange(0.2, 1.66, 0.02), stacked=True, label=vetting.SUSPECTS)
where.axvline(1.49, color=GREY, linestyle=":", label="z = 1.49")
where.set(xlabel="fitted source redshift", ylabel="false positives", title=f"{len(false)} flagged non-lenses")
where.legend(loc="upper left")

places = np.arange(len(vetting.SUSPECTS))
shares = [metrics.fraction(false["suspect"] == name) for name in vetting.SUSPECTS]
plot_estimates(causes, places, shares, linestyle="", label="false positives")
causes.plot(places, [np.mean(chance == name) for name in vetting.SUSPECTS], "x", color=GREY, label="chance")
causes.set(ylabel="share", ylim=(0, 1), title="what lies at the fitted line")
causes.set_xticks(places, vetting.SUSPECTS)
causes.legend()

for shift, (name, colour) in zip((-0.08, 0.08), zip(outcomes, (BLUE, ORANGE), strict=True), strict=True):
    plot_estimates(masking, np.arange(3) + shift, outcomes[name], linestyle="", color=colour, label=name)
masking.set_xticks(
    range(3), ["false positives\nthat pass the cuts", "false positives\ngraded A", "lenses kept,\nz within 0.001"]
)
masking.set(ylabel="share of the flagged", xlim=(-0.5, 2.5), ylim=(0, 1), title="masking sky lines in the fit")
masking.legend(loc="upper center")
run.figure(figure, "failures", data)

# %% [markdown]
# ## On real quasars
#
# Real lenses are so rare that any of these quasars that is flagged is a false positive. Each counts once, whatever
# its number of spectra. The sets are unlike the training data in their own ways: the commissioning spectra are
# smoothed, the SDSS and BOSS ones have half DESI's resolution, the bright ones are nearby quasars with strong narrow
# lines, and beyond z = 1.8 there is a Lyman-α forest. Only the commissioning set helped to calibrate the simulator.

# %%
real = real_quasars()
if real is None:
    print("The real samples are absent, so this section is skipped. Get them with `lenslib fetch spectra`.")
else:
    plain = quasar_search.search_spectra(real, networks)
    sets = np.where(real.meta["z"] > 1.8, "any survey, z > 1.8", real.meta["set"])
    groups = {name: sets == name for name in dict.fromkeys(sets)} | {"all": np.ones(len(real), bool)}
    rows = []
    for name, members in groups.items():
        counts = plain["score"][members] >= networks.threshold, plain["candidate"][members]
        cells = ["{}: {:.1%} ({:.1%} to {:.1%})".format(hits.sum(), *metrics.fraction(hits)) for hits in counts]
        rows.append((name, members.sum(), *cells, np.sum(plain["grade"][members] == "A")))
    table = pd.DataFrame(rows, columns=["set", "quasars", "above the threshold", "after both cuts", "graded A"])
    display(run.table(table, "real-false-positives", "False positives among real quasars", "real"))

# %% [markdown]
# Now lines are injected into the same spectra, as they are, blurred to each set's resolution. A lens counts as found
# if it becomes a candidate with its redshift right to 0.005. Intervals resample the quasars. The right panel gives
# the AUC of the score between spectra with and without a line, beside that of the median flux, which shows that
# brightness alone tells nothing here.

# %%
if real is not None:
    fluxes, parts = [10, 20, 40, 80, 160, 320], []
    roomy = real.meta["z"] < 1.5
    hosts, rng = real[roomy], run.rng("injections")
    for flux in np.repeat(fluxes, sizes.injections):
        mocks = inject_lines(hosts, flux, rng)
        for row in np.flatnonzero(hosts.meta["blur"]):
            lines = gaussian_filter1d(mocks.flux[row] - hosts.flux[row], hosts.meta["blur"][row])
            mocks.flux[row] = hosts.flux[row] + lines * (hosts.ivar[row] > 0)
        part = quasar_search.search_spectra(mocks, networks)
        part["found"] = part["candidate"] & (np.abs(part["z_source"] - mocks.meta["source_z"]) < 0.005)
        part["flux"], part["set"], part["bare_score"] = flux, hosts.meta["set"], plain["score"][roomy]
        part["brightness"], part["bare_brightness"] = (
            np.median(s.flux[:, DESI_RED_BAND], axis=1) for s in (mocks, hosts)
        )
        parts.append(part)
    injected = vstack(parts).to_pandas()


def paired_auc(rows, column):
    def auc(with_line, without):
        return metrics.auroc(np.arange(2 * len(without)) < len(without), np.r_[with_line, without])

    return metrics.bootstrap(auc, rows[column], rows[f"bare_{column}"], groups=rows["id"], draws=200)


# %%
if real is not None:
    figure, (complete, area) = plt.subplots(1, 2, figsize=(11, 4), sharex=True)
    rows = []
    for shift, (name, members) in enumerate(injected.groupby("set", sort=False)):
        points = [metrics.grouped_fraction(part["found"], part["id"]) for _, part in members.groupby("flux")]
        label = f"{name}: {members['id'].nunique()} quasars, median flux {members['bare_brightness'].median():.1f}"
        plot_estimates(complete, np.array(fluxes) * 1.03 ** (shift - 1.5), points, label=label)
        rows.append((name, members["id"].nunique(), *("{:.2f} ({:.2f}–{:.2f})".format(*point) for point in points)))
    for column, name, colour in (("score", "classifier", "black"), ("brightness", "median flux alone", GREY)):
        points = [paired_auc(part, column) for _, part in injected.groupby("flux")]
        plot_estimates(area, fluxes, points, color=colour, label=name)
    complete.set(xscale="log", xlabel=OII_LABEL, ylabel="completeness of the whole search")
    complete.set_xticks(fluxes, fluxes)
    complete.minorticks_off()
    complete.legend(loc="lower left", bbox_to_anchor=(0, 1))
    area.set(xlabel=OII_LABEL, ylabel="AUC, all sets together")
    area.legend()
    run.figure(figure, "real-completeness", "injected")
    table = pd.DataFrame(rows, columns=["set", "quasars", *(f"flux {flux}" for flux in fluxes)])
    run.table(table, "real-completeness-table", "Completeness for [O II] injected into real quasars", "injected")

# %% [markdown]
# ## Beside the paper
#
# The flagged fraction leaves out the planted lenses. Only DESI DR1 itself can test it.

# %%
run.finish()
