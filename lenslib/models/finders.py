"""The finders' networks, their optimiser, and their export for searching."""

import contextlib
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
from keras import KerasTensor, layers, ops

from lenslib.finders.views import CHANNELS, GRIDS
from lenslib.models.layers import register
from lenslib.models.training import fast_dtype

# For each stage of a network: its channels, the stride of its first convolution, and the residual ones that follow.
STAGES: dict[str, dict[str, tuple[tuple[int, int, int], ...]]] = {
    "arcs": {
        "screen": ((16, 2, 0), (32, 2, 0), (32, 2, 1), (48, 2, 0)),
        "judge": ((32, 2, 0), (64, 2, 2), (96, 2, 1), (96, 2, 0)),
    },
    "quads": {
        "screen": ((16, 2, 0), (32, 2, 1), (48, 2, 0)),
        "judge": ((32, 1, 0), (48, 2, 2), (64, 2, 2), (96, 2, 0)),
    },
}
OUTPUTS = {"arcs": 1, "quads": 2}
MEMBERS = 4


@register
class Muon(keras.optimizers.Muon):
    """Muon for convolutions too, each taken as one matrix. Keras gives it only to dense layers."""

    def _should_use_adamw(self, variable: Any) -> bool:
        return len(variable.shape) < 2 or variable.shape[-1] < 8

    def _muon_update_step(self, gradient: Any, variable: Any, lr: Any, m: Any) -> None:
        self.assign(m, self.momentum * m + gradient)
        ahead = ops.reshape(gradient + self.momentum * m, (-1, variable.shape[-1]))
        step = self.zeropower_via_newtonschulz5(ahead, self.ns_steps) * (self.rms_rate * max(ahead.shape) ** 0.5)
        self.assign_sub(variable, ops.cast(lr, variable.dtype) * ops.reshape(step, variable.shape))


def _tower(image: KerasTensor, stages: Sequence[tuple[int, int, int]], outputs: int, name: str, dtype: str) -> Any:
    """Plain residual convolutions. They need no normalising layers, which would cost a third of the time."""
    for channels, stride, residuals in stages:
        options = {"padding": "same", "activation": "relu", "dtype": dtype}
        image = layers.Conv2D(channels, 3, stride, kernel_initializer="he_normal", **options)(image)
        for _ in range(residuals):
            small = keras.initializers.VarianceScaling(0.3)
            image = layers.Add(dtype=dtype)(
                [image, layers.Conv2D(channels, 3, kernel_initializer=small, **options)(image)]
            )
    hidden = layers.Dense(stages[-1][0], "relu")(layers.Flatten()(image))
    return layers.Dense(outputs, kernel_initializer="zeros", name=name)(hidden)


def image_networks(kind: str, dtype: str | None = None) -> keras.Model:
    """The small screen and the larger judge side by side, so that one stream trains both. Gives both logits."""
    size, dtype = GRIDS[kind].size, dtype or fast_dtype()
    planes = keras.Input((CHANNELS, size, size))
    image = layers.Permute((2, 3, 1), dtype=dtype)(planes)
    towers = [_tower(image, stages, OUTPUTS[kind], name, dtype) for name, stages in STAGES[kind].items()]
    return keras.Model(planes, layers.Concatenate()(towers), name=f"{kind}-finder")


def line_network(inputs: int) -> keras.Model:
    """The logits that a proposed redshift is a real source, from MEMBERS networks that train side by side."""
    features, logits = keras.Input((inputs,)), []
    for _ in range(MEMBERS):
        hidden = features
        for units in (128, 64, 64):
            hidden = layers.Dropout(0.1)(layers.Dense(units, "relu", kernel_initializer="he_normal")(hidden))
        logits.append(layers.Dense(1, kernel_initializer="zeros")(hidden))
    return keras.Model(features, layers.Concatenate()(logits), name="spectra-finder")


def line_judge(members: keras.Model) -> keras.Model:
    """The mean of a `line_network`'s logits. Where a spectrum is unlike any mock, their errors partly cancel."""
    return keras.Model(members.input, layers.Average(name="judge")(members.layers[-1].input))


def export(model: keras.Model, folder: Path, names: Sequence[str]) -> None:
    """Write the part of a float32 model that ends in each named layer as NAME.onnx."""
    for name in names:
        part = keras.Model(model.input, model.get_layer(name).output)
        part(ops.zeros((1, *model.input.shape[1:])))
        with contextlib.redirect_stdout(io.StringIO()):
            part.export(str(folder / f"{name}.onnx"), format="onnx", verbose=False)
