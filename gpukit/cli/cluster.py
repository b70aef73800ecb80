"""The arguments of `gpukit run --slurm`, `gpukit collect` and `gpukit nightly`."""

import argparse
import shlex
from pathlib import Path
from typing import Any

from gpukit.cli import hosts
from gpukit.errors import Refused
from gpukit.text import echo

_REQUEST = ("partition", "nodes", "each_node", "gpus", "time", "sbatch", "start_within")


def add_commands(run: argparse.ArgumentParser, commands: Any) -> argparse.ArgumentParser:
    """Add the Slurm flags to `run`, and the other two commands. Return the parser of `collect`."""
    add = run.add_argument_group("Slurm").add_argument
    add(
        "--slurm",
        action="store_true",
        help="run as a batch job; a transfer gets two nodes, and fabric all",
    )
    add("--partition", metavar="NAME")
    add("--nodes", metavar="LIST", help="a hostlist, such as gpu[01-16]")
    add("--each-node", action="store_true", help="one job on each node of the list or partition")
    add("--gpus", metavar="N", help="for each node")
    add("--time", metavar="LIMIT", help="for each job or host, such as 30min")
    add("--sbatch", action="append", metavar="OPTION", help="as in --sbatch=--account=physics")

    collect: argparse.ArgumentParser = commands.add_parser(
        "collect", help="report on a batch of Slurm jobs, or of hosts"
    )
    collect.add_argument("folder", type=Path, metavar="FOLDER", help="that of the batch")
    collect.add_argument("--rerun", action="store_true", help="first run again what did not pass")
    collect.set_defaults(command=_collect)
    for each in (add, collect.add_argument):
        each("--start-within", metavar="TIME", help="cancel jobs that wait longer (default: 1h)")
        each("--detach", action="store_true", help="submit, and do not wait")

    nightly = commands.add_parser("nightly", help="run files, and judge them against their history")
    nightly.add_argument("files", nargs="+", metavar="PARAMS")
    nightly.add_argument(
        "--out", default="outputs/nightly", metavar="DIR", help="the same each night"
    )
    nightly.add_argument("--keep-logs", metavar="AGE", help="prune older runs' logs, as in 14d")
    nightly.add_argument("--on-failure", metavar="COMMAND", help="gets the problems as its input")
    nightly.add_argument(
        "--crontab", metavar="SCHEDULE", help="only print a line for cron: '0 2 * * *'"
    )
    nightly.set_defaults(command=_nightly)
    return collect


def wants_slurm(options: argparse.Namespace) -> bool:
    given = [name for name in (*_REQUEST, "detach") if getattr(options, name)]
    if "hosts" in hosts.given(options):
        if options.slurm:
            raise Refused("give --slurm or --hosts, not both: Slurm takes its list as --nodes")
        given = [name for name in given if name != "time"]
    if given and not options.slurm:
        raise Refused(f"--{given[0].replace('_', '-')} needs --slurm")
    return bool(options.slurm)


def _request(options: argparse.Namespace) -> Any:
    from gpukit.cluster.batch import Request
    from gpukit.params.document import Document
    from gpukit.params.model import validate

    given = {name: value for name, value in vars(options).items() if name in _REQUEST and value}
    return validate(Request, Document(given, source="Slurm options"))


def run_on_slurm(options: argparse.Namespace) -> int:
    from gpukit.cluster import batch
    from gpukit.notebook.execute import resolve_request

    resolved, request = resolve_request(options.params, options.set), _request(options)
    if options.dry_run:
        params, sbatch, nodes = batch.prepare(resolved.params, request)
        sbatch += batch.node_options(batch.spanned_by(params), sbatch)
        for node, problem in nodes.items():
            print(f"{node or 'one job'}: {problem or shlex.join(['sbatch', *sbatch])}")
        return 0
    return _finish(batch.submit(resolved.params, request, options.out, resolved), options)


def _collect(options: argparse.Namespace) -> int:
    from gpukit.cluster import batch
    from gpukit.cluster import hosts as on_hosts
    from gpukit.store import RunFolder
    from gpukit.studies.history.batch import Batch

    folder, changes = options.folder.absolute(), hosts.given(options)
    is_on_hosts = bool(Batch.read(folder).on_hosts)
    if changes and not (is_on_hosts and options.rerun):
        flag = next(iter(changes)).replace("_", "-")
        raise Refused(f"--{flag} needs --rerun, and a folder that `gpukit run --hosts` made")
    if not is_on_hosts:
        if options.rerun:
            batch.rerun(folder)
        return _finish(folder, options)
    if options.detach:
        raise Refused("--detach is for Slurm: a host runs only while gpukit is connected to it")
    if options.rerun:
        on_hosts.rerun(folder, changes)
    with RunFolder(folder).lock():  # or the hosts that still run would count as lost
        return report_on_batch(folder, options.strict)


def _finish(folder: Path, options: argparse.Namespace) -> int:
    from gpukit.cluster import batch

    echo(f"Batch folder: {folder}")
    if options.detach:
        echo(f"Later: gpukit collect {shlex.quote(str(folder))}")
        return 0
    batch.wait(folder, _request(options).start_within)
    return report_on_batch(folder, options.strict)


def report_on_batch(folder: Path, strict: bool) -> int:
    """Make and print the one report of a batch's runs, and return the exit status."""
    from gpukit.cli.console import describe_run
    from gpukit.cluster.history import combine
    from gpukit.runs import Run
    from gpukit.store import RunFolder
    from gpukit.studies.history.batch import Batch

    batch = Batch.read(folder)
    newest = RunFolder(folder / batch.jobs[-1].folder) if batch.jobs else None
    if batch.spans and newest and newest.report.exists():  # a fabric test's is of all its nodes
        run = Run.load(newest.path)
    else:
        run = combine(batch.name, folder, folder / "combined")
    echo(*describe_run(run))
    return run.exit_status(strict)


def _nightly(options: argparse.Namespace) -> int:
    from gpukit.cluster import nightly
    from gpukit.notebook.execute import resolve_request
    from gpukit.params.types import seconds

    folder = Path(options.out).absolute()
    try:
        keep_s = None if options.keep_logs is None else float(seconds(options.keep_logs))
        shlex.split(options.on_failure or "")
    except ValueError as error:
        raise Refused(str(error)) from None
    if not options.crontab:
        return int(not nightly.run_night(options.files, folder, keep_s, options.on_failure))
    for file in options.files:
        resolve_request(file)
    chosen = {"--out": folder, "--keep-logs": options.keep_logs, "--on-failure": options.on_failure}
    flags = [f"{flag}={value}" for flag, value in chosen.items() if value]
    print(nightly.crontab_line(options.crontab, [*options.files, *flags], folder))
    return 0
