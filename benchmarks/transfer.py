"""Transfers of 64 MiB: against iperf3 between two network namespaces, or GPU against host."""

import argparse
import json
import statistics
import subprocess
import time
from pathlib import Path

from gpukit.runs import Run
from gpukit.studies.parameters import read_params
from tests.standins.namespaces import ADDRESSES, INTERFACE, joined_namespaces


def rates(out, **params):
    params = read_params({"notebook": "transfer", "sizes": "64MiB", "duration": 5} | params)
    results = Run.create(params, out).measure().results
    return dict(zip(results.direction, results.value, strict=True))


def iperf3(prefixes):
    serve = ["iperf3", "--server", "--one-off", "--bind", ADDRESSES[1]]
    with subprocess.Popen([*prefixes[1], *serve], stdout=subprocess.DEVNULL):
        time.sleep(0.5)
        send = ["iperf3", "--client", ADDRESSES[1], "--time", "4", "--json"]
        report = json.loads(subprocess.run([*prefixes[0], *send], capture_output=True).stdout)
    return report["end"]["sum_received"]["bits_per_second"] / 8e9


def network(options):
    with joined_namespaces() as (prefixes, _):
        if options.limit:
            shaping = ["tbf", "rate", options.limit, "burst", "4mb", "latency", "50ms"]
            queue = ["tc", "qdisc", "add", "dev", INTERFACE, "root", *shaping]
            subprocess.run([*prefixes[0], *queue], check=True)
        link = {"prefixes": prefixes, "interfaces": INTERFACE, "directions": "host-to-host"}
        pairs = [
            (*rates(options.out / str(n), **link).values(), iperf3(prefixes)) for n in range(3)
        ]
    ours, theirs = map(statistics.median, zip(*pairs, strict=True))
    print(f"gpukit {ours:.2f} GB/s, iperf3 {theirs:.2f} GB/s: {ours / theirs:.2f}")


def gpu(options):
    runs = [rates(options.out / str(n), transport=options.transport) for n in range(options.runs)]
    medians = {way: statistics.median(run[way] for run in runs) for way in runs[0]}
    for way, rate in medians.items():
        print(f"{way}: {rate:.2f} GB/s, {rate / medians['host-to-host']:.2f} × host to host")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=["network", "gpu"])
    parser.add_argument("--out", type=Path, default=Path("outputs/benchmark-transfer"))
    parser.add_argument("--limit", help="shape the link to a rate, such as 10gbit")
    parser.add_argument("--transport", default="gloo")
    parser.add_argument("--runs", type=int, default=1)
    arguments = parser.parse_args()
    {"network": network, "gpu": gpu}[arguments.benchmark](arguments)
