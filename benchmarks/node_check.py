"""Run the default node check several times on one GPU, and its peers beside it.

The peers are not part of gpukit. Name those that you have.
"""

import argparse
import hashlib
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import pynvml

import gpukit

NODE_CHECK = [sys.executable, "-m", "gpukit", "run", "node_check"]


def output(*command, folder=None):
    return subprocess.run(command, capture_output=True, text=True, check=True, cwd=folder).stdout


def peers(options):
    if options.nanogpt:
        arguments = ["bench.py", "--real_data=False", "--batch_size=32"]
        text = output(sys.executable, *arguments, folder=options.nanogpt)
        step_s = float(re.search(r"time per iteration: ([\d.]+)ms", text)[1]) / 1000
        yield "gpt2_bf16", "nanoGPT, compiled", 32 * 1024 / step_s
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


def fingerprint(run):
    """Hash all of a run's checksums into one."""
    checksums = run.trials[0].details["hot_fingerprints"]["checksums"]
    return hashlib.sha256(json.dumps(checksums, sort_keys=True).encode()).hexdigest()[:12]


def check_and_compare(options):
    figures, fingerprints = {}, Counter()
    for number in range(options.runs):
        folder = options.out / str(number)
        began = time.monotonic()
        subprocess.run([*NODE_CHECK, "--out", folder], stdout=subprocess.DEVNULL)
        seconds = time.monotonic() - began
        run = gpukit.load(folder)
        print(f"{seconds:.1f} s, {run.verdict}: {run.summary.headline}", flush=True)
        fingerprints[fingerprint(run)] += 1
        for row in run.results.itertuples():
            figures.setdefault(row.metric, []).append(row.value)
    print("Runs with each fingerprint:", dict(fingerprints))
    medians = {metric: statistics.median(values) for metric, values in figures.items()}
    for metric, values in figures.items():
        print(f"{metric:16} {medians[metric]:8.1f}  ({min(values):.1f} to {max(values):.1f})")
    for metric, peer, value in peers(options):
        print(f"{metric:16} {medians[metric] / value:8.3f} × {peer} ({value:.1f})", flush=True)


def mean_power_w(command, folder=None):
    """Run a command, and return the first GPU's mean power in the middle 60% of its load."""
    pynvml.nvmlInit()
    gpu, readings = pynvml.nvmlDeviceGetHandleByIndex(0), []
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, cwd=folder) as process:
        while process.poll() is None:
            readings.append(pynvml.nvmlDeviceGetPowerUsage(gpu) / 1000)
            time.sleep(0.2)
    high_w = 0.9 * max(readings)
    high = [index for index, watts in enumerate(readings) if watts > high_w]
    loaded = readings[high[0] : high[-1] + 1]  # gpu-burn idles for long before it exits
    return statistics.mean(loaded[len(loaded) // 5 : -len(loaded) // 5])


def burn_in(options):
    folder = options.out / "burn-in"
    own_w = mean_power_w([*NODE_CHECK, "--set", f"burn_in={options.burn_in}", "--out", folder])
    print(f"The burn-in drew {own_w:.1f} W: {gpukit.load(folder).verdict}", flush=True)
    if options.gpu_burn:
        peer_w = mean_power_w(["./gpu_burn", "-tc", "30"], options.gpu_burn)
        print(f"That is {own_w / peer_w:.3f} × gpu-burn ({peer_w:.1f})")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--burn-in", metavar="DURATION", help="also burn in, as in 5min")
    parser.add_argument("--out", type=Path, default=Path("outputs/benchmark-node-check"))
    for peer in ("--mamf-finder", "--babelstream", "--nvbandwidth"):
        parser.add_argument(peer, metavar="PATH")
    for peer in ("--nanogpt", "--gpu-burn"):
        parser.add_argument(peer, metavar="DIR")
    options = parser.parse_args()
    if options.runs:
        check_and_compare(options)
    if options.burn_in:
        burn_in(options)


if __name__ == "__main__":
    main()
