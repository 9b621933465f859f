#!/usr/bin/env python3
"""Write the reference test set for the spectra search as one DESI coadd, its redrock file and a truth table.

Usage: injection_set.py SAMPLES_DIR OUT_DIR

Hosts are real SDSS quasars dimmed to DESI brightness, with Gaussian noise drawn from real DESI inverse
variances. The first 1000 spectra are unlensed; 200 more at each of six total [OII] fluxes carry a background
emitter. It is a test set: train and tune on other data. authors_scores.csv holds what the published networks
of McArthur et al. give for the same rows.
"""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from astropy.io import fits
from astropy.table import Table

HOST_FOLDERS = ("boss_picca", "boss_squeze", "eboss_plate10000", "sdss_lowz_qso")
WAVE = 3600 + 0.8 * np.arange(7781)
ARMS = {"B": slice(0, 2751), "R": slice(2700, 5026), "Z": slice(4900, 7781)}
FLUXES = (2.5, 5, 10, 20, 40, 80)  # 1e-17 erg/s/cm2
LINES = ((3727.09, 0.43), (3729.87, 0.57), (4862.71, 0.3), (4960.30, 0.2), (5008.24, 0.6))  # vacuum A, flux / [OII]


def emitter(z: float, flux: float, sigma_kms: float) -> np.ndarray:
    model = np.zeros_like(WAVE)
    for rest, share in LINES:
        centre = rest * (1 + z)
        width = np.hypot(centre * sigma_kms / 299792.458, 0.7)
        model += flux * share * np.exp(-0.5 * ((WAVE - centre) / width) ** 2) / (width * np.sqrt(2 * np.pi))
    return model


def sdss_hosts(paths: Iterable[Path]) -> Iterator[tuple[np.ndarray, float]]:
    """Yield (flux with median 1, z). A noisy spectrum is replaced by its pipeline model."""
    for path in sorted(paths):
        pixels, meta = fits.getdata(path, 1), fits.getdata(path, 2)[0]
        if meta["CLASS"].strip() != "QSO" or meta["ZWARNING"] or meta["Z"] > 1.4:
            continue
        good = pixels["ivar"] > 0
        wave = 10.0 ** pixels["loglam"][good]
        flux = pixels["flux" if meta["SN_MEDIAN_ALL"] > 15 else "model"][good].astype(float)
        flux = np.interp(WAVE, wave, flux, left=np.median(flux[:100]), right=np.median(flux[-100:]))
        yield flux / np.median(flux), float(meta["Z"])


def merged(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Return flux and inverse variance of a coadd on the common grid."""
    with fits.open(path) as hdus:
        weighted, ivar = np.zeros((2, len(hdus["B_FLUX"].data), WAVE.size))
        for arm, pixels in ARMS.items():
            ivar[:, pixels] += hdus[f"{arm}_IVAR"].data
            weighted[:, pixels] += hdus[f"{arm}_IVAR"].data * hdus[f"{arm}_FLUX"].data
    return weighted / np.where(ivar > 0, ivar, 1), ivar


def draw(
    hosts: list[tuple[np.ndarray, float]],
    noise_shapes: np.ndarray,
    rng: np.random.Generator,
    unlensed: int = 1000,
    per_flux: int = 200,
) -> tuple[np.ndarray, np.ndarray, Table]:
    rows, fluxes, ivars = [], [], []
    for oii in np.r_[np.zeros(unlensed), np.repeat(FLUXES, per_flux)]:
        host, z_lens = hosts[rng.integers(len(hosts))]
        ivar = noise_shapes[rng.integers(len(noise_shapes))]
        ivar = ivar / np.median(ivar[ARMS["R"]]) * rng.uniform(4, 12)
        z_source = rng.uniform(max(0.7, z_lens + 0.1), 1.6)
        flux = host * rng.lognormal(np.log(1.5), 0.6) + emitter(z_source, oii, rng.uniform(40, 110))
        noise = rng.normal(size=WAVE.size) / np.sqrt(np.where(ivar > 0, ivar, 1))
        rows.append((z_lens, z_source if oii else np.nan, oii))
        fluxes.append(np.where(ivar > 0, flux + noise, 0))
        ivars.append(ivar)
    return np.array(fluxes), np.array(ivars), Table(rows=rows, names=("z_lens", "z_source", "oii_flux"))


def write(folder: Path, flux: np.ndarray, ivar: np.ndarray, truth: Table) -> None:
    """Write coadd-test.fits, redrock-test.fits and truth.csv. Overlapping arms share their weight equally."""
    folder.mkdir(parents=True, exist_ok=True)
    count = len(flux)
    truth["id"] = ids = 39627000000000001 + np.arange(count)
    arms_per_pixel = np.zeros(WAVE.size)
    for pixels in ARMS.values():
        arms_per_pixel[pixels] += 1
    fibermap = Table(
        {
            "TARGETID": ids,
            "TARGET_RA": np.linspace(150, 151, count),
            "TARGET_DEC": np.full(count, 2.0),
            "OBJTYPE": ["TGT"] * count,
            "COADD_FIBERSTATUS": np.zeros(count, "i4"),
        }
    )
    hdus = [fits.PrimaryHDU(), fits.BinTableHDU(fibermap, name="FIBERMAP")]
    for arm, pixels in ARMS.items():
        hdus += [
            fits.ImageHDU(WAVE[pixels], name=f"{arm}_WAVELENGTH"),
            fits.ImageHDU(flux[:, pixels].astype("f4"), name=f"{arm}_FLUX"),
            fits.ImageHDU((ivar / arms_per_pixel)[:, pixels].astype("f4"), name=f"{arm}_IVAR"),
            fits.ImageHDU(np.zeros(flux[:, pixels].shape, "i4"), name=f"{arm}_MASK"),
        ]
    fits.HDUList(hdus).writeto(folder / "coadd-test.fits", overwrite=True)
    redshifts = Table(
        {"TARGETID": ids, "Z": truth["z_lens"], "ZWARN": np.zeros(count, "i8"), "SPECTYPE": ["QSO"] * count}
    )
    fits.HDUList([fits.PrimaryHDU(), fits.BinTableHDU(redshifts, name="REDSHIFTS")]).writeto(
        folder / "redrock-test.fits", overwrite=True
    )
    truth.write(folder / "truth.csv", overwrite=True)


def reference_set(samples: Path) -> tuple[np.ndarray, np.ndarray, Table]:
    hosts = list(sdss_hosts(path for name in HOST_FOLDERS for path in (samples / name).glob("spec-*.fits")))
    noise_shapes = merged(samples / "desi_picca/coadd-1-80693-thru20210204.fits")[1]
    return draw(hosts, noise_shapes, np.random.default_rng(2027))


if __name__ == "__main__":
    write(Path(sys.argv[2]), *reference_set(Path(sys.argv[1])))
