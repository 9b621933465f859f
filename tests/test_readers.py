import gzip

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from desi_files import FIRST_ID, write_coadd_and_redrock, write_fastspec, write_sdss, write_survey, write_tables
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter1d

from lenslib.errors import BadFile, LenslibError
from lenslib.io.desi import read_targets
from lenslib.io.desi_catalogs import read_catalog, read_fastspec, select
from lenslib.io.discovery import find_files
from lenslib.io.grid import estimate_ivar
from lenslib.io.spectra import read_spectra
from lenslib.simulate.sources import elg_models
from lenslib.surveys import DESI_WAVE


@pytest.fixture
def coadd(tmp_path, quasars):
    return write_coadd_and_redrock(tmp_path, quasars[:4])


def test_a_coadd_comes_back_native_with_redshifts_joined_on_targetid(coadd, quasars):
    spectra = read_spectra([coadd])
    assert spectra.flux.dtype == np.dtype("=f4")
    np.testing.assert_allclose(spectra.flux, quasars.flux[:4], atol=1e-5)
    np.testing.assert_allclose(spectra.ivar, quasars.ivar[:4], rtol=1e-6)
    assert list(spectra.meta["id"]) == [str(FIRST_ID + row) for row in range(4)]
    assert list(spectra.meta["z"]) == list(quasars.meta["z"][:4])


def test_a_subset_of_targets_keeps_its_own_redshifts(coadd, quasars):
    spectra = read_targets(coadd, np.array([str(FIRST_ID + 3), str(FIRST_ID)]))
    assert list(spectra.meta["z"]) == list(quasars.meta["z"][[3, 0]])
    np.testing.assert_allclose(spectra.flux, quasars.flux[[3, 0]], atol=1e-5)


def test_a_target_missing_from_the_redrock_file_has_no_redshift(coadd):
    write_tables(coadd.with_name("redrock-test.fits"), REDSHIFTS={"TARGETID": [FIRST_ID + 1], "Z": [0.7]})
    np.testing.assert_array_equal(read_spectra([coadd]).meta["z"], [np.nan, 0.7, np.nan, np.nan])


def test_overlapping_arms_are_weighted_by_inverse_variance_and_masks_count(coadd):
    with fits.open(coadd, mode="update") as hdus:
        for arm, flux, ivar in (("B", 1, 1), ("R", 5, 3)):
            hdus[f"{arm}_FLUX"].data[:], hdus[f"{arm}_IVAR"].data[:] = flux, ivar
        hdus["R_MASK"].data[1] = 4
        hdus["B_FLUX"].data[2] = np.nan
    spectra = read_spectra([coadd])
    assert spectra.flux[:3, 2720].tolist() == [4, 1, 5]
    assert spectra.ivar[:3, 2720].tolist() == [4, 1, 3]
    assert (spectra.flux[1, 3000], spectra.ivar[1, 3000]) == (0, 0)


def test_a_missing_arm_is_a_gap(coadd):
    with fits.open(coadd) as hdus:
        fits.HDUList([hdu for hdu in hdus if not hdu.name.startswith("Z_")]).writeto(coadd.with_name("two.fits"))
    ivar = read_spectra([coadd.with_name("two.fits")]).ivar
    assert not ivar[:, 5026:].any() and ivar[:, :5026].mean() > 1


def test_rounded_identifiers_are_refused(coadd):
    write_tables(coadd.with_name("redrock-test.fits"), REDSHIFTS={"TARGETID": [float(FIRST_ID)], "Z": [0.7]})
    with pytest.raises(BadFile, match=r"coadd-test.fits.*redrock-test.fits.*float"):
        read_spectra([coadd])


@pytest.mark.parametrize("case", [str.lower, str.upper])
def test_sdss_keeps_a_lines_flux_centre_and_weight(tmp_path, case):
    def line(wave):
        return 50 * np.exp(-0.5 * ((wave - 7000) / 4) ** 2) / (4 * np.sqrt(2 * np.pi))

    spectrum = read_spectra([write_sdss(tmp_path / "any-name.fits", line, case)])
    flux, ivar = spectrum.flux[0], spectrum.ivar[0]
    assert tuple(spectrum.meta["id", "z", "spectype", "ra"][0]) == ("0266-51602-0003", 0.4, "QSO", 146.9)
    assert flux.sum() * 0.8 == pytest.approx(50, rel=0.01)
    assert np.average(DESI_WAVE, weights=flux) == pytest.approx(7000, abs=0.05)
    assert ivar.sum() == pytest.approx(4 * 3840, rel=0.01)
    assert not ivar[DESI_WAVE < 3800].any()


def test_a_plain_table_is_converted_from_its_own_units(tmp_path):
    table = Table({"wavelength": DESI_WAVE[::-1] / 10, "flux": np.full(7781, 3e-17), "ivar": np.full(7781, 2e34)})
    table["wavelength"].unit, table["flux"].unit = "nm", "erg / (s cm2 Angstrom)"
    table.write(tmp_path / "mine.fits")
    spectrum = read_spectra([tmp_path / "mine.fits"])
    np.testing.assert_allclose([spectrum.flux[0], spectrum.ivar[0]], [[3] * 7781, [2] * 7781], rtol=1e-4)


def test_wavelengths_in_an_unstated_unit_are_refused(tmp_path):
    Table({"WAVE": DESI_WAVE / 10, "FLUX": np.ones(7781)}).write(tmp_path / "nm.fits")
    with pytest.raises(BadFile, match="Angstrom"):
        read_spectra([tmp_path / "nm.fits"])


