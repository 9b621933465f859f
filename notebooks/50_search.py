# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # 50 · Search your own data
#
# Set the parameters below and run all cells. This is `lenslib search` with pictures; `docs/searching.md` lists the
# inputs it takes. With no `input` it searches a **simulated** KiDS tile, from a catalogue of positions.

# %% tags=["parameters"]
profile = "quick"
seed = 0
kind = "arcs"  # quads, spectra or arcs
input = ""  # a file, folder or glob; or one table of positions or TARGETIDs to download
output = ""  # an .ecsv, .fits or .csv file; the report is written beside it
catalog = ""  # positions to cut out of tiles, or redshifts for spectra
bands = ""  # such as "g,r,i", for images that do not name theirs
pixel_scale = 0.0  # arcsec, for images without a WCS
model = ""  # the folder of another finder than the one that ships
scheduler = ""  # the address of a Dask scheduler

# %%
import html
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from IPython.display import HTML

import lenslib
from lenslib import paths
from lenslib.report.run import Run

run = Run("50_search", profile, seed)
scratch, data = tempfile.TemporaryDirectory(), "real" if input else "simulated"
destination = Path(output).expanduser() if output else paths.runs(profile) / f"{'' if input else 'example-'}{kind}.ecsv"

# %% [markdown]
# ## The input
#
# A survey's tile is one file for each band, and its catalogue gives the positions to look at.

# %%
if not input:
    from lenslib.pipeline.example_files import write_examples
    from lenslib.simulate.kids_tiles import write_mock_tile

    input = Path(scratch.name) / "example"
    if kind == "arcs":
        input.mkdir()
        write_mock_tile(input, 0, 196, 8, seed)
        catalog = next(input.glob("*_cat.fits"))
    else:
        write_examples(input, kind, 200, 0.04, run.rng("example"))
    print(*sorted(file.name for file in input.glob("*.fits")), sep="\n")

# %% [markdown]
# ## The search
#
# If it is interrupted, run the cell again: it carries on from the last finished chunk. Read the summary, which says
# what could not be scored, and what is unlike anything that the finder was trained on.

# %%
report = destination.with_suffix(".html")
options = {
    "catalog": catalog,
    "bands": bands,
    "pixel_scale": pixel_scale or None,
    "model": model,
    "scheduler": scheduler,
}
ranked = lenslib.search(kind, input, destination, report=report, **options)
run.outputs += [destination.absolute(), report.absolute()]
ranked[[name for name in ranked.colnames if name != "file"]][:10]

# %% [markdown]
# ## How many to look at
#
# Lenses are rare, so in a real survey nearly all scores are low, and most objects above 0.5 are still not lenses. Work
# down from the top until the lenses run out. If more than a few per cent pass 0.5, suspect the bands or the pixel
# scale.

# %%
scores = np.sort(ranked["score"].compressed())[::-1]
figure, axes = plt.subplots(figsize=(6.5, 3.2))
axes.plot(np.arange(1, len(scores) + 1), scores, marker="." if len(scores) < 500 else "")
axes.axhline(0.5, color="black", linewidth=0.6)
axes.set(
    xscale="log",
    xlabel="rank",
    ylabel="score",
    ylim=(-0.03, 1.03),
    title=f"{np.sum(scores >= 0.5):,} of {len(scores):,} are worth a look",
)
if data == "simulated":
    run.figure(figure, "scores", data)

# %% [markdown]
# ## The best candidates
#
# The report is one file, which you can send to a colleague. To grade the candidates, give the table to notebook 51.

# %%
print(f"table: {destination.name}\nreport: {report.name}")
style = "width: 100%; height: 650px; border: 0; background: white"
page = html.escape(report.read_text(encoding="utf-8"))
HTML(f'<div><iframe srcdoc="{page}" title="report" style="{style}"></iframe></div>')

# %%
scratch.cleanup()
run.finish()
