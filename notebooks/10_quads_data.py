# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # 10 · Quadruply imaged quasars: the data
#
# **Reproduces** Sects. 3 and 4.1 of Akhazhanov et al. 2022, *Finding quadruply imaged quasars with machine
# learning. I. Methods*.
#
# A massive galaxy almost exactly in front of a quasar splits it into four images, a second or two of arc apart. In
# the Dark Energy Survey (DES) such a *quad* is a blur a few pixels across, and much else looks like it. Only a few
# dozen are known, so the networks learn from simulations.
#
# **Data.** **Simulated** DES griz cutouts of 25 × 25 pixels. Our copy of the paper lacks its simulation section, so
# the simulator is a **reconstruction** from the abstract and the authors' earlier work. With the real samples present
# (`lenslib fetch quads`), some quads are painted onto **real** DES galaxies, and the simulator is checked against
# real pixels and an independent lens catalogue.

# %% tags=["parameters"]
profile = "quick"
seed = 0
cutouts = ""  # your own FITS cutouts, in subfolders galaxies/, quads/ and contaminants/

# %%
import time

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from lenslib.analysis import metrics
from lenslib.io.om10 import read_mock_lenses
from lenslib.io.samples import sample_files
from lenslib.pipeline.quad_samples import QuadSamples, real_objects, through_pictures
from lenslib.report.galleries import gallery
from lenslib.report.run import Run
from lenslib.report.style import BLUE, GREY, ORANGE
from lenslib.simulate.contaminants import CONTAMINANTS
from lenslib.simulate.lensing import Lens
from lenslib.simulate.populations import einstein_radius
from lenslib.simulate.quads import simulate_quads
from lenslib.stamps import instance_normalise, light_moments, pixel_noise, turned
from lenslib.surveys import DES

run = Run("10_quads_data", profile, seed)
sizes = run.profile.quads
samples = QuadSamples.open(sizes, seed, cutouts)

# %% [markdown]
# ## One lens
#
# The *deflector* is a singular isothermal ellipsoid in an external shear. Its *Einstein radius*, about half the
# distance between opposite images, follows from its velocity dispersion σ and two distances:
#
# $$\theta_\mathrm{E} = 4\pi \left(\frac{\sigma}{c}\right)^2 \frac{D_\mathrm{ls}}{D_\mathrm{s}}.$$
#
# A source close behind it, inside the *caustic*, gives four images. Farther out it gives two.

# %%
radius = float(einstein_radius(250.0, np.array(0.6), np.array(2.3)))
lens = Lens(radius, axis_ratio=0.7, angle=0.5, shear=0.05, shear_angle=2.0)
x, y = lens.images(0.03, 0.05)
assert len(x) == 4 and len(lens.images(0.4, 0.2)[0]) == 2
print(f"Einstein radius {radius:.2f} arcsec")
pd.DataFrame({"x (arcsec)": x, "y (arcsec)": y, "magnification": lens.magnification(x, y)}).round(2)

# %% [markdown]
# ## Against an independent code
#
# Oguri & Marshall's mock catalogue (OM10) was computed with another program, glafic. We give lenstronomy each quad's
# shape, shear and source. OM10 has its own cosmology, and rescales the Einstein radius with ellipticity, so
# that one number is taken from its images; the ratio to our formula is printed.

