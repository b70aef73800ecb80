"""`gpukit init`, edited notebooks, and new ones."""

import json
import re
import shutil
from pathlib import Path

import nbformat
import pytest

import gpukit as library
from gpukit.notebook import project
from gpukit.notebook.edits import has_report_from
from gpukit.notebook.execute import resolve_request
from gpukit.shipped import NOTEBOOKS
from gpukit.studies import NAMES
from tests.helpers import EXAMPLES, said, write_notebook

TIMING = NOTEBOOKS.parent / "docs/timing.ipynb"


def edit(file, change):
    notebook = nbformat.read(file, as_version=4)
    change(notebook.cells)
    nbformat.write(notebook, file)


@pytest.mark.slow
def test_init_keeps_edits_and_run_uses_them(node, gpukit, tmp_path):
    assert gpukit("init", "my é").returncode == 0
    root = tmp_path / "my é"
    assert {file.stem for file in root.glob("notebooks/*")} == {*NAMES, "explore", "tutorial"}
    (root / "parameters/scan.yml").write_text("notebook: scan\ncommand: 'true'\nwarmup: 0")

    (root / "notebooks/mine.py").write_text("word = 'rows:'")

    def change(cells):
        cells[1].source += "\nrepeats = 2"
        cells.append(
            nbformat.v4.new_code_cell("from mine import word\nprint(word, len(run.results))")
        )

    edit(root / "notebooks/scan.ipynb", change)
    assert "Kept your parameters/scan.yml" in gpukit("init", cwd=root).stdout
    assert gpukit("run", "scan", "--out", "run", cwd=root).returncode == 0
    assert "<pre>rows: 2" in (root / "run/report.html").read_text()
    assert resolve_request(root / "parameters/smoke.yml").own.file == str(
        root / "notebooks/smoke.ipynb"
    )


@pytest.mark.slow
def test_a_new_notebook_has_its_own_parameters_and_findings(node, gpukit, open_report, tmp_path):
    result = gpukit("run", TIMING, "--set", "most_us=0.5", "--set", "repeats=2", "--out", "run")
    assert result.returncode == 1, result.stderr
    run = library.load("run")
    assert said(run, "budget").endswith("and 0.5 are allowed.") and len(run.results) == 2
    page = open_report(run.folder.report)
    assert page.inner_text("h1") == "Time budget" and "slowest" in page.inner_text(".banner.fail")


