"""What several test modules need."""

import sys
import time

import psutil

from gpukit.shipped import NOTEBOOKS

EXAMPLES = NOTEBOOKS.parent / "outputs/examples"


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


def said(run, check):
    """The one finding of a check, as `status: message`."""
    (finding,) = [finding for finding in run.findings if finding.check == check]
    return f"{finding.status}: {finding.message}"


def problems(run):
    return [(f.check, f.status) for f in run.findings if f.status in ("warn", "fail")]
