# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # 12 · Quads: the gated autoencoder
#
# **Reproduces** Fig. 7 and the second part of Sect. 4.2 of Akhazhanov et al. 2022.
#
# A variational autoencoder (VAE) squeezes an image through a short list of numbers, its *latent features*, and learns
# to redraw it. How many of them it uses says how complicated the images are.
#
# **Data.** The **simulated** cutouts of notebook 10. The kernels and the gate are the paper's; the filter counts, the
# decoder and the weight of the loss's two terms are a **reconstruction**. Outside the `paper` profile the networks
# are narrower and see far fewer images, so they use fewer features than fully trained ones would.

# %% tags=["parameters"]
profile = "quick"
seed = 0
cutouts = ""  # your own FITS cutouts, in subfolders galaxies/, quads/ and contaminants/

# %%
import matplotlib.pyplot as plt
import numpy as np

from lenslib.analysis import metrics
from lenslib.analysis.components import components_for, explained_variance
from lenslib.models.training import layer_output, load_model
from lenslib.pipeline.quad_models import QuadModels, apply_model
from lenslib.pipeline.quad_samples import QuadSamples
from lenslib.report.galleries import gallery
from lenslib.report.run import Run
from lenslib.report.style import BLUE, GREY, ORANGE
from lenslib.stamps import instance_normalise

run = Run("12_quads_vae", profile, seed)
sizes = run.profile.quads
samples = QuadSamples.open(sizes, seed, cutouts)
models = QuadModels(samples, sizes)
unseen = samples.cutouts("test")[:5000]
is_quad = np.asarray(unseen.meta["is_quad"])

# %% [markdown]
# ## Fig. 7A: the network
#
# Two 5 × 5 and two 9 × 9 convolutions together take in the whole 25-pixel cutout and give a vector $z$. Two dense
# layers read it side by side, and one gates the other:
#
# $$\mathrm{sigmoid}(W_\mathrm{upper}\, z) \odot W_\mathrm{lower}\, z.$$
#
# From that come a mean and a deviation for each latent feature. The decoder runs the convolutions in reverse. The loss
# is the squared error of the redrawn image plus a Kullback–Leibler term that keeps the features near a unit Gaussian.

# %%
vae = load_model(models.wide_vae("griz"))
encoder = vae.get_layer("encoder")
convolutions = [layer for layer in encoder.layers if hasattr(layer, "kernel_size")]
assert 1 + sum(layer.kernel_size[0] - 1 for layer in convolutions) == 25

images = instance_normalise(unseen.images[:10])
redrawn = apply_model(vae, images)
path = " → ".join("{0}×{0} ({1})".format(layer.kernel_size[0], layer.filters) for layer in convolutions)
title = f"convolutions {path} → gate → {sizes.wide_latent} means and deviations → decoder"
rows = {"unseen cutout": images, "redrawn": redrawn, "difference in i": (images - redrawn)[..., 2]}
captions = {"unseen cutout": np.where(is_quad[:10], "quad", "")}
run.figure(gallery(rows, title, captions=captions), "fig7a", *samples.data)

# %% [markdown]
# ## Fig. 7B: the classes along single features
#
# The VAE never saw a label. Of the features that vary most, here are the one that separates the classes least, two in
# between, and the one that separates them best.


# %%
def latent_means(vae, images):
    return apply_model(layer_output(vae.get_layer("encoder"), "mean"), images)


means = {"griz": latent_means(vae, unseen.images)}
active = np.argsort(-means["griz"].std(axis=0))[:32]
separation = np.array([metrics.auroc(is_quad, means["griz"][:, feature]) for feature in active])
chosen = np.argsort(np.abs(separation - 0.5))[[0, 16, 27, 31]]

