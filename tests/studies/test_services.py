"""Services, `before` and `after`, with real servers on the loopback interface."""

import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import gpukit as library
from gpukit.errors import Refused
from gpukit.report import scan_frames
from gpukit.report.redact import redacted_copy
from gpukit.runs import Run, describe_plan
from gpukit.studies.parameters import read_params
from gpukit.sweep.stacks import measured
from tests.helpers import eventually, python, running, said

# It tells each client its process id and how many it has served. The lock stands for the GPU.
SERVER = """
import fcntl, itertools, os, socket, sys, time
gpu = open(os.environ.get("GPU", os.devnull), "w")
if "GPU" in os.environ:
    fcntl.flock(gpu, fcntl.LOCK_EX | fcntl.LOCK_NB)
print("loading", os.environ.get("API_KEY", ""))
exec(os.environ.get("AT_START", ""))
server = socket.create_server(("127.0.0.1", int(sys.argv[1])))
print("listening")
served = 0
while True:
    with server.accept()[0] as client:
        if client.recv(1):
            served += 1
            exec(os.environ.get("AT_REQUEST", ""))
            client.sendall(b"pid %d served %d" % (os.getpid(), served))
"""
CLIENT = """
import socket, sys
client = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
client.sendall(b"?")
print(client.recv(99).decode())
"""
METRICS = {name: {"regex": name + " {number}", "unit": "count"} for name in ("served", "pid")}


@pytest.fixture
def server(tmp_path):
    """Make a service's parameters. Its last word is the test's folder, by which it is found."""
    command = [*python(SERVER), "{port}", str(tmp_path)]
    yield lambda **more: {"server": {"command": command, **more}}
    assert not running(str(tmp_path))


def parameters(services, **params):
    base = {"notebook": "scan", "command": [*python(CLIENT), "{port}"], "metrics": METRICS}
    return base | {"services": services, "repeats": 2, "warmup": 0} | params


@pytest.fixture
def scan(node, measure):
    return lambda services, **params: measure(**parameters(services, **params))


def values(run, metric):
    return run.results.value[run.results.metric == metric].tolist()


def cut_to(run, trials):
    lines = run.folder.trials.read_text().splitlines(keepends=True)
    run.folder.trials.write_text("".join(lines[:trials]))
    run.folder.write_info(run.info.model_copy(update={"finished": None}))
    return Run.load(run.path)


@pytest.mark.parametrize(("per", "starts"), [("trial", 4), ("point", 2), ("run", 1)])
def test_a_server_lasts_as_long_as_it_says(scan, server, per, starts):
    run = scan(server(per=per), axes={"n": [1, 2]})
    assert run.verdict == "pass" and len(set(values(run, "pid"))) == starts
    assert scan_frames.services(run.trials).starts.tolist() == [starts]


def test_start_up_is_recorded_and_is_not_in_the_trials_time(scan, server):
    run = scan(server(env={"AT_START": "time.sleep(0.3)"}), metrics={}, repeats=1)
    (trial,) = run.trials
    assert trial.services[0].startup_s >= 0.3
    assert values(run, "wall_time") == [trial.jobs[0].wall_s]
    assert (run.path / trial.services[0].stdout).read_text() == "loading \nlistening\n"


@pytest.mark.parametrize(
    "ready",
    [{"port": "{port}"}, {"contains": "listening"}, {"command": [*python(CLIENT), "{port}"]}],
    ids=lambda ready: next(iter(ready)),
)
def test_the_command_waits_for_the_sign(scan, server, ready):
    run = scan(server(ready=ready, env={"AT_START": "time.sleep(0.2)"}), repeats=1)
    assert run.verdict == "pass"


@pytest.mark.parametrize(("path", "status"), [("", "ok"), ("absent", "timeout")])
def test_a_url_must_answer_with_success(scan, path, status):
    web = {
        "command": "{python} -m http.server {port} --bind 127.0.0.1",
        "ready": {"url": "http://127.0.0.1:{port}/" + path},
        "timeout": 2 if path else 60,
    }
    (trial,) = scan({"web": web}, command="true", metrics={}, repeats=1).trials
    assert trial.status == status and (not path or f"/{path} " in trial.failure.message)


