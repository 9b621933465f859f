"""A long search: interrupted, short of disk or file handles, on Dask, and fed from local stand-ins for the archives."""

import io
import json
import os
import resource
import shutil
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlparse

import numpy as np
import psutil
import pytest
from astropy.io import fits
from astropy.table import Table
from desi_files import FIRST_ID
from image_files import by_id, sky_header, write_image

import lenslib
from lenslib.errors import LenslibError
from lenslib.finders.stored import SHIPPED
from lenslib.pipeline.example_files import example_cutouts
from lenslib.searching import spill, tasks
from lenslib.simulate.mock_lenses import inject_lines

BIN = Path(sys.executable).parent
STATED = {"bands": "griz", "pixel_scale": 0.263, "verbose": False}


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    """12,000 cutouts, all different, and their table."""
    rng, file = np.random.default_rng(0), tmp_path_factory.mktemp("stack") / "s.npy"
    images = np.resize(next(example_cutouts("quads", 100, 0.05, rng)).images, (12_000, 25, 25, 4))
    np.save(file, images + rng.standard_normal(images.shape, np.float32))
    return file, lenslib.search("quads", file, **STATED)


def command(file, output, *more):
    return [BIN / "lenslib", "search", "quads", file, "-o", output, "--bands", "griz", "--pixel-scale", "0.263", *more]


def limited(limit, value):
    return lambda: resource.setrlimit(limit, (value, value))


def wait_for_chunks(output, process, count=2):
    while len(list(output.parent.glob(f".{output.name}.chunks/[!.]*.npy"))) < count:
        assert process.poll() is None
        time.sleep(0.002)


def assert_same(output, table):
    written = Table.read(output)
    assert written["id"].tolist() == table["id"].tolist() and np.array_equal(written["score"], table["score"])


@pytest.fixture
def scored(monkeypatch):
    """The tasks that this process computes."""
    computed, score_task = [], tasks.score_task
    monkeypatch.setattr(tasks, "score_task", lambda task, **rest: computed.append(task) or score_task(task, **rest))
    return computed


def test_after_a_kill_the_search_carries_on_to_the_same_table(tmp_path, stack, scored):
    (file, table), output = stack, tmp_path / "out.ecsv"
    with subprocess.Popen(command(file, output)) as process:
        wait_for_chunks(output, process)
        process.kill()
    chunks = sorted(tmp_path.glob(".out.ecsv.chunks/[!.]*.npy"))
    chunks[0].write_bytes(b"")  # as after a power cut
    assert not output.exists()
    lenslib.search("quads", file, output, **STATED)
    assert len(scored) == 24 - len(chunks) + 1 and not list(tmp_path.glob(".out*"))
    assert_same(output, table)


def test_a_full_disk_keeps_the_earlier_result_and_no_other_search_reuses_the_chunks(tmp_path, stack, scored):
    (original, table), output = stack, tmp_path / "out.ecsv"
    file = shutil.copy(original, tmp_path)
    output.write_text("id file score status\n")
    done = subprocess.run(
        command(file, output), preexec_fn=limited(resource.RLIMIT_FSIZE, 900_000), capture_output=True, text=True
    )
    assert done.returncode == 1 and "carries on" in done.stderr and output.read_text() == "id file score status\n"
    chunks = tmp_path / ".out.ecsv.chunks"
    saved, model = shutil.copytree(chunks, tmp_path / "saved"), shutil.copytree(SHIPPED / "quads", tmp_path / "model")
    lenslib.search("quads", file, output, **STATED)
    assert not scored
    assert_same(output, table)

    card = json.loads((model / "card.json").read_text())
    (model / "card.json").write_text(json.dumps(card | {"offsets": [9, 9]}))
    for number, change in enumerate(({"pixel_scale": 0.25}, {"model": model}, {}), 1):
        if not change:  # other pixels of the same size and date
            before = os.stat(file)
            np.save(file, np.load(file)[::-1])
            os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
        shutil.copytree(saved, chunks)
        lenslib.search("quads", file, output, **STATED | change)
        assert len(scored) == 24 * number


