"""An inspector's grades of KiDS objects, in the scheme of Grespan et al. 2024, Sect. 4.3."""

from pathlib import Path

import numpy as np
from astropy.table import Table

from lenslib.errors import BadFile
from lenslib.io.tables import numbers, read_table, texts

UNGRADED = -1


def read_grades(path: Path) -> Table:
    """`ID`, `grade` (0 to 3) and `known`, from a table with the first two. A row with an empty grade is left out."""
    table = read_table(path, ("id", "grade"))
    table = table[texts(table, "grade") != ""]
    ids, grades = texts(table, "id"), numbers(table, "grade")
    if (ids == "").any():
        raise BadFile(path, "a row has a grade but no ID")
    if not (valid := np.isin(grades, (0, 1, 2, 3))).all():
        row = np.argmin(valid)
        raise BadFile(path, f"{ids[row]} has the grade {table['grade'][row]}; it must be 0, 1, 2 or 3")
    _, first, copies = np.unique(ids, return_index=True, return_inverse=True)
    if (clash := grades != grades[first][copies]).any():
        raise BadFile(path, f"{ids[clash][0]} has more than one grade")
    marks = np.char.lower(texts(table, "known")) if "known" in table.colnames else np.full(len(ids), "")
    known = np.isin(marks, ("1", "1.0", "true", "yes"))
    if (odd := ~known & ~np.isin(marks, ("", "0", "0.0", "false", "no"))).any():
        raise BadFile(path, f"{ids[odd][0]} has {marks[odd][0]} under known; it must be yes or no")
    return Table({"ID": ids, "grade": grades.astype(int), "known": known})[first]
