"""The pieces of summary.md. Whatever a user or a program wrote goes through `escaped`."""

import re
from collections.abc import Collection, Iterable, Sequence

from gpukit.records import Finding

MARKS = {"pass": "✓", "warn": "!", "fail": "✗", "skip": "–"}


def escaped(text: str) -> str:
    """Put text on one line, in which nothing is markup or a mention."""
    line = re.sub(r"[\\`*\[\]<>|~#&$]|(?<!\w)_|_(?!\w)", r"\\\g<0>", " ".join(text.split()))
    return line.replace("@", "@\u200b")


def table(header: Sequence[str], rows: Iterable[Sequence[str]], right: Collection[int] = ()) -> str:
    """Write a table of plain text. `right` has the numbers of the columns to align so."""
    rule = ["--:" if number in right else "---" for number in range(len(header))]
    lines = [map(escaped, header), rule, *(map(escaped, row) for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def folded(title: str, body: str) -> str:
    """Hide Markdown under a title of gpukit's own."""
    return f"<details><summary>{title}</summary>\n\n{body}\n\n</details>"


def findings_table(findings: Sequence[Finding]) -> str:
    rows = [(f"{MARKS[f.status]} {f.status}", f.check, f"{f.message} {f.advice}") for f in findings]
    return table(("Status", "Check", "Finding"), rows)


def problems_first(findings: Sequence[Finding]) -> list[str]:
    """Write a table of the problems, and a folded one of the other findings."""
    problems = [finding for finding in findings if finding.is_problem]
    others = [finding for finding in findings if finding.status in ("pass", "skip")]
    parts = [findings_table(problems)] if problems else []
    if others:
        parts.append(folded("Other findings", findings_table(others)))
    return parts
