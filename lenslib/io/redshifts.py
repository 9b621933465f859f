"""Redshifts by identifier, and joining them to spectra."""

from typing import NamedTuple

import numpy as np
from astropy.table import Table

from lenslib.columns import Columns


class Redshifts(NamedTuple):
    """One entry for each `id` (text), sorted by it."""

    id: np.ndarray
    z: np.ndarray
    spectype: np.ndarray
    zwarn: np.ndarray


def best_redshifts(
    ids: np.ndarray, z: np.ndarray, spectype: np.ndarray, zwarn: np.ndarray, is_primary: np.ndarray
) -> Redshifts:
    """Of an id's several rows the primary one, else one without a warning. The last three may be single values."""
    spectype, zwarn, is_primary = (np.broadcast_to(each, len(ids)) for each in (spectype, zwarn, is_primary))
    order = np.lexsort((zwarn != 0, is_primary == 0))
    rows = order[np.unique(ids[order], return_index=True)[1]]
    kinds, places = np.unique(spectype[rows], return_inverse=True)
    return Redshifts(ids[rows], z[rows].astype(float), np.char.upper(kinds)[places], zwarn[rows].astype(int))


def join_redshifts(meta: Table | Columns, redshifts: Redshifts) -> None:
    """Fill `z`, `spectype` and `zwarn` by id, never by row."""
    if len(redshifts.id):
        rows = np.searchsorted(redshifts.id, meta["id"]).clip(max=len(redshifts.id) - 1)
        found = redshifts.id[rows] == meta["id"]
        for name in ("z", "spectype", "zwarn"):
            values = getattr(redshifts, name)[rows]
            known = found & (values != "") if name == "spectype" else found
            meta[name] = np.where(known, values, meta[name])
