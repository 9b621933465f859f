"""`lenslib.search` on images in every layout: the same object gets the same score, and no other object's."""

import base64
import gzip
import io
import re
import shutil

import h5py
import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from astropy.wcs import WCS
from image_files import by_id, clear_lenses_and_others, sky_header, write_image
from PIL import Image

import lenslib
from lenslib.cli import main
from lenslib.errors import LenslibError
from lenslib.finders.cascade import cutout_scores
from lenslib.finders.stored import load_finder
from lenslib.io.image_files import Pixels
from lenslib.searching import image_plans
from lenslib.stamps import colour_pictures

CUTOUTS = clear_lenses_and_others()
PLANES = np.ascontiguousarray(np.moveaxis(CUTOUTS.images, -1, 1))
SCORES = cutout_scores(load_finder("arcs"), CUTOUTS, 0.2)[:, 0]
STATED = {"bands": "u,g,r,i", "pixel_scale": 0.2}


def search(*arguments, **options):
    return lenslib.search("arcs", *arguments, verbose=False, **options)


def cubes(folder):
    for row, planes in enumerate(PLANES):
        write_image(folder / f"o{row}.fits", planes[::-1], ra=10 + row, BANDS="irgu")


def gzipped(folder):
    cubes(folder)
    for file in list(folder.iterdir()):
        file.with_suffix(".FITS.gz").write_bytes(gzip.compress(file.read_bytes(), 1))
        file.unlink()


def band_files(folder):
    for row, planes in enumerate(PLANES):
        for band, plane, zero_point in zip("UGRI", planes, (30.0, 22.5, 0.0, 27.0), strict=True):
            write_image(
                folder / f"o{row}_{band}.fits", plane * 10 ** (0.4 * (zero_point - 30)), ra=10 + row, MAGZERO=zero_point
            )
            write_image(folder / f"o{row}_{band}_weight.fits", plane * 0 + 1)


def band_folders(folder):
    for row, planes in enumerate(PLANES):
        for band, plane in zip("ugri", planes, strict=True):
            write_image(folder / band / f"o{row}.fits", plane, ra=10 + row)


def compressed_extensions(folder):
    for row, planes in enumerate(PLANES):
        hdus = [
            fits.CompImageHDU(
                plane, sky_header(ra=10 + row, FILTER=f"HSC-{band}"), compression_type="GZIP_1", quantize_level=0
            )
            for band, plane in zip("UGRI", planes, strict=True)
        ]
        fits.HDUList([fits.PrimaryHDU(), *hdus, fits.ImageHDU(planes[0], name="VARIANCE")]).writeto(
            folder / f"o{row}.fits.fz"
        )


@pytest.mark.parametrize("write", [cubes, gzipped, band_files, band_folders, compressed_extensions])
def test_each_layout_of_single_objects(tmp_path, write):
    (folder := tmp_path / "in").mkdir()
    write(folder)
    table = search(folder)
    assert by_id(table) == pytest.approx({f"o{row}": score for row, score in enumerate(SCORES)}, abs=1e-3)
    assert by_id(table, "ra") == pytest.approx({f"o{row}": 10 + row for row in range(len(SCORES))})
    assert sorted(table["score"], reverse=True) == table["score"].tolist() and set(table["id"][:4]) == {
        "o0",
        "o1",
        "o2",
        "o3",
    }


def hdf5(path, images):
    with h5py.File(path, "w") as store:
        store.create_dataset("data/cutouts", data=images, compression="lzf")
        store["labels"], store["ra"], store["dec"] = np.zeros((3, len(images)))


STACKS = {
    "s.fits": lambda path: fits.writeto(path, PLANES),
    "s.fits.gz": lambda path: fits.writeto(path, CUTOUTS.images),
    "s.npy": lambda path: np.save(path, PLANES.astype(">f8")),
    "s.npz": lambda path: np.savez(path, images=CUTOUTS.images, labels=np.arange(8), names=np.array([{}])),
    "s.NPZ": lambda path: np.savez_compressed(path.open("wb"), **dict(zip("ugri", PLANES.swapaxes(0, 1), strict=True))),
    "s.h5": lambda path: hdf5(path, CUTOUTS.images),
}


@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.parametrize("in_pieces", [False, True])
@pytest.mark.parametrize("name", STACKS)
def test_each_layout_of_stack(tmp_path, monkeypatch, name, in_pieces):
    if in_pieces:
        monkeypatch.setattr(image_plans, "SMALL_FILE", 1000)
        monkeypatch.setattr(image_plans, "OBJECTS_AT_ONCE", 3)
    STACKS[name](tmp_path / name)
    assert by_id(search(tmp_path / name, **STATED)) == pytest.approx(
        {f"s:{row}": each for row, each in enumerate(SCORES)}, abs=1e-3
    )