figure, axes = plt.subplots(1, 4, figsize=(11.5, 2.9), sharey=True)
for panel, index in zip(axes, chosen, strict=True):
    values = means["griz"][:, active[index]]
    panel.hist(
        [values[is_quad], values[~is_quad]], 30, histtype="step", color=[BLUE, ORANGE], label=["quads", "contaminants"]
    )
    panel.set(
        xlabel=f"mean of feature {active[index]}", title=f"AUROC {max(separation[index], 1 - separation[index]):.2f}"
    )
axes[0].set_ylabel("cutouts")
figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper right", ncols=2)
run.figure(figure, "fig7b", *samples.data)

# %% [markdown]
# ## Fig. 7C: modes of the lower dense layer
#
# The paper draws that layer's weights as pictures. In our reconstruction its input is no longer a picture, so we draw
# what each unit responds to instead: the covariance of its output with every pixel. We pick strong units that are
# unlike each other.

# %%
lower = apply_model(layer_output(encoder, "lower"), unseen.images)
correlation, units = np.abs(np.corrcoef(lower.T)), [int(lower.std(axis=0).argmax())]
while len(units) < 8:
    units.append(int((lower.std(axis=0) * (1 - correlation[units].max(axis=0))).argmax()))
modes = np.einsum("nu,nyxb->uyxb", lower[:, units] - lower[:, units].mean(axis=0), instance_normalise(unseen.images))

figure, axes = plt.subplots(4, 8, figsize=(9, 5), subplot_kw={"xticks": [], "yticks": []})
for column, (unit, mode) in enumerate(zip(units, modes, strict=True)):
    axes[0, column].set_title(f"unit {unit}", loc="center")
    for row, band in enumerate("griz"):
        picture = axes[row, column].imshow(mode[..., row] / np.abs(mode).max(), cmap="RdBu_r", vmin=-1, vmax=1)
        axes[row, 0].set_ylabel(band, rotation=0, labelpad=8)
figure.colorbar(picture, ax=axes, shrink=0.7, label="covariance over the mode's largest")
figure.supxlabel("each panel is 6.6″ across; north up, east left", size=8)
run.figure(figure, "fig7c", *samples.data)

# %% [markdown]
# ## Fig. 7D: how many dimensions
#
# One VAE is trained for each band and one for all four. Ordinary PCA on their latent means tells how many directions
# carry the variance. The intervals resample the images; they do not cover the difference between training runs.

# %%
for index, band in enumerate("griz"):
    means[band] = latent_means(load_model(models.wide_vae(band)), unseen.images[..., [index]])

figure, axes = plt.subplots(figsize=(7, 4.3))
for bands, features in means.items():
    curve = explained_variance(features)
    label = f"{bands}: {components_for(0.95, curve)} for 95%, {components_for(0.99, curve)} for 99%"
    axes.semilogx(np.arange(1, len(curve) + 1), curve, label=label, **({"color": "black"} if bands == "griz" else {}))
    if bands in ("griz", "r"):
        # The leading 256 axes hold all that matters, and are far quicker to resample.
        leading = features @ np.linalg.eigh(np.cov(features.T))[1][:, -max(256, components_for(0.9999, curve)) :]
        for percent in (95, 99):

            def dimensions(rows, share=percent / 100):
                return components_for(share, explained_variance(rows))

            needed = metrics.bootstrap(dimensions, leading, groups=unseen.meta["object"], draws=40)
            needed = needed._replace(high=max(needed.high, needed.value))  # repeated images span fewer dimensions
            run.claim(f"latent-{percent}-{bands}", needed, "simulated", figure="fig7d")
axes.plot([16, 128], [0.95, 0.99], "*", color="black", markersize=9, label="published, griz")
axes.plot([12, 64], [0.95, 0.99], "*", color=GREY, markersize=9, label="published, r")
axes.set(xlabel=f"principal components of {sizes.wide_latent} latent means", ylabel="share of the variance")
axes.legend(loc="lower right")
run.figure(figure, "fig7d", *samples.data)

# %% [markdown]
# ## Beside the paper

# %%
run.finish()
