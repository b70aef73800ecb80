"""What every chart gets, whoever drew it: a title, tooltips, a legend that picks, and its table.

All of it is written into the chart's Vega-Lite specification, so it also holds in JupyterLab.
"""

from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

import pandas as pd

from gpukit.report.chart_files import METADATA, title_block
from gpukit.report.exports import csv_text
from gpukit.report.labels import LETTER_PX

Spec = dict[str, Any]

_FADED = 0.12  # report.js gives no tooltip for a mark that is this faint
_TRANSLUCENT_MARKS = ("point", "circle", "square", "tick")  # as Vega-Lite draws them by default
_LEGEND_CHANNELS = ("color", "shape", "strokeDash")
_LEGEND_WIDTH_PX, _LEGEND_SYMBOL_PX, _LONGEST_ENTRY_PX = 620, 24, 350


class _Layer(NamedTuple):
    """One kind of mark, with the encodings and the rows that it has or inherits."""

    spec: Spec
    encoding: Spec
    rows: list[Spec]

    @property
    def channels(self) -> list[Spec]:
        listed = (each if isinstance(each, list) else [each] for each in self.encoding.values())
        return [channel for each in listed for channel in each if channel]

    @property
    def aggregates(self) -> bool:
        return any("aggregate" in channel or "bin" in channel for channel in self.channels)

    def has(self, field: str) -> bool:
        """Tell whether each of its marks has a value of the field."""
        if self.aggregates:
            return any(channel.get("field") == field for channel in self.channels)
        return bool(self.rows) and field in self.rows[0]

    def encode(self, **channels: Any) -> None:
        self.spec["encoding"] = self.spec.get("encoding", {}) | channels


def finished(
    spec: Spec,
    data: pd.DataFrame | None = None,
    *,
    title: str = "",
    subtitle: str = "",
    columns: Mapping[str, str] | None = None,
    percent: Collection[str] = (),
) -> Spec:
    """Complete a chart, given what `show.chart` is. Without `data`, its longest table is taken."""
    layers = list(_layers(spec, spec.get("datasets", {}), {}, []))
    if data is None:
        data = pd.DataFrame(max((layer.rows for layer in layers), key=len, default=[]))
    headings = {
        field: f"{heading} (%)" if field in percent else heading
        for field, heading in (columns or _headings(data, layers)).items()
        if field in data
    }
    for layer in layers:
        _add_tooltip(layer, columns or {}, percent)
    for layer in _layers(spec, spec.get("datasets", {}), {}, []):  # now with their tooltips
        _keep_titles_text(layer)
    entry_px = _fit_legend(spec, layers)
    # A chart that has parameters of its own, such as a selection, is left to them.
    if not {"params", "repeat"} & set(spec) and not any("params" in each.spec for each in layers):
        _make_legend_pick(layers)
        _widen_bare_lines(layers)

    own_title, own_subtitle = _own_title(spec)
    title, subtitle = title or own_title, subtitle or own_subtitle
    if title and title != own_title:
        spec["title"] = title_block(title, subtitle)
    metadata = {
        "title": title or _title_from_axes(layers),
        "subtitle": subtitle,
        "csv": _csv(data, headings, percent),
        "legend_entry_px": entry_px,
    }
    return spec | {"usermeta": spec.get("usermeta", {}) | {METADATA: metadata}}


def _layers(spec: Spec, datasets: Spec, encoding: Spec, rows: list[Spec]) -> Iterator[_Layer]:
    encoding = encoding | spec.get("encoding", {})
    if data := spec.get("data"):
        own = datasets.get(data.get("name"), data.get("values"))
        rows = own if isinstance(own, list) and all(isinstance(row, dict) for row in own) else []
    if "mark" in spec:
        if isinstance(spec["mark"], str):
            spec["mark"] = {"type": spec["mark"]}
        yield _Layer(spec, encoding, rows)
    parts = [
        part for key in ("layer", "concat", "hconcat", "vconcat") for part in spec.get(key, ())
    ]
    if "spec" in spec:
        parts.append(spec["spec"])
    for part in parts:
        yield from _layers(part, datasets, encoding, rows)


def _text(title: str | list[str] | None) -> str:
    return " ".join(title) if isinstance(title, list) else title or ""


def _own_title(spec: Spec) -> tuple[str, str]:
    """Return the title and subtitle that the chart was drawn with."""
    title = spec.get("title")
    parts = (title.get("text"), title.get("subtitle")) if isinstance(title, dict) else (title, "")
    text, subtitle = (_text(part) if isinstance(part, str | list) else "" for part in parts)
    return text, subtitle


def _title_from_axes(layers: list[_Layer]) -> str:
    names = []
    for axis in ("y", "x"):
        channels = (layer.encoding.get(axis) or {} for layer in layers)
        found = (each.get("title", each.get("field")) for each in channels)
        names.append(next((name for name in found if name and isinstance(name, str)), ""))
    return " against ".join(filter(None, names)) or "Chart"


