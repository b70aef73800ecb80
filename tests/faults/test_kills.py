"""SIGKILL at seeded random moments. A run is killed and resumed until it has its report."""

import random
import shutil
import signal
import time
from collections import Counter
from contextlib import suppress

import psutil
import pytest

from tests.helpers import eventually


def victims(scene, command, role):
    if role == "gpukit":
        return [command]
    children = []
    with suppress(psutil.Error):
        for child in command.children(recursive=True):
            if role == "kernel" and "ipykernel_launcher" in child.cmdline():
                children.append(child)
            elif role == "job" and "keeper.py" in child.parent().cmdline():
                children += [child] * ("keeper.py" not in child.cmdline())
    return children


def kill_once(scene, role, chance, life_s):
    """The victim's pid, or None if the command ended first. Jobs are timed from the first."""
    command = scene.start()
    if role == "job":
        eventually(lambda: command.poll() is not None or victims(scene, command, role))
    time.sleep(chance.uniform(0, life_s))
    killed = None
    while not killed and command.poll() is None:
        with suppress(psutil.NoSuchProcess, IndexError):
            (victim := chance.choice(victims(scene, command, role))).send_signal(signal.SIGKILL)
            killed = victim.pid
        time.sleep(0.01)
    scene.end(command)
    return killed


@pytest.mark.quick_in("compare")
def test_sigkill(scene, request):
    roles = ["gpukit", "kernel"] + ["job"] * (scene.kind != "history")
    wanted = 100 if request.config.getoption("all_faults") else len(roles)
    began = time.monotonic()
    whole = scene.finish()
    assert whole.verdict == "pass"
    measuring_s = (whole.info.finished - min(t.started for t in whole.trials)).total_seconds()
    life_s = dict.fromkeys(roles, time.monotonic() - began) | {"job": measuring_s}
    chance, kills, runs = random.Random(scene.kind), Counter(), 0
    while kills.total() < wanted:
        shutil.rmtree(scene.folder.path)
        dead_jobs = set()
        while kills.total() < wanted and not scene.folder.read_summary():
            before, role = scene.records(), roles[kills.total() % len(roles)]
            if pid := kill_once(scene, role, chance, life_s[role]):
                kills[role] += 1
                dead_jobs |= {pid} if role == "job" else set()
            assert scene.records().startswith(before)
        run, runs = scene.finish(), runs + 1
        hit = [t for t in run.trials for job in t.jobs if job.pid in dead_jobs and job.signal]
        assert all(trial.status == "crashed" for trial in hit)
        if not dead_jobs:
            assert run.verdict == "pass"
            assert {t.id: t.status for t in run.trials} == {t.id: t.status for t in whole.trials}
        elif any(not trial.warmup for trial in hit):
            assert run.verdict != "pass"
    print(f"{scene.kind}: {dict(kills)} in {runs} runs")
