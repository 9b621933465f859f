# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # 00 · A tour
#
# What a strong gravitational lens is, and lenslib's three trained finders at work on a few objects. Nothing is trained
# here, and all the data are **simulated**.

# %% tags=["parameters"]
profile = "quick"
seed = 0

# %%
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from astropy.io import fits
from astropy.table import join
from scipy.ndimage import gaussian_filter

import lenslib
from lenslib.io.spectra import read_spectra
from lenslib.pipeline.example_files import SURVEYS, write_examples
from lenslib.report.galleries import gallery
from lenslib.report.run import Run
from lenslib.report.sheets import line_sheet
from lenslib.report.style import ORANGE
from lenslib.simulate.imaging import Sersic
from lenslib.simulate.lensing import Lens

run = Run("00_tour", profile, seed)
scratch = tempfile.TemporaryDirectory()
folder = Path(scratch.name)

# %% [markdown]
# ## What a lens is
#
# A massive galaxy bends the light that passes it. If a distant source lies almost exactly behind it, that light reaches
# us along several paths, and we see several images about one *Einstein radius* from the galaxy, typically an arcsecond.
# A small source, such as a quasar, appears twice or four times. A galaxy is stretched into arcs or a ring.

# %%
lens = Lens(einstein_radius=1.2, axis_ratio=0.7, angle=0.5, shear=0.03, shear_angle=0.0)
x, y = np.meshgrid(*2 * [np.linspace(-2.5, 2.5, 300)])
sources = {
    "far off axis: two images": (0.5, 0.05),
    "nearly behind: four": (0.05, 0.03),
    "a larger source: a ring": (0.05, 0.2),
}

figure, axes = plt.subplots(1, 3, figsize=(9.5, 3.5), sharey=True)
for panel, (title, (offset, radius)) in zip(axes, sources.items(), strict=True):
    light = Sersic(offset, 0.0, radius, 1.0, 1.0, 0.0).light(*lens.trace(x, y))[0]
    panel.imshow(np.sqrt(light), extent=(-2.5, 2.5, -2.5, 2.5), cmap="bone")
    panel.plot(0, 0, "+", color=ORANGE, label="lensing galaxy")
    panel.plot(offset, 0, ".", color="white", markeredgecolor="grey", label="where the source really is")
    panel.set(title=title, xlabel="arcsec")
axes[0].set_ylabel("arcsec")
axes[0].legend(labelcolor="white", loc="upper left")
run.figure(figure, "lensing", "simulated")
assert len(lens.images(0.5, 0)[0]) == 2 and len(lens.images(0.05, 0)[0]) == 4

# %% [markdown]
# Lenses weigh galaxies, magnify what lies behind them, and through the delays between their images measure the
# expansion of the universe. But only about one object in ten thousand is one, so finding them takes a machine.
#
# ## Lensed quasars
#
# We write 200 cutouts like those of the Dark Energy Survey to a FITS file, one in twenty a quad, and search it. The
# answer is a table with a row for every object, best first. A score of 0.5 or more is worth a look.

# %%
truth = write_examples(folder / "quads", "quads", 200, 0.05, run.rng("quads"))
ranked = lenslib.search("quads", folder / "quads")
ranked["id", "score", "double_score", "status"][:5]


# %%
def less_galaxy(image):
    """The g band less the r band, scaled to cancel the central galaxy. What is bluer than that remains."""
    g, r = image[..., 1], image[..., 2]
    return 4 * gaussian_filter(g - r * g[46:55, 46:55].sum() / r[46:55, 46:55].sum(), 1.2)


def show_ranking(kind, ranked, truth):
    """The best and some of the worst, each with its score and what it really is."""
    images, places = (
        np.moveaxis(fits.getdata(ranked["file"][0]), 1, -1),
        [int(name.split(":")[1]) for name in ranked["id"]],
    )
    shown = {"best": range(8), "next": range(8, 16), "last": range(-8, 0)}
    rows = {name: [images[places[rank]] for rank in ranks] for name, ranks in shown.items()}
    captions = {
        name: [f"{ranked['score'][rank]:.2f}\n{truth['kind'][places[rank]].replace(' ', chr(10), 1)}" for rank in ranks]
        for name, ranks in shown.items()
    }
    if kind == "arcs":
        rows = {"best": rows["best"], "the same, less\ntheir galaxy": [*map(less_galaxy, rows["best"])]} | rows
    title = f"{len(truth)} objects, {truth['is_lens'].sum()} of them lenses, ranked by the {kind} finder"
    return gallery(rows, title, captions=captions, survey=SURVEYS[kind], stretch=35 if kind == "arcs" else None)


run.figure(show_ranking("quads", ranked, truth), "quads", "simulated")

# %% [markdown]
# ## Lensed galaxies
#
# The same for cutouts like those of the Kilo-Degree Survey. The sign is a thin blue arc curved around a red galaxy;
# spiral arms and rings are the usual impostors. Most arcs are lost in their galaxy's light, so the second row takes
# that away.

# %%
truth = write_examples(folder / "arcs", "arcs", 200, 0.05, run.rng("arcs"))
run.figure(show_ranking("arcs", lenslib.search("arcs", folder / "arcs"), truth), "arcs", "simulated")

# %% [markdown]
# ## Quasars as lenses
#
# When the lens is the host galaxy of a quasar, the quasar's glare hides the arcs. But the source's light still enters a
# spectrograph's fibre, and its narrow [O II] doublet shows at a higher redshift than the quasar's.

# %%
truth = write_examples(folder / "spectra", "spectra", 200, 0.05, run.rng("spectra"))
ranked = lenslib.search("spectra", folder / "spectra")
compared = join(ranked["id", "score", "z_lens", "z_source", "snr"][:8], truth)
compared.rename_column("source_z", "true z_source")
compared[np.argsort(-compared["score"])]

# %%
best, spectra = ranked[0], read_spectra([Path(ranked["file"][0])])
figure = line_sheet(
    spectra[np.asarray(spectra.meta["id"] == best["id"])], best["z_lens"], best["z_source"], best["snr"]
)
run.figure(figure, "spectra", "simulated")
figure

# %% [markdown]
# ## Where next
#
# | to | open |
# | --- | --- |
# | search your own files | notebook 50, or `lenslib search --help` |
# | grade the candidates, fine-tune on your grades, and learn what was missed | notebooks 51 and 52 |
# | see how the finders are trained, and how good they are on real data | notebooks 40 to 42 |
# | follow the three papers | notebooks 10 to 14, 20 to 23 and 30 to 34 |

# %%
scratch.cleanup()
run.finish()
