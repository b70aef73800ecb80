"""What a scan costs: for each launch, for a huge log, for a huge report, and in telemetry."""

import argparse
import json
import resource
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

import gpukit
from gpukit.runs import Run
from gpukit.stats import mean_interval
from gpukit.studies.parameters import read_params

REFRAME_TEST = """
import reframe
import reframe.utility.sanity


@reframe.simple_test
class Nothing(reframe.RunOnlyRegressionTest):
    number = parameter(range(%d))
    valid_systems = valid_prog_environs = ["*"]
    executable = "/bin/true"
    sanity_patterns = reframe.utility.sanity.assert_true(True)
"""


def seconds(*command):
    began = time.monotonic()
    subprocess.run(list(map(str, command)), check=True, capture_output=True)
    return time.monotonic() - began


def scan_seconds(folder, **params):
    shutil.rmtree(folder, ignore_errors=True)
    file = folder.with_suffix(".yml")
    file.write_text(json.dumps({"notebook": "scan", "warmup": 0} | params))
    return seconds(sys.executable, "-m", "gpukit", "run", file, "--out", folder)


def launch(options):
    """The slope of a whole command's time between two numbers of launches."""

    def reframe(launches):
        (options.out / "nothing.py").write_text(REFRAME_TEST % launches)
        where = ["--prefix", options.out / "reframe", "--report-file", options.out / "reframe.json"]
        return seconds(options.reframe, "-c", options.out / "nothing.py", "--run", *where)

    tools = {
        "gpukit": (
            lambda n: scan_seconds(options.out / "launch", command="/bin/true", repeats=n),
            3000,
        )
    }
    if shutil.which("hyperfine"):
        tools["hyperfine"] = lambda n: seconds("hyperfine", "-N", "--runs", n, "/bin/true"), 3000
    if options.reframe:
        tools["ReFrame"] = reframe, 100
    for name, (timed, more) in tools.items():
        slopes = [(timed(10 + more) - timed(10)) / more for _ in range(3)]
        print(f"{name}: {1000 * statistics.median(slopes):.2f} ms a launch")


def log(options):
    command = ["sh", "-c", "yes 'step done, loss 0.25, 1234.5 img/s' | head -n 30000000"]
    read = {"rate": {"regex": r", ([\d.]+) img/s", "take": "median"}}
    took = scan_seconds(options.out / "log", command=command, metrics=read, repeats=1)
    size = sum(file.stat().st_size for file in (options.out / "log/logs").iterdir())
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    rate = gpukit.load(options.out / "log").results.value[0]
    shutil.rmtree(options.out / "log")
    print(
        f"{size / 1e9:.2f} GB read as {rate} in {took:.0f} s; largest process {peak / 1e3:.0f} MB"
    )


def report(options):
    axes = {"threads": list(range(1, 51)), "batch": list(range(1, 21))}
    scan_seconds(options.out / "report", command="/bin/true", axes=axes, repeats=10)
    took = seconds(sys.executable, "-m", "gpukit", "report", options.out / "report")
    size = (options.out / "report/report.html").stat().st_size
    print(f"10,000 trials reported in {took:.1f} s, in {size / 1e6:.1f} MB")


def telemetry(options):
    """ResNet-50's rate with the sampler over its rate without, in pairs of alternating order."""
    command = "{python} {workloads} train resnet50:fp16:256 --steps 60"
    params = {"notebook": "scan", "command": command, "repeats": 1, "warmup": 0}
    params["metrics"] = {"rate": {"key": "value"}}
    ratios = []
    for pair in range(options.pairs):
        rates = {}
        for on in (pair % 2 == 0, pair % 2 == 1):
            run = Run.create(read_params(params | {"telemetry": on}), options.out / f"{pair}-{on}")
            rates[on] = run.measure().results.value[0]
        ratios.append(100 * (rates[True] / rates[False] - 1))
    print(
        "telemetry changes the rate by {:+.3f}% ({:+.3f} to {:+.3f})".format(*mean_interval(ratios))
    )


if __name__ == "__main__":
    benchmarks = {each.__name__: each for each in (launch, log, report, telemetry)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=benchmarks)
    parser.add_argument("--out", type=Path, default=Path("outputs/benchmark-scan"))
    parser.add_argument("--reframe", metavar="PATH", help="its `reframe` command")
    parser.add_argument("--pairs", type=int, default=4)
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    benchmarks[arguments.benchmark](arguments)
