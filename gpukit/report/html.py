"""An executed notebook as one HTML file that needs no network, and its charts as files."""

import base64
import copy
import gzip
import importlib
import json
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gpukit.report import chart_files
from gpukit.report.exports import results_csv
from gpukit.report.redact import WHAT_IS_MASKED
from gpukit.runs import Run
from gpukit.text import join_given, strip_ansi

if TYPE_CHECKING:
    from nbformat import NotebookNode

TEMPLATES = Path(__file__).with_name("templates")
CHART_TYPE = "application/vnd.vegalite.v5+json"  # the newest that JupyterLab draws


def of_run(notebook: "NotebookNode", run: Run) -> str:
    """Write a run's report, with its results.csv inside."""
    title = join_given(
        f"{run.verdict.upper()}: {run.info.name}", run.describe_hosts(), joint=" on "
    )
    results = base64.b64encode(gzip.compress(results_csv(run).encode(), mtime=0)).decode()
    version = run.info.versions.get("gpukit", "")
    masked = WHAT_IS_MASKED if run.info.redacted else ""
    return render(notebook, title, run, results=results, version=version, masked=masked)


def _chart_outputs(notebook: "NotebookNode") -> list[dict[str, Any]]:
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    return [output.data for output in outputs if CHART_TYPE in output.get("data", {})]


def render(notebook: "NotebookNode", title: str, run: Run | None = None, **footer: str) -> str:
    """Write a notebook's prose and outputs as a page, whose charts name the run when saved."""
    import jinja2
    from nbconvert.filters import markdown2html

    notebook = copy.deepcopy(notebook)
    for number, data in enumerate(_chart_outputs(notebook), start=1):
        data[CHART_TYPE] = chart_files.standalone(data[CHART_TYPE], number, run)
    # Not nbconvert's exporter: it searches the user's home for templates, and fails without one.
    templates = jinja2.Environment(loader=jinja2.FileSystemLoader(TEMPLATES))
    templates.filters.update(
        markdown2html=markdown2html, strip_ansi=strip_ansi, json_dumps=json.dumps
    )
    resources = {"title": title, "vega": _vega(), "chart": CHART_TYPE, **footer}
    return templates.get_template("report.html.j2").render(nb=notebook, resources=resources)


def prepare() -> None:
    """Do now the seconds of work that every first report takes."""
    importlib.import_module("nbconvert.filters")
    _vega()


@cache
def _vega() -> str:
    """Return Vega and Vega-Lite as one script."""
    import vl_convert

    script = vl_convert.javascript_bundle()  # type: ignore[call-arg]
    return script.replace("</script", r"<\/script")


def save_charts(notebook: "NotebookNode", folder: Path, kind: str, run: Run | None = None) -> None:
    """Save each chart as a `png`, `svg` or `pdf` file that names the run, with its table."""
    folder.mkdir(exist_ok=True)
    chart_files.remove_saved(folder, kind)
    for number, data in enumerate(_chart_outputs(notebook), start=1):
        spec = chart_files.standalone(data[CHART_TYPE], number, run)
        chart_files.save(spec, number, folder, kind)
