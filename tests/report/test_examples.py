"""Run folders that earlier releases wrote must keep opening, with the same verdicts."""

import json
import re

import pandas as pd
import pytest

import gpukit
from tests.helpers import EXAMPLES


@pytest.fixture(params=sorted(EXAMPLES.glob("*/run.json")), ids=lambda file: file.parent.name)
def example(request):
    return request.param.parent


def test_an_example_opens_whole(example):
    run = gpukit.load(example)
    assert run.verdict == json.loads((example / "summary.json").read_text())["verdict"]
    stored = pd.read_csv(example / "results.csv")
    assert run.results.value.tolist() == pytest.approx(stored.value.tolist(), nan_ok=True)


def test_an_example_names_no_real_gpu(example):
    records = (example / "run.json").read_text() + (example / "trials.jsonl").read_text()
    assert set(re.findall(r"GPU-([0-9a-f]{8})-", records)) == {"00000000"}
    assert all(gpu.serial.startswith("masked") for gpu in gpukit.load(example).machine.gpus)


@pytest.mark.slow
def test_an_examples_report_is_rebuilt_and_drawn(example, gpukit, open_report, tmp_path):
    assert gpukit("report", example, "--out", "report.html").returncode == 0
    assert open_report(tmp_path / "report.html").locator(".chart").count() >= 1
