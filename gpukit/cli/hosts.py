"""The flag `--hosts`, and those that go with it."""

import argparse
import json
import os
import shlex
from collections.abc import Callable
from typing import Any

from gpukit.errors import Refused

Start = Callable[[str, list[str], argparse.Namespace], int]
"""Runs a parameter file on this machine, with some changes, and returns the exit status."""

_NEED_HOSTS = ("via", "remote_gpukit", "install", "host_timeout", "fanout")


def add_flags(command: argparse.ArgumentParser, *, hosts: bool = True, time: bool = True) -> None:
    """Add the flags. `run` has --time among Slurm's, and `collect` knows its hosts."""
    add = command.add_argument_group("Hosts").add_argument
    if hosts:
        add("--hosts", metavar="LIST", help="run on each of these, such as gpu[01-20], by ssh")
    add("--via", metavar="COMMAND", help="another way in, such as 'kubectl exec -i {host} --'")
    add("--remote-gpukit", metavar="PATH", help="the program there, if it is not on their PATH")
    add("--install", action="store_true", help="put this gpukit into a private environment there")
    add("--host-timeout", metavar="TIME", help="give up on a host that is silent (default: 1min)")
    if time:
        add("--time", metavar="LIMIT", help="for each host, such as 30min")
    add("--fanout", metavar="N", help="how many hosts run at once (default: 256)")


def given(options: argparse.Namespace) -> dict[str, Any]:
    """Return the flags about hosts that were given, by their names as parameters."""
    values = {name: getattr(options, name, None) for name in ("hosts", *_NEED_HOSTS, "time")}
    return {name: value for name, value in values.items() if value not in (None, False)}


def wanted(options: argparse.Namespace) -> bool:
    """Tell whether `--hosts` was given, and refuse the other flags without it."""
    others = [name for name in given(options) if name != "time" or "slurm" not in options]
    if others and options.hosts is None:
        raise Refused(f"--{others[0].replace('_', '-')} needs --hosts")
    return options.hosts is not None


def run_on_hosts(options: argparse.Namespace, run_here: Start) -> int:
    from gpukit.cli.cluster import report_on_batch
    from gpukit.cluster import hosts
    from gpukit.hostlists import expand
    from gpukit.notebook.execute import resolve_request
    from gpukit.remote.request import read_request

    request = read_request(given(options))
    resolved = resolve_request(options.params, options.set)
    if resolved.params.notebook == "fabric":
        return run_here(options.params, [*options.set, *_as_parameters(options)], options)
    if options.dry_run:
        route = request.route()
        for host in expand(request.hosts):
            print(f"{host}: {shlex.join(route.command(host))}")
        return 0
    return report_on_batch(hosts.run(resolved, request, options.out), options.strict)


def _as_parameters(options: argparse.Namespace) -> list[str]:
    """Write the flags as `--set` takes them, for a fabric test. That reaches its hosts itself."""
    from gpukit.remote.route import SSH

    values = given(options)
    if options.time or options.fanout:
        raise Refused("--time and --fanout are not for a fabric test: see its `timeout`")
    if "SLURM_JOB_NODELIST" in os.environ:  # where it would else use srun
        values.setdefault("via", shlex.join(SSH))
    return [f"{name}={json.dumps(value)}" for name, value in values.items()]
