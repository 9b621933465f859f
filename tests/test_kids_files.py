"""KiDS tiles, grades and the catalogues that candidates are matched to."""

import email
import http.server
import io
import threading
import tracemalloc

import h5py
import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from astropy.coordinates.jparser import to_skycoord
from astropy.io import fits, votable
from astropy.table import Table
from astropy.wcs import WCS

from lenslib.analysis import selection
from lenslib.analysis.matching import blend_ratio, nearest, pair_types
from lenslib.errors import BadFile, LenslibError
from lenslib.io import known_lenses, space_warps
from lenslib.io.gama import autoz_sample, read_autoz
from lenslib.io.grades import read_grades
from lenslib.io.kids import find_tiles
from lenslib.photometry import photometry
from lenslib.simulate.kids_tiles import write_mock_tile

SHAPE = (900, 1100)


@pytest.fixture
def tile(tmp_path):
    write_mock_tile(tmp_path, 5, 16, 3, seed=0)
    return find_tiles(tmp_path)[0]


def numbered_tile(tile, kind=fits.PrimaryHDU, scale=0.2):
    """Replace the coadds by images whose pixels tell their own row and column. Returns the WCS."""
    wcs = WCS(naxis=2)
    wcs.wcs.ctype, wcs.wcs.crval, wcs.wcs.crpix = ["RA---TAN", "DEC--TAN"], [0.0, -31.2], [500, 400]
    wcs.wcs.cd = np.diag([-scale, scale]) / 3600
    options = {"compression_type": "GZIP_2", "quantize_level": 0} if kind is fits.CompImageHDU else {}
    for band, file in enumerate(tile.image_files):
        kind((np.indices(SHAPE)[band % 2] * 1e-12).astype("f4"), wcs.to_header(), **options).writeto(
            file, overwrite=True
        )
    for band in "UGRI":
        fits.setval(tile.catalogue_file, f"DMAG_{band}", value=0.0)
    return wcs


def rows_at(wcs, x, y):
    ra, dec = wcs.pixel_to_world_values(x, y)
    return Table({"ID": [f"{each}" for each in zip(x, y, strict=True)], "RAJ2000": ra, "DECJ2000": dec})


def test_a_mock_tiles_cutouts_show_what_its_catalogue_says(tile):
    catalogue = tile.catalogue()
    (cutouts,) = tile.cutouts(catalogue)
    assert tile.name == "KIDS_130.0_-0.5" and list(cutouts.meta["id"]) == list(catalogue["ID"])
    measured = photometry(cutouts.images, "ugri", 0.2)
    np.testing.assert_allclose(measured["r"], catalogue["MAG_AUTO"] - catalogue["EXTINCTION_r"], atol=2e-3)
    np.testing.assert_allclose(measured["g_r"], catalogue["COLOUR_GAAP_g_r"], atol=2e-3)
    named = to_skycoord(catalogue["ID"][0])
    assert named.separation(SkyCoord(catalogue["RAJ2000"][0], catalogue["DECJ2000"][0], unit="deg")).arcsec < 0.05


@pytest.mark.parametrize("kind", [fits.PrimaryHDU, fits.CompImageHDU])
def test_cutouts_are_centred_and_those_over_any_edge_are_dropped_without_shifting_the_ids(tile, kind):
    x, y = [49, 50, 300.4, 1050, 1049, 300, 600, 300, 9000], [400, 50, 200.6, 400, 849, 49, 300, 850, 9000]
    (cutouts,) = tile.cutouts(rows_at(numbered_tile(tile, kind), x, y))
    assert list(cutouts.meta["id"]) == ["(50, 50)", "(300.4, 200.6)", "(1049, 849)", "(600, 300)"]
    np.testing.assert_allclose(
        cutouts.images[:, 50, 50, :2], [[50, 50], [201, 300], [849, 1049], [300, 600]], rtol=1e-5
    )
    assert cutouts.images.dtype == np.float32 and cutouts.images[1, 51, 52, :2].round().tolist() == [202, 302]


def test_a_cutout_does_not_load_the_tile(tile):
    rows = rows_at(numbered_tile(tile), [300], [300])
    next(tile.cutouts(rows))
    tracemalloc.start()
    next(tile.cutouts(rows))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < tile.image_files[0].stat().st_size / 3


