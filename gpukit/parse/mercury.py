"""The output of Mercury's `hg_bw_read`, `hg_bw_write` and `hg_rate`."""

import re
from collections.abc import Iterable

from gpukit.parse.common import GB_PER_MIB, Throughput, wrap_parse_errors, wrong_format
from gpukit.records import Record

_HEADER = re.compile(r"# Size\s.*\((MiB/s|MB/s|ops/s|RPC/s)\).*Time")
_ROW = re.compile(r"\s*(\d+)\s+(\d+(?:\.\d+)?)\s+(\d+(?:\.\d+)?)\s*")
_GB_S = {"MiB/s": GB_PER_MIB, "MB/s": 1e-3}


class MercuryRow(Record):
    size_bytes: int
    value: float
    unit: str
    time_us: float
    gb_s: float | None
    """None for a rate of calls."""
    validated: bool


@wrap_parse_errors
def parse(lines: Iterable[str]) -> list[MercuryRow]:
    rows = []
    first, unit, validated = "", "", False
    for line in lines:
        first = first or line.strip()
        validated = validated or "verifying data" in line
        if header := _HEADER.search(line):
            unit = header[1]
        elif unit and (row := _ROW.fullmatch(line)):
            rows.append(
                MercuryRow(
                    size_bytes=int(row[1]),
                    value=float(row[2]),
                    unit=unit,
                    time_us=float(row[3]),
                    gb_s=float(row[2]) * _GB_S[unit] if unit in _GB_S else None,
                    validated=validated,
                )
            )
    if not rows:
        raise wrong_format("Mercury benchmark", [first])
    return rows


def throughput(lines: Iterable[str]) -> Throughput:
    """Take the peak bandwidth, or the peak rate of calls."""
    best = max(parse(lines), key=lambda row: row.value)
    if best.gb_s is None:
        return Throughput(best.value, best.unit, unvalidated=not best.validated)
    return Throughput(best.gb_s, "GB/s", unvalidated=not best.validated)
