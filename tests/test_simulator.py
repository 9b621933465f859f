import shutil

import numpy as np
import pytest
from astropy.table import Table
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import median_filter

from lenslib.analysis.vetting import sky_line_pixels
from lenslib.simulate import desi_tables
from lenslib.simulate.desi_tables.measure import TRAINING_FOLDERS, measure
from lenslib.simulate.line_profiles import add_lines
from lenslib.simulate.mock_lenses import draw_magnification, inject_lines, make_lenses
from lenslib.simulate.sources import elg_models, emission_lines, quasar_models
from lenslib.simulate.spectrograph import observe, simulate_quasars
from lenslib.surveys import DESI_WAVE


@given(centre=st.floats(3800, 9600), sigma=st.floats(0.7, 30))
def test_a_drawn_line_has_its_flux_centre_and_width(centre, sigma):
    flux = np.zeros((2, DESI_WAVE.size), np.float32)
    add_lines(flux, np.array([[centre], [20_000.0]]), sigma, np.array(12.0))
    assert flux[0].sum() * 0.8 == pytest.approx(12, rel=1e-3)
    assert np.average(DESI_WAVE, weights=flux[0]) == pytest.approx(centre, abs=0.01)
    assert np.average((DESI_WAVE - centre) ** 2, weights=flux[0]) == pytest.approx(sigma**2, rel=0.01)
    assert not flux[1].any()


@given(seed=st.integers(0, 2**32), count=st.integers(1, 6))
def test_quasars_are_finite_and_repeat_with_their_seed(seed, count):
    first, second = (simulate_quasars(count, np.random.default_rng(seed)) for _ in range(2))
    assert np.isfinite(first.flux).all() and np.isfinite(first.ivar).all() and (first.ivar >= 0).all()
    assert not first.flux[first.ivar == 0].any()
    np.testing.assert_array_equal(first.flux, second.flux)


def test_the_mean_quasar_has_mg_ii_where_and_as_strong_as_published(rng):
    """Vanden Berk et al. 2001, Table 2: 2800.3 A with an equivalent width of 32 A, in brighter quasars."""
    flux, truth = quasar_models(300, rng)
    rest = np.arange(2670.0, 2931)
    rows = np.flatnonzero(truth["z_true"] > 0.5)
    stack = np.mean([np.interp(rest, DESI_WAVE / (1 + truth["z_true"][row]), flux[row]) for row in rows], axis=0)
    excess = stack / np.linspace(stack[0], stack[-1], rest.size) - 1
    assert rest[excess.argmax()] == pytest.approx(2800, abs=4)
    assert 25 < excess.sum() < 60


def test_oii_is_at_its_vacuum_wavelength_with_the_flux_asked_for(rng):
    flux = emission_lines(np.ones(20), np.full(20, 30.0), rng).mean(axis=0)
    near = np.abs(DESI_WAVE - 7457) < 40
    assert flux[near].sum() * 0.8 == pytest.approx(30, rel=1e-3)
    assert np.average(DESI_WAVE[near], weights=flux[near]) == pytest.approx(2 * 3728.7, abs=0.2)


def test_inverse_variance_describes_the_noise_but_not_the_artefacts(rng):
    flux, ivar = observe(np.ones((300, DESI_WAVE.size)), rng)
    chi = (flux - 1) * np.sqrt(ivar)
    assert chi[:, 3500:3900].std() == pytest.approx(1, abs=0.05)
    assert chi[:, sky_line_pixels()].std() > 1.1
    assert (chi[:, 3500:3900] > 7).any()  # cosmic rays
    assert np.std(flux[:, 2000:2600].mean(axis=1)) > 3 * np.std(flux[:, 3200:3800].mean(axis=1))  # steps


def test_eq1_adds_a_magnified_source_from_behind(quasars, rng):
    sources = elg_models(50, rng, min_oii_flux=5)
    mocks = make_lenses(quasars, sources, 0.5, rng)
    lensed = np.asarray(mocks.meta["is_lens"])
    np.testing.assert_array_equal(mocks.flux[~lensed], quasars.flux[~lensed])
    assert 40 < lensed.sum() < 110 and "is_lens" not in quasars.meta.colnames
    for row in np.flatnonzero(lensed):
        truth = mocks.meta[row]
        source = sources[sources.meta["id"] == truth["source_id"]]
        expected = quasars.flux[row] + truth["magnification"] * source.flux[0] * (quasars.ivar[row] > 0)
        np.testing.assert_allclose(mocks.flux[row], expected, rtol=1e-5, atol=1e-5)
        assert truth["source_z"] == source.meta["z"][0] > truth["z"]


@pytest.mark.parametrize(("variant", "mean"), [("printed", 4), ("physical", 4.575), ("authors", 3.080)])
def test_magnification_has_the_mean_of_its_truncated_normal(rng, variant, mean):
    assert draw_magnification(40_000, rng, variant).mean() == pytest.approx(mean, abs=0.03)


def test_injected_lines_lie_behind_their_hosts(quasars, rng):
    meta = inject_lines(quasars, 20, rng).meta
    np.testing.assert_array_equal(meta["is_lens"], meta["z"] < 1.5)
    assert (meta["source_z"] - meta["z"])[meta["is_lens"]].min() >= 0.1


def test_the_tables_come_from_the_training_samples_alone(samples, tmp_path):
    for name in TRAINING_FOLDERS:
        shutil.copytree(samples / name, tmp_path / "allowed" / name)
    measure(tmp_path / "allowed", tmp_path)
    for committed in desi_tables.FOLDER.glob("*.csv"):
        fresh, old = (
            Table.read(file, format="ascii.csv", comment="#") for file in (tmp_path / committed.name, committed)
        )
        last = fresh.colnames[-1]
        np.testing.assert_allclose(fresh[last], old[last], rtol=0.02, atol=1e-3)


def test_sky_lines_match_desis_reference_sky(samples):
    wave, sky = np.loadtxt(samples / "desi_reference/spec-sky.dat").T
    sky = np.interp(DESI_WAVE, wave, sky)
    assert sky[sky_line_pixels()].mean() > 10 * sky[~sky_line_pixels()].mean()


def test_narrow_lined_quasars_show_no_comb_in_their_iron(rng):
    flux, truth = quasar_models(600, rng)
    narrow = flux[(truth["fwhm_kms"] < 1800) & (truth["z_true"] > 1), 3000:4750]
    ripple = np.median(np.abs(narrow / median_filter(narrow, (1, 101)) - 1), axis=1)
    assert len(narrow) > 5 and ripple.max() < 0.02
