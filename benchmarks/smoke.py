"""How long a smoke suite takes: the built-in one, and many cases that do nothing."""

import argparse
import contextlib
import io
import subprocess
import sys
import time
from pathlib import Path

import gpukit


def built_in(out):
    """From command to report: side by side, and one case at a time."""
    for name, more in (("side-by-side", []), ("one-at-a-time", ["--set", "parallel=1"])):
        began = time.monotonic()
        command = [sys.executable, "-m", "gpukit", "run", "smoke", "--out", out / name, *more]
        subprocess.run(command, stdout=subprocess.DEVNULL)
        seconds = time.monotonic() - began
        print(f"{name}: {seconds:.0f} s; {gpukit.load(out / name).summary.headline}", flush=True)


def cases(out):
    """Measuring and judging cases of `true`, with no report."""
    for number in (100, 1000, 3000):
        suite = {"command": "true", "cases": {"case": {"matrix": {"n": list(range(number))}}}}
        began = time.monotonic()
        with contextlib.redirect_stdout(io.StringIO()):
            verdict = gpukit.measure({"notebook": "smoke"} | suite, out=out / str(number)).verdict
        print(f"{number} cases: {verdict} in {time.monotonic() - began:.1f} s")


if __name__ == "__main__":
    benchmarks = {"built-in": built_in, "cases": cases}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=benchmarks)
    parser.add_argument("--out", type=Path, default=Path("outputs/benchmark-smoke"))
    arguments = parser.parse_args()
    benchmarks[arguments.benchmark](arguments.out)
