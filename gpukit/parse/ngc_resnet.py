"""The log of `resnet.py` in NGC's TensorFlow 1 and 2 images."""

import re
import statistics
from collections.abc import Iterable, Sequence

from gpukit.errors import ParseError
from gpukit.parse.common import Throughput, number, wrap_parse_errors, wrong_format
from gpukit.records import Record

_TF1_HEADER = re.compile(r"Step\s+Epoch\s+Img/sec\s+Loss\s+LR")
_TF1_ROW = re.compile(r"(?:^|:)\s*(\d+)\s+[\d.]+\s+([\d.]+)\s+(\S+)\s+\S+\s+[\d.e+-]+\s*$")
_TF2_ROW = re.compile(r"global_step: (\d+) images_per_sec: ([\d.]+)")


class ResnetRow(Record):
    step: int
    images_per_s: float
    loss: float | None = None
    diverged: bool = False
    """The loss was printed, and was not a finite number."""


@wrap_parse_errors
def parse(lines: Iterable[str]) -> list[ResnetRow]:
    rows = []
    first = ""
    in_table = False
    for line in lines:
        first = first or line.strip()
        in_table = in_table or bool(_TF1_HEADER.search(line))
        row = _TF2_ROW.search(line) or (_TF1_ROW.search(line) if in_table else None)
        if row and (rate := number(row[2])) is not None:
            loss = number(row[3]) if row.re is _TF1_ROW else None
            diverged = row.re is _TF1_ROW and loss is None
            step = int(row[1])
            rows.append(ResnetRow(step=step, images_per_s=rate, loss=loss, diverged=diverged))
    if not rows:
        raise wrong_format("NGC resnet.py", [first])
    return rows


def steady_rate(rows: Sequence[ResnetRow]) -> float:
    """Return the median rate. The first rows and the last are far too low."""
    return statistics.median(row.images_per_s for row in rows[1:] or rows)


def throughput(lines: Iterable[str]) -> Throughput:
    """Take the steady rate of a run whose loss stayed finite."""
    rows = parse(lines)
    if any(row.diverged for row in rows):
        raise ParseError("the loss was not finite")
    return Throughput(steady_rate(rows), "images/s")
