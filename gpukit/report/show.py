"""The parts that all reports share. Every piece of a user's text is escaped by the templates."""

import re
import shlex
from collections.abc import Callable, Collection, Mapping, Sequence
from math import inf
from typing import Any

import altair as alt
import jinja2
import pandas as pd
from IPython.display import HTML, display
from markupsafe import Markup, escape

from gpukit.machine.cpus import format_list
from gpukit.params.document import dump
from gpukit.records import Finding, Trial, verdict_of
from gpukit.report import chart_spec, labels
from gpukit.report.exports import MARKS
from gpukit.report.html import CHART_TYPE, TEMPLATES
from gpukit.runs import Run
from gpukit.studies import QUESTIONS
from gpukit.studies.node_check.layers import layer_of
from gpukit.studies.node_check.provider import is_for_provider
from gpukit.studies.smoke.findings import comparisons_of, results_of, unmet_of
from gpukit.text import count, decimals, format_number, shorten

# Okabe and Ito's colours, which colour-blind readers can tell apart.
PALETTE = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#000000", "#8c8c8c"]
STATUS_COLOURS = {"pass": "#2e8b62", "warn": "#d99a00", "fail": "#c8372d", "skip": "#8c8c8c"}
STATUS_SCALE = alt.Scale(domain=list(STATUS_COLOURS), range=list(STATUS_COLOURS.values()))
_MAX_ROWS = 500


def _prose(text: str) -> Markup:
    """Turn `backticks` into code. Nothing else in the text is markup."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(TEMPLATES),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
    undefined=jinja2.StrictUndefined,
)
_templates.filters |= {
    "prose": _prose,
    "figure": format_number,
    "counted": count,
    "cpu_list": format_list,
}
_templates.globals["marks"] = MARKS
_templates.globals["is_for_provider"] = is_for_provider


def _theme() -> Any:
    axis = {"labelFontSize": 12, "titleFontSize": 12, "titleFontWeight": "normal"}
    return {
        "config": {
            "font": "system-ui, sans-serif",
            "view": {
                "stroke": None,
                "continuousWidth": 560,
                "discreteWidth": 560,
                "continuousHeight": labels.HEIGHT_PX,
            },
            "axis": axis | {"gridColor": "#e9ecef", "domainColor": "#adb5bd", "labelLimit": 240},
            "legend": axis | {"orient": "top", "columns": 4, "symbolOpacity": 1, "labelLimit": 320},
            "header": axis,
            "axisQuantitative": {"labelSeparation": 6},
            "title": {"anchor": "start", "fontSize": 14, "subtitleColor": "#495057", "offset": 10},
            "range": {"category": PALETTE},
            "mark": {"color": PALETTE[0]},
            "text": {"color": "#1d2329"},
        }
    }


def _bundle(spec: chart_spec.Spec) -> dict[str, Any]:
    return {CHART_TYPE: spec, "text/plain": "<chart>"}


alt.theme.register("gpukit", enable=True)(_theme)
alt.renderers.register("gpukit", lambda spec, **_: _bundle(chart_spec.finished(spec)))
alt.renderers.enable("gpukit")
alt.data_transformers.disable_max_rows()


def html_of(macro: str, **values: Any) -> str:
    """Render one macro of parts.html.j2."""
    html = getattr(_templates.get_template("parts.html.j2").module, macro)(**values)
    # The two classes keep JupyterLab from reading dollar signs as mathematics.
    return f'<div class="gk tex2jax_ignore mathjax_ignore">{html}</div>'


def _part(macro: str, **values: Any) -> None:
    display(HTML(html_of(macro, **values)))


def page_of(name: str, **values: Any) -> str:
    """Render a page that is not made from a notebook."""
    return _templates.get_template(f"{name}.html.j2").render(**values)


def verdict(run: Run, title: str) -> None:
    """Show the verdict, and each problem with its next step."""
    question = "" if run.info.own and run.info.own.judges else QUESTIONS[run.info.notebook]
    _part("verdict", run=run, title=title, question=question)


def steps(run: Run, step_of: Callable[[Finding], str] = layer_of) -> None:
    """Show a strip with the worst status of each group of findings."""
    groups: dict[str, list[Finding]] = {}
    for finding in run.findings:
        groups.setdefault(step_of(finding), []).append(finding)
    statuses = {
        name: "skip" if all(f.status == "skip" for f in group) else verdict_of(group)
        for name, group in groups.items()
    }
    _part("steps", statuses=statuses)


def plan(run: Run) -> None:
    """Show what was to run, folded. Of a run that recorded no plan, show its first commands."""
    jobs = ((trial, job) for trial in run.trials[:_MAX_ROWS] for job in trial.jobs)
    commands = (f"{trial.id}: {shorten(shlex.join(job.command), 300)}" for trial, job in jobs)
    _part("plan", text="\n".join(run.info.plan or commands))


def findings(run: Run) -> None:
    """Show every finding."""
    _part("findings", findings=run.findings)


def note(text: str) -> None:
    """Show a remark, in which `backticks` mark code."""
    _part("note", text=text)


def chart(
    drawing: Any,
    data: pd.DataFrame,
    title: str = "",
    *,
    subtitle: str = "",
    columns: Mapping[str, str] | None = None,
    percent: Collection[str] = (),
    if_empty: str = "",
) -> None:
    """Draw a chart, with `data` as its CSV. If that has no rows, say `if_empty` in its place.

    `columns` chooses the columns for the CSV and the tooltips, and gives each a heading. Those in
    `percent` hold fractions, which are written as percentages.
    """
    if data.empty:
        if if_empty:
            note(if_empty)
        return
    spec = drawing.to_dict(validate=False)
    spec = chart_spec.finished(
        spec, data, title=title, subtitle=subtitle, columns=columns, percent=percent
    )
    display(_bundle(spec), raw=True)


def bundle_of(drawing: Any) -> dict[str, Any]:
    """Return a chart as the output of a cell."""
    return _bundle(chart_spec.finished(drawing.to_dict(validate=False)))


def table(frame: pd.DataFrame | pd.Series, folded: str | None = None) -> None:
    """Show a table with sensible digits. With a `folded` title, it opens on a click."""
    if not frame.empty:
        display(HTML(table_html(frame, folded)))


def table_html(frame: pd.DataFrame | pd.Series, folded: str | None = None) -> str:
    if frame.empty:
        return ""
    shown = pd.DataFrame(frame).head(_MAX_ROWS)
    # Bare row numbers say nothing. Any other index, such as that of a groupby, becomes columns.
    if shown.index.name or shown.index.dtype.kind not in "iu":
        names = [name or "" for name in shown.index.names]
        shown = shown.reset_index(names=names, allow_duplicates=True)
    cells = pd.DataFrame(
        {n: _cells(column.tolist()) for n, (_, column) in enumerate(shown.items())}
    )
    numbers = [n for n, dtype in enumerate(shown.dtypes, start=1) if dtype.kind in "iuf"]
    html = cells.set_axis([_heading(name) for name in shown.columns], axis="columns").to_html(
        index=False, border=0, classes=[f"number-{n}" for n in numbers]
    )
    hidden = len(frame) - len(shown)
    return html_of("table", html=Markup(html), numbers=numbers, hidden=hidden, folded=folded)


def _heading(name: object) -> str:
    return " ".join(map(str, name)).strip() if isinstance(name, tuple) else str(name)


def _cells(column: Sequence[Any]) -> list[str]:
    """Write a column's values. Numbers of like size get the same decimals, to line up."""
    sizes = [abs(value) for value in column if isinstance(value, float) and 0 < abs(value) < inf]
    alike = sizes and min(sizes) >= 1e-4 and max(sizes) < min(100 * min(sizes), 1e12)
    places = max(decimals(max(sizes), 4), decimals(min(sizes), 3)) if alike else None

    def text(value: Any) -> str:
        if not isinstance(value, float):
            return str(value)
        return format_number(value, 4) if places is None else f"{value:,.{places}f}"

    return ["" if pd.isna(value) is True else text(value) for value in column]


