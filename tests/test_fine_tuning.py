"""After grading: fine-tuning, the selection function, and the forecast."""

import numpy as np
import pytest
from desi_files import FIRST_ID, write_coadd_and_redrock
from image_files import by_id
from scipy.special import expit

import lenslib
from lenslib import grading
from lenslib.analysis.metrics import auroc
from lenslib.errors import LenslibError
from lenslib.finders.views import GRIDS, plane_noise
from lenslib.grading import mocks
from lenslib.grading.follow_up import forecast_from
from lenslib.pipeline.example_files import example_cutouts, write_examples
from lenslib.simulate.mock_lenses import inject_lines

STATED = {"bands": "griz", "pixel_scale": 0.263, "verbose": False}


@pytest.fixture
def quads(tmp_path, rng):
    """A search of quads alone, of which a grader rejects those that some fault has made redder."""
    images, is_sound = next(example_cutouts("quads", 128, 1, rng)).images, np.arange(128) % 2 == 0
    images[~is_sound, ..., 0] *= 0.4
    np.save(tmp_path / "s.npy", images)
    return lenslib.search("quads", tmp_path / "s.npy", **STATED), [f"s:{row}" for row in range(128)], is_sound


def test_fine_tuning_learns_a_fault_and_the_search_takes_its_model(tmp_path, quads):
    table, ids, is_sound = quads
    grading.record_grades(table, tmp_path / "g", zip(ids[:80], 1 * is_sound, strict=False), grader="me")
    tuning = grading.fine_tune(tmp_path / "g")
    again = lenslib.search("quads", tmp_path / "s.npy", model=tuning.model, **STATED)
    before, after = (auroc(is_sound[80:], [by_id(each)[name] for name in ids[80:]]) for each in (table, again))
    assert tuning.improved and after > max(0.75, before + 0.1)
    assert grading.fine_tune(tmp_path / "g").held_out.equals(tuning.held_out)
    with pytest.raises(LenslibError, match="fine-tuned already"):
        grading.fine_tune(tmp_path / "g", tmp_path / "twice", model=tuning.model)
    with pytest.raises(LenslibError, match="not overwritten"):
        grading.fine_tune(tmp_path / "g", tmp_path)
    np.save(tmp_path / "s.npy", np.load(tmp_path / "s.npy")[::-1])
    with pytest.raises(LenslibError, match="no longer has the score"):
        grading.fine_tune(tmp_path / "g")


def test_grades_that_teach_nothing_leave_the_original(tmp_path, quads, rng):
    table, ids, _ = quads
    grading.record_grades(table, tmp_path / "g", dict.fromkeys(ids, 0) | {ids[0]: 1}, grader="me")
    with pytest.raises(LenslibError, match="1 lenses and 127 others"):
        grading.fine_tune(tmp_path / "g")
    grading.record_grades(table, tmp_path / "g", zip(ids, rng.integers(2, size=128), strict=True), grader="me")
    tuning = grading.fine_tune(tmp_path / "g")
    again = lenslib.search("quads", tmp_path / "s.npy", model=tuning.model, **STATED)
    assert not tuning.improved and again.meta["weights"] == table.meta["weights"]


def test_fine_tuning_on_spectra(tmp_path, quasars, rng):
    """The grader takes the lines of nearer sources for an artefact."""
    lenses = inject_lines(quasars[quasars.meta["z"] < 1.2], 25, rng)
    write_coadd_and_redrock(tmp_path / "in", lenses, "a")
    table, ids = lenslib.search("spectra", tmp_path / "in", verbose=False), FIRST_ID + np.arange(len(lenses))
    is_far = np.asarray(lenses.meta["source_z"] > 1.25)
    grading.record_grades(table, tmp_path / "g", zip(ids, np.where(is_far, "A", "0"), strict=True), grader="me")
    tuning = grading.fine_tune(tmp_path / "g")
    again = by_id(lenslib.search("spectra", tmp_path / "in", model=tuning.model, verbose=False))
    assert tuning.improved and auroc(is_far, [again[str(each)] for each in ids]) > 0.8


