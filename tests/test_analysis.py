import numpy as np
import pytest
from astropy.table import Table
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score, roc_auc_score

from lenslib import paths
from lenslib.analysis import metrics, redrock, vetting
from lenslib.analysis.oii import DoubletFit, fit_as_authors, fit_doublet
from lenslib.io.discovery import find_files
from lenslib.io.spectra import read_spectra
from lenslib.simulate.mock_lenses import inject_lines
from lenslib.surveys import DESI_WAVE

IVAR = np.full(DESI_WAVE.size, 9.0)


def line(rest, z, flux, sigma=2.0):
    return flux * np.exp(-0.5 * ((DESI_WAVE - rest * (1 + z)) / sigma) ** 2) / (sigma * np.sqrt(2 * np.pi))


def oii(z, flux):
    return line(3727.092, z, flux / 2.3) + line(3729.874, z, flux * 1.3 / 2.3)


@given(z=st.floats(0.3, 1.62), miss=st.floats(-0.09, 0.09), continuum=st.floats(0, 50))
def test_the_fit_recovers_a_doublet_on_any_continuum(z, miss, continuum):
    fit = fit_doublet(continuum * DESI_WAVE / 7000 + oii(z, 30), IVAR, z + miss)
    assert fit.z == pytest.approx(z, abs=1e-5)
    assert fit.flux == pytest.approx(30, rel=0.01)
    assert fit.snr == pytest.approx(np.sqrt(np.sum(oii(z, 30) ** 2 * IVAR)), rel=0.12)


def test_the_fits_errors_match_its_scatter(rng):
    fits = [fit_doublet(2 + oii(1.1, 20) + rng.normal(0, 1 / 3, IVAR.size), IVAR, 1.1) for _ in range(150)]
    fits = DoubletFit(*np.transpose(fits))
    assert np.std((fits.z - 1.1) / fits.z_error) == pytest.approx(1, abs=0.2)
    assert np.std(fits.snr) == pytest.approx(1, abs=0.2)
    assert np.mean(fits.chi2) == pytest.approx(1, abs=0.05)


def test_the_authors_variant_has_its_known_faults(rng):
    assert 0.0003 * 2.2 <= fit_as_authors(2 + oii(1.2, 60), IVAR, 1.2).z - 1.2 < 0.0015  # air, then a loose start
    bare = 5 + rng.normal(0, 1 / 3, IVAR.size)
    assert fit_as_authors(bare, IVAR, 1.2).snr == pytest.approx(15, abs=2)
    assert fit_doublet(bare, IVAR, 1.2).snr < 4.5


@pytest.mark.parametrize("method", [fit_doublet, fit_as_authors])
@pytest.mark.parametrize(("ivar", "guess"), [(0 * IVAR, 1.0), (IVAR, 1.9), (IVAR, np.nan)])
def test_a_window_without_data_gives_no_fit(method, ivar, guess):
    assert np.isnan(method(np.ones(IVAR.size), ivar, guess).z)


def test_the_fit_finds_the_pipeline_redshifts_of_real_elgs(samples):
    elgs = read_spectra(find_files(samples / "desi_edr_mcarthur/*elg.fits"))
    elgs = elgs[elgs.meta["z"] > 0.9]  # the two nearer ones show no line at their catalogue redshift
    fits = [
        fit_doublet(flux, ivar, z + 0.03) for flux, ivar, z in zip(elgs.flux, elgs.ivar, elgs.meta["z"], strict=True)
    ]
    assert len(fits) == 3
    np.testing.assert_allclose([fit.z for fit in fits], elgs.meta["z"], atol=1e-4)


def test_suspects_are_named_by_wavelength():
    z_source = np.array([5008.24 * 1.5, 7600, 9378, 9150]) / 3728.66 - 1
    assert list(vetting.suspect(z_source, np.array([0.5, 0.2, 0.2, np.nan]))) == list(vetting.SUSPECTS)


def test_companion_lines_count_only_where_present_and_covered():
    flux = 1 + line(4862.71, 0.8, 10) + line(4960.295, 0.8, 5) + line(5008.24, 0.8, 15)
    snr = [vetting.companion_snr(flux, IVAR, DoubletFit(z=z, sigma_kms=60)) for z in (0.8, 0.7, 1.2)]
    assert snr[0] > 15 and abs(snr[1]) < 1 and np.isnan(snr[2])


def test_grades_follow_the_rule():
    good = {"snr": 9, "chi2": 1, "sigma_kms": 70, "suspect": "none", "companion_snr": np.nan}
    changes = [{}, {"snr": 4}, {"chi2": 3}, {"sigma_kms": 220}, {"suspect": "sky line"}, {"suspect": "quasar line"}]
    rows = Table([good | change for change in [*changes, changes[-1] | {"companion_snr": 8}]])
    assert "".join(vetting.grade(rows)) == "ABBBBCA"


@given(st.lists(st.tuples(st.booleans(), st.sampled_from([0, 0.2, 0.5, 0.7, 1])), min_size=1, max_size=30))
def test_auroc_and_f1_equal_scikit_learns_with_ties(pairs):
    labels, scores = map(np.array, zip(*pairs, (True, 0.5), (False, 0.5), strict=True))
    assert metrics.auroc(labels, scores) == pytest.approx(roc_auc_score(labels, scores))
    assert metrics.f1(labels, scores >= 0.5) == pytest.approx(f1_score(labels, scores >= 0.5))
    assert metrics.f1_curve(labels, scores)[49] == pytest.approx(f1_score(labels, scores >= 0.5))


def test_wilsons_interval_has_its_textbook_value():
    assert metrics.fraction(np.arange(10) < 0) == pytest.approx((0, 0, 0.2775), abs=1e-4)


def test_copies_of_an_object_do_not_narrow_an_interval(rng):
    values = rng.normal(size=100)
    once = metrics.bootstrap(np.mean, values)
    assert once.high - once.low == pytest.approx(2 * 1.96 * values.std() / 10, rel=0.15)
    assert metrics.bootstrap(np.mean, values.repeat(9), groups=np.arange(100).repeat(9)) == pytest.approx(once)


@pytest.mark.parametrize(("phase", "published"), [("phase1", 18.2), ("phase2", 16.0)])
def test_the_authors_scores_give_their_known_half_complete_flux(phase, published):
    scores = Table.read(paths.CHECKOUT / "benchmarks/authors_scores.csv")
    detected = metrics.above_false_positive_rate(scores[phase], scores["oii_flux"] == 0, 0.01)
    assert metrics.half_complete_flux(scores["oii_flux"], detected) == pytest.approx(published, abs=0.1)


@pytest.mark.skipif(not redrock.is_installed(), reason="needs the redrock extra")
def test_redrock_finds_bright_quasars_and_then_their_sources(samples, quasars, rng):
    hosts = quasars[(quasars.meta["brightness"] > 5) & (np.abs(quasars.meta["z"] - 1.1) < 0.3)][:3]
    mocks = inject_lines(hosts, 100, rng)
    solutions = redrock.residual_redshifts(mocks, samples / "redrock_templates")
    assert np.sum(np.abs(solutions["z_first"] - hosts.meta["z_true"]) < 0.02) >= 2
    assert np.sum(np.abs(solutions["z_second"] - mocks.meta["source_z"]) < 0.001) >= 1
