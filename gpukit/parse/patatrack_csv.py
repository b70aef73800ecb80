"""The CSV files of patatrack-scripts, in every layout that it has written."""

import csv
import re
from collections.abc import Iterable, Sequence

from pydantic import ValidationError

from gpukit import limits
from gpukit.errors import ParseError
from gpukit.parse.common import number, wrap_parse_errors, wrong_format
from gpukit.records import Record
from gpukit.text import shorten

# Today's columns, in order.
HEADINGS = {
    "jobs": "jobs",
    "overlap": "overlap",
    "threads": "CPU threads per job",
    "streams": "EDM streams per job",
    "gpus": "GPUs per job",
    "start_s": "jobs start timestamp",
    "stop_s": "jobs stop timestamp",
    "min_events": "minimum number of events",
    "max_events": "maximum number of events",
    "throughput": "average throughput (ev/s)",
    "uncertainty": "average uncertainty (ev/s)",
    "overlap_start_s": "overlap start timestamp",
    "overlap_stop_s": "overlap stop timestamp",
    "overlap_events": "overlap events",
    "overlap_throughput": "overlap throughput (ev/s)",
    "overlap_uncertainty": "overlap uncertainty (ev/s)",
}
_FIELDS = {heading.lower(): field for field, heading in HEADINGS.items()} | {
    "gpus per jobs": "gpus",
    "number of events": "min_events",
    "uncertainty (ev/s)": "uncertainty",
}
_SETUP = ("jobs", "overlap", "threads", "streams", "gpus")
_RATE = ("throughput", "uncertainty")
_OVERLAP_ONLY = ("overlap_events", "overlap_throughput", "overlap_uncertainty")
# The layouts of 11 and 12 values were written under the header of 8.
_LAYOUTS = {
    8: (*_SETUP, "min_events", *_RATE),
    11: (*_SETUP, "min_events", *_RATE, *_OVERLAP_ONLY),
    12: (*_SETUP, "min_events", "max_events", *_RATE, *_OVERLAP_ONLY),
    16: tuple(HEADINGS),
}
_MAX_LINE = 2000
_DECIMAL = re.compile(r"[\d., ]*?\d([.,])\d+")
_EITHER = re.compile(r"[1-9]\d{0,2}([.,])\d{3}(\1\d{3})*")


class ScanRow(Record):
    jobs: int
    overlap: float
    threads: int
    streams: int
    gpus: int
    start_s: float | None = None
    stop_s: float | None = None
    min_events: int
    max_events: int
    throughput: float
    uncertainty: float | None = None
    overlap_start_s: float | None = None
    overlap_stop_s: float | None = None
    overlap_events: int | None = None
    overlap_throughput: float | None = None
    overlap_uncertainty: float | None = None


@wrap_parse_errors
def parse(lines: Iterable[str]) -> list[ScanRow]:
    found: dict[int, dict[str, str]] = {}
    header: list[str] = []
    first = delimiter = ""
    for line_number, line in enumerate(lines, start=1):
        first = first or line.strip()
        # A spreadsheet may have saved it with semicolons or tabs.
        mark = next((mark for mark in ";\t" if line.count(mark) > 1), ",")
        cells = _cells(line[:_MAX_LINE], mark, len(header))
        fields = [_FIELDS.get(cell.lower(), "") for cell in cells]
        if "throughput" in fields:
            header = fields
        elif _is_data(cells, header):
            found[line_number], delimiter = _named(cells, header, line_number), mark
        if len(found) > limits.TRIALS:
            raise ParseError(f"it has over {limits.TRIALS:,} rows, the limit")
    if header and not found:
        raise ParseError("it has a header and no rows: no repeat of that scan succeeded")
    if not found:
        raise wrong_format("patatrack-scripts CSV", [first])
    grouping = _grouping({cell for row in found.values() for cell in row.values()}, delimiter)
    return [_row(cells, grouping, line_number) for line_number, cells in found.items()]


def _cells(line: str, delimiter: str, columns: int) -> list[str]:
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        return []
    cells = [" ".join(cell.split()) for cell in cells]
    while len(cells) > columns and not cells[-1]:  # a spreadsheet pads its rows
        cells.pop()
    return cells


def _is_data(cells: Sequence[str], header: Sequence[str]) -> bool:
    """Tell a row, even a damaged one, from a title or a note."""
    numbers = sum(number(re.sub(r"(?<=\d)[., ](?=\d)", "", cell)) is not None for cell in cells)
    return numbers >= (1 if header else 5) and 2 * numbers >= sum(map(bool, cells))


def _named(cells: Sequence[str], header: Sequence[str], line_number: int) -> dict[str, str]:
    outgrew_header = len(header) == 8 and tuple(header) == _LAYOUTS[8]
    fields = _LAYOUTS.get(len(cells), ()) if not header or outgrew_header else header
    if len(fields) < len(cells) or any(fields[len(cells) :]):
        raise ParseError(
            f"line {line_number} has {len(cells)} values, which fits no layout: is it cut short?"
        )
    return {field: cell for field, cell in zip(fields, cells, strict=False) if field}


def _grouping(cells: set[str], delimiter: str) -> str:
    """Find the marks that group thousands. `1,234` may be either, so other numbers must tell."""
    either = {cell for cell in cells if _EITHER.fullmatch(cell)}
    decimal = {match[1] for match in map(_DECIMAL.fullmatch, cells - either) if match}
    commas = sorted(cell for cell in either if "," in cell)
    if commas and not decimal:
        if delimiter != ";":  # which is what goes with decimal commas
            raise ParseError(f"{commas[0]} may or may not be over a thousand: save it ungrouped")
        decimal = {","}
    return " " + "".join({".", ","} - decimal if decimal else ())


def _row(cells: dict[str, str], grouping: str, line_number: int) -> ScanRow:
    groups = re.compile(rf"(?<=\d)[{grouping}](?=\d{{3}}(?!\d))")
    values = {name: number(groups.sub("", text).replace(",", ".")) for name, text in cells.items()}
    values.setdefault("max_events", values.get("min_events"))
    if not values.get("overlap_events"):  # zeros stand for jobs that never overlapped
        values |= dict.fromkeys(_OVERLAP_ONLY)
    try:
        return ScanRow.model_validate(values)
    except ValidationError as error:
        heading = HEADINGS[str(error.errors()[0]["loc"][0])]
        row = shorten(", ".join(cells.values()), 80)
        raise ParseError(f"line {line_number} has no usable `{heading}`: {row}") from None
