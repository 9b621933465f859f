"""The sizes that the notebooks run at. Profiles differ in numbers only."""

from dataclasses import dataclass

from lenslib.errors import LenslibError


@dataclass(frozen=True)
class Effort:
    """`rounds` of `examples` each, judged after each on `monitored` validation objects.

    The learning rate falls by the factor `decay` every `decay_steps` batches.
    """

    rounds: int
    examples: int
    monitored: int
    decay: float
    decay_steps: int
    batch_size: int = 32


@dataclass(frozen=True)
class SpectraSizes:
    quasars: int
    elgs: int
    warm_start: Effort  # with no rounds, the networks start from random weights as the authors' did
    classifier: Effort
    regressor: Effort
    cold_start_rounds: int  # of a classifier without the warm start, for comparison
    evaluated: int  # most training or validation quasars of a phase that are scored
    test_quasars: int  # in each phase
    redrock_lenses: int
    planted_fraction: float  # of a simulated blind sample made lenses, so that there is something to find
    injections: int  # into each real quasar at each flux
    benchmark_stride: int  # every how many rows of the injection set are scored


@dataclass(frozen=True)
class Profile:
    name: str
    cell_timeout: int  # seconds
    spectra: SpectraSizes


QUICK = Profile(
    "quick",
    cell_timeout=1800,
    spectra=SpectraSizes(
        quasars=3072,
        elgs=1000,
        warm_start=Effort(1, 16_000, 64, 0.9, 40, batch_size=64),
        classifier=Effort(1, 2400, 64, 0.95, 4),
        regressor=Effort(1, 1000, 32, 0.93, 4),
        cold_start_rounds=0,
        evaluated=256,
        test_quasars=256,
        redrock_lenses=0,
        planted_fraction=0.02,
        injections=1,
        benchmark_stride=4,
    ),
)

STANDARD = Profile(
    "standard",
    cell_timeout=3 * 3600,
    spectra=SpectraSizes(
        quasars=81_920,
        elgs=16_500,
        warm_start=Effort(4, 60_000, 1500, 0.9, 170, batch_size=64),
        classifier=Effort(8, 14_000, 2000, 0.95, 75),
        regressor=Effort(6, 12_000, 1200, 0.93, 60),
        cold_start_rounds=2,
        evaluated=12_000,
        test_quasars=3328,
        redrock_lenses=300,
        planted_fraction=0.001,
        injections=6,
        benchmark_stride=1,
    ),
)

PAPER = Profile(
    "paper",
    cell_timeout=30 * 86_400,
    spectra=SpectraSizes(
        quasars=812_118,
        elgs=16_500,
        warm_start=Effort(0, 0, 0, 1, 1),
        classifier=Effort(2, 299_072, 20_000, 0.95, 500),
        regressor=Effort(10, 228_704, 20_000, 0.93, 1000),
        cold_start_rounds=0,
        evaluated=300_000,
        test_quasars=3360,
        redrock_lenses=575,
        planted_fraction=0.001,
        injections=20,
        benchmark_stride=1,
    ),
)

PROFILES = {profile.name: profile for profile in (QUICK, STANDARD, PAPER)}


def get_profile(name: str) -> Profile:
    if name not in PROFILES:
        raise LenslibError(f"no profile is named {name!r}; choose from {', '.join(PROFILES)}")
    return PROFILES[name]
