"""The cutouts that the quad models train and are tested on."""

import functools
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from astropy.io import fits
from astropy.table import Table, vstack

from lenslib import paths
from lenslib.cache import cached_folder
from lenslib.containers import Cutouts
from lenslib.errors import LenslibError
from lenslib.io.discovery import find_files
from lenslib.io.legacy import as_picture, read_cutouts, read_pictures, undo_stretch
from lenslib.io.samples import sample_files
from lenslib.profiles import QuadsSizes
from lenslib.stamps import turned
from lenslib.surveys import DES

ROLES = ("first half", "second half", "validation", "test")
PARTS = ("images", "quasar", "deflector")
BLOCK_SIZE = 256
MIXED_HALF = 608  # the paper's mixed set has 1,216 objects


def _own_cutouts(folder: Path) -> Cutouts:
    cutouts, errors = read_cutouts(find_files(folder))
    for error in errors:
        print(f"left out: {error}", file=sys.stderr)
    if not len(cutouts):
        raise LenslibError(f"{folder}: none of its cutouts can be used")
    return cutouts


def des_galaxies() -> Cutouts | None:
    """The 46 red DES galaxies of the samples, with `sigma_kms`. None without them."""
    files = {file.name: file for file in sample_files("des_galaxies")}
    if not files:
        return None
    images = np.stack([fits.getdata(files[f"{band}.fits"]) for band in DES.bands], axis=-1).astype(np.float32)
    meta = Table({"id": [f"des-{row}" for row in range(len(images))]})
    meta["sigma_kms"] = np.loadtxt(files["map.txt"], skiprows=1, usecols=0)
    return Cutouts(images, meta, DES.bands).central(DES.size)


def labelled_pictures() -> Cutouts | None:
    """The pictures of He et al. 2023 whose nature is published: `kind` is quad, double or contaminant."""
    files = {file.stem: file for file in sample_files("legacy_quasar_groups")}
    if not files:
        return None
    labels = Table.read(paths.home() / "data" / "he2023_labels.csv")
    pictures = read_pictures([files[str(name)] for name in labels["picture"]])
    pictures.meta["kind"] = labels["kind"]
    pictures.meta["is_quad"] = pictures.meta["kind"] == "quad"
    return pictures.central(DES.size)


def through_pictures(cutouts: Cutouts) -> Cutouts:
    """The cutouts after the round trip through a colour JPEG that the real pictures have made."""
    return Cutouts(undo_stretch(np.array([as_picture(image) for image in cutouts.images])), cutouts.meta, cutouts.bands)


def _simulate_set(folder: Path, role: str, count: int, seed: int, galaxies: Cutouts | None) -> None:
    from lenslib.simulate.quads import simulate_quads  # lenstronomy is slow to start, and a cached set needs none

    shape = (count, DES.size, DES.size, len(DES.bands))
    stores = [np.lib.format.open_memmap(folder / f"{part}.npy", "w+", np.float32, shape) for part in PARTS]
    tables = []
    for start in range(0, count, BLOCK_SIZE):
        rng = np.random.default_rng([seed, ROLES.index(role), start])
        cutouts, *components = simulate_quads(min(BLOCK_SIZE, count - start), rng, galaxies)
        for store, values in zip(stores, [cutouts.images, *components], strict=True):
            store[start : start + BLOCK_SIZE] = values
        tables.append(cutouts.meta)
    meta = vstack(tables)
    meta["id"] = [f"{role} {row}" for row in range(count)]
    meta["object"] = np.where(meta["galaxy"] == "", meta["id"], meta["galaxy"])
    np.save(folder / "meta.npy", meta.as_array())


@dataclass(frozen=True)
class QuadSamples:
    """Simulated sets by role. Each real galaxy that quads are painted on serves training, validation or test alone."""

    counts: tuple[int, ...]  # of each of ROLES
    seed: int
    galaxies: Cutouts | None

    @staticmethod
    def open(sizes: QuadsSizes, seed: int, cutouts: str = "") -> "QuadSamples":
        """Paint on the cutouts in the `galaxies` subfolder of `cutouts`, or else on those of the samples, if any."""
        galaxies, own = des_galaxies(), Path(cutouts).expanduser()
        if cutouts and not any((own / name).is_dir() for name in ("galaxies", "quads", "contaminants")):
            raise LenslibError(f"{own.absolute()}: has no subfolder named galaxies, quads or contaminants")
        if cutouts and (own / "galaxies").is_dir():
            galaxies = _own_cutouts(own / "galaxies")
            galaxies.meta["sigma_kms"] = np.nan
        return QuadSamples((sizes.half, sizes.half, sizes.validation, sizes.test), seed, galaxies)

    @property
    def data(self) -> tuple[str, ...]:
        """The kinds of data in its sets."""
        return ("simulated",) if self.galaxies is None else ("simulated", "injected")

    def _galaxies(self, role: str) -> Cutouts | None:
        if self.galaxies is None:
            return None
        order = np.random.default_rng(self.seed).permutation(len(self.galaxies))
        pools = np.split(order, np.rint(np.array([0.6, 0.75]) * len(order)).astype(int))
        return self.galaxies[pools[max(0, ROLES.index(role) - 1)]]

    @functools.cached_property
    def _folders(self) -> dict[str, Path]:
        return {
            role: cached_folder(_simulate_set, role, count, self.seed, self._galaxies(role))
            for role, count in zip(ROLES, self.counts, strict=True)
        }

    @functools.cached_property
    def _parts(self) -> dict[tuple[str, str], np.ndarray]:
        return {
            (role, name): np.load(folder / f"{name}.npy", mmap_mode="r")
            for role, folder in self._folders.items()
            for name in PARTS
        }

    def part(self, role: str, name: str) -> np.ndarray:
        """One of PARTS, mapped from disk. Quads are the even rows."""
        return self._parts[role, name]

    def cutouts(self, role: str) -> Cutouts:
        """`object` in the metadata groups the cutouts that share a real galaxy."""
        return Cutouts(self.part(role, "images"), Table(np.load(self._folders[role] / "meta.npy")), DES.bands)


def real_objects(cutouts: str = "") -> Cutouts | None:
    """Real quads and contaminants: those in the subfolders of `cutouts`, or else the labelled pictures, if present."""
    own = Path(cutouts).expanduser()
    if cutouts and ((own / "quads").is_dir() or (own / "contaminants").is_dir()):
        parts = [_own_cutouts(own / name) for name in ("quads", "contaminants")]
        real = Cutouts.concatenate(parts)
        real.meta["is_quad"] = np.arange(len(real)) < len(parts[0])
        return real
    pictures = labelled_pictures()
    return pictures and pictures[pictures.meta["kind"] != "double"]


def evaluation_sets(samples: QuadSamples, real: Cutouts | None) -> dict[str, Cutouts]:
    """The "simulated", "real" and "mixed" sets of Table 2. Without real objects the mixed set is simulated alone.

    The mixed set is half simulated and half rotated and mirrored copies of the real objects, grouped by `object`.
    """
    simulated = samples.cutouts("test")
    if real is None:
        return {"simulated": simulated, "mixed": simulated[: 2 * MIXED_HALF]}
    real.meta["object"] = np.char.add("real ", real.meta["id"])
    turns = range(-(-MIXED_HALF // len(real)))
    copies = [Cutouts(turned(real.images, turn % 8), real.meta, real.bands) for turn in turns]
    mixed = Cutouts.concatenate([simulated[: len(turns) * len(real)], *copies])
    return {"simulated": simulated, "real": real, "mixed": mixed}
