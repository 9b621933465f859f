"""`lenslib.search` on spectra, and the catalogues that go with any search."""

import gzip

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from desi_files import FIRST_ID, write_coadd_and_redrock, write_sdss
from hypothesis import given
from hypothesis import strategies as st
from image_files import by_id

import lenslib
from lenslib.columns import unpacked
from lenslib.errors import BadFile, LenslibError
from lenslib.finders.spectra import spectrum_scores
from lenslib.finders.stored import load_finder
from lenslib.io import tables
from lenslib.io.catalogs import read_objects
from lenslib.io.spectra import read_spectra
from lenslib.searching import spectra as plans
from lenslib.simulate.mock_lenses import inject_lines
from lenslib.surveys import DESI_WAVE


def search(*arguments, **options):
    return lenslib.search("spectra", *arguments, verbose=False, **options)


@pytest.fixture(scope="module")
def lenses(quasars):
    return inject_lines(quasars[quasars.meta["z"] < 1][:12], 60, np.random.default_rng(4), z_max=1.3)


@pytest.mark.parametrize("in_pieces", [False, True])
def test_every_row_of_a_coadd_gets_its_own_score_or_status(tmp_path, monkeypatch, lenses, in_pieces):
    if in_pieces:
        monkeypatch.setattr(plans, "LARGE_COADD", 0)
        monkeypatch.setattr(plans, "ROWS_AT_ONCE", 5)
    spectra = lenses[np.arange(12)]
    spectra.ivar[1], spectra.meta["z"][4] = 0, 2.3
    coadd = write_coadd_and_redrock(tmp_path, spectra, first_id=-5, OBJTYPE=["SKY", *11 * ["TGT"]])
    redrock = Table.read(tmp_path / "redrock-test.fits")
    redrock["SPECTYPE"] = [{-3: "STAR", -2: "GALAXY"}.get(target, "QSO") for target in redrock["TARGETID"]]
    redrock.write(tmp_path / "redrock-test.fits", overwrite=True)
    table, ids = (
        search(tmp_path, report=tmp_path / "r.html" if in_pieces else None),
        [str(row - 5) for row in range(12)],
    )
    status = [by_id(table, "status")[name] for name in ids]
    assert status == ["sky fibre", "no data", "classed as a star", "classed as a galaxy", *8 * ["ok"]]
    assert table["score"].mask.sum() == 4 and by_id(table, "note")["-1"] == "beyond z = 1.8" and by_id(table)["-1"] == 0
    assert [by_id(table, "z_source")[name] for name in ids[5:]] == pytest.approx(spectra.meta["source_z"][5:], abs=1e-3)
    assert set(table["file"]) == {str(coadd)} and (
        not in_pieces or (tmp_path / "r.html").read_text().count("<img") == 8
    )


def test_a_missing_arm_unsigned_masks_gzip_and_a_catalogue_of_redshifts(tmp_path, lenses):
    coadd = write_coadd_and_redrock(tmp_path, lenses)
    expected = by_id(search(coadd))
    (tmp_path / "redrock-test.fits").unlink()
    assert set(search(coadd)["note"]) == {"no redshift"}
    with fits.open(coadd) as hdus:
        hdus["R_MASK"].data = hdus["R_MASK"].data.astype(np.uint32)
        hdus.writeto(tmp_path / "unsigned.fits")
        fits.HDUList([hdu for hdu in hdus if not hdu.name.startswith("B_")]).writeto(tmp_path / "no-blue.fits")
    (tmp_path / "packed.fits.gz").write_bytes(gzip.compress((tmp_path / "unsigned.fits").read_bytes(), 1))
    rows = [f"{z!r};{FIRST_ID + row}".replace(".", ",") for row, z in enumerate(lenses.meta["z"].tolist())]
    (tmp_path / "z.csv").write_text("\n".join(["My quasars: id and z;", "", "Redshift;TargetID", *rows[::-1]]))
    assert by_id(search(tmp_path / "packed.fits.gz", catalog=tmp_path / "z.csv")) == pytest.approx(expected)
    assert np.median(search(tmp_path / "no-blue.fits", catalog=tmp_path / "z.csv")["score"].filled()) > 0.5


def test_plain_tables_and_sdss_files(tmp_path, lenses):
    one = lenses[int(np.argmax(spectrum_scores(load_finder("spectra"), lenses)["snr"]))]
    flux, z = one.filled()[0].astype(float), one.meta["z"][0]
    columns = {"Wavelength": DESI_WAVE, "Flux": flux, "IVAR": one.ivar[0], "z": np.full(flux.size, z)}
    (folder := tmp_path / "in").mkdir()
    for name in ("a.fits", "b.ecsv", "c.csv"):
        Table(columns).write(folder / name)
    with np.errstate(divide="ignore"):
        cgs = {"wave (nm)": DESI_WAVE / 10, "flux": flux * 1e-17, "error": one.ivar[0].astype(float) ** -0.5 * 1e-17}
    Table(cgs | {"Z": columns["z"]}).write(folder / "d.tsv", format="ascii.tab")
    np.savetxt(folder / "e.txt", np.c_[DESI_WAVE, flux], header="wavelength flux")
    for case in (str.lower, str.upper):
        write_sdss(folder / f"spec-{case.__name__}.fits", lambda wave: np.interp(wave, DESI_WAVE, flux), case)
    (folder / "README.txt").write_text("My spectra.")
    table = search(folder)
    assert sorted(table["id"]) == ["0266-51602-0003", "0266-51602-0003", *"abcde"]
    assert np.allclose(table["z_source"], one.meta["source_z"][0], atol=1e-3)
    assert np.ptp([by_id(table, "snr")[name] for name in "abcd"]) < 0.05


