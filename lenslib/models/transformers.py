"""The transformer encoders of Grespan et al. 2024, with the layers of the authors' code."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from lenslib.models.layers import register
from lenslib.models.training import fast_dtype
from lenslib.surveys import KIDS, KIDS_UNIT

FILTERS = (16, 16, 32, 32, 64, 64, 128, 128)
HEADS = 8
BASE = 12_800
L2 = 0.01


def positional_code(positions: int, dimensions: int, alternate: str = "dimensions") -> np.ndarray:
    """Eqs. 4-5, (positions, dimensions). In the authors' code sine and cosine `alternate` over "positions"."""
    position, dimension = np.indices((positions, dimensions))
    angle = position / BASE ** (2 * (dimension // 2) / dimensions)
    odd = {"dimensions": dimension, "positions": position}[alternate] % 2 == 1
    return np.where(odd, np.cos(angle), np.sin(angle)).astype(np.float32)


@register
class Tokens(keras.Layer):
    """A feature map (batch, rows, columns, width) as tokens, scaled by sqrt(width), plus the positional code."""

    def __init__(self, alternate: str, **options: Any) -> None:
        super().__init__(**options)
        self.alternate = alternate

    def call(self, inputs: Any) -> Any:
        _, rows, columns, width = inputs.shape
        code = ops.cast(positional_code(rows * columns, width, self.alternate), self.compute_dtype)
        return ops.reshape(inputs, (-1, rows * columns, width)) * width**0.5 + code

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"alternate": self.alternate}


@register
class Penalised(keras.Model):
    """A classifier whose validation loss leaves out the L2 penalty, which would otherwise hide any overfitting."""

    def compute_loss(
        self, x: Any = None, y: Any = None, y_pred: Any = None, sample_weight: Any = None, training: bool = True
    ) -> Any:
        loss = ops.mean(keras.losses.binary_crossentropy(ops.reshape(y, (-1, 1)), y_pred))
        return loss + sum(self.losses) if training else loss


@dataclass(frozen=True)
class Encoder:
    """One of the networks. `bands` are its channels in order; `width` scales every layer, and 1 is as published."""

    name: str
    bands: str = "rigu"
    towers: int = 1
    first_dropout: int = 6  # the first convolution that dropout follows
    width: float = 1.0
    alternate: str = "dimensions"
    pictures: bool = False  # takes 8-bit colour pictures, not fluxes

    def inputs(self, images: np.ndarray, bands: str) -> np.ndarray:
        """The authors' scaling: coadd units clipped at 1e-9, times 1e11. Pictures get about the same sky noise."""
        channels = images[..., [bands.index(band) for band in self.bands]].astype(np.float32)
        return channels / 32 if self.pictures else (channels * (1e11 / KIDS_UNIT)).clip(-100, 100)

    def _units(self, published: int) -> int:
        return max(4, round(published * self.width))

    def _features(self, image: Any, tower: int = 0, regularised: bool = True) -> Any:
        penalty = keras.regularizers.L2(L2) if regularised else None
        for number, filters in enumerate(FILTERS, 1):
            size, name = 4 if number == 1 else 3, f"{number}_of_{tower}"
            image = layers.Conv2D(self._units(filters), size, kernel_regularizer=penalty, name=f"filters_{name}")(image)
            if number in (2, 4, 6):
                image = layers.MaxPooling2D()(image)
            image = layers.ELU()(image)  # after the pooling, which gives the same numbers in less time
            if self.towers == 1 or number % 2 == 0:
                image = layers.BatchNormalization(momentum=0.9, name=f"norm_{name}")(image)
            if number >= self.first_dropout and regularised:
                image = layers.Dropout(0.5)(image)
        return image

    def _attend(self, tokens: Any) -> Any:
        penalty = keras.regularizers.L2(L2)
        return layers.MultiHeadAttention(HEADS, tokens.shape[-1], dropout=0.2, kernel_regularizer=penalty)(
            tokens, tokens
        )

    def _dense(self, features: Any, *units: int) -> Any:
        for count in units:
            features = layers.Dropout(0.5)(layers.Dense(self._units(count), "elu")(features))
        return features

    def _score(self, attended: Any, skipped: Any, *head: int) -> Any:
        tokens = layers.LayerNormalization(epsilon=1e-6)(skipped + self._dense(attended, 256, 128))
        return layers.Dense(1, "sigmoid", dtype="float32")(self._dense(layers.GlobalAveragePooling1D()(tokens), *head))

    def _one_tower(self, image: Any) -> Any:
        tokens = Tokens(self.alternate)(self._features(image))
        for _ in range(2):
            tokens = self._attend(tokens) + self._attend(tokens)
        return self._score(tokens, tokens, 1024, 512, 128)

    def _two_towers(self, image: Any) -> Any:
        first, second = (Tokens(self.alternate)(self._features(image, tower)) for tower in range(2))
        side_by_side, chained = layers.Add()([self._attend(first) for _ in range(4)]), second
        for _ in range(4):
            chained = self._attend(chained)
        scores = [self._score(side_by_side, side_by_side, 512, 256, 64), self._score(chained, second, 512, 256, 64)]
        # It starts as a vote: from random weights, a short training could not bring the output near 0 or 1.
        start = {
            "kernel_initializer": keras.initializers.Constant(5),
            "bias_initializer": keras.initializers.Constant(-5),
        }
        return layers.Dense(1, "sigmoid", dtype="float32", **start)(layers.Concatenate(dtype="float32")(scores))

    def _convolutions_alone(self, image: Any) -> Any:
        return layers.Dense(1, "sigmoid", dtype="float32")(
            layers.GlobalAveragePooling2D()(self._features(image, regularised=False))
        )

    def _model(self, score: Callable[[Any], Any], name: str) -> keras.Model:
        image, policy = keras.Input((KIDS.size, KIDS.size, len(self.bands))), keras.config.dtype_policy()
        keras.config.set_dtype_policy(fast_dtype())
        try:
            return Penalised(image, score(image), name=name)
        finally:
            keras.config.set_dtype_policy(policy)

    def warm_start(self) -> keras.Model:
        """One tower's convolutions under a single output, unregularised. They learn far sooner than the whole."""
        return self._model(self._convolutions_alone, f"{self.name}-convolutions")

    def build(self, start: keras.Model | None = None) -> keras.Model:
        """The network. Each tower's convolutions begin as those of `start`, a trained `warm_start`."""
        model = self._model(self._one_tower if self.towers == 1 else self._two_towers, self.name)
        for layer in model.layers:
            if start is not None and "_of_" in layer.name:
                layer.set_weights(start.get_layer(layer.name[:-1] + "0").get_weights())
        return model


ENCODERS = {
    "M15": Encoder("M15"),
    "M16": Encoder("M16", towers=2),
    "M21": Encoder("M21"),
    "RIG": Encoder("RIG", "rig", first_dropout=5),
}
# Ours: for colour pictures, for the r band alone, and with the positional code as the authors programmed it.
ADAPTATIONS = {
    "RIG-pictures": Encoder("RIG-pictures", "irg", first_dropout=5, pictures=True),
    "M15-r": Encoder("M15-r", "r"),
    "M15-authors": Encoder("M15-authors", alternate="positions"),
}


def attention_maps(model: keras.Model, inputs: np.ndarray) -> np.ndarray:
    """The attention that each token receives in each layer, over all heads and queries: (n, layers, 5, 5)."""
    attending = [layer for layer in model.layers if isinstance(layer, layers.MultiHeadAttention)]
    tokens = keras.Model(model.input, [layer.input[0] for layer in attending])(inputs)
    weights = [
        layer(each, each, return_attention_scores=True)[1] for layer, each in zip(attending, tokens, strict=True)
    ]
    received = np.stack([np.asarray(ops.cast(each, "float32")).mean(axis=(1, 2)) for each in weights], axis=1)
    return received.reshape(*received.shape[:2], 5, 5)
