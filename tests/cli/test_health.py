"""`gpukit health`, and the metrics for Prometheus."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.release import RELEASE
from tests.standins.gallery import board, with_network


def samples(file):
    families = text_string_to_metric_families(file.read_text())
    return [sample for family in families for sample in family.samples]


def test_it_needs_no_pytorch_or_kernel_and_leaves_no_file(node, tmp_path):
    node.nvidia({"pids": [7], "use": 100, "used": 79 << 30})
    command = [sys.executable, "-X", "importtime", "-m", "gpukit", "health", "--strict"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0 and "PASS: 1 × NVIDIA H100" in result.stdout
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert imported.isdisjoint({"torch", "pandas", "papermill", "IPython", "scipy"})
    assert [path.name for path in tmp_path.iterdir()] == ["node"]


def test_it_finds_what_a_check_without_load_finds(node, gpukit, measure):
    with_network(board(node, changes={3: {"repairs": [1, 0]}}))
    result = gpukit("health", "--json", "--set", "expect.gpus=8")
    run = measure(notebook="node_check", load=False, expect={"gpus": 8}, python="absent")
    assert (result.returncode, run.trials) == (1, [])
    assert json.loads(result.stdout) == run.summary.model_dump(mode="json")


def test_a_warning_is_a_failure_only_if_strict(node, gpukit):
    node.nvidia({"limit_mw": 500_000})
    assert [gpukit("health", *more).returncode for more in ([], ["--strict"])] == [0, 1]


def test_only_a_reason_to_drain_fails_with_node_faults(node, gpukit):
    def statuses():
        options = [[], ["--node-faults"], ["--node-faults", "--strict"]]
        return [gpukit("health", "--set", "expect.driver=999", *o).returncode for o in options]

    node.nvidia({})
    assert statuses() == [1, 0, 2]
    node.nvidia({"ecc": [0, 1]})
    assert statuses() == [1, 1, 2]


def test_a_prolog_sees_the_whole_node(node, gpukit, monkeypatch):
    node.nvidia({}, {"listed": False})
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    assert gpukit("health").returncode == 0
    monkeypatch.setenv("SLURM_SCRIPT_CONTEXT", "prolog_slurmd")
    assert gpukit("health").returncode == 1


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ("load=true", "runs nothing"),
        ("notebook=history", "runs"),
        ("expect.gpu=8", "gpus"),
        ("expect.gpu_memory=80", "give a unit"),
        ("expect.driver=new", "not a version"),
    ],
)
def test_bad_input_is_refused(node, gpukit, change, words):
    result = gpukit("health", "--set", change)
    assert (result.returncode, result.stdout) == (2, "") and words in result.stderr


def test_nothing_that_clears_on_reading_is_read(node, gpukit, tmp_path):
    node.amd({})
    os.mkfifo(node.root / "sys/bus/pci/devices/0000:1a:00.0/xgmi_error")  # a reader would hang
    tool = node.bin / "amd-smi"
    tool.write_text(f'{tool.read_text()}echo "$*" >> {tmp_path}/asked\n')
    assert gpukit("health").returncode == 0
    assert "metric --json" not in (tmp_path / "asked").read_text().splitlines()


@pytest.fixture
def promtool():
    if not shutil.which("promtool") and not os.environ.get("CI"):
        pytest.skip("needs promtool")

    def check(file):
        command = ["promtool", "check", "metrics"]
        result = subprocess.run(command, input=file.read_bytes(), capture_output=True)
        assert (result.returncode, result.stderr) == (0, b"")

    return check


def test_the_metrics_hold_each_checks_worst_and_the_users_text(node, gpukit, promtool, tmp_path):
    node.nvidia({}, {"ecc": [0, 1]}, {})
    name = 'a "b"} 1\\\nc'
    result = gpukit("health", "--prometheus", "m.prom", "--set", f"name={json.dumps(name)}")
    assert result.returncode == 1
    promtool(tmp_path / "m.prom")
    found = samples(tmp_path / "m.prom")
    values = {sample.labels.get("check", sample.name): sample.value for sample in found}
    assert [values[key] for key in ("gpukit_verdict", "gpukit_node_fault", "driver.ecc")] == [
        2,
        1,
        2,
    ]
    assert {sample.labels["name"] for sample in found} == {name}


@pytest.mark.parametrize("name", ["node_check-h100", "scan", "compare", "smoke", "transfer-h200"])
def test_any_run_can_be_exported(gpukit, promtool, tmp_path, name):
    assert gpukit("report", RELEASE / "runs" / name, "--prometheus", "m.prom").returncode == 0
    promtool(tmp_path / "m.prom")
    series = [(each.name, *sorted(each.labels.items())) for each in samples(tmp_path / "m.prom")]
    assert len(set(series)) == len(series) and "gpukit_figure" in {each[0] for each in series}
