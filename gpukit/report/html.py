"""An executed notebook as one HTML file that needs no network."""

import base64
import gzip
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import Future
from functools import cache
from pathlib import Path

from nbformat import NotebookNode

from gpukit.report.background import when_idle
from gpukit.report.exports import results_csv
from gpukit.runs import Run

TEMPLATES = Path(__file__).with_name("templates")
CHART_TYPE = "application/vnd.vegalite.v5+json"  # the newest that JupyterLab draws


@cache
def _preparations() -> tuple[Future[str], Future[Callable[..., tuple[str, object]]]]:
    return when_idle(_vega), when_idle(_exporter)


def prepare() -> None:
    """Start on the parts of `render` that take seconds, and do not depend on the notebook."""
    _preparations()


def of_run(notebook: NotebookNode, run: Run) -> str:
    title = f"{run.verdict.upper()}: {run.info.name} on {run.machine.host}"
    results = base64.b64encode(gzip.compress(results_csv(run).encode(), mtime=0)).decode()
    return render(notebook, title, results=results, version=run.info.versions.get("gpukit", ""))


def render(notebook: NotebookNode, title: str, **footer: str) -> str:
    vega, export = _preparations()
    resources = {"title": title, "vega": vega.result(), "chart": CHART_TYPE, **footer}
    return export.result()(notebook, resources=resources)[0]


def _vega() -> str:
    """Vega and Vega-Lite as one script. Bundling them would hold Python's lock for seconds."""
    program = "import sys, vl_convert as v; sys.stdout.buffer.write(v.javascript_bundle().encode())"
    script = subprocess.run(
        [sys.executable, "-P", "-c", program], capture_output=True, check=True, process_group=0
    ).stdout.decode()
    return script.replace("</script", r"<\/script")


def _exporter() -> Callable[..., tuple[str, object]]:
    from nbconvert import TemplateExporter

    exporter = TemplateExporter(
        template_file="report.html.j2", extra_template_paths=[str(TEMPLATES)]
    )
    return exporter.from_notebook_node
