"""SIGKILL at seeded random moments, of a fabric test's connections, agents and ranks."""

from functools import partial

import pytest

from tests.faults.victims import first_found, kill_one, pause, with_role

pytestmark = pytest.mark.slow

MEAN_GAP_S = 0.25


def ranks_behind(victim, role, scene):
    """The jobs whose results would have to pass through a process."""
    if role == "ssh":
        hosts = [host for host in scene.cluster.hosts if scene.cluster.clients(host, [victim])]
        return [job for host in hosts for job in with_role("job", scene.cluster.server(host))]
    return [victim] if role == "job" else with_role("job", victim)


def with_ranks_behind(role, scene, command):
    return [each for each in scene.find(role, command) if ranks_behind(each, role, scene)]


def run_with_kills(scene, part, most):
    """Return the finished run, and the pids of the jobs that were killed or cut off."""
    scene.clear()
    command, lost = scene.start(), set()
    # A node that is struck while it is being read takes no further part, so most runs spare that.
    surveys = part.chance.choice([0, 1, 1, 1]) * (len(scene.servers()) or 2)
    first_found(command, lambda: scene.records().count(b"\n") >= surveys)
    first_found(command, partial(scene.find, "agent", command))
    gap_s, before = part.chance.uniform(0.5, 1.5) * MEAN_GAP_S, b""
    for _ in range(most):
        pause(command, part.chance.uniform(0, 2 * gap_s))
        role, before = part.next_role(), scene.records()

        def note(victim, role=role):
            lost.update(job.pid for job in ranks_behind(victim, role, scene))

        # Nor does one whose connection breaks before its job has begun.
        find = partial(with_ranks_behind, role, scene, command)
        if part.chance.random() < 0.15:
            find = partial(scene.find, role, command)
        if kill_one(command, find, part.chance, note):
            part.count(role)
    run = scene.check_finished(scene.end(command))
    assert scene.still_has(before)
    return run, lost


@pytest.mark.kills({"fabric_ssh": 200, "fabric": 15}, quick={"fabric_ssh": 4})
def test_a_connection_agent_or_rank(scene, part):
    """The test goes on to its end. It does not pass, and it blames no node and no path."""
    part = part("job", "agent", "ssh") if scene.servers() else part("job", "agent")
    while part.left:
        run, lost = run_with_kills(scene, part, part.left)
        assert run.summary.drain == "" and not any(finding.fault for finding in run.findings)
        assert not any("switch" in finding.advice for finding in run.findings)
        assert not (lost and run.verdict == "pass")
        for trial in run.trials:
            assert trial.status != "ok" or all(
                job.code == 0 and job.pid not in lost for job in trial.jobs
            )
        part.runs += 1
