"""The notebooks and the explorer in a real JupyterLab, as `gpukit lab` starts it, in a browser."""

import os
import secrets
import shutil
import subprocess
import sys
import uuid

import nbformat
import psutil
import pytest
from playwright.sync_api import expect

import gpukit as library
from gpukit.launch.placeholders import free_ports
from gpukit.notebook import project
from gpukit.params.document import Document
from tests.helpers import EXAMPLES, eventually, running

pytestmark = pytest.mark.slow

NOTEBOOK = "jupyterapp.shell.currentWidget.content"
PATIENCE_MS = 180_000
expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture
def open_lab(node, browser, tmp_path):
    """Open a notebook of a new project and run all its cells, or only open the first page."""
    list(project.init(tmp_path))
    node.write("jupyter/kernels/python3/kernel.json", '{"argv": ["false"], "display_name": "x"}')
    (port,), token = free_ports(1), secrets.token_hex(16)
    command = [sys.executable, "-m", "gpukit", "lab", "--", "--no-browser", "--allow-root"]
    command += ["--ip=127.0.0.1", f"--port={port}", f"--IdentityProvider.token={token}"]
    command += ["--expose-app-in-browser", "--LabApp.news_url=None"]
    own = {"JUPYTER_CONFIG_DIR": str(tmp_path / "config"), "JUPYTER_PATH": f"{node.root}/jupyter"}

    def open_page(name=None):
        page = browser.new_page(viewport={"width": 1200, "height": 7000})
        page.set_default_timeout(PATIENCE_MS)
        path = f"lab/tree/notebooks/{name}" if name else ""
        page.goto(f"http://127.0.0.1:{port}/{path}?token={token}")
        if name:
            kernel = "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel"
            page.wait_for_function(f"{kernel}?.status == 'idle'")
            do(page, "notebook:run-all-cells")
        return page

    with psutil.Popen(command, env=os.environ | own, stderr=subprocess.DEVNULL) as server:
        try:
            eventually(lambda: any(c.status == "LISTEN" for c in server.net_connections()))
            yield open_page
        finally:
            processes = [server, *server.children(recursive=True)]
            server.terminate()
            for stuck in psutil.wait_procs(processes, timeout=30)[1]:
                stuck.kill()  # or leaving the block would wait for it for ever


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def do(page, command):
    page.evaluate("async command => void await jupyterapp.commands.execute(command)", command)


def enter(page, field, text):
    box = page.locator(f".gk-field-{field} :is(input, textarea)")
    box.fill(text)
    box.blur()


def test_a_notebook_draws_its_charts_and_its_saved_edits_reach_the_report(node, open_lab, tmp_path):
    node.nvidia({})
    notebook = nbformat.read(tmp_path / "notebooks/node_check.ipynb", as_version=4)
    notebook.cells[1].source += f"\npython = {node.python!r}\nrun_folder = 'run'"
    notebook.cells.insert(-1, nbformat.v4.new_code_cell("print('For rack 7')"))
    nbformat.write(notebook, tmp_path / "notebooks/check.ipynb")
    page, report = open_lab("check.ipynb"), tmp_path / "run/report.html"
    last_cell = page.locator(".jp-Cell").last
    expect(last_cell).to_contain_text("as that was last saved")
    assert "healthy" in page.inner_text(".banner.pass") and "For rack 7" in report.read_text()
    page.wait_for_function("document.querySelectorAll('.vega-embed .marks').length == 5")

    def run_from_the_edit():
        page.evaluate(f"{NOTEBOOK}.activeCellIndex = {len(notebook.cells) - 2}")
        do(page, "notebook:run-all-below")

    edited = f"{NOTEBOOK}.model.cells.get({len(notebook.cells) - 2}).sharedModel"
    page.evaluate(f"{edited}.setSource(`print('For rack 8')`)")
    run_from_the_edit()
    expect(last_cell).to_contain_text("leaves out your unsaved edits")
    assert "For rack 7" in report.read_text()
    do(page, "docmanager:save")
    run_from_the_edit()
    expect(last_cell).to_contain_text("as that was last saved")
    assert "For rack 8" in report.read_text()


