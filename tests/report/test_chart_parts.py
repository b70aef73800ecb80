"""What is worked out for a chart before a browser draws it."""

from itertools import combinations

import altair as alt
import pandas as pd
import pytest
import vl_convert

from gpukit.report import chart_files, chart_spec, charts, labels, scan_frames, show, smoke_frames
from gpukit.report.html import CHART_TYPE
from tests.report import troubled_runs

FRAME = pd.DataFrame({"x": [1, 2], "value": [0.5, None], "curve": ["=1+1", "b"]})


def line(y_title="rate (ev/s)"):
    x, y = alt.X("x:Q", title="threads"), alt.Y("value:Q", title=y_title)
    return alt.Chart(FRAME).mark_line().encode(x, y, color="curve:N")


def metadata(spec):
    return spec["usermeta"][chart_files.METADATA]


def test_a_users_bare_chart_gets_its_title_and_headings_from_its_axes():
    spec = chart_files.standalone(show.bundle_of(line())[CHART_TYPE], 3, None)
    assert metadata(spec)["file"] == "chart-3-rate-ev-s-against-threads"
    assert metadata(spec)["csv"] == "threads,rate (ev/s),curve\r\n1,0.5,'=1+1\r\n2,,b\r\n"


def test_columns_are_chosen_headed_and_written_as_percentages():
    spec = chart_spec.finished(line().to_dict(), FRAME, columns={"value": "use"}, percent=["value"])
    assert metadata(spec)["csv"].split() == ["use", "(%)", "50", '""']


@pytest.mark.parametrize("text", ["../../a\\", 'a\\"b\nc', "<svg>\x07", "速度" * 200])
def test_any_title_can_be_drawn_and_gives_a_plain_file_name(text):
    spec = chart_spec.finished(line(text[:9]).to_dict(), title=text, columns={"value": text})
    spec = chart_files.standalone(spec, 1, None)
    name = metadata(spec)["file"]
    assert name.replace("-", "").isalnum() and len(name.encode()) < 100
    svg = vl_convert.vegalite_to_svg(spec)
    assert "mark-line" in svg and svg.count("<svg") == 1


def test_a_chart_with_its_own_selection_keeps_it():
    spec = show.bundle_of(line().interactive(name="zoom"))[CHART_TYPE]
    assert [each["name"] for each in spec["params"]] == ["zoom"] and "picked" not in str(spec)


def test_an_empty_chart_is_left_out_or_says_why(monkeypatch):
    shown = []
    monkeypatch.setattr(show, "display", lambda part, **_: shown.append(part.data))
    show.chart(line(), FRAME[:0])
    show.chart(line(), FRAME[:0], if_empty="It has no peers.")
    assert len(shown) == 1 and "It has no peers." in shown[0]


def test_unranked_curves_all_look_different():
    style = charts.by_curve(pd.DataFrame({"curve": [f"c{number}" for number in range(20)]}))
    colours, shapes = (style[name].to_dict()["scale"]["range"] for name in ("color", "shape"))
    assert len(set(zip(colours, shapes, strict=True))) == 20


def test_of_very_many_curves_the_best_are_kept_and_the_rest_counted(node, monkeypatch):
    run = troubled_runs.scan(node, monkeypatch)
    monkeypatch.setattr(scan_frames, "_MAX_CURVES", 10)
    means = scan_frames.means(scan_frames.results_of(run)["rate"], "clients")
    kept = scan_frames.ranked(run, means)
    assert (means.curve.nunique(), kept.curve.nunique()) == (12, 10)
    assert set(kept.curve[kept["rank"] == 1]) == {"model=tiny, batch=4"}
    assert "Of 12 curves" in charts.describe_greys(kept) and "next 3" in charts.describe_greys(kept)


def test_labels_of_close_points_move_apart_or_give_way():
    boxes = labels.beside_points([(0.5 + number / 500, 0.5, "clients=16") for number in range(9)])
    placed = [box for box in boxes if box]
    assert boxes[0] and 2 <= len(placed) < 9
    assert not any(one.covers(other) for one, other in combinations(placed, 2))
    assert labels.lines_for([(0, "✗ 1"), (0.02, "✗ 2"), (0.04, "✗ 1"), (1, "✗ 1")], 250) == [
        0,
        1,
        2,
        0,
    ]


def test_a_loss_curve_ends_where_it_turned(node, monkeypatch):
    losses = smoke_frames.losses(troubled_runs.smoke(node, monkeypatch))
    turned = losses[~losses.finite].set_index("case").n.to_dict()
    assert turned == {"✗ turns": 4, "✗ turns_early": 2, "✗ never_finite": 1}
