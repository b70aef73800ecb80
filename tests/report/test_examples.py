"""The real runs in outputs/examples."""

import re

import pytest

import gpukit as library
from tests.helpers import EXAMPLES

CHARTS = {
    "compare-h100": 2,
    "node_check-h100": 8,
    "scan-h100": 2,
    "smoke-h100": 2,
    "transfer-h200": 2,
    "transfer_mercury-h100": 1,
    "transfer_mercury_faults-h100": 0,
}


@pytest.fixture(params=sorted(EXAMPLES.glob("*/run.json")), ids=lambda file: file.parent.name)
def example(request):
    return request.param.parent


def test_an_example_is_whole_and_names_no_real_gpu(example):
    records = (example / "run.json").read_text() + (example / "trials.jsonl").read_text()
    assert set(re.findall(r"GPU-([0-9a-f]{8})-", records)) == {"00000000"}
    run = library.load(example)
    assert run.complete and all(gpu.serial.startswith("masked") for gpu in run.machine.gpus)


@pytest.mark.slow
def test_an_examples_report_shows_its_method_and_draws_its_data(
    example, gpukit, open_report, tmp_path
):
    assert gpukit("report", example, "--out", "report.html").returncode == 0
    page = open_report(tmp_path / "report.html")
    assert page.locator(".chart").count() == CHARTS[example.name]
    for chart in page.locator(".chart").all():
        drawn = [mark.bounding_box() for mark in chart.locator(".role-mark path").all()]
        assert any(box and box["width"] > 20 for box in drawn) or len(drawn) > 3
    text = page.inner_text("main")
    assert "How it measures" in text and "The plan" in text
    assert library.load(example).results.trial[0] in text
