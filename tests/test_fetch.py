import functools
import hashlib
import http.server
import threading

import numpy as np
import pytest
from PIL import Image

from lenslib import paths
from lenslib.cli import main
from lenslib.io.samples import GROUPS, sample_files, sources
from lenslib.io.space_warps import read_stamps

CONTENTS = {"one/a.fits": b"first", "one/deep/b.fits": b"second", "two/c.dat": b"third"}


@pytest.fixture
def server(tmp_path, home):
    """Serves CONTENTS on loopback and lists them in SOURCES.tsv. Gives the served folder and the requests."""
    served, requests = tmp_path / "served", []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=served)) as httpd:
        lines = ["file\tsha256\turl"]
        for name, content in CONTENTS.items():
            (served / name).parent.mkdir(parents=True, exist_ok=True)
            (served / name).write_bytes(content)
            lines.append(f"{name}\t{hashlib.sha256(content).hexdigest()}\thttp://127.0.0.1:{httpd.server_port}/{name}")
        (home / "data/SOURCES.tsv").write_text("\n".join(lines) + "\n")
        threading.Thread(target=httpd.serve_forever, daemon=True).start()
        yield served, requests
        httpd.shutdown()


def fetched():
    files = [file for file in paths.samples().rglob("*") if file.is_file()]
    return {str(file.relative_to(paths.samples())): file.read_bytes() for file in files}


def test_fetch_downloads_what_is_named_once_with_progress(server, capsys):
    assert main(["fetch", "one"]) == 0
    assert "2/2" in capsys.readouterr().err
    assert len(sample_files("one")) == 2 and not sample_files("one", "two")
    assert main(["fetch"]) == 0
    assert fetched() == CONTENTS and len(server[1]) == 3


def test_fetch_replaces_a_damaged_file(server):
    main(["fetch"])
    (paths.samples() / "two/c.dat").write_bytes(b"thi")
    assert main(["fetch"]) == 0 and fetched() == CONTENTS


def test_bad_downloads_are_named_and_not_kept_and_the_rest_arrive(server, capsys):
    (server[0] / "one/a.fits").write_bytes(b"altered")
    (server[0] / "one/deep/b.fits").unlink()
    assert main(["fetch"]) == 1
    message = capsys.readouterr().err
    assert "one/a.fits: the download does not match its checksum" in message and "one/deep/b.fits: 404" in message
    assert list(fetched()) == ["two/c.dat"]


def test_an_unknown_name_lists_the_known_ones(server, capsys):
    assert main(["fetch", "three"]) == 1
    assert "one, two" in capsys.readouterr().err and not server[1]


def test_the_listed_checksums_are_those_of_the_samples(samples):
    for row in sources(list(GROUPS)):
        assert hashlib.sha256((samples / row["file"]).read_bytes()).hexdigest() == row["sha256"], row["file"]


def test_fetch_builds_the_space_warps_stamps_once(server, home):
    picture, name = np.zeros((485, 484, 3), np.uint8), "CFHTLSJ01_SpaceWarps_ASW01_grade2.3_30asec_gri.png"
    picture[:243, :, 0] = 200  # the north is red
    Image.fromarray(picture).save(server[0] / name)
    address = sources()[0]["url"].removesuffix("one/a.fits") + name
    line = f"{name}\t{hashlib.sha256((server[0] / name).read_bytes()).hexdigest()}\t{address}"
    (home / "data/spacewarps_originals.tsv").write_text(f"file\tsha256\turl\n{line}\n")
    (home / "data/SOURCES.tsv").write_text(f"file\tsha256\turl\nspacewarps_cfhtls/{line}\n")
    assert main(["fetch"]) == main(["fetch"]) == 0 and len(server[1]) == 2
    stamps = read_stamps()
    assert stamps.meta["is_lens"].tolist() == [True] and stamps.meta["object"][0] == "ASW01"
    assert stamps.images[0, [0, -1], 60, 0].tolist() == [0, 200]