# %%
om10 = sample_files("om10")
if om10:
    catalogue, their_images = read_mock_lenses(om10[0].parent)
    pairs, ratios, complete = [], [], []
    for row in catalogue[catalogue["images"] == 4][::8]:
        x, y, theirs = their_images[int(row["id"])].T
        angles = np.radians([row["ellipticity_angle"] + 90, row["shear_angle"]])
        shape = 1 - row["ellipticity"], angles[0], row["shear"], angles[1]
        near, far = (np.ravel(Lens(radius, *shape).trace(x, y)) for radius in (1, 2))  # linear in the radius
        source = np.repeat([row["source_x"], row["source_y"]], 4)
        lens = Lens(1 + np.dot(source - near, far - near) / np.dot(far - near, far - near), *shape)
        ratios.append(lens.einstein_radius / einstein_radius(row["sigma_kms"], row["z_lens"], row["z_source"]))
        our_x, our_y = lens.images(row["source_x"], row["source_y"])
        complete.append(len(our_x) == 4)
        if complete[-1]:
            distance = np.hypot(our_x - x[:, None], our_y - y[:, None])
            ours = lens.magnification(our_x, our_y)[distance.argmin(axis=1)]
            pairs += zip(distance.min(axis=1), theirs, ours, strict=True)
    offsets, theirs, ours = np.transpose(pairs)
    assert np.median(offsets) < 0.001 and np.median(np.abs(ours / theirs - 1)) < 0.005
    print(f"four images found for {sum(complete)} of {len(complete)} quads")
    print(
        "Einstein radius, OM10 over formula: {1:.3f} (16-84%: {0:.3f} to {2:.3f})".format(
            *np.percentile(ratios, [16, 50, 84])
        )
    )

    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.3))
    left.hist(1000 * offsets.clip(1e-5), np.geomspace(0.01, 100, 30))
    left.set(xscale="log", xlabel="distance from OM10's image (milliarcsec)", ylabel="images")
    right.semilogx(np.abs(theirs), 100 * (ours / theirs - 1), ".", markersize=3)
    right.set(xlabel="absolute magnification in OM10", ylabel="ours minus OM10's (%)")
    run.figure(figure, "om10", "simulated")
else:
    print("The OM10 catalogue is absent, so this check is skipped. Get it with `lenslib fetch quads`.")

# %% [markdown]
# ## The cutouts
#
# A quad is a red galaxy, four images with the colours of real quasars at that redshift, and the quasar's faint lensed
# host. Stars in the deflector brighten or dim each image, and blue light most (*microlensing*). Seeing and sky vary by
# band and by object. The quasar and deflector images are also kept apart, for the autoencoders of notebook 14.

# %%
rng = run.rng("speed")
simulate_quads(2, rng)  # lenstronomy compiles on its first call
start = time.perf_counter()
count = sum(len(simulate_quads(256, rng, samples.galaxies).cutouts) for _ in range(3))
print(f"{count / (time.perf_counter() - start):,.0f} cutouts/s on this machine")
training = samples.cutouts("first half")[:4000]
is_quad, painted = np.asarray(training.meta["is_quad"]), np.asarray(training.meta["galaxy"] != "")

# %% [markdown]
# Before a network sees a cutout it is *instance normalised* (the paper's Eq. 3): shifted and scaled to zero mean and
# unit deviation over all pixels and bands. That removes brightness and keeps colour. Each row shows five objects at
# one common stretch, then the same five normalised.

# %%
rows = {}
for kind in ("quad", *CONTAMINANTS):
    images = training[(training.meta["kind"] == kind) & ~painted].images[:5]
    rows[kind] = [*images, *(80 * instance_normalise(images) + 40)]
figure = gallery(rows, "As observed (left five) and instance normalised (right five)", stretch=250)
run.figure(figure, "samples", "simulated")

# %% [markdown]
# Training also turns and mirrors each cutout at random. We use only the eight ways that move whole pixels, since
# interpolating would smooth the noise, and the simulator already draws every orientation.

# %%
wide = np.argmax(np.nan_to_num(training.meta["einstein_radius"][:200]) * (training.magnitude("g")[:200] < 19.5))
rows = {
    "eight views": [turned(training.images[[wide]], turn)[0] for turn in range(8)],
    "whole, quasar,\ndeflector": [samples.part("first half", part)[wide] for part in ("images", "quasar", "deflector")],
}
gallery(rows, "One simulated quad")
plt.show()

# %% [markdown]
# ## No easy way out
#
# If quads were simply brighter or larger than the rest, a network would learn that and fail on the sky. Each
# contaminant is therefore scaled to the i magnitude of a random quad, and its parts lie as far apart as a quad's
# images. The area under the ROC curve (AUROC) is the chance that a quad outranks a contaminant;
# 0.5 means that a feature tells nothing. Colour does tell something, as it does in nature.


# %%
def features(cutouts):
    return {
        "i magnitude": cutouts.magnitude("i"),
        "rms radius (arcsec)": light_moments(cutouts.images.sum(axis=-1))[0] * DES.pixel_scale,
        "g − r": cutouts.magnitude("g") - cutouts.magnitude("r"),
    }


