# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # 90 · Benchmarks
#
# **Times** the three searches, from files on disk to the written table, beside the papers' networks in the same run.
#
# **Data.** Freshly **simulated** files with one lens in a thousand, which the system still holds in its file cache. The
# papers' networks get the easier task: their arrays are already in memory, and they run in bfloat16 where notebooks 21
# and 31 do. In `quick` the inputs are too small, and those networks too narrow, for the ratios to mean much.

# %% tags=["parameters"]
profile = "quick"
seed = 0

# %%
import os
import shutil
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from astropy.io import fits
from astropy.table import Table
from astropy.wcs import WCS

import lenslib
from lenslib.models.training import fast_dtype
from lenslib.pipeline.benchmarks import command, papers_network, predict_rate, seconds
from lenslib.pipeline.example_files import write_examples
from lenslib.report.run import Run
from lenslib.simulate.kids_tiles import write_mock_tile

run = Run("90_benchmarks", profile, seed)
sizes = run.profile.benchmarks
scratch = tempfile.TemporaryDirectory()
folder = Path(scratch.name)
output = folder / "ranked.ecsv"
print(f"{os.cpu_count()} cores; the spectrum network and M15 run in {fast_dtype()}")

# %% [markdown]
# ## From files to a ranked table
#
# Each figure is the median of the repeats, with their range. The Python call is timed in this kernel after a first
# call. The command is timed whole on one object, which is its start-up, and that is subtracted from its time on many.


# %%
def spread(values, spec):
    return "{} ({} to {})".format(*(format(each, spec) for each in np.percentile(values, [50, 0, 100])))


def time_search(kind):
    one, many = folder / "one", folder / "many"
    write_examples(one, kind, 1, 0, run.rng("one"))
    write_examples(many, kind, sizes.objects, 0.001, run.rng(kind))
    output.unlink(missing_ok=True)
    lenslib.search(kind, one, output, verbose=False)
    python = sizes.objects / seconds(lambda: lenslib.search(kind, many, output, verbose=False), sizes.repeats)
    start_up = seconds(lambda: command("search", kind, one, "-o", output), sizes.repeats)
    whole = seconds(lambda: command("search", kind, many, "-o", output), sizes.repeats)
    paper = predict_rate(papers_network(kind, sizes.baseline_width), sizes.baseline_objects, sizes.repeats)
    for each in (one, many):
        shutil.rmtree(each)
    spare = whole - np.median(start_up)  # in a small run this is lost in the start-up's scatter
    rates = {"Python": python, "command": sizes.objects / np.where(spare > 0.1, spare, np.nan)}
    row = {"search": kind, "paper's network, /s": spread(paper, ",.0f")}
    for name, rate in rates.items():
        row |= {f"{name}, /s": spread(rate, ",.0f"), f"{name}, gain": f"{np.median(rate) / np.median(paper):.1f}×"}
    return row | {"one object, s": spread(start_up, ".1f")}


table = pd.DataFrame([time_search(kind) for kind in ("quads", "spectra", "arcs")])
run.table(table, "speed", f"Objects a second, on {sizes.objects:,} of each kind", "simulated")

# %% [markdown]
# ## At a survey's scale
#
# The quads search on four tiles, with ever longer catalogues of random positions. Time should grow in proportion, and
# memory hardly at all, since only the table itself is kept.

# %%
(tiles := folder / "tiles").mkdir()
for number in range(4):
    write_mock_tile(tiles, number, sizes.tile_objects, 0, seed)
headers = [fits.getheader(file) for file in sorted(tiles.glob("*_r_sci.fits"))]
rng, rows = run.rng("positions"), []
for count in sizes.positions:
    places = [WCS(each).all_pix2world(rng.uniform(0, each["NAXIS1"] - 1, (count // 4, 2)), 0) for each in headers]
    ra, dec = np.concatenate(places).T
    Table({"id": 10**16 + np.arange(len(ra)), "ra": ra, "dec": dec}).write(folder / "positions.fits", overwrite=True)
    output.unlink()
    memory = []
    (elapsed,) = seconds(
        lambda peak=memory: peak.append(
            command("search", "quads", tiles, "--catalog", folder / "positions.fits", "-o", output)
        ),
        1,
    )
    rows.append({"objects": len(ra), "seconds": round(elapsed, 1), "peak memory (GB)": round(memory[0], 2)})
scaling = pd.DataFrame(rows)

figure, (left, right) = plt.subplots(1, 2, figsize=(8.5, 3.2))
left.loglog(scaling["objects"], scaling["seconds"], "o-", label="whole command")
left.loglog(scaling["objects"], scaling["objects"] * elapsed / len(ra), ":", color="black", label="in proportion")
left.set(xlabel="objects", ylabel="time (s)")
left.legend()
right.semilogx(scaling["objects"], scaling["peak memory (GB)"], "o-")
right.set(xlabel="objects", ylabel="peak memory (GB)", ylim=(0, 2))
run.figure(figure, "scaling", "simulated")
run.table(scaling, "scaling-table", "The quads search on four tiles", "simulated")

# %%
scratch.cleanup()
_ = run.finish()
