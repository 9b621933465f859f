"""Timing lenslib through each interface, and the papers' networks beside it."""

import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import keras
import numpy as np

from lenslib.models.argus import argus
from lenslib.models.finders import Muon
from lenslib.models.mcarthur import spectrum_network
from lenslib.models.quad_classifiers import Design, quad_classifier
from lenslib.models.transformers import Encoder
from lenslib.models.vae import gated_vae
from lenslib.pipeline.quad_models import ARGUS_CLASSIFIERS
from lenslib.profiles import PAPER

# A child's peak memory starts at its parent's, so a small Python stands between this kernel and the command.
MEASURED = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def seconds(action: Callable[[], object], repeats: int) -> np.ndarray:
    """Wall-clock times of repeated calls."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return np.array(times)


def rate(action: Callable[[], object], count: int) -> float:
    """Objects a second in a call that handles `count`, which is repeated until half a second has passed."""
    times = [*seconds(action, 1)]
    while sum(times) < 0.5 and len(times) < 5:
        times += [*seconds(action, 1)]
    return count / float(np.median(times))


def step_rates(model: keras.Model, is_finder: bool, batch_size: int) -> tuple[float, float]:
    """Examples a second in a training step, and in a forward pass alone."""
    inputs = np.random.default_rng(0).standard_normal((batch_size, *model.input.shape[1:]), np.float32)
    targets = np.zeros_like(model.predict_on_batch(inputs), np.float32)
    model.compile(Muon() if is_finder else "adam", "mse", jit_compile=False)
    model.train_on_batch(inputs, targets)
    model.predict_on_batch(inputs)
    steps = partial(model.train_on_batch, inputs, targets), partial(model.predict_on_batch, inputs)
    return rate(steps[0], batch_size), rate(steps[1], batch_size)


def command(*arguments: str | Path) -> float:
    """Run `lenslib ARGUMENTS`. Returns its peak memory in GB."""
    line: list[str | Path] = [sys.executable, "-c", MEASURED, Path(sys.executable).with_name("lenslib"), *arguments]
    return float(subprocess.check_output(line)) / (1e9 if sys.platform == "darwin" else 1e6)


def papers_network(kind: str, width: float) -> keras.Model:
    """With random weights, which cost the same time. A `width` of 1 is the published size."""
    if kind == "spectra":
        return spectrum_network("classifier", "sigmoid")
    if kind == "arcs":
        return Encoder("M15", width=width).build()
    design, latent = Design(width=width), PAPER.quads.latent
    vaes = [gated_vae(name, 4, latent, design, gated_vae(f"{name}_first", 4, latent, design)) for name in "QD"]
    return argus([quad_classifier(name, design) for name in ARGUS_CLASSIFIERS], vaes)


def predict_rate(model: keras.Model, count: int, repeats: int) -> np.ndarray:
    """Objects a second under Keras `predict` on arrays in memory, at the better of two batch sizes."""
    inputs = np.random.default_rng(0).standard_normal((count, *model.input.shape[1:]), np.float32)

    def rates(batch_size: int, rows: int, times: int) -> np.ndarray:
        return rows / seconds(lambda: model.predict(inputs[:rows], batch_size, verbose=0), times)

    trials = {size: rates(size, min(count, 256), 2)[-1] for size in (32, 128) if size <= count}  # the first call traces
    return rates(max(trials, key=trials.__getitem__), count, repeats)
