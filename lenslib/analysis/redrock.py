"""Source redshifts from DESI's Redrock: fit the quasar, subtract it, fit what is left (Sect. 3.2.1)."""

import importlib.util
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from astropy.io import fits
from astropy.table import Table

from lenslib.containers import Spectra
from lenslib.errors import LenslibError
from lenslib.io.desi import arm_pixels, read_redshifts, write_coadd
from lenslib.surveys import DESI_ARMS

# DR1's quasar templates. Its galaxy template is not among the samples, so the 2016 prototype stands in.
TEMPLATES = ("rrtemplate-QSO-LOZ-v1.0.fits", "rrtemplate-QSO-HIZ-v1.0.fits", "rrtemplate-galaxy.fits")
RRDESI = "from redrock.external.desi import rrdesi; rrdesi()"


def is_installed() -> bool:
    return importlib.util.find_spec("redrock") is not None


def _fit(spectra: Spectra, templates: Path, work: Path) -> tuple[Table, np.ndarray]:
    """Redrock's best solution and model for each spectrum. It forks, so it gets a process of its own."""
    coadd, redshifts, models = (work / f"{name}.fits" for name in ("coadd", "redrock", "model"))
    write_coadd(spectra, coadd)
    workers = min(os.cpu_count() or 1, 8, -(-len(spectra) // 8))
    options = ["-i", coadd, "-o", redshifts, "--model", models, "-t", templates, "--mp", workers]
    one_thread = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
    done = subprocess.run(
        [sys.executable, "-c", RRDESI, *map(str, options)], env=os.environ | one_thread, capture_output=True, text=True
    )
    if done.returncode:
        raise LenslibError(f"Redrock failed:\n{done.stdout[-1500:]}\n{done.stderr[-1500:]}")
    model = np.zeros_like(spectra.flux)
    with fits.open(models) as hdus:
        rows = hdus["REDSHIFTS"].data["TARGETID"] - 1
        for arm in DESI_ARMS:
            model[rows, arm_pixels(hdus[f"{arm}_WAVELENGTH"].data)] = hdus[f"{arm}_MODEL"].data
    solutions = Table(read_redshifts(redshifts)._asdict())
    return solutions[np.argsort(solutions["id"].astype(int))], model


def residual_redshifts(spectra: Spectra, template_folder: Path) -> Table:
    """`z_first` and `type_first` of each spectrum, then `z_second` and `type_second` of its residual."""
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        templates = work / "templates"
        templates.mkdir()
        for name in TEMPLATES:
            with fits.open(template_folder / name) as hdus:
                if "galaxy" in name:
                    hdus[0].header["RRIGM"] = "None"  # the prototype predates this keyword
                hdus.writeto(templates / name)
        first, model = _fit(spectra, templates, work)
        second, _ = _fit(
            Spectra((spectra.flux - model) * (spectra.ivar > 0), spectra.ivar, spectra.meta), templates, work
        )
    return Table(
        {
            "z_first": first["z"],
            "type_first": first["spectype"],
            "z_second": second["z"],
            "type_second": second["spectype"],
        }
    )
