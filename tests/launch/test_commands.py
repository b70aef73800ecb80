"""`gpukit.launch`, as a script uses it."""

import os
import signal
import subprocess
import sys
import uuid
from pathlib import Path

import pytest

import gpukit
from gpukit import launch
from gpukit.errors import Refused
from gpukit.launch.pinning import parse_slot
from gpukit.machine.cpus import format_list
from tests.helpers import eventually, running

CPUS = sorted(os.sched_getaffinity(0))
ALLOWED = "grep Cpus_allowed_list /proc/self/status"


@pytest.mark.parametrize("cpus", [str(CPUS[-1]), CPUS[-1], CPUS[-1:]])
def test_a_job_is_pinned_and_leaves_no_file(cpus, tmp_path):
    job = launch.run(ALLOWED, cpus=cpus)
    assert (job.status, job.code, job.cpus) == ("ok", 0, str(CPUS[-1]))
    assert job.stdout.split()[1] == job.cpus and job.wall_s > 0
    assert list(tmp_path.iterdir()) == []


def test_words_variables_and_output_stay_as_they_are(tmp_path):
    script = r'printf "%s|" "$0" "$1" "$WORD" "$PWD"; printf "\377é\r" >&2'
    job = launch.run(["sh", "-c", script, "{x} $(id)", 2.5], env={"WORD": Path("a b")}, cwd="/")
    assert (job.stdout, job.stderr) == ("{x} $(id)|2.5|a b|/|", "\ufffdé\r")


def test_a_program_may_be_given_as_a_path(tmp_path):
    Path("prog").write_text("#!/bin/sh\necho here")
    Path("prog").chmod(0o755)
    assert {launch.run([path]).stdout for path in (Path("./prog"), tmp_path / "prog")} == {"here\n"}


@pytest.mark.parametrize(
    ("script", "status", "failure"),
    [
        ("echo no luck >&2; exit 3", "failed", "exit status 3: no luck"),
        ("kill -SEGV $$", "crashed", "SIGSEGV"),
        ("sleep 600", "timeout", "timed out"),
    ],
)
def test_a_failure_is_a_result_and_nothing_survives_it(script, status, failure):
    mark = uuid.uuid4().hex
    server = f"setsid sh -c 'sleep 600; true' {mark} & echo started; "
    job = launch.run(["sh", "-c", server + script], timeout="2s")
    assert (job.status, job.stdout) == (status, "started\n") and job.failure.startswith(failure)
    assert running(mark) == []


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_nothing_survives_the_script(number):
    mark = uuid.uuid4().hex
    code = f"from gpukit import launch; launch.run(['sh', '-c', 'sleep 600; true', '{mark}'])"
    with subprocess.Popen([sys.executable, "-c", code], stderr=subprocess.DEVNULL) as script:
        eventually(lambda: running(mark))
        script.send_signal(number)
    assert eventually(lambda: not running(mark))


def test_gpus_are_counted_within_the_inherited_mask(node, monkeypatch):
    node.nvidia({}, {}, {})
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,1")
    job = launch.run("printenv CUDA_VISIBLE_DEVICES", gpus=[0])
    assert job.stdout.strip() == job.gpus[0] == node.gpus[2]["uuid"]
    assert launch.run("printenv CUDA_VISIBLE_DEVICES", gpus=[]).stdout == "\n"
    with pytest.raises(Refused, match="there is no GPU 2"):
        launch.run("true", gpus=[2])


@pytest.mark.skipif(len(CPUS) < 2, reason="needs two CPUs")
def test_jobs_run_together_each_in_its_slot(node):
    node.nvidia({}, {})
    meet = "touch $0; until test -e a -a -e b; do sleep 0.05; done; echo $0"
    slots = launch.slots(jobs=2, cpus_per_job=1)
    first, second = launch.run_together(
        [["sh", "-c", meet, n] for n in "ab"], slots=slots, timeout=60
    )
    assert (first.stdout, second.stdout) == ("a\n", "b\n")
    assert [first.cpus, second.cpus] == [str(slot.cpus[0]) for slot in slots]
    assert [*first.gpus, *second.gpus] == [gpu["uuid"] for gpu in node.gpus]


@pytest.mark.skipif(len(CPUS) < 2, reason="needs two CPUs")
def test_pinning_that_does_not_hold_is_warned_of(node):
    with pytest.warns(UserWarning, match=f"given CPUs {CPUS[0]}, and ended on {CPUS[1]}"):
        launch.run(["taskset", "-c", CPUS[1], "true"], cpus=CPUS[0])
    with pytest.warns(UserWarning, match="several jobs are pinned"):
        launch.run_together(["true", "true"], slots=[f"cpus={CPUS[0]}"] * 2)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: launch.run([]), "the command is empty"),
        (lambda: launch.run("true", env=["A=1"]), "env: give a dict"),
        (lambda: launch.run_together(iter(["true"])), "give a list"),
        (lambda: launch.slots(jobs=len(CPUS) + 1, cpus_per_job=1), "too few CPUs"),
        (lambda: launch.run("no-such-program"), "is not on PATH"),
        (lambda: launch.run("true", cpus="9999"), "CPUs 9999 are absent"),
        (lambda: launch.run("true", cpus=[]), "name at least one"),
        (lambda: launch.run("true", slot=launch.Slot([9999])), "CPUs 9999 are absent"),
        (lambda: launch.run("true", cpus=0, slot="cpus=0"), "not both"),
        (lambda: launch.run("true", timeout="soon"), "is not a duration"),
        (lambda: launch.run("true", timeout=0), "greater than 0"),
        (lambda: launch.run("true", cwd="nowhere"), "does not exist"),
        (lambda: launch.run("true", gpus=[], env={"CUDA_VISIBLE_DEVICES": 0}), "both `env`"),
        (lambda: launch.run_together(["true", "true"], slots=["nv="]), "one for each"),
        (lambda: launch.slots(jobs=0), "jobs: "),
        (lambda: launch.slots(cpus_per_job=9999), "can have only"),
    ],
)
def test_what_cannot_be_done_is_refused(node, call, words):
    with pytest.raises(Refused, match=words):
        call()


def test_the_objects_show_as_tables_in_which_text_stays_text(node):
    node.nvidia({"name": "<b>GPU"})
    found = gpukit.machine.read()
    jobs = launch.run_together([["echo", "<b>", "--password", "hunter22"]])
    for shown in (found, found.gpus, found.gpus[0], jobs, jobs[0]):
        html = shown._repr_html_()
        assert "<table" in html and "&lt;b&gt;" in html and "<b>" not in html
        assert "hunter22" not in html
    assert format_list(CPUS) in found.cpus._repr_html_()
    assert "GPU 0" in launch.slots()._repr_html_()


def test_the_function_slots_also_passes_for_the_released_module():
    import gpukit.launch.slots as module

    assert module.parse_slot is parse_slot and module.Slot is launch.Slot and callable(launch.slots)


def test_launching_imports_no_notebook_tool_or_pandas():
    code = "import sys, gpukit.launch; gpukit.launch.run(['true']); print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"pandas", "numpy", "scipy", "IPython", "papermill"}.intersection(imported)
