"""From the tasks' rows to one ranked frame, in little memory, and what to tell its reader."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from lenslib.io.known_lenses import lenscat_frame
from lenslib.searching.pieces import COLUMNS, REMARKS, TEXT_COLUMNS, Rows

THRESHOLD = 0.5
KNOWN_WITHIN = 3.0  # arcsec
DECIMALS = {"score": 9, "double_score": 9, "ra": 7, "dec": 7, "z_lens": 6, "z_source": 5, "snr": 2}


def output_columns(kind: str) -> list[str]:
    return [*COLUMNS[kind], "known", *REMARKS]


def _directions(ra: np.ndarray, dec: np.ndarray) -> np.ndarray:
    ra, dec = np.radians(ra), np.radians(dec)
    return np.c_[np.cos(dec) * np.cos(ra), np.cos(dec) * np.sin(ra), np.sin(dec)]


def _known_lenses(frame: pd.DataFrame) -> pd.Categorical:
    """The name in lenscat of a lens or candidate at each position, or nothing."""
    located, names = np.flatnonzero(np.isfinite(frame["ra"] + frame["dec"])), [""]
    codes = np.zeros(len(frame), np.int32)
    if len(located) and (known := lenscat_frame()) is not None:
        tree, names = KDTree(_directions(known["ra"], known["dec"])), [*known["name"].replace("", "unnamed"), ""]
        codes[:] = len(known)
        for rows in np.array_split(located, 1 + len(located) // 100_000):
            places = _directions(frame["ra"].to_numpy()[rows], frame["dec"].to_numpy()[rows])
            codes[rows] = tree.query(places, distance_upper_bound=np.radians(KNOWN_WITHIN / 3600))[1]
    return pd.Categorical(names).take(codes)


def ranked_frame(kind: str, results: Iterable[Rows]) -> pd.DataFrame:
    """Best score first, unscored rows last. `task`, `piece` and `place` say where each row came from."""
    parts: dict[str, list[np.ndarray]] = defaultdict(list)
    codes: dict[str, dict[str, int]] = {name: {} for name in TEXT_COLUMNS if name != "id"}
    for number, rows in enumerate(results):
        for name, values in (rows | {"task": np.full(len(rows["id"]), number)}).items():
            if name in codes:
                distinct, places = pd.factorize(values.astype(object))[::-1]
                values = np.array([codes[name].setdefault(text, len(codes[name])) for text in distinct])[places]
            kept = {"U": object, "i": np.int32}.get(values.dtype.kind, float)
            parts[name].append(values.round(DECIMALS[name]) if name in DECIMALS else values.astype(kept))
    order = np.argsort(-np.concatenate(parts["score"]), kind="stable")
    columns = {name: np.concatenate(parts.pop(name))[order] for name in list(parts)}
    columns |= {name: pd.Categorical.from_codes(columns[name], list(texts)) for name, texts in codes.items()}
    frame = pd.DataFrame(columns, copy=False)
    frame["known"] = _known_lenses(frame)
    return frame[[*output_columns(kind), "task", "piece", "place"]]


def _counted(texts: pd.Series, most: int = 6) -> list[str]:
    counts = texts[texts != ""].value_counts()
    counts = counts[counts > 0]
    rest = [f"{counts.iloc[most:].sum():,} for other reasons"] * (len(counts) > most)
    return [f"{count:,} {text}" for text, count in counts.iloc[:most].items()] + rest


def summary(frame: pd.DataFrame) -> list[str]:
    """A few lines on what was scored, what was not, and what should not be trusted."""
    scored, high = frame["status"] == "ok", frame["score"] >= THRESHOLD
    lines = [f"{scored.sum():,} of {len(frame):,} objects scored; {high.sum():,} at {THRESHOLD} or more"]
    if (known := frame["known"] != "").any():
        lines.append(f"{known.sum():,} already in lenscat, {(known & high).sum():,} of them at {THRESHOLD} or more")
    elif frame["ra"].notna().any() and lenscat_frame() is None:
        lines.append("known lenses are not marked, since lenscat is not installed; it is in lenslib[catalogs]")
    is_error = frame["status"].isin([text for text in frame["status"].cat.categories if text.startswith("error")])
    if skipped := _counted(frame["status"][~scored & ~is_error]):
        lines.append(f"not scored: {', '.join(skipped)}")
    errors = frame[is_error].drop_duplicates(["file", "status"])
    lines += [f"{row.file or row.id}: {row.status.removeprefix('error: ')}" for row in errors[:5].itertuples()]
    if len(errors) > 5:
        lines.append(f"and {len(errors) - 5:,} more errors")
    if unfamiliar := _counted(frame["unfamiliar"]):
        lines.append(f"unlike what the finder was trained on, so less to be trusted: {', '.join(unfamiliar)}")
    return lines
