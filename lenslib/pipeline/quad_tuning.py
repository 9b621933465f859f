"""The Hyperband search of Akhazhanov et al. 2022, Sect. 4.3, on NaiveNetV2."""

from pathlib import Path

import keras
import keras_tuner
import numpy as np
from astropy.table import Table

from lenslib.models.quad_classifiers import LOSSES, Design, quad_classifier
from lenslib.pipeline.quad_samples import QuadSamples
from lenslib.pipeline.quad_training import Task


def hyperband(folder: Path, samples: QuadSamples, largest: Design, max_epochs: int, examples: int) -> None:
    """Write trials.ecsv, best first. A stage for `cache.cached_folder`; keras-tuner resumes it after a kill.

    Trials are judged by validation cross-entropy without the regulariser, whose strength differs between them.
    """

    def build(choices: keras_tuner.HyperParameters) -> keras.Model:
        design = Design(
            depth=choices.Int("depth", 1, largest.depth),
            width=largest.width * choices.Float("width", 0.4, 1.0, step=0.2),
            kernel=choices.Choice("kernel", [3, 5]),
            activation=choices.Choice("activation", ["relu", "elu", "selu", "swish"]),
            l2=choices.Float("l2", 1e-6, 1e-2, sampling="log"),
            noise_variance=choices.Float("noise_variance", 0.002, 0.5, sampling="log"),
        )
        model = quad_classifier("NaiveNetV2", design)
        optimiser = keras.optimizers.Adam(choices.Float("learning_rate", 2e-4, 5e-3, sampling="log"))
        model.compile(optimiser, LOSSES["softmax"], metrics=[LOSSES["softmax"]], jit_compile=False)
        return model

    keras.utils.set_random_seed(samples.seed)
    objective = keras_tuner.Objective(f"val_{LOSSES['softmax']}", "min")
    tuner = keras_tuner.Hyperband(
        build, objective, max_epochs, factor=2, seed=samples.seed + 1, directory=folder, max_consecutive_failed_trials=1
    )
    training = Task().examples(samples, "first half", np.arange(min(examples, samples.counts[0])))
    validation = Task().examples(samples, "validation", np.arange(min(examples // 2, samples.counts[2])))
    tuner.search(*training, validation_data=validation, batch_size=32, verbose=0)
    rows = [
        {name.removeprefix("tuner/"): value for name, value in trial.hyperparameters.values.items()}
        | {"loss": trial.score}
        for trial in tuner.oracle.get_best_trials(len(tuner.oracle.trials))
    ]
    columns = ["loss", "epochs", "depth", "width", "kernel", "activation", "l2", "learning_rate", "noise_variance"]
    Table([{name: row[name] for name in columns} for row in rows]).write(folder / "trials.ecsv", overwrite=True)
