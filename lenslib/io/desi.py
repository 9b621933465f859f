"""DESI coadds and the redrock files beside them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numba
import numpy as np
from astropy.io import fits
from astropy.table import Table

from lenslib.columns import Columns
from lenslib.containers import Spectra
from lenslib.errors import BadFile
from lenslib.io.discovery import bare_name, redshift_files
from lenslib.io.fits_files import by_name, column, open_fits, sliceable, target_ids
from lenslib.io.redshifts import Redshifts, best_redshifts, join_redshifts
from lenslib.surveys import DESI_ARMS, DESI_LINE_SPREAD, DESI_PIXEL, DESI_WAVE

CHUNK_ROWS = 256
LARGEST = np.float32(1e18)  # a flux or inverse variance beyond this marks a bad pixel


Extensions = Mapping[str, Any]  # as `by_name` gives them


def is_coadd(hdus: Extensions) -> bool:
    return "FIBERMAP" in hdus or any(f"{arm}_FLUX" in hdus for arm in (*DESI_ARMS, "BRZ"))


def _check_complete(hdus: Extensions) -> None:
    """A file cut between two extensions is still valid FITS. A pipeline coadd that lacks an arm keeps its SCORES."""
    arms = [arm for arm in (*DESI_ARMS, "BRZ") if f"{arm}_FLUX" in hdus]
    missing = [f"{arm}_{part}" for arm in arms for part in ("WAVELENGTH", "IVAR") if f"{arm}_{part}" not in hdus]
    if "EXP_FIBERMAP" in hdus and not any(name in hdus for name in ("SCORES", "Z_MASK", "BRZ_MASK")):
        missing.append("SCORES")
    if missing or not arms:
        raise ValueError(f"no {missing[0] if arms else 'FLUX'} extension: the file is truncated, or is not a coadd")


def arm_pixels(wave: np.ndarray) -> slice:
    """Where an arm's wavelengths lie on the merged grid."""
    start = round((wave[0] - DESI_WAVE[0]) / DESI_PIXEL)
    pixels = slice(start, start + len(wave))
    if start < 0 or pixels.stop > DESI_WAVE.size or np.abs(DESI_WAVE[pixels] - wave).max() > 1e-3:
        raise ValueError("the wavelengths are not on the DESI grid of 3600-9824 A in steps of 0.8")
    return pixels


class Arm(NamedTuple):
    """Some rows of one arm, perhaps still on disk. `start` is its first pixel on the merged grid."""

    start: int
    flux: np.ndarray
    ivar: np.ndarray
    mask: np.ndarray


def read_arms(hdus: Extensions, rows: slice, expected_rows: int) -> list[Arm]:
    arms = []
    for arm in (arm for arm in (*DESI_ARMS, "BRZ") if f"{arm}_FLUX" in hdus):
        pixels = arm_pixels(hdus[f"{arm}_WAVELENGTH"].data)
        parts = [hdus[f"{arm}_{part}"] for part in ("FLUX", "IVAR", "MASK") if f"{arm}_{part}" in hdus]
        for part in parts:
            if part.shape != (expected_rows, pixels.stop - pixels.start):
                raise ValueError(
                    f"{part.name} has {part.shape[0]} rows of {part.shape[-1]} pixels for {expected_rows} targets"
                )
        flux, ivar, *mask = (sliceable(part)[rows] for part in parts)
        arms.append(Arm(pixels.start, flux, ivar, mask[0] if mask else np.broadcast_to(np.int32(0), flux.shape)))
    return arms


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _blend(
    flux: np.ndarray, ivar: np.ndarray, start: int, arm_flux: np.ndarray, arm_ivar: np.ndarray, masked: np.ndarray
) -> None:
    for row in range(len(flux)):
        merged, total, new, weights, bad = (
            flux[row, start:],
            ivar[row, start:],
            arm_flux[row],
            arm_ivar[row],
            masked[row],
        )
        for pixel in range(len(new)):
            good = (abs(new[pixel]) < LARGEST) & (weights[pixel] > 0) & (weights[pixel] < LARGEST) & (bad[pixel] == 0)
            weight, change = (weights[pixel], new[pixel] - merged[pixel]) if good else (np.float32(0), np.float32(0))
            total[pixel] += weight
            merged[pixel] += change * (weight / max(total[pixel], np.float32(1e-37)))


