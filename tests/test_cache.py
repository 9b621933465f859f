import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from lenslib import paths
from lenslib.cache import atomic, cached_folder
from lenslib.fingerprint import digest
from lenslib.io.desi import blank_meta
from lenslib.pipeline.quasar_survey import SimulatedSurvey

PRINT_KEY = """
from lenslib.fingerprint import digest
from lenslib.pipeline.quasar_survey import SimulatedSurvey
print(digest(SimulatedSurvey(10, 10, 0)))
"""


@pytest.mark.parametrize(
    ("file", "old", "new", "changes"),
    [
        ("simulate/sources.py", "rng.normal(-1.5, 0.45", "rng.normal(-1.6, 0.45", True),
        ("lines.py", "HALPHA = 6564.60", "HALPHA = 6562.80", True),
        ("simulate/desi_tables/levels.csv", "quasar_flux,1", "quasar_flux,2", True),
        ("simulate/sources.py", "Up to two intervening", "Some intervening", False),
        ("surveys.py", "DESI_FIBRE_DIAMETER = 1.5", "DESI_FIBRE_DIAMETER = 2", False),
        ("report/style.py", '"font.size": 9.5', '"font.size": 12', False),
    ],
)
def test_a_key_follows_the_source_that_its_stage_reaches_and_no_other(tmp_path, file, old, new, changes):
    shutil.copytree(paths.PACKAGE, tmp_path / "lenslib")
    edited = tmp_path / "lenslib" / file
    assert old in edited.read_text()
    edited.write_text(edited.read_text().replace(old, new))
    key = subprocess.run([sys.executable, "-c", PRINT_KEY], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert (key.stdout.strip() != digest(SimulatedSurvey(10, 10, 0))) == changes


def test_a_key_follows_arguments_and_input_files(tmp_path):
    values = [1, 1.0, "1", [1], [[1]], {"a": 1}, np.ones(1), np.ones(1, int), None, SimulatedSurvey(1, 1, 0)]
    assert len({digest(value) for value in [*values, SimulatedSurvey(1, 1, 1)]}) == len(values) + 1
    keys = {digest(tmp_path)}
    (tmp_path / "sample").write_text("a")
    keys.add(digest(tmp_path))
    os.utime(tmp_path / "sample", (1, 1))
    assert len(keys | {digest(tmp_path)}) == 3


def test_code_that_cannot_be_followed_is_refused():
    with pytest.raises(TypeError, match="not part of lenslib"):
        digest(lambda: 0)


def test_a_stage_runs_once_and_gets_its_unfinished_folder_back():
    found = []

    def stage(folder, _):
        found.append([file.name for file in folder.iterdir()])
        (folder / "half").touch()
        if len(found) == 1:
            raise KeyboardInterrupt

    stage.__module__, stage.__qualname__ = blank_meta.__module__, blank_meta.__qualname__
    with pytest.raises(KeyboardInterrupt):
        cached_folder(stage, 1)
    assert cached_folder(stage, 1) == cached_folder(stage, 1) != cached_folder(stage, 2)
    assert found == [[], ["half"], []]


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (path := tmp_path / "out" / "table.csv").parent.mkdir()
    path.write_text("old")
    with pytest.raises(OSError, match="disk full"), atomic(path) as scratch:
        scratch.write_text("ne")
        raise OSError("disk full")
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]
