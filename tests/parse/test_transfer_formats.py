import json

import pytest

from gpukit.errors import ParseError
from gpukit.parse import margo, mercury, nccl_tests, nvbandwidth, osu
from tests.helpers import problems

OLD = "# size count type redop time algbw busbw error time algbw busbw error"
NEW = "# size count type redop root time algbw busbw #wrong time algbw busbw #wrong"
WIDE = (
    "# size count type redop root cputime algbw busbw #wrong i_min cputime algbw busbw #wrong i_min"
)


@pytest.mark.parametrize(
    ("header", "row", "correct"),
    [
        (OLD, "1024 256 float sum 10.5 2.0 3.5 N/A 10.1 2.1 3.6 N/A", None),
        (OLD, "1024 256 float     10.5 2.0 3.5 1e-07 10.1 2.1 3.6 0e+00", True),
        (NEW, "1024 256 float sum -1 10.5 2.0 3.5 0 10.1 2.1 3.6 N/A", True),
        (NEW, "1024 256 float sum -1 10.5 2.0 3.5 0 10.1 2.1 3.6 12", False),
        (
            WIDE,
            "1024 256 float sum -1 1.2e+07 2.0 3.5 0 9 10.1 2.1 3.6 0 9 2026-01-01 10:00:00",
            True,
        ),
    ],
)
def test_nccl_tests_follows_its_header(header, row, correct):
    text = [header, "node:1:1 [0] NCCL INFO Launch mode", row, "# Out of bounds values : 0 OK"]
    (found,) = nccl_tests.parse(text)
    assert (found.out_of_place.busbw_gb_s, found.in_place.busbw_gb_s) == (3.5, 3.6)
    assert found.correct is correct


def test_mebibytes_are_not_megabytes():
    def rate(unit):
        return mercury.parse([f'# Size "Bandwidth ({unit})" "Time (us)"', "8 1000.00 1.5"])[0].gb_s

    assert (rate("MiB/s"), rate("MB/s")) == (pytest.approx(1.048576), 1)
    assert osu.parse(["# Size Bandwidth (MB/s)", "8 1000.00"])[0].gb_s == 1


def test_margo_follows_its_header():
    header = "<op>\t<warmup_seconds>\t<concurrency>\t<threads>\t<xfer_size>\t<total_bytes>"
    header += "\t<seconds>\t<MiB/s>"
    (row,) = margo.parse([header, "PULL\t1\t8\t0\t4096\t1048576000\t1.0\t1000.0"])
    assert (row.concurrency, row.size_bytes, row.gb_s) == (8, 4096, pytest.approx(1.048576))
    with pytest.raises(ParseError, match="does not fit"):
        margo.parse([header, "PULL\t1\t8"])


def test_nvbandwidth_gives_cells_not_their_sum():
    text = [
        "Running d2d.",
        "memcpy CE bandwidth (GB/s)",
        "   0   1",
        " 0  N/A  276.07",
        " 1  276.19  N/A",
        "SUM d2d 552.26",
    ]
    test = {
        "name": "d2d",
        "status": "Passed",
        "bandwidth_matrix": [["N/A", "276.07"], ["276.19", "N/A"]],
    }
    report = {"nvbandwidth": {"testcases": [test, {"name": "other", "status": "Waived"}]}}
    assert nvbandwidth.parse(text) == nvbandwidth.parse([json.dumps(report)])
    assert [row.values for row in nvbandwidth.parse(text)] == [(None, 276.07), (276.19, None)]
    with pytest.raises(ParseError, match="no CUDA"):
        nvbandwidth.parse([json.dumps({"nvbandwidth": {"error": "no CUDA"}})])


@pytest.mark.parametrize(
    ("mark", "trouble"),
    [
        ("Pass", []),
        ("", [("validation", "warn")]),
        ("Fail", [("points", "fail"), ("failures", "warn")]),
    ],
)
def test_a_scan_takes_the_peak_and_wants_it_validated(node, measure, mark, trouble):
    table = f"# Size Bandwidth (MB/s)\n8 900.00 {mark}\n16 800.00 {mark}"
    run = measure(notebook="scan", command=["echo", table], parser="osu", repeats=1, warmup=0)
    assert problems(run) == trouble
    assert run.results.value.dropna().tolist() == [0.9] * (mark != "Fail")
