import functools
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec

import pytest
from hypothesis import settings

import gpukit as library
from gpukit.machine.inventory import read_machine
from tests.standins.node import Node

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@functools.cache
def _has_gpu():
    return bool(read_machine().devices)


def pytest_addoption(parser):
    parser.addoption("--all-faults", action="store_true", help="every fault in every kind of run")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not _has_gpu():
        pytest.skip("needs a real GPU")
    if item.get_closest_marker("torch") and not find_spec("torch"):
        pytest.skip("needs PyTorch")
    if item.get_closest_marker("mercury") and not shutil.which("hg_perf_server"):
        pytest.skip("needs Mercury's benchmarks")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path.with_name(f"{tmp_path.name}-state")))


@pytest.fixture
def node(tmp_path, monkeypatch):
    """A machine without GPUs, until some are added. It hides the real machine's."""
    return Node(tmp_path / "node", monkeypatch)


@pytest.fixture
def measure():
    """Measure with real child processes, but without the notebook and its report."""
    return lambda **params: library.measure(params)


@pytest.fixture
def gpukit():
    """Run the command as a user does."""

    def run(*arguments, **options):
        command = [sys.executable, "-P", "-m", "gpukit", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, timeout=600, **options)

    return run


@pytest.fixture
def browser():
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium and not os.environ.get("CI"):
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def open_report(browser):
    """Open a report in Chromium. It must draw without an error, and ask for nothing else."""
    troubles = []

    def open_page(path):
        page = browser.new_page()
        page.on("pageerror", troubles.append)
        page.on("dialog", troubles.append)
        page.on("console", lambda line: line.type == "error" and troubles.append(line.text))
        page.on("request", lambda r: r.url != path.as_uri() and troubles.append(r.url))
        page.goto(path.as_uri())
        for chart in page.locator(".chart").all():
            chart.locator("svg.marks").wait_for()
        return page

    yield open_page
    assert troubles == []
