"""The run's results for programs: results.csv, summary.json, summary.md and junit.xml."""

import csv
import io
import re
from collections.abc import Iterable
from xml.etree import ElementTree

from gpukit.parse.common import number
from gpukit.records import worst
from gpukit.report.markdown import MARKS as MARKS
from gpukit.report.markdown import escaped, findings_table, problems_first
from gpukit.runs import Run
from gpukit.store import write_whole
from gpukit.studies.results import results_table
from gpukit.text import join_given

_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def write_exports(run: Run) -> None:
    write_whole(run.folder.results, results_csv(run))
    write_whole(run.folder.summary, run.summary.model_dump_json(indent=1) + "\n")
    write_whole(run.folder.markdown, markdown(run))
    write_whole(run.folder.junit, junit(run))


def results_csv(run: Run) -> str:
    columns, rows = results_table(run.trials)
    return csv_text(columns, ([row.get(column, "") for column in columns] for row in rows))


def csv_text(headings: Iterable[str], rows: Iterable[Iterable[object]]) -> str:
    """Write a table as CSV that is safe to open in a spreadsheet."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_cell, headings))
    writer.writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def _cell(value: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    is_formula = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{value}" if is_formula and number(value) is None else value


def markdown(run: Run) -> str:
    """Write the verdict and the findings as Markdown, with the problems first."""
    parts = [f"### {run.verdict.upper()}: {escaped(run.info.name)}", escaped(run.summary.headline)]
    if run.info.notebook == "compare":
        from gpukit.report import compare_markdown  # it needs pandas

        parts += compare_markdown.parts(run)
    elif worst(run.findings):
        parts += problems_first(run.findings)
    else:
        parts.append(findings_table(run.findings))
    version, started = run.info.versions["gpukit"], f"{run.info.started:%Y-%m-%d %H:%M} UTC"
    parts.append(join_given(f"gpukit {escaped(version)}", escaped(run.describe_gpus()), started))
    return "\n\n".join(parts) + "\n"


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
