"""The charts that more than one notebook draws."""

import math
from collections.abc import Iterable
from typing import Any, cast

import altair as alt
import pandas as pd

from gpukit.report import labels
from gpukit.report.show import PALETTE, STATUS_COLOURS

_SHAPES = ["circle", "square", "triangle-up", "cross", "diamond"]
_SHAPES += ["triangle-right", "triangle-down", "triangle-left"]
_IN_COLOUR = len(PALETTE) - 1  # its last colour is a grey
_GREY = "rgba(134, 142, 150, 0.35)"
_PADDING_PX, _POINT_PX = 40, 12
_CURVES_NAMED = 8
# An axis does not wrap its labels by itself.
_WRAPPED = r"split(trim(replace(datum.label, regexp('(.{1,26})(?: |$)', 'g'), '$1\n')), '\n')"


def label_angle(values: Iterable[object]) -> int:
    """Return the angle at which an x axis has room for these labels, even on a phone."""
    lengths = [len(str(value)) + 1 for value in set(values)]
    needed_px = labels.LETTER_PX * len(lengths) * max(lengths, default=0)
    if needed_px <= labels.NARROWEST_PX:
        return 0
    return -40 if len(lengths) <= 14 else -90


def wrapped_axis() -> alt.Axis:
    """Make an axis whose long labels take several lines."""
    return alt.Axis(labelExpr=_WRAPPED, labelOffset={"expr": f"-6 * (length({_WRAPPED}) - 1)"})


def x_axis(frame: pd.DataFrame, title: str) -> alt.X:
    """Make the x axis. Numbers get a tick each, and a log scale if they span a hundredfold."""
    if frame.x.dtype.kind not in "if":
        names = frame.x.unique().tolist()
        return alt.X(
            "x:N",
            title=None if title == "point" else title,
            scale=alt.Scale(domain=names),
            axis=alt.Axis(labelAngle=label_angle(names), labelLimit=140),
        )
    values = sorted(set(frame.x.tolist()))
    wide = values[0] > 0 and values[-1] >= 100 * values[0]
    scale = alt.Scale(
        type="log" if wide else "linear",
        domain=[values[0], values[-1]],
        zero=False,
        nice=False,
        padding=_PADDING_PX,
    )
    ticks = alt.Axis(
        values=values if len(values) <= 16 else alt.Undefined,
        format=",.10~r",
        labelOverlap="greedy",
    )
    return alt.X("x:Q", title=title, scale=scale, axis=ticks)


def _in_colour(frame: pd.DataFrame) -> pd.DataFrame:
    """Return the rows that are not drawn in grey."""
    if "rank" in frame and frame["rank"].max() > len(PALETTE):
        return frame[frame["rank"] <= _IN_COLOUR]
    return frame


def by_curve(frame: pd.DataFrame) -> dict[str, Any]:
    """Make the encodings by which both colour and shape tell the curves apart.

    Of more curves than colours, only the best get one, if `scan_frames.ranked` has ranked them.
    """
    named = _in_colour(frame).curve.unique().tolist()
    others = frame.curve[~frame.curve.isin(named)].unique().tolist()
    colours, shapes = [], []
    for number in range(len(named)):
        turn, place = divmod(number, len(PALETTE))  # a colour comes back with another shape
        colours.append(PALETTE[place])
        shapes.append(_SHAPES[(place + turn) % len(_SHAPES)])
    colours += [_GREY] * len(others)
    shapes += _SHAPES[:1] * len(others)
    legend = alt.Legend(title=None, values=named) if frame.curve.nunique() > 1 else None
    domain = named + others
    return {
        "color": alt.Color("curve:N", scale=alt.Scale(domain=domain, range=colours), legend=legend),
        "shape": alt.Shape("curve:N", scale=alt.Scale(domain=domain, range=shapes), legend=legend),
    }


def describe_greys(frame: pd.DataFrame) -> str:
    """Say which curves `by_curve` draws in grey, and how many are not drawn, if any."""
    named, drawn = _in_colour(frame).curve.nunique(), frame.curve.nunique()
    if named == drawn:
        return ""
    total = int(frame.curves.max())
    greys = f"the next {drawn - named} are grey" if drawn < total else "the rest are grey"
    return f"Of {total:,} curves, the best {named} are in colour and {greys}."


def lost_repeats(lost: pd.DataFrame, x: alt.X, name_curves: bool) -> Any:
    """Draw in red, along the bottom of a chart, the sum of `lost` at each `x`.

    With `name_curves`, its tooltip says how many each `curve` lost.
    """
    rows = []
    for value, own in lost.groupby("x", sort=False):
        each = [f"{n} in {curve}" for n, curve in zip(own.lost, own.curve, strict=True)]
        if len(each) > _CURVES_NAMED:
            each[_CURVES_NAMED:] = ["…"]
        rows.append((value, f"✗ {own.lost.sum()}", "; ".join(each) if name_curves else ""))
    sums = pd.DataFrame(rows, columns=["x", "text", "where"])
    channel = cast(dict[str, Any], x.to_dict())
    places = zip(_shares(sums.x.tolist(), channel), sums.text, strict=True)
    sums["line"] = labels.lines_for(list(places), labels.NARROWEST_PX - 2 * _PADDING_PX)
    tooltip = [alt.Tooltip("x:N", title=channel.get("title") or "point")]
    tooltip += [alt.Tooltip("text:N", title="failed"), alt.Tooltip("where:N")]
    # The y scale, which all layers share, ends above the labels, so that they cover no point.
    strip_px = labels.LINE_PX * (int(sums.line.max()) + 1) + 10 if rows else 0
    y = alt.YDatum(0, scale=alt.Scale(range=[{"expr": f"height - {strip_px}"}, 0]))
    dy = {"expr": f"height - scale('y', 0) - 9 - {labels.LINE_PX} * datum.line"}
    red = STATUS_COLOURS["fail"]
    marks = alt.Chart(sums).mark_text(color=red, fontWeight="bold", fontSize=12, dy=dy)
    return marks.encode(x, y=y, text="text:N", tooltip=tooltip)


