"""The tables of nccl-tests and rccl-tests."""

import re
from collections.abc import Iterable

from gpukit.errors import ParseError
from gpukit.parse.common import Throughput, number, peak_bandwidth, wrap_parse_errors, wrong_format
from gpukit.records import Record

_TIMES = ("time", "cputime")
_ROW = re.compile(r"\s*\d+\s+\d+\s+[a-z]")


class Half(Record):
    time_us: float
    algbw_gb_s: float
    busbw_gb_s: float


class NcclRow(Record):
    size_bytes: int
    type: str
    out_of_place: Half
    in_place: Half
    correct: bool | None
    """None if it was not validated, though the footer says OK even then."""

    @property
    def gb_s(self) -> float:
        return max(self.out_of_place.busbw_gb_s, self.in_place.busbw_gb_s)


@wrap_parse_errors
def parse(lines: Iterable[str]) -> list[NcclRow]:
    rows: list[NcclRow] = []
    header: list[str] = []
    first = ""
    for line in lines:
        first, cells = first or line.strip(), line.split()
        if cells[:3] == ["#", "size", "count"] and "busbw" in cells:
            header = cells[1:]
        elif header and _ROW.match(line) and (row := _row(header, cells)):
            rows.append(row)
        elif re.search(r"Out of bounds values : \d+ FAILED", line) and "error" in header:
            rows = [row.model_copy(update={"correct": False}) for row in rows]
        elif re.search(r"Test (NCCL|CUDA|HIP) failure", line):
            raise ParseError(f"the test failed: {line.strip()}")
    if not rows:
        raise wrong_format("nccl-tests", [first])
    return rows


def throughput(lines: Iterable[str]) -> Throughput:
    """Take the peak bus bandwidth."""
    return peak_bandwidth(parse(lines))


def _row(header: list[str], cells: list[str]) -> NcclRow | None:
    """Read one row. Return None if a log line has cut into it."""
    starts = [index for index, name in enumerate(header) if name in _TIMES]
    if "redop" in header and len(cells) > 3 and number(cells[3]) is not None:
        cells = [*cells[:3], "", *cells[3:]]  # alltoall once left this column blank
    if len(starts) != 2 or len(cells) < len(header):
        return None
    halves = [
        dict(zip(header[a:b], cells[a:b], strict=False)) for a, b in (starts, (starts[1], None))
    ]
    figures = [[number(h[name]) for name in (header[starts[0]], "algbw", "busbw")] for h in halves]
    if any(None in half for half in figures):
        return None
    out_of_place, in_place = (
        Half.model_validate(dict(zip(Half.model_fields, f, strict=True))) for f in figures
    )
    wrong = [number(half.get("#wrong")) for half in halves]
    # The older `error` column is the largest deviation, which only the footer judges.
    checked = any(number(half.get("#wrong", half.get("error"))) is not None for half in halves)
    return NcclRow(
        size_bytes=int(cells[0]),
        type=cells[2],
        out_of_place=out_of_place,
        in_place=in_place,
        correct=not any(wrong) if checked else None,
    )
