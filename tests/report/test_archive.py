"""The evidence that a node check saves, and the archive of it."""

import json
import os
import re
import shutil
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

import gpukit as library
from gpukit import cli
from gpukit.machine.kernel_log import gpu_lines
from gpukit.report import archive, show
from gpukit.runs import Run
from gpukit.studies.parameters import read_params
from tests.helpers import CAPTURED, health, running
from tests.release import RELEASE

XID = "[ 900.000001] NVRM: Xid (PCI:0000:1a:00): 79, pid=1, GPU has fallen off the bus."
TOKEN = "hf_" + "aB3" * 11


@pytest.fixture
def check(measure):
    return lambda **params: measure(**{"notebook": "node_check", "load": False} | params)


def gathered(run, redact=False):
    """The texts that would be packed beside the report, by path. The index is on one line."""
    copy, _ = archive.gather(run, Path("gathered"), redact=redact)
    files = [file for file in copy.path.rglob("*") if file.is_file()]
    texts = {str(file.relative_to(copy.path)): file.read_text() for file in files}
    return texts | {"README.txt": " ".join(texts["README.txt"].split())}


def missing(files):
    return files["README.txt"].partition("Missing -------")[2]


def test_the_query_and_the_kernel_lines_are_those_after_the_load(node, check):
    node.nvidia({}).under_load({"/log": XID})
    node.write("/log", (CAPTURED / "dmesg.txt").read_text())
    for tool in ("dmesg", "nvidia-smi"):
        node.tool(tool, f"cat {node.root}/log")
    run = check(load=True, python=node.python)
    node.tool("nvidia-smi", "echo another machine")
    files = gathered(run)
    assert XID in files["logs/kernel-gpu.txt"] and XID in files["logs/nvidia-smi-q.txt"]
    assert "serial number 1654024070000" in files["README.txt"] and not missing(files)
    assert library.load("gathered").summary == run.summary


def test_only_lines_about_gpus_are_kept():
    kept = [
        *(CAPTURED / "dmesg.txt").read_text().splitlines()[:-1],
        "pcieport 0000:17:01.0: AER: Uncorrected (Fatal) error received",
        "vfio-pci 0000:1a:00.0: not ready 1023ms after FLR",
        "Dec 31 10:00:00 nvidia-7 kernel: amdgpu 0000:2b:00.0: amdgpu: GPU reset begin!",
    ]
    others = [
        "Dec 31 10:00:00 nvidia-7 kernel: [UFW BLOCK] SRC=10.0.0.1",
        "Kernel command line: nvidia-drm.modeset=1 netroot=iscsi:me:pw@target",
        "nvme 0000:3c:00.0: enabling device",
    ]
    assert gpu_lines([*others, *kept], ["0000:1a:00.0"]) == kept
    flood = gpu_lines([f"NVRM: {number}" for number in range(25_000)], [])
    assert flood[::10_000] == ["NVRM: 0", "[5,000 lines are left out here]", "NVRM: 24999"]


@pytest.mark.parametrize(
    ("script", "printed", "words"),
    [
        ("echo half; echo Unknown Error >&2; exit 15", "half\nUnknown Error\n", "whole: Unknown"),
        ("echo half; exec sleep 613", "half\n", "whole: no answer within 5 s"),
        ("exit 9", None, "`nvidia-smi -q` It failed: exit status 9"),
    ],
)
def test_a_tool_that_fails_changes_no_verdict(node, check, monkeypatch, script, printed, words):
    node.nvidia({})
    healthy = check()
    monkeypatch.setenv("GPUKIT_PROBE_TIMEOUT_S", "5")
    node.tool("nvidia-smi", script)
    run = check()
    files = gathered(run)
    assert run.summary == healthy.summary and not running("613")
    assert files.get("logs/nvidia-smi-q.txt") == printed and words in files["README.txt"]


def test_a_tool_that_is_missing_is_named(node, check, monkeypatch):
    (node.nvidia({}).bin / "nvidia-smi").unlink()
    monkeypatch.setenv("PATH", str(node.bin))
    run = check()
    assert run.summary == health()
    assert "cannot run nvidia-smi: No such file" in missing(gathered(run))