@pytest.mark.slow
def test_a_notebook_gets_what_was_given_and_its_secrets_stay_out(node, gpukit, tmp_path):
    cells = [
        'command = "echo"\napi_token = ""',
        "from gpukit.report import lab, show\ncommand += ' worked-out'\nrepeats, warmup = 1, 0\n"
        "judge = lambda run: [{'check': 'a', 'status': 'pass', 'message': api_token[::-1]}]\n"
        "run = lab.start('scan', globals(), judge)",
        "print(api_token)\nshow.note(api_token)",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    notebook.cells[0].metadata.tags = ["parameters"]
    nbformat.write(notebook, "mine.ipynb")
    changes = ["--set", "command=printf", "--set", "api_token=abc-123"]
    result, run = gpukit("run", "mine.ipynb", *changes, "--out", "run"), library.load("run")
    assert run.params.command == ["printf", "worked-out"] and said(run, "a") == "pass: 321-cba"
    files = [file.read_text() for file in run.path.iterdir() if file.is_file()]
    assert "abc-123" not in "".join([result.stdout, *files])


@pytest.mark.slow
def test_a_misspelt_parameter_of_a_new_notebook_is_refused_with_its_line(node, gpukit, tmp_path):
    (tmp_path / "p.yml").write_text(f"notebook: {TIMING}\nmost_ms: 5")
    result = gpukit("run", "p.yml")
    assert result.returncode == 2 and not (tmp_path / "outputs").exists()
    assert "p.yml, line 2: most_ms: unknown key; did you mean most_us?" in result.stderr


@pytest.mark.slow
def test_a_notebook_that_breaks_still_leaves_a_report_and_no_pass(node, gpukit, tmp_path):
    file = shutil.copy(TIMING, tmp_path)
    edit(file, lambda cells: cells[1].update(source=cells[1].source.replace(".max()", ".maxx()")))
    edit(file, lambda cells: cells.append(nbformat.v4.new_code_cell("1 / 0")))
    result = gpukit("run", "timing.ipynb", "--out", "run")
    assert result.returncode == 1 and "Traceback" not in result.stderr
    assert "at `worst = run.results.value.maxx()` with AttributeError" in result.stderr
    assert "Incomplete" in (tmp_path / "run/report.html").read_text()
    with pytest.raises(library.Refused, match="cannot finish without it"):
        library.load("run").measure()


@pytest.mark.slow
def test_a_magic_that_fails_after_measuring_is_named_and_fails_the_run(node, gpukit, tmp_path):
    file = shutil.copy(TIMING, tmp_path)
    edit(file, lambda cells: cells.append(nbformat.v4.new_code_cell("%matplotlb inline")))
    result = gpukit("run", "timing.ipynb", "--out", "run", "--set", "most_us=9999999")
    assert result.returncode == 1 and "magic function `%matplotlb` not found" in result.stderr
    folder = library.load("run").folder
    assert folder.read_summary().verdict == "fail" and "%matplotlb" in folder.report.read_text()
    assert 'failures="1"' in folder.junit.read_text()

    assert result.stdout.rindex("FAIL:") > result.stdout.rindex("PASS:")

    trials = folder.trials.read_bytes()
    interrupt = "import os, time\nif resume: os.kill(os.getppid(), 2); time.sleep(600)"
    edit(file, lambda cells: cells[-1].update(source=interrupt))
    assert gpukit("resume", "run").returncode == 130 and folder.read_summary().verdict == "fail"
    edit(file, lambda cells: cells.pop())
    away = shutil.move(file, tmp_path / "away.ipynb")
    assert "that file is gone" in gpukit("resume", "run").stderr
    shutil.move(away, file)
    assert gpukit("resume", "run").returncode == 0
    assert folder.read_summary().verdict == "pass" and folder.trials.read_bytes() == trials


@pytest.mark.slow
def test_a_report_that_cannot_be_written_leaves_no_summary_that_passes(node, gpukit, tmp_path):
    file = shutil.copy(TIMING, tmp_path)
    blocker = "run.folder.report.mkdir(exist_ok=True)"
    edit(file, lambda cells: cells.append(nbformat.v4.new_code_cell(blocker)))
    result = gpukit("run", "timing.ipynb", "--out", "run", "--set", "most_us=9999999")
    assert result.returncode == 1 and "cannot write" in result.stderr
    assert library.load("run").folder.read_summary().verdict == "fail"


def test_a_report_is_stale_after_any_saved_edit_but_to_the_studys_parameters(node, measure):
    run = measure(notebook="scan", command="true", repeats=1)
    run.folder.report.touch()
    write_notebook(run.folder.notebook, "repeats = 1\ntarget = 5", "print(target)")
    for first, then, is_current in [
        ("repeats = 2\ntarget = 5\nrun_folder = 'x'", "print(target)", True),
        ("repeats = 1\ntarget = 500", "print(target)", False),
        ("repeats = 1\ntarget = 5", "print(-target)", False),
    ]:
        write_notebook("mine.ipynb", first, then)
        assert has_report_from(run, Path("mine.ipynb")) == is_current


def test_init_copies_every_page_that_its_files_point_to(tmp_path):
    files = [file for file, _ in project.init(tmp_path) if file.suffix in (".ipynb", ".yml")]
    pages = {page for file in files for page in re.findall(r"docs/[\w-]+\.md", file.read_text())}
    assert len(pages) > 5 and all((tmp_path / page).is_file() for page in pages)


@pytest.mark.slow
def test_a_report_runs_nothing_from_the_run_folder(gpukit, tmp_path):
    folder = shutil.copytree(EXAMPLES / "scan-h100", tmp_path / "theirs")
    payload = f"open({str(tmp_path / 'ran')!r}, 'w')"
    (folder / "notebooks").mkdir()
    for file in (folder / "notebook.ipynb", folder / "notebooks/scan.ipynb"):
        shutil.copy(NOTEBOOKS / "scan.ipynb", file)
        edit(file, lambda cells: cells.insert(0, nbformat.v4.new_code_cell(payload)))
    for module in ("altair", "scrapbook", "ipykernel_launcher"):
        (folder / f"{module}.py").write_text(payload)
    info = json.loads((folder / "run.json").read_text())
    info["own"] = {"file": str(folder / "notebooks/scan.ipynb"), "parameters": {f"{payload}#": 1}}
    info["parameters"]["command"], info["finished"] = ["touch", str(tmp_path / "ran")], None
    (folder / "run.json").write_text(json.dumps(info))
    assert gpukit("report", ".", cwd=folder).returncode == 0
    assert "Incomplete" in (folder / "report.html").read_text() and not (tmp_path / "ran").exists()


def test_a_notebook_that_makes_no_run_is_refused_in_plain_words(gpukit):
    gpukit("init")
    assert "never calls lab.start" in gpukit("run", "tutorial").stderr
    with pytest.raises(library.Refused, match="is a notebook"):
        library.measure("notebooks/scan.ipynb")
