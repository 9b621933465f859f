import shutil

import numpy as np
import pytest
from astropy.cosmology import Planck18
from astropy.table import Table
from hypothesis import given
from hypothesis import strategies as st
from lenstronomy.Cosmo.lens_cosmo import LensCosmo
from lenstronomy.LightModel.Profiles.sersic import SersicElliptic
from lenstronomy.Util.param_util import phi_q2_ellipticity
from scipy.signal import fftconvolve

from lenslib.analysis.metrics import auroc
from lenslib.containers import Cutouts
from lenslib.io.om10 import read_mock_lenses
from lenslib.pipeline.quad_samples import ROLES, QuadSamples, evaluation_sets
from lenslib.simulate import image_tables
from lenslib.simulate.contaminants import CONTAMINANTS
from lenslib.simulate.image_tables.measure import measure
from lenslib.simulate.imaging import Layer, Sersic, add_noise, draw_conditions
from lenslib.simulate.lensing import Lens
from lenslib.simulate.populations import einstein_radius
from lenslib.simulate.quads import microlensing, simulate_quads
from lenslib.stamps import instance_normalise, light_moments, pixel_noise, turned
from lenslib.surveys import DES

FIRST, UNIT = np.array([0]), np.ones((1, 4))


@pytest.fixture(scope="module")
def scenes():
    return simulate_quads(800, np.random.default_rng(5))


@pytest.fixture
def galaxies(scenes):
    """Stand-ins for real galaxies."""
    images = scenes.deflector[:40:2] + np.random.default_rng(0).normal(0, 3, (20, 25, 25, 4)).astype("f4")
    return Cutouts(images, Table({"id": [f"galaxy-{row}" for row in range(20)], "sigma_kms": [240.0] * 20}), "griz")


def test_the_einstein_radius_is_lenstronomys():
    expected = LensCosmo(0.5, 2.0, Planck18).sis_sigma_v2theta_E(250)
    assert einstein_radius(250.0, np.array(0.5), np.array(2.0)) == pytest.approx(expected, rel=1e-3)


def test_a_round_lens_has_the_textbook_images_and_magnifications():
    lens = Lens(1.0, 0.9999, 0, 0, 0)
    x, y = lens.images(0.2 * 0.6, 0.2 * 0.8)
    order = np.argsort(x)
    np.testing.assert_allclose(np.hypot(x, y)[order], [0.8, 1.2], atol=1e-3)
    np.testing.assert_allclose(lens.magnification(x, y)[order], [-4, 6], rtol=5e-3)


@given(ratio=st.floats(0.3, 0.97), angle=st.floats(0, 3), shear=st.floats(0.017, 0.16), seed=st.integers(0, 999))
def test_a_drawn_quad_has_two_minima_and_two_saddles_of_one_source(ratio, angle, shear, seed):
    lens = Lens(1.2, ratio, angle, shear, 1.0)
    source, x, y = lens.draw_quad(np.random.default_rng(seed))
    source_x, source_y = lens.trace(x, y)
    assert np.abs(source_x + 1j * source_y - source).max() < 1e-4
    assert np.sort(np.sign(lens.magnification(x, y))).tolist() == [-1, -1, 1, 1]


def test_images_and_magnifications_are_om10s(samples):
    """OM10 rescales the Einstein radius with ellipticity, so its first image sets that one number."""
    lenses, images = read_mock_lenses(samples / "om10")
    for row in lenses[lenses["images"] == 4][100::100]:
        their_x, their_y, theirs = images[int(row["id"])].T
        angles = np.radians([row["ellipticity_angle"] + 90, row["shear_angle"]])
        shape = 1 - row["ellipticity"], angles[0], row["shear"], angles[1]
        source = row["source_x"], row["source_y"]
        near, far = (np.ravel(Lens(radius, *shape).trace(their_x[:1], their_y[:1])) for radius in (1, 2))
        lens = Lens(1 + np.dot(source - near, far - near) / np.dot(far - near, far - near), *shape)
        x, y = lens.images(*source)
        distance = np.hypot(x - their_x[:, None], y - their_y[:, None])
        assert len(x) == 4 and distance.min(axis=1).max() < 0.003
        np.testing.assert_allclose(lens.magnification(x, y)[distance.argmin(axis=1)], theirs, rtol=0.03)


