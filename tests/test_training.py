import subprocess
import sys

import keras
import numpy as np
import pytest

from lenslib.containers import Spectra
from lenslib.models import mcarthur
from lenslib.models.training import Schedule, load_history, load_model, predict, train


def test_the_network_is_the_papers_stack_of_one_dimensional_convolutions(quasars, monkeypatch):
    monkeypatch.setattr(mcarthur, "fast_dtype", lambda: "float32")
    plain = keras.Sequential([keras.Input((7781, 1))])
    for filters in (50, 50, 50, 100, 100, 100):
        plain.add(keras.layers.Conv1D(filters, 5, activation="relu", bias_initializer="random_normal"))
        plain.add(keras.layers.MaxPooling1D(2))
    for layer in (keras.layers.Flatten(), keras.layers.Dense(30, "relu"), keras.layers.Dense(25, "relu")):
        plain.add(layer)
    plain.add(keras.layers.Dense(1))
    ours = mcarthur.spectrum_network("ours", None)
    ours.set_weights([new.reshape(old.shape) for new, old in zip(plain.get_weights(), ours.weights, strict=True)])
    flux = mcarthur.network_input(quasars[:4])
    assert ours.count_params() == plain.count_params() == 502_531
    np.testing.assert_allclose(predict(ours, flux), predict(plain, flux[..., None]), atol=1e-5)


def test_the_input_is_scaled_as_the_authors_do_and_is_never_nan(quasars):
    whole = quasars[(quasars.ivar > 0).all(axis=1)][:3]
    theirs = (whole.flux - whole.flux.mean(1, keepdims=True)) / whole.flux.std(1, keepdims=True)
    np.testing.assert_allclose(mcarthur.network_input(whole), theirs / np.abs(theirs).max(1, keepdims=True), atol=1e-5)
    assert not mcarthur.network_input(Spectra(0 * whole.flux, 0 * whole.ivar, whole.meta)).any()


def test_the_networks_reload_in_a_fresh_process(tmp_path, rng):
    for model in (mcarthur.spectrum_network("whole", "sigmoid"), mcarthur.window_network("window")):
        model.save(tmp_path / f"{model.name}.keras")
        flux = rng.normal(size=(2, model.input_shape[1])).astype("f4")
        np.savez(tmp_path / f"{model.name}.npz", flux=flux, score=predict(model, flux))
    code = """
import keras, numpy as np
for name in ("whole", "window"):
    saved = np.load(f"{name}.npz")
    assert np.allclose(keras.saving.load_model(f"{name}.keras").predict_on_batch(saved["flux"])[:, 0], saved["score"])
"""
    assert subprocess.run([sys.executable, "-c", code], cwd=tmp_path).returncode == 0


def fit_line(folder, schedule, *, stop_in_round=None, validation_slope=3):
    def build():
        layers = [keras.Input((1,)), keras.layers.Dense(8), keras.layers.Dropout(0.1), keras.layers.Dense(1)]
        return keras.Sequential(layers)

    def batches(round_, rng):
        for x in rng.normal(size=(20, 16, 1)).astype("f4"):
            yield x, 3 * x
            if round_ == stop_in_round:
                raise KeyboardInterrupt

    folder.mkdir(exist_ok=True)
    x = np.linspace(-1, 1, 9)[:, None]
    train(folder, build, batches, (x, validation_slope * x), loss="mse", schedule=schedule, seed=5)
    return predict(load_model(folder), x)


def test_interrupted_training_ends_with_the_same_model(tmp_path):
    schedule = Schedule(3, learning_rate=0.05, decay=0.5, decay_steps=25)
    with pytest.raises(KeyboardInterrupt):
        fit_line(tmp_path / "resumed", schedule, stop_in_round=1)
    assert len(load_history(tmp_path / "resumed")) == 1
    whole = fit_line(tmp_path / "whole", schedule)
    np.testing.assert_array_equal(fit_line(tmp_path / "resumed", schedule, stop_in_round=0), whole)
    np.testing.assert_allclose(whole, np.linspace(-3, 3, 9), atol=0.3)


def test_training_stops_when_validation_worsens_and_keeps_the_best_round(tmp_path):
    kept = fit_line(tmp_path, Schedule(9, learning_rate=0.005, patience=2), validation_slope=-3)
    losses = load_history(tmp_path)["val_loss"]
    assert len(losses) == 3
    assert np.mean((kept + np.linspace(-3, 3, 9)) ** 2) == pytest.approx(losses[0], rel=1e-4)


def test_the_learning_rate_falls_in_steps():
    rates = [Schedule(1, decay=0.95, decay_steps=500).rate(step, 0) for step in (0, 499, 500, 1000)]
    assert rates == pytest.approx([1e-3, 1e-3, 0.95e-3, 0.9025e-3])
