"""The run's results for programs: results.csv, summary.json, summary.md and junit.xml."""

import csv
import io
import re
from xml.etree import ElementTree

from gpukit.parse.common import number
from gpukit.records import Finding
from gpukit.runs import Run
from gpukit.store import write_whole
from gpukit.studies.results import results_table

MARKS = {"pass": "✓", "warn": "!", "fail": "✗", "skip": "–"}
_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def write_exports(run: Run) -> None:
    write_whole(run.folder.results, results_csv(run))
    write_whole(run.folder.summary, run.summary.model_dump_json(indent=1) + "\n")
    write_whole(run.folder.markdown, markdown(run))
    write_whole(run.folder.junit, junit(run))


def results_csv(run: Run) -> str:
    columns, rows = results_table(run.trials)
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_cell, columns))
    writer.writerows([_cell(row.get(column, "")) for column in columns] for row in rows)
    return text.getvalue()


def _cell(value: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    is_formula = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{value}" if is_formula and number(value) is None else value


def markdown(run: Run) -> str:
    """Write the findings as Markdown. Problems come first, and the rest is folded away."""
    problems = [finding for finding in run.findings if finding.status in ("fail", "warn")]
    others = [finding for finding in run.findings if finding.status in ("pass", "skip")]
    parts = [
        f"### {run.verdict.upper()}: {_escaped(run.info.name)}",
        _escaped(run.summary.headline),
    ]
    if problems and others:
        folded = f"<details><summary>Other findings</summary>\n\n{_table(others)}\n\n</details>"
        parts += [_table(problems), folded]
    else:
        parts.append(_table(run.findings))
    version, gpus = run.info.versions["gpukit"], run.machine.describe_gpus()
    parts.append(
        f"gpukit {_escaped(version)}, {_escaped(gpus)}, {run.info.started:%Y-%m-%d %H:%M} UTC"
    )
    return "\n\n".join(parts) + "\n"


def _table(findings: list[Finding]) -> str:
    rows = [
        (f"{MARKS[f.status]} {f.status}", _escaped(f.check), _escaped(f"{f.message} {f.advice}"))
        for f in findings
    ]
    header = [("Status", "Check", "Finding"), ("---",) * 3]
    return "\n".join(f"| {' | '.join(row)} |" for row in header + rows)


def _escaped(text: str) -> str:
    """Put text on one line, in which nothing is markup or a mention."""
    escaped = re.sub(r"[\\`*\[\]<>|~#&$]|(?<!\w)_|_(?!\w)", r"\\\g<0>", " ".join(text.split()))
    return escaped.replace("@", "@\u200b")


def junit(run: Run) -> str:
    """Write one test for each finding. JUnit has no warnings, so they pass, with their text."""
    statuses = [finding.status for finding in run.findings]
    suites = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(
        suites,
        "testsuite",
        name=run.info.name,
        tests=str(len(statuses)),
        failures=str(statuses.count("fail")),
        errors="0",
        skipped=str(statuses.count("skip")),
        timestamp=f"{run.info.started:%Y-%m-%dT%H:%M:%S}",
    )
    for finding in run.findings:
        case = ElementTree.SubElement(
            suite, "testcase", classname=run.info.notebook, name=finding.check
        )
        text = f"{finding.status}: {finding.message} {finding.advice}".strip()
        if tag := {"fail": "failure", "skip": "skipped"}.get(finding.status):
            ElementTree.SubElement(case, tag, message=finding.message).text = text
        else:
            ElementTree.SubElement(case, "system-out").text = text
    ElementTree.indent(suites)
    document = _NOT_XML.sub("\ufffd", ElementTree.tostring(suites, encoding="unicode"))
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{document}\n'
