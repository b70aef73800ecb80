import os
import uuid

import pytest

from gpukit.errors import Refused
from gpukit.launch.launcher import Job
from gpukit.launch.runner import ParsedOutput, Runner, TrialSpec
from gpukit.machine.cpus import parse_list
from gpukit.runs import Run
from gpukit.studies.parameters import read_params
from tests.helpers import eventually, python, running

# Starts a grandchild that is an orphan, leads its own session, and ignores SIGTERM.
ESCAPE = """
import os, signal, sys, time
ready, told = os.pipe()
if os.fork() == 0:
    os.setsid()
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if os.fork() == 0:
        os.write(told, b"x")
        time.sleep(600)
    os._exit(0)
os.read(ready, 1)
print("escaped", flush=True)
time.sleep(float(sys.argv[1]))
"""


@pytest.fixture
def folder(node):
    return Run.create(read_params({"notebook": "node_check"})).folder


def attempt(command, timeout_s=60, name="t", **job):
    return TrialSpec(name, name, [Job(command, **job)], lambda _: ParsedOutput(), timeout_s)


def run_one(folder, *arguments, **options):
    with Runner.open(folder) as runner:
        return runner.run(attempt(*arguments, **options))


@pytest.mark.parametrize(("lives_s", "status"), [("0", "ok"), ("600", "timeout")])
def test_nothing_survives_a_trial(folder, lives_s, status):
    mark = uuid.uuid4().hex
    with Runner.open(folder) as runner:
        trial = runner.run(attempt([*python(ESCAPE), lives_s, mark], timeout_s=3))
        assert running(mark) == []
    assert trial.status == status
    assert trial.jobs[0].leftovers == (status == "ok")
    assert (folder.path / trial.jobs[0].stdout).read_text() == "escaped\n"


def test_nothing_survives_an_exception(folder):
    mark = uuid.uuid4().hex
    with pytest.raises(KeyboardInterrupt), Runner.open(folder) as runner:
        runner.start(attempt([*python(ESCAPE), "600", mark]))
        log = folder.log("t", 0, "out")
        eventually(lambda: log.exists() and log.read_text())
        raise KeyboardInterrupt
    assert running(mark) == []
    assert folder.read_trials() == []


@pytest.mark.parametrize(
    ("command", "status", "signature"),
    [
        (["sh", "-c", "exit 3"], "failed", "exit status 3"),
        (["sh", "-c", "kill -SEGV $$"], "crashed", "SIGSEGV"),
        (
            ["sh", "-c", "echo 'Module: Hcal:digis (crashed)' >&2; exit 134"],
            "crashed",
            "SIGABRT: Hcal:digis",
        ),
        (
            python("raise OSError('no 17 at 0xff in /tmp/a')"),
            "failed",
            "exit status 1: OSError: no N at N in PATH",
        ),
        (
            ["sh", "-c", "echo ValueError: x; echo a.ChildFailedError:; exit 1"],
            "failed",
            "exit status 1: ValueError: x",
        ),
        (["no-such-program"], "failed", "cannot start: no-such-program: No such file or directory"),
    ],
)
def test_failures_have_signatures(folder, command, status, signature):
    trial = run_one(folder, command)
    assert (trial.status, trial.failure.signature) == (status, signature)


def test_the_record_has_the_cpus_that_the_job_ended_on(folder):
    first, last = min(os.sched_getaffinity(0)), max(os.sched_getaffinity(0))
    assert run_one(folder, ["true"], name="a", cpus=[last]).jobs[0].cpus == str(last)
    moves = python(f"import os; os.sched_setaffinity(0, [{first}])")
    assert run_one(folder, moves, name="b", cpus=[last]).jobs[0].cpus == str(first)


def test_jobs_get_default_signals_and_their_arguments_as_text(folder):
    script = 'grep -E "Sig(Ign|Blk)" /proc/self/status; printf %s "$0 $WORD"'
    trial = run_one(folder, ["sh", "-c", script, "$(id); é"], env={"WORD": "a b"})
    *masks, text = (folder.path / trial.jobs[0].stdout).read_text().splitlines()
    stop_signals = sum(1 << (number - 1) for number in (1, 2, 13, 15))
    assert [int(line.split()[1], 16) & stop_signals for line in masks] == [0, 0]
    assert text == "$(id); é a b"


def test_a_recorded_trial_is_not_run_again(folder, tmp_path):
    for _ in range(2):
        run_one(folder, ["sh", "-c", "echo ran >> count"])
    assert (tmp_path / "count").read_text() == "ran\n"


def test_a_torn_last_line_is_measured_again(folder):
    run_one(folder, ["true"], name="a")
    with folder.trials.open("a") as file:
        file.write('{"id": "b", "sta')
    run_one(folder, ["true"], name="b")
    assert [trial.id for trial in folder.read_trials()] == ["a", "b"]


def test_a_folder_has_one_writer(folder):
    with Runner.open(folder), pytest.raises(Refused, match="still measuring"), folder.journal():
        pass


def test_the_timeout_of_an_early_start_runs_from_its_release(folder):
    early = attempt(["sleep", "600"], timeout_s=0.1)
    with Runner.open(folder) as runner:
        runner.start(early, early=True)
        runner.run(attempt(["sleep", "0.5"], name="other"))
        assert "t" not in runner.done
        assert runner.run(early).status == "timeout"


def test_a_job_inherits_no_cpus_or_usage_from_the_one_before(folder):
    allowed = os.sched_getaffinity(0)
    with Runner.open(folder) as runner:
        big = runner.run(attempt(python("b'x' * (200 << 20)"), name="a", cpus=[max(allowed)]))
        small = runner.run(attempt(["true"], name="b"))
    assert big.jobs[0].peak_memory_bytes > 200 << 20 > small.jobs[0].peak_memory_bytes
    assert set(parse_list(small.jobs[0].cpus)) == allowed
