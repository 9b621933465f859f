# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # 22 · Quasars as lenses: the source's redshift
#
# **Reproduces** Sects. 3.2 and 4.2 of McArthur et al. 2025: Table 2 and Fig. 4.
#
# The classifier says that there is a second set of lines, not where. Three ways to find it are compared: a second
# network, a fit of the [O II] doublet near that network's answer, and DESI's own redshift code, Redrock.
#
# **Data.** The **simulated** mocks of notebook 20, unless `survey` names a download of DESI DR1. Outside the `paper`
# profile the network sees a small fraction of the authors' 2.3 million examples. Redrock is the real program; it runs
# where it is installed and its templates have been fetched, but not in `quick`.

# %% tags=["parameters"]
profile = "quick"
seed = 0
survey = ""  # folder with a download of DESI DR1; empty for the simulator

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from lenslib.analysis import metrics, redrock
from lenslib.analysis.oii import doublet, expected_snr, fit_as_authors, fit_doublet, fit_doublets
from lenslib.cache import cached_table
from lenslib.io.samples import sample_files
from lenslib.lines import OII_CENTRE
from lenslib.pipeline.quasar_networks import Networks, mock_predictions
from lenslib.pipeline.quasar_survey import open_survey
from lenslib.pipeline.two_phase import PHASES, Split
from lenslib.report.run import Run
from lenslib.report.style import BLUE, FLUX_LABEL, GREEN, GREY, ORANGE, VERMILION, WAVE_LABEL
from lenslib.simulate.mock_lenses import make_lenses
from lenslib.surveys import DESI_WAVE

run = Run("22_spectra_redshift", profile, seed)
sizes = run.profile.spectra
split = Split(open_survey(survey, quasars=sizes.quasars, elgs=sizes.elgs, seed=seed), seed)
networks = Networks(split, sizes)
data = split.survey.mock_data

# %% [markdown]
# ## Sect. 3.2.2: the redshift network, and Table 2
#
# It is the classifier with a linear output, trained on lenses only to minimise the mean squared error (MSE), from the
# same warm start. The paper trains one, in Phase 1, and applies it to both phases. We train one for each, so that no
# quasar meets a network that has seen it. The paper's validation MAE is printed as 8.2 × 10⁻⁴; the authors' log has
# 8.2 × 10⁻³, which we use.

# %%
rows = [("training", 1, "published", "0.000195", "0.006"), ("validation", 1, "published", "0.000849", "0.0082")]
for role in ("training", "validation"):
    for phase in PHASES:
        arguments = split, phase, role, sizes.evaluated // 4, 1, "physical"
        mocks = cached_table(mock_predictions, networks.regressor(phase), *arguments)
        mocks = mocks[mocks["is_lens"]]
        error = np.abs(mocks["prediction"] - mocks["source_z"])
        mse, mae = (metrics.bootstrap(np.mean, values, groups=mocks["source_id"]) for values in (error**2, error))
        rows.append((role, phase, f"ours, {len(mocks):,} lenses", str(mse), str(mae)))
        if (role, phase) == ("validation", 1):
            run.claim("redshift-mse", mse, data, figure="table2")
            run.claim("redshift-mae", mae, data, figure="table2")
table = pd.DataFrame(sorted(rows), columns=["sample", "phase", "source", "MSE", "MAE"])
run.table(table, "table2", "Table 2: the redshift network, with 95% intervals", data)

# %% [markdown]
# The rest of this notebook uses the lenses of both test samples. The authors' test lenses share their ELGs with the
# training set, so we also measure what that is worth: the same hosts, with ELGs the network has and has not met.

# %%
lenses = networks.test_lenses()
z_true, elg = np.asarray(lenses.meta["source_z"]), np.asarray(lenses.meta["source_id"])
z_network = networks.blind("regressor", lenses)

