"""The challenge-like cutouts that the transformers are pre-trained on."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from astropy.table import Table, vstack

from lenslib.cache import cached_folder
from lenslib.containers import Cutouts
from lenslib.io.samples import sample_files
from lenslib.pipeline.kids_field import field_galaxies
from lenslib.stamps import colour_pictures
from lenslib.surveys import KIDS

ROLES = ("training", "validation", "test")
BLOCK_SIZE = 32
# Pictures like those of Space Warps: CFHTLS's noise over KiDS's in ugri, the weights of i, r and g, and the stretch.
PICTURE_DEPTH, PICTURE_WEIGHTS, PICTURE_STRETCH = (1, 0.4, 0.75, 0.33), (1, 1.25, 4), 65


def _simulate_challenge_set(folder: Path, role: str, count: int, seed: int, pictures: bool, field: list[Path]) -> None:
    from lenslib.simulate.kids import simulate_challenge  # lenstronomy is slow to start, and a cached set needs none

    galaxies, tables = field_galaxies() if field else None, []
    shape, kind = (
        (count, KIDS.size, KIDS.size, 3 if pictures else len(KIDS.bands)),
        np.uint8 if pictures else np.float16,
    )
    store = np.lib.format.open_memmap(folder / "images.npy", "w+", kind, shape)
    for start in range(0, count, BLOCK_SIZE):
        rng = np.random.default_rng([seed, 31, ROLES.index(role), start])
        block = simulate_challenge(min(BLOCK_SIZE, count - start), rng, galaxies, PICTURE_DEPTH if pictures else (1,))
        if pictures:
            weights, stretch = PICTURE_WEIGHTS * rng.lognormal(0, 0.15, 3), PICTURE_STRETCH * rng.lognormal(0, 0.25)
            store[start : start + BLOCK_SIZE] = colour_pictures(block.images, KIDS.bands, stretch, weights.tolist(), 2)
        else:
            store[start : start + BLOCK_SIZE] = block.images.clip(max=np.finfo(np.float16).max)
        tables.append(block.meta)
    np.save(folder / "meta.npy", vstack(tables).as_array())


@dataclass(frozen=True)
class Challenge:
    """Sets of fluxes, or of colour `pictures`. Only the training set of fluxes has real galaxies, if present."""

    counts: tuple[int, int, int]  # of each of ROLES
    seed: int
    pictures: bool = False

    def folder(self, role: str) -> Path:
        field = sample_files("kids_wide_field") if role == "training" and not self.pictures else []
        return cached_folder(
            _simulate_challenge_set, role, self.counts[ROLES.index(role)], self.seed, self.pictures, field
        )


def load_set(folder: Path) -> Cutouts:
    """One of a Challenge's sets, mapped from disk. Fluxes are float16."""
    images = np.load(folder / "images.npy", mmap_mode="r")
    return Cutouts(images, Table(np.load(folder / "meta.npy")), "irg" if images.dtype == np.uint8 else KIDS.bands)
