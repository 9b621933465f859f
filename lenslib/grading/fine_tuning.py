"""Fine-tuning a finder on a folder of grades."""

import json
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from threadpoolctl import threadpool_limits

from lenslib.analysis import metrics
from lenslib.analysis.matching import close_pairs
from lenslib.containers import Spectra
from lenslib.errors import BadFile
from lenslib.finders.cascade import seen_scores
from lenslib.finders.spectra import judged, proposals_of
from lenslib.finders.stored import NETWORKS, Finder, load_finder, run, session_of, write_card
from lenslib.finders.views import GRIDS, Seen, features, standardise, turned_planes
from lenslib.grading.consensus import consensus
from lenslib.grading.heads import RECALL, fit_head, summarising
from lenslib.grading.sources import Sources
from lenslib.searching.ranking import KNOWN_WITHIN, THRESHOLD
from lenslib.searching.search import Name

FOLDS = 5  # and so the fewest lenses, and others, that will do
BATCH_SIZE = 64


class Graded(NamedTuple):
    """Some graded objects: the judge's logits and the parts of its summary, and a way to score them with any finder."""

    outputs: list[np.ndarray]
    scores: Callable[[Finder, np.ndarray], np.ndarray]


def _images(rows: list[dict], sources: Sources, summariser: bytes) -> Graded:
    grid = GRIDS[rows[0]["kind"]]
    planes, layers = zip(*(sources.planes(row, grid) for row in rows), strict=True)
    seen = standardise(np.concatenate(planes), np.array([layer.pixels.is_picture for layer in layers]), grid)
    inputs = features(seen)
    views = [run(session_of(summariser), turned_planes(inputs, turn)) for turn in range(8)]
    return Graded(
        [np.mean(each, axis=0) for each in zip(*views, strict=True)],
        lambda finder, some: seen_scores(finder, Seen(*(each[some] for each in seen)))[:, 0],
    )


def _spectra(rows: list[dict], sources: Sources, summariser: bytes, finder: Finder) -> Graded:
    """A grade speaks of the proposal that the grader was shown, which is the best one."""
    found = proposals_of(Spectra.concatenate([sources.spectrum(row) for row in rows]))
    inputs = np.pad(found.features(), ((0, 1), (0, 0)))[judged(finder, found)["proposal"]]
    return Graded(run(session_of(summariser), inputs), lambda finder, some: judged(finder, found)["score"][some])


def _objects(graded: pd.DataFrame) -> np.ndarray:
    """A number for each row, shared by those with one identifier or position, so that no copy is tested on."""
    first_of_id = graded.reset_index().groupby("id")["index"].transform("first")
    pairs = np.r_[np.c_[graded.index, first_of_id], close_pairs(graded["ra"], graded["dec"], KNOWN_WITHIN)]
    return connected_components(coo_array((np.ones(len(pairs)), pairs.T), shape=2 * (len(graded),)))[1]


@dataclass(frozen=True)
class FineTuning:
    """`held_out` has each grade's `id`, `object`, `is_lens`, and scores `before` and `after`, from a fit without it."""

    model: Path
    improved: bool
    held_out: pd.DataFrame

    def table(self) -> pd.DataFrame:
        """Before and after, with 95% intervals."""
        labels, groups = (self.held_out[name].to_numpy() for name in ("is_lens", "object"))
        false_rate, rows = partial(metrics.false_rate_at_recall, recall=RECALL), []
        for name in ("before", "after"):
            score = self.held_out[name].to_numpy()
            row = {"": name, "AUROC": f"{metrics.bootstrap(metrics.auroc, labels, score, groups=groups):.3f}"}
            rate = metrics.bootstrap(false_rate, labels, score, groups=groups)
            row[f"others flagged at {RECALL:.0%} recall"] = f"{rate:.0%}"
            for column, side in (("lenses", labels), ("others", ~labels)):
                row[f"{column} at {THRESHOLD}"] = f"{np.sum(score[side] >= THRESHOLD)} of {side.sum()}"
            rows.append(row)
        return pd.DataFrame(rows)

    def __repr__(self) -> str:
        verdict = "better, so the fine-tuned finder" if self.improved else "no better, so the original finder"
        return f"On grades held out it is {verdict} is in {self.model}\n{self.table().to_string(index=False)}"


