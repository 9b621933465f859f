"""From the tasks' rows to one ranked table, in little memory, and what to tell its reader."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from lenslib.analysis.matching import matcher
from lenslib.columns import Columns, packed
from lenslib.io.candidates import as_frame
from lenslib.io.known_lenses import lenscat_frame
from lenslib.searching.pieces import COLUMNS, REMARKS, TEXT_COLUMNS

THRESHOLD = 0.5
KNOWN_WITHIN = 3.0  # arcsec
DECIMALS = {"score": 9, "double_score": 9, "ra": 7, "dec": 7, "z_lens": 6, "z_source": 5, "snr": 2}


def output_columns(kind: str) -> list[str]:
    return [*COLUMNS[kind], "known", *REMARKS]


def _known_lenses(ra: np.ndarray, dec: np.ndarray) -> pd.Categorical:
    """The name in lenscat of a lens or candidate at each position, or nothing."""
    located, names = np.flatnonzero(np.isfinite(ra + dec)), np.array([""])
    codes = np.full(len(ra), -1, np.int32)
    if len(located) and (known := lenscat_frame()) is not None:
        names, nearest = np.append(known["name"].replace("", "unnamed"), ""), matcher(known["ra"], known["dec"])
        for rows in np.array_split(located, 1 + len(located) // 50_000):
            codes[rows] = nearest(ra[rows], dec[rows], KNOWN_WITHIN)[0]
    codes, found = pd.factorize(codes)
    return pd.Categorical(names[found]).take(codes)


def ranked_columns(kind: str, results: Iterable[Columns]) -> dict[str, Any]:
    """Best score first, unscored rows last. `task`, `piece` and `place` say where each row came from.

    `id` is `packed`, and other text is categorical.
    """
    stores: dict[str, bytearray] = defaultdict(bytearray)  # these grow in place, which a list of arrays does not
    codes: dict[str, dict[str, int]] = {name: {} for name in TEXT_COLUMNS if name != "id"}
    ids = []
    for number, rows in enumerate(results):
        ids.append(packed(rows["id"].tolist()))
        for name, values in (rows | {"task": np.full(len(rows["id"]), number)}).items():
            if name in codes:
                distinct, places = pd.factorize(values.astype(object))[::-1]
                values = np.array([codes[name].setdefault(text, len(codes[name])) for text in distinct])[places]
            if name != "id":
                stores[name] += (values.round(DECIMALS[name]) if name in DECIMALS else values.astype(np.int32)).data
    order = np.argsort(-np.frombuffer(stores["score"]), kind="stable")
    columns: dict[str, Any] = {}
    for name in list(stores):
        values = np.frombuffer(stores.pop(name), float if name in DECIMALS else np.int32)[order]
        columns[name] = pd.Categorical.from_codes(values, list(codes[name])) if name in codes else values
    columns |= {"id": np.concatenate(ids)[order], "known": _known_lenses(columns["ra"], columns["dec"])}
    return {name: columns[name] for name in (*output_columns(kind), "task", "piece", "place")}


def _counted(texts: pd.Series, most: int = 6) -> list[str]:
    counts = texts[texts != ""].value_counts()
    counts = counts[counts > 0]
    rest = [f"{counts.iloc[most:].sum():,} for other reasons"] * (len(counts) > most)
    return [f"{count:,} {text}" for text, count in counts.iloc[:most].items()] + rest


def summary(columns: dict[str, Any]) -> list[str]:
    """A few lines on what was scored, what was not, and what should not be trusted."""
    frame = pd.DataFrame({name: values for name, values in columns.items() if name != "id"}, copy=False)
    scored, high = frame["status"] == "ok", frame["score"] >= THRESHOLD
    lines = [f"{scored.sum():,} of {len(frame):,} objects scored; {high.sum():,} at {THRESHOLD} or more"]
    if (known := frame["known"] != "").any():
        lines.append(f"{known.sum():,} already in lenscat, {(known & high).sum():,} of them at {THRESHOLD} or more")
    elif frame["ra"].notna().any() and lenscat_frame() is None:
        lines.append("known lenses are not marked, since lenscat is not installed; it is in lenslib[catalogs]")
    is_error = frame["status"].isin([text for text in frame["status"].cat.categories if text.startswith("error")])
    if skipped := _counted(frame["status"][~scored & ~is_error]):
        lines.append(f"not scored: {', '.join(skipped)}")
    errors = frame.loc[is_error, ["file", "status"]].drop_duplicates().index
    for row in as_frame(columns, errors[:5]).itertuples():
        lines.append(f"{row.file or row.id}: {row.status.removeprefix('error: ')}")
    if len(errors) > 5:
        lines.append(f"and {len(errors) - 5:,} more errors")
    if unfamiliar := _counted(frame["unfamiliar"]):
        lines.append(f"unlike what the finder was trained on, so less to be trusted: {', '.join(unfamiliar)}")
    return lines
