"""`gpukit report`: a report made again from a run's records, whoever's they are."""

import json
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import nbformat
from nbformat import NotebookNode

from gpukit.errors import Refused
from gpukit.notebook import project
from gpukit.notebook.execute import notebook_to_show, rebuild, show
from gpukit.report import html
from gpukit.report.redact import redacted_copy
from gpukit.runs import Run
from gpukit.store import write_whole
from gpukit.text import strip_ansi


def write_report(
    run: Run, *, out: Path | None, redact: bool, charts: str | None, notebook: Path | None
) -> dict[str, Path]:
    """What was written, by kind. Nothing that the run folder holds or names is run."""
    if notebook and not project.preamble(notebook):
        raise Refused(f"{notebook} never calls lab.start, so it cannot show a run")
    if out and out.suffix.lower() in (".pdf", ".png", ".svg"):
        raise Refused(f"{out}: a report is HTML. Print it for a PDF, or save charts with --charts")
    here = Path.cwd()
    file = here / notebook if notebook else notebook_to_show(run, here)
    if not file and run.info.own and run.info.own.file:
        made_by = strip_ansi(Path(run.info.own.file).name)
        print(f"gpukit: using the shipped notebook; --notebook names {made_by}", file=sys.stderr)
    target = out or (run.folder.redacted_report if redact else None)
    inside = here.is_relative_to(run.path.resolve())  # and a kernel imports from where it starts
    with tempfile.TemporaryDirectory(prefix="gpukit-") as temp, chdir(temp if inside else here):
        shown = redacted_copy(run, Path(temp, "run"), logs=False) if redact else run
        if target:
            write_whole(here / target, html.of_run(executed := show(shown, file), shown))
        else:
            executed = nbformat.read(rebuild(run, file).folder.notebook, as_version=4)
    written = {"Report": target or run.folder.report}
    if charts:
        written["Charts"] = written["Report"].with_name(f"{written['Report'].stem}-charts")
        _save_charts(executed, written["Charts"], charts)
    return written


def _save_charts(notebook: NotebookNode, folder: Path, kind: str) -> None:
    import vl_convert

    folder.mkdir(exist_ok=True)
    shown = [
        output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", ())
    ]
    specs = [json.dumps(data[html.CHART_TYPE]) for data in shown if html.CHART_TYPE in data]
    convert = getattr(vl_convert, f"vegalite_to_{kind}")
    for number, spec in enumerate(specs, start=1):
        picture = convert(spec, allowed_base_urls=[], **({"scale": 2} if kind == "png" else {}))
        file = folder / f"chart-{number}.{kind}"
        file.write_bytes(picture.encode() if isinstance(picture, str) else picture)
