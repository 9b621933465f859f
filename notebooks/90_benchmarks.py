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
# Then each layout of files, simulator, training step and fit, and the grading loop, each beside a baseline.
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
import time
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from astropy.io import fits
from astropy.table import Table
from astropy.wcs import WCS
from sklearn.decomposition import KernelPCA

import lenslib
from lenslib import grading
from lenslib.analysis import oii
from lenslib.analysis.components import kernel_pca
from lenslib.containers import Cutouts
from lenslib.models.finders import image_networks, line_network
from lenslib.models.quad_classifiers import Design, quad_classifier
from lenslib.models.training import fast_dtype
from lenslib.pipeline.benchmarks import command, papers_network, predict_rate, rate, seconds, step_rates
from lenslib.pipeline.example_files import example_cutouts, example_spectra, write_examples
from lenslib.pipeline.layouts import LAYOUTS
from lenslib.report.run import Run
from lenslib.simulate.arc_scenes import arc_scenes
from lenslib.simulate.kids import simulate_challenge, simulate_survey
from lenslib.simulate.kids_tiles import write_mock_tile
from lenslib.simulate.quad_scenes import quad_scenes
from lenslib.simulate.quads import simulate_quads
from lenslib.simulate.spectrograph import simulate_quasars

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
    start_up = seconds(lambda: command("search", kind, one, "-q", "-o", output), sizes.repeats)
    whole = seconds(lambda: command("search", kind, many, "-q", "-o", output), sizes.repeats)
    paper = predict_rate(papers_network(kind, sizes.baseline_width), sizes.baseline_objects, sizes.repeats)
    for each in (one, many):
        shutil.rmtree(each)
    spare = whole - np.median(start_up)  # in a small run this is lost in the start-up's scatter
    rates = {"Python": python, "command": sizes.objects / np.where(spare > 0.1, spare, np.nan)}
    row = {"search": kind, "paper's network, /s": spread(paper, ",.0f")}
    for name, speed in rates.items():
        row |= {f"{name}, /s": spread(speed, ",.0f"), f"{name}, gain": f"{np.median(speed) / np.median(paper):.1f}×"}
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
            command("search", "quads", tiles, "--catalog", folder / "positions.fits", "-q", "-o", output)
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

# %% [markdown]
# ## Each layout of files
#
# Stacks and coadds are the fast way. With a file for each object, most of the time goes on opening it, so thousands
# of files are shared out among processes. The large input is several linked copies of one set of files. The baseline
# only reads that set, with the usual library call.

# %%
rng, rows, many = run.rng("layouts"), [], sizes.files * sizes.copies
objects = {"arcs": Cutouts.concatenate(list(example_cutouts("arcs", sizes.files, 0.001, rng)))}
objects["spectra"] = example_spectra(sizes.files, 0.001, rng)
for name, (kind, write, read) in LAYOUTS.items():
    stated, files = {"bands": "ugri", "pixel_scale": 0.2} if kind == "arcs" else {}, folder / name
    for part, count in (("one", 1), ("many/0", sizes.files)):
        (files / part).mkdir(parents=True)
        write(files / part, objects[kind][:count])
    for copy in range(1, sizes.copies):
        shutil.copytree(files / "many/0", files / f"many/{copy}", copy_function=os.link)
    search = partial(lenslib.search, kind, verbose=False, **stated)
    options = [word for key, value in stated.items() for word in (f"--{key.replace('_', '-')}", str(value))]
    output.unlink()
    alone = 1000 / rate(partial(search, files / "one"), 1)
    speeds = (
        rate(partial(search, files / "many"), many),
        rate(partial(command, "search", kind, files / "many", "-q", "-o", output, *options), many),
        rate(lambda read=read, files=files: [*map(read, (files / "many/0").iterdir())], sizes.files),
    )
    rows.append((name, *(f"{each:,.0f}" for each in (alone, *speeds))))
    shutil.rmtree(files)
columns = ["layout", "one, ms", "Python, /s", "whole command, /s", "reading alone, /s"]
run.table(pd.DataFrame(rows, columns=columns), "layouts", f"Searching one object, and {many:,}", "simulated")

# %% [markdown]
# ## Simulators
#
# The limit is the time that it takes to draw as many Gaussian numbers as the result has pixels.

# %%
simulators = {
    "DES quads and contaminants": lambda count: simulate_quads(count, rng).cutouts.images,
    "KiDS survey": lambda count: simulate_survey(np.zeros(count, bool), rng).images,
    "KiDS challenge": lambda count: simulate_challenge(count, rng).images,
    "quad scenes": lambda count: quad_scenes(count, rng).light,
    "arc scenes": lambda count: arc_scenes(count, rng).light,
    "DESI quasars": lambda count: simulate_quasars(count, rng).flux,
}
rows, many = [], min(256, sizes.files)
for name, simulate in simulators.items():
    limit = partial(rng.standard_normal, simulate(many).shape, np.float32)
    speeds = rate(partial(simulate, 8), 8), rate(partial(simulate, many), many), rate(limit, many)
    rows.append((name, *(f"{speed:,.0f}" for speed in speeds)))
