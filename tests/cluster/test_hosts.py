"""Running on hosts, through real sshd servers in network namespaces."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

import gpukit as library
from tests.helpers import eventually, said, write_notebook
from tests.standins.ssh_cluster import running_cluster

pytestmark = pytest.mark.slow

TOKEN = "hf_" + "aB3dE5gH7" * 4


@pytest.fixture(scope="module")
def machines():
    with running_cluster(3) as cluster:
        yield cluster


@pytest.fixture
def cluster(machines):
    yield machines
    machines.heal()


def scan(shell_lines, **more):
    params = {"notebook": "scan", "command": ["sh", "-c", shell_lines], "repeats": 1, "warmup": 0}
    Path("p.yml").write_text(json.dumps(params | more))
    return "p.yml"


def start(cluster, *arguments):
    """Start a scan that runs until it is stopped, and wait until it does on n1 and n2."""
    command = cluster.command("run", scan("touch $(uname -n); sleep 600"), "--out", "b", *arguments)
    options = {"env": cluster.env, "stdout": subprocess.PIPE, "text": True}
    process = subprocess.Popen([*command, "--hosts", "n[1-2]"], start_new_session=True, **options)
    eventually(lambda: Path("n1").exists() and Path("n2").exists())
    return process


def job_findings():
    return [f.message for f in library.load("b/combined").findings if f.check == "job"]


def test_runs_come_back_and_only_an_unreachable_host_is_rerun(cluster):
    cluster.cut("n3", "ssh")
    # A printed figure is the same on each host, as the wall time of so short a job is not.
    lines = "uname -n >>ran; printf 'a\\0b' >{workdir}/kept; echo 100 img/s"
    file = scan(lines, metrics={"rate": {"regex": "{number} img/s"}})
    result = cluster.gpukit("run", file, "--hosts", "n[1-3]", "--out", "b")
    assert result.returncode == 1 and "Jobs: 2 completed, 1 unreachable" in result.stdout
    (finding,) = job_findings()
    assert finding.startswith("n3: it could not be reached: ssh: connect to host")
    run = library.load("b/runs/n2-1")
    assert (run.machine.host, run.verdict) == ("n2", "pass") and run.folder.report.exists()
    assert [file.read_bytes() for file in run.folder.work.rglob("kept")] == [b"a\0b"]

    cluster.heal()
    result = cluster.gpukit("collect", "b", "--rerun")
    assert result.returncode == 0, result.stdout
    assert sorted(Path("ran").read_text().split()) == ["n1", "n2", "n3"]
    assert "on n[1-3]" in said(library.load("b/combined"), "run")
    assert cluster.is_idle() and not list(cluster.home.glob("n[1-3]/tmp/gpukit-*"))


def test_a_host_that_drops_and_one_that_falls_silent_are_findings(cluster):
    with start(cluster, "--host-timeout", "15s") as process:
        cluster.kill("n1", signal.SIGKILL, "sshd")
        cluster.cut("n2", "ssh")
        assert process.wait() == 1
    dropped, silent = sorted(job_findings())
    assert dropped.startswith("n1: the connection dropped")
    assert silent.startswith("n2: it stopped answering, and was silent for 15 s")
    kept = Path(silent.partition("stays in ")[2].removesuffix(" there."))
    assert not library.load(kept / "run").complete

    def left_on(host):  # sshd itself waits for TCP to give up
        return [
            p for p in cluster.processes(host) if "sshd" not in Path(f"/proc/{p}/comm").read_text()
        ]

    eventually(lambda: not left_on("n1") and not left_on("n2"))


def test_a_run_that_hangs_is_stopped_at_its_time_limit(cluster):
    result = cluster.gpukit("run", scan("sleep 600"), "--hosts", "n1", "--time", "3s", "--out", "b")
    assert result.returncode == 1 and "n1: its run did not finish: timed out" in job_findings()[0]
    assert cluster.is_idle()


def test_ctrl_c_stops_every_host_and_brings_back_what_there_is(cluster):
    with start(cluster) as process:
        os.killpg(process.pid, signal.SIGINT)  # as a terminal sends it
        assert process.wait() == 130
    eventually(cluster.is_idle, 10)
    assert not library.load("b/runs/n1-1").complete
    assert cluster.gpukit("collect", "b").returncode == 1
    assert job_findings() == ["n1: it was interrupted.", "n2: it was interrupted."]


def test_nothing_is_left_running_when_gpukit_is_killed(cluster):
    with start(cluster) as process:
        assert "still measuring" in cluster.gpukit("collect", "b").stderr
        process.kill()
    eventually(cluster.is_idle)
    assert cluster.gpukit("collect", "b").returncode == 1
    assert "still under way when gpukit was killed" in job_findings()[0]


def test_a_secret_reaches_the_job_and_is_on_no_command_line(cluster):
    lines = 'cat /proc/[0-9]*/cmdline >seen 2>/dev/null; printf %s "$HF_TOKEN" >got'
    file = scan(lines, env={"HF_TOKEN": TOKEN})
    assert cluster.gpukit("run", file, "--hosts", "n1", "--out", "b").returncode == 0
    seen = Path("seen").read_text(errors="replace")
    assert Path("got").read_text() == TOKEN and "agent" in seen and TOKEN not in seen
    places = [Path("b"), cluster.home / "n1"]
    files = [file for place in places for file in place.rglob("*") if file.is_file()]
    assert [file for file in files if TOKEN.encode() in file.read_bytes()] == [
        Path("b/parameters.yml")
    ]
    assert Path("b/parameters.yml").stat().st_mode & 0o077 == 0


def test_host_keys_are_checked_as_the_configuration_says(cluster):
    known, config = cluster.home / "known-hosts", cluster.home / "ssh-config"
    keys, settings = known.read_text(), config.read_text()
    try:
        known.write_text("")
        refused = cluster.gpukit("health", "--hosts", "n1")
        assert refused.returncode == 1 and "Host key verification failed" in refused.stdout
        assert known.read_text() == ""
        config.write_text(f"StrictHostKeyChecking accept-new\n{settings}")
        assert cluster.gpukit("health", "--hosts", "n1").returncode == 0
    finally:
        known.write_text(keys)
        config.write_text(settings)


def test_an_own_notebook_travels_and_may_be_reached_another_way(cluster):
    cells = [
        "from gpukit.notebook import lab\nrun = lab.start('scan', globals())",
        "print('version', version, 'ran in', __import__('socket').gethostname())",
    ]
    write_notebook("mine.ipynb", "command = ['true']\nrepeats = 1\nversion = ''", *cells)
    flags = ["--via", "ssh -o 'ConnectTimeout 30' {host}", "--set", "version=7.10"]
    assert (
        cluster.gpukit("run", "mine.ipynb", "--hosts", "n2", *flags, "--out", "b").returncode == 0
    )
    assert "version 7.10 ran in n2" in Path("b/runs/n2-1/report.html").read_text()


def test_an_installation_that_fails_says_why(cluster):
    settings = cluster.home / "n3/home/.config/pip/pip.conf"
    settings.parent.mkdir(parents=True)
    settings.write_text("[global]\nno-index = true\n")
    result = cluster.gpukit("health", "--hosts", "n3", "--install", "--json")
    (finding,) = json.loads(result.stdout)["findings"]
    assert "could not install gpukit's dependencies" in finding["message"]
    assert "No matching distribution" in finding["message"] and cluster.is_idle()


def test_install_puts_this_version_on_a_host_once(node, gpukit, tmp_path):
    """The host is this machine, since a namespace cannot reach an index of packages."""
    here = ["--hosts", "a", "--via", f"env -u PYTHONPATH XDG_CACHE_HOME='{tmp_path}/{{host}} b'"]
    missing = [*here, "--remote-gpukit", "~/absent", "--out", "b"]
    assert gpukit("run", scan("echo '{python}' >python"), *missing).returncode == 1
    assert "it has no gpukit" in job_findings()[0] and "--install" in job_findings()[0]

    result = gpukit("collect", "b", "--rerun", "--install")
    assert result.returncode == 0 and "1 installing" in result.stdout, result.stdout
    (place,) = (tmp_path / "a b/gpukit").iterdir()
    assert Path("python").read_text().strip() == str(place / "env/bin/python")
    (installed,) = place.glob("env/lib/*/site-packages/gpukit/runs.py")
    assert installed.read_bytes() == Path(library.__file__).with_name("runs.py").read_bytes()

    made = (place / "env/pyvenv.cfg").stat().st_mtime_ns
    assert gpukit("health", *here, "--install").returncode == 0
    assert (place / "env/pyvenv.cfg").stat().st_mtime_ns == made