def failures(trials: Sequence[Trial]) -> None:
    """Show the failed trials, grouped by signature, each group with the end of its first log."""
    groups: dict[str, list[Trial]] = {}
    for trial in trials:
        if trial.failure and trial.status != "skipped":
            groups.setdefault(trial.failure.signature, []).append(trial)
    _part("failures", groups=sorted(groups.items(), key=lambda group: -len(group[1])))


def grid(run: Run) -> None:
    """Show a tile for each case of a smoke suite."""
    tiles: list[tuple[Finding, str, list[float | None]]]
    if not run.params.stacks:
        seconds = {trial.case: trial.wall_s for trial in run.trials}
        tiles = [(each, each.status, [seconds.get(each.check)]) for each in run.findings]
    else:
        comparisons = comparisons_of(
            run.params, run.info, results_of(run.params, run.info, run.trials)
        )
        tiles = [
            (c.finding, c.change, [c.baseline.seconds, c.candidate.seconds]) for c in comparisons
        ]
    _part("grid", tiles=tiles)


def evidence(run: Run) -> None:
    """Show what was wanted and what was found, for each failed case of a smoke suite."""
    failed = [t for t in run.trials if t.case and t.failure and t.status != "skipped"]
    failed.sort(key=lambda trial: trial.stack == run.params.stack_names[0])  # the baseline's last
    _part("evidence", cases=[(trial, unmet_of(trial)) for trial in failed])


def machine(run: Run) -> None:
    """Show the CPUs and GPUs that the figures are of."""
    for each in run.measured_on:
        _part("machine", machine=each)
    if not run.measured_on:
        note("The figures were read from files, and this run holds no record of their machine.")


def provenance(run: Run, more_versions: Sequence[Mapping[str, str]] = ()) -> None:
    """Show the parameters and versions with which to repeat the run."""
    versions = dict(run.info.versions)
    for found in more_versions:
        versions |= {f"{name} (workload)": version for name, version in found.items()}
    parameters = dump(run.shown_parameters)
    _part("provenance", run=run, versions=versions, parameters=parameters)
