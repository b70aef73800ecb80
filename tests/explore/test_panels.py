"""The explorer's widgets, without a browser."""

import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from ipywidgets.widgets import widget as widget_module

import gpukit
from gpukit.explore import side_by_side
from gpukit.explore.compare_panel import ComparePanel
from gpukit.explore.page import explorer
from gpukit.explore.past import PastRunsPanel
from gpukit.explore.placement import PlacementChooser
from gpukit.explore.progress import ProgressPanel
from gpukit.machine.inventory import read_machine
from gpukit.notebook import project
from gpukit.notebook.request import read_request
from gpukit.studies import NAMES
from tests.helpers import EXAMPLES, eventually


@pytest.mark.slow
def test_a_run_is_held_to_the_chosen_cpus_and_gpus(node, tmp_path):
    node.nvidia({}, {})
    places, ended = PlacementChooser(machine := read_machine()), []
    cpus, gpus = places.widget.children
    cpus.index, gpus.index = [0], [1]
    ProgressPanel(tmp_path, lambda: None, ended.append).run(
        {"notebook": "scan", "name": "held", "command": "true", "repeats": 1}, places.prefix()
    )
    held = gpukit.load(eventually(lambda: ended)[0]).machine
    assert held.cpus.ids == list(cpus.value[0]) and held.devices == machine.devices[1:]


def test_a_refused_run_says_why_and_leaves_no_folder(node, tmp_path):
    live = ProgressPanel(tmp_path, lambda: None, print)
    live.run({"notebook": "scan", "name": "x", "command": "no-such-program"})
    eventually(lambda: "is not on PATH" in live.widget.children[1].value)
    assert not list((tmp_path / "outputs").iterdir())


def test_two_scans_are_set_side_by_side_and_can_be_judged(measure):
    scan = {"notebook": "scan", "metrics": {"rate": {"regex": r"(\d+)"}}}
    old, new = (measure(**scan, command=f"echo {rate}") for rate in (100, 80))
    assert "-20.0%" in side_by_side.side_by_side(old, new)
    assert (
        "20.0% slower" in measure(**side_by_side.comparison_of(old.path, new.path)).summary.headline
    )


def test_figures_below_zero_are_set_side_by_side(measure):
    scan = {"notebook": "scan", "metrics": {"score": {"regex": "score {number}"}}}
    old, new = (measure(**scan, command=f"echo score {value}") for value in (-10, -12))
    row = re.search(r"score.*?</tr>", side_by_side.side_by_side(old, new), re.DOTALL)[0]
    assert re.findall(r"<td[^>]*>(.*?)</td>", row) == ["-10.00", "-12.00", "-20.0%"]
    assert side_by_side.can_be_judged(old, new)


def test_the_older_run_is_the_baseline_whichever_is_open_until_they_are_swapped(measure):
    scan = {"notebook": "scan", "metrics": {"rate": {"regex": r"(\d+)"}}}
    old, new = (measure(**scan, command=f"echo {rate}") for rate in (100, 90))
    asked = []
    panel = ComparePanel(SimpleNamespace(run=asked.append))
    for opened, other in ((new, old), (old, new)):
        panel.open(opened, [("it", other.path)])
        panel._other.index = 1
        panel._judge.click()
        assert f"Baseline:</b> {old.path.name}, the older" in panel._tables.value
    panel._swap.click()
    panel._judge.click()
    assert f"Baseline:</b> {new.path.name}, the newer" in panel._tables.value
    list(project.init(Path()))
    own = Path("notebooks/compare.ipynb")
    edited = re.sub(r'"margin = [^#]+', '"margin = 0.2  ', own.read_text())
    assert edited != own.read_text()
    own.write_text(edited)
    judged = [gpukit.measure(read_request(values).params.model_dump()) for values in asked]
    assert [run.verdict for run in judged] == ["fail", "fail", "pass"]


@pytest.mark.parametrize("damage", [b"", b"\xff\xfe<\0", b"<html><body>Pass", b"\0\0</html>"])
def test_a_damaged_report_gets_a_message_and_the_verdict_of_the_records(tmp_path, damage):
    folder = shutil.copytree(EXAMPLES / "scan-h100", tmp_path / "outputs/run")
    (folder / "report.html").write_bytes(damage)
    past = PastRunsPanel(tmp_path, None)
    assert "report.html is damaged" in past._report.value and "Pass" in past._banner.value
    assert past._write.layout.display is None


def test_no_widget_is_left_behind(node, tmp_path):
    def alive():
        return len(widget_module._instances)

    tabs = explorer(tmp_path).children[1]
    before, notebook = alive(), tabs.children[0].children[0].children[0]
    for name in [*NAMES[1:], NAMES[0]]:
        notebook.value = name
    assert alive() == before
    explorer(tmp_path)
    assert alive() == before


def test_a_strangers_folder_is_listed_and_reads_no_other_file(tmp_path):
    folder = shutil.copytree(EXAMPLES / "scan-h100", tmp_path / "outputs/theirs")
    (tmp_path / "private").write_text("not for the page")
    for log in (folder / "logs").iterdir():
        log.unlink()
        log.symlink_to(tmp_path / "private")
    (tmp_path / "outputs/broken").mkdir()
    (tmp_path / "outputs/broken/run.json").write_text("{")
    past = PastRunsPanel(tmp_path, None)
    assert [each.verdict for each in past._listed] == ["pass", "unreadable"]
    assert "There is no logs/" in past._log.value and "not for the page" not in past._log.value
