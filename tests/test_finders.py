"""The shipped finders on data in memory, and the parts that they are made of."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from image_files import clear_lenses_and_others
from scipy import ndimage

from lenslib.analysis.metrics import auroc
from lenslib.containers import Cutouts, Spectra
from lenslib.errors import BadFile
from lenslib.finders.cascade import cutout_scores, see
from lenslib.finders.line_features import propose
from lenslib.finders.line_search import BLOCK, REACH, matched_filter
from lenslib.finders.spectra import spectrum_scores
from lenslib.finders.stored import NETWORKS, SHIPPED, load_finder
from lenslib.finders.views import GRIDS, features, regrid, standardise
from lenslib.io.grid import estimate_ivar
from lenslib.pipeline.example_files import SURVEYS, example_cutouts
from lenslib.pipeline.real_spectra import injection_set, real_quasars
from lenslib.simulate.mock_lenses import inject_lines
from lenslib.simulate.sources import emission_lines
from lenslib.stamps import colour_pictures, resampled, turned
from lenslib.surveys import DESI_WAVE


@pytest.fixture(scope="module", params=["quads", "arcs"])
def case(request):
    kind = request.param
    cutouts = Cutouts.concatenate(list(example_cutouts(kind, 128, 0.4, np.random.default_rng(3))))
    finder, scale = load_finder(kind), SURVEYS[kind].pixel_scale

    def score(images, bands=cutouts.bands, pixel_scale=scale):
        return cutout_scores(finder, Cutouts(images, cutouts.meta, bands), pixel_scale)[:, 0]

    return cutouts, scale, score


def test_lenses_rank_first_in_every_band_set_scale_and_as_pictures(case):
    cutouts, scale, score = case
    images, labels = cutouts.images, cutouts.meta["is_lens"]
    assert auroc(labels, score(images)) > 0.97
    for bands in ("gri", "gr", "r", "i"):
        assert auroc(labels, score(images[..., [cutouts.bands.index(band) for band in bands]], bands)) > 0.85
    middle, side = np.array([images.shape[1:3]]) // 2, 2 * int(images.shape[1] * scale / 0.168 / 2)
    finer = np.concatenate([resampled(image, middle, 0.168 / scale, side + 1) for image in images])
    assert auroc(labels, score(finer, pixel_scale=0.168)) > 0.95
    assert auroc(labels, score(colour_pictures(images, cutouts.bands, 250 * (scale / 0.263) ** 4), "irg")) > 0.88


def test_scores_ignore_orientation_flux_unit_and_sky_level(case):
    cutouts, _, score = case
    for images in (cutouts.images, cutouts.images[:, 1:, 3:-2][:, : len(cutouts.images[0]) - 5]):
        plain = score(images)
        for copy in (
            *(turned(images, turn) for turn in range(1, 8)),
            images * np.float32(1e-29),
            images + np.float32(500),
        ):
            assert np.abs(score(copy) - plain).max() < 0.01


@given(st.integers(9, 120), st.integers(9, 120), st.floats(0.4, 2.5))
def test_regridding_keeps_a_sloping_sky_and_the_centre(rows, columns, step):
    y, x = np.indices((rows, columns)) - (np.array([rows, columns])[:, None, None] - 1) / 2
    result = regrid((900 + 2 * y + x)[None, None], (step, step), 31)[0, 0]
    new_y, new_x = (np.indices((31, 31)) - 15) * step
    inside = (np.abs(new_y) < rows / 2 - 2 * step - 2) & (np.abs(new_x) < columns / 2 - 2 * step - 2)
    assert np.allclose(result[inside], (900 + 2 * new_y + new_x)[inside], atol=0.25)
    assert np.array_equal(np.isnan(result), (np.abs(new_y) > rows / 2) | (np.abs(new_x) > columns / 2))


def test_standardising_measures_sky_and_noise_and_keeps_colours(rng):
    sigma = np.array([4, 1, 2, 8], np.float32)[:, None, None]
    planes = 1e-12 * (50 + sigma * rng.standard_normal((200, 4, 63, 63), np.float32))
    planes[:, :, 31, 31] += 1e-9
    planes[:100, 0] = np.nan
    seen = standardise(planes, np.zeros(200, bool), GRIDS["arcs"])
    assert np.isinf(seen.noise[:100, 0]).all() and not seen.planes[:100, 0].any()
    assert np.median(seen.noise[100:], axis=0) == pytest.approx(sigma.ravel() / 64**0.25, rel=0.04)
    assert np.abs(np.median(seen.planes[100:], axis=(0, 2, 3)) / np.median(seen.noise[100:], axis=0)).max() < 0.05
    assert np.allclose(seen.planes[100:, :, 31, 31] / seen.planes[100:, :1, 31, 31], 1, atol=0.05)


@pytest.mark.parametrize("mask", [np.nan, np.inf, 0.0, 100.0])
def test_masked_pixels_do_not_make_or_hide_a_lens(mask):
    cutouts, finder = clear_lenses_and_others(), load_finder("arcs")
    images = cutouts.images * np.float32(1e-12)
    images[:, 50:52, 49:51, 2] = images[:, :12, 30:40] = mask
    scores = cutout_scores(finder, Cutouts(images, cutouts.meta, "ugri"), 0.2)
    assert np.abs(scores - cutout_scores(finder, cutouts, 0.2)).max() < 0.15


def test_the_exported_networks_equal_the_trained_ones(tmp_path, rng):
    from lenslib.finders.stored import write_card
    from lenslib.models.finders import export, image_networks

    model = image_networks("quads", "float32")
    model.set_weights([each + rng.normal(0, 0.02, each.shape) for each in model.get_weights()])
    export(model, tmp_path, NETWORKS["quads"])
    write_card(tmp_path, "quads", [0.5, -1.0])
    inputs, finder = (
        features(see(next(example_cutouts("quads", 4, 0.5, rng)), 0.263, "quads")),
        load_finder("quads", tmp_path),
    )
    ours = np.hstack([finder.logits(name, inputs) + np.array([0.5, -1.0]) for name in NETWORKS["quads"]])
    assert np.allclose(ours, model(inputs), rtol=1e-3, atol=1e-3) and ours.std() > 0.05


def test_the_filter_gives_the_textbook_snr_over_a_running_median(rng):
    sigma, ivar = 2.3 * 0.8, np.tile(np.linspace(2, 12, DESI_WAVE.size, dtype=np.float32), (300, 1))
    line = 6 * np.exp(-0.5 * ((DESI_WAVE - DESI_WAVE[5000]) / sigma) ** 2) / (sigma * np.sqrt(2 * np.pi))
    flux = (3 + DESI_WAVE / 4000 + line + rng.standard_normal(ivar.shape) / np.sqrt(ivar)).astype(np.float32)
    found = matched_filter(flux, ivar, np.full(300, np.nan))
    assert np.mean(found.signal[:, 5000] / np.sqrt(found.weight[:, 5000])) == pytest.approx(
        np.sqrt(line**2 @ ivar[0]), rel=0.05
    )
    assert np.mean(found.scatter) == pytest.approx(1, abs=0.05)
    blocks = [each[0, : 972 * BLOCK].reshape(-1, BLOCK).sum(axis=1) for each in (flux * ivar, ivar)]
    expected = ndimage.uniform_filter1d(ndimage.median_filter(blocks[0] / blocks[1], 2 * REACH + 1), 5)
    assert np.allclose(found.continuum[0, 10:-10], expected[10:-10], atol=1e-4)


def test_lines_are_found_at_their_redshift_and_only_behind_the_quasar(quasars, rng):
    hosts, finder = quasars[quasars.meta["z"] < 1.3], load_finder("spectra")
    lenses = inject_lines(hosts, 30, rng)
    found = spectrum_scores(finder, lenses)
    assert np.mean(found["score"] >= 0.5) > 0.8 and np.mean(spectrum_scores(finder, quasars)["score"] >= 0.5) < 0.03
    assert np.mean(np.abs(found["z_source"] - lenses.meta["source_z"])[found["score"] >= 0.5] < 0.001) > 0.95

    scaled = spectrum_scores(finder, Spectra(lenses.flux * 64, lenses.ivar / 64**2, lenses.meta))
    assert np.allclose(scaled["score"], found["score"], atol=0.01)
    ivar = np.array([estimate_ivar(flux, each > 0) for flux, each in zip(lenses.flux, lenses.ivar, strict=True)], "f4")
    lenses.meta["noise"] = np.full(len(lenses), "estimated")
    assert np.mean(spectrum_scores(finder, Spectra(lenses.flux, ivar, lenses.meta))["score"] >= 0.5) > 0.6
    lenses.meta["z"] = lenses.meta["source_z"] - 0.09
    assert not (spectrum_scores(finder, lenses)["z_source"] < lenses.meta["z"] + 0.1).any()


def test_spikes_and_the_quasars_own_doublet_are_not_sources(quasars, rng):
    hosts, finder = quasars[(quasars.meta["z"] > 0.5) & (quasars.meta["z"] < 1.3)], load_finder("spectra")
    rows, pixels = np.arange(len(hosts)), rng.integers(6500, 7700, len(hosts))
    hosts.flux[rows, pixels] += 25 / np.sqrt(hosts.ivar[rows, pixels].clip(0.1))
    hosts.flux[:] += emission_lines(np.asarray(hosts.meta["z_true"]), np.full(len(hosts), 60.0), rng) * (hosts.ivar > 0)
    assert np.mean(spectrum_scores(finder, hosts)["score"] >= 0.5) < 0.05


@given(st.integers(0, 7780), st.integers(1, 7781), st.sampled_from([np.nan, 0.0, 1.0, 6.0]))
def test_features_stay_finite_whatever_is_masked(quasars, start, length, z):
    flux, ivar = quasars.flux[:3].copy(), quasars.ivar[:3].copy()
    flux[:, start : start + length] = ivar[:, start : start + length] = 0
    flux[0, start - 1] = 1e6
    assert np.isfinite(propose(flux, ivar, np.full(3, z), np.zeros(3, bool)).features()).all()


def test_the_spectra_finder_works_on_real_hosts(samples, home):
    shutil.copytree(SHIPPED.parents[2] / "benchmarks", home / "benchmarks")
    finder, benchmark = load_finder("spectra"), injection_set()
    flux, score = benchmark.meta["oii_flux"], spectrum_scores(finder, benchmark)["score"]
    assert np.mean(score[flux == 10] > np.quantile(score[flux == 0], 0.99)) > 0.5
    assert np.mean(spectrum_scores(finder, real_quasars())["score"] >= 0.5) <= 0.03


@pytest.mark.parametrize("kind", NETWORKS)
def test_shipped_weights_are_small_and_have_a_card(kind):
    assert sum(file.stat().st_size for file in (SHIPPED / kind).iterdir()) < 5e6
    assert (SHIPPED / kind / "README.md").is_file() and load_finder(kind).card["real_data"]


def test_a_wrong_model_is_named_with_the_cause(tmp_path):
    folder = shutil.copytree(SHIPPED / "arcs", tmp_path / "mine")
    with pytest.raises(BadFile, match="mine: is a finder for arcs, not quads"):
        load_finder("quads", folder)
    (folder / "judge.onnx").write_bytes(b"nonsense")
    with pytest.raises(BadFile, match="damaged"):
        load_finder("arcs", folder)
    (folder / "card.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(BadFile, match="later version"):
        load_finder("arcs", folder)


def test_searching_starts_no_keras_and_leaves_no_telemetry(tmp_path):
    program = "import sys, lenslib; lenslib.search; import lenslib.finders.stored as s; s.load_finder('arcs')"
    program += "; assert 'keras' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], check=True, env={"HOME": str(tmp_path)})
    assert not list(tmp_path.rglob("*onnxruntime*"))