def test_amd_is_asked_nothing_that_clears_a_counter(node, check):
    tool = node.amd({}).bin / "amd-smi"
    node.tool("amd-smi", f'case "$*" in *--json) ;; *) echo "$*"; exit;; esac\n{tool.read_text()}')
    files = gathered(check())
    asked = [text.split() for name, text in files.items() if name.startswith("logs/amd-smi")]
    assert sorted(words[0] for words in asked) == ["bad-pages", "firmware", "metric", "static"]
    metrics = files["logs/amd-smi-metric.txt"]
    assert "--ecc" in metrics and "xgmi" not in metrics


@pytest.mark.parametrize(
    ("gpu", "expect", "times"),
    [
        ({}, {}, 0),
        ({"pids": [1]}, {}, 0),
        ({}, {"gpus": 8, "model": "B200"}, 1),
        ({"lifetime_ecc": [0, 2]}, {}, 1),
        ({"ecc": [0, 2], "rows": [0, 0, 0, 1]}, {}, 1),
    ],
)
def test_a_problem_for_the_provider_points_to_the_archive(
    node, check, monkeypatch, gpu, expect, times
):
    node.nvidia(gpu)
    shown = []
    monkeypatch.setattr(show, "display", lambda part: shown.append(part.data))
    show.verdict(check(expect=expect), "Node check")
    assert "".join(shown).count("--archive") == times


def test_health_runs_no_query(node):
    node.nvidia({}).tool("nvidia-smi", f"touch {Path.cwd()}/asked")
    assert health().verdict == "pass" and not Path("asked").exists()


def test_a_resumed_check_saves_them(node):
    node.nvidia({}).kernel_log(XID)
    run = Run.create(read_params({"notebook": "node_check", "load": False}))
    assert missing(gathered(run)).count("The check stopped before its end") == 2
    shutil.rmtree("gathered")
    files = gathered(run.measure())
    assert "NVSMI LOG" in files["logs/nvidia-smi-q.txt"] and XID in files["logs/kernel-gpu.txt"]


@pytest.mark.slow
def test_a_check_on_a_host_brings_them_back(node, gpukit):
    node.nvidia({}).kernel_log(XID)
    program = node.tool("gpukit", f'exec {sys.executable} -P -m gpukit "$@"')
    way_in = ["--hosts", "n1", "--via", "env H={host}", "--remote-gpukit", program]
    gpukit("run", "node_check", "--set", "load=false", "--out", "batch", *way_in)
    (folder,) = [file.parent for file in Path("batch/runs").glob("*/run.json")]
    assert not missing(gathered(library.load(folder)))


def test_the_index_says_why_evidence_is_missing(node, check, measure):
    without_gpu = check()
    node.nvidia({}).tool("dmesg", "echo 'Operation not permitted' >&2; exit 1")
    node.tool("journalctl", "exit 1")
    unreadable = check()
    (unreadable.folder.logs / "nvidia-smi-q.txt").unlink()
    for run, words in [
        (without_gpu, "The check found no GPU"),
        (unreadable, "could not be read (Operation not permitted)"),
        (unreadable, "has no nvidia-smi-q.txt"),
        (library.load(RELEASE / "runs/node_check-h100"), "release of gpukit that made this run"),
        (measure(notebook="scan", command="true", repeats=1), "Only a node check saves them"),
    ]:
        assert words in missing(gathered(run))
        shutil.rmtree("gathered")


def test_redaction_reaches_every_file(node, check, monkeypatch):
    monkeypatch.setattr("socket.gethostname", lambda: "osprey.acme.org")
    node.nvidia({}).kernel_log(f"Dec 31 10:00:00 OSPREY kernel: NVRM: {node.gpus[0]['uuid']}")
    files = gathered(check(), redact=True)
    told = ["osprey", "acme", node.gpus[0]["serial"], node.gpus[0]["uuid"], "1a2b3c4d5e6f7081"]
    assert not re.search("|".join(told), "".join(files.values()), re.IGNORECASE)
    assert "This archive is redacted" in files["README.txt"] and not missing(files)
    query = files["logs/nvidia-smi-q.txt"]
    assert all(version in query for version in ("580.178.04", "96.00.A5.00.1A", "G520.0282.02.02"))