def test_fill_a_form_run_reload_stop_resume_and_browse(node, gpukit, open_lab, tmp_path):
    node.nvidia(*[{}] * 8)
    shutil.copytree(EXAMPLES, tmp_path / "outputs/examples")
    assert gpukit("report", "outputs/examples/scan-h100").returncode == 0
    mark, page = uuid.uuid4().hex, open_lab()

    page.select_option(".gk-notebook select", "scan")
    enter(page, "repeats", "many")
    expect(page.locator(".gk-field-repeats .trouble")).to_contain_text("valid integer")
    press(page, "Run")
    expect(page.locator(".gk-says").first).to_contain_text("Fix the fields")
    script = 'echo "<b>{n}00 img/s"; test {repeat} = 0 -o -e go || sleep 600; true'
    enter(page, "command", f"[sh, -c, '{script}', {mark}]")
    enter(page, "axes", "m: 1, 2")
    enter(page, "layout-cpus_per_job", "")
    enter(page, "metrics", page.inner_text(".gk-field-metrics .example"))
    enter(page, "repeats", "2")
    expect(page.locator(".gk-field-command .trouble")).to_contain_text("unknown placeholder {n}")
    enter(page, "axes", "n: 1, 2")
    expect(page.locator(".gk-plan")).to_contain_text("2 points")
    page.select_option(".gk-cpus select", index=0)
    page.select_option(".gk-gpus select", index=7)
    press(page, "Add as a slot")
    page.fill(".gk-save-as input", "mine")
    press(page, "Save")
    expect(page.locator(".gk-says").first).to_contain_text("gpukit run mine")
    saved = Document.read(tmp_path / "parameters/mine.yml").values
    assert saved["slots"] == [f"cpus={min(os.sched_getaffinity(0))}:nv=7"] and saved["repeats"] == 2

    press(page, "Run")
    for _ in range(2):
        expect(page.locator(".gk-state")).to_contain_text("2 trials done, of about 4")
        page.reload()
    expect(page.locator(".gk-growing .marks")).to_be_visible()
    eventually(lambda: running(mark))
    press(page, "Stop")
    expect(page.locator(".gk-state")).to_contain_text("Stopping the jobs")
    expect(page.locator(".gk-state")).to_contain_text("Stopped.")
    assert not running(mark) and "Incomplete" in page.inner_text(".gk-outcome")

    (tmp_path / "go").touch()
    page.get_by_role("tab", name="Past runs").click()
    press(page, "Resume")
    expect(page.locator(".gk-state")).to_contain_text("Finished.")
    (folder,) = tmp_path.glob("outputs/*-mine")
    assert library.load(folder).results.value.sum() == 600
    with page.expect_popup() as opened:
        page.locator(".gk-outcome a").click()
    expect(opened.value.locator("svg.marks").first).to_be_visible()
    opened.value.close()

    page.get_by_role("tab", name="Past runs").click()
    page.get_by_role("tab", name="Logs").click()
    expect(page.locator(".gk-log")).to_contain_text("<b>")
    page.fill(".gk-filter input", "scan-h100")
    expect(page.locator(".gk-runs option")).to_have_count(1)
    expect(page.locator(".gk-log")).to_contain_text('"events"')
    page.get_by_role("tab", name="Report").click()
    expect(page.frame_locator("iframe").locator("svg.marks").first).to_be_visible()


def test_a_slower_scan_is_judged_against_the_older_one(node, measure, open_lab):
    node.nvidia(*[{}] * 8)
    scan = {"notebook": "scan", "metrics": {"rate": {"regex": "{number}"}}}
    old, _ = (measure(**scan, name=f"rate{n}", command=f"echo {n}") for n in (100, 90))
    node.nvidia()
    page = open_lab()
    page.get_by_role("tab", name="Past runs").click()
    page.fill(".gk-filter input", "rate90")
    expect(page.locator(".gk-runs option")).to_have_count(1)
    page.get_by_role("tab", name="Compare").click()
    page.select_option(".gk-other select", index=1)
    expect(page.locator(".gk-pair")).to_contain_text(f"Baseline: {old.path.name}, the older run")
    press(page, "Judge with intervals")
    expect(page.locator(".gk-outcome .banner.fail")).to_contain_text("10.0% slower")

    page.get_by_role("tab", name="Past runs").click()
    report = page.frame_locator("iframe").locator("main")
    expect(report).to_contain_text("echo 90")
    assert old.machine.describe_gpus() in report.inner_text()
    assert "no GPU" not in report.inner_text()