def test_a_point_source_has_its_flux_place_and_seeing(rng):
    layer, conditions = Layer(DES, 1), draw_conditions(DES, 1, rng)
    layer.add_points(FIRST, np.array([[[1.0, 2, 3, 4]]]), np.array([[0.4]]), np.array([[-0.9]]))
    image = layer.blurred(conditions)[0]
    np.testing.assert_allclose(image.sum(axis=(0, 1)), [1, 2, 3, 4], rtol=0.02)
    y, x = (np.indices((25, 25)) - 12) * 0.263
    core = image[..., 2] ** 2
    assert (np.average(x, weights=core), np.average(y, weights=core)) == pytest.approx((0.4, -0.9), abs=0.01)
    area_above_half = np.sum(image[..., 0] > image[..., 0].max() / 2) * 0.263**2
    assert 2 * np.sqrt(area_above_half / np.pi) == pytest.approx(conditions.seeing[0, 0], rel=0.12)


@pytest.mark.parametrize(("radius", "index"), [(0.3, 1), (0.8, 4), (1.5, 2.5)])
def test_a_galaxy_is_lenstronomys_sersic_under_the_same_psf(rng, radius, index):
    conditions, layer, star = draw_conditions(DES, 1, rng), Layer(DES, 1), Layer(DES, 1)
    layer.add_galaxies(FIRST, UNIT, Sersic(0.3, -0.2, radius, index, 0.6, 0.7))
    star.add_points(FIRST, UNIT[None], np.zeros((1, 1)), np.zeros((1, 1)))
    fine = (np.arange(41 * 15) - 307) * 0.263 / 15
    e1, e2 = phi_q2_ellipticity(0.7, 0.6)
    profile = SersicElliptic(smoothing=1e-4)
    shape = {"R_sersic": radius, "n_sersic": index, "e1": e1, "e2": e2}
    light = profile.function(*np.meshgrid(fine, fine), 1, center_x=0.3, center_y=-0.2, **shape) / profile.total_flux(
        1, **shape
    )
    pixels = light.reshape(41, 15, 41, 15).mean(axis=(1, 3)) * 0.263**2
    expected = fftconvolve(pixels, star.blurred(conditions)[0, ..., 0], "same")[8:-8, 8:-8]
    assert np.abs(layer.blurred(conditions)[0, ..., 0] - expected).max() < 0.04 * expected.max()


def test_noise_is_the_skys_and_doubles_in_variance_under_a_source_as_bright_as_the_sky(rng):
    conditions = draw_conditions(DES, 60, rng)
    sky = (10 ** (0.4 * (30 - np.array(DES.sky))) * 0.263**2).astype("f4")
    for level, has_sky, variance in ((0, False, 1), (1, False, 2), (1, True, 1)):
        images = add_noise(np.ones((60, 25, 25, 4), "f4") * level * sky, DES, conditions, rng, np.full(60, has_sky))
        noise = (images - level * sky) / conditions.noise[:, None, None]
        assert noise.var() == pytest.approx(variance, rel=0.03)
        assert np.mean(noise[:, 1:] * noise[:, :-1]) / variance == pytest.approx(0.16, abs=0.02)
    assert np.mean(pixel_noise(rng.normal(size=images.shape) + np.arange(25)[:, None] ** 2)) == pytest.approx(
        1, rel=0.03
    )