def test_a_painted_magnitude_is_the_stated_one(tmp_path, monkeypatch, rng):
    np.save(tmp_path / "s.npy", rng.normal(0, 1e-6, (2, 101, 101, 4)).astype("f4") + np.pad([[1e-4]], 50)[..., None])
    table, sums = lenslib.search("arcs", tmp_path / "s.npy", bands="ugri", pixel_scale=0.2, verbose=False), []
    table["score"], table["unfamiliar"], standardise = 0.0, "", grading.selection.standardise
    monkeypatch.setattr(
        grading.selection,
        "standardise",
        lambda planes, *rest: sums.append(planes[0, 2].sum()) or standardise(planes, *rest),
    )
    trials = grading.selection_function(table, 6, seeing=0.8, zero_point=22.5)
    assert 22.5 - 2.5 * np.log10(np.array(sums) * (0.28 / 0.2) ** 2) == pytest.approx(trials["magnitude"], abs=0.02)


def test_worse_seeing_adds_in_quadrature_and_keeps_the_noise(rng):
    grid, axis = GRIDS["arcs"], (np.arange(63) - 31) * 0.28
    star = np.exp(-(axis**2 + axis[:, None] ** 2) / (2 * (0.8 / 2.355) ** 2))[None, None]
    blurred = mocks.in_worse_seeing(star, np.zeros(1), 0.9, grid, rng)[0, 0]
    assert 2.355 * np.sqrt((blurred * axis**2).sum() / blurred.sum()) == pytest.approx(np.hypot(0.8, 0.9), rel=0.01)
    sky = mocks.in_worse_seeing(rng.normal(0, 3, (20, 4, 63, 63)), np.full(1, 3), 0.9, grid, rng)
    assert (sky.std(), plane_noise(sky, grid).mean()) == pytest.approx((3, 3), rel=0.05)


@pytest.mark.parametrize(("kind", "brightness"), [("arcs", "snr"), ("quads", "snr"), ("spectra", "oii_flux")])
def test_completeness_rises_with_brightness(tmp_path, rng, kind, brightness):
    write_examples(tmp_path / "in", kind, 60, 0, rng)
    table = lenslib.search(kind, tmp_path / "in", verbose=False)
    trials = grading.selection_function(table, 150, seeing=0.8)
    faint, _, bright = grading.completeness(trials, brightness, 3)["found"]
    assert faint.high < bright.low and len(grading.completeness_figure(trials).axes) == 2 + (kind != "spectra")
    if kind != "spectra":
        with pytest.raises(LenslibError, match="seeing"):
            grading.selection_function(table)


def test_the_forecast_is_calibrated_where_its_model_holds(rng):
    """Logits drawn from N(-6, 2) and N(-2, 2) have a likelihood ratio of slope 1."""
    inside, totals = [], np.zeros(2)
    for _ in range(20):
        is_lens = rng.random(20_000) < 0.005 * 2 ** rng.normal()
        scores = expit(rng.normal(-6 + 4 * is_lens, 2))
        truth = is_lens[np.argsort(-scores)]
        lenses = forecast_from(np.sort(scores)[::-1], np.where(np.arange(20_000) < 100, truth, np.nan), 0.005).lenses(
            1000
        )
        inside.append(lenses.low <= truth[:1000].sum() <= lenses.high)
        totals += lenses.value, truth[:1000].sum()
    assert np.mean(inside) >= 0.85 and totals[0] == pytest.approx(totals[1], rel=0.15)


def test_budgets_count_what_is_graded_already(tmp_path, quads):
    table = quads[0]
    grading.record_grades(table, tmp_path / "g", zip(table["id"], (1, 0, 1, 1), strict=False), grader="me")
    forecast = grading.forecast(table, 0.1, tmp_path / "g")
    assert forecast.lenses(4) == (3, 3, 3) and forecast.table([4])["purity"][0].value == 0.75
    assert (forecast.top_for_hours(0.01, 6), forecast.top_for_targets(2), forecast.top_for_targets(127)) == (
        10,
        3,
        None,
    )
    assert grading.forecast(table, 0.1, doubt=1.05).lenses(128).value == pytest.approx(12.8, rel=0.05)
    with pytest.raises(LenslibError, match="no grade of any object"):
        grading.forecast(table, 0.1, tmp_path / "mistyped")
