"""Run the default node check several times on one GPU, and its peers beside it.

The peers are not part of gpukit. Name those that you have.
"""

import argparse
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import gpukit


def output(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def peers(options):
    if options.mamf_finder:
        with tempfile.NamedTemporaryFile() as log:
            shape = ["--m", "2048", "--n", "2048", "--k", "13312", "--output_file", log.name]
            text = output(sys.executable, options.mamf_finder, *shape)
        yield "matmul_bf16", "mamf-finder, best", float(re.findall(r"max: +([\d.]+)", text)[-1])
    if options.babelstream:
        text = output(options.babelstream, "--arraysize", str(2**28), "--numtimes", "50")
        yield "triad", "BabelStream, best", float(re.search(r"Triad +([\d.]+)", text)[1]) / 1000
    for metric in ("host_to_device", "device_to_host") if options.nvbandwidth else ():
        text = output(options.nvbandwidth, "--testcase", f"{metric}_memcpy_ce")
        yield metric, "nvbandwidth", float(re.search(r"SUM \S+ ([\d.]+)", text)[1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--out", type=Path, default=Path("outputs/benchmark-node-check"))
    for peer in ("--mamf-finder", "--babelstream", "--nvbandwidth"):
        parser.add_argument(peer, metavar="PATH")
    options = parser.parse_args()

    figures = {}
    for number in range(options.runs):
        folder = options.out / str(number)
        began = time.monotonic()
        command = [sys.executable, "-m", "gpukit", "run", "node_check", "--out", folder]
        subprocess.run(command, stdout=subprocess.DEVNULL)
        seconds = time.monotonic() - began
        run = gpukit.load(folder)
        print(f"{seconds:.1f} s, {run.verdict}: {run.summary.headline}", flush=True)
        for row in run.results.itertuples():
            figures.setdefault(row.metric, []).append(row.value)
    medians = {metric: statistics.median(values) for metric, values in figures.items()}
    for metric, values in figures.items():
        print(f"{metric:16} {medians[metric]:8.1f}  ({min(values):.1f} to {max(values):.1f})")
    for metric, peer, value in peers(options):
        print(f"{metric:16} {medians[metric] / value:8.3f} × {peer} ({value:.1f})")


if __name__ == "__main__":
    main()
