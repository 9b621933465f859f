"""The containers in which real and simulated data both arrive."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from astropy.table import Table, vstack

from lenslib.surveys import DESI_WAVE, magnitude_of


@dataclass(frozen=True)
class Cutouts:
    """Square images of one survey.

    images: (n, size, size, bands) float32, sky-subtracted, at `surveys.ZERO_POINT`. Row 0 is the south, column 0 the
        east, as in FITS. Colour pictures, which are not fluxes, are uint8.
    meta: one row per image, with at least `id` (text).
    """

    images: np.ndarray
    meta: Table
    bands: str

    def __post_init__(self) -> None:
        shape = self.images.shape
        if len(shape) != 4 or shape != (len(self.meta), shape[1], shape[1], len(self.bands)):
            raise ValueError(f"expected images of shape ({len(self.meta)}, size, size, {len(self.bands)}), got {shape}")

    def __len__(self) -> int:
        return len(self.meta)

    def __getitem__(self, rows: Any) -> "Cutouts":
        """The rows picked by a slice, a mask or indices."""
        return Cutouts(self.images[rows], self.meta[rows], self.bands)

    @staticmethod
    def concatenate(parts: Sequence["Cutouts"]) -> "Cutouts":
        images = np.concatenate([part.images for part in parts])
        return Cutouts(images, vstack([part.meta for part in parts]), parts[0].bands)

    def central(self, size: int) -> "Cutouts":
        start = (self.images.shape[1] - size + 1) // 2
        return Cutouts(self.images[:, start : start + size, start : start + size], self.meta, self.bands)

    def magnitude(self, band: str) -> np.ndarray:
        """AB magnitude of all the light in each cutout."""
        return magnitude_of(self.images[..., self.bands.index(band)].sum(axis=(1, 2)))


@dataclass(frozen=True)
class Spectra:
    """Spectra on the merged DESI grid, `surveys.DESI_WAVE`.

    flux: (n, 7781) float32, 1e-17 erg/s/cm2/A, observed frame.
    ivar: (n, 7781) float32 inverse variance; 0 marks a pixel without data, whose flux is 0.
    meta: one row per spectrum, with at least `id` (text) and `z` (NaN where unknown).
    """

    flux: np.ndarray
    ivar: np.ndarray
    meta: Table

    def __post_init__(self) -> None:
        expected = (len(self.meta), DESI_WAVE.size)
        if self.flux.shape != expected or self.ivar.shape != expected:
            raise ValueError(f"expected flux and ivar of shape {expected}, got {self.flux.shape} and {self.ivar.shape}")

    def __len__(self) -> int:
        return len(self.meta)

    def __getitem__(self, rows: Any) -> "Spectra":
        """The rows picked by a slice, a mask or indices. One integer gives one-row Spectra."""
        if isinstance(rows, int | np.integer):
            rows = [rows]
        return Spectra(self.flux[rows], self.ivar[rows], self.meta[rows])

    @staticmethod
    def concatenate(parts: Sequence["Spectra"]) -> "Spectra":
        return Spectra(
            np.concatenate([part.flux for part in parts]),
            np.concatenate([part.ivar for part in parts]),
            vstack([part.meta for part in parts]),
        )

    def filled(self) -> np.ndarray:
        """A copy of the flux with gaps bridged by straight lines, and uncovered ends at the nearby median."""
        flux = self.flux.copy()
        good = self.ivar > 0
        for row in np.flatnonzero(good.any(axis=1) & ~good.all(axis=1)):
            known, gaps = np.flatnonzero(good[row]), np.flatnonzero(~good[row])
            values = flux[row, known]
            flux[row, gaps] = np.interp(gaps, known, values, np.median(values[:100]), np.median(values[-100:]))
        return flux
