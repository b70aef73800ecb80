"""A history report that is made again each time that its runs change."""

import shutil
from pathlib import Path

from gpukit.notebook.execute import run_request
from gpukit.notebook.request import RunRequest
from gpukit.runs import Run
from gpukit.store import RunFolder
from gpukit.studies.parameters import read_params


def combine(name: str, runs: Path, out: Path) -> Run:
    """Run the history of a folder of runs into `out`, in place of the one that is there."""
    if RunFolder(out).info.exists() and RunFolder(out).read_info().notebook == "history":
        shutil.rmtree(out)
    params = read_params({"notebook": "history", "name": name, "runs": [str(runs)]})
    return run_request(RunRequest.shipped(params), out.absolute(), root=out.absolute().parent)
