# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # 11 · Quads: kernel PCA and tSNE
#
# **Reproduces** Fig. 6 and the first part of Sect. 4.2 of Akhazhanov et al. 2022.
#
# Before training on labels, the paper asks whether quads and contaminants fall apart without them.
#
# **Data.** The **simulated** cutouts of notebook 10, instance normalised and randomly turned. The paper uses 100,000;
# the `standard` profile does too for the kernel PCA, and fewer for tSNE.

# %% tags=["parameters"]
profile = "quick"
seed = 0
cutouts = ""  # your own FITS cutouts, in subfolders galaxies/, quads/ and contaminants/

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.manifold import TSNE
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier

from lenslib.analysis import metrics
from lenslib.analysis.components import components_for, kernel_pca
from lenslib.pipeline.quad_samples import QuadSamples
from lenslib.report.run import Run
from lenslib.report.style import BLUE, GREY, ORANGE
from lenslib.stamps import instance_normalise, turned

run = Run("11_quads_embeddings", profile, seed)
sizes = run.profile.quads
samples = QuadSamples.open(sizes, seed, cutouts)
training = samples.cutouts("first half")


def augmented(count, rng):
    """`count` random cutouts as rows of 2500 numbers, a few hundred at a time."""
    for start in range(0, count, 500):
        rows = np.sort(rng.choice(len(training), min(500, count - start), replace=False))
        yield instance_normalise(turned(training.images[rows], rng.integers(8))).reshape(len(rows), -1)


# %% [markdown]
# ## Kernel PCA
#
# Ordinary principal component analysis (PCA) finds the directions in which images vary most. Kernel PCA does the same
# after mapping each image into a space where similarity is
#
# $$k(x, y) = \exp\left(-\gamma\, \lVert x - y \rVert^2\right).$$
#
# The exact method needs the kernel of every pair: 80 GB for 100,000 images. We approximate it through a set of
# landmark images, so that memory does not depend on the count. The paper gives no γ; we take the usual default, one
# over the number of pixels.

# %%
rng = run.rng("kpca")
gamma = 1 / training.images[0].size


def fit(count, gamma):
    return kernel_pca(np.concatenate(list(augmented(sizes.kpca_landmarks, rng))), augmented(count, rng), gamma)


kpca = fit(sizes.kpca_images, gamma)
print(f"The landmarks capture {kpca.captured:.0%} of the exact kernel's variance.")

# %% [markdown]
# How many components hold 95% of that? The interval spans repeats on a twentieth as many images and fresh landmarks.
# The count depends strongly on γ: a wider kernel is nearer to ordinary PCA. Noise alone fills many dimensions.

# %%
repeat_size = max(500, sizes.kpca_images // 20)
needed = components_for(0.95, kpca.cumulative)
repeats = [needed, *(components_for(0.95, fit(repeat_size, gamma).cumulative) for _ in range(4))]
run.claim("kpca-95", metrics.Estimate(needed, min(repeats), max(repeats)), "simulated", figure="fig6a")
curves = {"γ": kpca.cumulative, "γ / 10": fit(repeat_size, gamma / 10).cumulative}

shown = training[: sizes.tsne_images]
is_quad = np.asarray(shown.meta["is_quad"])
components = kpca.project(instance_normalise(shown.images).reshape(len(shown), -1), 50)


def plot_classes(axes, points):
    """Quads and contaminants alternate, so neither hides the other."""
    axes.scatter(*points.T[:2], s=5, c=np.where(is_quad, BLUE, ORANGE), linewidths=0, rasterized=True)
    axes.legend([axes.scatter([], [], color=colour) for colour in (BLUE, ORANGE)], ["quads", "contaminants"])


figure, (plane, variance) = plt.subplots(1, 2, figsize=(10, 4.3))
plot_classes(plane, components)
plane.set(xlabel="first kernel component", ylabel="second kernel component")
for (name, curve), style in zip(curves.items(), ("-", "--"), strict=True):
    label = f"{name}: {components_for(0.95, curve)} components for 95%"
    variance.semilogx(np.arange(1, len(curve) + 1), curve, style, color="black", label=label)
variance.axhline(0.95, color=GREY, linewidth=0.6)
variance.plot(8, 0.95, "*", color=GREY, markersize=10, label="published")
variance.set(xlabel="components", ylabel="share of the variance")
variance.legend(loc="lower right")
run.figure(figure, "fig6a", *samples.data)

# %% [markdown]
# ## tSNE
#
# tSNE lays the images out in a plane so that neighbours stay neighbours. We give it the first 50 kernel components.
# Its axes mean nothing, and neither do distances between clumps.

# %%
embedding = TSNE(perplexity=30, max_iter=600, random_state=seed).fit_transform(components)
figure, axes = plt.subplots(figsize=(6, 5.5))
plot_classes(axes, embedding)
axes.set(xlabel="tSNE 1", ylabel="tSNE 2")
run.figure(figure, "fig6b", *samples.data)

# %% [markdown]
# ## Beside the paper
#
# The paper sees little separation in the first two components and much more in tSNE. To put a number on that, each
# cutout is scored by the labels of its 15 nearest neighbours, leaving out those that share its real galaxy.

# %%
spaces = {"first two components": components[:, :2], "50 components": components, "tSNE": embedding}
groups, rows = np.asarray(shown.meta["object"]), []
for name, points in spaces.items():
    votes = cross_val_predict(
        KNeighborsClassifier(15), points, is_quad, groups=groups, cv=GroupKFold(5), method="predict_proba"
    )
    rows.append((name, str(metrics.bootstrap(metrics.auroc, is_quad, votes[:, 1], groups=groups, draws=200))))
pd.DataFrame(rows, columns=["space", "AUROC of the neighbours' vote"])

# %%
run.finish()