def test_nothing_is_guessed(tmp_path):
    np.save(tmp_path / "s.npy", PLANES)
    for options, named in (
        ({"pixel_scale": 0.2}, "--bands"),
        ({"bands": "ugri"}, "--pixel-scale"),
        (STATED | {"bands": "gri"}, "3 bands"),
    ):
        with pytest.raises(LenslibError, match=f"s.npy: .*{named}"):
            search(tmp_path / "s.npy", **options)
    for options in ({"bands": "g,g"}, {"bands": "F814W"}, {"pixel_scale": 5.6e-5}, {"pixel_scale": np.nan}):
        with pytest.raises(LenslibError, match=r"^--"):
            search(tmp_path / "s.npy", **options)


def test_files_named_like_bands_of_different_objects_stay_apart(tmp_path):
    write_image(tmp_path / "in/lens_g.fits", PLANES[0, 2], FILTER="r")
    write_image(tmp_path / "in/lens_i.fits", PLANES[5, 2], FILTER="r")
    write_image(tmp_path / "in/far_g.fits", PLANES[0, 1], ra=10)
    write_image(tmp_path / "in/far_r.fits", PLANES[5, 2], ra=11)
    write_image(tmp_path / "in/sigma250.fits", PLANES[5, 2], FILTER="r")  # and this is no map of errors
    scores = by_id(search(tmp_path / "in"))
    assert (
        set(scores) == {"lens_g", "lens_i", "far_g", "far_r", "sigma250"}
        and scores["lens_i"] == scores["far_r"] != scores["lens_g"]
    )


def test_a_missing_or_unwanted_band_and_odd_shapes(tmp_path):
    write_image(tmp_path / "in/empty-u.x.fits", PLANES[0] * np.array([0, 1, 1, 1], "f4")[:, None, None], BANDS="ugri")
    write_image(tmp_path / "in/three.fits", PLANES[0, 1:], BANDS="gri")
    write_image(tmp_path / "in/oblong.fits", PLANES[0, :, 11:-10, 1:], BANDS="ugri")
    write_image(tmp_path / "in/tiny.fits", PLANES[0, :, 35:-35, 35:-35], BANDS="ugri")
    write_image(tmp_path / "in/blank.fits", PLANES[0] * np.nan, BANDS="ugri")
    write_image(tmp_path / "in/space.fits", PLANES[0], BANDS="ugri", scale=0.08)
    table = search(tmp_path / "in")
    scores = by_id(table)
    assert (
        scores["empty-u.x"] == pytest.approx(scores["three"], abs=1e-4)
        and scores["oblong"] > 0.5
        and scores["blank"] is None
    )
    assert by_id(search(tmp_path / "in", bands="gri"))["empty-u.x"] == pytest.approx(scores["three"], abs=1e-4)
    assert by_id(table, "note")["empty-u.x"] == "a band has no data" and by_id(table, "status")["blank"] == "no data"
    unfamiliar = by_id(table, "unfamiliar")
    assert unfamiliar["tiny"] == "small cutout" and "pixel scale" in unfamiliar["space"] and not unfamiliar["three"]


def test_pictures_in_any_mode(tmp_path):
    for row, rgb in enumerate(colour_pictures(CUTOUTS.images, "ugri", 60)):
        picture = Image.fromarray(rgb[::-1])
        picture.save(tmp_path / f"{row}.jpg", quality=92)
        picture.convert("RGBA").save(tmp_path / f"{row}-alpha.PNG")
        picture.convert("L").save(tmp_path / f"{row}-grey.png")
    scores = by_id(search([tmp_path / "*.jpg", tmp_path / "*.PNG", tmp_path / "*.png"], pixel_scale=0.2))
    for ending in ("", "-alpha", "-grey"):
        assert np.mean([scores[f"{row}{ending}"] - scores[f"{row + 4}{ending}"] for row in range(4)]) > 0.4


