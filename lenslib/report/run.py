"""One execution of a notebook: its settings, the figures it saves and its rows of the ledger."""

import json
import subprocess
import zlib
from importlib.metadata import version
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from IPython.display import Markdown
from matplotlib.figure import Figure
from matplotlib.transforms import offset_copy

from lenslib import paths
from lenslib.analysis.metrics import UNKNOWN, Estimate
from lenslib.cache import atomic
from lenslib.errors import LenslibError
from lenslib.profiles import get_profile
from lenslib.report import ledger
from lenslib.report.style import GREY, LIGHT_GREY, use_style

RECORDED_PACKAGES = ("lenslib", "numpy", "scipy", "astropy", "keras", "tensorflow")


def current_commit() -> str:
    """The commit of the code that runs, with "+edits" if it differs from that; else "unknown"."""

    def git(*arguments: str) -> str:
        return subprocess.run(
            ["git", *arguments], cwd=paths.CHECKOUT, capture_output=True, text=True, check=True
        ).stdout

    try:
        git("ls-files", "--error-unmatch", "lenslib/__init__.py")
        edited = git("status", "--porcelain", "lenslib", "notebooks", "benchmarks")
        return git("rev-parse", "--short=10", "HEAD").strip() + ("+edits" if edited else "")
    except (OSError, subprocess.CalledProcessError):
        return "unknown"


def _table_figure(table: pd.DataFrame, title: str) -> Figure:
    cells = np.array([table.columns, *table.map(lambda cell: "" if pd.isna(cell) else str(cell)).to_numpy()], str)
    widths = np.char.str_len(cells).max(axis=0) + 2
    figure, axes = plt.subplots(figsize=(max(6.5, 0.078 * widths.sum()), 0.23 * len(cells) + 0.45))
    axes.set_axis_off()
    axes.set_title(title)
    drawn = axes.table(cells.tolist(), colWidths=list(widths / widths.sum()), cellLoc="center", bbox=axes.viewLim)
    drawn.auto_set_font_size(False)
    for (row, _), cell in drawn.get_celld().items():
        cell.set(edgecolor=LIGHT_GREY, facecolor="#F0F0F0" if row == 0 else "white", fontsize=8.5, linewidth=0.5)
        cell.get_text().set_parse_math(False)
    return figure


class Run:
    """Made in a notebook's first cell and finished in its last."""

    def __init__(self, notebook: str, profile: str, seed: int) -> None:
        if type(seed) is not int or not 0 <= seed < 10**8:
            raise LenslibError(f"seed must be a whole number from 0 to 99999999, not {seed!r}")
        self.notebook, self.profile, self.seed = notebook, get_profile(profile), seed
        self.commit = current_commit()
        self.outputs: list[Path] = []
        self._rows: list[ledger.Row] = []
        self._folder = paths.figures(profile)
        self._paper = notebook.split("_")[1]
        use_style()

    def rng(self, purpose: str) -> np.random.Generator:
        """A generator of its own for each purpose, so that cells give the same numbers in any order."""
        return np.random.default_rng([self.seed, zlib.crc32(purpose.encode())])

    def figure(self, figure: Figure, name: str, *data: str) -> None:
        """Save as PNG and PDF with its origin, in the footer and the metadata. `data` names every kind shown.

        A figure named after a claim, such as "fig2" for spectra-fig2, enters the ledger under the first kind.
        """
        if not data or not set(data) <= set(ledger.DATA_KINDS):
            raise ValueError(f"data must be among {ledger.DATA_KINDS}, not {data}")
        origin = {"notebook": self.notebook, "profile": self.profile.name, "seed": self.seed, "commit": self.commit}
        origin["data"] = " and ".join(data)
        footer = "{data} data · {notebook} · {profile} profile{note} · seed {seed} · commit {commit}"
        note = " (reduced sizes, not for results)" if self.profile.name == "quick" else ""
        below = offset_copy(figure.transFigure, figure, y=-3, units="points")
        figure.text(1, 0, footer.format(**origin, note=note), transform=below, ha="right", va="top", size=7, color=GREY)
        described = json.dumps(origin)
        for kind, metadata in {
            "png": {"Description": described},
            "pdf": {"Subject": described, "CreationDate": None},
        }.items():
            with atomic(self._output(f"{name}.{kind}")) as scratch:
                figure.savefig(scratch, metadata=metadata, bbox_inches="tight")
        claim = ledger.claims().get(f"{self._paper}-{name}")
        if claim and not claim["published"]:
            self.claim(name, UNKNOWN, data[0], figure=name)

    def table(self, table: pd.DataFrame, name: str, title: str, *data: str) -> pd.DataFrame:
        """Save as CSV and as a figure, and return it for display."""
        with atomic(self._output(f"{name}.csv")) as scratch:
            table.to_csv(scratch, index=False)
        figure = _table_figure(table, title)
        self.figure(figure, name, *data)
        plt.close(figure)
        return table

    def claim(self, name: str, ours: Estimate, data: str, *, figure: str, on_survey: bool = False) -> None:
        """Enter our value for a published number, such as "threshold" for spectra-threshold."""
        claim = ledger.claims()[f"{self._paper}-{name}"]
        numbers = ("" if np.isnan(number) else format(number, ".4g" if number % 1 else ".0f") for number in ours)
        verdict = ledger.verdict(claim, ours.low, ours.high, on_survey=on_survey)
        cells = (
            claim["claim"],
            claim["published"],
            *numbers,
            data,
            verdict,
            self.notebook,
            f"{self._paper}/{figure}.png",
        )
        self._rows = [row for row in self._rows if row["claim"] != claim["claim"]]
        self._rows.append(dict(zip(ledger.COLUMNS, cells, strict=True)))

    def finish(self) -> Markdown | None:
        """Write this notebook's rows to the ledger, record that it reached its end, and show its numbers."""
        ledger.update_ledger(self.profile.name, self.notebook, self._rows)
        versions = {package: version(package) for package in RECORDED_PACKAGES}
        record = {"outputs": sorted({str(path) for path in self.outputs}), "commit": self.commit, "versions": versions}
        with atomic(paths.runs(self.profile.name) / f"{self.notebook}.json") as scratch:
            scratch.write_text(json.dumps(record, indent=1))
        if not (numbers := [row for row in self._rows if row["published"]]):
            return None
        caution = "**The `quick` profile trains too little for these to be results.**" * (self.profile.name == "quick")
        return Markdown(f"{ledger.markdown_table(numbers, linked=False)}\n{ledger.EXPLANATION}\n{caution}")

    def _output(self, name: str) -> Path:
        self.outputs.append(self._folder / self._paper / name)
        return self.outputs[-1]
