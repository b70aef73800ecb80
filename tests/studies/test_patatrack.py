"""`gpukit scan`, with a stand-in for cmsRun that executes the configuration that it is given."""

import json
import os
import sys

import pytest

import gpukit as library
from gpukit.parse import parse_file
from tests.standins.node import HERE

CONFIG = """
import FWCore.ParameterSet.Config as cms
from menu import TRIGGER

process = cms.Process("HLT")
process.schedule = cms.Schedule(cms.Path(cms.EDAnalyzer(TRIGGER)))
process.maxEvents.input = cms.untracked.int32(5)
"""


@pytest.fixture
def launches(node, tmp_path, monkeypatch):
    node.amd({}).tool("cmsRun", f'exec "{sys.executable}" -S "{HERE / "cmsrun.py"}" "$@"')
    (tmp_path / "hlt.py").write_text(CONFIG)
    (tmp_path / "menu.py").write_text("TRIGGER = 'Trigger'")
    file = tmp_path / "launches"
    monkeypatch.setenv("CMSRUN_LAUNCHES", str(file))
    return lambda: [json.loads(line) for line in file.read_text().splitlines()]


@pytest.mark.slow
def test_a_physicists_scan(launches, gpukit, tmp_path, monkeypatch):
    monkeypatch.setenv("CMSRUN_ABORTS", "8")
    cpu = max(os.sched_getaffinity(0))
    flags = "-e 10300 --event-resolution 10 --event-skip 300 -r 4 --wait 0.01 -j 1 --steps 1 2 -s 0"
    flags += f" --slot cpus={cpu}:amd=0 --csv scan/hlt.csv -l logs"
    result = gpukit("scan", "hlt.py", *flags.split())
    assert result.returncode == 0 and "Report: " in result.stderr
    for line in [
        "1 visible AMD ROCm GPUs:\n  0: AMD Instinct MI300X",
        "  - steps:        [1, 2]",
        "Benchmarking only the input\nWarming up\n",
        "Running 4 times over 10300 events with 1 jobs, each with 2 threads, 0 streams, and 1 GPUs",
        "  2000.0 ±   0.0 ev/s (10000 events)\n --------------------\n  2000.0 ±   0.0 ev/s, ",
        "The underlying cmsRun job was killed by signal 6",
        "See logs/scan_1/step0001/pid",
        "1 job failed, this measurement will be ignored",
        "  1000.0 ±   0.0 ev/s (based on 3 measurements)",
    ]:
        assert line in result.stdout
    rows = parse_file("patatrack-csv", tmp_path / "scan/hlt.csv")
    assert [round(row.throughput, 1) for row in rows] == [1000] * 3 + [2000] * 4
    assert len(list(tmp_path.glob("logs/scan_2/step000?/pid*/resources.json"))) == 4
    assert launches()[0]["schedule"] == ["GenericConsumer"]
    last = {"threads": 2, "streams": 0, "events": 10300, "cpus": [cpu], "hip": "0"}
    assert launches()[-1] == last | {"schedule": ["Trigger"]}
    run = library.load(next((tmp_path / "outputs").iterdir()))
    assert run.verdict == "warn" and run.folder.report.exists()
    assert "SIGABRT: HcalProducer:hltHcal" in run.findings[1].message


@pytest.mark.slow
def test_other_options_and_an_earlier_csv_is_kept(launches, gpukit, tmp_path):
    (tmp_path / "scan.csv").write_text("earlier")
    flags = "-t 3 --min-step 2 --max-step 3 -r 1 -e 1000 --events-extra-per-thread 500"
    flags += " --events-limit 2000 --no-warmup --no-input-benchmark --no-logdir --no-csv-header"
    result = gpukit("scan", "hlt.py", *flags.split(), "-S", "c=:amd=", "-S", "e=90000")
    assert "Running once over 2000 events with 2 jobs" in result.stdout
    assert "(1700-89700 events, " in result.stdout
    found = sorted(
        (job["streams"], job["threads"], job["events"], job["hip"]) for job in launches()
    )
    assert found == [(2, 3, 2000, ""), (2, 3, 90000, None), (3, 3, 2000, ""), (3, 3, 90000, None)]
    assert (tmp_path / "scan.csv").read_text().startswith("2, 0.")
    assert (tmp_path / "scan.csv.old1").read_text() == "earlier"
    assert not (tmp_path / "logs").exists()


@pytest.mark.parametrize(
    "logger", ["", "cerr=cms.untracked.PSet(enable=cms.untracked.bool(False))"]
)
def test_the_summary_is_printed_whatever_the_users_logger(launches, measure, tmp_path, logger):
    own = f'process.MessageLogger = cms.Service("MessageLogger", {logger})'
    (tmp_path / "hlt.py").write_text(CONFIG + own)
    cmsrun = {"config": "hlt.py", "threads": "1"}
    run = measure(notebook="scan", cmsrun=cmsrun, repeats=1, warmup=0)
    assert [trial.status for trial in run.trials] == ["ok"]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--input-xml report.xml", "--input-xml: not supported"),
        ("-R", "--reference-benchmark: not supported"),
        ("--csv node", "is a folder"),
        ("--csv hlt.py/a.csv", "cannot write"),
        ("-r 0", "--repeats 0"),
        ("-E cmsRunGlibC", "'cmsRunGlibC' is not on PATH"),
        ("-e 200", "no rate to fit"),
        ("--slot amd=1", "no AMD GPU 1"),
    ],
)
def test_refusals_name_the_flag(launches, gpukit, flags, words):
    result = gpukit("scan", "hlt.py", *flags.split())
    assert result.returncode == 2 and words in result.stderr
