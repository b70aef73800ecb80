"""A history report that is made again each time that its runs change."""

import shutil
from pathlib import Path

from gpukit.notebook.execute import execute
from gpukit.runs import Run
from gpukit.store import RunFolder
from gpukit.studies.parameters import read_params


def combine(name: str, runs: Path, out: Path) -> Run:
    """It holds only what can be had from the runs, so the earlier one is replaced."""
    if RunFolder(out).info.exists() and RunFolder(out).read_info().notebook == "history":
        shutil.rmtree(out)
    params = read_params({"notebook": "history", "name": name, "runs": [str(runs)]})
    return execute(Run.create(params, out, root=out.parent))
