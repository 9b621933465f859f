"""The sizes that the notebooks run at. Profiles differ in numbers only."""

from dataclasses import dataclass, replace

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
class QuadsSizes:
    half: int  # cutouts in each half of the training set
    validation: int
    test: int
    width: float  # of the networks, as a share of the published size
    depth: int  # blocks in a network of ours
    classifier: Effort
    refit_examples: int  # from training and validation together; with none there is no refit
    autoencoder: Effort
    latent: int
    wide_latent: int  # of the autoencoders whose explained variance is measured
    blend: Effort
    kpca_images: int
    kpca_landmarks: int
    tsne_images: int
    hyperband_epochs: int
    trial_examples: int  # in an epoch of Hyperband, and in a third of a comparison of outputs
    output_seeds: int


@dataclass(frozen=True)
class ArcsSizes:
    challenge: tuple[int, int, int]  # cutouts for training, validation and test
    width: float  # of the networks, as a share of the published size
    warm_start: Effort  # of the convolutions alone; with no rounds they start from random weights, as the authors' did
    pretraining: Effort
    tile_objects: int  # on a mock tile, before the cuts
    tile_lenses: int  # among those
    test_tiles: int  # in each of the two groups that models are compared on
    search_tiles: int  # of a mock survey; a real one gives all its other tiles
    known_lenses: int
    mined: int  # negatives from each tile
    views: int  # of each lens in a fine-tuning, at most, so that small and large sets get as many steps
    seeds: int  # of each fine-tuning
    variant_seeds: int  # of the comparisons with the authors' code
    folds: int  # of the Space Warps stamps
    real_augmentations: int  # tried on those, counting back from the last, which is the paper's choice


@dataclass(frozen=True)
class FinderSizes:
    scenes: int  # simulated for training; for spectra, the mocks
    validation: int
    examples: int  # that the finder trains on
    rival_examples: int  # of the same kind that the paper's network then trains on
    ablation_examples: int  # with none, there are no ablations
    test: int = 0  # simulated objects; arcs are tested on the mock survey instead
    refinement: int = 0  # examples of the arcs finder's second training
    rival_refinement: int = 0  # and of M15's


@dataclass(frozen=True)
class BenchmarkSizes:
    objects: int  # in a large input
    baseline_objects: int  # that a paper's network is timed on
    baseline_width: float  # as a share of the published size
    repeats: int
    positions: tuple[int, ...]  # catalogue lengths over which time and memory are followed
    tile_objects: int
    files: int  # objects in a large input of each layout, and from each simulator
    copies: int  # of those files that are searched together
    networks: int  # whose training step is timed
    listed: int  # candidates in the grading widget
    grades: int  # that are fine-tuned on


@dataclass(frozen=True)
class GradingSizes:
    objects: int  # in the example search
    replayed: tuple[int, ...]  # numbers of Space Warps grades that are fine-tuned on
    folds: int  # of those
    replays: int
    mocks: int  # painted for a selection function
    pool: int  # simulated objects from which mock surveys are drawn, to check the forecast
    surveys: int


@dataclass(frozen=True)
class Profile:
    name: str
    cell_timeout: int  # seconds
    quads: QuadsSizes
    spectra: SpectraSizes
    arcs: ArcsSizes
    finders: dict[str, FinderSizes]
    grading: GradingSizes
    benchmarks: BenchmarkSizes


QUICK = Profile(
    "quick",
    cell_timeout=1800,
    quads=QuadsSizes(
        half=768,
        validation=256,
        test=512,
        width=0.11,
        depth=1,
        classifier=Effort(1, 2048, 64, 0.9, 20),
        refit_examples=0,
        autoencoder=Effort(1, 768, 32, 0.9, 20),
        latent=32,
        wide_latent=64,
        blend=Effort(1, 1024, 64, 0.9, 20),
        kpca_images=1500,
        kpca_landmarks=200,
        tsne_images=400,
        hyperband_epochs=1,
        trial_examples=256,
        output_seeds=1,
    ),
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
    arcs=ArcsSizes(
        challenge=(96, 32, 64),
        width=0.25,
        warm_start=Effort(0, 0, 0, 1, 1),
        pretraining=Effort(1, 96, 32, 0.9, 10),
        tile_objects=64,
        tile_lenses=12,
        test_tiles=1,
        search_tiles=2,
        known_lenses=12,
        mined=32,
        views=1,
        seeds=1,
        variant_seeds=0,
        folds=2,
        real_augmentations=1,
    ),
    finders={
        "quads": FinderSizes(1024, 512, 4096, 256, 0, 1024),
        "spectra": FinderSizes(1536, 512, 60_000, 256, 0, 512),
        "arcs": FinderSizes(512, 256, 1024, 128, 0, refinement=512, rival_refinement=64),
    },
    grading=GradingSizes(500, (232,), 2, 1, 400, 1000, 10),
    benchmarks=BenchmarkSizes(256, 32, 0.11, 1, (200, 2000), 16, 32, 2, 1, 256, 48),
)

