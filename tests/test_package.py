"""The package as it is installed, and the direction of its imports."""

import ast
import os
import subprocess
import sys
import zipfile

import pytest

from lenslib import paths
from lenslib.errors import LenslibError
from lenslib.project import init_project

# As in docs/architecture.md. Each imports only from itself and from those before it.
LAYERS = (
    "errors paths surveys lines columns containers profiles stamps photometry fingerprint cache io finders simulate "
    "analysis report searching grading models pipeline project runner cli"
)


def test_imports_run_one_way():
    order = LAYERS.split()
    for file in paths.PACKAGE.rglob("*.py"):
        if (own := file.relative_to(paths.PACKAGE).parts[0].removesuffix(".py")) == "__init__":
            continue
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("lenslib"):
                for used in set(node.module.split(".")[1:2] or [alias.name for alias in node.names]) - {"__version__"}:
                    assert order.index(used) <= order.index(own), f"{file} imports {used}"


def test_a_wheel_brings_its_finders_and_its_notebooks(tmp_path, monkeypatch):
    from hatchling.build import build_wheel

    monkeypatch.chdir(paths.CHECKOUT)
    with zipfile.ZipFile(tmp_path / build_wheel(str(tmp_path))) as wheel:
        wheel.extractall(tmp_path / "site")
        assert sum(each.file_size for each in wheel.infolist()) < 8e6
    settings = os.environ | {"PYTHONPATH": str(tmp_path / "site"), "LENSLIB_HOME": ""}

    def lenslib(*arguments, cwd=tmp_path):
        command = [sys.executable, "-c", "import sys, lenslib.cli; sys.exit(lenslib.cli.main())", *arguments]
        return subprocess.run(command, cwd=cwd, env=settings, capture_output=True, text=True)

    assert "lenslib init" in lenslib("run").stderr
    assert lenslib("init", "mine").returncode == 0
    assert (done := lenslib("run", "00", cwd=tmp_path / "mine/notebooks")).returncode == 0, done.stderr
    assert (tmp_path / "mine/figures/quick/tour/arcs.png").is_file()
    assert len(list(tmp_path.glob("mine/notebooks/*.ipynb"))) == len(list(paths.CHECKOUT.glob("notebooks/*.py")))


def test_init_overwrites_no_work(tmp_path):
    init_project(tmp_path / "mine")
    init_project(tmp_path / "mine")
    (edited := tmp_path / "mine/notebooks/00_tour.py").write_text("my work")
    with pytest.raises(LenslibError, match="00_tour"):
        init_project(tmp_path / "mine")
    assert edited.read_text() == "my work"
