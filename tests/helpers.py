"""What several test modules need."""

import json
import subprocess
import sys
import time
from pathlib import Path

import nbformat
import psutil

from gpukit.shipped import NOTEBOOKS, WORKLOADS
from gpukit.studies.node_check.facts import read_in_memory
from gpukit.studies.node_check.layers import judge
from gpukit.studies.parameters import read_params

EXAMPLES = NOTEBOOKS.parent / "outputs/examples"
CAPTURED = Path(__file__).parent / "data/h100"


def python(code):
    return [sys.executable, "-S", "-c", code]


def eventually(condition, patience_s=90):
    """Wait for something that must happen. How soon it does is not under test."""
    deadline = time.monotonic() + patience_s
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return result


def running(word):
    """The live processes that have this word among their arguments."""
    return [p for p in psutil.process_iter(["cmdline"]) if word in (p.info["cmdline"] or ())]


def health(**params):
    """The summary of a check without load."""
    params = read_params({"notebook": "node_check", "load": False} | params)
    return judge(params, read_in_memory(params), ())


def said(run, check):
    """The one finding of a check, as `status: message`."""
    (finding,) = [finding for finding in run.findings if finding.check == check]
    return f"{finding.status}: {finding.message}"


def problems(run):
    return [(f.check, f.status) for f in run.findings if f.status in ("warn", "fail")]


def faults(run):
    """Whose fault each problem is."""
    return {f.check: f.fault for f in run.findings if f.status in ("warn", "fail")}


def write_notebook(path, parameters, *cells):
    code = [nbformat.v4.new_code_cell(source) for source in (parameters, *cells)]
    code[0].metadata.tags = ["parameters"]
    kernelspec = {"name": "python3", "display_name": "Python 3", "language": "python"}
    nbformat.write(nbformat.v4.new_notebook(cells=code, metadata={"kernelspec": kernelspec}), path)


def papermill(*arguments):
    command = [sys.executable, "-m", "papermill", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=600)


def shell(script, **case):
    """A smoke case that runs a shell script."""
    return {"command": ["sh", "-c", script], **case}


def figures(*arguments):
    """Run a built-in workload, and list the figures that it reports."""
    command = [sys.executable, WORKLOADS, *arguments]
    lines = subprocess.run(command, capture_output=True, check=True).stdout.splitlines()
    return [json.loads(line) for line in lines if line.startswith(b'{"metric"')]
