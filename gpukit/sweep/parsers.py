"""The one figure that a scan takes from each known format."""

import statistics
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from gpukit.errors import ParseError
from gpukit.parse import margo, mercury, nccl_tests, ngc_resnet, nvbandwidth, osu


class Figure(NamedTuple):
    value: float
    unit: str
    unvalidated: bool = False
    """The tool can check its data, and did not."""


def _ngc_resnet(lines: Iterable[str]) -> Figure:
    rows = ngc_resnet.parse(lines)
    if any(row.diverged for row in rows):
        raise ParseError("the loss was not finite")
    return Figure(ngc_resnet.steady_rate(rows), "images/s")


def _peak(rows: Sequence[nccl_tests.NcclRow | osu.OsuRow]) -> Figure:
    """The peak need not be at the largest size, and a mean over sizes is far below it."""
    if wrong := [row.size_bytes for row in rows if row.correct is False]:
        raise ParseError(f"the data was wrong: first at {wrong[0]:,} bytes")
    return Figure(max(row.gb_s for row in rows), "GB/s", not any(row.correct for row in rows))


def _mercury(lines: Iterable[str]) -> Figure:
    best = max(mercury.parse(lines), key=lambda row: row.value)
    return Figure(best.gb_s or best.value, "GB/s" if best.gb_s else best.unit, not best.validated)


def _margo(lines: Iterable[str]) -> Figure:
    rows = margo.parse(lines)
    if {row.op for row in rows} != {"PULL", "PUSH"}:
        raise ParseError("it stopped between PULL and PUSH")
    return Figure(statistics.fmean(row.gb_s for row in rows), "GB/s")


def _nvbandwidth(lines: Iterable[str]) -> Figure:
    rows = [row for row in nvbandwidth.parse(lines) if row.unit == "GB/s"]
    if len({row.test for row in rows}) != 1:
        raise ParseError("a scan takes one bandwidth test a trial: choose it with --testcase")
    return Figure(statistics.fmean([v for row in rows for v in row.values if v] or [0]), "GB/s")


FIGURES: dict[str, Callable[[Iterable[str]], Figure]] = {
    "ngc-resnet": _ngc_resnet,
    "nccl-tests": lambda lines: _peak(nccl_tests.parse(lines)),
    "osu": lambda lines: _peak(osu.parse(lines)),
    "mercury": _mercury,
    "margo": _margo,
    "nvbandwidth": _nvbandwidth,
}