def _headings(data: pd.DataFrame, layers: list[_Layer]) -> dict[str, str]:
    """Head each column with the title of its axis, if it has one that no other column has."""
    headings = {field: str(field) for field in data.columns}
    for layer in layers:
        for channel in (layer.encoding.get(axis) or {} for axis in ("x", "y")):
            field, title = channel.get("field"), channel.get("title", "")
            is_free = title and isinstance(title, str) and title not in headings.values()
            if field in headings and is_free and "aggregate" not in channel:
                headings[field] = title
    return headings


def _csv(data: pd.DataFrame, headings: Mapping[str, str], percent: Collection[str]) -> str:
    def cell(field: str, value: Any) -> object:
        if pd.isna(value) is True:
            return ""
        if field in percent:
            value = 100.0 * value
        return f"{value:.12g}" if isinstance(value, float) else value

    rows = ([cell(field, row[field]) for field in headings] for row in data.to_dict("records"))
    return csv_text(headings.values(), rows)


def _add_tooltip(layer: _Layer, columns: Mapping[str, str], percent: Collection[str]) -> None:
    """Give a layer that has no tooltip one of the columns, or else of what it encodes."""
    if "tooltip" in layer.encoding or "tooltip" in layer.spec["mark"]:
        return
    tooltip = []
    for field, heading in columns.items():
        if layer.has(field):
            entry = {"field": field, "title": heading, "type": "nominal"}
            values = [row[field] for row in layer.rows if row.get(field) is not None]
            if values and all(type(value) in (int, float) for value in values):
                is_whole = all(value == int(value) for value in values)
                digits = ".1%" if field in percent else "," if is_whole else ",.5~r"
                entry |= {"type": "quantitative", "format": digits}
            tooltip.append(entry)
    if tooltip and not layer.aggregates:  # a field in the tooltip would split its groups
        layer.encode(tooltip=tooltip)
    else:
        layer.spec["mark"]["tooltip"] = True


def _widen_bare_lines(layers: list[_Layer]) -> None:
    """Lay an unseen wide line over each that has no dots, for the pointer to hit in JupyterLab."""
    marks = [layer.spec["mark"] for layer in layers if "transform" not in layer.spec]
    if any(mark["type"] in _TRANSLUCENT_MARKS for mark in marks):
        return
    for layer in layers:
        spec, mark = layer.spec, layer.spec["mark"]
        if mark["type"] == "line" and not mark.get("point") and "name" not in spec:
            line = {key: spec.pop(key) for key in ("mark", "encoding", "params") if key in spec}
            unseen = mark | {"strokeWidth": 14, "strokeOpacity": 0, "aria": False}
            spec["layer"] = [line, {"mark": unseen, "encoding": line.get("encoding", {})}]


def _keep_titles_text(layer: _Layer) -> None:
    """Replace backslashes and new lines in titles, which Vega-Lite pastes into expressions."""
    for channel in layer.channels:
        if isinstance(channel.get("title"), str):
            channel["title"] = " ".join(channel["title"].replace("\\", "\u2216").splitlines())


def _first_legend(layers: list[_Layer]) -> tuple[_Layer, Spec] | None:
    """Return the first layer whose legend lists names, with that legend's channel."""
    for layer in layers:
        for name in _LEGEND_CHANNELS:
            channel = layer.encoding.get(name) or {}
            is_listed = channel.get("type") in ("nominal", "ordinal") and "field" in channel
            if is_listed and channel.get("legend", {}) is not None and layer.has(channel["field"]):
                return layer, channel
    return None


def _fit_legend(spec: Spec, layers: list[_Layer]) -> int | None:
    """Give the legend as many columns as fit, and return the width of one, for report.js."""
    if not (found := _first_legend(layers)):
        return None
    layer, channel = found
    listed = channel.get("legend", {}).get("values")
    names = listed or [row.get(channel["field"]) for row in layer.rows]
    longest = max((len(str(name)) for name in names), default=0)
    entry_px = min(_LONGEST_ENTRY_PX, _LEGEND_SYMBOL_PX + LETTER_PX * longest)
    config = spec.setdefault("config", {})
    config["legend"] = config.get("legend", {}) | {"columns": _LEGEND_WIDTH_PX // entry_px}
    return entry_px


def _make_legend_pick(layers: list[_Layer]) -> None:
    """Let a click on a name in the legend fade the marks of the others."""
    if not (found := _first_legend(layers)):
        return
    owner, channel = found
    selection = {"type": "point", "fields": [channel["field"]]}
    owner.spec["params"] = [{"name": "picked", "select": selection, "bind": "legend"}]
    for layer in layers:
        if layer.has(channel["field"]) and "opacity" not in layer.encoding:
            mark = layer.spec["mark"]
            usual = mark.get("opacity", 0.7 if mark["type"] in _TRANSLUCENT_MARKS else 1)
            picked = {"param": "picked", "value": usual}
            layer.encode(opacity={"condition": picked, "value": _FADED})
