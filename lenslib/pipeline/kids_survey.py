"""The tiles that are searched, mock or real, with what the inspector says of their objects."""

import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from astropy.table import Table, vstack

from lenslib.analysis.selection import is_target
from lenslib.cache import cached_folder
from lenslib.errors import BadFile, LenslibError
from lenslib.io.grades import UNGRADED, read_grades
from lenslib.io.kids import Tile, find_tiles
from lenslib.profiles import ArcsSizes
from lenslib.surveys import KIDS

ROLES = ("comparison", "trial", "search")  # the paper's Table 4, its Table 5, and the GAMA fields


def _mock_tile(folder: Path, number: int, objects: int, lenses: int, seed: int) -> None:
    from lenslib.simulate.kids_tiles import write_mock_tile  # lenstronomy is slow to start

    write_mock_tile(folder, number, objects, lenses, seed)


def _mock_known_lenses(folder: Path, count: int, seed: int) -> None:
    """Grade 1 lenses from many other tiles."""
    from lenslib.simulate.kids import simulate_survey

    rng = np.random.default_rng([seed, 32])
    found: list[np.ndarray] = []
    while len(found) < count:
        block = simulate_survey(np.ones(8, bool), rng)
        found += list(block.images[block.meta["grade"] == 1])
    np.save(folder / "images.npy", np.array(found[:count]))


def looked_up(table: Table, ids: np.ndarray, name: str, default: float) -> np.ndarray:
    """A column of a table with distinct `ID`s, for the given ones."""
    rows = pd.Index(np.asarray(table["ID"])).get_indexer(np.asarray(ids))
    return np.append(np.asarray(table[name]), default)[rows]


def _check_ids(graded: Table, tiles: list[Tile], file: str) -> None:
    strays = set(graded["ID"].tolist())
    for tile in tiles:
        strays.difference_update(tile.catalogue()["ID"].tolist())
    if len(strays) == len(graded):
        raise BadFile(file, "none of its graded IDs is in these tiles' catalogues")
    if strays:
        print(
            f"{file}: {len(strays)} of {len(graded)} IDs are on none of these tiles, such as {min(strays)}",
            file=sys.stderr,
        )


@dataclass(frozen=True)
class KidsSurvey:
    tiles: dict[str, list[Tile]]  # by role
    grades: Table  # `ID`, `grade`, `known`
    truth: Table | None  # of a mock survey
    prevalence: float  # of lenses among a mock survey's targets, after reweighting

    @staticmethod
    def open(sizes: ArcsSizes, seed: int, survey: str = "", grades: str = "", prevalence: float = 1e-4) -> "KidsSurvey":
        """The real tiles in the folder `survey`, or else mock ones. A file of `grades` replaces the truth's."""
        if not 0 < prevalence < 1:
            raise LenslibError(f"prevalence must lie between 0 and 1, not {prevalence}")
        graded = read_grades(Path(grades).expanduser()) if grades else None
        tested, truth = sizes.test_tiles, None
        if survey:
            tiles = find_tiles(Path(survey).expanduser())
            if len(tiles) <= 2 * tested:
                raise LenslibError(f"{survey}: has {len(tiles)} tiles, and this profile needs more than {2 * tested}")
            tiles = [tiles[row] for row in np.random.default_rng(seed).permutation(len(tiles))]
        else:
            numbers = range(2 * tested + sizes.search_tiles)
            folders = [cached_folder(_mock_tile, each, sizes.tile_objects, sizes.tile_lenses, seed) for each in numbers]
            tiles = [find_tiles(folder)[0] for folder in folders]
            truth = vstack([Table.read(folder / "truth.ecsv") for folder in folders])
        if graded is not None:
            _check_ids(graded, tiles, grades)
        else:
            graded = Table(names=("ID", "grade"), dtype=(str, int)) if truth is None else truth["ID", "grade"]
            graded["known"] = np.zeros(len(graded), bool)
        groups = tiles[:tested], tiles[tested : 2 * tested], tiles[2 * tested :]
        return KidsSurvey(dict(zip(ROLES, groups, strict=True)), graded, truth, prevalence)

    @property
    def data(self) -> str:
        return "real" if self.truth is None else "simulated"

    def annotated(self, rows: Table) -> Table:
        """Catalogue rows with `grade`, `known` and `weight`, and in a mock survey the truth's columns."""
        rows = rows.copy()
        rows["grade"] = looked_up(self.grades, rows["ID"], "grade", UNGRADED)
        rows["known"], rows["weight"] = looked_up(self.grades, rows["ID"], "known", False), np.ones(len(rows))
        if self.truth is not None:
            for name in set(self.truth.colnames) - {"ID", "grade"}:
                rows[name] = looked_up(self.truth, rows["ID"], name, self.truth[name][0])
            planted, odds = rows["is_lens"], self.prevalence / (1 - self.prevalence)
            rows["weight"][planted] = odds * np.sum(~planted) / max(1, planted.sum())
        return rows

    def targets(self, role: str) -> Table:
        """The annotated rows that pass the cuts. Known lenses are left out, since the models train on them."""
        rows = self.annotated(vstack([rows[is_target(rows)] for rows in map(Tile.catalogue, self.tiles[role])]))
        return rows[~rows["known"]]

    def cutouts(self, rows: Table) -> np.ndarray:
        """The images of catalogue rows, in their order; zero for any at a tile's edge."""
        tiles = {tile.name: tile for group in self.tiles.values() for tile in group}
        images = np.zeros((len(rows), KIDS.size, KIDS.size, len(KIDS.bands)), np.float32)
        rows = rows["ID", "KIDS_TILE", "RAJ2000", "DECJ2000"]
        rows["place"] = np.arange(len(rows))
        for name in np.unique(rows["KIDS_TILE"]):
            for batch in tiles[name].cutouts(rows[rows["KIDS_TILE"] == name]):
                images[batch.meta["place"]] = batch.images
        return images

    def known_rows(self) -> Table:
        """The catalogue rows of the lenses that the grades mark as known."""
        ids = self.grades["ID"][self.grades["known"]]
        catalogues = (tile.catalogue() for group in self.tiles.values() for tile in group)
        return vstack([rows[pd.Index(rows["ID"]).isin(ids)] for rows in catalogues])

    def known_lenses(self, count: int, seed: int) -> tuple[np.ndarray, str]:
        """Cutouts of lenses to fine-tune on and their kind of data: the known ones if any, else `count` simulated."""
        if not self.grades["known"].any():
            return np.load(cached_folder(_mock_known_lenses, count, seed) / "images.npy"), "simulated"
        images = self.cutouts(self.known_rows())
        if len(images := images[images.any(axis=(1, 2, 3))]) < 10:
            raise LenslibError(f"{len(images)} of the known lenses lie on these tiles, and fine-tuning needs 10")
        return images, self.data
