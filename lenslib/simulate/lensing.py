"""A singular isothermal ellipsoid (SIE) with external shear, through lenstronomy.

Positions are in arcsec from the lens. Angles are in radians, anticlockwise from the x axis.
"""

from typing import NamedTuple

import numpy as np
from lenstronomy.LensModel.lens_model import LensModel
from lenstronomy.LensModel.Solver.epl_shear_solver import solve_lenseq_pemd

MODEL = LensModel(["SIE", "SHEAR"])


class Lens(NamedTuple):
    einstein_radius: float  # the geometric mean of the two axes
    axis_ratio: float
    angle: float  # of the major axis
    shear: float
    shear_angle: float

    def parameters(self) -> list[dict[str, float]]:
        ellipticity = (1 - self.axis_ratio) / (1 + self.axis_ratio) * np.exp(2j * self.angle)
        shear = self.shear * np.exp(2j * self.shear_angle)
        return [
            {
                "theta_E": self.einstein_radius,
                "e1": ellipticity.real,
                "e2": ellipticity.imag,
                "center_x": 0,
                "center_y": 0,
            },
            {"gamma1": shear.real, "gamma2": shear.imag, "ra_0": 0, "dec_0": 0},
        ]

    def trace(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where rays through (x, y) come from."""
        return MODEL.ray_shooting(x, y, self.parameters())

    def images(self, source_x: float, source_y: float) -> tuple[np.ndarray, np.ndarray]:
        x, y = solve_lenseq_pemd((source_x, source_y), self.parameters(), Nmeas=100, Nmeas_extra=20)
        outside_core = np.hypot(x, y) > 1e-3 * self.einstein_radius
        return x[outside_core], y[outside_core]

    def magnification(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Signed: negative at saddle points."""
        step = 1e-6
        source_x, source_y = np.reshape(self.trace(np.r_[x, x + step, x], np.r_[y, y, y + step]), (2, 3, -1))
        (xx, xy), (yx, yy) = (source_x[1:] - source_x[0]) / step, (source_y[1:] - source_y[0]) / step
        return 1 / (xx * yy - xy * yx)

    def draw_quad(self, rng: np.random.Generator) -> tuple[complex, np.ndarray, np.ndarray]:
        """A source x + iy, even over the inner caustic, and its four images.

        Trials come from an astroid a little larger than the caustic of the lens's total quadrupole.
        """
        flattening = (1 - self.axis_ratio) / (1 + self.axis_ratio)
        quadrupole = 2 / 3 * flattening * np.exp(2j * self.angle) - self.shear * np.exp(2j * self.shear_angle)
        reach = 2.2 * self.einstein_radius * (abs(quadrupole) + 0.1 * flattening * self.shear)
        while True:
            u, v = rng.uniform(-1, 1, 2)
            if abs(u) ** (2 / 3) + abs(v) ** (2 / 3) < 1:
                source = reach * complex(u, v) * np.exp(0.5j * np.angle(quadrupole))
                x, y = self.images(source.real, source.imag)
                if len(x) == 4:
                    return source, x, y
