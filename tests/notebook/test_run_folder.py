"""From the command to the files, through real papermill and a real browser."""

import csv
import json
import re
import shutil
from xml.etree import ElementTree

import pytest
import scrapbook

import gpukit as library
from gpukit.runs import Run
from gpukit.shipped import NOTEBOOKS, PARAMETERS
from gpukit.store import RunFolder
from tests.helpers import papermill

FILES = {"run.json", "trials.jsonl", "logs", "results.csv", "summary.json", "summary.md"}
FILES |= {"junit.xml", "notebook.ipynb", "report.html"}
HOSTILE = "=1+1 <img src=x onerror=alert(1)> </script> | *b* $x$ \x07"


@pytest.mark.slow
def test_a_machine_without_a_gpu_warns_and_gets_a_whole_folder(node, gpukit, open_report, tmp_path):
    result = gpukit("run", "node_check", "--set", "sustain=0.2")
    assert (result.returncode, result.stderr) == (0, "")
    (folder,) = (tmp_path / "outputs").iterdir()
    assert {file.name for file in folder.iterdir()} == FILES
    assert re.search(r"Training: gpt2_fp32 \S+ tokens/s, resnet50_fp32 \S+ images/s", result.stdout)
    assert result.stdout.endswith(f"Report: {folder / 'report.html'}\n")
    scraps = scrapbook.read_notebook(str(folder / "notebook.ipynb")).scraps
    assert scraps["summary"].data == json.loads((folder / "summary.json").read_text())
    with (folder / "results.csv").open() as file:
        assert [float(row["value"]) for row in csv.DictReader(file)] == list(
            scraps["results"].data.value
        )
    page = open_report(folder / "report.html")
    assert "This machine has no GPU" in page.inner_text(".banner.warn")
    assert "import altair" not in page.inner_text("main")


@pytest.mark.slow
def test_a_failed_run_has_its_report_and_text_stays_text(node, gpukit, open_report, tmp_path):
    node.nvidia({"name": HOSTILE}, {"speeds": {"triad": 900}})
    result = gpukit("run", "node_check", "--set", f"python={node.python}", "--out", "a {b} é")
    folder = tmp_path / "a {b} é"
    assert result.returncode == 1
    page = open_report(folder / "report.html")
    assert "First broken layer: speed. GPU 1" in page.inner_text(".banner.fail")
    assert "<img src=x onerror=alert(1)>" in page.inner_text("main")
    assert page.locator("main img").count() == 0
    assert page.locator(".chart", has_text="GPU 1: 900 GB/s (low)").count() == 1
    assert len(ElementTree.parse(folder / "junit.xml").findall(".//failure")) == 1
    assert (
        r"\<img src=x onerror=alert(1)\> \</script\> \| \*b\*"
        in (folder / "summary.md").read_text()
    )


@pytest.mark.slow
def test_plain_papermill_makes_the_same_folder(node, tmp_path):
    node.nvidia({})
    arguments = ["-f", PARAMETERS / "node_check.yml", "-p", "python", node.python]
    assert papermill(NOTEBOOKS / "node_check.ipynb", "out.ipynb", *arguments).returncode == 0
    (folder,) = (tmp_path / "outputs").iterdir()
    assert {file.name for file in folder.iterdir()} == FILES
    assert scrapbook.read_notebook("out.ipynb").scraps["summary"].data["verdict"] == "pass"


@pytest.mark.slow
def test_plain_papermill_refuses_a_misspelt_parameter(node, tmp_path):
    result = papermill(NOTEBOOKS / "node_check.ipynb", "out.ipynb", "-p", "sustian", "1")
    assert result.returncode == 1 and "did you mean sustain?" in result.stderr
    assert not (tmp_path / "outputs").exists()


@pytest.mark.slow
def test_strict_makes_a_warning_fail(node, gpukit):
    node.nvidia({"pids": [1]})
    assert gpukit("run", "node_check", "--strict", "--set", f"python={node.python}").returncode == 1


@pytest.mark.slow
def test_a_report_is_rebuilt_elsewhere_and_can_be_redacted(node, gpukit, monkeypatch, tmp_path):
    node.nvidia({})
    monkeypatch.setattr("socket.gethostname", lambda: "rack7-n12.example.org")
    run = library.measure({"notebook": "node_check", "python": node.python}, out="here")
    assert gpukit("report", "here").returncode == 0
    assert run.verdict == "pass" and "triad" in set(run.results.metric)
    secrets = [node.gpus[0]["uuid"], node.gpus[0]["serial"], "rack7-n12", str(tmp_path)]
    assert all(secret in run.folder.report.read_text() for secret in secrets)
    shutil.move("here", "there")
    node.nvidia(init_error=12)
    assert gpukit("report", "there", "--redact", "--out", "shared.html").returncode == 0
    shared = (tmp_path / "shared.html").read_text()
    assert "healthy, and as fast as it should be" in shared
    assert not any(secret in shared for secret in secrets)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["run", "node_chek"], "did you mean node_check?"),
        (["run", "node_check", "--set", "python=/no/python"], "/no/python does not exist"),
        (["run", "node_check", "--set", "container.workloads=true"], "name the `image`"),
        (["run", "node_check", "--out", "."], "is not empty"),
        (["report", "."], "is not a run folder"),
    ],
)
def test_refused_input_exits_2_and_leaves_nothing(node, gpukit, tmp_path, arguments, words):
    result = gpukit(*arguments)
    assert result.returncode == 2 and words in result.stderr
    assert "Traceback" not in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["node"]


def test_a_newer_format_is_refused(tmp_path):
    RunFolder(tmp_path).info.write_text('{"format_version": 2}')
    with pytest.raises(library.Refused, match="upgrade gpukit"):
        Run.load(tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(
    "changes",
    [
        ["node_check", "python=false"],
        ["scan", 'command=["false"]', "repeats=1"],
        ["compare", 'command=["false"]', "repeats=3"],
        ["smoke", "python=false"],
        ["transfer", "python=false", "directions=host-to-host"],
    ],
    ids=lambda changes: changes[0],
)
def test_a_run_that_measured_nothing_has_a_report(node, gpukit, tmp_path, changes):
    name, *values = changes
    result = gpukit("run", name, *(f"--set={each}" for each in values), "--out", "run")
    assert "Report: " in result.stdout, result.stderr
    assert 'class="banner' in (tmp_path / "run/report.html").read_text()
