"""SIGKILL at seeded random moments: of gpukit, of its kernel, and of its jobs, a third each."""

import random
import shutil
import time
from contextlib import suppress

import psutil
import pytest

import gpukit

pytestmark = pytest.mark.slow

JOBS_A_RUN = 4


def victims(command, role):
    if role == "gpukit":
        return [command]
    found = []
    for child in command.children(recursive=True):
        with suppress(psutil.Error):
            words, parents = child.cmdline(), child.parent().cmdline()
            is_job = "supervisor.py" in parents and words and "supervisor.py" not in words
            found += [child] * bool(is_job if role == "job" else "ipykernel_launcher" in words)
    return found


def kill_soon(command, role, chance, within_s):
    """The victim's pid, or None if the command ended first."""
    moment = time.monotonic() + chance.uniform(0, within_s)
    while command.poll() is None and time.monotonic() < moment:
        time.sleep(0.005)
    while command.poll() is None:
        with suppress(psutil.NoSuchProcess, IndexError):
            (victim := chance.choice(victims(command, role))).kill()
            return victim.pid
        time.sleep(0.02)
    return None


def kill_commands(scene, whole, chance, number, life_s):
    """A run is killed and resumed until it has its report. It must then equal the whole one."""
    kills = runs = 0
    while kills < number:
        shutil.rmtree(scene.folder.path)
        while kills < number and not (scene.folder.read_summary() and scene.folder.report.exists()):
            before, began, command = scene.records(), time.monotonic(), scene.start()
            if kill_soon(command, ("gpukit", "kernel")[kills % 2], chance, life_s):
                kills += 1
            else:
                life_s = time.monotonic() - began
            status = scene.end(command)
            assert scene.records().startswith(before)
        run, runs = scene.finish() if status else scene.check_finished(status), runs + 1
        assert run.verdict == "pass"
        assert {t.id: t.status for t in run.trials} == {t.id: t.status for t in whole.trials}
    return runs


def kill_jobs(scene, whole, chance, number):
    """The run goes on to its end. A job that ended just before the signal does not count."""
    measuring_s = (whole.info.finished - min(t.started for t in whole.trials)).total_seconds()
    kills = runs = 0
    while kills < number:
        shutil.rmtree(scene.folder.path)
        command, pids = scene.start(), set()
        while command.poll() is None and not victims(command, "job"):
            time.sleep(0.02)
        for _ in range(min(JOBS_A_RUN, number - kills)):
            pids.add(kill_soon(command, "job", chance, measuring_s / JOBS_A_RUN))
        status, run = scene.end(command), gpukit.load(scene.folder.path)
        hit = [t for t in run.trials for job in t.jobs if job.pid in pids and job.signal == 9]
        assert run.complete and status == run.exit_status(strict=False)
        assert all(trial.status == "crashed" for trial in hit)
        assert run.verdict != "pass" or all(trial.warmup for trial in hit)
        kills, runs = kills + len(hit), runs + 1
    return runs


@pytest.mark.quick_in("compare")
def test_sigkill(scene, request):
    kills = 100 if request.config.getoption("all_faults") else 3
    of_jobs = 0 if scene.kind == "history" else kills // 3
    chance, began = random.Random(scene.kind), time.monotonic()
    whole = scene.finish()
    runs = kill_commands(scene, whole, chance, kills - of_jobs, time.monotonic() - began)
    runs += kill_jobs(scene, whole, chance, of_jobs)
    print(f"{scene.kind}: {kills} kills, {of_jobs} of them of jobs, in {runs} runs")
