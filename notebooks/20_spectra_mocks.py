# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # 20 · Quasars as lenses: the data and the mocks
#
# **Reproduces** Sect. 2 and Eq. 1 of McArthur et al. 2025, *Quasars acting as Strong Lenses Found in DESI DR1*.
#
# A quasar's host galaxy can bend the light of a star-forming galaxy far behind it. From the ground the two are one
# dot, but both shine down the same 1.5″ fibre, so the quasar's spectrum carries a second set of lines at a higher
# redshift. The strongest is the [O II] doublet. Such lenses are too rare to train on, so the paper makes mock ones.
#
# **Data.** The paper uses 812,118 real DESI quasars. Unless `survey` names a download of DESI DR1, the quasars and
# galaxies here are **simulated**, and fewer. Where the real samples are present (`lenslib fetch spectra`), the
# simulator is shown beside them.

# %% tags=["parameters"]
profile = "quick"
seed = 0
survey = ""  # folder with a download of DESI DR1; empty for the simulator

# %%
import time

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from astropy.table import Table
from scipy.ndimage import gaussian_filter1d, median_filter
from scipy.spatial.distance import cdist

from lenslib.cache import cached_table
from lenslib.containers import Spectra
from lenslib.io.desi_catalogs import sample_cuts
from lenslib.lines import OII, OII_CENTRE
from lenslib.pipeline.quasar_survey import cut_counts, open_survey
from lenslib.pipeline.real_spectra import real_quasars
from lenslib.pipeline.two_phase import PHASES, Split
from lenslib.report.run import Run
from lenslib.report.sheets import plot_spectrum, shade_quasar_lines
from lenslib.report.style import BLUE, FLUX_LABEL, GREEN, GREY, OII_LABEL, ORANGE, VERMILION, WAVE_LABEL
from lenslib.simulate.mock_lenses import MAGNIFICATION_LIMITS, draw_magnification, make_lenses
from lenslib.simulate.spectrograph import simulate_quasars
from lenslib.surveys import DESI_RED_BAND, DESI_WAVE

run = Run("20_spectra_mocks", profile, seed)
sizes = run.profile.spectra
parent = open_survey(survey, quasars=sizes.quasars, elgs=sizes.elgs, seed=seed)
split = Split(parent, seed)

# %% [markdown]
# ## Sect. 2: the samples
#
# The quasars are the primary main-survey, dark-time spectra with a trusted redshift between 0.03 and 1.8; beyond
# that the Lyman-α forest enters the spectrum. The emission-line galaxies (ELGs) pass the same cuts, and must have
# an [O II] λ3726 flux above 2 × 10⁻¹⁷ erg s⁻¹ cm⁻² in FastSpecFit, whose noiseless models stand for their spectra.
#
# The simulator draws only objects that pass. To see the cuts work without a survey, here is a made-up catalogue in
# DESI's columns, in which each row after the first has one fault.

# %%
good = {"SURVEY": "main", "PROGRAM": "dark", "OBJTYPE": "TGT", "ZCAT_PRIMARY": True, "ZWARN": 0}
good |= {"SPECTYPE": "QSO", "Z": 1.1}
faults = {"PROGRAM": "bright", "OBJTYPE": "SKY", "ZCAT_PRIMARY": False, "ZWARN": 4, "SPECTYPE": "STAR", "Z": 2.3}
example = Table([good, *(good | {name: value} for name, value in faults.items())])
survivors = {cut: int(rows.sum()) for cut, rows in sample_cuts(example, "QSO").items()}
assert list(survivors.values()) == [6, 5, 4, 3, 2, 1]

counts = cached_table(cut_counts, parent.catalog).to_pandas() if survey else pd.Series(survivors, name="of 7 rows")
counts

# %% [markdown]
# ## The simulator
#
# Each quasar is a reddened power law with broad lines, iron blends, narrow lines, host starlight and, now and then,
# absorbers; its catalogue redshift is a little wrong. It is then observed with DESI's noise, sky lines and sky
# residuals, cosmic rays, masked pixels and steps where the three arms join. Typical values were measured on DESI
# commissioning spectra and published composites; the scatter around them is assumed. Nothing was adjusted to reach
# a published score.

# %%
rng = run.rng("simulator")
start = time.perf_counter()
blocks = [simulate_quasars(128, rng, prefix=f"qso-{number}") for number in range(12)]
print(f"{12 * 128 / (time.perf_counter() - start):,.0f} spectra/s on this machine")
simulated = Spectra.concatenate(blocks)

# %% [markdown]
# Below, each real quasar on the left has the simulated one nearest in redshift, brightness and noise on its right.
# The five from DESI's Early Data Release (EDR) played no part in the calibration. Grey is the spectrum,
# colour the same smoothed, and the bands mark the quasar's own lines.