def _shares(values: list[Any], channel: dict[str, Any]) -> list[float]:
    """Return how far along an axis each value lies, from 0 to 1."""
    scale = channel.get("scale", {})
    domain = scale.get("domain") or values
    if channel["type"] != "quantitative":
        return [domain.index(value) / len(domain) if value in domain else 0 for value in values]
    along = math.log if scale.get("type") == "log" else float
    low, high = along(min(domain, default=1)), along(max(domain, default=1))
    return [(along(value) - low) / (high - low or 1) for value in values]


def bounds(frame: pd.DataFrame, channel: str) -> Any:
    """Draw each row of `scan_frames.bounds` as a dashed line with its label, on `x` or `y`."""
    colour = STATUS_COLOURS["fail"]
    tooltip = [alt.Tooltip("label:N", title="bound"), alt.Tooltip("value:Q", format=",.5~r")]
    rows = frame.assign(dy=_bound_offsets_px(frame, channel))
    base = alt.Chart(rows).encode(tooltip=tooltip, **{channel: "value:Q"})
    dy = {"expr": "datum.dy"}
    if channel == "y":
        texts = base.mark_text(color=colour, align="left", dx=8, dy=dy).encode(x=alt.value(0))
    else:
        texts = base.mark_text(color=colour, align="right", dx=-4, dy=dy).encode(y=alt.value(0))
    return base.mark_rule(color=colour, strokeDash=[5, 4]) + texts.encode(text="label:N")


def _bound_offsets_px(frame: pd.DataFrame, channel: str) -> list[int]:
    """Put the labels of a `min` and a `max`, which may be close, on different lines."""
    if channel == "y":
        return [8, -7] if len(frame) == 2 else [-7] * len(frame)
    return [7 + labels.LINE_PX * line for line in range(len(frame))]


def point_labels(
    frame: pd.DataFrame, x_max: float, y_max: float, x_bounds: pd.DataFrame, y_bounds: pd.DataFrame
) -> Any:
    """Write each row's `label` beside its point, on axes that go from 0 to these values.

    A label is left out if it would cover a point, another label or that of a bound.
    """
    points = zip(frame.x / x_max, frame.y / y_max, strict=True)
    taken = [labels.Box(x, y, _POINT_PX) for x, y in set(points)]
    for channel, own in (("x", x_bounds), ("y", y_bounds)):
        offsets_px = _bound_offsets_px(own, channel)
        for value, label, dy_px in zip(own.value, own.label, offsets_px, strict=True):
            width_px = labels.LETTER_PX * len(label)
            if channel == "x":
                taken.append(labels.Box(value / x_max, 1, width_px, -4 - width_px / 2, dy_px))
            else:
                taken.append(labels.Box(0, value / y_max, width_px, 8 + width_px / 2, dy_px))
    rows = _in_colour(frame)
    if "rank" in rows:
        rows = rows.sort_values("rank", kind="stable")
    wanted = list(zip(rows.x / x_max, rows.y / y_max, rows.label, strict=True))
    boxes = labels.beside_points(wanted, taken)
    rows = rows[[box is not None for box in boxes]]
    placed = [box for box in boxes if box]
    rows = rows.assign(dx=[box.dx_px for box in placed], dy=[box.dy_px for box in placed])
    texts = alt.Chart(rows).mark_text(
        dx={"expr": "datum.dx"}, dy={"expr": "datum.dy"}, tooltip=None
    )
    if frame.curve.nunique() > 1:
        texts = texts.encode(by_curve(frame)["color"])
    return texts.encode(x="x:Q", y="y:Q", text="label:N")


def curves(means: pd.DataFrame, repeats: pd.DataFrame, x_title: str, y_title: str) -> Any:
    """Draw means with their intervals, every repeat as a dot, and lost repeats at the bottom."""
    x, style = x_axis(means, x_title), by_curve(means)
    y = alt.Y("value:Q", title=y_title)
    tooltip = [
        alt.Tooltip("curve:N"),
        alt.Tooltip("x:N", title=x_title),
        alt.Tooltip("value:Q", title=y_title, format=",.5~r"),
    ]
    ends = {"low": "95% from", "high": "95% to", "lost": "failed"}
    more = [alt.Tooltip(f"{name}:Q", title=title, format=",.5~r") for name, title in ends.items()]
    base = alt.Chart(means).encode(x=x, tooltip=tooltip + more)
    dots = alt.Chart(repeats).mark_circle(size=22, opacity=0.45)
    dots = dots.encode(x, y, style["color"], tooltip=tooltip)
    # With two or three repeats an interval can dwarf the data, so it does not set the scale.
    values = [0, *means.value.dropna(), *repeats.value]
    scale = alt.Scale(domain=[1.12 * min(values), 1.12 * max(values) or 1], clamp=True)
    intervals = base.mark_rule().encode(alt.Y("low:Q", scale=scale), style["color"], y2="high:Q")
    lines = base.mark_line(strokeWidth=1.5).encode(y, style["color"])
    centres = base.mark_point(size=55, filled=True, opacity=1).encode(y, **style)
    lost = lost_repeats(means[means.lost > 0], x, name_curves=means.curve.nunique() > 1)
    drawing = intervals + lines + dots + centres
    return drawing + lost if means.lost.any() else drawing