def test_wrong_and_incomplete_tiles_are_named(tile, tmp_path):
    rows = rows_at(numbered_tile(tile, scale=0.214), [300], [300])
    with pytest.raises(BadFile, match=r"u_sci\.fits: has 0\.214 arcsec pixels"):
        next(tile.cutouts(rows))
    tile.image_files[0].write_bytes(tile.image_files[0].read_bytes()[:100_000])
    with pytest.raises(BadFile, match=r"u_sci\.fits: the file is truncated"):
        next(tile.cutouts(rows))
    Table({"ID": ["a"], "RAJ2000": [1.0]}).write(tile.catalogue_file, overwrite=True)
    with pytest.raises(BadFile, match=r"cat\.fits: no DECJ2000 column"):
        tile.catalogue()
    tile.image_files[1].unlink()
    with pytest.raises(LenslibError, match=r"tile 130\.0_-0\.5 has no file ending in g_sci"):
        find_tiles(tmp_path)


def test_the_newer_catalogue_of_a_tile_is_used(tile, tmp_path):
    newer = tmp_path / tile.catalogue_file.name.replace("DR4.0", "DR4.1")
    newer.write_bytes(tile.catalogue_file.read_bytes())
    assert find_tiles(tmp_path)[0].catalogue_file == newer


GOOD = {"Flag": 3, "IMAFLAGS_ISO": 0, "MASK": 5, "Z_B": 0.8, "Z_ML": 0.78, "Z_B_MIN": 0.7, "Z_B_MAX": 0.9}
GOOD |= {"MAG_AUTO": 18.5, "EXTINCTION_r": 0.1, "SG2DPHOT": 0, "COLOUR_GAAP_g_r": 1.5, "COLOUR_GAAP_r_i": 0.55}


def catalogue_with(*changes):
    rows = [GOOD | change for change in ({}, *changes)]
    return Table(rows, dtype=["f4" if isinstance(value, float) else "i2" for value in GOOD.values()])


def test_each_cut_removes_what_the_paper_says():
    faults = [
        {"Flag": 4},
        {"IMAFLAGS_ISO": 1},
        {"MASK": 6},
        {"Z_B": 0.81},
        {"Z_ML": 0.81},
        {"Z_ML": 0.7},
        {"Z_B": np.nan},
    ]
    assert selection.is_target(catalogue_with(*faults)).tolist() == [True] + [False] * 7
    assert selection.is_bright_galaxy(catalogue_with({"MAG_AUTO": 21.01}, {"SG2DPHOT": 4})).tolist() == [1, 0, 0]
    # c_par is 1.494, so r must be below 18.98; c_perp is -0.005.
    changes = {"MAG_AUTO": 19.07}, {"MAG_AUTO": 19.09}, {"COLOUR_GAAP_r_i": 0.76}, {"SG2DPHOT": 1}
    assert selection.is_luminous_red_galaxy(catalogue_with(*changes)).tolist() == [1, 1, 0, 0, 0]


@pytest.mark.parametrize(
    "text",
    [
        "# id,grade,known\n# mine\nKiDSDR4\u00a0J1,1,yes\nKiDSDR4 J2,0,\nKiDSDR4 J3,,\n",
        "\ufeffMy grades;;\r\n;;\r\nKnown;ID ;GRADE\r\nTRUE;KiDSDR4 J1;1,0\r\n;;\r\n"
        "FALSE; KiDSDR4 J2 ;0\r\n;KiDSDR4 J2;0\r\n",
    ],
)
def test_grades_read_the_same_however_they_were_saved(tmp_path, text):
    (tmp_path / "grades.csv").write_text(text, encoding="utf-8")
    assert read_grades(tmp_path / "grades.csv").as_array().tolist() == [
        ("KiDSDR4 J1", 1, True),
        ("KiDSDR4 J2", 0, False),
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("id,grade\na,A\n", "a has the grade A"),
        ("id,grade\na,1\na,2\n", "a has more than one grade"),
        ("grade,id\n#REF!,a\n", "a has the grade #REF!"),
        ("id,grade\n,1\n", "a row has a grade but no ID"),
        ("", "the file is empty"),
        ("name,grade\na,1\n", "no column named id"),
        ("id,grade,known\na,1,maybe\n", "a has maybe under known"),
    ],
)
def test_bad_grades_name_the_file_and_the_cause(tmp_path, text, cause):
    (tmp_path / "grades.csv").write_text(text)
    with pytest.raises(BadFile, match=f"grades.csv: {cause}"):
        read_grades(tmp_path / "grades.csv")


