"""The grading widget in a real JupyterLab, and the search's report, in headless Chromium."""

import json
import os
import secrets
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import nbformat
import numpy as np
import psutil
import pytest
from playwright.sync_api import expect, sync_playwright

import lenslib
from lenslib import grading
from lenslib.pipeline.example_files import write_examples

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
KERNEL_IS_READY = """() => {
    const context = window.jupyterapp?.shell.currentWidget?.sessionContext, kernel = context?.session?.kernel;
    return context?.isReady && kernel?.connectionStatus === "connected" && kernel.status === "idle";
}"""
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on the PATH")
expect.set_options(timeout=90_000)


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        arguments = [*OFFLINE, "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=arguments)
        yield browser.new_page(viewport={"width": 1400, "height": 1300})
        browser.close()


@pytest.fixture
def lab(tmp_path):
    """A JupyterLab of its own on the test's folder: its address, token and process."""
    own = {f"JUPYTER_{name}_DIR": str(tmp_path / ".jupyter" / name) for name in ("CONFIG", "DATA", "RUNTIME")}
    options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", "--LabApp.expose_app_in_browser=True"]
    options += ["--LabApp.news_url=None", "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    options += ["--LabApp.extension_manager=readonly"]
    token, tools = secrets.token_hex(), Path(sys.executable).parent
    settings = os.environ | own | {"JUPYTER_TOKEN": token, "PATH": f"{tools}{os.pathsep}{os.environ['PATH']}"}
    with subprocess.Popen([tools / "jupyter-lab", *options], cwd=tmp_path, env=settings) as server:
        try:
            while not (
                files := [each for each in tmp_path.glob(".jupyter/RUNTIME/jpserver-*.json") if each.stat().st_size]
            ):
                assert server.poll() is None
                time.sleep(0.1)
            yield json.loads(files[0].read_text())["url"], token, psutil.Process(server.pid)
        finally:
            server.terminate()


def test_keys_in_jupyterlab_give_grades_that_outlive_the_kernel(tmp_path, page, lab):
    write_examples(tmp_path / "in", "arcs", 40, 0.3, np.random.default_rng(0))
    ids = lenslib.search("arcs", tmp_path / "in", tmp_path / "r.ecsv", verbose=False)["id"].tolist()
    cell = 'from lenslib import grading\nassert grading.is_attended()\ngrading.grade("r.ecsv", "g", grader="me")'
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell)])
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3", "language": "python"}
    nbformat.write(notebook, tmp_path / "n.ipynb")
    url, token, server = lab

    def open_and_run():
        page.goto(f"{url}lab/tree/n.ipynb?token={token}")
        page.wait_for_function(KERNEL_IS_READY, timeout=90_000)
        page.locator(".jp-Cell .cm-content").first.click()
        page.keyboard.press("Control+Enter")
        page.locator(".lenslib .idle").click(timeout=90_000)

    def press(key, graded):
        page.keyboard.press(key)
        expect(page.locator(".lenslib .graded")).to_have_text(str(graded))

    open_and_run()
    page.keyboard.press("c")
    page.keyboard.type("a 2nd arc\n")
    expect(page.locator(".lenslib [name=comment]")).to_have_attribute("value", "a 2nd arc")
    for key, graded in (("1", 1), ("3", 2), ("u", 1), ("2", 2)):
        press(key, graded)
    assert page.locator(".lenslib img").evaluate_all("all => all.map(each => each.naturalWidth)") == 6 * [101]
    assert page.locator(".jp-CodeCell").count() == page.locator(".jp-Cell").count() == 1  # JupyterLab took no key

    for kernel in server.children():
        kernel.send_signal(signal.SIGKILL)
    page.get_by_text("appears to have died").wait_for(timeout=90_000)
    open_and_run()
    expect(page.locator(".lenslib .id")).to_have_text(ids[2])
    page.keyboard.press("m")
    page.locator('.lenslib [data-value="4"]').click()
    expect(page.locator(".lenslib .spared")).to_have_count(1)
    press("Enter", 25)
    graded = grading.consensus(tmp_path / "g")
    assert graded["id"].tolist() == ids[:4] + ids[5:26] and "".join(graded["grade"]) == "12" + 23 * "0"
    assert graded["comments"][0] == "me: a 2nd arc"


@pytest.mark.parametrize("kind", ["quads", "spectra"])
def test_the_report_shows_its_pictures_and_loads_nothing_else(tmp_path, page, kind):
    write_examples(tmp_path / "in", kind, 4, 0.5, np.random.default_rng(0))
    table, asked = lenslib.search(kind, tmp_path / "in", report=tmp_path / "r.html", verbose=False), []
    page.on("request", lambda request: asked.append(request.url))
    page.goto((tmp_path / "r.html").as_uri())
    shown = page.locator("img").evaluate_all("all => all.filter(each => each.naturalWidth).map(each => each.alt)")
    assert shown == table["id"].tolist() and asked == [page.url]