def test_secrets_stay_masked(node, check, tmp_path):
    node.nvidia({}).tool("nvidia-smi", f"echo Name: serve --token {TOKEN}")
    assert TOKEN not in (check().folder.logs / "nvidia-smi-q.txt").read_text()
    killed = Run.create(read_params({"notebook": "scan", "command": "true --password pw-8f3a9c"}))
    killed.folder.log("cut", 0, "out").write_text("got pw-8f3a9c")
    files = gathered(killed)
    assert files["logs/cut.job0.out"] == "got <secret-1>"
    assert json.loads(files["run.json"])["secrets_fingerprint"] is None
    shutil.rmtree("gathered")
    shutil.rmtree(tmp_path.with_name(f"{tmp_path.name}-state"))
    files = gathered(killed)
    assert "pw-8f3a9c" not in "".join(files.values()) and "may hold secrets" in missing(files)


@pytest.mark.parametrize("redact", [False, True])
@pytest.mark.parametrize("linked", ["logs", "logs/nvidia-smi-q.txt"])
def test_no_link_is_followed(node, check, tmp_path, linked, redact):
    node.nvidia({})
    run = check()
    os.mkfifo(run.folder.logs / "pipe")
    link = run.path / linked
    link.symlink_to(link.rename(tmp_path / "outside"))
    files = gathered(run, redact)
    assert "NVSMI" not in "".join(files.values()) and "no link is followed" in missing(files)


def test_linked_records_are_refused(node, check, tmp_path):
    run = check()
    run.folder.info.symlink_to(run.folder.info.rename(tmp_path / "another.json"))
    with pytest.raises(library.Refused, match="is a link"):
        gathered(run)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["e.rar"], "must end in .zip, .tar.gz or .tgz"),
        (["absent/e.zip"], "there is no folder absent"),
        (["folder.zip"], "it is a folder"),
        (["e.zip", "--out", "r.html"], "no --out or --charts"),
        (["e.zip", "--prometheus", "m.prom"], "goes with no other option"),
    ],
)
def test_bad_input_is_refused(capsys, flags, words):
    Path("folder.zip").mkdir()
    assert cli.main(["report", str(RELEASE / "runs/scan-h100"), "--archive", *flags]) == 2
    assert words in capsys.readouterr().err and list(Path().iterdir()) == [Path("folder.zip")]


def test_an_archive_that_cannot_be_finished_leaves_the_earlier_one(monkeypatch):
    def fill_the_disk(*_):
        raise OSError(28, "No space left on device")

    Path("temp/run").mkdir(parents=True)
    Path("e.zip").write_text("earlier")
    monkeypatch.setattr(zipfile.ZipFile, "write", fill_the_disk)
    with pytest.raises(library.Refused, match="No space left"):
        archive.pack(Path("temp/run"), Path("e.zip"))
    assert Path("e.zip").read_text() == "earlier" and len(list(Path().iterdir())) == 2


@pytest.mark.slow
def test_the_command_packs_a_failed_check(node, check, gpukit, open_report, tmp_path):
    node.nvidia({}).kernel_log(XID)
    run = check()
    before = sorted(run.path.rglob("*"))
    assert gpukit("report", run.path, "--archive", "e.zip").stdout == "Archive: e.zip\n"
    shutil.unpack_archive("e.zip")
    assert sorted(run.path.rglob("*")) == before and library.load("e").summary == run.summary
    text = open_report(tmp_path / "e/report.html").inner_text("main")
    assert text.count("--archive") == 1 and "redacted" not in text
    assert gpukit("report", ".", "--redact", "--archive", "m.tgz", cwd="e").returncode == 0
    with tarfile.open("e/m.tgz") as tar:
        report = tar.extractfile("m/report.html").read().decode()
        assert {member.uname for member in tar} == {"root"}
    assert "This report is redacted" in report and node.gpus[0]["serial"] not in report


@pytest.mark.gpu
def test_a_real_gpu_gives_its_query(check):
    run = check()
    identifier = run.machine.gpus[0].serial or run.machine.gpus[0].uuid
    files = gathered(run)
    assert identifier in "".join(text for name, text in files.items() if "-smi-" in name)
    assert "It failed" not in files["README.txt"]
    shutil.rmtree("gathered")
    assert identifier not in "".join(gathered(run, redact=True).values())
