"""A notebook makes and measures its run in one way, whoever started it."""

import json
import os
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest

import gpukit as library
from gpukit.errors import Refused
from gpukit.notebook import lab
from gpukit.report.html import CHART_TYPE
from gpukit.runs import Run
from gpukit.shipped import NOTEBOOKS
from gpukit.studies.parameters import read_params
from tests.helpers import eventually, papermill, write_notebook

QUICK = {"command": "echo 5", "repeats": 1, "warmup": 0, "metrics": {"n": {"regex": "{number}"}}}
PARAMETERS = "\n".join(f"{name} = {value!r}" for name, value in QUICK.items())
START = "from gpukit.notebook import lab\nrun = lab.start('scan', globals())"


@pytest.fixture
def start(node, monkeypatch):
    """`lab.start`, as in a new kernel."""
    monkeypatch.setattr(lab, "_session", lab._Session())
    return lambda **variables: lab.start("scan", QUICK | variables)


def test_a_second_start_measures_a_second_run(start):
    first, second = start(), start(command="echo 999")
    assert (first.results.value[0], second.results.value[0]) == (5, 999)


def test_a_second_start_never_passes_the_first_run_off_as_its_own(start):
    first = start(run_folder="run")
    assert start(run_folder="run").trials == first.trials
    with pytest.raises(Refused, match="just measured with other parameters"):
        start(run_folder="run", command="echo 999")


def test_the_mode_is_a_parameter(start, capsys):
    with pytest.raises(SystemExit):
        start(gpukit_mode="check")
    assert "job 0 on CPUs" in capsys.readouterr().out and not Path("outputs").exists()
    with pytest.raises(Refused, match="is not a run folder"):
        start(gpukit_mode="show", run_folder="mistyped")
    Run.create(read_params({"notebook": "scan"} | QUICK), "run")
    with pytest.raises(Refused, match="is not empty"):
        start(gpukit_mode="measure", run_folder="run")
    assert not start(gpukit_mode="show", run_folder="run").complete
    assert start(gpukit_mode="resume", run_folder="run").complete
    with pytest.raises(Refused, match="did you mean show"):
        start(gpukit_mode="shwo")


def test_a_mistyped_run_folder_is_pointed_out(start, capsys):
    start(run_folder="outputs/before")
    with pytest.raises(Refused, match="does not exist; did you mean before"):
        start(run_folder="outputs/befor", gpukit_mode="show")
    assert not Path("outputs/befor").exists()
    start(run_folder="outputs/befor")
    printed = capsys.readouterr().out
    assert "did you mean before?" in printed and 'set gpukit_mode = "show"' in printed


@pytest.mark.parametrize(
    ("variables", "lines"),
    [
        ({"command": ["echo", 7.1, 7.2]}, 1),
        ({"env": {"ROCM": 7.1}}, 1),
        ({"axes": {"version": [7.1]}}, 1),
        ({"command": ["echo", "7.10", 7], "wait": 0.01}, 0),
    ],
)
def test_a_bare_decimal_in_a_command_gets_one_line(start, capsys, variables, lines):
    assert start(**variables).verdict == "pass"
    assert capsys.readouterr().out.count("Quote versions") == lines


@pytest.mark.slow
def test_under_the_command_a_second_start_is_refused(node, gpukit):
    write_notebook("two.ipynb", PARAMETERS, START, "command = 'echo 999'\n" + START)
    result = gpukit("run", "two.ipynb", "--out", "run")
    assert result.returncode == 1 and "call lab.start once" in result.stderr
    assert library.load("run").folder.report.exists()


@pytest.mark.slow
def test_the_verdict_is_printed_before_the_report_is_drawn(node):
    slow_chart = "import os, time\nwhile not os.path.exists('go'): time.sleep(0.05)"
    write_notebook("mine.ipynb", PARAMETERS, START, slow_chart)
    command = [sys.executable, "-m", "gpukit", "run", "mine.ipynb", "--out", "run"]
    with Path("out").open("w") as out, subprocess.Popen(command, stdout=out):
        try:
            eventually(lambda: "PASS: " in Path("out").read_text())
            assert not Path("run/report.html").exists()
        finally:
            Path("go").touch()
    assert Path("out").read_text().count("PASS: ") == 1 and Path("run/report.html").exists()


@pytest.mark.slow
def test_a_run_stopped_after_its_verdict_is_not_said_to_need_finishing(node):
    write_notebook("mine.ipynb", PARAMETERS, START, "import time\ntime.sleep(60)")
    command = [sys.executable, "-m", "gpukit", "run", "mine.ipynb", "--out", "run"]
    with Path("out").open("w") as out, subprocess.Popen(command, stdout=out, stderr=out) as process:
        try:
            eventually(lambda: "PASS: " in Path("out").read_text())
        finally:
            process.terminate()
    assert "Report: " in Path("out").read_text() and "resume" not in Path("out").read_text()


