"""One noiseless KiDS lens drawn twice: by our simulator, and band by band by lenstronomy, as a check and a baseline."""

from typing import NamedTuple

import numpy as np
from lenstronomy.Data.imaging_data import ImageData
from lenstronomy.Data.psf import PSF
from lenstronomy.ImSim.image_model import ImageModel
from lenstronomy.LightModel.light_model import LightModel
from lenstronomy.Util.param_util import phi_q2_ellipticity
from lenstronomy.Util.simulation_util import data_configure_simple

from lenslib.simulate.arcs import add_arcs, draw_source
from lenslib.simulate.imaging import SOFTENING, Conditions, Layer, Sersic
from lenslib.simulate.lensing import MODEL, Lens
from lenslib.surveys import KIDS, flux_of

ONLY = np.array([0])


class LensScene(NamedTuple):
    """Fluxes are (parts, bands)."""

    lens: Lens
    deflector: Sersic
    deflector_flux: np.ndarray
    source: Sersic
    source_flux: np.ndarray

    @staticmethod
    def draw(rng: np.random.Generator) -> "LensScene":
        """A red galaxy of r = 19 before a blue source of r = 23.5 with three clumps."""
        radius, ratio, angle = rng.uniform((0.9, 0.55, 0), (3, 0.95, np.pi)).tolist()
        lens = Lens(radius, ratio, angle, 0.05, 1.0)
        source, shares = draw_source(lens, 3, rng)
        deflector = Sersic(*np.array([[0, 0, rng.uniform(0.8, 2), 4, ratio, angle]]).T)
        red, blue = flux_of(np.array([[22.5, 20.6, 19, 18.3], [24, 23.6, 23.5, 23.4]]))
        return LensScene(lens, deflector, red[None], source, shares[:, None] * blue)

    def image(self, conditions: Conditions) -> np.ndarray:
        """(size, size, bands)."""
        layer = Layer(KIDS, 1)
        layer.add_galaxies(ONLY, self.deflector_flux, self.deflector)
        add_arcs(layer, 0, self.lens, self.source, self.source_flux)
        return layer.blurred(conditions)[0]


def _light_model(parts: int) -> LightModel:
    return LightModel(["SERSIC_ELLIPSE"] * parts, profile_kwargs_list=[{"smoothing": SOFTENING}] * parts)


def _profiles(model: LightModel, shape: Sersic, flux: np.ndarray) -> list[dict[str, float]]:
    profiles = []
    for x, y, radius, index, ratio, angle in np.array(shape).T:
        e1, e2 = phi_q2_ellipticity(angle, ratio)
        profiles.append(
            {"amp": 1, "R_sersic": radius, "n_sersic": index, "e1": e1, "e2": e2, "center_x": x, "center_y": y}
        )
    amplitudes = flux / np.array(model.total_flux(profiles))
    return [profile | {"amp": amplitude} for profile, amplitude in zip(profiles, amplitudes, strict=True)]


class Lenstronomy:
    """An image model for each band at 3x supersampling, set up once, with the PSFs of `conditions`."""

    def __init__(self, conditions: Conditions, source_parts: int = 4) -> None:
        star = Layer(KIDS, 1)
        star.add_points(ONLY, np.ones((1, 1, len(KIDS.bands))), np.zeros((1, 1)), np.zeros((1, 1)))
        grid = ImageData(**data_configure_simple(KIDS.size, KIDS.pixel_scale, inverse=False))
        self.source, self.deflector = _light_model(source_parts), _light_model(1)
        self.bands = [
            ImageModel(
                grid,
                PSF("PIXEL", kernel_point_source=kernel.astype(float).clip(0)),
                MODEL,
                self.source,
                self.deflector,
                kwargs_numerics={"supersampling_factor": 3},
            )
            for kernel in np.moveaxis(star.blurred(conditions)[0], -1, 0)
        ]

    def image(self, scene: LensScene) -> np.ndarray:
        """(size, size, bands)."""
        planes = [
            model.image(
                scene.lens.parameters(),
                _profiles(self.source, scene.source, scene.source_flux[:, band]),
                _profiles(self.deflector, scene.deflector, scene.deflector_flux[:, band]),
            )
            for band, model in enumerate(self.bands)
        ]
        return np.stack(planes, axis=-1)
