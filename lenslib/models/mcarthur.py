"""The classifier and the redshift network of McArthur et al. 2025, Sects. 3.1.2 and 3.2.2."""

import keras
import numpy as np
from keras import layers

from lenslib.containers import Spectra
from lenslib.models.training import fast_dtype
from lenslib.surveys import DESI_WAVE

FILTERS = (50, 50, 50, 100, 100, 100)
DETECTORS = 30
WINDOW = 380  # pixels that leave the sixth block as two positions


def network_input(spectra: Spectra) -> np.ndarray:
    """The authors' scaling, (n, 7781): zero mean and a largest absolute value of 1. A flat spectrum gives zeros."""
    flux = spectra.filled()
    flux -= flux.mean(axis=1, keepdims=True)
    peak = np.abs(flux).max(axis=1, keepdims=True)
    return flux / np.where(peak > 0, peak, 1)


def _features(flux: keras.KerasTensor) -> keras.KerasTensor:
    """Six blocks of convolution, ReLU and pooling.

    Written in two dimensions with the ReLU after the pooling, which gives the same numbers in less time.
    """
    dtype = fast_dtype()
    features = layers.Reshape((1, -1, 1))(flux)
    for block, filters in enumerate(FILTERS):
        features = layers.Conv2D(filters, (1, 5), name=f"convolution_{block}", dtype=dtype)(features)
        features = layers.ReLU(dtype=dtype)(layers.MaxPooling2D((1, 2), dtype=dtype)(features))
    return layers.Flatten()(features)


def spectrum_network(name: str, activation: str | None, start: keras.Model | None = None) -> keras.Model:
    """The 502,531-parameter network: "sigmoid" for the classifier, None for redshift.

    With `start`, the convolutions begin as that model's.
    """
    flux = keras.Input((DESI_WAVE.size,))
    hidden = layers.Dense(25, "relu")(layers.Dense(30, "relu")(_features(flux)))
    model = keras.Model(flux, layers.Dense(1, activation)(hidden), name=name)
    for layer in model.layers:
        if start is not None and isinstance(layer, layers.Conv2D):
            layer.set_weights(start.get_layer(layer.name).get_weights())
    return model


def window_network(name: str) -> keras.Model:
    """The same convolutions on a WINDOW-pixel piece of a spectrum, asked only whether [OII] is in its middle.

    The answer is 1 - exp(-activation) of the first DETECTORS channels, which must therefore be silent on all else.
    Summed over a whole spectrum they still stand out, which a freely weighted head's features would not.
    """
    flux = keras.Input((WINDOW,))
    detectors = layers.Reshape((-1, FILTERS[-1]))(_features(flux))[..., :DETECTORS]
    activation = keras.ops.sum(layers.Flatten()(detectors), axis=1, keepdims=True) / DETECTORS
    return keras.Model(flux, 1 - 0.99 * keras.ops.exp(-activation), name=name)
