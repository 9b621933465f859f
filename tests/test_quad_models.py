import subprocess
import sys

import keras
import numpy as np
import pytest
from sklearn.decomposition import PCA, KernelPCA

from lenslib.analysis.components import components_for, explained_variance, kernel_pca
from lenslib.models.argus import argus
from lenslib.models.layers import Orthogonal, Polar, Sampling
from lenslib.models.quad_classifiers import ARCHITECTURES, Design, quad_classifier
from lenslib.models.training import predict
from lenslib.models.vae import gated_vae
from lenslib.pipeline.quad_models import ARGUS_CLASSIFIERS

SMALL = Design(width=0.06, depth=1)
IMAGES = np.random.default_rng(0).normal(size=(4, 25, 25, 4)).astype("f4")


@pytest.fixture(scope="module")
def models():
    built = {name: quad_classifier(name, SMALL) for name in ARCHITECTURES}
    stacked = [gated_vae(name, 4, 128, SMALL, gated_vae("below", 4, 128, SMALL)) for name in ("VAE_Q", "VAE_D")]
    components = [quad_classifier(name, SMALL) for name in ARGUS_CLASSIFIERS]
    built["VAE"], built["stacked"] = (
        gated_vae("VAE", 4, 8, SMALL),
        gated_vae("stacked", 4, 8, SMALL, gated_vae("b", 4, 8, SMALL)),
    )
    return built | {"Argus": argus(components, stacked)}


@pytest.mark.parametrize(
    ("name", "published"), [("CNNS", 8.8e6), ("LensFlow", 8.8e6), ("NaiveNetV2", 2.4e6), ("NaiveNetV2-polar", 2.4e6)]
)
def test_full_width_has_the_published_size(name, published):
    assert quad_classifier(name, Design()).count_params() == pytest.approx(published, rel=0.035)


def test_every_model_reloads_in_a_fresh_process(models, tmp_path):
    for name, model in models.items():
        model.save(tmp_path / f"{name}.keras")
    np.savez(tmp_path / "outputs.npz", images=IMAGES, **{name: model(IMAGES) for name, model in models.items()})
    code = f"""
import keras, numpy as np, lenslib.models.layers
saved = np.load("outputs.npz")
for name in {list(models)}:
    np.testing.assert_allclose(keras.saving.load_model(name + ".keras")(saved["images"]), saved[name], atol=1e-5)
"""
    assert subprocess.run([sys.executable, "-c", code], cwd=tmp_path).returncode == 0


def test_argus_has_the_papers_sizes_and_trains_its_blend_alone(models):
    model = models["Argus"]
    inputs = sorted(tuple(layer.kernel.shape) for layer in model.layers if isinstance(layer, keras.layers.Dense))
    assert inputs == [(128, 64), (192, 2), (256, 128), (512, 64), (512, 64), (768, 256)]
    assert len(model.trainable_weights) == 12
    component = model.get_layer("AttnNet")
    np.testing.assert_array_equal(component(IMAGES, training=True), component(IMAGES))


def test_input_noise_has_the_papers_variance_in_training_only(models):
    noise = next(layer for layer in models["CNNS"].layers if isinstance(layer, keras.layers.GaussianNoise))
    assert np.var(noise(0 * IMAGES, training=True)) == pytest.approx(0.062, rel=0.05)
    np.testing.assert_allclose(predict(models["CNNS"], IMAGES).sum(axis=1), 1, atol=1e-5)
    np.testing.assert_array_equal(noise(IMAGES), IMAGES)


def test_a_rotation_is_a_shift_in_the_polar_view():
    np.testing.assert_allclose(Polar()(np.rot90(IMAGES, axes=(1, 2))), np.roll(Polar()(IMAGES), -8, axis=2), atol=1e-5)


def test_the_kl_term_is_that_of_a_gaussian():
    layer = Sampling(1.0)
    drawn = layer([np.full((4000, 1), 3, "f4"), np.full((4000, 1), np.log(2), "f4")], training=True)
    assert float(layer.losses[0]) == pytest.approx(np.log(1 / 2) + (4 + 9) / 2 - 0.5, rel=1e-4)
    assert (np.mean(drawn), np.std(drawn)) == pytest.approx((3, 2), abs=0.12)


def test_orthogonal_regularisation_spares_only_orthonormal_filters(rng):
    kernel = np.linalg.qr(rng.normal(size=(18, 5)))[0].reshape(3, 3, 2, 5).astype("f4")
    assert [float(Orthogonal(1)(scale * kernel)) for scale in (1, 2)] == pytest.approx([0, 3 / 5], abs=1e-5)


def test_kernel_pca_with_every_row_a_landmark_is_exact(rng):
    rows = rng.normal(size=(120, 6)) * [3, 2, 1, 1, 1, 1]
    ours, exact = kernel_pca(rows, np.array_split(rows, 4), 0.02), KernelPCA(kernel="rbf", gamma=0.02).fit(rows)
    np.testing.assert_allclose(ours.cumulative[:20], (np.cumsum(exact.eigenvalues_) / exact.eigenvalues_.sum())[:20])
    np.testing.assert_allclose(np.abs(ours.project(rows, 2)), np.abs(exact.transform(rows)[:, :2]), atol=1e-6)
    assert ours.captured == pytest.approx(1) and kernel_pca(rows[:8], [rows], 0.02).captured < 0.9
    assert components_for(0.8, explained_variance(rows)) == PCA(0.8).fit(rows).n_components_