def test_real_folders_go_through_and_ordinary_elgs_do_not_top_the_ranking(samples, tmp_path):
    folders = [
        "desi_andes",
        "desi_edr_mcarthur",
        "desi_fastspecfit",
        "desi_quasarnp",
        "desi_specutils",
        "boss_*",
        "eboss*",
    ]
    table = search([*(samples / name for name in folders), samples / "desi_picca"])
    assert len(table) == 218 and not any(status.startswith("error") for status in table["status"])

    files = [*samples.glob("desi_andes/*/coadd-*"), *samples.glob("desi_edr_mcarthur/*elg.fits")]
    galaxies = read_spectra(files)
    is_elg = np.char.endswith(galaxies.meta["id"], "elg") | (np.char.find(galaxies.meta["file"], "67230") >= 0)
    galaxies = galaxies[is_elg]
    galaxies.meta["z"] = np.nan
    assert len(galaxies) >= 55 and np.mean(spectrum_scores(load_finder("spectra"), galaxies)["score"] >= 0.5) < 0.05


@pytest.mark.parametrize(
    "text",
    [
        "ID,RA,Dec\n39627969840291993,150.125,-0.5\n",
        "\ufeffRA and Dec of lenses;;\r\n;;\r\nName;RA (deg);DEC (deg)\r\n39627969840291993;150,125;−0,5\r\n;;\r\n",
        "objid\tRAJ2000\tDEJ2000\n39627969840291993\t10:00:30.0\t-00:30:00\n",
        'targetid,ra,dec\n39627969840291993,10h00m30s,"-00°30′00″"\n',
        "source_id,ra,dec\n39627969840291993,10 00 30,-0 30 0\n",
        "id|ra|dec\n|hours|deg\n---|---|---\n39627969840291993|10.008333333333333|-0.5\n",
        "# ra dec of my list\n# id ra dec\n39627969840291993 150.125 -0.5\n",
    ],
)
def test_catalogues_as_people_save_them(tmp_path, text):
    (tmp_path / "c.csv").write_text(text, encoding="utf-8")
    assert [values.item() for values in read_objects(tmp_path / "c.csv").values()] == [
        b"39627969840291993",
        pytest.approx(150.125, abs=1e-9),
        -0.5,
    ]


@given(st.integers(-(2**63), 2**63 - 1), st.sampled_from(["c.fits", "c.ecsv", "c.vot", "c.csv"]))
def test_identifiers_survive_digit_for_digit(tmp_path_factory, number, name):
    file = tmp_path_factory.mktemp("ids") / name
    Table({"ID": [number], "ra": [1.0], "dec": [2.0]}).write(file, format="votable" if name == "c.vot" else None)
    assert read_objects(file)["id"].tolist() == [b"%d" % number]


@pytest.mark.parametrize("name", ["c.fits", "c.csv"])
def test_identifiers_that_were_floats_are_refused(tmp_path, name):
    Table({"TARGETID": [float(FIRST_ID)], "ra": [1.0], "dec": [2.0]}).write(tmp_path / name)
    with pytest.raises(BadFile, match="rounded"):
        read_objects(tmp_path / name)


def test_a_catalogue_longer_than_a_block_keeps_its_units_and_its_row_numbers(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "BLOCK_ROWS", 3)
    rows = [f'{"" if row == 5 else f"é{row}"};{row};1;"two\nlines"' for row in range(8)]
    (tmp_path / "c.csv").write_text("\n".join(["id;ra;dec;note", ";hours;deg;", *rows]), encoding="utf-8")
    objects = unpacked(read_objects(tmp_path / "c.csv"))
    assert objects["id"].tolist() == [f"é{row}" if row != 5 else "c:5" for row in range(8)]
    assert objects["ra"] == pytest.approx(15 * np.arange(8))
    (tmp_path / "c.csv").write_text('id,ra,dec,note\na,1,2,"never closed\nb,3,4,x\n')
    with pytest.raises(LenslibError, match="unexpected end"):
        read_objects(tmp_path / "c.csv")


def test_a_spectrum_table_may_have_a_row_of_units(tmp_path):
    rows = [f"{wave},2,0.5,0.7" for wave in range(6000, 7500, 2)]
    for name, lines in (("plain", rows), ("units", ["Angstrom,1e-17,1e-17,", *rows]), ("bare", [])):
        (tmp_path / f"{name}.csv").write_text("\n".join(["wavelength,flux,error,z", *lines]))
    table = lenslib.search("spectra", tmp_path, verbose=False)
    assert table["z_lens"].tolist() == [0.7, 0.7, None] and "plain number" in table["status"][-1]


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text,
        lambda text: text.replace(",", "\t"),
        lambda text: "My spectrum\n\n# " + text.replace(",", "   ").replace("\n", "\r\n  "),
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: text.replace("\n6", "\n,,\n# a remark\n6"),
    ],
)
def test_measurements_are_the_same_however_they_were_saved(tmp_path, rng, saved):
    values = np.c_[np.arange(6000, 6700), rng.normal(size=(700, 2)).round(4)]
    text = "\n".join(["Wavelength,flux,ivar", *(",".join(map(str, row)) for row in values)])
    (tmp_path / "s.csv").write_text(saved(text))
    table = tables.read_measurements(tmp_path / "s.csv", [["wavelength"]])
    assert np.transpose([tables.numbers(table, name) for name in ("wavelength", "flux", "ivar")]) == pytest.approx(
        values
    )
