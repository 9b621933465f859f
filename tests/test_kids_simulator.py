import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lenslib.containers import Cutouts
from lenslib.io.kids_samples import bologna_examples, native_cutout
from lenslib.photometry import find_sources, photometry
from lenslib.pipeline.kids_field import candidate_cutouts, field_cutouts, field_galaxies
from lenslib.simulate.arcs import lensed_light
from lenslib.simulate.field_objects import KINDS
from lenslib.simulate.imaging import Layer, Sersic, add_noise, conditions_of
from lenslib.simulate.kids import MASSIVE, simulate_challenge, simulate_survey, tile_conditions
from lenslib.simulate.lensing import Lens
from lenslib.simulate.reference import LensScene, Lenstronomy
from lenslib.stamps import resampled, sky_noise
from lenslib.surveys import KIDS, flux_of

FIRST, AXIS = np.array([0]), Layer(KIDS, 1).axis


@pytest.fixture(scope="module")
def survey():
    rng = np.random.default_rng(3)
    return Cutouts.concatenate([simulate_survey(np.arange(32) < 6, rng) for _ in range(14)])


def median_conditions(rng):
    return conditions_of(KIDS, np.array([KIDS.seeing]), np.array([KIDS.pixel_noise]), rng, 0.0)


@settings(max_examples=8)
@given(seed=st.integers(0, 9999))
def test_a_lens_is_lenstronomys_to_1_percent_and_well_inside_the_noise(seed):
    rng = np.random.default_rng(seed)
    scene, conditions = LensScene.draw(rng), tile_conditions(rng)
    for drawn in (scene, scene._replace(deflector_flux=0 * scene.deflector_flux)):
        ours, theirs = drawn.image(conditions), Lenstronomy(conditions).image(drawn)
        np.testing.assert_allclose(ours.sum(axis=(0, 1)), theirs.sum(axis=(0, 1)), rtol=0.01)
        assert np.abs((ours - theirs) / conditions.noise).max() < 0.3


def test_a_small_source_is_magnified_as_the_textbook_says():
    """Behind a round isothermal lens the two images together gain 2 theta_E / beta."""
    source = Sersic(*np.array([[0.6, 0, 0.1, 0.5, 1, 0]]).T)
    _, light = lensed_light(Lens(1.5, 0.9999, 0, 0, 0), source, AXIS)
    assert light.sum() * KIDS.pixel_scale**2 == pytest.approx(2 * 1.5 / 0.6, rel=0.03)


def test_a_gaussian_knot_has_its_size_and_none_wraps_round(rng):
    sharp = conditions_of(KIDS, np.full((1, 4), 0.01), np.ones((1, 4)), rng, 0.0)
    layer = Layer(KIDS, 1)
    layer.add_points(FIRST, np.ones((1, 2, 4)), np.array([[1.0, 20.0]]), np.zeros((1, 2)), 0.5)
    image = layer.blurred(sharp)[0, ..., 0]
    assert image.sum() == pytest.approx(1, rel=1e-3)
    assert np.average((np.arange(101) - 55) ** 2, weights=image.sum(axis=0)) == pytest.approx(2.5**2, rel=0.02)


def test_the_survey_has_every_kind_and_grades_that_follow_the_truth(survey):
    meta = survey.meta
    assert set(meta["kind"]) == {"lens", MASSIVE, *KINDS} and np.isfinite(survey.images).all()
    assert (np.isin(meta["grade"], (1, 2)) == meta["is_lens"]).all() and set(meta["grade"]) == {0, 1, 2, 3}
    lenses = meta[meta["is_lens"]]
    assert (lenses["z_source"] > lenses["z"]).all() and (lenses["arc_magnitude"] <= 22.61).all()
    assert np.median(photometry(survey.images[meta["is_lens"]], "ugri", 0.2)["g_r"]) > 1.2


def test_the_challenge_is_balanced_and_has_wider_rings(survey, rng):
    meta = simulate_challenge(100, rng).meta
    assert meta["is_lens"].sum() == 50
    assert np.nanmedian(meta["einstein_radius"]) > 1.2 * np.nanmedian(survey.meta["einstein_radius"])