def test_eq_3_and_pair_types_on_gamas_columns(tmp_path):
    columns = {"RA": 1.0, "DEC": 2.0, "CC_SIGMA": 9.0, "CC_SIGMA2": 5.0, "CC_SIGMA3": 4.0, "CC_SIGMA4": 3.0}
    table = Table({"Z": [0.2, 0.7, 0.3], "Z2": [0.7, 0.2, 0.0], "TEMPLATE": [42, 43, 47], "TEMPLATE2": [43, 40, 18]})
    table.update({name: [value] * 3 for name, value in columns.items()})
    table.write(tmp_path / "autoz.fits")
    spectra = read_autoz(tmp_path / "autoz.fits")
    assert (blend_ratio(spectra)[0], blend_ratio(spectra, squared=False)[0]) == pytest.approx((2**0.5, 2.6726), 1e-4)
    assert pair_types(spectra).tolist() == ["PG+ELG", "PG+ELG", "star+ELG"]


def test_the_squared_ratio_is_the_one_that_knabel_et_al_list(samples):
    if (spectra := autoz_sample()) is None:
        pytest.skip("needs the AUTOZ rows")
    listed = Table.read(samples / "gama_autoz/knabel2023_autoz_42.csv")["R"]
    np.testing.assert_allclose(blend_ratio(spectra)[:42], listed, rtol=1e-4)


def test_lenscat_knows_the_cosmic_horseshoe_and_matching_crosses_ra_zero():
    known = known_lenses.lenscat()
    assert nearest(SkyCoord([177.138], [19.5008], unit="deg"), SkyCoord(known["ra"], known["dec"], unit="deg"))[1] < 5
    sky = SkyCoord([359.9995, 10], [0, 0], unit="deg")
    assert nearest(sky[:1], SkyCoord([5, 0.0005], [0, 0], unit="deg")) == (1, pytest.approx(3.6))
    assert np.isinf(nearest(sky, sky[:0])[1]).all()


def test_simbad_is_sent_the_positions_and_the_radius():
    received = {}

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            form = email.message_from_bytes(f"Content-Type: {self.headers['Content-Type']}\n\n".encode() + body)
            for part in form.get_payload():
                received[part.get_param("name", header="content-disposition")] = part.get_payload(decode=True)
            answer = votable.from_table(Table({"main_id": ["WD 1"], "otype": ["WD*"], "ra": [1.0], "dec": [2.0]}))
            answer.resources[0].infos.append(votable.tree.Info(name="QUERY_STATUS", value="OK"))
            self.send_response(200)
            self.end_headers()
            answer.to_xml(stream := io.BytesIO())
            self.wfile.write(stream.getvalue())

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        found = known_lenses.simbad(SkyCoord([1.0], [2.0], unit="deg"), 9, f"http://127.0.0.1:{server.server_port}")
        server.shutdown()
    assert found["otype"][0] == "WD*" and b"0.0025" in received["QUERY"]
    assert Table.read(io.BytesIO(received["ours"]), format="votable")["dec"].tolist() == [2.0]


def test_space_warps_stamps_are_rebuilt_from_their_originals(samples, tmp_path):
    space_warps.build_stamps(
        sorted((samples / space_warps.FOLDER / "original_examples").iterdir()), tmp_path / "new.h5"
    )
    with h5py.File(tmp_path / "new.h5") as ours, h5py.File(space_warps.stamps_file()) as theirs:
        rows = np.isin(theirs["original_name"][:], ours["original_name"][:])
        assert np.abs(ours["rgb"][:].astype(int) - theirs["rgb"][:][rows]).mean() < 0.1
        assert all((ours[name][:] == theirs[name][:][rows]).all() for name in ("expert_grade", "zoo_id"))
    assert np.bincount(space_warps.read_stamps().meta["is_lens"]).tolist() == [176, 56]