def test_a_server_that_never_gets_ready_fails_the_trial_with_its_log(scan, server):
    services = server(env={"AT_START": "time.sleep(600)"}, timeout=1)
    run = scan(services, command="touch ran", after="touch tidied", repeats=1)
    (trial,) = run.trials
    assert (trial.status, run.verdict) == ("timeout", "fail")
    assert "service server never got ready: after 1.0 s, nothing listens" in trial.failure.message
    assert "loading" in trial.failure.tail and (run.path / trial.failure.log).exists()
    assert any(trial.failure.log in finding.advice for finding in run.findings)
    assert not Path("ran").exists() and Path("tidied").exists()


@pytest.mark.parametrize(
    ("env", "status", "words"),
    [
        ({"AT_START": "raise MemoryError('no room')"}, "failed", "exit status 1: MemoryError"),
        ({"AT_START": "sys.exit()"}, "failed", "it must stay in the foreground"),
        ({"AT_REQUEST": "os.abort()"}, "crashed", "service server died: SIGABRT"),
    ],
)
def test_a_server_that_dies_is_blamed_and_not_its_client(scan, server, env, status, words):
    (trial,) = scan(server(env=env), repeats=1).trials
    assert (trial.status, trial.measurements) == (status, ())
    assert words in trial.failure.message and "loading" in trial.failure.tail


def test_a_client_does_not_wait_for_a_dead_server(scan, server):
    client = [*python(CLIENT + "import time; time.sleep(600)"), "{port}"]
    (trial,) = scan(server(env={"AT_REQUEST": "os.abort()"}), command=client, repeats=1).trials
    assert trial.failure.signature == "service server died: SIGABRT"


def test_a_server_that_died_is_started_and_warmed_up_again(scan, server):
    services = server(per="run", env={"AT_REQUEST": "served < 3 or os.abort()"})
    run = scan(services, warmup=1, repeats=3)
    assert [(t.warmup, t.status) for t in run.trials] == [
        *[(True, "ok"), (False, "ok"), (False, "crashed")],
        *[(True, "ok"), (False, "ok")],
    ]
    assert values(run, "served") == [2, 2] and run.verdict == "warn"


def test_another_program_on_the_port_is_not_taken_for_the_server(scan, server):
    with socket.create_server(("127.0.0.1", 0)) as other:
        (trial,) = scan(server(ready={"port": other.getsockname()[1]}), repeats=1).trials
    assert "another program already answers on port" in trial.failure.message


def test_two_services_have_a_port_each(scan, tmp_path):
    services = {name: {"command": [*python(SERVER), f"{{{name}_port}}"]} for name in "ab"}
    command = ["sh", "-c", '"$@" {a_port}; "$@" {b_port}', "sh", *python(CLIENT)]
    pids = {take: METRICS["pid"] | {"take": take} for take in ("first", "last")}
    (trial,) = scan(services, command=command, metrics=pids, repeats=1).trials
    assert [m.value for m in trial.measurements] == [service.pid for service in trial.services]


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")
def test_the_jobs_keep_off_a_services_cpus(scan, server):
    cpu = min(os.sched_getaffinity(0))
    (trial,) = scan(server(slot=f"cpus={cpu}"), repeats=1).trials
    assert trial.services[0].cpus == str(cpu)
    assert not trial.jobs[0].cpus.startswith((f"{cpu}-", f"{cpu},")) and trial.status == "ok"
    shared = scan(server(slot=f"cpus={cpu}"), slots=[f"cpus={cpu}"], repeats=1)
    assert said(shared, "pinning").startswith("warn: The service server shared CPUs")


def test_before_and_after_surround_each_trial_even_if_it_fails(scan):
    def note(word):
        return ["sh", "-c", f"echo {word}{{repeat}} >>order; test {word}{{repeat}} != job1"]

    run = scan({}, before=note("before"), command=note("job"), after=note("after"), metrics={})
    assert Path("order").read_text() == "before0\njob0\nafter0\nbefore1\njob1\nafter1\n"
    assert [(t.status, t.before.code, t.after.code) for t in run.trials] == [
        ("ok", 0, 0),
        ("failed", 0, 0),
    ]


@pytest.mark.parametrize("name", ["before", "after"])
def test_one_that_fails_voids_the_trial(scan, name):
    failing = {name: ["sh", "-c", "echo no room >&2; exit 3"]}
    (trial,) = scan({}, command="touch ran", metrics={}, repeats=1, **failing).trials
    assert trial.failure.message == f"the `{name}` command: exit status 3: no room"
    assert not trial.measurements and Path("ran").exists() == (name == "after")