def test_ten_thousand_small_files_need_few_handles(tmp_path, stack):
    first = write_image(
        tmp_path / "in/0.fits",
        np.moveaxis(np.load(stack[0], "r")[int(stack[1]["id"][-1][2:])], -1, 0),
        scale=0.263,
        BANDS="griz",
    )
    for number in range(1, 10_000):
        os.link(first, first.with_stem(str(number)))
    subprocess.run(
        command(first.parent, tmp_path / "o.csv"), preexec_fn=limited(resource.RLIMIT_NOFILE, 256), check=True
    )
    assert Table.read(tmp_path / "o.csv")["status"].tolist() == 10_000 * ["ok"]


# With no guard around its work, as most scripts are.
SCRIPT = """
import sys, lenslib
from lenslib.searching import tasks
tasks.FILES_A_PROCESS, tasks.loky.cpu_count = 10, lambda: 2
print("begun", flush=True)
lenslib.search("quads", sys.argv[1], sys.argv[2], bands="griz", pixel_scale=0.263, verbose=False)
"""


@pytest.mark.parametrize("victim", ["search", "worker"])
def test_small_files_on_several_processes_give_the_stacks_scores_after_a_kill(tmp_path, stack, victim):
    (folder := tmp_path / "in").mkdir()
    for row, image in enumerate(np.load(stack[0], "r")[:1900]):
        np.save(folder / f"s:{row}.npy", image)
    (folder / "s:7.npy").write_text("damaged")
    (tmp_path / "script.py").write_text(SCRIPT)
    line = [sys.executable, tmp_path / "script.py", folder, output := tmp_path / "out.ecsv"]
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True) as process:
        wait_for_chunks(output, process, 1)
        workers = [each for each in psutil.Process(process.pid).children() if "LokyProcess" in str(each.cmdline())]
        (process if victim == "search" else workers[0]).kill()
        said = process.communicate(timeout=60)[1]  # which waits for every process that holds the pipe
    assert len(workers) == 2 and not output.exists() and ("a worker was killed" in said) == (victim == "worker")
    assert subprocess.check_output(line, text=True) == "begun\n"
    scores, expected = by_id(Table.read(output)), by_id(stack[1]) | {"s:7": None}
    assert len(scores) == 1900 and scores == pytest.approx({name: expected[name] for name in scores}, abs=1e-5)


def test_dask_gives_the_local_table_though_a_worker_is_killed(tmp_path, stack):
    from distributed import Client

    (file, table), output, contact = stack, tmp_path / "out.ecsv", tmp_path / "scheduler.json"
    with ExitStack() as running:

        def start(*arguments):
            options = [
                "--host",
                "127.0.0.1",
                "--no-dashboard",
                "--dashboard-address",
                "127.0.0.1:0",
                "--scheduler-file",
                contact,
            ]
            process = running.enter_context(
                subprocess.Popen([BIN / "dask", *arguments, *options], stderr=subprocess.DEVNULL, cwd=tmp_path)
            )
            running.callback(process.kill)
            return process

        start("scheduler", "--port", "0")
        workers = [start("worker", "--nthreads", "1", "--no-nanny") for _ in range(2)]
        with Client(scheduler_file=str(contact)) as client:
            client.wait_for_workers(2, timeout=120)
            address = client.scheduler.address
        with subprocess.Popen(command(file, output, "--scheduler", address)) as process:
            wait_for_chunks(output, process, 1)
            workers[0].kill()
            assert not output.exists() and process.wait(180) == 0
    assert_same(output, table)


