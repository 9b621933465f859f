"""DESI coadds and the redrock files beside them."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
from astropy.io import fits
from astropy.table import Table

from lenslib.containers import Spectra
from lenslib.errors import BadFile
from lenslib.io.fits_files import column, open_fits, stem, target_ids
from lenslib.surveys import DESI_ARMS, DESI_LINE_SPREAD, DESI_PIXEL, DESI_WAVE

CHUNK_ROWS = 256


def is_coadd(hdus: fits.HDUList) -> bool:
    return "FIBERMAP" in hdus or any(f"{arm}_FLUX" in hdus for arm in (*DESI_ARMS, "BRZ"))


def _check_complete(hdus: fits.HDUList) -> None:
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


def merge_arms(hdus: fits.HDUList, rows: np.ndarray, expected_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Flux and inverse variance of the given rows, (rows, 7781), weighted by inverse variance where arms overlap."""
    weighted, total = np.zeros((2, len(rows), DESI_WAVE.size), np.float32)
    for arm in (arm for arm in (*DESI_ARMS, "BRZ") if f"{arm}_FLUX" in hdus):
        pixels = arm_pixels(hdus[f"{arm}_WAVELENGTH"].data)
        if hdus[f"{arm}_FLUX"].shape[0] != expected_rows:
            raise ValueError(f"{arm}_FLUX has {hdus[f'{arm}_FLUX'].shape[0]} rows for {expected_rows} targets")
        flux, ivar = (hdus[f"{arm}_{part}"].data[rows].astype(np.float32) for part in ("FLUX", "IVAR"))
        good = np.isfinite(flux) & np.isfinite(ivar) & (ivar > 0)
        if f"{arm}_MASK" in hdus:
            good &= hdus[f"{arm}_MASK"].data[rows] == 0
        flux[~good] = ivar[~good] = 0
        weighted[:, pixels] += flux * ivar
        total[:, pixels] += ivar
    return np.divide(weighted, total, out=weighted, where=total > 0), total


def read_redshifts(path: Path) -> Table:
    """`id`, `z` and `spectype` from a redrock file or any FITS catalogue with TARGETID and Z."""
    with open_fits(path) as hdus:
        hdu = hdus["REDSHIFTS" if "REDSHIFTS" in hdus else 1]
        ids = target_ids(hdu)
        table = Table({"id": ids, "z": column(hdu, "Z").astype(float)})
        table["spectype"] = np.char.upper(column(hdu, "SPECTYPE", default=np.full(len(ids), "")))
        table["zwarn"] = column(hdu, "ZWARN", default=np.zeros(len(ids), int)).astype(int)
        table = table[np.lexsort((table["zwarn"] != 0, ~column(hdu, "ZCAT_PRIMARY", default=np.ones(len(ids), bool))))]
    return table[np.unique(table["id"], return_index=True)[1]]


def join_redshifts(meta: Table, redshifts: Table) -> None:
    """Fill `z`, `spectype` and `zwarn` by id, never by row, from a table of `read_redshifts`."""
    if len(redshifts):
        rows = np.searchsorted(redshifts["id"], meta["id"]).clip(max=len(redshifts) - 1)
        found = redshifts["id"][rows] == meta["id"]
        for name in ("z", "spectype", "zwarn"):
            values = redshifts[name][rows]
            known = found & (values != "") if name == "spectype" else found
            meta[name] = np.where(known, values, meta[name])


def join_sibling_redshifts(meta: Table, path: Path) -> None:
    """Join the redrock-NAME or zbest-NAME file that lies beside coadd-NAME, if there is one."""
    name = path.name.partition("-")[2].removesuffix(".gz")
    siblings = [path.with_name(f"{kind}-{name}{ending}") for kind in ("redrock", "zbest") for ending in ("", ".gz")]
    for sibling in [sibling for sibling in siblings if sibling.is_file()][:1]:
        try:
            join_redshifts(meta, read_redshifts(sibling))
        except BadFile as error:
            raise BadFile(path, f"its redshift file {sibling.name}: {error.cause}") from error


def blank_meta(path: Path, ids: np.ndarray | list[str]) -> Table:
    """The columns that every reader gives, with everything but the id unknown."""
    meta = Table({"id": np.asarray(ids, str)})
    unknown = {"file": str(path), "ra": np.nan, "dec": np.nan, "z": np.nan, "spectype": "", "zwarn": 0}
    for name, value in (unknown | {"objtype": "", "noise": "pipeline"}).items():
        meta[name] = np.full(len(meta), value)
    return meta


def coadd_meta(path: Path, hdus: fits.HDUList) -> Table:
    """One row per spectrum. Without a FIBERMAP the ids are the file's stem and the row."""
    _check_complete(hdus)
    if "FIBERMAP" not in hdus:
        rows = next(hdu for hdu in hdus if hdu.name.endswith("_FLUX")).shape[0]
        return blank_meta(path, [f"{stem(path)}:{row}" for row in range(rows)])
    fibermap = hdus["FIBERMAP"]
    meta = blank_meta(path, target_ids(fibermap))
    for name, native in (("ra", "TARGET_RA"), ("dec", "TARGET_DEC"), ("objtype", "OBJTYPE")):
        meta[name] = column(fibermap, native, default=meta[name])
    join_sibling_redshifts(meta, path)
    return meta


def coadd_chunks(path: Path, hdus: fits.HDUList) -> Iterator[Spectra]:
    """Every row of an open coadd, CHUNK_ROWS at a time."""
    meta = coadd_meta(path, hdus)
    for start in range(0, len(meta), CHUNK_ROWS):
        rows = np.arange(start, min(start + CHUNK_ROWS, len(meta)))
        yield Spectra(*merge_arms(hdus, rows, len(meta)), meta[rows])


def read_targets(path: Path, ids: np.ndarray) -> Spectra:
    """The spectra of the given TARGETIDs (text) from a coadd, in the order asked for."""
    with open_fits(path) as hdus:
        meta = coadd_meta(path, hdus)
        row_of = {target: row for row, target in enumerate(meta["id"])}
        if missing := [str(target) for target in ids if target not in row_of]:
            raise BadFile(path, f"has no spectrum of TARGETID {missing[0]}")
        rows = np.array([row_of[target] for target in ids], int)
        return Spectra(*merge_arms(hdus, rows, len(meta)), meta[rows])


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