@pytest.mark.parametrize("per", ["trial", "point", "run"])
def test_a_resumed_scan_starts_its_server_again_and_warms_it_up(scan, server, per):
    run = scan(server(per=per), axes={"n": [1, 2]}, warmup=1)
    resumed = cut_to(run, 2).measure()
    assert resumed.results.trial.tolist() == run.results.trial.tolist()
    assert resumed.verdict == "pass" and resumed.trials[:2] == run.trials[:2]
    assert per == "trial" or min(values(resumed, "served")) > 1


def test_secrets_reach_the_server_and_no_record(scan, server, tmp_path):
    key, password = "made-up-8f3a9c", "other-41b7d6"
    services = server(per="run", env={"API_KEY": key, "AT_REQUEST": "served < 2 or os.abort()"})
    services["server"]["command"] = [*services["server"]["command"], "--password", password]
    params = {"before": ["echo", key], "after": ["echo", password], "repeats": 3}
    plan = "\n".join(describe_plan(read_params(parameters(services, **params))))
    assert "service server, per run" in plan and "before: echo" in plan
    run = scan(services, **params)
    assert "loading <secret-" in (run.path / run.trials[2].services[0].stdout).read_text()
    copy = redacted_copy(run, tmp_path / "copy")
    texts = {file: file.read_text() for file in tmp_path.rglob("*.*") if file.is_file()}
    assert not any(key in text or password in text for text in [plan, *texts.values()])
    assert not any(str(tmp_path) in texts[file] for file in texts if copy.path in file.parents)


