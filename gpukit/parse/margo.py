"""The output of mochi-tests' `margo-p2p-bw` and `gpu-margo-p2p-bw`."""

import statistics
from collections.abc import Iterable
from typing import Literal

from gpukit.errors import ParseError
from gpukit.parse.common import GB_PER_MIB, Throughput, number, wrap_parse_errors, wrong_format
from gpukit.records import Record


class MargoRow(Record):
    op: Literal["PULL", "PUSH"]
    """Rank 0 drives the transfer. PULL moves data from rank 1 to rank 0, and PUSH the other way."""
    size_bytes: int
    concurrency: int
    threads: int
    total_bytes: int
    seconds: float
    mib_s: float
    gb_s: float


@wrap_parse_errors
def parse(lines: Iterable[str]) -> list[MargoRow]:
    rows: list[MargoRow] = []
    header: list[str] = []
    first = ""
    for line in lines:
        first, cells = first or line.strip(), line.split()
        if cells[:1] == ["<op>"]:
            header = [cell.strip("<>") for cell in cells]
        elif header and cells[:1] in (["PULL"], ["PUSH"]):
            rows.append(_row(header, cells))
    if not rows:
        raise wrong_format("margo-p2p-bw", [first])
    return rows


def throughput(lines: Iterable[str]) -> Throughput:
    """Take the mean of PULL and PUSH."""
    rows = parse(lines)
    if {row.op for row in rows} != {"PULL", "PUSH"}:
        raise ParseError("it stopped between PULL and PUSH")
    return Throughput(statistics.fmean(row.gb_s for row in rows), "GB/s")


def _row(header: list[str], cells: list[str]) -> MargoRow:
    try:
        named = dict(zip(header, cells, strict=True))
        rate = number(named["MiB/s"])
        converted = {
            "size_bytes": named["xfer_size"],
            "mib_s": rate,
            "gb_s": rate and rate * GB_PER_MIB,
        }
        return MargoRow.model_validate(named | converted)
    except (KeyError, ValueError):
        raise ParseError(f"this row does not fit its header: {' '.join(cells)}") from None
