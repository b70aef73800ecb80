"""Every chart of every kind of report, as a reader meets it on a phone and on a desktop."""

import csv
import io
import uuid
from itertools import combinations
from pathlib import Path

import altair as alt
import nbformat
import pytest

import gpukit as library
from gpukit.cluster.history import combine
from gpukit.notebook import reports
from gpukit.report import chart_files, html, show
from gpukit.shipped import NOTEBOOKS
from tests.helpers import papermill
from tests.report import troubled_runs
from tests.standins import fleet

pytestmark = pytest.mark.slow

PHONE = {"viewport": {"width": 390, "height": 760}, "has_touch": True, "is_mobile": True}
DESKTOP = {"viewport": {"width": 1100, "height": 800}}
TOOLTIP = "#vg-tooltip-element"
DATA_MARKS = ".role-mark:is(.mark-symbol, .mark-line, .mark-rect) > path"
# A place on the screen that is on a mark: for a line its start, and for the others their middle.
PLACE_OF = """mark => {
    mark.scrollIntoView({block: "center"});
    const box = mark.getBoundingClientRect();
    const isLine = mark.parentNode.matches(".mark-line");
    if (!isLine) return [box.x + box.width / 2, box.y + box.height / 2];
    const {x, y} = mark.getPointAtLength(0).matrixTransform(mark.getScreenCTM());
    return [x, y];
}"""
BOXES = """texts => texts.filter(each => each.textContent && each.getAttribute("opacity") !== "0")
    .map(each => ({text: each.textContent, ...each.getBoundingClientRect().toJSON()}))"""


@pytest.fixture
def open_on(browser):
    """Open a report on a device. It must draw without an error."""
    troubles = []

    def open_page(device, path):
        page = browser.new_context(**device).new_page()
        page.on("pageerror", troubles.append)
        page.on("console", lambda line: line.type == "error" and troubles.append(line.text))
        page.goto(Path(path).absolute().as_uri())
        for figure in page.locator("figure").all():
            figure.locator("figcaption").wait_for()
        return page

    yield open_page
    assert troubles == []


@pytest.fixture
def report_of(node, monkeypatch, open_on):
    """Make a kind's troubled run, check all its charts, and return its report on a phone."""

    def check(kind, charts):
        run = reports.rebuild(getattr(troubled_runs, kind)(node, monkeypatch))
        return check_every_chart(open_on, run.folder.report, charts)

    return check


def tap(page, mark):
    """Tap a little beside a mark, as a finger does, and return the tooltip's rows."""
    x, y = mark.evaluate(PLACE_OF)
    page.touchscreen.tap(x + 2, y + 1)
    assert page.locator(TOOLTIP).is_visible()
    box = page.locator(TOOLTIP).bounding_box()
    assert 0 <= box["x"] <= 390 - box["width"] and 0 <= box["y"] <= 760 - box["height"]
    cells = page.locator(f"{TOOLTIP} span").all_inner_texts()
    return dict(zip(cells[::2], cells[1::2], strict=True))


def saved(figure, button):
    with figure.page.expect_download() as download:
        figure.get_by_role("button", name=button).dispatch_event("click")
    return download.value.suggested_filename, download.value.path().read_text()


def table_of(figure):
    return list(csv.DictReader(io.StringIO(saved(figure, "CSV")[1])))


def titled(page, title):
    return page.locator("figure", has=page.locator("header b", has_text=title)).first


def check_text_fits(figure):
    """No text is cut off by the chart's edge or too small to read, and no label covers another."""
    frame = figure.locator("svg.marks").evaluate("svg => svg.getBoundingClientRect().toJSON()")
    for box in figure.locator("svg text").evaluate_all(BOXES):
        assert frame["left"] - 1 <= box["left"] and box["right"] <= frame["right"] + 1, box
        assert max(box["height"], box["width"]) >= 9, box
    for one, other in combinations(figure.locator(".role-mark text").evaluate_all(BOXES), 2):
        across = min(one["right"], other["right"]) - max(one["left"], other["left"])
        down = min(one["bottom"], other["bottom"]) - max(one["top"], other["top"])
        assert min(across, down) <= 1, (one, other)