STANDARD = Profile(
    "standard",
    cell_timeout=3 * 3600,
    quads=QuadsSizes(
        half=16_000,
        validation=5000,
        test=8000,
        width=0.22,
        depth=3,
        classifier=Effort(8, 24_000, 1500, 0.9, 220, batch_size=64),
        refit_examples=37_000,
        autoencoder=Effort(3, 14_000, 600, 0.9, 50, batch_size=64),
        latent=128,
        wide_latent=1024,
        blend=Effort(3, 9000, 1000, 0.9, 30, batch_size=64),
        kpca_images=100_000,
        kpca_landmarks=1000,
        tsne_images=4000,
        hyperband_epochs=4,
        trial_examples=6000,
        output_seeds=3,
    ),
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
    arcs=ArcsSizes(
        challenge=(17_000, 1000, 4000),
        width=1.0,
        warm_start=Effort(4, 10_000, 500, 0.9, 50),
        pretraining=Effort(3, 6400, 1000, 0.9, 40),
        tile_objects=900,
        tile_lenses=20,
        test_tiles=10,
        search_tiles=28,
        known_lenses=169,
        mined=150,
        views=30,
        seeds=3,
        variant_seeds=1,
        folds=4,
        real_augmentations=7,
    ),
    finders={
        "quads": FinderSizes(327_680, 6144, 1_400_000, 300_000, 40_000, 40_000),
        "spectra": FinderSizes(160_000, 24_000, 5_000_000, 50_000, 600_000, 6000),
        "arcs": FinderSizes(163_840, 6144, 1_800_000, 130_000, 30_000, refinement=520_000, rival_refinement=320_000),
    },
    grading=GradingSizes(4000, (50, 100, 150, 232), 5, 4, 4000, 30_000, 100),
    benchmarks=BenchmarkSizes(20_000, 1024, 1.0, 3, (10_000, 100_000, 1_000_000), 400, 1000, 10, 6, 50_000, 500),
)

PAPER = Profile(
    "paper",
    cell_timeout=30 * 86_400,
    quads=QuadsSizes(
        half=500_000,
        validation=1_000_000,
        test=500_000,
        width=1.0,
        depth=3,
        classifier=Effort(40, 500_000, 50_000, 0.9, 8000, batch_size=128),
        refit_examples=2_000_000,
        autoencoder=Effort(20, 500_000, 20_000, 0.9, 4000, batch_size=128),
        latent=128,
        wide_latent=1024,
        blend=Effort(10, 500_000, 50_000, 0.9, 2000, batch_size=128),
        kpca_images=100_000,
        kpca_landmarks=4000,
        tsne_images=100_000,
        hyperband_epochs=27,
        trial_examples=100_000,
        output_seeds=5,
    ),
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
    arcs=ArcsSizes(
        challenge=(17_000, 1000, 100_000),
        width=1.0,
        warm_start=Effort(0, 0, 0, 1, 1),
        pretraining=Effort(400, 17_000, 1000, 0.9, 10_000),
        tile_objects=2500,
        tile_lenses=20,
        test_tiles=10,
        search_tiles=221,
        known_lenses=169,
        mined=150,
        views=400,
        seeds=3,
        variant_seeds=3,
        folds=5,
        real_augmentations=7,
    ),
    finders={
        "quads": FinderSizes(4_000_000, 20_000, 40_000_000, 10_000_000, 2_000_000, 500_000),
        "spectra": FinderSizes(1_000_000, 100_000, 20_000_000, 1_000_000, 10_000_000, 50_000),
        "arcs": FinderSizes(
            2_000_000, 20_000, 40_000_000, 8_000_000, 2_000_000, refinement=10_000_000, rival_refinement=4_000_000
        ),
    },
    grading=STANDARD.grading,
    benchmarks=STANDARD.benchmarks,
)


def _brief(effort: Effort) -> Effort:
    return replace(effort, rounds=min(2, effort.rounds), examples=min(128, effort.examples), monitored=32)


# The paper profile's networks and steps on a few objects, to try a download or a machine before a run of days.
REHEARSAL = replace(
    QUICK,
    name="rehearsal",
    quads=replace(
        QUICK.quads,
        **{name: getattr(PAPER.quads, name) for name in ("width", "depth", "latent", "wide_latent")},
        classifier=_brief(PAPER.quads.classifier),
        autoencoder=_brief(PAPER.quads.autoencoder),
        blend=_brief(PAPER.quads.blend),
        refit_examples=128,
        trial_examples=128,
    ),
    spectra=replace(
        QUICK.spectra,
        warm_start=PAPER.spectra.warm_start,
        classifier=_brief(PAPER.spectra.classifier),
        regressor=_brief(PAPER.spectra.regressor),
        redrock_lenses=4,
    ),
    arcs=replace(
        QUICK.arcs,
        width=PAPER.arcs.width,
        warm_start=PAPER.arcs.warm_start,
        pretraining=_brief(PAPER.arcs.pretraining),
        variant_seeds=1,
    ),
)

PROFILES = {profile.name: profile for profile in (QUICK, STANDARD, PAPER, REHEARSAL)}


def get_profile(name: str) -> Profile:
    if name not in PROFILES:
        raise LenslibError(f"no profile is named {name!r}; choose from {', '.join(PROFILES)}")
    return PROFILES[name]
