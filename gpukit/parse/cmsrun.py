"""The summary that CMSSW's ThroughputService writes at the end of a cmsRun job."""

import re
import time
from collections.abc import Iterable
from datetime import UTC, datetime

from gpukit.errors import ParseError
from gpukit.parse.common import number, wrap_parse_errors, wrong_format
from gpukit.records import Record

_OPENING = re.compile(r"%MSG-\w ThroughputService:")
_ROW = re.compile(r" *(?P<events>\d+), (?P<time>\d+-\w{3}-\d{4} [\d:]{8}\.\d{6}) *(?P<zone>\S*)\s*")
_AVERAGE = re.compile(r"Average throughput: (\S+) \S+ (\S+) ev/s")
_NO_SUMMARY = re.compile(r"Not enough events to measure.*|A fatal system signal has occurred.*")
_ZONE_HOURS = {
    **{"UTC": 0, "GMT": 0, "BST": 1, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3},
    **{"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7},
    **{"MSK": 3, "JST": 9, "KST": 9, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13},
}


class CmsrunRow(Record):
    events: int | None = None
    time_s: float | None = None
    """Since the epoch."""
    average_ev_s: float | None = None
    """The service's own figure, which skips only the first block. The last row has it."""


@wrap_parse_errors
def parse(lines: Iterable[str]) -> list[CmsrunRow]:
    found: list[re.Match[str]] = []
    first, trouble, average, inside = "", "", None, False
    for line in lines:
        line = line.removeprefix("== CMSSW: ")  # as grid jobs write it
        first = first or line.strip()
        if "%MSG" in line:
            inside = bool(_OPENING.search(line))
        elif inside and (row := _ROW.fullmatch(line)):
            found.append(row)
        elif inside and (summary := _AVERAGE.search(line)):
            average = number(summary[1])
        elif reason := _NO_SUMMARY.search(line):
            trouble = reason[0]
    if not found and average is None:
        if trouble:
            raise ParseError(f"cmsRun gave no throughput: {trouble}")
        raise wrong_format("ThroughputService", [first])
    one_zone = len({row["zone"] for row in found}) == 1
    rows = [CmsrunRow(events=int(row["events"]), time_s=_time_s(row, one_zone)) for row in found]
    last = rows.pop() if rows else CmsrunRow()
    return [*rows, last.model_copy(update={"average_ev_s": average})]


def _time_s(row: re.Match[str], one_zone: bool) -> float:
    try:
        moment = datetime.strptime(row["time"], "%d-%b-%Y %H:%M:%S.%f").replace(tzinfo=UTC)
    except ValueError:
        raise ParseError(f"this is no date: {row[0].strip()}") from None
    offset_s = _offset_s(row["zone"])
    if offset_s is None and not one_zone:
        raise ParseError(f"the clock changes to or from the zone {row['zone']}, which is not known")
    return moment.timestamp() - (offset_s or 0)


def _offset_s(zone: str) -> int | None:
    """Return a zone's offset from UTC. Abbreviations are not unique, so ours come first."""
    if zone in time.tzname:
        return -(time.timezone if zone == time.tzname[0] else time.altzone)
    if numeric := re.fullmatch(r"([+-])(\d\d)(\d\d)?", zone):
        return int(f"{numeric[1]}1") * (int(numeric[2]) * 3600 + int(numeric[3] or 0) * 60)
    return _ZONE_HOURS[zone] * 3600 if zone in _ZONE_HOURS else None