@pytest.mark.parametrize(
    ("service", "words"),
    [
        ({"command": "no-such-server"}, "service s: the program 'no-such-server' is not on PATH"),
        ({"command": "true {portt}"}, "did you mean port"),
        ({"command": "true {n}", "per": "run"}, "it uses {n}, which changes"),
        ({"command": "true {workdir}", "per": "point"}, "Give it a shorter `per`"),
        ({"command": "true", "ready": {"port": "http"}}, "must come to a port's number"),
        ({"command": "true", "ready": {"url": "file:///x"}}, "must start with http"),
        ({"command": "true", "slot": "cpus=9999"}, "slot cpus=9999"),
        ({"command": "true", "per": "round"}, "per"),
        ({"command": "true > log &"}, "no shell reads the command's >"),
        ({"command": "true", "ready": {"command": "true | true"}}, "no shell reads"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_runs(scan, service, words):
    with pytest.raises(Refused, match=words):
        scan({"s": service}, axes={"n": [1, 2]})
    assert not Path("outputs").exists()


@pytest.mark.parametrize("notebook", ["scan", "smoke"])
@pytest.mark.parametrize("name", ["before", "after"])
@pytest.mark.parametrize("lines", ["rm -f scratch && cp data scratch", "sync\nrm -f scratch\n"])
def test_a_shells_lines_are_not_handed_to_their_first_program(notebook, name, lines):
    with pytest.raises(Refused, match=f"{name}: no shell reads"):
        read_params({"notebook": notebook, "command": "true", name: lines})


def test_a_variable_that_changes_is_not_silently_kept_from_a_shared_server(scan, server, measure):
    varied = {"axes": {"n": [1, 2]}, "env": {"THREADS": "{n}"}}
    with pytest.raises(Refused, match="service server: THREADS changes"):
        scan(server(per="run"), **varied)
    cases = {"a": {"matrix": varied["axes"], "env": varied["env"]}}
    with pytest.raises(Refused, match="service server: THREADS changes"):
        measure(notebook="smoke", command="true", services=server(per="run"), cases=cases)
    assert values(scan(server(per="run", env={"THREADS": 1}), **varied), "served") == [1, 2, 3, 4]


@pytest.fixture
def compare(scan, server):
    def run(per, **params):
        stacks = {name: {"env": {"AT_START": f"print({name!r})"}} for name in ("old", "new")}
        base = {"notebook": "compare", "stacks": stacks, "metrics": {"served": METRICS["served"]}}
        return scan(server(per=per, env={"GPU": "gpu"}), **base | {"axes": {"n": [1, 2]}} | params)

    return run


@pytest.mark.parametrize(("per", "starts"), [("trial", 8), ("point", 8), ("run", 4)])
def test_stacks_never_hold_the_gpu_at_once_and_no_server_sees_two_rounds(compare, per, starts):
    run = compare(per, warmup=0)
    served = {}
    for trial in measured(run.trials):
        assert trial.status == "ok"
        served.setdefault(trial.services[0].stdout, set()).add((trial.stack, trial.repeat))
    assert len(served) == starts
    for log, ((stack, _),) in served.items():
        assert stack in (run.path / log).read_text()


def test_a_resumed_comparison_keeps_its_order_and_warms_each_server_up(compare):
    run = compare("run", warmup=1)
    resumed = cut_to(run, 5).measure()
    assert resumed.results.trial.tolist() == run.results.trial.tolist()
    assert min(values(resumed, "served")) > 1


def test_a_stacks_own_server_that_cannot_start_is_a_new_failure(compare):
    broken = {"services": {"server": {"command": "false"}}}
    run = compare("run", stacks={"old": {}, "new": broken}, axes={})
    assert "newly fails in new: service server died: exit status 1" in said(run, "failures")


def test_stored_repeats_that_shared_a_server_give_no_interval(scan, server, measure):
    runs = [str(scan(server(per="run"), repeats=3).path) for _ in range(2)]
    run = measure(notebook="compare", stacks={"old": {"runs": runs[0]}, "new": {"runs": runs[1]}})
    assert {(c.observations, c.low) for c in run.summary.comparisons} == {(1, None)}
    assert "at least 3 starts of each server" in run.findings[0].advice


@pytest.mark.parametrize(("per", "served"), [("trial", [1, 1]), ("run", [1, 2])])
def test_smoke_cases_have_a_server_each_or_share_one(node, measure, server, per, served):
    cases = {
        name: {"expect": [{"contains": f"served {number}"}]}
        for name, number in zip("ab", served, strict=True)
    }
    client = [*python(CLIENT), "{port}"]
    run = measure(notebook="smoke", command=client, services=server(per=per), cases=cases)
    assert [trial.status for trial in run.trials] == ["ok", "ok"]


def test_a_smoke_plan_lists_what_runs_around_each_case(node):
    cases = {"a": {"before": "touch made", "services": {"idle": {"command": "sleep 9"}}}}
    params = {"notebook": "smoke", "command": "true", "after": "rm made", "cases": cases}
    plan = [line.strip() for line in describe_plan(read_params(params))]
    assert {"service idle, per trial: sleep 9", "before: touch made", "after: rm made"} <= set(plan)


def test_a_smoke_case_fails_with_its_servers_log_and_the_others_go_on(node, measure, server):
    dying = server(env={"AT_START": "raise MemoryError"})
    cases = {"a": {"services": dying}, "b": {"before": "touch made", "command": "cat made"}}
    run = measure(notebook="smoke", command="true", cases=cases)
    assert "service server died: exit status 1: MemoryError" in said(run, "a")
    assert "service-server.err" in run.findings[0].advice and said(run, "b").startswith("pass")


@pytest.mark.parametrize("moment", ["AT_START", "AT_REQUEST"])
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT], ids=lambda each: each.name)
@pytest.mark.parametrize("route", ["library", pytest.param("command", marks=pytest.mark.slow)])
def test_nothing_survives_a_run_that_is_stopped_and_it_resumes(
    node, server, tmp_path, route, number, moment
):
    # The first time, the server starts a worker in a session of its own, and then both hang.
    hang = "os.fork() or (os.setsid(), open('hung', 'w')); time.sleep(600)"
    services = server(per="run", env={moment: f"os.path.exists('hung') or exec({hang!r})"})
    Path("p.yml").write_text(json.dumps(parameters(services)))
    words = {
        "library": ["-c", "import gpukit; gpukit.measure('p.yml', out='run')"],
        "command": ["-m", "gpukit", "run", "p.yml", "--out", "run"],
    }
    with subprocess.Popen([sys.executable, *words[route]], start_new_session=True) as process:
        eventually(Path("hung").exists)
        assert len(running(str(tmp_path))) == 2
        os.killpg(process.pid, number)
    eventually(lambda: not running(str(tmp_path)))
    run = library.load("run").wait_for_jobs()
    assert not run.complete and not run.trials
    assert run.measure().verdict == "pass"


@pytest.mark.slow
def test_the_shipped_scan_of_a_server_draws_latency_against_throughput(node, open_report):
    run = library.run("scan_server", set={"axes.clients": [1, 2], "metrics.p99.max": 10_000})
    assert run.verdict == "pass" and said(run, "bounds").endswith("is within the bounds.")
    chart = open_report(run.folder.report).locator(".chart").first.text_content()
    assert "Latency against throughput" in chart and "max 10,000" in chart
