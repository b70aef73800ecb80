"""The text that tells an archive's reader what it holds, and what it lacks and why."""

import shlex
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from gpukit.errors import Refused
from gpukit.report.redact import WHAT_IS_MASKED
from gpukit.runs import Run
from gpukit.studies.node_check.evidence import Evidence, has_no_gpu
from gpukit.studies.node_check.provider import QUERIES_FACT, SavedQuery
from gpukit.text import count, strip_ansi

INDEX = "README.txt"
_QUERY = "The vendor tool's full query"
_KERNEL_LOG = "The kernel log's GPU lines"
_BOTH = "The vendor tool's full query and the kernel log's GPU lines"


class Entry(NamedTuple):
    """A file and what it holds, or something that is missing and why."""

    name: str
    text: str
    is_missing: bool = False


_RECORDS = (
    Entry("run.json, trials.jsonl", "The raw records: the machine, and every attempt."),
    Entry("results.csv", "Every measurement."),
    Entry("summary.json, summary.md, junit.xml", "The verdict and the findings."),
)


def list_entries(run: Run, left_out: Mapping[str, int]) -> list[Entry]:
    """Describe the run folder that is to be packed. `left_out` counts other logs, by reason."""
    entries = [Entry("report.html", "The report. Open it in a browser; it needs no network.")]
    entries += [*_evidence(run), *_RECORDS]
    if any(run.folder.logs.glob("*")):
        entries.append(Entry("logs/", "The whole output of each job."))
    for why, number in left_out.items():
        entries.append(Entry(f"{count(number, 'file')} of logs/", why, is_missing=True))
    return entries


def index_text(run: Run, entries: Sequence[Entry]) -> str:
    parts = ["\n".join(_heading(run)), _wrapped(f"{run.verdict.upper()}: {run.summary.headline}")]
    if run.info.redacted:
        parts.append(_wrapped(f"This archive is redacted. {WHAT_IS_MASKED}"))
    for title, is_missing in (("Contents", False), ("Missing", True)):
        listed = [f"{e.name}\n{_wrapped(e.text, 4)}" for e in entries if e.is_missing == is_missing]
        if listed:
            parts.append("\n".join([title, "-" * len(title), *listed]))
    return strip_ansi("\n\n".join(parts)) + "\n"


def _wrapped(text: str, indent: int = 0) -> str:
    wrapped = textwrap.fill(text, 96 - indent, break_long_words=False, break_on_hyphens=False)
    return textwrap.indent(wrapped, " " * indent)


def _heading(run: Run) -> Iterator[str]:
    version = run.info.versions.get("gpukit", "")
    yield f"{run.info.name}, measured with gpukit {version} on {run.machine.host}"
    yield f"Started {run.info.started:%Y-%m-%d %H:%M:%S} UTC"
    if run.info.notebook == "node_check":
        for gpu in run.machine.gpus:
            where = (
                f"{run.machine.label(gpu)}: {gpu.name or 'unidentified'} at {gpu.address or '?'}"
            )
            yield f"{where}, serial number {gpu.serial or 'unknown'}"


def _evidence(run: Run) -> list[Entry]:
    """Describe what the vendor's tool and the kernel said, or else why that is not there."""
    if run.info.notebook != "node_check":
        return [Entry(_BOTH, "Only a node check saves them.", is_missing=True)]
    evidence = Evidence(run.params, run.info, run.trials)
    if has_no_gpu(evidence.machine):
        return [Entry(_BOTH, "The check found no GPU, and no GPU driver.", is_missing=True)]
    return [*_queries(run), _kernel_lines(run, evidence)]


def _queries(run: Run) -> Iterator[Entry]:
    if QUERIES_FACT not in run.info.facts:
        yield Entry(_QUERY, _why_unsaved(run), is_missing=True)
        return
    try:
        queries = [SavedQuery.model_validate(each) for each in run.info.facts[QUERIES_FACT]]
    except (TypeError, ValueError):
        raise Refused(f"run.json is damaged: its `{QUERIES_FACT}` cannot be read") from None
    if not queries:
        yield Entry(_QUERY, "The check found no GPU driver to ask.", is_missing=True)
    logs = {f"logs/{log.name}" for log in run.folder.logs.iterdir()}
    for query in queries:
        command = f"`{shlex.join(query.command)}`"
        if query.log in logs:
            when = f"at the end of the check, {query.started:%Y-%m-%d %H:%M:%S} UTC"
            failed = f" It failed, so this may not be whole: {query.error}" if query.error else ""
            yield Entry(str(query.log), f"What {command} printed {when}.{failed}")
        elif query.log:
            yield Entry(command, _gone(Path(query.log)), is_missing=True)
        else:
            why = f"It failed: {query.error}" if query.error else "It printed nothing."
            yield Entry(command, why, is_missing=True)


def _kernel_lines(run: Run, evidence: Evidence) -> Entry:
    log, file = evidence.kernel_log, run.folder.kernel_lines
    if log and log.unreadable:
        why = (
            f"The log could not be read ({log.unreadable}). "
            "Someone who may read it can run `dmesg` on the machine, until its next reboot."
        )
        return Entry(_KERNEL_LOG, why, is_missing=True)
    if file.exists():
        text = "The kernel log's lines about GPUs and PCIe errors, from boot to the check's end."
        return Entry(f"logs/{file.name}", text if file.stat().st_size else f"{text} It had none.")
    why = _gone(file) if QUERIES_FACT in run.info.facts else _why_unsaved(run)
    if log and log.events:
        why += " The last line of each kind of fault is in run.json, under facts.kernel_log."
    return Entry(_KERNEL_LOG, why, is_missing=True)


def _gone(log: Path) -> str:
    return f"The run folder has no {log.name} that could be copied."


def _why_unsaved(run: Run) -> str:
    if run.complete:
        return "The release of gpukit that made this run did not save that. A new check does."
    return "The check stopped before its end, where that is saved. `gpukit resume` finishes it."
