"""The CSV files of patatrack-scripts, in every layout that it has written."""

import csv
import re
from collections.abc import Iterable, Sequence

from pydantic import ValidationError

from gpukit import limits
from gpukit.errors import ParseError
from gpukit.parse.common import not_this, number, refusing_damage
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
_LONGEST_LINE = 2000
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


@refusing_damage
def parse(lines: Iterable[str]) -> list[ScanRow]:
    rows: list[ScanRow] = []
    header: list[str] = []
    first = ""
    for line_number, line in enumerate(lines, start=1):
        first = first or line.strip()
        cells = _cells(line[:_LONGEST_LINE])
        while len(cells) > len(header) and not cells[-1]:  # a spreadsheet pads its rows
            cells.pop()
        fields = [_FIELDS.get(cell.lower(), "") for cell in cells]
        if "throughput" in fields:
            header = fields
        elif _is_data(cells, header):
            rows.append(_row(cells, header, f"line {line_number}"))
        if len(rows) > limits.TRIALS:
            raise ParseError(f"it has over {limits.TRIALS:,} rows, the limit")
    if header and not rows:
        raise ParseError("it has a header and no rows: no repeat of that scan succeeded")
    if not rows:
        raise not_this("patatrack-scripts CSV", [first])
    return rows


def _cells(line: str) -> list[str]:
    """A spreadsheet may have saved it with semicolons or tabs, and in another country's numbers."""
    delimiter = next((mark for mark in ";\t" if line.count(mark) > 1), ",")
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        return []
    cells = [" ".join(cell.split()) for cell in cells]
    # `1,234` may be a thousand or a unit. The row's other numbers tell which mark is decimal.
    sure = [
        match[1]
        for cell in cells
        if (match := _DECIMAL.fullmatch(cell)) and not _EITHER.fullmatch(cell)
    ]
    if not sure and (
        unclear := next((c for c in cells if "," in c and _EITHER.fullmatch(c)), None)
    ):
        raise ParseError(f"{unclear} may or may not be over a thousand: save it without separators")
    decimal = "," if "," in sure else "."
    thousands = rf"(?<=\d)[ {'.' if decimal == ',' else ','}](?=\d{{3}}(?!\d))"
    is_mixed = decimal == "," and "." in sure
    return [(c if is_mixed else re.sub(thousands, "", c)).replace(",", ".") for c in cells]


def _is_data(cells: Sequence[str], header: Sequence[str]) -> bool:
    """Titles and notes are passed over. A row that is damaged is not."""
    numbers = sum(number(cell) is not None for cell in cells)
    return numbers >= (1 if header else 5) and 2 * numbers >= sum(map(bool, cells))


def _row(cells: Sequence[str], header: Sequence[str], where: str) -> ScanRow:
    outgrew_header = len(header) == 8 and tuple(header) == _LAYOUTS[8]
    fields = _LAYOUTS.get(len(cells), ()) if not header or outgrew_header else header
    if len(fields) < len(cells) or any(fields[len(cells) :]):
        raise ParseError(f"{where} has {len(cells)} values, which fits no layout: is it cut short?")
    values = {field: number(cell) for field, cell in zip(fields, cells, strict=False) if field}
    values.setdefault("max_events", values.get("min_events"))
    if not values.get("overlap_events"):  # zeros stand for jobs that never overlapped
        values |= dict.fromkeys(_OVERLAP_ONLY)
    try:
        return ScanRow.model_validate(values)
    except ValidationError as error:
        heading = HEADINGS[str(error.errors()[0]["loc"][0])]
        raise ParseError(
            f"{where} has no usable `{heading}`: {shorten(', '.join(cells), 80)}"
        ) from None
