"""The test sets of the finders, none of which any training or choice has seen."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from astropy.table import Table, vstack
from PIL import Image

from lenslib.containers import Cutouts, Spectra
from lenslib.finders.cascade import see
from lenslib.finders.views import Seen
from lenslib.io.kids import Tile
from lenslib.io.kids_samples import FIELD_PIXEL, wide_field
from lenslib.io.samples import sample_files
from lenslib.pipeline.arc_training import tile_cutouts
from lenslib.pipeline.finder_rivals import rival_scores
from lenslib.pipeline.kids_field import field_galaxies
from lenslib.pipeline.line_training import blank_sky
from lenslib.pipeline.quad_samples import labelled_pictures
from lenslib.simulate.mock_lenses import inject_lines
from lenslib.simulate.sources import quasar_models
from lenslib.simulate.spectrograph import observe
from lenslib.simulate.wide_spectra import on_real_sky
from lenslib.surveys import DES, KIDS

FLUXES = (0, 0, 0, 0, 2.5, 5, 7, 10, 20, 40)  # of [OII], 1e-17 erg/s/cm2


def write_quads(folder: Path, count: int, seed: int) -> None:
    """A stage: the paper's kind of test set, with enough contaminants to measure a rate of 0.1%."""
    from lenslib.simulate.quads import simulate_quads  # lenstronomy is slow to start, and a cached set needs none

    blocks = [simulate_quads(256, np.random.default_rng([seed, 43, start])).cutouts for start in range(0, count, 256)]
    np.save(folder / "images.npy", np.concatenate([block.images for block in blocks]))
    np.save(folder / "meta.npy", vstack([block.meta for block in blocks]).as_array())


def load_quads(folder: Path) -> Cutouts:
    return Cutouts(np.load(folder / "images.npy", mmap_mode="r"), Table(np.load(folder / "meta.npy")), DES.bands)


def in_batches(cutouts: Cutouts, pixel_scale: float, kind: str) -> Iterator[Seen]:
    return (see(cutouts[start : start + 256], pixel_scale, kind) for start in range(0, len(cutouts), 256))


def rival_on_quads(folder: Path, test_set: Path) -> Table:
    return Table({"score": rival_scores(folder, "quads", in_batches(load_quads(test_set), DES.pixel_scale, "quads"))})


def rival_on_tiles(folder: Path, tiles: list[Tile]) -> Table:
    return Table(
        {"score": rival_scores(folder, "arcs", (see(each, KIDS.pixel_scale, "arcs") for each in tile_cutouts(tiles)))}
    )


def legacy_pictures() -> Cutouts | None:
    """The labelled pictures of He et al. 2023 as they are, in 8 bits."""
    if (labelled := labelled_pictures()) is None:
        return None
    files = {file.stem: file for file in sample_files("legacy_quasar_groups")}
    return Cutouts(
        np.array([np.asarray(Image.open(files[name]))[::-1] for name in labelled.meta["id"]]), labelled.meta, "zrg"
    )


def unseen_galaxies(faintest: float) -> Cutouts | None:
    """Galaxies of the unseen half of the KiDS field, on its own pixels, with their `photometry`."""
    if (galaxies := field_galaxies("unseen", faintest)) is None or (field := wide_field()) is None:
        return None
    half = int(KIDS.size * KIDS.pixel_scale / FIELD_PIXEL / 2)
    centres = [[int(word) for word in name.split()[1:]] for name in galaxies.meta["id"]]
    unseen = field[len(field) // 2 :]
    return Cutouts(
        np.array([unseen[y - half : y + half + 1, x - half : x + half + 1] for y, x in centres]),
        galaxies.meta,
        KIDS.bands,
    )


def with_injected_lines(hosts: Spectra, rng: np.random.Generator) -> Spectra:
    """The hosts in turn at each of FLUXES, with `oii_flux`. Those with no room behind them stay at 0."""
    parts = [inject_lines(hosts[start :: len(FLUXES)], flux, rng) for start, flux in enumerate(FLUXES)]
    mocks = Spectra.concatenate(parts)
    mocks.meta["oii_flux"] = np.nan_to_num(mocks.meta["oii_flux"])
    return mocks


def distant_hosts(count: int, rng: np.random.Generator) -> tuple[Spectra, str]:
    """Simulated quasars at z = 1 to 1.5 in the real blank fibres not trained on, if present; and the kind of data."""
    model, truth = quasar_models(count, rng, rng.uniform(1, 1.49, count))
    truth["id"], sky = np.arange(count).astype(str), blank_sky(sample_files("desi_quasarnp"), "test")
    if sky is None:
        return Spectra(*observe(model, rng), truth), "simulated"
    return Spectra(*on_real_sky(model, sky, rng), truth), "injected"
