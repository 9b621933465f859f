import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from lenslib import paths
from lenslib.cli import main

LENSLIB = str(Path(sys.executable).with_name("lenslib"))
TEMPLATE = """# %% tags=["parameters"]
profile = "quick"
seed = 0
loud = False
input = ""

# %%
import os, sys, time
from lenslib import paths
from lenslib.report.run import Run
run = Run("{name}", profile, seed)
with open(paths.home() / "log", "a") as log:
    print("{name}", seed, loud, file=log)

# %%
{body}

# %%
run.finish()
"""


@pytest.fixture
def notebook(home):
    def write(name, body="pass"):
        (home / "notebooks").mkdir(exist_ok=True)
        (home / "notebooks" / f"{name}.py").write_text(TEMPLATE.format(name=name, body=body))

    return write


def executions(home):
    return (home / "log").read_text().splitlines() if (home / "log").exists() else []


def test_only_what_changed_runs_again(notebook, home, tmp_path, capsys):
    notebook("20_spectra_a", "import matplotlib.pyplot as plt\nrun.figure(plt.figure(), 'mocks', 'simulated')")
    (folder := tmp_path / "mine").mkdir()
    arguments = ["run", "-p", "seed", "3", "-p", "loud", "false", "-p", "input", str(folder)]
    assert main(arguments) == main(arguments) == 0
    assert executions(home) == ["20_spectra_a 3 False"]
    printed = capsys.readouterr()
    assert "up to date" in printed.out and "100%" in printed.err
    index = (paths.runs("quick") / "index.html").read_text()
    assert "20_spectra_a.html" in index and "../../figures/quick/spectra/mocks.png" in index

    changes = [(folder / "new.fits").touch, (paths.figures("quick") / "spectra/mocks.pdf").unlink]
    for count, change in enumerate([*changes, lambda: arguments.append("--force")], 2):
        change()
        assert main(arguments) == 0 and len(executions(home)) == count


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-p", "sead", "1"], "unknown parameter sead"),
        (["-p", "seed", "one"], "seed takes int"),
        (["-p", "loud", "maybe"], "loud takes bool"),
        (["77"], "no notebook matches '77'"),
    ],
)
def test_bad_requests_are_refused_before_anything_runs(notebook, home, capsys, arguments, message):
    notebook("20_spectra_a")
    assert main(["run", *arguments]) == 1
    assert message in capsys.readouterr().err and not executions(home)


@pytest.mark.parametrize(
    ("body", "cause"), [("1 / 0", "ZeroDivisionError"), ("sys.exit(0)", "early"), ("os._exit(9)", "DeadKernelError")]
)
def test_a_failure_names_notebook_and_cell_and_stops_the_run(notebook, home, capsys, body, cause):
    notebook("20_spectra_a", body)
    notebook("21_spectra_b")
    assert main(["run"]) == 1
    message = capsys.readouterr().err
    assert f"20_spectra_a failed in cell 4 ({body})" in message and cause in message
    assert len(executions(home)) == 1 and "failed in cell 4" in (paths.runs("quick") / "index.html").read_text()


def test_a_killed_run_carries_on_where_it_was(notebook, home, tmp_path):
    notebook("20_spectra_a")
    notebook("21_spectra_b", "time.sleep(0 if (paths.home() / 'go').exists() else 120)")
    process = subprocess.Popen([LENSLIB, "run"], cwd=tmp_path, start_new_session=True)
    deadline = time.monotonic() + 120
    while len(executions(home)) < 2 and time.monotonic() < deadline:
        time.sleep(0.1)
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    (home / "go").touch()
    assert main(["run"]) == 0
    assert [line[:2] for line in executions(home)] == ["20", "21", "21"]


def test_a_users_own_python3_kernel_is_not_used(notebook, tmp_path, monkeypatch):
    (kernel := tmp_path / "jupyter/kernels/python3").mkdir(parents=True)
    (kernel / "kernel.json").write_text(json.dumps({"argv": ["false"], "display_name": "other", "language": "python"}))
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path / "jupyter"))
    notebook("20_spectra_a", f"assert sys.prefix == {sys.prefix!r}")
    assert main(["run", "spectra"]) == 0


def test_only_the_models_import_keras():
    modules = "lenslib.cli, lenslib.runner, lenslib.io.spectra, lenslib.pipeline.two_phase, lenslib.report.sheets"
    code = f"import sys, {modules}; sys.exit('keras' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