# %%
real = real_quasars()
if real is None:
    print("The real samples are absent, so only simulated quasars are shown.")
    left = simulated[:5]
else:
    left = real[real.meta["set"] == "DESI EDR"]
left = left[np.argsort(left.meta["z"])]
others = simulated[5:]
shown_data = ["simulated"] if real is None else ["real", "simulated"]


def brightness(spectra):
    return np.median(spectra.flux[:, DESI_RED_BAND], axis=1).clip(0.01)


def likeness(spectra):
    noise = np.median(spectra.ivar[:, DESI_RED_BAND], axis=1) ** -0.5
    return np.c_[spectra.meta["z"] / 0.1, np.log(brightness(spectra)) / 0.3, np.log(noise) / 0.2]


figure, axes = plt.subplots(5, 2, figsize=(12, 8.5), sharex=True, sharey="row")
for row, distance in enumerate(cdist(likeness(left), likeness(others))):
    pairs = [(others[distance.argmin()], "simulated", BLUE), (left[row], shown_data[0], GREEN)]
    for panel, (spectrum, kind, colour) in zip(axes[row, ::-1], pairs, strict=True):
        plot_spectrum(panel, spectrum, colour)
        shade_quasar_lines(panel, spectrum.meta["z"][0])
        panel.set_title(f"{kind}, z = {spectrum.meta['z'][0]:.2f}")
figure.supxlabel(WAVE_LABEL)
figure.supylabel(FLUX_LABEL)
run.figure(figure, "simulator", *shown_data)

# %% [markdown]
# A network that hunts for a narrow line is fooled by narrow features, so what matters most is the scatter on the
# scale of a line. We smooth each spectrum to that scale, remove its continuum, and compare the scatter against
# wavelength. The commissioning spectra came smoothed in just this way.


# %%
def line_scale_residuals(spectra):
    flux = spectra.filled()
    if spectra.meta[0].get("blur", 0) == 0:
        flux = gaussian_filter1d(flux, 3)
    return np.array([np.abs(row - median_filter(row, 101)) for row in flux])


compared = {"simulated": (simulated[:300], BLUE)}
if real is not None:
    compared["DESI commissioning (calibration)"] = (real[real.meta["set"] == "DESI commissioning"], ORANGE)
    compared["DESI EDR (unseen)"] = (real[real.meta["set"] == "DESI EDR"], GREEN)

figure, (shape, depth) = plt.subplots(1, 2, figsize=(12, 3.8), width_ratios=[2.4, 1])
for name, (spectra, colour) in compared.items():
    residuals = line_scale_residuals(spectra)
    noise = 1.4826 * np.median(residuals[:, DESI_RED_BAND], axis=1)
    relative = gaussian_filter1d(1.4826 * np.median(residuals / noise[:, None], axis=0), 15)
    shape.semilogy(DESI_WAVE, relative, color=colour, linewidth=0.9, label=f"{name}, {len(spectra)} quasars")
    depth.loglog(brightness(spectra), noise, "o", color=colour, markersize=2 if name == "simulated" else 6)
shape.set(xlabel=WAVE_LABEL, ylabel="scatter over that at 6000–7400 Å")
shape.legend()
depth.set(xlabel=FLUX_LABEL, ylabel="line-scale scatter (same unit)", title="at 6000–7400 Å")
run.figure(figure, "simulator-noise", *shown_data)

# %% [markdown]
# ## Eq. 1: a mock lens
#
# $$f_\mathrm{L} = f_\mathrm{QSO} + \mu\, f_\mathrm{ELG}$$
#
# The ELG is drawn from those behind the quasar and carries no noise of its own. The paper draws the magnification μ
# from a normal distribution of mean 4 and width 2, which allows negative values; the authors' code redraws until
# 2 ≤ μ ≤ 4. We keep the paper's distribution but require μ ≥ 2, the least that an isothermal lens with two images
# gives. Notebook 21 measures what the choice does.

# %%
rng = run.rng("mocks")
hosts = split.mocks(1, "training", 1024, fraction=0)
sources = split.sources("training")
mocks = make_lenses(hosts, sources, 1, rng)
is_lens = np.asarray(mocks.meta["is_lens"])
truth = mocks.meta[is_lens]
assert (truth["source_z"] > truth["z"]).all() and (truth["magnification"] >= 2).all()
print(f"{is_lens.mean():.0%} of the quasars have an ELG behind them; the rest can never be lenses.")

# %% [markdown]
# One of them, with a source near the median in flux and in redshift. The doublet is one narrow spike, much
# like the quasar's own narrow lines and the sky's residuals. What marks it out is its place and, close up, its shape.

# %%
unusual = sum(np.abs(truth[name] / np.median(truth[name]) - 1) for name in ("oii_flux", "source_z"))
row = np.flatnonzero(is_lens)[np.argmin(unusual)]
lens = mocks.meta[row]
centre = OII_CENTRE * (1 + lens["source_z"])