def test_microlensing_is_stronger_in_blue_light_and_at_saddles(rng):
    scatter = np.log(microlensing(DES, np.tile([5, 5, -5, -5], (3000, 1)), rng)).std(axis=0)
    assert (np.diff(scatter, axis=1) < 0).all() and (scatter[2] > 1.5 * scatter[0]).all()


def test_quads_are_their_kept_parts_plus_noise(scenes):
    cutouts, quads = scenes.cutouts, np.asarray(scenes.cutouts.meta["is_quad"])
    assert set(cutouts.meta["kind"]) == {"quad", *CONTAMINANTS} and np.isfinite(cutouts.images).all()
    rest = (cutouts.images - scenes.quasar - scenes.deflector)[quads]
    assert np.median(rest[..., 0].std(axis=(1, 2))) < 5 and not scenes.quasar[~quads].any()
    meta = cutouts.meta[quads]
    np.testing.assert_allclose(
        meta["einstein_radius"], einstein_radius(meta["sigma_kms"], meta["z_lens"], meta["z_source"])
    )
    assert np.corrcoef(light_moments(scenes.quasar[quads, ..., 1], 20)[0], meta["einstein_radius"])[0, 1] > 0.8


def test_neither_brightness_nor_size_separates_the_classes(scenes):
    labels = scenes.cutouts.meta["is_quad"]
    assert auroc(labels, scenes.cutouts.magnitude("i")) == pytest.approx(0.5, abs=0.05)
    assert auroc(labels, light_moments(scenes.cutouts.images.sum(-1))[0]) == pytest.approx(0.5, abs=0.15)


@given(seed=st.integers(0, 2**32), count=st.integers(1, 5))
def test_cutouts_repeat_with_their_seed(seed, count):
    first, second = (simulate_quads(count, np.random.default_rng(seed)).cutouts.images for _ in range(2))
    np.testing.assert_array_equal(first, second)


def test_real_galaxies_carry_both_classes_and_serve_one_role(galaxies):
    samples = QuadSamples((200, 200, 200, 200), 0, galaxies)
    used = {}
    for role in ROLES:
        meta = samples.cutouts(role).meta
        assert 0.25 < meta["is_quad"][meta["galaxy"] != ""].mean() < 0.75
        assert meta["is_quad"][::2].all() and not meta["is_quad"][1::2].any()
        used[role] = set(meta["galaxy"]) - {""}
    pools = [used["first half"] | used["second half"], used["validation"], used["test"]]
    assert len(set.union(*pools)) == sum(map(len, pools))


def test_the_mixed_set_is_half_real_and_groups_the_copies(galaxies):
    galaxies.meta["is_quad"] = np.arange(20) < 5
    mixed = evaluation_sets(QuadSamples((2, 2, 2, 700), 0, None), galaxies)["mixed"]
    real = np.char.startswith(mixed.meta["object"], "real")
    assert real.sum() == (~real).sum() == 620 and len(set(mixed.meta["object"][real])) == 20


def test_normalising_and_turning(scenes):
    images = scenes.cutouts.images[:3]
    normalised = instance_normalise(images)
    np.testing.assert_allclose([normalised.mean((1, 2, 3)), normalised.std((1, 2, 3))], [[0] * 3, [1] * 3], atol=1e-5)
    np.testing.assert_allclose(instance_normalise(1e-12 * images), normalised, atol=1e-4)
    assert len({turned(images, turn).tobytes() for turn in range(8)}) == 8


def test_the_tables_are_what_the_samples_give(samples, tmp_path):
    for name in ("om10", "sed_templates", "kids_psf_noise"):
        shutil.copytree(samples / name, tmp_path / "allowed" / name)
    measure(tmp_path / "allowed", tmp_path)
    for committed in image_tables.FOLDER.glob("*.csv"):
        fresh, old = (
            np.loadtxt([line for line in file.read_text().splitlines() if line[0].isdigit()], delimiter=",")
            for file in (tmp_path / committed.name, committed)
        )
        np.testing.assert_allclose(fresh, old, atol=0.02)
