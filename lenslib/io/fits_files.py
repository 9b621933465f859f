"""Opening FITS files so that every fault becomes an error that names the file."""

import errno
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits
from astropy.utils.exceptions import AstropyWarning

from lenslib.errors import BadFile, LenslibError


@contextmanager
def open_fits(path: Path) -> Iterator[fits.HDUList]:
    """Open a whole FITS file. A fault in it, now or within the block, raises BadFile."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", AstropyWarning)
            warnings.filterwarnings("error", "File may have been truncated|Error validating header")
            with open(path, "rb") as stream, fits.open(stream, lazy_load_hdus=False) as hdus:
                yield hdus
    except LenslibError:
        raise
    except (AstropyWarning, EOFError) as error:
        raise BadFile(path, "the file is truncated; download it again") from error
    except Exception as error:  # astropy reports damage with many types
        if getattr(error, "errno", None) == errno.EINVAL:  # a seek beyond any file's size
            raise BadFile(path, "its header claims an absurd size") from error
        text = str(error)
        cause = (
            "not a FITS file" if "No SIMPLE card" in text else getattr(error, "strerror", None) or text.strip("'\" \n")
        )
        raise BadFile(path, cause) from error


def by_name(hdus: fits.HDUList) -> dict[str, Any]:
    """The first extension of each name. Astropy's own look-up parses every header again."""
    return {hdu.name: hdu for hdu in reversed(list(hdus))}


def column(hdu: Any, *names: str, default: Any = None) -> np.ndarray:
    """The first of the named columns that a table HDU has, in any letter case, in native byte order.

    With a default, a missing column (or `hdu=None`) gives that; without, it is an error.
    """
    present = [] if hdu is None else [name for name in names if has_columns(hdu, name)]
    if not present:
        if default is None:
            raise KeyError(f"no {names[0]} column in {hdu.name or 'the table'}")
        return np.asarray(default)
    values = np.asarray(hdu.data[present[0]])
    if values.dtype.kind in "SU":
        return np.char.strip(values.astype(str))
    return values.astype(values.dtype.newbyteorder("="))


def has_columns(hdu: Any, *names: str) -> bool:
    return hasattr(hdu, "columns") and set(names) <= {name.upper() for name in hdu.columns.names}


def target_ids(hdu: Any) -> np.ndarray:
    """TARGETID as text, digit for digit."""
    values = column(hdu, "TARGETID")
    if values.dtype.kind == "f":
        raise ValueError("TARGETID is stored as a float, which has rounded it")
    return values.astype(str)


def sliceable(hdu: Any) -> Any:
    """An image's pixels, to be sliced without reading the rest. A mapped slice outlives the open file."""
    is_scaled = hdu.header.get("BZERO", 0) != 0 or hdu.header.get("BSCALE", 1) != 1 or "BLANK" in hdu.header
    return hdu.section if is_scaled or isinstance(hdu, fits.CompImageHDU) else hdu.data
