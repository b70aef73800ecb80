"""SIGKILL at seeded random moments, in runs on one machine."""

import time
from functools import partial

import pytest

from tests.faults.scene import assert_passed
from tests.faults.victims import first_found, is_alive, kill_one, pause, with_role

pytestmark = pytest.mark.slow

WITH_JOBS = ["node_check", "scan", "compare", "smoke", "transfer"]
LONGEST_GAP_S = 0.5


@pytest.mark.kills(
    dict.fromkeys([*WITH_JOBS, "history", "fabric"], 10)
    | {"services": 40, "hosts": 20, "fabric_ssh": 40},
    quick={"services": 2},
)
def test_gpukit_or_its_kernel(scene, part):
    """A run is killed and resumed until it has its report. It must then equal a whole one."""
    part, began = part("gpukit", "kernel"), time.monotonic()
    expected, life_s = scene.measured(scene.finish()), time.monotonic() - began
    while part.left:
        scene.clear()
        while part.left and not scene.has_report():
            role, began, command = part.next_role(), time.monotonic(), scene.start()
            pause(command, part.chance.uniform(0, life_s))
            before = scene.records()
            if kill_one(command, partial(with_role, role, command), part.chance):
                part.count(role)
            else:
                life_s = time.monotonic() - began
            status = scene.end(command)
            assert scene.still_has(before)
        run = scene.finish() if status else scene.check_finished(status)
        assert_passed(run)
        assert scene.measured(run) == expected
        part.runs += 1


def runs_with_kills(scene, part, strike):
    """Yield finished runs, each with its victims' roles by pid."""
    while part.left:
        scene.clear()
        most = part.kills_for_next_run()
        command, killed = scene.start(), {}
        first_found(command, partial(with_role, part.next_role(), command))
        while len(killed) < most and command.poll() is None:
            pause(command, part.chance.uniform(0, LONGEST_GAP_S))
            role = part.next_role(killed.values())
            if victim := strike(command, role):
                killed[victim.pid] = role
        yield scene.check_finished(scene.end(command)), killed
        part.runs += 1


def check_struck(run, struck):
    """The trials that lost a process have failed, and so the run does not pass."""
    assert all(trial.status != "ok" for trial in struck)
    assert run.verdict != "pass" or all(trial.warmup for trial in struck)


@pytest.mark.kills(
    {"scan": 20, "compare": 20, "smoke": 20, "node_check": 10, "transfer": 5}, quick={"smoke": 1}
)
def test_a_job(scene, part):
    """The run goes on to its end. A job that was started early and never used does not count."""
    part = part("job")

    def strike(command, role):
        return kill_one(command, partial(with_role, role, command), part.chance)

    for run, killed in runs_with_kills(scene, part, strike):
        hit = [(trial, job) for trial in run.trials for job in trial.jobs if job.pid in killed]
        check_struck(run, [trial for trial, _ in hit])
        assert all(trial.status == "crashed" for trial, job in hit if not job.timed_out)
        part.count(*["job"] * len(hit))


@pytest.mark.kills({"services": 340}, quick={"services": 5})
def test_a_service_or_a_command_beside_it(scene, part):
    """A trial fails if it loses one before its job has ended. No other trial does."""
    part, bereft = part("service", "job", "before", "after"), set()

    def strike(command, role):
        jobs = with_role("job", command)
        victim = kill_one(command, partial(with_role, role, command), part.chance)
        if role == "service":
            bereft.update(job.pid for job in jobs if is_alive(job))
        return victim

    for run, killed in runs_with_kills(scene, part, strike):
        struck = []
        for trial in run.trials:
            commands = {each.pid for each in (*trial.jobs, trial.before, trial.after) if each}
            if commands & (killed.keys() | bereft):
                struck.append(trial)
            elif killed.keys().isdisjoint(service.pid for service in trial.services):
                assert trial.status == "ok", trial.failure
        check_struck(run, struck)
        part.count(*killed.values())
        bereft.clear()
