"""Every notebook in a real kernel, from an empty cache, with and without the real samples."""

import csv
import os
import shutil
import subprocess
import sys
from pathlib import Path

import jupytext
import nbformat
import numpy as np
import pytest
from astropy.table import Table, vstack
from conftest import HAS_SAMPLES, SAMPLES
from desi_files import FIRST_ID, write_coadd_and_redrock, write_survey

from lenslib import paths
from lenslib.analysis.metrics import auroc
from lenslib.report.ledger import claims
from lenslib.runner import declared_parameters
from lenslib.simulate.kids_tiles import write_mock_tile
from lenslib.simulate.mock_lenses import inject_lines
from lenslib.simulate.spectrograph import simulate_quasars

SOURCES = sorted((paths.CHECKOUT / "notebooks").glob("*.py"))


@pytest.fixture(scope="module")
def launch(tmp_path_factory):
    """Runs a command of this environment from an unrelated directory, on a copy of the project that has one cache."""
    project, elsewhere = tmp_path_factory.mktemp("project"), tmp_path_factory.mktemp("elsewhere")
    for folder in ("notebooks", "benchmarks", "data"):
        shutil.copytree(paths.CHECKOUT / folder, project / folder, ignore=shutil.ignore_patterns("cache", "samples"))

    def launch(program, *arguments, samples=project / "absent"):
        settings = {"LENSLIB_HOME": project, "LENSLIB_CACHE": project / "cache", "LENSLIB_DATA": samples}
        command = [Path(sys.executable).with_name(program), *arguments]
        done = subprocess.run(command, cwd=elsewhere, env=os.environ | settings, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-3000:]
        return done.stdout + done.stderr

    launch.project, launch.elsewhere = project, elsewhere
    return launch


def checked_ledger(folder):
    """The ledger's rows by claim, once every claim of our papers is seen to have one, with its figure."""
    with open(folder / "ledger.csv", newline="") as stream:
        rows = {row["claim"]: row for row in csv.DictReader(stream)}
    assert list(rows) == list(claims())
    for row in rows.values():
        assert (folder / row["figure"]).is_file() and (folder / row["figure"]).with_suffix(".pdf").is_file()
        assert not row["ours"] or float(row["low"]) <= float(row["high"])
    return rows


@pytest.mark.parametrize("source", SOURCES, ids=lambda source: source.stem)
def test_each_notebook_equals_its_script_and_has_no_outputs(source):
    notebook = nbformat.read(source.with_suffix(".ipynb"), 4)
    cells = [
        [(cell.source, cell.metadata.get("tags")) for cell in each.cells] for each in (notebook, jupytext.read(source))
    ]
    assert cells[0] == cells[1], "run: jupytext --sync notebooks/*.py"
    assert not any(cell.get("outputs") for cell in notebook.cells)
    assert notebook.metadata.kernelspec.name == "python3"
    assert declared_parameters(source).items() >= {"profile": "quick", "seed": 0}.items()


def test_the_committed_ledger_is_complete():
    rows = checked_ledger(paths.CHECKOUT / "figures/standard")
    assert all(row["ours"] for row in rows.values() if row["published"])


@pytest.mark.xdist_group("without the samples")
def test_everything_runs_without_the_samples(launch):
    launch("lenslib", "run")
    rows = checked_ledger(launch.project / "figures/quick")
    assert {row["data"] for row in rows.values()} == {"simulated"}
    assert float(rows["spectra-auc-phase1"]["ours"]) > 0.75
    assert launch("lenslib", "run").count("up to date") == len(SOURCES)
    assert Table.read(launch.project / "runs/quick/example-arcs.ecsv")["status"].tolist() == 196 * ["ok"]
    shown = (launch.project / "runs/quick/99_ledger.html").read_text()
    assert all(claim in shown for claim in claims()) and "<td>not run" not in shown


