"""Past each limit comes a clear message."""

from pathlib import Path

import pytest

from gpukit import limits
from gpukit.errors import Refused
from gpukit.parse import parse_file
from gpukit.runs import Run
from gpukit.studies.parameters import read_params

LAUGHS = "a0: &a0 [x, x, x, x]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(20)
)
USES = ", ".join(f"e{n + 1}: [e{n}, e{n}]" for n in range(30))
SLOW = "(a|aa)+[bc]"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("scan\n#" + "x" * 2**20, "over 1 MiB"),
        ("scan\naxes: " + "[" * 100_000, "nests deeper than 32"),
        (f"scan\n{LAUGHS}", "expands to over 100,000 values"),
        (
            f"scan\ncommand: x\naxes: {{a: &n {list(range(200))}, b: *n, c: *n}}",
            "limit is 1,000,000",
        ),
        ("scan\ncommand: 'true'\nslots: cpus=0-99999999999", "at or below 65535"),
        ("scan\ncommand: 'true'\nslots: cpus=" + "0-65535," * 9999 + "1", "at most 65,536"),
        (
            f"smoke\ncommand: x\ncases: {{a: {{matrix: {{a: &n {list(range(200))}, b: *n}}}}}}",
            "10,000",
        ),
        (
            f"smoke\ncommand: x\nexpect: e30\nexpectations: {{e0: [], {USES}}}\ncases: {{a: }}",
            "10,000",
        ),
    ],
    ids=["size", "nesting", "aliases", "trials", "range", "ranges", "cases", "expectations"],
)
def test_a_file_past_a_limit_is_refused(node, tmp_path, text, words):
    (tmp_path / "p.yml").write_text(f"notebook: {text}")
    with pytest.raises(Refused, match=words) as refusal:
        Run.create(read_params("p.yml"))
    assert len(str(refusal.value)) < 500


def test_a_job_that_floods_its_log_is_stopped(measure, monkeypatch):
    monkeypatch.setenv("GPUKIT_LOG_LIMIT_GIB", "0.001")
    flood = ["sh", "-c", "yes | head -c 2000000; sleep 600"]
    (trial,) = measure(notebook="scan", command=flood, repeats=1, warmup=0).trials
    assert trial.status == "failed" and "GPUKIT_LOG_LIMIT_GIB" in trial.failure.message


@pytest.mark.parametrize("format_name", ["osu", "lspci"])
def test_endless_input_is_refused(monkeypatch, format_name):
    monkeypatch.setenv("GPUKIT_LOG_LIMIT_GIB", "0.01")
    monkeypatch.setattr(limits, "LISTING_CHARS", 1 << 20)
    with pytest.raises(Refused, match="the limit for"):
        parse_file(format_name, Path("/dev/urandom"))


@pytest.mark.parametrize(
    "params",
    [
        {"notebook": "scan", "metrics": {"m": {"regex": SLOW}}, "repeats": 1, "warmup": 0},
        {"notebook": "smoke", "cases": {"a": {"expect": {"count": SLOW, "equals": 0}}}},
        {"notebook": "smoke", "cases": {"a": {"expect": {"loss": SLOW}}}},
    ],
)
def test_a_slow_regex_fails_its_trial(measure, monkeypatch, params):
    monkeypatch.setattr(limits, "REGEX_CPU_S", 0.2)
    run = measure(command=["echo", "a" * 60], **params)
    assert run.verdict == "fail" and "regex is too slow" in run.trials[0].failure.message


@pytest.mark.parametrize("value", ["lots", "nan", "0", "-1"])
def test_a_limit_that_is_no_positive_number_is_refused(monkeypatch, value):
    monkeypatch.setenv("GPUKIT_LOG_LIMIT_GIB", value)
    with pytest.raises(Refused, match="GPUKIT_LOG_LIMIT_GIB"):
        limits.log_bytes()
