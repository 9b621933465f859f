"""The gated variational autoencoder (VAE) of Akhazhanov et al. 2022, Fig. 7A. The filter counts are ours."""

import keras
from keras import layers

from lenslib.models.layers import Sampling
from lenslib.models.quad_classifiers import INPUT_NOISE_VARIANCE, Design
from lenslib.surveys import DES


def _encoder(bands: int, latent: int, design: Design) -> keras.Model:
    """Unpadded kernels of 5, 5, 9 and 9 pixels take in exactly the 25-pixel cutout."""
    images = keras.Input((DES.size, DES.size, bands))
    x = design.settle(design.convolve(design.convolve(images, 72, 5, "valid"), 72, 5, "valid"))
    x = layers.Conv2D(max(latent, design.units(1024)), 9, activation=design.activation)(
        design.convolve(x, 72, 9, "valid")
    )
    x = design.settle(layers.Flatten()(x))
    gated = layers.Multiply()([layers.Dense(latent, "sigmoid", name="upper")(x), layers.Dense(latent, name="lower")(x)])
    # Starting narrow lets the decoder see the means before the noise drowns them.
    log_sigma = layers.Dense(latent, kernel_initializer="zeros", bias_initializer=keras.initializers.Constant(-1))
    return keras.Model(images, [layers.Dense(latent, name="mean")(gated), log_sigma(gated)], name="encoder")


def _decoder(bands: int, latent: int, design: Design) -> keras.Model:
    code, filters = keras.Input((latent,)), design.units(72)
    x = design.dense(code, design.units(1024))
    x = layers.Reshape((9, 9, filters))(design.dense(x, 81 * filters))  # a 9 x 9 transposed convolution of one pixel
    for kernel in (9, 5):
        x = layers.Conv2DTranspose(filters, kernel, activation=design.activation)(x)
    return keras.Model(code, layers.Conv2DTranspose(bands, 5)(x), name="decoder")


def frozen(model: keras.Model, name: str) -> keras.Model:
    """The same model under another name, with its weights, input noise and dropout switched off for good."""
    model.name, model.trainable = name, False
    for layer in model.layers:
        if isinstance(layer, layers.Dropout):
            layer.rate = 0.0
        elif isinstance(layer, layers.GaussianNoise):
            layer.stddev = 0.0
    return model


def gated_vae(name: str, bands: int, latent: int, design: Design, on_top_of: keras.Model | None = None) -> keras.Model:
    """A VAE to train on mean squared error, with the layers "encoder" (to mean and log sigma) and "decoder".

    The KL term is weighted for Gaussian errors of the input noise's variance. With `on_top_of`, it encodes what that
    trained VAE reconstructs from its mean.
    """
    x = images = keras.Input((DES.size, DES.size, bands))
    if on_top_of is not None:
        first_encoder, first_decoder = (
            frozen(on_top_of.get_layer(part), f"first_{part}") for part in ("encoder", "decoder")
        )
        x = first_decoder(first_encoder(images)[0])
    code = Sampling(2 * INPUT_NOISE_VARIANCE / (DES.size**2 * bands))(_encoder(bands, latent, design)(x))
    return keras.Model(images, _decoder(bands, latent, design)(code), name=name)
