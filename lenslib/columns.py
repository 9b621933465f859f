"""Tables as plain arrays by name, where astropy's would cost too much time or memory."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

Columns = dict[str, np.ndarray]


def joined(parts: Iterable[Columns]) -> Columns:
    parts = list(parts)
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def gathered(parts: Iterable[Columns], least: int) -> Iterator[Columns]:
    """Neighbouring parts joined until they have `least` rows."""
    waiting, count = [], 0
    for part in parts:
        waiting.append(part)
        if (count := count + len(next(iter(part.values())))) >= least:
            yield joined(waiting) if len(waiting) > 1 else part
            waiting, count = [], 0
    if waiting:
        yield joined(waiting)


def taken(columns: Columns, rows: Any) -> Columns:
    return {name: values[rows] for name, values in columns.items()}


def packed(texts: Iterable[str]) -> np.ndarray:
    """Text as UTF-8, in a quarter of the memory."""
    return np.array([text.encode(errors="surrogatepass") for text in texts], bytes)


def unpacked(columns: Columns) -> Columns:
    """With the `packed` columns as text again."""
    return {
        name: np.char.decode(values, "utf-8", "surrogatepass") if values.dtype.kind == "S" else values
        for name, values in columns.items()
    }
