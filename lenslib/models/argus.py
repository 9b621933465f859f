"""Argus, the stacked ensemble of Akhazhanov et al. 2022, Fig. 11."""

from collections.abc import Sequence

import keras
from keras import KerasTensor, layers

from lenslib.models.layers import InstanceNorm
from lenslib.models.quad_classifiers import INPUT_NOISE_VARIANCE, INPUT_SHAPE
from lenslib.models.training import layer_output
from lenslib.models.vae import frozen


def _blend(parts: Sequence[KerasTensor], units: int, name: str | None = None) -> KerasTensor:
    x = layers.Dropout(0.1)(InstanceNorm()(layers.Concatenate()(parts) if len(parts) > 1 else parts[0]))
    return layers.Dense(units, "relu", kernel_regularizer=keras.regularizers.L1L2(l1=2e-6, l2=2e-5), name=name)(x)


def argus(classifiers: Sequence[keras.Model], stacked_vaes: Sequence[keras.Model]) -> keras.Model:
    """Blend the frozen features of trained models. Only the blending layers, with their elastic net, can learn.

    `classifiers` have a layer "features". Each of `stacked_vaes` sits on another VAE, and so brings two encoders.
    """
    images = keras.Input(INPUT_SHAPE)
    noisy = layers.GaussianNoise(INPUT_NOISE_VARIANCE**0.5)(images)
    features = [frozen(layer_output(model, "features"), model.name)(noisy) for model in classifiers]
    codes = []
    for vae in stacked_vaes:
        first, decoder, second = (
            frozen(vae.get_layer(part), f"{vae.name}_{part}") for part in ("first_encoder", "first_decoder", "encoder")
        )
        codes.append(first(images))
        codes.append(second(decoder(codes[-1][0])))
    supervised = _blend([_blend(features, 256)], 128, name="supervised")
    means, deviations = (
        _blend(parts, 64, name) for parts, name in zip(zip(*codes, strict=True), ("means", "deviations"), strict=True)
    )
    unsupervised = _blend([means, deviations], 64, name="unsupervised")
    return keras.Model(
        images, layers.Dense(2, "softmax")(layers.Concatenate()([supervised, unsupervised])), name="Argus"
    )