def check_legend_picks(figure):
    """Some name in the legend fades the marks of the others, until a tap elsewhere."""
    faded, names = (
        figure.locator('.role-mark [opacity="0.12"]'),
        figure.locator(".role-legend-label"),
    )
    if names.count():
        names.last.locator("text").tap(force=True)
        faded.first.wait_for(state="attached")
        figure.locator("svg.marks").tap(position={"x": 3, "y": 3})
        faded.first.wait_for(state="detached")


def check_every_chart(open_on, report, count):
    phone, desktop = open_on(PHONE, report), open_on(DESKTOP, report)
    assert phone.locator("figure").count() == count
    assert phone.evaluate("document.documentElement.scrollWidth") == 390
    assert "Nothing was measured for this chart" not in phone.inner_text("main")
    titles = phone.locator(".chart header b").all_inner_texts()
    assert len(set(titles)) == count and all(titles)
    for number, figure in enumerate(phone.locator("figure").all(), start=1):
        check_text_fits(figure)
        marks = figure.locator(DATA_MARKS)
        assert len(tap(phone, marks.last)) >= 2
        check_legend_picks(figure)
        name, text = saved(figure, "CSV")
        assert name.startswith(f"chart-{number}-") and name.endswith(".csv")
        headings, *rows = csv.reader(io.StringIO(text))
        assert rows and {len(row) for row in rows} == {len(set(headings))}
        assert not {"table", "x", "y", "low", "high"} & set(headings)
        assert "unit" in headings or "value" not in headings
    for figure in desktop.locator("figure").all():
        check_text_fits(figure)
        desktop.mouse.move(*figure.locator(DATA_MARKS).last.evaluate(PLACE_OF))
        assert desktop.locator(TOOLTIP).is_visible()
    return phone


def test_a_node_check_of_eight_gpus(report_of):
    page = report_of("node_check", charts=7)
    power = titled(page, "Power (W) under load")
    assert tap(page, power.locator(".mark-line path").first)["Power (W)"] == "400"
    (slow,) = [row for row in table_of(titled(page, "Speed against")) if row["status"] != "pass"]
    assert (slow["device"], slow["value"], slow["unit"]) == ("GPU 5", "900", "GB/s")
    assert 25 < float(slow["share of the reference (%)"]) < 35


def test_a_scan_keeps_every_curve_and_names_the_best(report_of):
    page = report_of("scan", charts=9)
    assert "best at clients=30, model=tiny, batch=4" in page.inner_text(".banner")
    figure = titled(page, "rate (req/s) by clients")
    assert "Of 12 curves, the best 7 are in colour" in figure.inner_text()
    assert "model=tiny, batch=4" in figure.locator(".role-legend").text_content()
    assert figure.locator(".role-mark.mark-line").count() == 12
    rows = table_of(figure)
    assert len(rows) == 60 and sum(int(row["failed"]) for row in rows) == 5
    crashes = tap(page, figure.locator(".role-mark text", has_text="✗ 3"))
    assert crashes["clients"] == "2" and crashes["where"].count("1 in model=") == 3
    assert "clients=" in titled(page, "Latency against").locator("svg").text_content()


def test_a_comparison_counts_failures_alike_and_its_chart_stands_alone(report_of):
    page = report_of("compare", charts=2)
    assert "0 of 5 → 2 of 5" in page.inner_text("main")
    assert "✗ 2" in titled(page, "by threads").inner_text()
    change = titled(page, "Change in")
    name, svg = saved(change, "SVG")
    assert name.startswith("chart-1-change-in-rate-ev-s-against-old-compare-")
    run = page.inner_text("p.quiet")
    assert "Change in rate (ev/s) against old" in svg and run[:20] in svg and "UTC" in svg
    row = table_of(change)[0]
    assert (row["baseline"], row["unit"], round(float(row["change (%)"]))) == ("old", "ev/s", -10)


