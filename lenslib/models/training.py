"""The one training loop: seeded, checkpointed after every round, and the same whether or not it was interrupted."""

import json
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras
import numpy as np
from astropy.table import Table

from lenslib.cache import atomic

Batch = tuple[np.ndarray, Any]


@dataclass(frozen=True)
class Schedule:
    """Adam's learning rate falls by `decay` every `decay_steps` batches, and by `plateau_decay` after each round
    that does not improve on the best validation loss. Training stops after `patience` such rounds in a row."""

    rounds: int
    learning_rate: float = 1e-3
    decay: float = 1.0
    decay_steps: int = 1
    plateau_decay: float = 1.0
    patience: int | None = None

    def rate(self, step: int, plateaus: int) -> float:
        return self.learning_rate * self.decay ** (step // self.decay_steps) * self.plateau_decay**plateaus


def fast_dtype() -> str:
    """bfloat16 doubles the speed of convolutions on processors that have it, and is far slower on others."""
    cpuinfo = Path("/proc/cpuinfo")
    return "mixed_bfloat16" if cpuinfo.is_file() and "avx512_bf16" in cpuinfo.read_text() else "float32"


def predict(model: keras.Model, inputs: np.ndarray, batch_size: int = 32) -> np.ndarray:
    """The model's output in float32, without the axis of a single unit."""
    if not len(inputs):
        return np.zeros(0, np.float32)
    parts = [model.predict_on_batch(inputs[start : start + batch_size]) for start in range(0, len(inputs), batch_size)]
    outputs = np.concatenate(parts).astype(np.float32)
    return outputs[:, 0] if outputs.shape[1:] == (1,) else outputs


def layer_output(model: keras.Model, name: str) -> keras.Model:
    """The part of a model from its input to the named layer."""
    return keras.Model(model.input, model.get_layer(name).output)


def load_model(folder: Path) -> keras.Model:
    """The best model of a finished `train`."""
    return keras.saving.load_model(folder / "best.keras", compile=False)


def load_history(folder: Path) -> Table:
    """One row per round: `step`, `examples`, `seconds`, `loss` and `val_loss`."""
    return Table(json.loads((folder / "history.json").read_text()))


def _prefetched(batches: Iterable[Batch], depth: int = 16) -> Iterator[Batch]:
    source = iter(batches)
    with ThreadPoolExecutor(1) as worker:
        ahead = deque(worker.submit(next, source, None) for _ in range(depth))
        while (batch := ahead.popleft().result()) is not None:
            ahead.append(worker.submit(next, source, None))
            yield batch


def _reseed_layers(model: keras.Model, rng: np.random.Generator) -> None:
    """Dropout and noise generators are not saved with a model, so each round sets them."""
    for variable in model.variables:
        if variable.name == "seed_generator_state":
            variable.assign(rng.integers(2**30, size=2))


def _start_optimizer(model: keras.Model, loss: Any) -> None:
    """A model that is already compiled keeps its traced steps, which take seconds to make, and forgets its momentum."""
    if not model.compiled:
        model.compile(keras.optimizers.Adam(), loss, jit_compile=False)
    for variable in model.optimizer.variables:
        variable.assign(keras.ops.zeros_like(variable))


def _stalled(history: list[dict[str, float]]) -> np.ndarray:
    """For each round, whether it failed to beat every earlier one."""
    losses = np.array([np.inf, *(entry["val_loss"] for entry in history)])
    return losses[1:] >= np.minimum.accumulate(losses)[:-1]


def train(
    folder: Path,
    build: Callable[[], keras.Model],
    batches: Callable[[int, np.random.Generator], Iterable[Batch]],
    validation: Batch,
    *,
    loss: Any,
    schedule: Schedule,
    seed: int,
) -> None:
    """Train `build()` into `folder`, or carry on from the last round finished there.

    `batches(round, rng)` gives a round's (inputs, targets). The round with the lowest validation loss is kept.
    """
    record = folder / "history.json"
    history = json.loads(record.read_text()) if record.exists() else []
    keras.utils.set_random_seed(seed)
    if history:
        model = keras.saving.load_model(folder / f"round-{len(history)}.keras")
    else:
        model = build()
        _start_optimizer(model, loss)

    while len(history) < schedule.rounds:
        stalled = _stalled(history)
        if schedule.patience and stalled[-schedule.patience :].sum() == schedule.patience:
            break
        entry: dict[str, Any] = dict(history[-1]) if history else {"step": 0, "examples": 0, "seconds": 0.0}
        start, rng = time.perf_counter(), np.random.default_rng([seed, len(history)])
        _reseed_layers(model, rng)
        model.reset_metrics()
        for inputs, targets in _prefetched(batches(len(history), rng)):
            model.optimizer.learning_rate = schedule.rate(entry["step"], int(stalled.sum()))
            entry["loss"] = model.train_on_batch(inputs, targets, return_dict=True)["loss"]
            entry["step"] += 1
            entry["examples"] += len(inputs)
        entry["val_loss"] = model.evaluate(*validation, batch_size=32, verbose=0, return_dict=True)["loss"]
        entry["seconds"] += time.perf_counter() - start
        if not np.isfinite(entry["val_loss"]):
            raise FloatingPointError(f"{model.name} diverged in round {len(history) + 1}")
        history.append(entry)
        for name in [f"round-{len(history)}"] + ([] if _stalled(history)[-1] else ["best"]):
            with atomic(folder / f"{name}.keras") as scratch:
                model.save(scratch)
        with atomic(record) as scratch:
            scratch.write_text(json.dumps(history))
        (folder / f"round-{len(history) - 1}.keras").unlink(missing_ok=True)
        progress = f"round {len(history)}/{schedule.rounds}, validation loss {entry['val_loss']:.4g}"
        print(f"{model.name}: {progress}, {entry['seconds']:.0f} s", file=sys.stderr, flush=True)
