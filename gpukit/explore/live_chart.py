"""The chart of a run that is still going."""

from typing import Any

import altair as alt
import pandas as pd

from gpukit.report import charts, scan_frames
from gpukit.report.show import STATUS_COLOURS
from gpukit.runs import Run
from gpukit.sweep.jobs import describe_point
from gpukit.sweep.points import by_point

_MAX_BARS = 40


def chart_so_far(run: Run) -> Any:
    """Draw what a run has measured so far. Return None while that is nothing."""
    measured = [trial for trial in run.trials if trial.measurements and not trial.warmup]
    if not measured:
        return None
    if run.info.notebook in ("scan", "compare"):
        alike = [trial for trial in run.trials if trial.case == measured[0].case]
        points = by_point(alike, measured[0].measurements[0].metric)
        axis = scan_frames.axes_of(points)[0]
        means, repeats = scan_frames.means(points, axis), scan_frames.repeats(points, axis)
        return charts.curves(means, repeats, axis, scan_frames.title_of(points))
    rows = [
        {
            "what": f"{trial.id} {m.metric} {describe_point(m.labels)}",
            "value": m.value,
            "unit": m.unit,
        }
        for trial in measured
        for m in trial.measurements
        if m.unit
    ]
    bars = alt.Chart(pd.DataFrame(rows[-_MAX_BARS:]), width=360, height=alt.Step(15))
    return (
        bars.mark_bar(color=STATUS_COLOURS["skip"])
        .encode(
            alt.X("value:Q", title=None),
            alt.Y("what:N", title=None, sort=None, axis=alt.Axis(labelLimit=420)),
            alt.Row("unit:N", title=None),
            tooltip=["what:N", "value:Q", "unit:N"],
        )
        .resolve_scale(x="independent", y="independent")
    )
