"""Grading: what is shown, what is kept, and what several graders say together."""

import json
import subprocess
import sys

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from desi_files import write_coadd_and_redrock
from hypothesis import given
from hypothesis import strategies as st
from image_files import clear_lenses_and_others, write_image
from PIL import Image
from sklearn.metrics import cohen_kappa_score

import lenslib
from lenslib import grading
from lenslib.errors import LenslibError
from lenslib.finders.cascade import seen_scores
from lenslib.finders.stored import load_finder
from lenslib.finders.views import GRIDS, standardise
from lenslib.grading.candidates import read_candidates
from lenslib.grading.grade_files import read_marks
from lenslib.grading.sources import Sources
from lenslib.io.grades import read_grades
from lenslib.pipeline.example_files import write_examples
from lenslib.simulate.kids_tiles import write_mock_tile
from lenslib.simulate.mock_lenses import inject_lines


@pytest.fixture(scope="module")
def ranked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("search")
    write_examples(folder / "in", "quads", 60, 0.3, np.random.default_rng(0))
    return lenslib.search("quads", folder / "in", verbose=False)


def press(widget, *keys):
    for key in keys:
        action, value = key if isinstance(key, tuple) else (key, "")
        widget.act(action, int(widget.page.split('data-place="')[1].partition('"')[0]), value)


def grades_of(folder):
    return grading.consensus(folder).set_index("id")["grade"].to_dict()


@pytest.mark.parametrize("layout", ["bands", "folders", "pictures", "stack", "named stack", "tile"])
@pytest.mark.parametrize("ending", ["ecsv", "fits", "csv"])
def test_each_candidate_is_read_again_as_it_was_scored(tmp_path, layout, ending):
    cutouts, options = clear_lenses_and_others(4), {}
    (folder := tmp_path / "données").mkdir()
    for row, image in enumerate(cutouts.images):
        for plane, band in enumerate("ugri" if layout in ("bands", "folders") else ""):
            name = f"=o{row}_{band}.fits" if layout == "bands" else f"{band}/o{row}.fits"
            write_image(folder / name, image[..., plane], ra=150 + row)
        if layout == "pictures":
            Image.fromarray((20 + 3 * image[..., :0:-1]).clip(0, 255).astype("u1")).save(folder / f"{row}.png")
    if "stack" in layout:
        np.save(folder / "s.npy", cutouts.images)
        options["bands"] = "ugri"
    if layout in ("pictures", "stack", "named stack"):
        options["pixel_scale"] = 0.2
    if layout == "named stack":
        (catalog := tmp_path / "c.csv").write_text("id,ra,dec\ns:3,1,1\nb,2,1\n007,3,1\ns:0,4,1\n")
        options["catalog"] = catalog
    if layout == "tile":
        write_mock_tile(folder, 0, 9, 4, 0)
        options["catalog"] = next(folder.glob("*_cat.fits"))
    lenslib.search("arcs", folder, output := tmp_path / f"r.{ending}", verbose=False, **options)

    candidates, sources = read_candidates(output, **options if ending == "csv" else {}), Sources()
    assert candidates["score"].nunique() >= 4
    for candidate in candidates.to_dict("records"):
        planes, layer = sources.planes(candidate, GRIDS["arcs"])
        seen = standardise(planes, np.array([layer.pixels.is_picture]), GRIDS["arcs"])
        assert seen_scores(load_finder("arcs"), seen)[0, 0] == pytest.approx(candidate["score"], rel=1e-3, abs=1e-8)


def test_grades_tags_comments_and_undo_survive_a_new_widget(tmp_path, ranked):
    widget, ids = grading.grade(ranked, tmp_path / "g", grader="me"), ranked["id"].tolist()
    press(widget, "q", ("comment", "=2 <b>arcs</b>"), "1", "0", "3", "u", "2", "arrowleft")
    assert grades_of(tmp_path / "g") == dict(zip(ids, "102", strict=False))
    widget = grading.grade(ranked, tmp_path / "g", grader="me")
    assert f'"id">{ids[3]}<' in widget.page and widget.page.count("<img") == 6
    press(widget, *3 * ["arrowleft"])
    assert "&lt;b&gt;arcs" in widget.page and "<b>arcs" not in widget.page
    grading.export(tmp_path / "g", tmp_path / "out.ecsv")
    exported = Table.read(tmp_path / "out.ecsv")
    assert (exported["tags"][0], exported["comments"][0]) == ("ring", "me: =2 <b>arcs</b>")
    assert dict(read_grades(tmp_path / "out.ecsv").iterrows("ID", "grade")) == dict(zip(ids, (1, 0, 2), strict=False))
    ranked.write(tmp_path / "ranked.ecsv")
    with pytest.raises(LenslibError, match="would lose"):
        grading.export(tmp_path / "g", tmp_path / "ranked.ecsv")


def test_a_key_never_grades_what_was_not_yet_shown(tmp_path, ranked):
    widget, ids = grading.grade(ranked, tmp_path, grader="me"), ranked["id"].tolist()
    widget.act("1", 0)
    widget.act("2", 0)
    assert grades_of(tmp_path) == {ids[0]: "2"}
    press(widget, "m", ("spare", "3"))
    widget.act("enter", 1)
    widget.act("enter", 1)
    assert grades_of(tmp_path) == {name: "0" for name in ids[1:25] if name != ids[3]} | {ids[0]: "2"}
    press(widget, "m")
    assert widget.session.place == 3
    press(widget, "u")
    assert grades_of(tmp_path) == {ids[0]: "2"}


