import json

import matplotlib.pyplot as plt
import numpy as np
import pytest
from PIL import Image

from lenslib import paths
from lenslib.analysis.metrics import Estimate
from lenslib.errors import LenslibError
from lenslib.report.ledger import claims, read_ledger, verdict
from lenslib.report.run import Run


@pytest.mark.parametrize(
    ("claim", "low", "high", "on_survey", "expected"),
    [
        ("spectra-threshold", 0.6, 0.8, False, "agrees"),
        ("spectra-threshold", 0.59, 0.7, False, "inconclusive"),
        ("spectra-threshold", 0.81, 0.9, False, "higher"),
        ("spectra-threshold", 0.1, 0.59, False, "lower"),
        ("spectra-threshold", np.nan, np.nan, False, "inconclusive"),
        ("spectra-flagged", 0.0006, 0.0006, False, "needs-survey"),
        ("spectra-flagged", 0.0006, 0.0006, True, "agrees"),
        ("spectra-fig2", np.nan, np.nan, False, "drawn"),
    ],
)
def test_verdicts_are_computed_from_the_whole_interval(claim, low, high, on_survey, expected):
    assert verdict(claims()[claim], low, high, on_survey=on_survey) == expected


def test_a_figure_records_its_origin_in_both_formats():
    run = Run("21_spectra_x", "quick", 7)
    run.figure(plt.figure(), "fig2", "real", "simulated")
    origin = json.loads(Image.open(paths.figures("quick") / "spectra/fig2.png").info["Description"])
    assert origin == {"notebook": "21_spectra_x", "profile": "quick", "seed": 7, "commit": run.commit} | {
        "data": "real and simulated"
    }
    assert json.dumps(origin).encode() in (paths.figures("quick") / "spectra/fig2.pdf").read_bytes()


def test_a_notebook_replaces_its_own_ledger_rows_only():
    for notebook, names in (("22_spectra_b", ["cnn-low", "cnn-mid"]), ("21_spectra_a", ["threshold"])) * 2:
        run = Run(notebook, "quick", 0)
        for name in names[: 1 if read_ledger("quick") else 2]:
            run.claim(name, Estimate(0.7, 0.65, 0.75), "simulated", figure="fig2")
        shown = run.finish().data
    assert "| threshold of the best F1 | 0.70 | 0.7 (0.65 to 0.75) | simulated | agrees |" in shown
    rows = [(row["claim"], row["ours"], row["verdict"]) for row in read_ledger("quick")]
    assert rows == [("spectra-threshold", "0.7", "agrees"), ("spectra-cnn-low", "0.7", "lower")]


@pytest.mark.parametrize(("profile", "seed"), [("fast", 0), ("quick", "0"), ("quick", -1), ("quick", True)])
def test_bad_settings_stop_a_notebook_at_once(profile, seed):
    with pytest.raises(LenslibError):
        Run("21_spectra_x", profile, seed)