hosts = split.mocks(1, "test", sizes.test_quasars // 4, fraction=0)
for pool, name in (("test", "new ELGs"), ("training", "ELGs seen in training")):
    mocks = make_lenses(hosts, split.sources(pool), 1, run.rng("memory"))
    mocks = mocks[mocks.meta["is_lens"]]
    error = np.abs(networks.blind("regressor", mocks) - mocks.meta["source_z"])
    print(f"MAE with {name}: {metrics.bootstrap(np.mean, error, groups=mocks.meta['source_id'])}")

# %% [markdown]
# ## The [O II] fit
#
# Within 0.1 of the network's redshift we look for two Gaussians at the vacuum wavelengths 3727.09 and 3729.87 Å times
# (1 + z), with one width and a flux ratio of 1 : 1.3, above a locally straight continuum. The signal-to-noise ratio
# (S/N) is the doublet's flux over its error. One lens first, of median S/N:

# %%
snr_true = expected_snr(lenses)
row = np.argsort(snr_true)[len(lenses) // 2]
fit = fit_doublet(lenses.flux[row], lenses.ivar[row], z_true[row] + 0.05)
print(f"true z {z_true[row]:.5f}; from a guess 0.05 off, fitted z {fit.z:.5f} ± {fit.z_error:.5f}, S/N {fit.snr:.1f}")

near = (np.abs(DESI_WAVE - OII_CENTRE * (1 + fit.z)) < 35) & (lenses.ivar[row] > 0)
wave = DESI_WAVE[near]
figure, axes = plt.subplots(figsize=(6.5, 3))
axes.errorbar(wave, lenses.flux[row, near], lenses.ivar[row, near] ** -0.5, fmt=".", color=GREY, linewidth=0.6)
axes.plot(wave, fit.continuum + fit.flux * doublet(wave, fit.z, fit.sigma_kms), color=VERMILION)
axes.set(xlabel=WAVE_LABEL, ylabel=FLUX_LABEL, title=f"one mock lens and its fit ({data} data)")
plt.show()

# %% [markdown]
# The authors' code differs from their text. It starts on the window's highest pixel, lets the separation float,
# divides by the air wavelength 3726 Å, and leaves the quasar's continuum in the S/N. The table measures the
# difference, on the lenses and on as many quasars with no lens, fitted in the same windows.
#
# The last column shows that a cut at S/N 3 rejects little under either definition. The authors' passes any bright
# quasar. Ours is the best of several hundred trial redshifts, which noise alone often lifts above 3.

# %%
fits = {"ours": fit_doublets(lenses, z_network), "authors'": fit_doublets(lenses, z_network, fit_as_authors)}
bare = hosts[: len(lenses)]
rows = []
for (name, fitted), method in zip(fits.items(), (fit_doublet, fit_as_authors), strict=True):
    offset = np.asarray(fitted["z"] - z_true)
    close = np.abs(offset) < 0.005
    rows.append(
        (
            name,
            metrics.grouped_fraction(close, elg),
            metrics.grouped_fraction(np.abs(offset) < 0.0003, elg),
            metrics.bootstrap(np.median, 1e4 * offset[close], groups=elg[close]),
            metrics.fraction(fit_doublets(bare, z_network[: len(bare)], method)["snr"] >= 3),
        )
    )
columns = ["fit", "within 0.005", "within 0.0003", "median offset × 10⁴", "non-lenses at S/N ≥ 3"]
run.table(pd.DataFrame(rows, columns=columns).map(str), "fit-variants", f"Two fits of {len(lenses)} test lenses", data)

# %% [markdown]
# ## Sect. 3.2.1: Redrock
#
# Redrock fits the spectrum, its best model is subtracted, and it fits the residual. It takes about a second a fit, so
# it gets a subset spread evenly in S/N. It has DR1's quasar templates, but **its galaxy template is a 2016 prototype**,
# not DR1's, and it has no stellar ones; its figures can differ from the paper's for that reason alone.

# %%
z_redrock, tried = np.full(len(lenses), np.nan), np.zeros(len(lenses), bool)
templates = sample_files("redrock_templates")
if sizes.redrock_lenses and templates and redrock.is_installed():
    tried[np.argsort(snr_true)[np.linspace(0, len(lenses) - 1, sizes.redrock_lenses).astype(int)]] = True
    solutions = cached_table(redrock.residual_redshifts, lenses[tried], templates[0].parent)
    z_redrock[tried] = solutions["z_second"]
    for name, z, within in (("quasar", lenses.meta["z"][tried], 0.03), ("source", z_true[tried], 0.002)):
        print(f"the first pass lands on the {name} in", metrics.fraction(np.abs(solutions["z_first"] - z) < within))
else:
    print("Redrock is skipped: it needs the standard profile, the `redrock` extra and `lenslib fetch spectra`.")

# %% [markdown]
# ## Fig. 4: recovered against true redshift
#
# As in the paper, the lenses fall into three equal bins of S/N, and a redshift within 0.1 (the grey band) counts as
# recovered. We bin on the S/N that the true line has in the noise, so that the bins do not depend on a method's
# success. The paper's edges, 7.52 and 16.63, are in the authors' per-pixel S/N and cannot be compared with ours.

# %%
edges = np.percentile(snr_true, [0, 100 / 3, 200 / 3, 100])
snr_bin = np.digitize(snr_true, edges[1:-1])
everything = np.ones(len(lenses), bool)
methods = {
    "cnn": ("network", z_network, everything, BLUE),
    "fit": ("network, then fit", np.asarray(fits["ours"]["z"]), everything, GREEN),
    "redrock": ("Redrock on the residual", z_redrock, tried, ORANGE),
}
figure, axes = plt.subplots(3, 3, figsize=(10.5, 9), sharex=True, sharey="row")
for panels, (claim, (name, z, used, colour)) in zip(axes, methods.items(), strict=True):
    for index, (panel, level) in enumerate(zip(panels, ("low", "mid", "high"), strict=True)):
        rows = used & (snr_bin == index)
        recovered = metrics.grouped_fraction(np.abs(z - z_true)[rows] < 0.1, elg[rows])
        run.claim(f"{claim}-{level}", recovered, data, figure="fig4")
        line = np.array([0.5, 1.7])
        panel.fill_between(line, line - 0.1, line + 0.1, color=GREY, alpha=0.25, linewidth=0)
        panel.plot(z_true[rows], z[rows].clip(0, 2), ".", color=colour, markersize=4)
        result = "{:.1%} ({:.1%} to {:.1%}) of {}".format(*recovered, rows.sum()) if rows.any() else "not run"
        panel.set_title(f"{name}, S/N {edges[index]:.0f}–{edges[index + 1]:.0f}\n{result}")
figure.supxlabel("true source redshift")
figure.supylabel("recovered redshift (values above 2 are drawn at 2)")
run.figure(figure, "fig4", data)

# %% [markdown]
# ## Beside the paper
#
# "Within 0.1" is generous to the fit, which cannot leave its window: it fails mostly where the network did.

# %%
run.finish()
