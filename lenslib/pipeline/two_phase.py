"""The two-phase scheme of McArthur et al. 2025, Sect. 3: who trains on what, and who scores what."""

import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from lenslib.containers import Spectra
from lenslib.errors import LenslibError
from lenslib.pipeline.quasar_survey import Survey
from lenslib.simulate.mock_lenses import make_lenses

PHASES = (1, 2)
PHASE_1_SHARE = 384_873 / 812_118
TRAINING_SHARE = 0.7
LENS_FRACTION = 0.1
ROLES = ("training", "validation", "test", "blind")


@dataclass(frozen=True)
class Split:
    """A survey's quasars and ELGs, dealt out by role.

    A phase trains and validates on its own quasars. The other phase's are its blind sample, and its test sample is
    taken from those. The ELGs form three separate pools; test and blind share the third.
    """

    survey: Survey
    seed: int

    @functools.cached_property
    def _own_blocks(self) -> dict[int, np.ndarray]:
        if self.survey.blocks < 6:
            raise LenslibError(f"two phases need quasars in at least 6 blocks or healpixels, not {self.survey.blocks}")
        order = np.random.default_rng([self.seed, 3]).permutation(self.survey.blocks)
        return dict(zip(PHASES, np.split(order, [round(PHASE_1_SHARE * len(order))]), strict=True))

    def blocks(self, phase: int, role: str) -> np.ndarray:
        own, other = self._own_blocks[phase], self._own_blocks[3 - phase]
        edge = round(TRAINING_SHARE * len(own))
        return {"training": own[:edge], "validation": own[edge:], "test": other, "blind": other}[role]

    def may_score(self, phase: int, ids: np.ndarray) -> np.ndarray:
        """Whether each id is a stranger to the phase's networks."""
        return ~np.isin(self.survey.blocks_of(ids), self._own_blocks[phase])

    @functools.cached_property
    def _source_pools(self) -> list[Spectra]:
        sources = self.survey.sources()
        edges = np.rint(np.array([0, 0.7, 0.85, 1]) * len(sources)).astype(int)
        return [sources[start:stop] for start, stop in itertools.pairwise(edges)]

    def sources(self, role: str) -> Spectra:
        return self._source_pools[min(ROLES.index(role), 2)]

    def mock_blocks(
        self,
        phase: int,
        role: str,
        count: int | None = None,
        fraction: float = LENS_FRACTION,
        variant: str = "physical",
    ) -> Iterator[Spectra]:
        """A role's first `count` quasars, block by block, with `fraction` made lenses. Always the same mocks."""
        served = 0
        for number in self.blocks(phase, role):
            if count is not None and served >= count:
                return
            rng = np.random.default_rng([self.seed, 4, ROLES.index(role), number])
            mocks = make_lenses(self.survey.block(number), self.sources(role), fraction, rng, variant)
            yield mocks if count is None else mocks[: count - served]
            served += len(mocks)

    def mocks(
        self, phase: int, role: str, count: int, fraction: float = LENS_FRACTION, variant: str = "physical"
    ) -> Spectra:
        return Spectra.concatenate(list(self.mock_blocks(phase, role, count, fraction, variant)))

    def training_hosts(self, phase: int, rng: np.random.Generator) -> Iterator[Spectra]:
        """The phase's training quasars, without end, in a new order of blocks on every pass."""
        while True:
            for number in rng.permutation(self.blocks(phase, "training")):
                yield self.survey.block(number)
