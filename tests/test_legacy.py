import http.server
import io
import threading
from urllib.parse import parse_qsl, urlsplit

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table

from lenslib.cli import main
from lenslib.errors import BadFile
from lenslib.io.cutout_service import download_cutouts, read_positions
from lenslib.io.legacy import as_picture, read_cutouts, undo_stretch
from lenslib.pipeline.quad_samples import QuadSamples, labelled_pictures, real_objects
from lenslib.profiles import QUICK
from lenslib.stamps import colour_pictures, light_moments

ROWS, COLUMNS = np.indices((25, 25))
NORTH_EAST = (np.exp(-((ROWS - 18) ** 2 + (COLUMNS - 5) ** 2) / 12)[..., None] * [60, 100, 125, 150]).astype("f4")


def cube_bytes(bands="griz", size=45, scale=0.262, blank="", value=0.0):
    """Each band holds a blob as high as its place in griz, in nanomaggies."""
    blob = np.exp(-np.sum((np.indices((size, size)) - size // 2) ** 2, axis=0) / 18)
    planes = [np.full_like(blob, value) if band in blank else blob * ("griz".index(band) + 1) for band in bands]
    header = {"BANDS": bands, "CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CD1_1": -scale / 3600, "CD2_2": scale / 3600}
    stream = io.BytesIO()
    fits.writeto(stream, np.array(planes, ">f4"), fits.Header(header))
    return stream.getvalue()


def test_cubes_are_read_by_band_name_in_des_units_and_bad_ones_are_named(tmp_path):
    good = {"plain": {}, "reordered": {"bands": "zirg"}, "north": {"bands": "grz"}, "unobserved": {"blank": "i"}}
    bad = {"0.100 arcsec": {"scale": 0.1}, "at least 25": {"size": 20}, "no data in g": {"blank": "g"}}
    bad["NaN"] = {"blank": "r", "value": np.nan}
    for name, options in (good | bad).items():
        (tmp_path / f"{name}.fits").write_bytes(cube_bytes(**options))
    cutouts, errors = read_cutouts([tmp_path / f"{name}.fits" for name in good | bad])
    assert list(cutouts.meta["id"]) == list(good) and cutouts.images.dtype == np.dtype("=f4")
    np.testing.assert_allclose(cutouts.images[:, 12, 12], [[1000, 2000, 3000, 4000]] * 4, rtol=2e-3)
    assert [
        cause in error.cause and f"{cause}.fits" in str(error) for cause, error in zip(bad, errors, strict=True)
    ] == [True] * 4


def test_a_picture_has_north_up_and_undoes_to_its_flux():
    picture = as_picture(NORTH_EAST)
    assert np.unravel_index(picture.sum(-1).argmax(), (25, 25)) == pytest.approx((6, 5), abs=1)
    recovered = undo_stretch(picture)
    np.testing.assert_allclose(recovered.sum((0, 1)), NORTH_EAST.sum((0, 1)), rtol=0.05)
    assert np.abs(recovered - NORTH_EAST).max() < 20
    assert undo_stretch(as_picture(100 * NORTH_EAST)).max() < 20 * NORTH_EAST.max()  # saturation is not undone
    assert np.unravel_index(colour_pictures(NORTH_EAST, "griz", 500).sum(-1).argmax(), (25, 25)) == pytest.approx(
        (18, 5), abs=1
    )


def test_real_pictures_undo_to_their_catalogue_magnitudes_and_directions(samples):
    pictures = labelled_pictures()
    assert dict(zip(*np.unique(pictures.meta["kind"], return_counts=True), strict=True)) == {
        "contaminant": 34,
        "double": 57,
        "quad": 9,
    }
    parts = Table.read(samples / "legacy_quasar_groups/H22-details.csv")
    offsets, turns = [], []
    angles = light_moments(pictures.images.sum(-1))[2]
    for name, magnitude, angle in zip(pictures.meta["id"], pictures.magnitude("r"), angles, strict=True):
        rows = parts[parts["internal_ID"] == int(name)]
        if len(rows) == 2 and rows["r"].min() > 20:
            offsets.append(magnitude + 2.5 * np.log10(np.sum(10 ** (-0.4 * rows["r"]))))
            east, north = np.diff(rows["RA"])[0] * np.cos(np.radians(rows["Dec"][0])), np.diff(rows["Dec"])[0]
            turns.append(np.cos(2 * (angle - np.arctan2(north, -east))))
    assert len(offsets) > 10 and abs(np.median(offsets)) < 0.25 and np.median(turns) > 0.95


@pytest.fixture
def service():
    """A cutout service on loopback. It is busy the first time at RA 2, and has only a web page for RA 3."""
    queries = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            query = dict(parse_qsl(urlsplit(self.path).query))
            self.send_response(429 if query["ra"] == "2.0" and query not in queries else 200)
            self.end_headers()
            queries.append(query)
            self.wfile.write(b"<html>no data</html>" if query["ra"] == "3.0" else cube_bytes(query["bands"]))

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as httpd:
        threading.Thread(target=httpd.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{httpd.server_port}/fits-cutout", queries
        httpd.shutdown()


def test_downloads_retry_resume_and_feed_the_notebooks_samples(service, tmp_path, capsys):
    url, queries = service
    table, folder = tmp_path / "positions.csv", tmp_path / "mine"
    table.write_text("ra,dec,kind\n1,-30,quad\n2,-30,contaminant\n3,-30,quad\n4,-30,galaxy\n5,-30,galaxy\n")
    assert download_cutouts(table, folder, service=url, pause=0) == [
        "3.000000-30.000000.fits: the answer is not a whole FITS file; the position may lie outside the survey"
    ]
    assert len(queries) == 6 and (queries[0]["bands"], queries[0]["pixscale"]) == ("griz", "0.263")
    assert main(["cutouts", str(table), "-o", str(folder), "--service", url]) == 1
    assert len(queries) == 7 and "3.000000-30.000000.fits" in capsys.readouterr().err

    assert list(real_objects(str(folder)).meta["is_quad"]) == [True, False]
    painted_on = set(QuadSamples.open(QUICK.quads, 0, str(folder)).cutouts("first half").meta["galaxy"]) - {""}
    assert len(painted_on) == 1 and painted_on < {"4.000000-30.000000", "5.000000-30.000000"}


@pytest.mark.parametrize(
    "text",
    [
        "ra,dec,kind\n10.5,-3.25,quad\n",
        "\ufeffMy candidates;;\r\n;;\r\nKind;RA;Dec\r\nQuad;10,5;-3,25\r\n;;\r\n",
        'RA\tDEC\tkind\tnote\n10.5\t-3.25\tquad\t"a, b"\n',
        "RAJ2000,DEJ2000,kind\n00:42:00.0,-03:15:00,quad\n",
        "ra,dec,kind\nhours,deg,\n0.7,-3.25,quad\n",
    ],
)
def test_position_tables_read_as_people_save_them(tmp_path, text):
    (tmp_path / "t.csv").write_bytes(text.encode())
    places, kinds = read_positions(tmp_path / "t.csv")
    assert places.tolist() == [pytest.approx([10.5, -3.25])] and kinds == ["quad"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("ra,dec\n1,2\n", "no column named kind"),
        ("ra,dec,kind\n1,,quad\n", "row 1"),
        ("ra,dec,kind\n1,2,\n", "kind is empty"),
        ("ra,dec,kind\n1,2,../x\n", "kind is"),
    ],
)
def test_a_bad_position_table_is_named_with_the_cause(tmp_path, text, cause):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(BadFile, match=f"t.csv: .*{cause}"):
        read_positions(tmp_path / "t.csv")