def test_a_missing_file_is_named_and_not_rejected_and_an_unsaved_grade_does_not_advance(tmp_path, ranked):
    table = ranked[:3].copy()
    table["file"] = [table["file"][0], str(tmp_path / "gone.fits"), table["file"][0]]
    widget = grading.grade(table, tmp_path / "g", grader="me")
    (tmp_path / "g").write_text("in the way")
    press(widget, "1")
    assert "was not saved" in widget.page and widget.session.place == 0
    (tmp_path / "g").unlink()
    press(widget, "m", "enter")
    assert "gone.fits" in widget.page and set(grades_of(tmp_path / "g")) == set(table["id"][[0, 2]])


def test_graders_in_several_processes_and_a_line_cut_by_a_crash_lose_nothing(tmp_path, ranked):
    ranked.write(table := tmp_path / "r.ecsv")
    script = f"""
import sys
from pathlib import Path
from lenslib.grading.candidates import read_candidates
from lenslib.grading.grade_files import Mark, append_marks
for row in read_candidates({str(table)!r}).to_dict("records")[int(sys.argv[2])::2]:
    append_marks(Path({str(tmp_path)!r}), [Mark(sys.argv[1], row, grade="0")])
"""
    running = [subprocess.Popen([sys.executable, "-c", script, *each]) for each in ("a0", "a1", "b0")]
    assert [process.wait() for process in running] == [0, 0, 0] and len(read_marks(tmp_path)) == 90
    with open(tmp_path / "b.grades.jsonl", "a") as stream:
        stream.write('{"format": 1, "grad')
    with pytest.warns(UserWarning, match="line 31"):
        grading.record_grades(ranked, tmp_path, {ranked["id"][1]: 1}, grader="b")
        assert len(read_marks(tmp_path)) == 91


def test_a_format_1_file_opens_and_a_later_one_is_refused(tmp_path):
    line = """{"format": 1, "grader": "me",
    "candidate": {"kind": "spectra", "id": "39627969840291993", "file": "/a.fits",
    "score": 0.9, "ra": null, "dec": null, "z_lens": 0.5, "z_source": 1.1, "snr": 6.0, "bands": "", "pixel_scale": null,
    "catalog": "", "weights": "0a"}, "mock": 0, "grade": "B", "tags": ["spike"], "comment": "", "time": "2027-01-04"}"""
    (file := tmp_path / "me.grades.jsonl").write_text(json.dumps(json.loads(line)))
    assert grades_of(tmp_path) == {"39627969840291993": "B"}
    file.write_text(json.dumps(json.loads(line) | {"format": 2}))
    with pytest.raises(LenslibError, match="later version"):
        grading.consensus(tmp_path)


@given(st.lists(st.tuples(*3 * [st.sampled_from("0123AB")]), min_size=4, max_size=12))
def test_consensus_is_the_majority_and_kappa_is_scikit_learns(tmp_path_factory, ranked, votes):
    folder, votes = tmp_path_factory.mktemp("votes"), np.array(votes)
    for grader, column in zip("abc", votes.T, strict=True):
        grading.record_grades(ranked, folder, zip(ranked["id"], column, strict=False), grader=grader)
    says_lens, together = np.isin(votes, list("12AB")), grading.consensus(folder)
    assert (together["status"] == "lens").tolist() == (says_lens.sum(axis=1) >= 2).tolist()
    assert all(grade in row for grade, row in zip(together["grade"], votes, strict=True))
    if says_lens[:, :2].std():
        assert grading.agreement(folder)["kappa"][0].value == pytest.approx(cohen_kappa_score(*says_lens.T[:2]))


@pytest.mark.parametrize("kind", ["quads", "spectra"])
def test_hidden_mocks_measure_the_grader_and_are_never_exported(tmp_path, ranked, quasars, rng, kind):
    if kind == "spectra":
        write_coadd_and_redrock(tmp_path / "in", inject_lines(quasars[:30], 8, rng), "a")
        ranked = lenslib.search(kind, tmp_path / "in", verbose=False)
    widget = grading.grade(ranked, tmp_path / "g", grader="me", top=8, blind=True, mocks=0.5)
    marks = [widget.session.mark(place) for place in range(12)]
    assert [mark.candidate["id"] for mark in marks if not mark.mock] != ranked["id"][:8].tolist()
    mock = next(mark for mark in marks if mark.mock)
    painted, plain = widget._painter.panels([mock, mock._replace(mock=0)], [], True, 1)
    assert painted.pictures and painted != plain
    for mark in marks:
        assert mark.candidate["id"] not in widget.page and "score" not in widget.page.split("<img")[0]
        press(widget, ("1" if kind == "quads" else "a") if mark.mock and mark is not mock else "0")
    assert grading.mock_completeness(tmp_path / "g")["completeness"][0].value == 0.75
    grading.export(tmp_path / "g", tmp_path / "out.fits")
    exported = fits.getdata(tmp_path / "out.fits")
    assert set(exported["id"]) == set(ranked["id"][:8]) and set(exported["grade"]) == {"0"}
    assert grading.gallery(ranked, tmp_path / "g").data.count("grade 0") == 8


def test_mistakes_are_refused_before_anything_is_written(tmp_path, ranked):
    for grades, cause in (({"nobody": 1}, "no scored objects named nobody"), ({ranked["id"][0]: 7}, "must be 0")):
        with pytest.raises(LenslibError, match=cause):
            grading.record_grades(ranked, tmp_path / "g", {ranked["id"][1]: 1} | grades, grader="me")
    with pytest.raises(LenslibError, match="blind"):
        grading.grade(ranked, tmp_path / "g", mocks=0.1)
    (tmp_path / "r.csv").write_text("id,file,score\n3.96E+16,a.fits,0.5\n")
    with pytest.raises(LenslibError, match="rounded"):
        grading.grade(tmp_path / "r.csv", tmp_path / "g")
    assert not (tmp_path / "g").exists()