@pytest.mark.slow
def test_values_reach_an_edited_notebook_as_they_were_typed(node, gpukit):
    write_notebook("mine.ipynb", PARAMETERS + "\nversion = '1'", "env = {'V': version}\n" + START)
    changes = ["--set", "command=[echo, 7.10, no, 010]", "--set", "version=7.10"]
    assert "echo 7.10 no 010" in gpukit("run", "mine.ipynb", *changes, "--dry-run").stdout
    assert not Path("outputs").exists()
    assert "Quote" not in gpukit("run", "mine.ipynb", *changes, "--out", "run").stdout
    params = library.load("run").params
    assert (params.command, params.env) == (["echo", "7.10", "no", "010"], {"V": "7.10"})


@pytest.mark.slow
def test_start_may_be_imported_by_name_and_its_cells_text_is_reported(node, gpukit):
    cell = "from gpukit.report.lab import start\n"
    cell += "print('before')\nstart('scan', globals())\nprint('after')"
    write_notebook("mine.ipynb", PARAMETERS, cell)
    assert gpukit("run", "mine.ipynb", "--out", "run").returncode == 0
    report = Path("run/report.html").read_text()
    assert "<pre>before" in report and "<pre>after" in report and "repeat 0" not in report


@pytest.mark.slow
@pytest.mark.parametrize("route", ["gpukit", "papermill"])
@pytest.mark.parametrize(
    "own", [{}, {"MPLBACKEND": "Agg", "TERM": "vt100", "FORCE_COLOR": "1", "PAGER": "less"}]
)
def test_jobs_get_the_users_own_environment(node, gpukit, monkeypatch, route, own):
    for name in ("MPLBACKEND", "TERM", "FORCE_COLOR", "PAGER", "GIT_PAGER"):
        monkeypatch.delenv(name, raising=False)
    for name, value in own.items():
        monkeypatch.setenv(name, value)
    write_notebook("env.ipynb", "command = ['env', '-0']\nwarmup = 0\nrun_folder = None", START)
    if route == "gpukit":
        gpukit("run", "env.ipynb", "--out", "run")
    else:
        papermill("env.ipynb", "out.ipynb", "-p", "run_folder", "run")
    printed = Path("run/logs/p0-r0.job0.out").read_text().split("\0")[:-1]
    outside = subprocess.check_output(["env", "-0"], text=True).split("\0")[:-1]
    assert set(printed) == set(outside)


@pytest.mark.slow
@pytest.mark.parametrize("redirection", [">&-", "2>&1 | head -1"])
def test_a_run_needs_no_reader(node, redirection):
    Path("p.yml").write_text(json.dumps({"notebook": "scan"} | QUICK))
    line = f'set -o pipefail; "$0" -m gpukit run p.yml --out run {redirection}'
    result = subprocess.run(["bash", "-c", line, sys.executable], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    assert "banner pass" in Path("run/report.html").read_text()


@pytest.mark.slow
def test_a_user_with_no_home(node, gpukit, monkeypatch, tmp_path):
    unknown_user = "import pwd\ndef unknown(uid): raise KeyError(uid)\npwd.getpwuid = unknown"
    (tmp_path / "node/sitecustomize.py").write_text(unknown_user)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "node"), prepend=os.pathsep)
    # Root could make the home that stands for none.
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "node/ipython"))
    monkeypatch.delenv("HOME")
    Path("p.yml").write_text(json.dumps({"notebook": "scan"} | QUICK))
    assert gpukit("run", "p.yml").returncode == 0
    assert {path.name for path in tmp_path.iterdir()} == {"node", "p.yml", "outputs"}


def test_secrets_of_a_user_with_no_home_make_no_folder_named_tilde(monkeypatch, tmp_path):
    monkeypatch.delenv("XDG_STATE_HOME")
    monkeypatch.setattr(os.path, "expanduser", lambda path: path)
    run = library.measure({"notebook": "scan", "env": {"API_KEY": "8f3a9c2e"}} | QUICK)
    assert run.verdict == "pass" and [path.name for path in tmp_path.iterdir()] == ["outputs"]


@pytest.mark.slow
def test_the_tutorial_runs_and_writes_no_files(node, tmp_path):
    result = papermill(NOTEBOOKS / "tutorial.ipynb", "out.ipynb", "-p", "repeats", 1)
    assert result.returncode == 0, result.stderr
    assert {path.name for path in tmp_path.iterdir()} == {"node", "out.ipynb"}
    last = [cell for cell in nbformat.read("out.ipynb", 4).cells if cell.get("outputs")][-1]
    (rows,) = last.outputs[0].data[CHART_TYPE]["datasets"].values()
    assert {row["status"] for row in rows} == {"ok"} and min(row["mb_s"] for row in rows) > 0