@contextmanager
def archive(answer):
    """A local server. `answer(path, query, body)` gives a status and bytes."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            url, body = urlparse(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, content = answer(url.path, {name: each[0] for name, each in parse_qs(url.query).items()}, body)
            self.send_response(status)
            self.end_headers()
            self.wfile.write(content)

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_positions_alone_are_downloaded_once_with_retries(tmp_path, monkeypatch, stack):
    monkeypatch.setenv("LENSLIB_CACHE", str(tmp_path / "cache"))
    images, asked = np.load(stack[0], "r"), []

    def answer(_, query, __):
        asked.append(row := round(float(query["ra"])))
        if row == 3 or len(asked) == 1:
            return (200, b"no overlap") if row == 3 else (429, b"")
        fits.writeto(
            stream := io.BytesIO(), np.moveaxis(images[row], -1, 0), sky_header(row, scale=0.263, BANDS="griz")
        )
        return 200, stream.getvalue()

    (tmp_path / "p.csv").write_text("name,ra,dec\na,1,2\nb,2,2\nc,3,2\nd,,\n")
    with archive(answer) as url:
        for _ in range(2):
            table = lenslib.search("quads", tmp_path / "p.csv", service=url, verbose=False)
    expected = by_id(stack[1])
    assert by_id(table) == pytest.approx({"a": expected["s:1"], "b": expected["s:2"], "c": None, "d": None}, abs=1e-4)
    assert asked == [1, 1, 2, 3, 3] and "outside the survey" in by_id(table, "status")["c"]


def test_targetids_come_from_sparcl_in_any_order(tmp_path, monkeypatch, quasars, rng):
    monkeypatch.setenv("LENSLIB_CACHE", str(tmp_path / "cache"))
    lenses, asked = inject_lines(quasars[quasars.meta["z"] < 1][:3], 80, rng, z_max=1.3), []

    def answer(path, query, body):
        asked.append(path)
        if path == "/api/find/":
            ids = [each for each in json.loads(body)["search"][0][1:] if 0 <= each - FIRST_ID < 3]
            records = [
                {"sparcl_id": f"{each - FIRST_ID} {best}", "specid": each, "specprimary": best}
                for each in ids
                for best in (True, False)
            ]
        else:
            assert query["format"] == "json" and all(name.endswith("True") for name in json.loads(body))
            records = [
                {"specid": FIRST_ID + row, "ra": row, "dec": 0, "redshift": lenses.meta["z"][row], "spectype": "QSO"}
                | {"flux": lenses.flux[row].tolist(), "ivar": lenses.ivar[row].tolist(), "mask": 7781 * [0]}
                for row in (1, 2, 0)
            ]
        return 200, json.dumps([{"status": {}}, *records]).encode()

    Table({"TARGETID": FIRST_ID + np.arange(4)}).write(tmp_path / "t.fits")
    with archive(answer) as url:
        for _ in range(2):
            table = lenslib.search("spectra", tmp_path / "t.fits", service=url, verbose=False)
    found = [by_id(table, "z_source")[str(FIRST_ID + row)] for row in range(3)]
    assert (
        found == pytest.approx(lenses.meta["source_z"], abs=1e-3)
        and table["status"][-1] == "not in SPARCL"
        and len(asked) == 2
    )
    with archive(lambda *_: (400, b"")) as url, pytest.raises(LenslibError, match="400"):
        lenslib.search("spectra", tmp_path / "t.fits", service=url, verbose=False)


@pytest.mark.parametrize("ending", ["ecsv", "fits"])
def test_a_table_sorted_on_disk_in_many_blocks_is_the_same(tmp_path, monkeypatch, capsys, stack, ending):
    monkeypatch.setattr(spill, "BLOCK_ROWS", 700)
    monkeypatch.setattr(spill, "HELD_BYTES", 1)
    file, table = stack
    again = lenslib.search("quads", file, tmp_path / f"o.{ending}", **STATED | {"verbose": True})
    assert_same(tmp_path / f"o.{ending}", table)
    assert again.to_pandas().equals(table.to_pandas()) and (np.diff(table["score"]) <= 0).all()
    assert f"12,000 of 12,000 objects scored; {np.sum(table['score'] >= 0.5):,} at" in capsys.readouterr().err
