"""The charts that more than one notebook draws."""

from typing import Any

import altair as alt
import pandas as pd

from gpukit.report.show import STATUS_COLOURS


def x_axis(frame: pd.DataFrame, title: str) -> alt.X:
    """Make the x axis. Numbers get a tick each, and a log scale if they span a hundredfold."""
    if frame.x.dtype.kind not in "if":
        return alt.X(
            "x:N", title=None if title == "point" else title, sort=None, axis=alt.Axis(labelAngle=0)
        )
    values = sorted(set(frame.x.tolist()))
    wide = values[0] > 0 and values[-1] >= 100 * values[0]
    scale = alt.Scale(type="log" if wide else "linear", zero=False, nice=False, padding=40)
    ticks = alt.Axis(values=values if len(values) <= 16 else alt.Undefined, format=",.10~r")
    return alt.X("x:Q", title=title, scale=scale, axis=ticks)


def by_curve(frame: pd.DataFrame) -> dict[str, Any]:
    """Make the encodings by which both colour and shape tell the curves apart."""
    curves = alt.Scale(domain=frame.curve.unique().tolist())
    legend = alt.Legend(title=None) if frame.curve.nunique() > 1 else None
    return {
        "color": alt.Color("curve:N", scale=curves, legend=legend),
        "shape": alt.Shape("curve:N", scale=curves, legend=legend),
    }


def lost_repeats(lost: pd.DataFrame, x: alt.X, name_curves: bool) -> Any:
    """Draw each row's number of `lost` repeats in red, along the bottom of a chart."""
    label = "'✗ ' + datum.lost + ' in ' + datum.curve" if name_curves else "'✗ ' + datum.lost"
    return (
        alt.Chart(lost)
        .transform_window(row="row_number()", groupby=["x"])
        .transform_calculate(text=label)
        .mark_text(color=STATUS_COLOURS["fail"], fontWeight="bold", fontSize=12)
        .encode(x, text="text:N", y=alt.value({"expr": "height + 4 - 14 * datum.row"}))
    )


def bounds(frame: pd.DataFrame, channel: str) -> Any:
    """Draw each row of `scan_frames.bounds` as a dashed line with its label, on `x` or `y`."""
    colour = STATUS_COLOURS["fail"]
    base = alt.Chart(frame).encode(**{channel: "value:Q"})
    at_edge = {"x" if channel == "y" else "y": alt.value(4)}
    labels = base.mark_text(color=colour, align="left", dx=4, dy=-7 if channel == "y" else 4)
    rules = base.mark_rule(color=colour, strokeDash=[5, 4])
    return rules + labels.encode(text="label:N", **at_edge)


def curves(means: pd.DataFrame, repeats: pd.DataFrame, x_title: str, y_title: str) -> Any:
    """Draw means with their intervals, every repeat as a dot, and lost repeats at the bottom."""
    x, style = x_axis(means, x_title), by_curve(means)
    y = alt.Y("value:Q", title=y_title)
    figures = [alt.Tooltip(f"{name}:Q", format=",.5~r") for name in ("value", "low", "high")]
    base = alt.Chart(means).encode(x=x, tooltip=["curve:N", "x:N", *figures, "lost:Q"])
    dots = alt.Chart(repeats).mark_circle(size=22, opacity=0.45).encode(x, y, style["color"])
    # With two or three repeats an interval can dwarf the data, so it does not set the scale.
    values = [0, *means.value.dropna(), *repeats.value]
    scale = alt.Scale(domain=[1.12 * min(values), 1.12 * max(values)], clamp=True)
    intervals = base.mark_rule().encode(alt.Y("low:Q", scale=scale), style["color"], y2="high:Q")
    lines = base.mark_line(strokeWidth=1.5).encode(y, style["color"])
    centres = base.mark_point(size=55, filled=True, opacity=1).encode(y, **style)
    lost = lost_repeats(means[means.lost > 0], x, name_curves=means.curve.nunique() > 1)
    # A click in the legend picks a curve out.
    picked = alt.selection_point(name="picked", fields=["curve"], bind="legend")
    fading = alt.condition(picked, alt.value(1), alt.value(0.15))
    intervals, lines, centres = (
        part.encode(opacity=fading) for part in (intervals, lines, centres)
    )
    drawing = intervals + lines + dots + centres.add_params(picked)
    return drawing + lost if means.lost.any() else drawing
