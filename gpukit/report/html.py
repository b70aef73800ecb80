"""An executed notebook as one HTML file that needs no network, and its charts as files."""

import base64
import gzip
import importlib
import json
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from gpukit.report.exports import results_csv
from gpukit.runs import Run
from gpukit.text import strip_ansi

if TYPE_CHECKING:
    from nbformat import NotebookNode

TEMPLATES = Path(__file__).with_name("templates")
CHART_TYPE = "application/vnd.vegalite.v5+json"  # the newest that JupyterLab draws


def of_run(notebook: "NotebookNode", run: Run) -> str:
    """Write a run's report, with its results.csv inside."""
    title = f"{run.verdict.upper()}: {run.info.name} on {run.machine.host}"
    results = base64.b64encode(gzip.compress(results_csv(run).encode(), mtime=0)).decode()
    return render(notebook, title, results=results, version=run.info.versions.get("gpukit", ""))


def render(notebook: "NotebookNode", title: str, **footer: str) -> str:
    """Write a notebook's prose and outputs as a page."""
    import jinja2
    from nbconvert.filters import markdown2html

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


def save_charts(notebook: "NotebookNode", folder: Path, kind: str) -> None:
    """Save each chart as a `png`, `svg` or `pdf` file."""
    import vl_convert

    folder.mkdir(exist_ok=True)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    specs = [each.data[CHART_TYPE] for each in outputs if CHART_TYPE in each.get("data", {})]
    convert = getattr(vl_convert, f"vegalite_to_{kind}")
    options = {"scale": 2} if kind == "png" else {}
    for number, spec in enumerate(specs, start=1):
        picture = convert(json.dumps(spec), allowed_base_urls=[], **options)
        file = folder / f"chart-{number}.{kind}"
        file.write_bytes(picture.encode() if isinstance(picture, str) else picture)
