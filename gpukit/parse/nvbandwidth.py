"""The output of nvbandwidth, as JSON or as text. Its SUM adds cells, and is no link's speed."""

import re
import statistics
from collections.abc import Iterable, Iterator
from typing import Any

from gpukit.errors import ParseError
from gpukit.parse.common import (
    Throughput,
    json_documents,
    number,
    read_all,
    wrap_parse_errors,
    wrong_format,
)
from gpukit.records import Record


class NvbandwidthRow(Record):
    """One row of a test's matrix. A waived test has none."""

    test: str
    row: int
    values: tuple[float | None, ...]
    unit: str


@wrap_parse_errors
def parse(lines: Iterable[str]) -> list[NvbandwidthRow]:
    text = read_all(lines)
    reports = [
        d["nvbandwidth"]
        for d in json_documents("\n".join(text))
        if isinstance(d, dict) and "nvbandwidth" in d
    ]
    try:
        rows = [row for report in reports for row in _from_json(report)] or list(_from_text(text))
    except (AttributeError, KeyError, TypeError):
        rows = []
    if not rows:
        raise wrong_format("nvbandwidth", text)
    return rows


def throughput(lines: Iterable[str]) -> Throughput:
    """Take the mean cell of the one bandwidth test that was run."""
    rows = [row for row in parse(lines) if row.unit == "GB/s"]
    if len({row.test for row in rows}) != 1:
        raise ParseError("a scan takes one bandwidth test a trial: choose it with --testcase")
    cells = [value for row in rows for value in row.values if value]
    return Throughput(statistics.fmean(cells) if cells else 0, "GB/s")


def _unit(description: str) -> str:
    return "ns" if "(ns)" in description else "GB/s"


def _from_json(report: dict[str, Any]) -> Iterator[NvbandwidthRow]:
    if error := report.get("error"):
        raise ParseError(f"nvbandwidth failed: {error}")
    for test in report.get("testcases", ()):
        if test.get("status") not in ("Passed", "Waived"):
            raise ParseError(
                f"{test['name']}: {test.get('status')} {test.get('error', '')}".strip()
            )
        unit = _unit(test.get("bandwidth_description", ""))
        for index, cells in enumerate(test.get("bandwidth_matrix", ())):
            values = tuple(map(number, cells))
            yield NvbandwidthRow(test=test["name"], row=index, values=values, unit=unit)


def _from_text(lines: list[str]) -> Iterator[NvbandwidthRow]:
    test, unit = "", ""
    for line in lines:
        if running := re.match(r"Running (\w+)\.", line):
            test, unit = running[1], ""
        elif test and re.search(r"\((GB/s|ns)\)\s*$", line):
            unit = _unit(line)
        elif unit and (row := re.fullmatch(r"\s*(\d+)((?:\s+(?:\d+\.\d+|N/A))+)\s*", line)):
            values = tuple(map(number, row[2].split()))
            yield NvbandwidthRow(test=test, row=int(row[1]), values=values, unit=unit)
        elif "ERROR" in line:
            raise ParseError(f"nvbandwidth failed: {line.strip()}")
