import shutil

import numpy as np
import pytest
from hypothesis import settings

from lenslib import paths
from lenslib.io.samples import GROUPS, sample_files
from lenslib.simulate.spectrograph import simulate_quasars

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

SAMPLES = paths.samples()
HAS_SAMPLES = bool(sample_files(*GROUPS))


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Each test gets a project folder of its own, with no samples, so that none writes into the checkout."""
    folder = tmp_path / "home"
    (folder / "data").mkdir(parents=True)
    for table in (paths.CHECKOUT / "data").glob("*.?sv"):
        shutil.copy(table, folder / "data")
    monkeypatch.setenv("LENSLIB_HOME", str(folder))
    monkeypatch.delenv("LENSLIB_CACHE", raising=False)
    monkeypatch.delenv("LENSLIB_DATA", raising=False)
    return folder


@pytest.fixture
def samples(home, monkeypatch):
    if not HAS_SAMPLES:
        pytest.skip("needs the real samples: lenslib fetch")
    monkeypatch.setenv("LENSLIB_DATA", str(SAMPLES))
    return SAMPLES


@pytest.fixture
def rng():
    return np.random.default_rng(1)


@pytest.fixture(scope="session")
def quasars():
    return simulate_quasars(200, np.random.default_rng(2))