figure, axes = plt.subplots(1, 3, figsize=(11, 3.2), sharey=True)
for panel, (name, values) in zip(axes, features(training).items(), strict=True):
    bins = np.linspace(*np.percentile(values, [0.3, 99.7]), 30)
    panel.hist(
        [values[is_quad], values[~is_quad]],
        bins,
        histtype="step",
        label=["quads", "contaminants"],
        color=[BLUE, ORANGE],
    )
    area = metrics.bootstrap(metrics.auroc, is_quad, values, groups=training.meta["object"], draws=100)
    panel.set(xlabel=name, title="AUROC of higher values {:.2f} ({:.2f} to {:.2f})".format(*area))
    assert name != "i magnitude" or abs(area.value - 0.5) < 0.07
axes[0].set_ylabel("cutouts")
axes[0].legend(loc="upper left")
run.figure(figure, "trivial-features", *samples.data)

# %% [markdown]
# ## Beside real cutouts
#
# As in the paper, quads can be painted onto real galaxies; the Einstein radius then comes from the galaxy's measured
# velocity dispersion and a redshift estimated from its colour. There are few such galaxies, so they carry only 15% of
# the cutouts, in both classes alike, and each serves training, validation or test alone.
#
# The real quads and contaminants are colour JPEGs from the Legacy Surveys, with the display stretch undone. They
# have no i band, which is interpolated between r and z; bright cores are saturated; and JPEG has smoothed the noise
# and the colours. The last row puts simulated quads through the same treatment.

# %%
real = real_objects(cutouts)
if samples.galaxies is not None:
    red = training[(training.meta["kind"] == "red galaxy") & ~painted]
    rows = {
        "real galaxies": samples.galaxies.images[:9],
        "simulated\nred galaxies": red.images[:9],
        "quads on\nreal galaxies": training[is_quad & painted].images[:9],
    }
    if real is not None:
        rows |= {
            "real contaminants": real[~real.meta["is_quad"]].images[:9],
            "real quads": real[real.meta["is_quad"]].images[:9],
        }
        rows["simulated quads\nas pictures"] = through_pictures(training[is_quad & ~painted][:9]).images
    figure = gallery(rows, "Real and simulated, at one stretch", stretch=200)
    run.figure(figure, "real-and-simulated", "real", "injected", "simulated")
else:
    print("The real samples are absent, so this section is skipped. Get them with `lenslib fetch quads`.")

# %% [markdown]
# The simulated red galaxies follow the redshifts of deflectors, so they reach farther to the red than the real ones,
# which are near enough to have SDSS spectra. The noise of the survey table was measured on these same DES cutouts.

# %%
if samples.galaxies is not None:
    figure, (colour, size, noise) = plt.subplots(1, 3, figsize=(11, 3.5))
    for shift, (name, group, style) in enumerate(
        (("simulated", red, (GREY, 3)), ("real", samples.galaxies, (ORANGE, 5)))
    ):
        points = {"color": style[0], "markersize": style[1], "label": f"{name} red galaxies"}
        measured = features(group)
        colour.plot(measured["g − r"], group.magnitude("r") - group.magnitude("i"), "o", **points)
        size.plot(measured["i magnitude"], measured["rms radius (arcsec)"], "o", **points)
        low, middle, high = np.percentile(pixel_noise(group.images), [16, 50, 84], axis=0)
        noise.errorbar(np.arange(4) + 0.15 * shift, middle, [middle - low, high - middle], fmt="o", color=style[0])
    colour.set(xlabel="g − r", ylabel="r − i")
    colour.legend(loc="lower left", bbox_to_anchor=(0, 1))
    size.set(xlabel="i magnitude", ylabel="rms radius (arcsec)")
    noise.set(xlabel="band", ylabel="pixel-to-pixel noise (16–84%)", ylim=(0, None))
    noise.set_xticks(range(4), DES.bands)
    run.figure(figure, "calibration", "real", "simulated")

# %% [markdown]
# ## Beside the paper

# %%
pd.DataFrame(
    {
        "published": ["about 10⁶, after rotations", "about 10⁶", "5 × 10⁵", "20 lenses, 108 others"],
        "ours": [
            *(f"{count:,}" for count in (2 * sizes.half, sizes.validation, sizes.test)),
            "none" if real is None else f"{real.meta['is_quad'].sum()} quads, {np.sum(~real.meta['is_quad'])} others",
        ],
    },
    index=["training", "validation", "simulated test", "real test"],
)

# %%
run.finish()
