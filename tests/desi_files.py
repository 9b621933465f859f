"""Small files in the surveys' own layouts."""

import numpy as np
from astropy.io import fits
from astropy.table import Table

from lenslib.io.desi import write_coadd
from lenslib.simulate.sources import elg_models
from lenslib.simulate.spectrograph import simulate_quasars

FIRST_ID = 39627969840291993  # above 2**53, and odd


def write_tables(path, **tables):
    hdus = [fits.BinTableHDU(Table(columns), name=name) for name, columns in tables.items()]
    fits.HDUList([fits.PrimaryHDU(), *hdus]).writeto(path, overwrite=True)
    return path


def write_coadd_and_redrock(folder, spectra, name="test", first_id=FIRST_ID, **fibermap):
    """The redrock file lists the targets in reverse order."""
    folder.mkdir(parents=True, exist_ok=True)
    ids = first_id + np.arange(len(spectra))
    write_coadd(spectra, folder / f"coadd-{name}.fits", {"TARGETID": ids} | fibermap)
    redshifts = Table({"TARGETID": ids, "Z": spectra.meta["z"], "SPECTYPE": ["QSO"] * len(ids), "ZWARN": 0 * ids})
    write_tables(folder / f"redrock-{name}.fits", REDSHIFTS=redshifts[::-1])
    return folder / f"coadd-{name}.fits"


def write_sdss(path, flux_of_wave, case=str.lower, ivar=4.0):
    loglam = np.arange(3.58, 3.964, 1e-4)
    pixels = {"flux": flux_of_wave(10**loglam), "loglam": loglam, "ivar": np.full(loglam.size, ivar)}
    pixels["and_mask"] = np.ones(loglam.size, int)
    summary = {"PLATE": [266], "MJD": [51602], "FIBERID": [3], "CLASS": ["QSO   "], "Z": [0.4], "ZWARNING": [0]}
    summary |= {"PLUG_RA": [146.9], "PLUG_DEC": [-0.9]}
    return write_tables(path, COADD={case(name): values for name, values in pixels.items()}, SPECOBJ=summary)


def write_fastspec(path, ids, models, order=("FASTSPEC", "METADATA", "MODELS")):
    """The continuum is 0.25, the smooth correction 100, and the lines are the rest of the model."""
    planes = np.stack([np.full_like(models.flux, 0.25), np.full_like(models.flux, 100), models.flux - 0.25], axis=1)
    oii = np.asarray(models.meta["oii_flux"])
    measured = Table({"TARGETID": ids, "OII_3726_FLUX": 0.4 * oii, "OII_3729_FLUX": 0.6 * oii})
    hdus = {
        "FASTSPEC": fits.BinTableHDU(measured, name="FASTSPEC"),
        "METADATA": fits.BinTableHDU(Table({"TARGETID": ids, "Z": models.meta["z"]}), name="METADATA"),
        "MODELS": fits.ImageHDU(planes, fits.Header({"CRVAL1": 3600.0, "CDELT1": 0.8}), name="MODELS"),
    }
    fits.HDUList([fits.PrimaryHDU(), *(hdus[name] for name in order)]).writeto(path)
    return path


def write_survey(folder, healpixels=8, quasars=24, elgs=12):
    """A miniature of DESI DR1. The first quasar of each healpixel has ZWARN set. Returns the catalogue."""
    rng, rows = np.random.default_rng(3), []
    for healpix in range(7000, 7000 + healpixels):
        below, name = f"healpix/main/dark/70/{healpix}", f"main-dark-{healpix}"
        first = FIRST_ID + 1000 * healpix
        spectra, models = simulate_quasars(quasars, rng), elg_models(elgs, rng, min_oii_flux=6)
        write_coadd_and_redrock(folder / "spectro/redux/iron" / below, spectra, name, first)
        (fastspec := folder / "vac/dr1/fastspecfit/iron/v3.0" / below).mkdir(parents=True)
        write_fastspec(fastspec / f"fastspec-{name}.fits.gz", first + 500 + np.arange(elgs), models)
        rows += [(first + row, healpix, "QSO", z, int(row == 0), 4) for row, z in enumerate(spectra.meta["z"])]
        rows += [(first + 500 + row, healpix, "GALAXY", z, 0, 2) for row, z in enumerate(models.meta["z"])]
    catalog = Table(rows=rows, names=("TARGETID", "HEALPIX", "SPECTYPE", "Z", "ZWARN", "DESI_TARGET"))
    for name, value in {"SURVEY": "main", "PROGRAM": "dark", "OBJTYPE": "TGT", "ZCAT_PRIMARY": True}.items():
        catalog[name] = value
    (zcatalog := folder / "spectro/redux/iron/zcatalog/v1").mkdir(parents=True)
    write_tables(zcatalog / "zall-pix-iron.fits", ZCATALOG=catalog)
    return catalog