def merge_arms(arms: list[Arm], rows: slice | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Flux and inverse variance of the given rows, (rows, 7781), weighted by inverse variance where arms overlap."""
    flux, ivar = np.zeros((2, len(arms[0].flux[rows, :1]), DESI_WAVE.size), np.float32)
    for arm in arms:
        arm_flux, arm_ivar = (np.array(values[rows], np.float32, order="C") for values in (arm.flux, arm.ivar))
        mask = np.ascontiguousarray(arm.mask[rows])  # zero in either byte order, so it needs no swapping
        _blend(flux, ivar, arm.start, arm_flux, arm_ivar, mask.view(f"u{mask.itemsize}"))
    return flux, ivar


def read_redshifts(path: Path) -> Redshifts:
    """From a redrock file or any FITS catalogue with TARGETID and Z."""
    with open_fits(path) as hdus:
        hdu = hdus["REDSHIFTS" if "REDSHIFTS" in hdus else 1]
        optional = {"SPECTYPE": "", "ZWARN": 0, "ZCAT_PRIMARY": True}
        return best_redshifts(
            target_ids(hdu), column(hdu, "Z"), *(column(hdu, name, default=each) for name, each in optional.items())
        )


def join_sibling_redshifts(meta: Columns, path: Path) -> None:
    """Join the redrock-NAME or zbest-NAME file that lies beside coadd-NAME, if there is one."""
    for sibling in [sibling for sibling in redshift_files(path) if sibling.is_file()][:1]:
        try:
            join_redshifts(meta, read_redshifts(sibling))
        except BadFile as error:
            raise BadFile(path, f"its redshift file {sibling.name}: {error.cause}") from error


def blank_meta(path: Path, ids: np.ndarray | list[str]) -> Columns:
    """The columns that every reader gives, with everything but the id unknown."""
    unknown = {"file": str(path), "ra": np.nan, "dec": np.nan, "z": np.nan, "spectype": "", "zwarn": 0}
    unknown |= {"objtype": "", "noise": "pipeline"}
    return {"id": np.asarray(ids, str)} | {name: np.full(len(ids), value) for name, value in unknown.items()}


def coadd_meta(path: Path, hdus: Extensions) -> Columns:
    """One row per spectrum. Without a FIBERMAP the ids are the file's stem and the row."""
    _check_complete(hdus)
    if "FIBERMAP" not in hdus:
        rows = next(hdu for name, hdu in hdus.items() if name.endswith("_FLUX")).shape[0]
        return blank_meta(path, [f"{bare_name(path)}:{row}" for row in range(rows)])
    fibermap = hdus["FIBERMAP"]
    meta = blank_meta(path, target_ids(fibermap))
    for name, native in (("ra", "TARGET_RA"), ("dec", "TARGET_DEC"), ("objtype", "OBJTYPE")):
        meta[name] = column(fibermap, native, default=meta[name])
    join_sibling_redshifts(meta, path)
    return meta


def read_targets(path: Path, ids: np.ndarray) -> Spectra:
    """The spectra of the given TARGETIDs (text) from a coadd, in the order asked for."""
    with open_fits(path) as opened:
        meta = coadd_meta(path, hdus := by_name(opened))
        row_of = {target: row for row, target in enumerate(meta["id"])}
        if missing := [str(target) for target in ids if target not in row_of]:
            raise BadFile(path, f"has no spectrum of TARGETID {missing[0]}")
        rows = np.array([row_of[target] for target in ids], int)
        return Spectra(*merge_arms(read_arms(hdus, slice(None), len(meta["id"])), rows), Table(meta)[rows])


def write_coadd(spectra: Spectra, path: Path, fibermap: Mapping[str, np.ndarray] | None = None) -> None:
    """Write a native coadd with a Gaussian resolution. TARGETIDs count from 1 unless `fibermap` gives them."""
    count = len(spectra)
    targets = Table({"TARGETID": np.arange(1, count + 1), "OBJTYPE": np.full(count, "TGT")} | dict(fibermap or {}))
    targets["COADD_FIBERSTATUS"] = np.zeros(count, np.int32)
    hdus = [fits.PrimaryHDU(), *(fits.BinTableHDU(targets, name=name) for name in ("FIBERMAP", "EXP_FIBERMAP"))]
    arms_per_pixel = np.zeros(DESI_WAVE.size, np.float32)
    for pixels in DESI_ARMS.values():
        arms_per_pixel[pixels] += 1
    kernel = np.exp(-0.5 * (np.arange(-5, 6) * DESI_PIXEL / DESI_LINE_SPREAD) ** 2).astype(np.float32)
    for arm, pixels in DESI_ARMS.items():
        flux = spectra.flux[:, pixels]
        parts = {
            "WAVELENGTH": DESI_WAVE[pixels],
            "FLUX": flux,
            "IVAR": spectra.ivar[:, pixels] / arms_per_pixel[pixels],
            "MASK": np.zeros(flux.shape, np.int32),
            "RESOLUTION": np.tile(kernel[:, None] / kernel.sum(), (count, 1, flux.shape[1])),
        }
        hdus += [fits.ImageHDU(data, name=f"{arm}_{part}") for part, data in parts.items()]
    hdus.append(fits.BinTableHDU(targets[["TARGETID"]], name="SCORES"))
    fits.HDUList(hdus).writeto(path, overwrite=True)
