"""SIGKILL at seeded random moments, of what runs for one host of `gpukit run --hosts`."""

import time
from functools import partial

import pytest

import gpukit
from tests.faults.victims import first_found, kill, kill_one, pause, with_role

pytestmark = pytest.mark.slow


def victims_for(host, role, scene, command):
    if role == "ssh":
        return scene.cluster.clients(host, with_role(role, command))
    return with_role(role, scene.cluster.server(host))


def time_on_hosts(scene):
    """Make a whole run, and return how long its hosts took."""
    command, began = scene.start_next_jobs(), time.monotonic()
    first_found(command, scene.combined.path.exists)
    took_s = time.monotonic() - began
    assert scene.check_finished(scene.end(command)).verdict == "pass"
    return took_s


def strike_each_host(scene, command, part, hosts, life_s):
    """Kill one process of each host, and return the hosts that had one to lose."""
    began, struck = time.monotonic(), set()
    for moment_s, host in sorted((part.chance.uniform(0, life_s), host) for host in hosts):
        pause(command, began + moment_s - time.monotonic())
        role = part.next_role()
        # A host that is done has nothing more to kill, and the other must not wait for that.
        while command.poll() is None and not scene.has_come_back(host):
            if any(map(kill, victims_for(host, role, scene, command))):
                part.count(role)
                struck.add(host)
                break
            time.sleep(0.03)
    return struck


@pytest.mark.kills({"hosts": 40}, quick={"hosts": 2})
def test_a_hosts_connection_agent_gpukit_or_kernel(scene, part):
    """A host that is spared passes, and `gpukit collect --rerun` finishes the others."""
    part = part("ssh", "agent", "gpukit", "kernel")
    life_s, all_hosts = time_on_hosts(scene), set(scene.cluster.hosts)
    while part.left:
        scene.clear()
        while part.left and (hosts := all_hosts - scene.hosts_that_passed()):
            command = scene.start_next_jobs()
            struck = strike_each_host(scene, command, part, sorted(hosts)[: part.left], life_s)
            before = scene.records()
            status = scene.end(command)
            scene.check_finished(status)
            assert scene.still_has(before) and all_hosts - struck <= scene.hosts_that_passed()
            if not struck:
                life_s /= 2
        part.runs += 1
    assert scene.finish().verdict == "pass"


@pytest.mark.kills({"hosts": 160})
def test_a_job_on_a_host(scene, part):
    """Its trial comes back as crashed, no other does, and a rerun passes."""
    part = part("job")
    while part.left:
        scene.clear()
        most = part.kills_for_next_run()
        command, killed = scene.start(), set()
        first_found(command, scene.records)
        while len(killed) < most and command.poll() is None:
            if victim := kill_one(command, partial(scene.find, "job", command), part.chance):
                killed.add(victim.pid)
            pause(command, part.chance.uniform(0, 0.15))
        combined = scene.check_finished(scene.end(command))
        runs = [gpukit.load(scene.folder.path / job.folder) for job in scene.newest_jobs()]
        trials = [trial for run in runs for trial in run.trials]
        hit = [trial for trial in trials if trial.jobs[0].pid in killed]  # or it only read versions
        assert all(t.status == ("crashed" if t in hit else "ok") for t in trials)
        assert (combined.verdict == "pass") == (not hit)
        part.count(*["job"] * len(hit))
        part.runs += 1
    assert scene.finish().verdict == "pass"
