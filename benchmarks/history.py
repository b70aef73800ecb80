"""The time and memory of a report on a synthetic fleet of nodes with eight GPUs."""

import argparse
import resource
import subprocess
import sys
import time
from pathlib import Path

from tests.standins.fleet import synthetic_check

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("outputs/benchmark-history"))
    out = parser.parse_args().out
    made = 0
    for nodes in (100, 1000):
        for number in range(made, nodes):
            synthetic_check(out / f"synthetic/{number}", f"synthetic{number:04}", gpus=8)
        made, began = nodes, time.monotonic()
        where = ["--set", f"runs={out / 'synthetic'}", "--out", out / str(nodes)]
        subprocess.run(
            [sys.executable, "-m", "gpukit", "run", "history", *where],
            capture_output=True,
            check=True,
        )
        peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
        size = (out / str(nodes) / "report.html").stat().st_size
        seconds, memory = time.monotonic() - began, f"largest process {peak / 1e3:.0f} MB"
        print(f"{nodes} nodes: {seconds:.1f} s, {memory}, report {size / 1e6:.1f} MB")