columns = ["simulator", "8 at once", f"{many} at once", "noise alone"]
run.table(pd.DataFrame(rows, columns=columns), "simulators", "Objects a second", "simulated")

# %% [markdown]
# ## Training steps
#
# A step does about three times the arithmetic of a forward pass, so a third of that pass's rate is the limit. `quick`
# times only the first network, since each takes seconds to start.

# %%
width, rows = sizes.baseline_width, []
networks = {
    "spectra finder": (lambda: line_network(120), 1024),
    "quads finder": (lambda: image_networks("quads"), 128),
    "arcs finder": (lambda: image_networks("arcs"), 128),
    "AttnNet": (lambda: quad_classifier("AttnNet", Design(width=width)), 64),
    "the paper's spectrum classifier": (lambda: papers_network("spectra", width), 32),
    "M15": (lambda: papers_network("arcs", width), 32),
}
for name, (build, batch_size) in list(networks.items())[: sizes.networks]:
    step, forward = step_rates(build(), "finder" in name, batch_size)
    rows.append((name, batch_size, f"{step:,.0f}", f"{forward / 3:,.0f}"))
columns = ["network", "batch", "training", "a third of a forward pass"]
run.table(pd.DataFrame(rows, columns=columns), "training", "Examples a second", "simulated")

# %% [markdown]
# ## Fits
#
# The [O II] fit beside the one in its authors' code, and our kernel PCA beside scikit-learn's exact one, whose cost
# grows with the square of the number of images.

# %%
lenses, rows = example_spectra(sizes.files, 1, rng), []
lenses = lenses[lenses.meta["is_lens"]][:200]
fitted = list(zip(lenses.flux, lenses.ivar, lenses.meta["source_z"], strict=True))
ours, theirs = (
    lambda: [oii.fit_doublet(*each) for each in fitted],
    lambda: [oii.fit_as_authors(*each) for each in fitted],
)
rows.append(("[O II] doublet", len(fitted), rate(ours, len(fitted)), rate(theirs, len(fitted))))
for count in (sizes.files // 2, 4 * sizes.files):
    images = rng.standard_normal((count, 2500), np.float32)
    ours = partial(kernel_pca, images[: sizes.files // 2], [images], 1 / 2500)
    rows.append(("kernel PCA", count, rate(ours, count), rate(partial(KernelPCA(kernel="rbf").fit, images), count)))
table = (
    pd.DataFrame(rows, columns=["fit", "objects", "ours", "baseline"]).round().astype({"ours": int, "baseline": int})
)
run.table(table, "fits", "Objects a second", "simulated")

# %% [markdown]
# ## The grading loop
#
# The next candidate is timed from the key's arrival in the kernel to the new page, with the grade on disk and no pause
# between keys. To make a long list, the search's rows are repeated at other positions.

# %%
rows = []
for kind in ("quads", "arcs", "spectra"):
    truth = write_examples(folder / kind, kind, 2 * sizes.grades, 0.3, run.rng(f"grading {kind}"))
    ranked, row = lenslib.search(kind, folder / kind, verbose=False), {"search": kind}
    listed = ranked[np.arange(sizes.listed) % len(ranked)]
    listed["ra"], listed["dec"], start = np.linspace(0, 10, sizes.listed), 0.0, time.perf_counter()
    listed["score"] = np.linspace(1, 0, sizes.listed)
    widget = grading.grade(listed, folder / f"{kind}-keys", grader="timer")
    row["opening, s"] = f"{time.perf_counter() - start:.1f}"
    presses = seconds(lambda widget=widget: widget.act("0", widget.session.place), sizes.grades // 10)
    row["next candidate, ms"] = spread(1000 * presses, ".0f")
    given = zip(truth["id"][: sizes.grades], 1 * truth["is_lens"], strict=False)
    grading.record_grades(ranked, saved := folder / f"{kind}-grades", given, grader="truth")
    steps = {
        f"fine-tuning on {sizes.grades}": partial(grading.fine_tune, saved),
        f"{sizes.grades} mocks": partial(grading.selection_function, ranked, sizes.grades, seeing=0.8),
        "forecast": partial(grading.forecast, listed, 0.01),
    }
    rows.append(row | {f"{name}, s": f"{seconds(step, 1)[0]:.1f}" for name, step in steps.items()})
print(f"lenslib --help: {np.median(seconds(partial(command, '--help'), 3)):.2f} s")
run.table(pd.DataFrame(rows), "grading", f"With {sizes.listed:,} candidates listed", "simulated")

# %%
scratch.cleanup()
run.finish()