@pytest.mark.parametrize("compressed", [False, True])
def test_tiles_with_a_catalogue(tmp_path, compressed):
    """A turned, distorted tile across RA 0, and an overlapping one that holds an object at its edge."""
    mosaic = PLANES.reshape(2, 4, 4, 101, 101).transpose(2, 0, 3, 1, 4).reshape(4, 202, 404)
    header = sky_header(0.001, -30, shape=(202, 404), angle=0.6, A_ORDER=2, B_ORDER=2, A_2_0=1e-4)
    header.update(CTYPE1="RA---TAN-SIP", CTYPE2="DEC--TAN-SIP")
    shifted = header.copy()
    (folder := tmp_path / "tiles").mkdir()
    for band, plane in zip("ugri", mosaic, strict=True):
        packed = fits.CompImageHDU(plane, header, compression_type="GZIP_1", quantize_level=0)
        fits.HDUList([fits.PrimaryHDU(), packed if compressed else fits.ImageHDU(plane, header)]).writeto(
            folder / f"b_{band}.fits"
        )
        fits.writeto(folder / f"a_{band}.fits", plane[:60, :60], shifted)
    places = [(50 + 101 * (row % 4), 50 + 101 * (row // 4)) for row in range(8)]
    places += [(2, 100), (401, 100), (200, 1), (200, 200), (-40, 100)]
    ra, dec = WCS(header).all_pix2world(places, 0).T
    ids = [str(2**62 + row) for row in range(len(ra) + 2)]
    Table({"OBJID": ids, "RAJ2000": [*ra, 180, np.nan], "DEJ2000": [*dec, 30, 0]})[::-1].write(tmp_path / "objects.csv")

    table = search(folder, catalog=tmp_path / "objects.csv")
    scores, status = by_id(table), by_id(table, "status")
    assert len(table) == len(ids) and [scores[name] for name in ids[:8]] == pytest.approx(SCORES, abs=1e-3)
    assert [status[name] for name in ids[8:]] == [*4 * ["ok"], "on no tile", "on no tile", "error: no valid position"]
    assert all("off the edge" in by_id(table, "note")[name] for name in ids[8:12])

    (folder / "b_r.fits").write_bytes((folder / "b_r.fits").read_bytes()[:20_000])
    status = by_id(search(folder, catalog=tmp_path / "objects.csv"), "status")
    assert status[ids[0]] == "ok" and "truncated" in status[ids[5]] and "truncated" in status["b"]


def test_a_catalogue_names_the_rows_of_one_stack(tmp_path):
    np.save(tmp_path / "s.npy", PLANES)
    objects = Table({"name": list("abcdefgh"), "ra": [177.13808, *7 * [31.234]], "dec": [19.50089, *range(7)]})
    objects.write(tmp_path / "objects.vot", format="votable")
    table = search(tmp_path / "s.npy", catalog=tmp_path / "objects.vot", **STATED)
    assert by_id(table) == pytest.approx(dict(zip("abcdefgh", SCORES, strict=True)), abs=1e-3)
    assert [name for name, known in by_id(table, "known").items() if known] == ["a"]  # the Cosmic Horseshoe
    objects[:7].write(tmp_path / "short.ecsv")
    with pytest.raises(LenslibError, match="8 cutouts and the catalogue 7 rows"):
        search(tmp_path / "s.npy", catalog=tmp_path / "short.ecsv", **STATED)


def test_bad_files_cost_only_their_own_rows(tmp_path):
    (folder := tmp_path / "in").mkdir()
    cubes(folder)
    whole = (folder / "o0.fits").read_bytes()
    (folder / "cut.fits").write_bytes(whole[:30_000])
    (folder / "huge.fits").write_bytes(
        whole.replace(b"NAXIS1  =                  101", b"NAXIS1  =         999999999999")
    )
    for name in ("text.fits", "text.png", "text.npy", "text.h5", "text.npz"):
        (folder / name.replace("text", name[5:])).write_text("not pixels")
    np.save(folder / "pickle.npy", np.array([{}]))
    with h5py.File(folder / "absurd.h5", "w") as store:
        store.create_dataset("images", (10**12, 4, 101, 101), "f4", chunks=(1, 4, 101, 101))
    Image.new("1", (5000, 5000)).save(folder / "poster.png")
    (folder / "gone.fits").symlink_to(folder / "nowhere")
    status = by_id(search(folder), "status")
    assert [name for name, text in status.items() if not text.startswith("error")] == list(by_id(search(folder / "o*")))
    causes = {
        "cut": "truncated",
        "huge": "absurd size",
        "fits": "not a FITS",
        "absurd": "limit",
        "poster": "limit",
        "pickle": "Python objects",
    }
    assert len(status) == 19 and all(cause in status[name] for name, cause in causes.items())
    assert main(["search", "arcs", str(folder / "cut.fits"), "-o", str(tmp_path / "none.csv")]) == 1
    assert not list(tmp_path.glob("*none.csv*"))


@pytest.mark.parametrize("ending", [".ecsv", ".fits", ".csv"])
def test_the_command_writes_what_python_returns_and_overwrites_nothing_else(tmp_path, ending, capsys):
    (folder := tmp_path / "é in").mkdir()
    cubes(folder)
    shutil.copy(folder / "o0.fits", folder / '=1+1,"x".fits')
    (folder / "bad.fits").touch()
    output = folder / f"out{ending}"
    for _ in range(2):
        assert main(["search", "arcs", str(folder), "-o", str(output)]) == 0
    written, returned = Table.read(output), search(folder / "[!o]*s") and search(folder, output)
    assert "9 of 10 objects scored" in capsys.readouterr().err and written.colnames == returned.colnames
    assert np.ma.allclose(written["score"], returned["score"]) and written["score"].mask.tolist() == 9 * [False] + [
        True
    ]
    assert ("'" * (ending == ".csv") + '=1+1,"x"') in written["id"].tolist()
    assert ending == ".csv" or {key.lower(): value for key, value in written.meta.items()} == returned.meta
    written["grade"] = 1
    written.write(output, overwrite=True)
    for kept in (output, folder / "o1.fits"):
        before = kept.read_bytes()
        assert main(["search", "arcs", str(folder), "-o", str(kept)]) == 1 and kept.read_bytes() == before


@pytest.mark.parametrize("layout", ["fits", "turned fits", "png"])
def test_the_report_shows_north_up_and_keeps_names_as_text(tmp_path, layout, rng):
    sky = rng.normal(size=(3, 101, 101)).astype("f4")
    sky[:, 75:80, 15:20] += 200  # north-east
    file = tmp_path / f"<b>x&.{layout.split()[-1]}"
    if layout == "png":
        Image.fromarray(np.moveaxis(sky + 20, 0, -1)[::-1].astype("u1")).save(file)
    else:
        turn = layout != "fits"
        write_image(file, np.rot90(sky, turn, (1, 2)).copy(), BANDS="gri", angle=turn * np.pi / 2)
        x, y = np.argwhere(fits.getdata(file)[0] > 100).mean(axis=0)[::-1]
        assert (np.array(WCS(fits.getheader(file), naxis=2).all_pix2world(x, y, 0)) > (150, 2)).all()
    search(file, report=tmp_path / "r.html", pixel_scale=0.2)
    page = (tmp_path / "r.html").read_text()
    stamp = np.asarray(Image.open(io.BytesIO(base64.b64decode(re.search(r'base64,([^"]+)', page)[1]))))[:, :63].sum(
        axis=-1
    )
    row, column = np.unravel_index(stamp.argmax(), stamp.shape)
    assert row < 20 and column < 15 and "<b>x" not in page and "&lt;b&gt;x&amp;" in page
    assert ("legacysurvey.org/viewer?ra=150.000000&amp;dec=2.000000" in page) == (layout != "png")
    with pytest.raises(LenslibError, match="not a report"):
        search(file, report=shutil.copy(file, tmp_path / "mine.html"))


SAMPLE_FOLDERS = {
    "bologna_ground": (12, {}),
    "cfhtls_field": (1, {}),
    "decals_galaxy_zoo": (5, {}),
    "decam_fields": (2, {}),
    "des_galaxies": (46, {"pixel_scale": 0.263}),
    "des_lens_0330": (1, {}),
    "des_lrgs": (10, {"bands": "g,r,i"}),
    "hsc_quasars": (27, {}),
    "kids_dr4_r_candidates": (107, {"bands": "r"}),
    "kids_gri_example": (1, {}),
    "legacy_quasar_groups": (971, {"pixel_scale": 0.262}),
    "lensed_quasar_fits": (5, {}),
}


@pytest.mark.parametrize("name", SAMPLE_FOLDERS)
def test_the_surveys_own_folders_go_through_as_they_are(samples, name):
    count, options = SAMPLE_FOLDERS[name]
    assert lenslib.search("quads", samples / name, verbose=False, **options)["status"].tolist() == count * ["ok"]


@pytest.mark.parametrize(("projection", "unit"), [("TAN", "deg"), ("TAN", "arcmin"), ("CAR", "deg"), ("SIN", "deg")])
@pytest.mark.parametrize("dec", [-40.0, 25.0, 90.0])
def test_a_wcs_is_astropys_own_wherever_it_points(tmp_path, projection, unit, dec):
    per_degree = 60 if unit == "arcmin" else 1
    cards = {"CTYPE1": f"RA---{projection}", "CTYPE2": f"DEC--{projection}", "CUNIT1": unit, "CUNIT2": unit}
    cards |= {"CRVAL1": 30.0 * per_degree, "CRVAL2": dec * per_degree, "CRPIX1": 9.0, "CRPIX2": 5.0}
    cards |= {"CDELT1": -1e-4 * per_degree, "CDELT2": 1e-4 * per_degree}
    ours, theirs = Pixels(tmp_path, None, (50, 50), cards=cards).wcs(), WCS(cards, fix=False)
    assert np.allclose(ours.all_pix2world(40, 30, 0), theirs.all_pix2world(40, 30, 0), rtol=0, atol=1e-9)