@pytest.mark.parametrize(("blur", "tolerance"), [(0.01, 0.07), (3, 0.25)])
def test_noise_is_estimated_under_a_sloping_continuum(rng, blur, tolerance):
    flux = DESI_WAVE / 500 + gaussian_filter1d(rng.normal(0, 0.4, 7781), blur)
    assert np.median(estimate_ivar(flux, np.ones(7781, bool))) ** -0.5 == pytest.approx(0.4, rel=tolerance)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(share=st.floats(0.001, 0.99), zipped=st.booleans())
def test_a_truncated_coadd_is_named_as_such(coadd, share, zipped):
    content = gzip.compress(coadd.read_bytes(), 1) if zipped else coadd.read_bytes()
    cut = coadd.with_name("cut.fits.gz" if zipped else "cut.fits")
    cut.write_bytes(content[: int(share * len(content))])
    with pytest.raises(BadFile, match=r"cut\.fits.*truncated"):
        read_spectra([cut])


def test_a_coadd_cut_between_extensions_is_not_taken_for_one_with_a_missing_arm(coadd):
    with fits.open(coadd) as hdus:
        ends = [hdus.fileinfo(index)["hdrLoc"] for index in range(2, len(hdus))]
    for end in ends[:-2]:
        coadd.with_name("cut.fits").write_bytes(coadd.read_bytes()[:end])
        with pytest.raises(BadFile, match="truncated"):
            read_spectra([coadd.with_name("cut.fits")])


def test_foreign_files_are_named_with_the_cause(tmp_path):
    (tmp_path / "page.fits").write_text("<html>404</html>" * 400)
    (tmp_path / "empty.fits").touch()
    fits.writeto(tmp_path / "image.fits", np.zeros((9, 9)))
    for name, cause in (("page", "not a FITS file"), ("empty", "Empty"), ("image", "not a DESI coadd")):
        with pytest.raises(BadFile, match=f"{name}.fits: {cause}"):
            read_spectra([tmp_path / f"{name}.fits"])


def test_inputs_are_a_file_a_folder_or_a_glob(tmp_path):
    folder = tmp_path / "run [1]"
    (folder / "deep").mkdir(parents=True)
    files = [folder / "B.FITS", folder / "a.fits.gz", folder / "deep" / "c.fits"]
    for file in [*files, folder / "notes.txt", folder / "._a.fits"]:
        file.touch()
    assert find_files(folder) == files
    assert find_files(files[0]) == files[:1]
    assert find_files(f"{tmp_path}/*/deep/*.fits") == files[2:]
    with pytest.raises(LenslibError, match="nowhere"):
        find_files(tmp_path / "nowhere")


@pytest.mark.parametrize("order", [("FASTSPEC", "METADATA", "MODELS"), ("METADATA", "FASTSPEC", "MODELS")])
def test_fastspec_models_are_continuum_plus_lines_above_the_oii_cut(tmp_path, rng, order):
    models = elg_models(3, rng, min_oii_flux=6)
    models.meta["oii_flux"][1] = 4.9  # 1.96 in the blue line
    read = read_fastspec(write_fastspec(tmp_path / "f.fits", np.array([7, 8, 9]), models, order), np.array([8, 9]))
    assert list(read.meta["id"]) == ["9"]
    np.testing.assert_allclose(read.flux, models.flux[2:], atol=1e-6)


def test_the_sample_cuts_select_from_a_catalogue(tmp_path):
    written = write_survey(tmp_path, healpixels=2, quasars=5, elgs=3)
    catalog = read_catalog(next(tmp_path.rglob("zall-*")))
    assert list(select(catalog, "QSO")["TARGETID"]) == list(written["TARGETID"][[1, 2, 3, 4, 9, 10, 11, 12]])
    catalog["DESI_TARGET"][5] = 1  # a red galaxy
    assert len(select(catalog, "GALAXY")) == 5


def test_real_files_give_their_documented_values(samples):
    galaxy = read_spectra([samples / "desi_fastspecfit/coadd-4-80613-thru20210324.fits"]).meta[0]
    assert (galaxy["id"], galaxy["spectype"], round(galaxy["z"], 6)) == ("39633345008634465", "GALAXY", 0.368744)
    boss = read_spectra([samples / "eboss_plate10000/spec-10000-57346-0006.fits"]).meta[0]
    assert (boss["id"], round(boss["z"], 3)) == ("10000-57346-0006", 1.793)
    assert not read_spectra([samples / "desi_quasarnp/test_coadd.fits"]).ivar[11].any()
    assert len(set(read_spectra(find_files(samples / "desi_andes")).meta["id"])) == 109


def test_sdss_summaries_equal_astropys(samples):
    for path in sorted(samples.glob("*/spec-*.fits"))[::12]:
        ours, theirs = read_spectra([path]).meta[0], fits.getdata(path, 2)[0]
        assert tuple(ours["z", "ra", "spectype"]) == (theirs["Z"], theirs["PLUG_RA"], theirs["CLASS"].strip())


def test_merged_arms_equal_desispecs(samples):
    coaddition, io = pytest.importorskip("desispec.coaddition"), pytest.importorskip("desispec.io")
    path = samples / "desi_fastspecfit/coadd-4-80613-thru20210324.fits"
    theirs, ours = coaddition.coadd_cameras(io.read_spectra(str(path))), read_spectra([path])
    good = ours.ivar > 0
    assert good.mean() > 0.99
    np.testing.assert_allclose(ours.flux[good], theirs.flux["brz"][good], rtol=1e-4, atol=1e-5)
    np.testing.assert_allclose(ours.ivar[good], theirs.ivar["brz"][good], rtol=1e-5)
