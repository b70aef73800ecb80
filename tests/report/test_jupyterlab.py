"""A notebook in a real JupyterLab, in a real browser."""

import os
import secrets
import subprocess
import sys

import nbformat
import psutil
import pytest

from gpukit.launch.placeholders import free_ports
from gpukit.shipped import NOTEBOOKS
from tests.helpers import eventually


@pytest.fixture
def lab(node, tmp_path):
    """The address of a notebook in the folder `notebooks`."""
    for name in ("notebooks", "parameters"):
        (tmp_path / name).mkdir()
    (port,), token = free_ports(1), secrets.token_hex(16)
    command = [sys.executable, "-m", "jupyterlab", "notebooks", "--no-browser", "--allow-root"]
    command += ["--ip=127.0.0.1", f"--port={port}", f"--IdentityProvider.token={token}"]
    command += ["--expose-app-in-browser", "--LabApp.news_url=None"]
    own = {"JUPYTER_PREFER_ENV_PATH": "1", "JUPYTER_CONFIG_DIR": str(tmp_path / "config")}
    with psutil.Popen(command, env=os.environ | own, stderr=subprocess.DEVNULL) as server:
        try:
            eventually(lambda: any(c.status == "LISTEN" for c in server.net_connections()))
            yield lambda name: f"http://127.0.0.1:{port}/lab/tree/{name}?token={token}"
        finally:
            server.terminate()


def test_the_node_check_runs_and_draws_its_charts(node, lab, browser, tmp_path):
    node.nvidia({})
    notebook = nbformat.read(NOTEBOOKS / "node_check.ipynb", as_version=4)
    notebook.cells[1].source += f"\npython = {node.python!r}"
    nbformat.write(notebook, tmp_path / "notebooks/check.ipynb")
    page = browser.new_page(viewport={"width": 1200, "height": 7000})
    page.set_default_timeout(180_000)
    page.goto(lab("check.ipynb"))
    kernel = "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel"
    page.wait_for_function(f"{kernel}?.status == 'idle'")
    page.evaluate("void jupyterapp.commands.execute('notebook:run-all-cells')")
    page.wait_for_selector(".jp-OutputArea-output:has-text('Report:')")
    assert "healthy" in page.inner_text(".banner.pass")
    page.wait_for_function("document.querySelectorAll('.vega-embed .marks').length == 4")
    assert len(list(tmp_path.glob("outputs/*/report.html"))) == 1
