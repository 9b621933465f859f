"""Layers that Keras lacks. Import this module before loading a model that uses them."""

from typing import Any

import keras
import numpy as np
from keras import ops

register = keras.saving.register_keras_serializable("lenslib")


@register
class InstanceNorm(keras.Layer):
    """Zero mean and unit variance over everything but the batch. It has no weights and no running statistics."""

    def call(self, inputs: Any) -> Any:
        mean, variance = ops.moments(inputs, list(range(1, len(inputs.shape))), keepdims=True)
        return (inputs - mean) * ops.rsqrt(variance + 1e-4)

    def compute_output_shape(self, input_shape: tuple[int, ...]) -> tuple[int, ...]:
        return input_shape


@register
class Polar(keras.Layer):
    """Resample (batch, size, size, bands) to (batch, radii, angles, bands), so that a rotation becomes a shift."""

    def __init__(self, radii: int = 16, angles: int = 32, **options: Any) -> None:
        super().__init__(**options)
        self.radii, self.angles = radii, angles

    def build(self, input_shape: tuple[int, ...]) -> None:
        size = input_shape[1]
        centre = (size - 1) / 2
        radius = (np.arange(self.radii) + 0.5) / self.radii * centre
        places = np.outer(radius, np.exp(2j * np.pi * np.arange(self.angles) / self.angles)).ravel()
        rows, columns = (
            (1 - np.abs(centre + along[:, None] - np.arange(size))).clip(0) for along in (places.imag, places.real)
        )
        self.bilinear = np.einsum("py,px->yxp", rows, columns).reshape(size * size, -1).astype(np.float32)

    def call(self, inputs: Any) -> Any:
        bands = inputs.shape[-1]
        pixels = ops.reshape(ops.transpose(inputs, (0, 3, 1, 2)), (-1, len(self.bilinear)))
        polar = ops.reshape(ops.matmul(pixels, self.bilinear), (-1, bands, self.radii, self.angles))
        return ops.transpose(polar, (0, 2, 3, 1))

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"radii": self.radii, "angles": self.angles}


@register
class Sampling(keras.Layer):
    """Draw from N(mean, sigma) in training, else give the mean; add `weight` times the KL divergence to the loss."""

    def __init__(self, weight: float, **options: Any) -> None:
        super().__init__(**options)
        self.weight = weight
        self.seed_generator = keras.random.SeedGenerator()

    def call(self, inputs: list[Any], training: bool = False) -> Any:
        mean, log_sigma = inputs
        divergence = 0.5 * ops.sum(ops.square(mean) + ops.exp(2 * log_sigma) - 1 - 2 * log_sigma, axis=1)
        self.add_loss(self.weight * ops.mean(divergence))
        if not training:
            return mean
        return mean + ops.exp(log_sigma) * keras.random.normal(ops.shape(mean), seed=self.seed_generator)

    def compute_output_shape(self, input_shape: list[tuple[int, ...]]) -> tuple[int, ...]:
        return input_shape[0]

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"weight": self.weight}


@register
class Orthogonal(keras.Regularizer):
    """`strength` times the mean of |W'W - I| over a kernel's output channels, convolutions included."""

    def __init__(self, strength: float) -> None:
        self.strength = strength

    def __call__(self, kernel: Any) -> Any:
        columns = ops.reshape(kernel, (-1, kernel.shape[-1]))
        return self.strength * ops.mean(
            ops.abs(ops.matmul(ops.transpose(columns), columns) - ops.eye(kernel.shape[-1]))
        )

    def get_config(self) -> dict[str, Any]:
        return {"strength": self.strength}
