"""Connections to hosts outlast a change of the time of day."""

import time

import pytest

from gpukit.remote.fanout import HostTask, fan_out
from gpukit.remote.route import Route

# It answers only once it has had three beats, and gives up as an agent does if they stop.
HOST = """
for _ in 1 2 3; do timeout 20 head -c1 >/dev/null || exit; done
echo '{"gpukit": "result", "job": {"code": 0}}'
exit
:"""


@pytest.mark.parametrize("step_s", [3600, -3600])
def test_no_host_falls_silent_when_the_clock_is_set(monkeypatch, step_s):
    now, task = time.time, HostTask("a", {})

    def set_clock():
        monkeypatch.setattr(time, "time", lambda: now() + step_s)

    fan_out(Route(["env", "HOST={host}"], HOST, timeout_s=60), [[task]], each_second=set_clock)
    assert task.problem is None and task.result
