"""Mock tiles in the files and columns of KiDS DR4. A tile is a mosaic of cutouts, one for each catalogue row."""

from pathlib import Path

import numpy as np
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.table import Table, hstack, vstack
from astropy.wcs import WCS

from lenslib.io.kids import DETECTION_PIXEL
from lenslib.photometry import photometry
from lenslib.simulate.kids import simulate_survey, tile_conditions
from lenslib.surveys import KIDS, KIDS_UNIT

BLOCK_SIZE = 32


def _catalogue(truth: Table, sky: SkyCoord, seeing: float, rng: np.random.Generator) -> Table:
    """Brightness, size and colour are measured on the pixels. The errors of the redshifts and the flags are assumed."""
    count, is_star = len(truth), np.asarray(truth["kind"] == "star")
    error = 0.03 * (1 + truth["z"]) * 10 ** (0.12 * (truth["r"] - 20).clip(0))
    z = np.where(
        is_star | (rng.random(count) < 0.03), rng.uniform(0, 0.9, count), truth["z"] + rng.normal(0, error)
    ).clip(0.01)
    names = np.char.replace(sky.to_string("hmsdms", sep="", precision=3, pad=True), " ", "")
    extinction = rng.uniform(0.04, 0.12)
    columns = {
        "MAG_AUTO": truth["r"] + extinction,
        "FLUX_RADIUS": truth["radius"] / DETECTION_PIXEL,
        "Z_B": z.round(2),
        "Z_B_MIN": (z - error).round(2),
        "Z_B_MAX": (z + error).round(2),
        "Z_ML": (z + rng.normal(0, 0.4 * error)).round(2),
        "EXTINCTION_r": np.full(count, extinction),
        "COLOUR_GAAP_g_r": truth["g_r"],
        "COLOUR_GAAP_r_i": truth["r_i"],
    }
    flags = {
        "Flag": rng.choice([0, 2, 3, 4, 16], count, p=[0.8, 0.1, 0.085, 0.01, 0.005]),
        "IMAFLAGS_ISO": rng.random(count) < np.where(truth["kind"] == "artefact", 0.3, 0.02),
        "MASK": rng.choice([0, 1, 2, 64], count, p=[0.88, 0.06, 0.02, 0.04]),
        "SG2DPHOT": np.where(is_star & (truth["r"] < 21.5), 1, 4 * (truth["radius"] < 0.75 * seeing)),
    }
    table = Table({"ID": [f"KiDSDR4 J{name[:-1]}" for name in names], "RAJ2000": sky.ra.deg, "DECJ2000": sky.dec.deg})
    return hstack([table, Table(columns, dtype=["f4"] * len(columns)), Table(flags, dtype=["i2"] * len(flags))])


def write_mock_tile(folder: Path, number: int, objects: int, lenses: int, seed: int) -> None:
    """Four coadds and a catalogue, and `truth.ecsv` with the nature of each `ID`."""
    rng, across = np.random.default_rng([seed, 30, number]), int(np.ceil(np.sqrt(objects)))
    conditions, is_lens = tile_conditions(rng), rng.permutation(objects) < lenses
    mosaic, parts = np.zeros((across**2, KIDS.size, KIDS.size, len(KIDS.bands)), np.float32), []
    for start in range(0, objects, BLOCK_SIZE):
        block = simulate_survey(is_lens[start : start + BLOCK_SIZE], rng, conditions)
        mosaic[start : start + len(block)] = block.images
        parts.append(hstack([block.meta, photometry(block.images, KIDS.bands, KIDS.pixel_scale)]))
    truth = vstack(parts)

    ra, dec = 129.0 + number // 4, -1.5 + number % 4
    wcs = WCS(naxis=2)
    wcs.wcs.ctype, wcs.wcs.crval, wcs.wcs.crpix = ["RA---TAN", "DEC--TAN"], [ra, dec], [across * KIDS.size / 2] * 2
    wcs.wcs.cd = np.diag([-1, 1]) * KIDS.pixel_scale / 3600
    prefix, corrections = f"KiDS_DR4.0_{ra:.1f}_{dec:.1f}", rng.normal(0, 0.03, len(KIDS.bands)).round(3)
    for index, band in enumerate(KIDS.bands):
        plane = mosaic[..., index].reshape(across, across, KIDS.size, KIDS.size).swapaxes(1, 2)
        plane = plane.reshape(across * KIDS.size, -1) * np.float32(10 ** (0.4 * corrections[index]) / KIDS_UNIT)
        fits.writeto(folder / f"{prefix}_{band}_sci.fits", plane, wcs.to_header(), overwrite=True)

    y, x = np.array(np.divmod(np.arange(objects), across)) * KIDS.size + KIDS.size // 2
    catalogue = _catalogue(truth, wcs.pixel_to_world(x, y), conditions.seeing[0, KIDS.bands.index("r")], rng)
    header = fits.Header({f"DMAG_{band.upper()}": value for band, value in zip(KIDS.bands, corrections, strict=True)})
    hdus = fits.HDUList([fits.PrimaryHDU(header=header), fits.BinTableHDU(catalogue, name="OBJECTS")])
    hdus.writeto(folder / f"{prefix}_ugriZYJHKs_cat.fits", overwrite=True)
    truth["ID"] = catalogue["ID"]
    truth["ID", "is_lens", "kind", "grade", "z", "z_source", "einstein_radius", "arc_magnitude"].write(
        folder / "truth.ecsv", overwrite=True
    )
