"""The output of each kind of transfer trial, as measurements."""

import re
from collections.abc import Iterator, Mapping, Sequence

from gpukit.errors import Refused
from gpukit.launch.failures import JobOutput
from gpukit.launch.runner import ParsedOutput
from gpukit.parse import margo, mercury, workload
from gpukit.records import Failure, Measurement, Scalar
from gpukit.text import count, format_size, lines

_FAULTS = {
    "flipped": "has a flipped bit",
    "stale": "holds another message's data",
    "shifted": "is shifted",
    "short": "was cut short",
    "missing": "never arrived",
    "corrupt": "is corrupt",
}
_WRONG_DATA = re.compile(r"Error detected in bulk transfer|\[error\].*verify")


def _stdout(outputs: Sequence[JobOutput]) -> Iterator[str]:
    return lines(*(output.stdout for output in outputs))


def places(outputs: Sequence[JobOutput]) -> ParsedOutput:
    facts = workload.read(_stdout(outputs)).facts
    if missing := [rank for rank in "01" if f"rank{rank}" not in facts]:
        return ParsedOutput(
            details=facts, failure=outputs[-1].unusable(f"rank {missing[0]} never started")
        )
    return ParsedOutput(details=facts)


def builtin(points: int, asked: bool, outputs: Sequence[JobOutput]) -> ParsedOutput:
    """`asked` is whether the user named this direction, which makes a missing GPU a failure."""
    transcript = workload.read(_stdout(outputs))
    details = {**transcript.facts, "stage": transcript.stage}
    found = [
        m.model_copy(
            update={"labels": {key: m.details[key] for key in ("size_bytes", "concurrency")}}
        )
        for m in transcript.measurements
    ]
    if lacking := details.get("no_gpu"):
        message = f"PyTorch has no GPU on rank {transcript.facts['no_gpu']['rank']}"
        failure = Failure(signature="no GPU", message=message)
        return ParsedOutput((), {"no_gpu": lacking}, failure, "failed" if asked else "skipped")
    if fault := transcript.facts.get("fault"):
        message = (
            f"message {fault['message']} of {format_size(fault['size_bytes'])} {_FAULTS[fault['kind']]}: "
            f"{count(fault['wrong_bytes'], 'wrong byte')}, the first at offset {fault['offset']:,}"
        )
        return ParsedOutput(
            found, details, Failure(signature=f"data {fault['kind']}", message=message), "failed"
        )
    if sum(m.metric == "bandwidth" for m in found) != points or "route" not in details:
        return ParsedOutput(
            found, details, outputs[-1].unusable("it ended without all its results")
        )
    return ParsedOutput(found, details)


def from_mercury(concurrency: int, verifying: bool, outputs: Sequence[JobOutput]) -> ParsedOutput:
    """Verifying slows Mercury down, so a pass that verifies gives no rate."""
    try:
        rows = mercury.parse(_stdout(outputs))
    except Refused as error:
        return ParsedOutput(failure=outputs[-1].unusable(str(error)))
    if verifying:
        # A server that finds wrong data only logs it, and its client ends well. Mercury also logs
        # errors that it recovers from, such as finding no huge pages.
        printed = (line for output in outputs for line in lines(output.stdout, output.stderr))
        errors = (line for line in printed if _WRONG_DATA.search(line))
        problem = next(errors, None if rows[0].validated else "it did not say that it verified")
        return ParsedOutput(
            failure=outputs[-1].unusable(problem) if problem else None, status="failed"
        )
    if not any(row.value for row in rows):
        return ParsedOutput(failure=outputs[-1].unusable("it moved nothing"))
    return ParsedOutput(
        [
            Measurement(
                metric="rate" if row.gb_s is None else "bandwidth",
                value=row.value if row.gb_s is None else row.gb_s,
                unit=row.unit if row.gb_s is None else "GB/s",
                labels={"size_bytes": row.size_bytes, "concurrency": concurrency},
            )
            for row in rows
        ]
    )


def from_margo(directions: Mapping[str, str], outputs: Sequence[JobOutput]) -> ParsedOutput:
    """`directions` gives the direction that each of PULL and PUSH is."""
    try:
        rows = margo.parse(_stdout(outputs))
    except Refused as error:
        return ParsedOutput(failure=outputs[-1].unusable(str(error)))
    found = []
    for row in rows:
        labels: dict[str, Scalar] = {"direction": directions[row.op], "op": row.op}
        labels |= {"size_bytes": row.size_bytes, "concurrency": row.concurrency}
        found.append(Measurement(metric="bandwidth", value=row.gb_s, unit="GB/s", labels=labels))
    whole = {row.op for row in rows if row.total_bytes} == set(directions)
    return ParsedOutput(
        found, failure=None if whole else outputs[-1].unusable("PULL or PUSH moved nothing")
    )
