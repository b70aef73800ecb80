"""The built-in smoke suite, from command to report: side by side, and one case at a time."""

import argparse
import subprocess
import sys
import time
from pathlib import Path

import gpukit

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("outputs/benchmark-smoke"))
    out = parser.parse_args().out
    for name, more in (("side-by-side", []), ("one-at-a-time", ["--set", "parallel=1"])):
        began = time.monotonic()
        command = [sys.executable, "-m", "gpukit", "run", "smoke", "--out", out / name, *more]
        subprocess.run(command, stdout=subprocess.DEVNULL)
        seconds = time.monotonic() - began
        print(f"{name}: {seconds:.0f} s; {gpukit.load(out / name).summary.headline}", flush=True)