figure, axes = plt.subplot_mosaic("aaaz;bbbz;rrmf", figsize=(12, 7.5), height_ratios=[1, 1, 1.2])
for panel, spectrum, title in (
    (axes["a"], hosts[row], f"quasar at z = {lens['z']:.2f}"),
    (axes["b"], mocks[row], f"plus {lens['magnification']:.1f} × an ELG at z = {lens['source_z']:.2f}"),
):
    plot_spectrum(panel, spectrum)
    shade_quasar_lines(panel, lens["z"])
    panel.set(title=title, xlabel=WAVE_LABEL)
added = mocks.flux[row] - hosts.flux[row]
axes["b"].plot(centre, 0.9, "v", color=VERMILION, transform=axes["b"].get_xaxis_transform())
axes["a"].sharey(axes["b"])
axes["b"].set_ylabel(FLUX_LABEL, y=1.2)
near = np.abs(DESI_WAVE - centre) < 30
axes["z"].step(DESI_WAVE[near], mocks.flux[row, near], where="mid", label="mock lens")
axes["z"].plot(DESI_WAVE[near], added[near], color=VERMILION, label="μ × ELG")
for rest in OII:
    axes["z"].axvline(rest * (1 + lens["source_z"]), color=GREY, linestyle=":", linewidth=0.8)
axes["z"].set(title="[O II] λλ3727, 3730", xlabel=WAVE_LABEL)
axes["z"].legend()

bins = np.linspace(0, 1.8, 37)
for values, name in ((hosts.meta["z"], "quasars"), (sources.meta["z"], "ELGs"), (truth["source_z"], "lensed ELGs")):
    axes["r"].hist(values, bins, density=True, histtype="step", linewidth=1.3, label=name)
axes["r"].set(xlabel="redshift", ylabel="density", title="after the cuts of Sect. 2")
axes["r"].legend(loc="upper left")
for variant in MAGNIFICATION_LIMITS:
    values = draw_magnification(20_000, rng, variant)
    axes["m"].hist(values, np.arange(-2, 11, 0.5), density=True, histtype="step", linewidth=1.3, label=variant)
axes["m"].set(xlabel="magnification μ", ylabel="density")
axes["m"].legend()
axes["f"].hist(truth["oii_flux"], np.geomspace(8, 500, 25))
axes["f"].set(xscale="log", xlabel=OII_LABEL, ylabel="mock lenses")
run.figure(figure, "mocks", parent.mock_data)

# %% [markdown]
# Most lensed sources lie beyond z = 1.2, where [O II] falls among the sky lines, simply because most quasars lie
# beyond z = 1. The same call makes mocks on real hosts:

# %%
if real is not None:
    on_real = make_lenses(real[real.meta["set"] == "DESI EDR"], sources, 1, run.rng("real hosts"))
    print(on_real.meta["id", "z", "is_lens", "source_z", "magnification"].to_pandas().round(2))

# %% [markdown]
# ## Sect. 3: two phases
#
# A network must not search the quasars it trained on, since it learned to call them non-lenses. So the sample is cut
# in two. Each phase trains on 70% of its part, validates on 30%, and searches the other part. Unlike the authors, we
# also keep separate pools of ELGs, so that no score can come from remembering a source.

# %%
for phase in PHASES:
    seen = {*split.blocks(phase, "training"), *split.blocks(phase, "validation")}
    assert seen.isdisjoint(split.blocks(phase, "blind"))
pools = {role: set(split.sources(role).meta["id"]) for role in ("training", "validation", "test")}
assert len(set.union(*pools.values())) == sum(map(len, pools.values()))

shares = {
    f"share of quasars, phase {phase}": {role: len(split.blocks(phase, role)) / parent.blocks for role in roles}
    for phase in PHASES
    for roles in [("training", "validation", "blind")]
}
pd.DataFrame(shares | {"ELGs": {role.replace("test", "blind"): len(ids) for role, ids in pools.items()}}).round(3)

# %% [markdown]
# ## Beside the paper
#
# The authors' figures come from their released test set and code.

# %%
pd.DataFrame(
    [
        ("quasars", "812,118", f"up to {sizes.quasars:,}"),
        ("ELGs", "16,500", f"{sum(map(len, pools.values())):,}"),
        ("median source redshift", "1.44", f"{np.median(truth['source_z']):.2f}"),
        ("its 5–95% range", "0.94–1.63", "{:.2f}–{:.2f}".format(*np.percentile(truth["source_z"], [5, 95]))),
        ("mean magnification", "4 in the text, about 3 in the code", f"{truth['magnification'].mean():.1f}"),
    ],
    columns=["quantity", "published", f"ours ({parent.data})"],
)

# %%
run.finish()
