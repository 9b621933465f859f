"""The six classifiers of Akhazhanov et al. 2022, Sect. 4.3. They take instance-normalised griz cutouts.

All are reconstructions: the blocks are the paper's, but the layer lists are ours, sized so that a width of 1 gives
the published parameter counts and feature vectors.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import keras
from keras import KerasTensor, layers

from lenslib.models.layers import InstanceNorm, Orthogonal, Polar
from lenslib.surveys import DES

INPUT_SHAPE = (DES.size, DES.size, len(DES.bands))
INPUT_NOISE_VARIANCE = 0.062


@dataclass(frozen=True)
class Design:
    """The hyperparameters, and the building blocks that follow from them."""

    width: float = 1.0
    depth: int = 3
    kernel: int = 3
    activation: str = "elu"
    dropout: float = 0.1
    l2: float = 0.0
    orthogonal: float = 0.0
    noise_variance: float = INPUT_NOISE_VARIANCE
    output: str = "softmax"  # or "sigmoid"

    def units(self, published: int) -> int:
        return max(4, round(published * self.width))

    def _regulariser(self) -> keras.Regularizer | None:
        if self.orthogonal:
            return Orthogonal(self.orthogonal)
        return keras.regularizers.L2(self.l2) if self.l2 else None

    def convolve(self, x: KerasTensor, filters: int, kernel: int | None = None, padding: str = "same") -> KerasTensor:
        options = {"padding": padding, "activation": self.activation, "kernel_regularizer": self._regulariser()}
        return layers.Conv2D(self.units(filters), kernel or self.kernel, **options)(x)

    def dense(self, x: KerasTensor, units: int, name: str | None = None) -> KerasTensor:
        return layers.Dense(units, self.activation, kernel_regularizer=self._regulariser(), name=name)(x)

    def settle(self, x: KerasTensor) -> KerasTensor:
        """What follows an activation in the paper: normalisation, then dropout."""
        return layers.Dropout(self.dropout)(InstanceNorm()(x))

    def inception(self, x: KerasTensor, filters: int) -> KerasTensor:
        """Fig. 3A: the input, two convolutions of growing reach, and a local average, side by side."""
        near = self.convolve(x, filters // 2)
        return layers.Concatenate()(
            [x, near, self.convolve(near, filters // 2), layers.AveragePooling2D(3, 1, "same")(x)]
        )

    def residual(self, x: KerasTensor, filters: int) -> KerasTensor:
        """Fig. 3B: the input, brought to the right depth, added to two convolutions of it."""
        x = self.convolve(x, filters, 1)
        return layers.Add()([x, self.convolve(self.convolve(x, filters), filters)])

    def dense_block(self, x: KerasTensor, growth: int) -> KerasTensor:
        """Fig. 3C: each convolution sees all that came before it."""
        for _ in range(2):
            x = layers.Concatenate()([x, self.convolve(x, growth)])
        return x

    def stages(self, x: KerasTensor, block: Callable[[KerasTensor, int], KerasTensor], filters: int) -> KerasTensor:
        """`depth` blocks of doubling width, each halving the image, and on down to three pixels a side."""
        for stage in range(3):
            x = layers.MaxPooling2D(2)(block(x, filters * 2**stage) if stage < self.depth else x)
            x = self.settle(x) if stage < self.depth else x
        return layers.Flatten()(x)


def _cnns(x: KerasTensor, design: Design) -> KerasTensor:
    """After Schaefer et al. 2018, padded to accept 25 pixels."""
    for filters in (16, 32, 64)[: design.depth]:
        x = design.settle(layers.MaxPooling2D(2)(design.convolve(design.convolve(x, 2 * filters), 2 * filters)))
    x = layers.Flatten()(design.convolve(design.convolve(x, 256), 256))
    for _ in range(design.depth):
        x = layers.Dropout(design.dropout)(design.dense(x, design.units(1445)))
    return x


def _lensflow(x: KerasTensor, design: Design) -> KerasTensor:
    """After Pourrahmani et al. 2018, widened."""
    x = layers.AveragePooling2D(3, 1, "same")(x)
    for filters, kernel in ((128, 5), (200, 5), (288, 4)):
        x = layers.MaxPooling2D(2)(design.convolve(x, filters, kernel))
    return layers.Dropout(0.5)(design.dense(layers.Flatten()(x), design.units(2780)))


def _naivenet(x: KerasTensor, design: Design) -> KerasTensor:
    x = design.stages(x, design.inception, 96)
    return design.dense(design.settle(design.dense(x, design.units(512))), 128)


def _naivenet_v2(x: KerasTensor, design: Design) -> KerasTensor:
    return design.dense(design.stages(design.inception(x, 72), design.residual, 72), 128, name="features")


def _naivenet_v2_polar(x: KerasTensor, design: Design) -> KerasTensor:
    return _naivenet_v2(Polar()(x), design)


def _attention_mask(x: KerasTensor, design: Design) -> KerasTensor:
    """Fig. 4A: a U-Net that gives each pixel a weight between 0 and 1."""
    skips, x = [], layers.ZeroPadding2D(((1, 2), (1, 2)))(x)
    for level in range(min(design.depth, 2)):
        skips.append(design.convolve(x, 36 * 2**level))
        x = layers.MaxPooling2D(2)(skips[-1])
    x = design.convolve(x, 144)
    for level, skip in reversed(list(enumerate(skips))):
        x = design.convolve(layers.Concatenate()([layers.UpSampling2D(2)(x), skip]), 36 * 2**level)
    return layers.Conv2D(1, 1, activation="sigmoid", name="mask")(layers.Cropping2D(((1, 2), (1, 2)))(x))


def _attnnet(x: KerasTensor, design: Design) -> KerasTensor:
    design = replace(design, orthogonal=0.05)
    masked = layers.Multiply()([x, _attention_mask(x, design)])
    return design.dense(design.stages(masked, design.dense_block, 54), 512, name="features")


ARCHITECTURES = {
    "CNNS": _cnns,
    "LensFlow": _lensflow,
    "NaiveNet": _naivenet,
    "NaiveNetV2": _naivenet_v2,
    "NaiveNetV2-polar": _naivenet_v2_polar,
    "AttnNet": _attnnet,
}
LOSSES = {"softmax": "sparse_categorical_crossentropy", "sigmoid": "binary_crossentropy"}


def quad_classifier(name: str, design: Design) -> keras.Model:
    """One of ARCHITECTURES between the paper's input noise and its output layer, whose last unit is the quad's."""
    images = keras.Input(INPUT_SHAPE)
    features = ARCHITECTURES[name](layers.GaussianNoise(design.noise_variance**0.5)(images), design)
    return keras.Model(images, layers.Dense(2 if design.output == "softmax" else 1, design.output)(features), name=name)
