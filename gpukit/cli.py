"""The `gpukit` command: its arguments and its exit status.

Each command imports what it needs when it runs, so that help and refusals come at once.
"""

import argparse
import json
import signal
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import gpukit
from gpukit import cluster_commands, scan_flags
from gpukit.errors import Refused
from gpukit.parse import FORMATS, parse_file

if TYPE_CHECKING:
    from gpukit.studies.run import Run

_STOPPING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class _Signalled(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        self.number = number


def main(argv: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(argv)
    for number in _STOPPING:
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, _raise_signalled)
    try:
        status: int = options.command(options)
    except Refused as refusal:
        print(f"gpukit: {refusal}", file=sys.stderr)
        return 2
    except KeyboardInterrupt as interrupt:
        return 128 + (interrupt.number if isinstance(interrupt, _Signalled) else signal.SIGINT)
    except BrokenPipeError:
        return 128 + signal.SIGPIPE
    return status


def _raise_signalled(number: int, _frame: object) -> NoReturn:
    raise _Signalled(number)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="gpukit",
        description=gpukit.__doc__,
        epilog="Exit status: 0 for pass or warn, 1 for fail, 2 for refused input, "
        "128 + the signal when interrupted.",
    )
    parser.add_argument("--version", action="version", version=f"gpukit {gpukit.__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    run = commands.add_parser("run", help="run a parameter file, and write its report")
    run.add_argument("params", metavar="PARAMS", help="a file, or a shipped name: node_check")
    run.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="change a parameter, as in expect.gpus=8",
    )
    run.set_defaults(command=_run)
    collect = cluster_commands.add_commands(run, commands)

    scan = commands.add_parser("scan", help="scan cmsRun, with the flags of patatrack-scripts")
    scan_flags.add_flags(scan)
    scan.set_defaults(command=lambda options: _start(scan_flags.parameters(options), [], options))
    for new in (run, scan):
        new.add_argument("--out", metavar="DIR", help="the run folder, which must be new or empty")
        new.add_argument("--dry-run", action="store_true", help="check and print the plan only")

    resume = commands.add_parser("resume", help="finish an interrupted run")
    resume.add_argument("run", metavar="RUN", help="its folder")
    resume.set_defaults(command=_resume)
    for judged in (run, scan, resume, collect):
        judged.add_argument("--strict", action="store_true", help="exit 1 on a warning too")

    report = commands.add_parser("report", help="write a run's report again from its records")
    report.add_argument("run", metavar="RUN", help="its folder")
    report.add_argument("--out", metavar="FILE", type=Path, help="write only this HTML file")
    report.add_argument("--redact", action="store_true", help="mask host, paths, serials, UUIDs")
    report.set_defaults(command=_report)

    devices = commands.add_parser("devices", help="list this machine's CPUs and GPUs")
    devices.add_argument("--json", action="store_true", help="print all that is known, as JSON")
    devices.set_defaults(command=_devices)

    parse = commands.add_parser("parse", help="print a tool's output as JSON records")
    parse.add_argument("format", metavar="FORMAT", help=", ".join(FORMATS))
    parse.add_argument("file", metavar="FILE", help="or - for standard input")
    parse.set_defaults(command=_parse)
    return parser


def _run(options: argparse.Namespace) -> int:
    if cluster_commands.wants_slurm(options):
        return cluster_commands.run_on_slurm(options)
    return _start(options.params, options.set, options)


def _start(source: str | dict[str, Any], changes: list[str], options: argparse.Namespace) -> int:
    from gpukit.machine.inventory import read_machine
    from gpukit.studies import study_named
    from gpukit.studies.run import Run, read_params

    params = read_params(source, changes)
    if options.dry_run:
        print(*study_named(params.notebook).plan(params, read_machine(), Path.cwd()), sep="\n")
        return 0
    return _measure(Run.create(params, options.out), options.strict)


def _resume(options: argparse.Namespace) -> int:
    run = gpukit.load(options.run)
    run.check_resumable()
    return _measure(run, options.strict)


def _measure(run: "Run", strict: bool) -> int:
    # In place of patatrack-scripts, standard output holds only the lines that its users parse.
    remarks = sys.stderr if run.info.parameters.get("patatrack") else sys.stdout
    # Even the earliest interrupt is to get a report, which needs these imports whole.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, _STOPPING)
    print(f"Run folder: {run.path}", file=remarks, flush=True)
    from gpukit.report.console import describe_run
    from gpukit.report.execute import execute, report_interruption

    try:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
    except KeyboardInterrupt:
        report_interruption(run)
        raise
    try:
        run = execute(run)
    except Refused as error:  # trials may have run, so this is no refusal of the input
        print(f"gpukit: {error}", file=sys.stderr)
        return 1
    print(*describe_run(run), sep="\n", file=remarks)
    return run.exit_status(strict)


def _report(options: argparse.Namespace) -> int:
    run = gpukit.load(options.run)
    from gpukit.report.execute import rebuild, report_of
    from gpukit.report.redact import redacted_copy
    from gpukit.store import write_whole

    target = options.out
    if options.redact:
        target = target or run.folder.redacted_report
        with tempfile.TemporaryDirectory(prefix="gpukit-") as folder:
            write_whole(target, report_of(redacted_copy(run, Path(folder), logs=False)))
    elif target:
        write_whole(target, report_of(run))
    print(f"Report: {target or rebuild(run).folder.report}")
    return 0


def _devices(options: argparse.Namespace) -> int:
    from gpukit.machine.inventory import read_machine
    from gpukit.report.console import describe_machine

    machine = read_machine()
    print(
        machine.model_dump_json(indent=1) if options.json else "\n".join(describe_machine(machine))
    )
    return int(any(driver.fault for driver in machine.drivers))


def _parse(options: argparse.Namespace) -> int:
    records = parse_file(
        options.format, Path("/dev/stdin" if options.file == "-" else options.file)
    )
    print(json.dumps([record.model_dump(mode="json") for record in records], indent=1))
    return 0
