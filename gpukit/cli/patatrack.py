"""The flags of patatrack-scripts' scan, turned into a scan's parameters."""

import argparse
from pathlib import Path
from typing import Any

from gpukit.errors import Refused

# What patatrack-scripts has and gpukit leaves out, with what to do instead.
_LEFT_OUT = {
    ("--input-xml",): "name the collections with --input-collections",
    ("-R", "--reference-benchmark"): "compare two releases with the compare notebook",
    ("--tmpdir",): "jobs work inside the run folder, which --out places",
    ("--auto-delete", "--auto-delete-delay"): "a job's files are deleted when it has ended well",
    ("--debug-cpu-usage",): "the report gives each trial's CPU time",
}


def add_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument

    def switch(*names: str, off: str, on: bool, text: str) -> None:
        help_ = f"{text} (default)" if on else text
        dest = add(*names, action="store_true", default=on, help=help_).dest
        add(off, dest=dest, action="store_false", default=on, help="the opposite")

    add("config", metavar="CONFIG.py", help="the cmsRun configuration")
    add("-E", "--executable", default="cmsRun")
    add("-e", "--events", type=int, default=10_300, help="for each job, or -1 for all")
    add("--event-resolution", type=int, default=100, metavar="EVENTS")
    add("--event-skip", type=int, default=300, metavar="EVENTS")
    add("--events-extra-per-thread", type=int, default=0, metavar="EVENTS")
    add("--events-limit", type=int, default=0, metavar="EVENTS")
    add("-j", "--jobs", type=int, default=2)
    add("-r", "--repeats", type=int, default=3)
    add("--wait", default="0", metavar="SECONDS", help="between measurements")
    add("-t", "--threads", type=int, help="fix the threads, which otherwise follow the step")
    add("-s", "--streams", type=int, help="fix the streams, which otherwise follow the step")
    add("-g", "--gpus-per-job", type=int, default=1)
    add("--steps", type=int, nargs="+")
    add("--min-step", type=int, default=1)
    add("--max-step", type=int, help="the default is the CPUs for each job")
    add("-S", "--slot", action="append", default=[], help="such as cpus=1-15:amd=0")
    switch("--allow-hyperthreading", off="--no-hyperthreading", on=True, text="use SMT")
    switch("-n", "--numa-affinity", off="--no-numa-affinity", on=False, text="bind memory")
    switch("--cpu-affinity", off="--no-cpu-affinity", on=True, text="pin jobs to CPUs")
    switch("--gpu-affinity", off="--no-gpu-affinity", on=True, text="give each job its GPUs")
    switch("--warmup", off="--no-warmup", on=True, text="discard a first run")
    add("--input-benchmark", "--run-io-benchmark", type=int, nargs="?", metavar="N")
    no_input = ("--no-input-benchmark", "--no-run-io-benchmark")
    add(*no_input, dest="input_benchmark", action="store_const", const=0)
    add("--input-collections", default="rawDataCollector", metavar="BRANCH[,BRANCH]")
    add("--csv", default="scan.csv", metavar="FILE")
    switch("--csv-header", off="--no-csv-header", on=True, text="write the header")
    add("-l", "--logdir", default="logs")
    add("--no-logdir", dest="logdir", action="store_const", const="")
    add("-k", "--keep", nargs="+", default=["resources.json"], metavar="FILE")
    switch("--auto-merge", off="--no-auto-merge", on=True, text="merge resources.json files")
    switch("-p", "--plumbing", off="--no-plumbing", on=False, text="print bare numbers")
    add("-v", "--verbose", action="store_true", help="print each command")
    add("--debug-affinity", action="store_true", help="print each job's slot")
    add("--debug-logs", action="store_true", help="print a failed job's whole error log")
    add("--timeout", default="4h", help="for one measurement (default: 4h)")
    add("--no-reference-benchmark", action="store_true", help=argparse.SUPPRESS)
    for names in _LEFT_OUT:
        add(*names, nargs="*", dest=names[-1], help=argparse.SUPPRESS)


def parameters(flags: argparse.Namespace) -> dict[str, Any]:
    """Turn the flags into the values of a scan's parameter file."""
    from gpukit.machine.inventory import read_machine

    for names, instead in _LEFT_OUT.items():
        if getattr(flags, names[-1]) is not None:
            raise Refused(f"{' and '.join(names)}: not supported; {instead}")
    if flags.repeats == 0:
        raise Refused("--repeats 0, for ever: not supported; give a large number, and use Ctrl-C")
    machine = read_machine()
    cpus = {cpu.id if flags.allow_hyperthreading else cpu.core for cpu in machine.cpus.allowed}
    last_step = flags.max_step or max(1, len(cpus) // max(1, flags.jobs))
    axis = "threads" if flags.threads is None else "step"
    threads, streams = (f"{{{axis}}}" if n is None else n for n in (flags.threads, flags.streams))
    layout = {
        "cpus_per_job": threads if flags.cpu_affinity else None,
        "gpus_per_job": min(flags.gpus_per_job, len(machine.devices)),
        "smt": flags.allow_hyperthreading,
        "pin_cpus": flags.cpu_affinity or flags.numa_affinity,
        "pin_gpus": flags.gpu_affinity,
        "bind_memory": flags.numa_affinity,
    }
    same_name = ["csv_header", "keep", "auto_merge", "gpus_per_job", "plumbing", "verbose"]
    same_name += ["debug_affinity", "debug_logs"]
    return {
        "notebook": "scan",
        "name": Path(flags.config).stem,
        "axes": {axis: flags.steps or list(range(flags.min_step, min(last_step, 2**16) + 1))},
        "jobs": flags.jobs,
        **({"slots": flags.slot} if flags.slot else {"layout": layout}),
        "repeats": flags.repeats,
        "warmup": int(flags.warmup),
        "wait": flags.wait,
        "timeout": flags.timeout,
        "cmsrun": {
            "config": flags.config,
            "executable": flags.executable,
            "events": flags.events,
            "events_per_thread": flags.events_extra_per_thread,
            "events_limit": flags.events_limit,
            "resolution": flags.event_resolution,
            "skip": flags.event_skip,
            "threads": threads,
            "streams": streams,
        },
        "patatrack": {
            "csv": flags.csv or None,
            "logdir": flags.logdir or None,
            "input_repeats": flags.repeats
            if flags.input_benchmark is None
            else flags.input_benchmark,
            "input_collections": flags.input_collections.split(","),
            **{name: getattr(flags, name) for name in same_name},
        },
    }