@pytest.mark.xdist_group("with the samples")
@pytest.mark.skipif(not HAS_SAMPLES, reason="needs the real samples: lenslib fetch")
def test_everything_runs_with_the_samples(launch):
    launch("lenslib", "run", samples=SAMPLES)
    figures = launch.project / "figures/quick"
    rows = checked_ledger(figures)
    assert Table.read(figures / "spectra/real-false-positives.csv")["quasars"][-1] > 100
    assert (figures / "spectra/benchmark.png").is_file() and (figures / "spectra/real-completeness.png").is_file()
    assert rows["quads-auroc-attnnet-real"]["data"] == rows["arcs-table7"]["data"] == "real"
    assert Table.read(figures / "arcs/table7.csv")["any"][-2] > 50 and (figures / "arcs/real-candidates.png").is_file()
    assert "of 107" in (figures / "finders/arcs-real-candidates.csv").read_text()
    assert all((figures / f"finders/{name}-real.csv").is_file() for name in ("quads", "spectra"))
    found = Table.read(launch.project / "runs/quick/example-candidates.ecsv")
    assert len(found) > 300 and not any(status.startswith("error") for status in found["status"])


@pytest.mark.xdist_group("without the samples")
def test_plain_papermill_ranks_a_users_lenses_first_despite_a_bad_file(launch, rng):
    hosts = simulate_quasars(240, rng)
    hosts = hosts[hosts.meta["z"] < 1.4]
    folder, half = launch.elsewhere / "my spectra", len(hosts) // 2
    coadd = write_coadd_and_redrock(folder, inject_lines(hosts[:half], 60, rng), "lenses")
    write_coadd_and_redrock(folder, hosts[half:], "plain", FIRST_ID + 1000)
    (folder / "coadd-cut.fits").write_bytes(coadd.read_bytes()[:50_000])
    notebook = launch.project / "notebooks/23_spectra_search.ipynb"
    launch("papermill", notebook, "out.ipynb", "-p", "input", "my spectra", "-p", "output", "ranked.fits")

    table = Table.read(launch.elsewhere / "ranked.fits", character_as_bytes=False)
    assert len(table) == len(hosts) + 1 and "truncated" in table["status"][-1] and "coadd-cut" in table["file"][-1]
    assert auroc(np.char.endswith(table["file"][:-1], "lenses.fits"), table["score"][:-1]) > 0.75
    assert "coadd-cut.fits: error: the file is truncated" in (launch.elsewhere / "out.ipynb").read_text()


@pytest.mark.xdist_group("without the samples")
def test_the_spectra_notebooks_run_on_a_survey_on_disk(launch):
    write_survey(launch.elsewhere / "dr1", healpixels=10, quasars=60)
    launch("lenslib", "run", "spectra", "-p", "survey", "dr1")
    rows = checked_ledger(launch.project / "figures/quick")
    assert rows["spectra-flagged"]["data"] == "real" and rows["spectra-flagged"]["verdict"] != "needs-survey"
    assert rows["spectra-auc-phase1"]["data"] == "injected"


@pytest.mark.xdist_group("without the samples")
def test_the_arcs_search_runs_on_tiles_on_disk_before_and_after_grading(launch):
    (folder := launch.elsewhere / "kids").mkdir()
    truth = []
    for number in range(5):
        write_mock_tile(folder, number, 49, 10, seed=9)
        truth.append(Table.read(folder / "truth.ecsv"))
    launch("lenslib", "run", "33", "34", "-p", "survey", "kids", "-p", "output", "arcs.ecsv")
    precision = checked_ledger(launch.project / "figures/quick")["arcs-precision-survey"]
    assert (precision["data"], precision["ours"], precision["verdict"]) == ("real", "", "inconclusive")

    truth = vstack(truth)
    truth["ID", "grade"].write(launch.elsewhere / "grades.csv")
    launch("lenslib", "run", "33", "-p", "survey", "kids", "-p", "grades", "grades.csv", "-p", "output", "arcs.ecsv")
    precision = checked_ledger(launch.project / "figures/quick")["arcs-precision-survey"]
    is_lens = truth.to_pandas(index="ID")["is_lens"][Table.read(launch.elsewhere / "arcs.ecsv")["id"].tolist()]
    assert float(precision["ours"] or "nan") == pytest.approx(is_lens.mean(), abs=1e-3, nan_ok=True)