def _check_destination(output: Path, grades: Path) -> None:
    """Only what the same grades made earlier may be replaced."""
    if output.exists() and (output.is_file() or any(output.iterdir())):
        try:
            is_ours = json.loads((output / "card.json").read_text())["fine_tuning"]["folder"] == str(grades)
        except (OSError, ValueError, KeyError, TypeError):
            is_ours = False
        if not is_ours:
            raise BadFile(output, "exists and was not fine-tuned on these grades, so it is not overwritten")


def _save(output: Path, original: Finder, judge: bytes, facts: dict) -> None:
    try:
        output.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=output.parent) as name:
            scratch = Path(name)
            write_card(scratch, **original.card, fine_tuning=facts)
            for network in NETWORKS[original.kind]:
                shutil.copyfile(original.folder / f"{network}.onnx", scratch / f"{network}.onnx")
            (scratch / "judge.onnx").write_bytes(judge)
            for file in sorted(scratch.iterdir()):
                file.replace(output / file.name)
    except OSError as error:
        raise BadFile(output, str(error.strerror)) from error


@threadpool_limits.wrap(1, "blas")
def fine_tune(grades: Name, output: Name | None = None, *, model: Name | None = None) -> FineTuning:
    """Fit a correction to a finder's scores on the consensus of a folder of grades, and save a finder for `--model`.

    output: its folder; by default `finder`, among the grades.
    model: the finder to start from, in place of the one that ships.

    The correction is kept only if it raises the AUROC on grades held out by more than that gain's standard error.
    """
    folder = Path(grades).expanduser().resolve()
    destination = Path(output).expanduser().absolute() if output else folder / "finder"
    _check_destination(destination, folder)
    graded = consensus(folder).query("status in ('lens', 'no lens')").sort_values(["file", "id"], ignore_index=True)
    labels, groups = (graded["status"] == "lens").to_numpy(bool), _objects(graded) if len(graded) else np.zeros(0)
    if min(counts := [len(set(groups[side])) for side in (labels, ~labels)]) < FOLDS:
        raise BadFile(folder, "has {} lenses and {} others; fine-tuning needs {} of each".format(*counts, FOLDS))
    original, sources = load_finder(graded["kind"][0], model), Sources()
    if "fine_tuning" in original.card:
        raise BadFile(original.folder, "is fine-tuned already; start from its original, with all your grades")

    kind, judge = original.kind, (original.folder / "judge.onnx").read_bytes()
    read = partial(_spectra, finder=original) if kind == "spectra" else _images
    rows, summariser = graded.to_dict("records"), summarising(judge, kind)
    batches = [read(rows[at : at + BATCH_SIZE], sources, summariser) for at in range(0, len(rows), BATCH_SIZE)]
    logits, *parts = map(np.concatenate, zip(*(batch.outputs for batch in batches), strict=True))

    def scores(network: bytes, some: np.ndarray) -> np.ndarray:
        finder = replace(original, sessions=original.sessions | {"judge": session_of(network)})
        numbers, places = np.divmod(some, BATCH_SIZE)
        return np.concatenate([batches[each].scores(finder, places[numbers == each]) for each in np.unique(numbers)])

    def tuned(seen: np.ndarray) -> bytes:
        head = fit_head(logits[seen, 0], [part[seen] for part in parts], labels[seen], groups[seen])
        return head.added_to(judge, kind, logits.shape[1])

    everything, after = np.arange(len(rows)), np.zeros(len(rows))
    before = scores(judge, everything)
    if len(changed := graded[(graded["weights"] == original.digest) & (np.abs(before - graded["score"]) > 0.05)]):
        raise BadFile(
            changed["file"].iloc[0], f"{changed['id'].iloc[0]} no longer has the score that it was graded with"
        )
    for seen, unseen in metrics.folds(labels, groups, FOLDS):
        after[unseen] = scores(tuned(seen), unseen)
    gain = metrics.bootstrap(
        lambda labels, old, new: metrics.auroc(labels, new) - metrics.auroc(labels, old),
        labels,
        before,
        after,
        groups=groups,
    )
    improved = bool(gain.value > (gain.high - gain.low) / 4)
    facts = {"folder": str(folder), "original": original.digest, "grades": len(rows), "improved": improved}
    _save(destination, original, tuned(everything) if improved else judge, facts)
    held_out = pd.DataFrame({"id": graded["id"], "object": groups, "is_lens": labels, "before": before, "after": after})
    return FineTuning(destination, improved, held_out)
