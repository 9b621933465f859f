"""From the tasks' rows to one ranked table, in little memory, and what to tell its reader."""

import functools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import starmap
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lenslib.analysis.matching import matcher
from lenslib.columns import Columns, packed, unpacked
from lenslib.io.known_lenses import lenscat_frame
from lenslib.searching.pieces import COLUMNS, REMARKS, TEXT_COLUMNS
from lenslib.searching.spill import sorted_blocks

THRESHOLD = 0.5
KNOWN_WITHIN = 3.0  # arcsec
DECIMALS = {"score": 9, "double_score": 9, "ra": 7, "dec": 7, "z_lens": 6, "z_source": 5, "snr": 2}


def output_columns(kind: str) -> list[str]:
    return [*COLUMNS[kind], "known", *REMARKS]


@functools.cache
def _lenscat_matcher() -> Callable[..., tuple[np.ndarray, np.ndarray]]:
    known: Any = lenscat_frame()
    return matcher(known["ra"], known["dec"])


def _known_lenses(ra: np.ndarray, dec: np.ndarray) -> np.ndarray:
    """The name in lenscat of a lens or candidate at each position, or nothing."""
    located, names = np.flatnonzero(np.isfinite(ra + dec)), np.full(len(ra), "", object)
    if len(located) and (known := lenscat_frame()) is not None:
        rows = _lenscat_matcher()(ra[located], dec[located], KNOWN_WITHIN)[0]
        names[located[rows >= 0]] = known["name"].iloc[rows[rows >= 0]].replace("", "unnamed")
    return names


def ranked_blocks(kind: str, results: Iterable[Columns], folder: Path) -> Iterator[pd.DataFrame]:
    """Best score first, unscored rows last. `task`, `piece` and `place` say where each row came from."""
    codes: dict[str, dict[str, int]] = {name: {} for name in TEXT_COLUMNS if name != "id"}

    def compact(number: int, rows: Columns) -> Columns:
        rows = rows | {"id": packed(rows["id"].tolist()), "task": np.full(len(rows["id"]), number)}
        for name, known in codes.items():
            places, distinct = pd.factorize(rows[name].astype(object))
            rows[name] = np.array([known.setdefault(text, len(known)) for text in distinct], np.int32)[places]
        return rows | {name: rows[name].round(digits) for name, digits in DECIMALS.items() if name in rows}

    texts: Columns = {}
    for rows in sorted_blocks(starmap(compact, enumerate(results)), lambda rows: -rows["score"], folder):
        texts = texts or {name: np.array(list(known), object) for name, known in codes.items()}
        rows = unpacked(rows) | {name: each[rows[name]] for name, each in texts.items()}
        rows["known"] = _known_lenses(rows["ra"], rows["dec"])
        yield pd.DataFrame({name: rows[name] for name in (*output_columns(kind), "task", "piece", "place")})


def _counted(texts: Counter[str], most: int = 6) -> str:
    counts = [(text, count) for text, count in texts.most_common() if text]
    rest = [f"{sum(count for _, count in counts[most:]):,} for other reasons"] * (len(counts) > most)
    return ", ".join([f"{count:,} {text}" for text, count in counts[:most]] + rest)


def summary(blocks: Iterable[pd.DataFrame]) -> list[str]:
    """A few lines on what was scored, what was not, and what should not be trusted."""
    statuses, unfamiliar, counts = Counter[str](), Counter[str](), Counter[str]()
    errors: dict[tuple[str, str], str] = {}
    for block in blocks:
        statuses.update(block["status"].tolist())
        unfamiliar.update(block["unfamiliar"].tolist())
        high, known = block["score"] >= THRESHOLD, block["known"] != ""
        counts.update(high=high.sum(), known=known.sum(), both=(high & known).sum(), located=block["ra"].count())
        failed = block[block["status"].isin([text for text in statuses if text.startswith("error")])]
        for row in failed.drop_duplicates(["file", "status"]).itertuples():
            errors.setdefault((row.file, row.status), f"{row.file or row.id}: {row.status.removeprefix('error: ')}")
    lines = [f"{statuses['ok']:,} of {statuses.total():,} objects scored; {counts['high']:,} at {THRESHOLD} or more"]
    if counts["known"]:
        lines.append(f"{counts['known']:,} already in lenscat, {counts['both']:,} of them at {THRESHOLD} or more")
    elif counts["located"] and lenscat_frame() is None:
        lines.append("known lenses are not marked, since lenscat is not installed; it is in lenslib[catalogs]")
    if skipped := Counter({text: count for text, count in statuses.items() if not text.startswith(("ok", "error"))}):
        lines.append(f"not scored: {_counted(skipped)}")
    lines += list(errors.values())[:5]
    if len(errors) > 5:
        lines.append(f"and {len(errors) - 5:,} more errors")
    if doubts := _counted(unfamiliar):
        lines.append(f"unlike what the finder was trained on, so less to be trusted: {doubts}")
    return lines
