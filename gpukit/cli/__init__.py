"""The `gpukit` command: its arguments and its exit status.

Each command imports what it needs when it runs, so that help and refusals come at once.
"""

import argparse
import io
import json
import os
import shlex
import signal
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import gpukit
from gpukit.cli import cluster, hosts, patatrack
from gpukit.errors import Refused, RunStopped
from gpukit.parse import FORMATS, parse_file
from gpukit.processes import STOP_SIGNALS, ensure_home
from gpukit.text import count, echo, strip_ansi

if TYPE_CHECKING:
    from gpukit.runs import Run


class _Signalled(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        self.number = number


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command line, and return its exit status."""
    _open_closed_streams()
    ensure_home()
    words = list(sys.argv[1:] if argv is None else argv)
    if words[:1] == ["lab"] and {"--", "-h", "--help"}.isdisjoint(words):
        words.insert(1, "--")  # its options are JupyterLab's
    options = _parser().parse_args(words)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a locale without × must not end a run
        sys.stdout.reconfigure(errors="replace")
    for number in STOP_SIGNALS:
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, _raise_signalled)
    try:
        status: int = options.command(options)
        sys.stdout.flush()
    except BrokenPipeError:
        echo("")  # which makes the flush at exit harmless
        return 128 + signal.SIGPIPE
    except RunStopped as error:
        _print_error(error)
        echo(f"Once that is fixed: gpukit resume {shlex.quote(str(error.path))}", stderr=True)
        return 1
    except (Refused, OSError) as error:
        _print_error(error)
        return 2
    except KeyboardInterrupt as interrupt:
        return 128 + (interrupt.number if isinstance(interrupt, _Signalled) else signal.SIGINT)
    return status


def _open_closed_streams() -> None:
    """Put /dev/null in place of a closed standard stream, whose number a file would else get."""
    for number, name in enumerate(["stdin", "stdout", "stderr"]):
        if getattr(sys, name) is None:
            os.dup2(os.open(os.devnull, os.O_RDWR), number)
            os.set_inheritable(number, True)
            setattr(sys, name, os.fdopen(number, "w" if number else "r"))


def _print_error(error: Exception) -> None:
    from gpukit.masking import Secrets

    text = str(error)
    if isinstance(error, OSError) and error.filename:
        text = f"{error.filename}: {error.strerror}"
    echo(f"gpukit: {strip_ansi(Secrets().mask(text))}", stderr=True)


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
    run.add_argument("params", metavar="PARAMS", help="a file, its bare name, or a notebook")
    run.set_defaults(command=_run)
    health = commands.add_parser("health", help="check the GPUs in a second, with no load on them")
    health.add_argument("--json", action="store_true", help="print what a summary.json holds")
    health.add_argument(
        "--node-faults", action="store_true", help="exit 1 only for a reason to drain the node"
    )
    health.set_defaults(command=_health)
    for changeable in (run, health):
        changeable.add_argument(
            "--set",
            action="append",
            default=[],
            metavar="KEY=VALUE",
            help="change a parameter, as in expect.gpus=8",
        )
        hosts.add_flags(changeable, time=changeable is health)
    collect = cluster.add_commands(run, commands)
    hosts.add_flags(collect, hosts=False)

    scan = commands.add_parser("scan", help="scan cmsRun, with the flags of patatrack-scripts")
    patatrack.add_flags(scan)
    scan.set_defaults(command=lambda options: _start(patatrack.parameters(options), [], options))
    for new in (run, scan):
        new.add_argument("--out", metavar="DIR", help="the run folder, which must be new or empty")
        new.add_argument("--dry-run", action="store_true", help="check and print the plan only")

    resume = commands.add_parser("resume", help="finish an interrupted run")
    resume.add_argument("run", metavar="RUN", help="its folder")
    resume.set_defaults(command=_resume)
    for judged in (run, health, scan, resume, collect):
        judged.add_argument("--strict", action="store_true", help="exit 1 on a warning too")

    report = commands.add_parser("report", help="write a run's report again from its records")
    report.add_argument("run", metavar="RUN", help="its folder")
    report.add_argument("--out", metavar="FILE", type=Path, help="write only this HTML file")
    report.add_argument(
        "--archive", metavar="FILE", type=Path, help="pack it with its evidence, as .zip or .tar.gz"
    )
    report.add_argument(
        "--redact", action="store_true", help="mask hosts, addresses, users, serials and UUIDs"
    )
    report.add_argument("--charts", choices=("png", "svg", "pdf"), help="also save each chart")
    report.add_argument("--notebook", metavar="FILE", type=Path, help="one of your own to use")
    report.set_defaults(command=_report)
    for exported in (health, report):
        exported.add_argument(
            "--prometheus", metavar="FILE", type=Path, help="write a text file for node_exporter"
        )

    init = commands.add_parser("init", help="copy the notebooks, parameter files and manual")
    init.add_argument("folder", metavar="DIR", type=Path, nargs="?", default=Path())
    init.set_defaults(command=_init)

    lab = commands.add_parser("lab", help="open the explorer in JupyterLab")
    lab.add_argument("options", nargs="*", metavar="OPTION", help="for JupyterLab")
    lab.set_defaults(command=_lab)

    devices = commands.add_parser("devices", help="list this machine's CPUs and GPUs")
    devices.add_argument("--json", action="store_true", help="print all that is known, as JSON")
    devices.set_defaults(command=_devices)

    parse = commands.add_parser("parse", help="print a tool's output as JSON records")
    parse.add_argument("format", metavar="FORMAT", help=", ".join(FORMATS))
    parse.add_argument("file", metavar="FILE", help="or - for standard input")
    parse.add_argument("--strict", action="store_true", help="exit 1 if a row's data was wrong")
    parse.set_defaults(command=_parse)

    agent = commands.add_parser("agent")  # it has no help, since only gpukit itself starts it
    agent.add_argument("--timeout", type=float, required=True)
    agent.set_defaults(command=_agent)
    return parser


def _run(options: argparse.Namespace) -> int:
    on_hosts = hosts.wanted(options)
    if cluster.wants_slurm(options):
        return cluster.run_on_slurm(options)
    if on_hosts:
        return hosts.run_on_hosts(options, _start)
    with _asking_nvml_early():
        return _start(options.params, options.set, options)


def _health(options: argparse.Namespace) -> int:
    with nullcontext() if hosts.wanted(options) else _asking_nvml_early():
        from gpukit.cli.health import check_health

        return check_health(options)


def _agent(options: argparse.Namespace) -> int:
    from gpukit.cli.agent import serve

    return serve(options.timeout)


def _asking_nvml_early() -> AbstractContextManager[None]:
    """Ask NVML now, since it takes as long to answer as the next imports do."""
    from gpukit.machine import probe

    return probe.asked_early(probe.module("nvml_probe"))


def _start(source: str | dict[str, Any], changes: list[str], options: argparse.Namespace) -> int:
    from gpukit.notebook.execute import resolve_request, run_request
    from gpukit.notebook.request import read_request
    from gpukit.runs import describe_plan

    if options.dry_run:
        print(*describe_plan(resolve_request(source, changes).params), sep="\n")
        return 0
    run = run_request(read_request(source, changes), options.out, announce=_print_verdict)
    return _conclude(run, options.strict)


def _resume(options: argparse.Namespace) -> int:
    from gpukit.notebook.execute import resume

    run = gpukit.load(options.run)
    with run.folder.lock():
        run.check_resumable()
        return _conclude(resume(run, _print_verdict), options.strict)


def _print_verdict(run: "Run") -> None:
    from gpukit.cli.console import describe_summary

    echo("", *describe_summary(run.summary), stderr=run.stands_in_for_patatrack)


def _conclude(run: "Run", strict: bool) -> int:
    echo(f"Report: {run.folder.report}", stderr=run.stands_in_for_patatrack)
    return run.exit_status(strict)


def _report(options: argparse.Namespace) -> int:
    run = gpukit.load(options.run)
    wanted = {name: getattr(options, name) for name in ("out", "redact", "charts", "notebook")}
    if options.prometheus:
        from gpukit.report.prometheus import write_prometheus

        if options.archive or any(wanted.values()):
            raise Refused("--prometheus writes only that file, so it goes with no other option")
        write_prometheus(options.prometheus, run.info, run.summary, run.trials)
        echo(f"Metrics: {options.prometheus}")
        return 0
    from gpukit.notebook.reports import write_archive, write_report

    if options.archive:
        if options.out or options.charts:
            raise Refused("--archive writes only that file, so it goes with no --out or --charts")
        write_archive(run, options.archive, redact=options.redact, notebook=options.notebook)
        echo(f"Archive: {options.archive}")
        return 0
    for label, path in write_report(run, **wanted).items():
        echo(f"{label}: {path}")
    return 0


def _init(options: argparse.Namespace) -> int:
    from gpukit.notebook import project

    files = dict(project.init(options.folder))
    for file, is_new in files.items():
        print(f"{'Wrote' if is_new else 'Kept your'} {file}")
    print(f"In {options.folder.absolute()}, `gpukit run` and `gpukit lab` now use these.")
    return 0


def _lab(options: argparse.Namespace) -> NoReturn:
    from gpukit.explore import jupyterlab

    jupyterlab.start(options.options)


def _devices(options: argparse.Namespace) -> int:
    from gpukit.cli.console import describe_machine
    from gpukit.machine.inventory import read_machine

    machine = read_machine()
    print(
        machine.model_dump_json(indent=1) if options.json else "\n".join(describe_machine(machine))
    )
    return int(any(driver.fault for driver in machine.drivers))


def _parse(options: argparse.Namespace) -> int:
    from gpukit.parse.common import is_wrong

    records = parse_file(
        options.format, Path("/dev/stdin" if options.file == "-" else options.file)
    )
    print(json.dumps([record.model_dump(mode="json") for record in records], indent=1))
    wrong = sum(map(is_wrong, records))
    if wrong:
        echo(f"gpukit: the data was wrong in {wrong} of {count(len(records), 'row')}", stderr=True)
    return int(options.strict and wrong > 0)
