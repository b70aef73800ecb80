"""The time and memory of a report on a synthetic fleet of nodes with eight GPUs.

One node in 500 has a slow GPU, and the report must name just those. The largest fleet takes 5 GB of
disk. Its run folders are kept, and used again by the next call.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from gpukit.hostlists import hostlist
from tests.standins.fleet import TODAY, synthetic_check

SLOW_EVERY = 500


def make_fleet(folder, nodes):
    """Write the run folders that are not there yet, and return the names of the slow nodes."""
    hosts = [f"synthetic{number:05}" for number in range(nodes)]
    slow = hosts[::SLOW_EVERY]
    for host in hosts:

        def speed(gpu, _metric, host=host):
            return 0.8 if gpu == 3 and host in slow else 1

        if not (folder / host).exists():
            synthetic_check(folder / host, host, gpus=8, night=TODAY, speed=speed, samples=True)
    return slow


def cpu_s_of_children():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run_watched(command):
    """Return a command's seconds, its CPU seconds, and the most memory of all its processes."""
    began, cpu_s_before, peak_bytes = time.monotonic(), cpu_s_of_children(), 0
    process = psutil.Popen(command, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            family = [process, *process.children(recursive=True)]
            peak_bytes = max(peak_bytes, sum(each.memory_info().rss for each in family))
        time.sleep(0.25)
    return time.monotonic() - began, cpu_s_of_children() - cpu_s_before, peak_bytes


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("outputs/benchmark-history"))
    parser.add_argument("--nodes", type=int, nargs="+", default=[100, 1000, 10_000])
    options = parser.parse_args()
    for nodes in options.nodes:
        runs = options.out / str(nodes)
        slow = make_fleet(runs, nodes)
        with tempfile.TemporaryDirectory(dir=options.out) as report:
            where = ["--set", f"runs={runs}", "--out", report]
            seconds, cpu_s, peak_bytes = run_watched(
                [sys.executable, "-m", "gpukit", "run", "history", *where]
            )
            if json.loads(Path(report, "summary.json").read_text())["drain"] != hostlist(slow):
                sys.exit(f"{nodes} nodes: the report does not drain just the slow ones")
            size_bytes = Path(report, "report.html").stat().st_size
        print(
            f"{nodes:,} nodes: {seconds:.1f} s, {cpu_s:.1f} s of CPU, "
            f"{peak_bytes / 1e6:,.0f} MB in all processes, report {size_bytes / 1e6:.1f} MB"
        )