def test_arcs_are_painted_on_real_galaxies_without_a_second_sky(survey, rng):
    galaxy = survey[survey.meta["kind"] == "elliptical"][:1]
    drawn = simulate_challenge(100, rng, galaxy)
    painted = drawn[drawn.meta["painted"]]
    added = painted.images.sum(axis=(1, 2))[:, 2] - galaxy.images[0, ..., 2].sum()
    np.testing.assert_allclose(added, np.nan_to_num(flux_of(painted.meta["arc_magnitude"])), rtol=0.1, atol=60)
    assert painted.meta["is_lens"].any() and not painted.meta["is_lens"].all()


@settings(max_examples=5)
@given(seed=st.integers(0, 2**32), lenses=st.lists(st.booleans(), min_size=1, max_size=4))
def test_cutouts_repeat_with_their_seed(seed, lenses):
    first, second = (simulate_survey(np.array(lenses), np.random.default_rng(seed)).images for _ in range(2))
    np.testing.assert_array_equal(first, second)


def test_photometry_recovers_a_disc_beside_a_bright_star(rng):
    layer, conditions = Layer(KIDS, 1), median_conditions(rng)
    layer.add_galaxies(FIRST, flux_of(np.array([[21.5, 20, 19, 18.6]])), Sersic(0.0, 0.0, 1.5, 1.0, 1.0, 0.0))
    layer.add_points(FIRST, flux_of(np.full((1, 1, 4), 18.5)), np.array([[5.0]]), np.array([[2.0]]))
    image = add_noise(layer.blurred(conditions), KIDS, conditions, rng, np.zeros(1, bool))
    (row,) = photometry(image, "ugri", 0.2)
    assert (row["r"], row["g_r"], row["r_i"]) == pytest.approx((19, 1, 0.4), abs=0.1)
    assert 1.5 < row["radius"] < 1.85  # widened by the seeing
    assert np.abs(find_sources(image[0, ..., 2], 5) - [[50, 50], [60, 75]]).max() <= 1


def test_resampling_keeps_flux_and_place():
    y, x = np.indices((80, 90))
    image = np.exp(-((y - 30) ** 2 + (x - 53) ** 2) / 18)[..., None]
    (cutout,) = resampled(image, np.array([[30, 50]]), 0.6, 61)
    assert cutout.sum() == pytest.approx(image.sum(), rel=1e-3)
    assert np.unravel_index(cutout.argmax(), (61, 61)) == (30, 35)


def test_noise_is_that_of_a_real_coadd(samples, survey):
    real = native_cutout()
    low, high = np.percentile(sky_noise(survey.images)[:, 1:], [1, 99], axis=0)  # the real one is a single tile
    assert (low < sky_noise(real[None])).all() and (sky_noise(real[None]) < high).all() and (high < 3 * low).all()

    def grain(images):
        return np.median(np.abs(np.diff(images, axis=2))) / np.median(np.abs(images[:, :, 2:] - images[:, :, :-2]))

    assert grain(survey.images[..., 3]) == pytest.approx(grain(real[None, ..., 2]), rel=0.05)


def test_the_real_cutouts_are_centred_and_in_our_units(samples):
    field, candidates, bologna = field_cutouts("calibration", 21), candidate_cutouts(), bologna_examples()
    assert all(int(name.split()[1]) < 1300 for name in field.meta["id"]) and len(field_galaxies()) < len(field)
    assert len(candidates) == 107 and bologna.meta["is_lens"].sum() == 6 and bologna.images.max() < 1e6
    for noise in (sky_noise(field.images)[:, 2], sky_noise(candidates.images), sky_noise(bologna.images)[:, 2]):
        assert 1 < np.median(noise) < 3.5
    assert candidates.meta["id"][0] == "KiDSDR4 J000012.031-310943.35"
    assert (candidates.meta["ra"][0], candidates.meta["dec"][0]) == pytest.approx((0.050129, -31.162042), abs=1e-4)
