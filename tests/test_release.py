"""The notebooks, parameter files and run folders of release 0.1 keep working."""

import json
import shutil
import subprocess
import sys
import warnings
from importlib import import_module
from operator import attrgetter

import pandas as pd
import pytest

import gpukit as library
from gpukit.launch.runner import TrialSpec
from gpukit.studies.parameters import read_params
from tests.helpers import said
from tests.release import RELEASE, copy_here

RUNS = sorted(file.parent for file in RELEASE.rglob("run.json"))
NAMES = {
    line.split()[0]: line.split()[1:] for line in (RELEASE / "names.txt").read_text().splitlines()
}
# These went with the mechanisms that they were part of.
DELETED_MODULES = {
    "gpukit.report.background",  # report work beside the trials
    "gpukit.report.injected",  # reading papermill's command line again
}
DELETED_NAMES = {
    # The kernel's roles, and choosing a route by a notebook's text:
    "gpukit.project": {"measures_as_shipped", "preamble", "refuse_slips"},
    "gpukit.report.execute": {"variables_at_start"},
    "gpukit.report.kernel": {"Role"},
    # Guessing at secrets in logs, timing a regex by a signal, and matching on words:
    "gpukit.secrecy.spotting": {"replace_in"},
    "gpukit.text": {"searching"},
    "gpukit.studies.smoke.expectations": {"Source.search"},
    "gpukit.launch.failures": {"RUNS_BACKWARDS"},
    "gpukit.studies.node_check.health": {"TENANT"},
}
# Findings that the release should have given. Two of this run's stacks are the same.
CORRECTED = {"compare-h100": [("difference", "warn")]}
UNCHANGED_MODULES = (
    "gpukit.launch.slots",
    "gpukit.machine.inventory",
    "gpukit.parse",
    "gpukit.records",
    "gpukit.report.charts",
    "gpukit.report.lab",
    "gpukit.report.redact",
    "gpukit.report.show",
    "gpukit.stats",
    "gpukit.studies.node_check.ladder",
    "gpukit.studies.run",
)


@pytest.mark.parametrize("module", sorted(NAMES.keys() - DELETED_MODULES))
def test_every_name_still_resolves(module):
    unchanged = module.startswith(UNCHANGED_MODULES) or module.endswith("_frames")
    with warnings.catch_warnings():
        warnings.simplefilter("error" if unchanged else "ignore")
        missing = set()
        for name in NAMES[module]:
            try:
                attrgetter(name)(import_module(module))
            except AttributeError:
                missing.add(name)
    assert missing == DELETED_NAMES.get(module, set())


def test_an_old_name_warns_at_the_users_line_and_gives_the_new_one():
    with pytest.warns(DeprecationWarning) as caught:
        from gpukit.spec.fields import spell

        from gpukit.launch.runner import Attempt

    assert Attempt is TrialSpec and spell(True) == "true"
    assert {warning.filename for warning in caught} == {__file__}
    assert any(str(each.message).endswith("now gpukit.launch.runner.TrialSpec") for each in caught)


def statuses(findings):
    return [(finding["check"], finding["status"]) for finding in findings]


@pytest.mark.parametrize("folder", RUNS, ids=lambda folder: folder.name)
def test_a_run_opens_whole_with_the_same_findings(folder):
    run, then = library.load(folder), json.loads((folder / "summary.json").read_text())
    now = run.summary.model_dump(mode="json")
    assert (now["verdict"], now["complete"]) == (then["verdict"], then.get("complete", True))
    # Of a check that is newer than the run, a finding may say that it was not made.
    known = {finding["check"] for finding in then["findings"]}
    kept = [each for each in now["findings"] if each["check"] in known or each["status"] != "skip"]
    for corrected in CORRECTED.get(folder.name, ()):
        del kept[statuses(kept).index(corrected)]
    assert statuses(kept) == statuses(then["findings"])
    stored = pd.read_csv(folder / "results.csv")
    assert list(run.results.columns) == list(stored.columns)
    assert run.results.value.tolist() == pytest.approx(stored.value.tolist(), nan_ok=True)


@pytest.mark.parametrize("file", sorted(RELEASE.glob("parameters/*")), ids=lambda file: file.stem)
def test_a_parameter_file_is_still_valid(file):
    assert read_params(file).name == file.stem


@pytest.mark.parametrize("name", ["scan", "compare", "smoke"])
def test_an_unfinished_run_resumes_as_that_release_would_have(node, name):
    run = library.load(copy_here(f"runs/unfinished-{name}"))
    run.check_resumable()
    resumed, whole = run.measure(), library.load(RELEASE / "runs" / name)
    assert resumed.trials[: len(run.trials)] == run.trials
    assert len(resumed.trials) > len(run.trials)
    # The stacks of a comparison are asked for their versions at the same time.
    assert [trial.id for trial in resumed.trials[2:]] == [trial.id for trial in whole.trials[2:]]
    assert resumed.summary.headline == whole.summary.headline


@pytest.mark.slow
def test_a_slurm_batch_is_collected(node, gpukit):
    assert gpukit("collect", copy_here("batch")).returncode == 1
    combined = library.load("batch/combined")
    assert "n2: no job was submitted" in said(combined, "job")
    assert said(combined, "run").endswith("passed, on n1.")


@pytest.fixture
def old_project(node, tmp_path):
    """The present folder, as that release's `gpukit init` filled it."""
    for name in ("notebooks", "parameters"):
        shutil.copytree(RELEASE / name, tmp_path / name)


QUICK = {
    "node_check": [],
    "scan": ["repeats=1", "axes.threads=[1]"],
    "compare": ["repeats=3", "warmup=0", "margin=90%"],
    "smoke": ["select=cpu[recommender]"],
    "transfer": ["directions=host-to-host", "sizes=4KiB", "duration=0.1"],
    "history": [f"runs={RELEASE / 'runs/scan'}"],
    "timing": ["most_us=1e9", "repeats=1"],
}


@pytest.mark.slow
@pytest.mark.parametrize("name", QUICK)
def test_a_notebook_runs(old_project, node, gpukit, name):
    changes = QUICK[name]
    if name == "node_check":
        changes = [f"python={node.nvidia({}).python}"]
    result = gpukit("run", name, *(f"--set={each}" for each in changes), "--out", "run")
    assert (result.returncode, result.stderr) == (0, "")
    run = library.load("run")
    assert run.info.own.file.endswith(f"notebooks/{name}.ipynb")
    assert run.complete and 'class="banner' in run.folder.report.read_text()


@pytest.mark.slow
def test_a_notebook_runs_under_plain_papermill(old_project, tmp_path):
    command = [sys.executable, "-m", "papermill", "notebooks/scan.ipynb", "out.ipynb"]
    subprocess.run([*command, "-r", "command", "true", "-p", "run_folder", "run"], check=True)
    assert library.load("run").verdict == "pass" and (tmp_path / "run/report.html").exists()


@pytest.mark.slow
@pytest.mark.parametrize(("name", "charts"), [("node_check-h100", 4), ("transfer-h200", 2)])
def test_a_notebook_draws_a_real_gpus_run(old_project, gpukit, tmp_path, name, charts):
    assert gpukit("report", RELEASE / "runs" / name, "--out", "r.html").returncode == 0
    assert (tmp_path / "r.html").read_text().count('class="chart"') == charts
