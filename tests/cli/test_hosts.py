"""`--hosts` through other ways in than ssh, and what it says of hosts that go wrong."""

import errno
import json
import sys
from pathlib import Path

import pytest

from gpukit import cli, load
from gpukit.cluster.health import summarise
from gpukit.remote import fanout
from gpukit.remote.channel import append_piece
from gpukit.remote.fanout import HostTask
from gpukit.studies.history.batch import Batch
from tests.helpers import health


@pytest.fixture
def on_hosts(node, capsys):
    """Check hosts whose way in is a shell's lines, which get the host's name and the command."""
    program = node.tool("gpukit", f'exec {sys.executable} -P -m gpukit "$@"')

    def check(lines, *flags, hosts="a"):
        way_in = node.tool("way-in", f"host=$1; shift\n{lines}")
        words = ["health", "--json", "--hosts", hosts, "--via", f"{way_in} {{host}}"]
        status = cli.main([*words, "--remote-gpukit", str(program), *flags])
        return status, json.loads(capsys.readouterr().out)

    return check


def test_hosts_that_say_the_same_share_a_finding(on_hosts, node):
    node.nvidia({}, {})
    banner = "printf 'Welcome to %s \\377 {\"gpukit\" ' $host; echo 'a warning' >&2"
    status, summary = on_hosts(f'{banner}; exec "$@"', "--set", "expect.gpus=2", hosts="n[1-2]")
    assert (status, summary["drain"], len(summary["findings"])) == (0, "", 1)
    assert summary["headline"].startswith("2 of 2 hosts passed. n[1-2]: 2 × NVIDIA H100")
    assert summary["hosts"]["n2"]["verdict"] == "pass"


def test_a_faulty_host_is_the_only_one_to_drain(on_hosts, node, tmp_path):
    node.nvidia({"ecc": [0, 3]})
    (tmp_path / "n2.json").write_text(node.file.read_text())
    node.gpus.clear()
    node.nvidia({})
    lines = f'[ $host = n2 ] && export GPUKIT_TEST_NODE={tmp_path}/n2.json; exec "$@"'
    status, summary = on_hosts(lines, "--node-faults", hosts="n[1-2]")
    assert (status, summary["drain"]) == (1, "n2")
    assert summary["headline"].startswith("1 of 2 hosts passed. n2: GPU 0")


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("echo 'pods \"a\" not found' >&2; exit 1", 'could not be reached: pods "a" not found'),
        ('exec "$@" </dev/null', "must pass that on, as `kubectl exec -i` does"),
        ('exec script -qec "$*" /dev/null', "got a terminal. Take -t"),
        ("exec sleep 600", "it was silent for 3 s"),
        ("echo \"gpukit: error: invalid choice: 'agent'\" >&2; exit 2", "too old. Add --install"),
        ('echo \'{"gpukit": "hello", "version": "9", "port": 1}\'; cat >/dev/null', "has gpukit 9"),
        ('printf \'{"gpukit": "hel\'', "broke off in the middle"),
        ('"$@" | sed -u "/hello/q"', "the connection dropped"),
    ],
)
def test_a_host_that_gives_no_answer_fails_with_the_cause(on_hosts, lines, cause):
    timeout = "3s" if "silent" in cause else "1min"
    status, summary = on_hosts(lines, "--host-timeout", timeout, "--node-faults")
    assert (status, summary["verdict"], summary["hosts"]) == (1, "fail", {"a": None})
    assert cause in summary["headline"] and summary["drain"] == ""


def test_a_check_that_hangs_is_given_up(on_hosts, node):
    node.nvidia({}, hang_s=600)
    assert "had not ended after 2 s" in on_hosts('exec "$@"', "--time", "2s")[1]["headline"]


def test_an_installation_that_hangs_is_given_up(on_hosts):
    lines = """while echo '{"gpukit": "installing"}'; do sleep 0.2; done"""
    assert "--install had not ended after 2" in on_hosts(lines, "--time", "2s")[1]["headline"]


@pytest.mark.slow
def test_a_full_disk_here_fails_only_that_host(node, monkeypatch, tmp_path):
    def append_unless_full(folder, message):
        if folder.name.startswith("a-"):
            raise OSError(errno.ENOSPC, "No space left on device")
        append_piece(folder, message)

    monkeypatch.setattr(fanout, "append_piece", append_unless_full)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    program = node.tool("gpukit", f'exec {sys.executable} -P -m gpukit "$@"')
    words = ["run", "scan", "--hosts=a,b", "--via=env H={host}", f"--remote-gpukit={program}"]
    assert cli.main([*words, "--set=command=[true]", "--set=repeats=1", "--out=b"]) == 1
    full = Batch.read(Path("b")).jobs[0]
    assert "could not be saved on this machine: No space left" in full.problem
    assert Path(full.problem.partition("stays in ")[2].removesuffix(" there"), "run").is_dir()
    assert load("b/runs/b-1").complete


def test_a_host_with_fewer_gpus_than_the_others_warns(node):
    node.nvidia({})
    summary = health().model_dump()
    tasks = [
        HostTask(host, {}, result={"summary": summary, "gpus": ["H100"] * number})
        for host, number in {"n1": 8, "n2": 7, "n3": 8}.items()
    ]
    assert summarise(tasks).headline.endswith("n2: 7 × H100, where n[1,3] has 8.")
    tasks[1].result["gpus"][0] = "unidentified GPU"
    assert summarise(tasks).headline.endswith("n2: 7 × H100, where n[1,3] has 8.")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("run scan --install", "--install needs --hosts"),
        ("health --time 1min", "--time needs --hosts"),
        ("run scan --hosts a --slurm", "not both"),
        ("run scan --hosts a --detach", "--detach needs --slurm"),
        ("run scan --hosts a[1-", "not a list of hosts"),
        ("health --hosts=", "empty"),
        ("health --hosts a --via kubectl", "must hold {host}"),
        ("health --hosts a --prometheus x", "use --json"),
        ("health --hosts a --set references=absent.yml", "cannot read"),
        ("run fabric --hosts a,b --fanout 1", "not for a fabric test"),
    ],
)
def test_flags_that_make_no_sense_are_refused(node, capsys, words, cause):
    assert cli.main(words.split()) == 2 and cause in capsys.readouterr().err


def test_a_dry_run_shows_each_hosts_command(node, capsys):
    assert cli.main(["run", "node_check", "--hosts", "n[1-2]", "--dry-run"]) == 0
    assert capsys.readouterr().out.splitlines()[1] == "n2: ssh -T -oBatchMode=yes n2 sh"


@pytest.mark.parametrize("name", ["../outside", "/tmp/outside"])
def test_a_host_cannot_write_outside_its_folder(tmp_path, name):
    with pytest.raises(ValueError, match="outside the run folder"):
        append_piece(tmp_path / "run", {"name": name, "data": ""})


def test_hosts_with_like_names_get_folders_of_their_own():
    batch = Batch(name="b", root=".")
    jobs = batch.add_jobs(["a/b", "a:b", "n", "n-1"]) + batch.add_jobs(["n"])
    assert [job.folder[5:] for job in jobs] == ["a-b-1", "a-b-2", "n-1", "n-1-1", "n-2"]
