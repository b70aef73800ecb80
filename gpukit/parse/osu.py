"""The output of the OSU micro-benchmarks' `osu_bw` and `osu_bibw`."""

import re
from collections.abc import Iterable

from gpukit.parse.common import Throughput, peak_bandwidth, wrap_parse_errors, wrong_format
from gpukit.records import Record

_HEADER = re.compile(r"# Size\s+Bandwidth \(MB/s\)")
_ROW = re.compile(r"\s*(\d+)\s+(\d+\.\d+)(?:\s+(Pass|Fail))?\s*")


class OsuRow(Record):
    size_bytes: int
    mb_s: float
    gb_s: float
    correct: bool | None
    """None if it was not validated."""


@wrap_parse_errors
def parse(lines: Iterable[str]) -> list[OsuRow]:
    rows = []
    first, in_table = "", False
    for line in lines:
        first = first or line.strip()
        if line.startswith("# Size"):
            in_table = bool(_HEADER.match(line))
        elif in_table and (row := _ROW.fullmatch(line)):
            rate = float(row[2])
            correct = row[3] == "Pass" if row[3] else None
            rows.append(
                OsuRow(size_bytes=int(row[1]), mb_s=rate, gb_s=rate / 1000, correct=correct)
            )
    if not rows:
        raise wrong_format("osu_bw", [first])
    return rows


def throughput(lines: Iterable[str]) -> Throughput:
    """Take the peak bandwidth."""
    return peak_bandwidth(parse(lines))