def test_a_smoke_report_shows_where_a_loss_turned_and_when_a_service_was_ready(report_of):
    page = report_of("smoke", charts=2)
    losses = titled(page, "Loss")
    assert losses.locator("text", has_text="NaN").count() == 3
    rows = [row for row in table_of(losses) if row["case"] == "✗ turns"]
    assert [row["loss"] for row in rows] == ["4", "3", "2.5", ""]
    lone = losses.locator('.mark-symbol path[aria-label*="turns_early"]')
    assert tap(page, lone)["loss"] == "4"
    services = page.locator("table", has_text="median start-up (s)").inner_text()
    assert "learns" in services and "store" in services


def test_a_transfer_test(report_of):
    rows = table_of(titled(report_of("transfer", charts=2), "bandwidth"))
    assert list(rows[0]) == ["transfer", "size", "size (bytes)", "bandwidth (GB/s)"]


def test_a_fabric_test(report_of):
    page = report_of("fabric", charts=2)
    square = page.locator('.mark-rect path[aria-label*="result: slow"]').first
    assert tap(page, square)["bus bandwidth (GB/s)"] == "148"


def test_a_historys_dot_under_a_step_says_what_changed(report_of):
    page = report_of("history", charts=4)
    dot = page.locator('.mark-symbol path[aria-label*="step: true"]')
    assert tap(page, dot)["what changed"] == "driver 580 → 590"


def check_on(host):
    card = str(uuid.uuid5(uuid.NAMESPACE_DNS, host))
    return fleet.synthetic_check(Path(host), host, night=fleet.TODAY, cards=[card])


def test_a_combined_report_says_why_a_chart_is_missing_and_redacts_the_other(gpukit, open_on):
    hosts = ["zeus1", "zeus2", "zeus3"]
    runs = {host: check_on(host) for host in hosts}
    fleet.in_batch("batch", runs)
    combine("batch", Path("batch").absolute(), Path("batch/combined"))
    page = check_every_chart(open_on, "batch/combined/report.html", 1)
    assert "that takes several like runs of one node" in page.inner_text("main")
    assert {row["node"] for row in table_of(page.locator("figure"))} == set(hosts)
    result = gpukit("report", "batch/combined", "--redact", "--out", "r.html", "--charts", "svg")
    assert result.returncode == 0
    files = list(Path("r-charts").iterdir())
    assert len(files) == 3 and not any("zeus" in f"{file}{file.read_text()}" for file in files)


def test_saved_charts_name_their_run_and_a_redacted_one_replaces_them(gpukit):
    run, folder = library.load(check_on("zeus1")), Path("r-charts")
    folder.mkdir()
    earlier = show.bundle_of(alt.Chart(run.results).mark_tick().encode(x="value:Q"))
    for n in (1, 99):
        chart_files.save(chart_files.standalone(earlier[html.CHART_TYPE], n, run), n, folder, "svg")
    assert len(list(folder.glob("chart-1-value-synthetic-zeus1-*"))) == 2
    assert gpukit("report", run.path, "--redact", "--out", "r.html", "--charts", "svg").stdout
    table, picture, numbered = sorted(folder.iterdir())
    assert picture.name.startswith("chart-1-speed-against-the-reference-synthetic-host-")
    assert table == picture.with_suffix(".csv") and "synthetic · host · " in picture.read_text()
    assert numbered.name == "chart-1.svg" and numbered.read_text() == picture.read_text()
    assert "zeus" not in picture.read_text() + table.read_text() + Path("r.html").read_text()


def test_the_tutorial(node, open_on):
    assert papermill(NOTEBOOKS / "tutorial.ipynb", "out.ipynb", "-p", "repeats", 1).returncode == 0
    Path("page.html").write_text(html.render(nbformat.read("out.ipynb", 4), "Tutorial"))
    page = check_every_chart(open_on, "page.html", 1)
    assert "speed (MB/s)" in table_of(page.locator("figure"))[0]
