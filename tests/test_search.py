import numpy as np
import pytest
from astropy.table import Table
from desi_files import FIRST_ID, write_coadd_and_redrock, write_sdss, write_tables

from lenslib.errors import BadFile, LenslibError
from lenslib.io.candidates import write_candidates
from lenslib.io.discovery import find_files
from lenslib.pipeline.quasar_search import search_files, search_spectra, spectra_of_rows
from lenslib.simulate.mock_lenses import inject_lines
from lenslib.simulate.sources import emission_lines


class BrightnessNetworks:
    """Stands in for the networks, so that each score can be traced to its spectrum."""

    threshold = 0.5

    def blind(self, kind, spectra):
        brightness = np.abs(spectra.flux).mean(axis=1)
        return brightness / (1 + brightness) if kind == "classifier" else np.full(len(spectra), 1.2)


NETWORKS = BrightnessNetworks()


def test_bad_files_cost_only_their_own_rows(tmp_path, quasars, rng):
    folder = tmp_path / "mine"
    first = write_coadd_and_redrock(folder, quasars, "a")
    write_coadd_and_redrock(folder, quasars[::-1][:150], "c", first_id=-150)
    (folder / "coadd-b.fits").write_bytes(first.read_bytes()[:100_000])
    (folder / "notes.fits").write_text("observing notes\n" * 300)
    write_sdss(folder / "spec.fits", lambda wave: rng.normal(3, 0.5, wave.size))
    table = search_files(find_files(folder), NETWORKS)

    assert len(table) == 200 + 150 + 1 + 2 and (np.diff(table["score"][:-2]) <= 0).all()
    assert dict(table["id", "status"][-2:].iterrows()) == {
        "coadd-b": "error: the file is truncated; download it again",
        "notes": "error: not a FITS file",
    }
    by_id = dict(table["id", "score"].iterrows())
    expected = NETWORKS.blind("classifier", quasars)
    np.testing.assert_allclose([by_id[str(FIRST_ID + row)] for row in range(200)], expected, rtol=1e-5)
    np.testing.assert_allclose([by_id[str(row - 150)] for row in range(150)], expected[::-1][:150], rtol=1e-5)
    assert list(spectra_of_rows(table[:3]).meta["id"]) == list(table["id"][:3])


def test_nothing_to_score_is_an_error_that_names_the_file(tmp_path):
    (tmp_path / "notes.fits").write_text("observing notes\n" * 300)
    with pytest.raises(LenslibError, match=r"notes\.fits: not a FITS file"):
        search_files([tmp_path / "notes.fits"], NETWORKS)


def test_what_is_not_a_quasar_gets_a_status_and_a_catalogue_gives_redshifts(tmp_path, quasars):
    spectra = quasars[np.arange(5)]
    spectra.ivar[1] = 0
    coadd = write_coadd_and_redrock(tmp_path, spectra, OBJTYPE=np.array(["SKY", "TGT", "TGT", "TGT", "TGT"]))
    known = {"targetid": FIRST_ID + np.array([4, 2, 3]), "z": [2.4, 0.3, 0], "spectype": ["QSO", "GALAXY", "STAR"]}
    table = search_files([coadd], NETWORKS, [write_tables(tmp_path / "catalog.fits", CAT=known)])
    table.sort("row")
    assert list(table["status"]) == ["sky fibre", "no data", "classed as a galaxy", "classed as a star", "ok"]
    assert np.isnan(table["score"][:4]).all() and table["note"][4] == "beyond z = 1.8"


def test_the_cuts_need_a_score_a_line_and_a_gap(quasars, rng):
    spectra = quasars[np.zeros(5, int)]
    spectra.flux[:], spectra.ivar[:] = np.array([2, 0.5, 2, 2, 2])[:, None], 9
    spectra.flux[:] += emission_lines(np.full(5, 1.15), np.array([40, 40, 0.1, 40, 40]), rng)
    spectra.meta["z"] = [0.5, 0.5, 0.5, 1.06, np.nan]
    table = search_spectra(spectra, NETWORKS)
    assert list(table["cut"]) == ["", "score", "[OII] S/N", "redshift gap", "redshift gap"]
    assert list(table["candidate"]) == [True, False, False, False, False]
    assert table["z_source"][0] == pytest.approx(1.15, abs=1e-4)


@pytest.fixture
def table(tmp_path, quasars, rng):
    coadd = write_coadd_and_redrock(tmp_path / "é", inject_lines(quasars[:3], 50, rng))
    (formula := tmp_path / "=SUM(A1).fits").touch()
    return search_files([coadd, formula], NETWORKS)


@pytest.mark.parametrize("suffix", [".ecsv", ".fits", ".csv"])
def test_tables_keep_ids_digit_for_digit_and_mask_what_is_unscored(table, tmp_path, suffix):
    for _ in range(2):
        write_candidates(table, tmp_path / f"out{suffix}")
    read = Table.read(tmp_path / f"out{suffix}")
    assert list(read["id"]) == [*table["id"][:3], "'=SUM(A1)" if suffix == ".csv" else "=SUM(A1)"]
    assert list(read["score"].mask) == [False, False, False, True]


def test_the_output_never_replaces_spectra_or_a_table_with_added_columns(table, tmp_path):
    graded = table.copy()
    graded["my_grade"] = "A"
    write_candidates(graded, tmp_path / "graded.ecsv")
    for path in (tmp_path / "é/coadd-test.fits", tmp_path / "graded.ecsv"):
        before = path.read_bytes()
        with pytest.raises(BadFile, match=path.name):
            write_candidates(table, path)
        assert path.read_bytes() == before
