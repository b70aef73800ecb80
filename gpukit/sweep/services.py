"""From the parameters of services to their plans: their ports, placeholders and lifetimes."""

import shlex
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import get_args

from gpukit.errors import Refused
from gpukit.launch import placeholders
from gpukit.launch.launcher import Job
from gpukit.launch.pinning import Slot, parse_slot
from gpukit.launch.services import Readiness, ServiceSpec
from gpukit.machine.inventory import Machine
from gpukit.records import Lifetime, Scalar
from gpukit.sweep.service_params import Ready, Service

Values = Mapping[str, Scalar]
MakeJob = Callable[[Sequence[str], Mapping[str, str], Values], Job]
"""Takes a command, variables of its own, and the values of the placeholders that it may use."""

_SHORTEST_FIRST: tuple[Lifetime, ...] = get_args(Lifetime)
_OF_ONE_TRIAL = {"job", "repeat", "workdir", "events"}


def port_name(service: str) -> str:
    """Name the placeholder for a service's own port."""
    return f"{service.replace('-', '_')}_port"


def outlive_trials(services: Mapping[str, Service]) -> bool:
    return any(service.per != "trial" for service in services.values())


def fillable(env: Mapping[str, str], values: Values) -> dict[str, str]:
    """Leave out a command's variables that would change while a service with these values runs."""
    return {name: t for name, t in env.items() if placeholders.names_in([t]) <= values.keys()}


@dataclass(frozen=True)
class ServicePlanner:
    """Plans the services of trial after trial.

    `scopes` gives, for `point` and `run`, text that is the same for the trials that share a server.
    """

    services: Mapping[str, Service]
    varying: Collection[str]
    """The placeholders that differ from point to point."""
    inherited: Collection[str]
    """The placeholders in the variables that the services get from their command."""
    kept_ports: dict[tuple[str, str], int] = field(default_factory=dict)
    """By placeholder and scope."""

    @property
    def port_names(self) -> list[str]:
        return ["port", *map(port_name, self.services)] if self.services else []

    def ports(self, scopes: Mapping[Lifetime, str]) -> dict[str, Scalar]:
        """Choose a trial's ports. Each stays for as long as a service that uses it does."""
        ports: dict[str, Scalar] = {}
        free = placeholders.free_ports(len(self.port_names))
        for name, port in zip(self.port_names, free, strict=True):
            lifetimes = [self.services[user].per for user in self._users(name)]
            longest = max(lifetimes or _SHORTEST_FIRST[:1], key=_SHORTEST_FIRST.index)
            if longest != "trial":
                port = self.kept_ports.setdefault((name, scopes[longest]), port)
            ports[name] = port
        return ports

    def check(
        self,
        values: Values,
        env: Mapping[str, str],
        make_job: MakeJob,
        machine: Machine,
        root: Path,
    ) -> None:
        """Refuse a service that could not be started with these values and its command's `env`."""
        for name, service in self.services.items():
            try:
                placeholders.check(service.texts, values)
                usable = self._usable(service, values)
                if changing := placeholders.names_in(service.texts) - usable.keys():
                    raise Refused(
                        f"it uses {{{min(changing)}}}, which changes while a service with "
                        f"`per: {service.per}` runs. Give it a shorter `per`"
                    )
                self._check_inherited(service, env)
                spec = self._spec(name, values, make_job, machine, Slot())
                for job in filter(None, [spec.job, spec.ready.command]):
                    placeholders.require_program(job.command[0], root, job.env.get("PATH"))
            except Refused as refusal:
                raise Refused(f"service {name}: {refusal}") from None

    def _check_inherited(self, service: Service, env: Mapping[str, str]) -> None:
        """Refuse a variable that differs from point to point, and would never reach the service."""
        if service.per != "run":
            return
        for variable, text in env.items():
            if variable not in service.env and placeholders.names_in([text]) & set(self.varying):
                raise Refused(
                    f"{variable} changes while a service with `per: run` runs. Give the service a "
                    f"shorter `per`, or a {variable} of its own in its `env`"
                )

    def specs(
        self,
        values: Values,
        make_job: MakeJob,
        scopes: Mapping[Lifetime, str],
        machine: Machine,
        default: Slot,
    ) -> list[ServiceSpec]:
        """Plan a trial's services. One for that trial alone has the `default` slot, or its own."""
        specs = (self._spec(name, values, make_job, machine, default) for name in self.services)
        return [replace(spec, scope=scopes.get(spec.per, "")) for spec in specs]

    def pinned_cpus(self, values: Values, machine: Machine) -> set[int]:
        """Return the CPUs that the services' own slots take."""
        slots = (_slot(service, values, machine, Slot()) for service in self.services.values())
        return {cpu for slot in slots for cpu in slot.cpus}

    def describe(self, values: Values, make_job: MakeJob, machine: Machine) -> Iterator[str]:
        """Yield a line of a plan for each service."""
        for name, service in self.services.items():
            job = make_job(service.command, service.env, self._usable(service, values))
            where = f" on {_slot(service, values, machine, Slot())}" if service.slot else ""
            yield f"service {name}, per {service.per}{where}: {shlex.join(job.command)}"

    def _users(self, placeholder: str) -> list[str]:
        return [
            name
            for name, service in self.services.items()
            if placeholder in {*self.inherited, *placeholders.names_in(service.texts)}
        ]

    def _usable(self, service: Service, values: Values) -> Values:
        """Leave out the placeholders that change during a service's life."""
        changing = {"trial": (), "point": _OF_ONE_TRIAL, "run": {*_OF_ONE_TRIAL, *self.varying}}
        return {name: value for name, value in values.items() if name not in changing[service.per]}

    def _spec(
        self, name: str, values: Values, make_job: MakeJob, machine: Machine, default: Slot
    ) -> ServiceSpec:
        service = self.services[name]
        values, ready = self._usable(service, values), self._ready(name)
        job = make_job(service.command, service.env, values)
        # Python would hold its last lines back, and they may be the sign or the cause.
        job = replace(job, env={"PYTHONUNBUFFERED": "1", **job.env})
        readiness = Readiness(
            port=_port(placeholders.fill(ready.port, values)) if ready.port else None,
            url=ready.url and placeholders.fill(ready.url, values),
            contains=ready.contains and placeholders.fill(ready.contains, values),
            command=make_job(ready.command, service.env, values) if ready.command else None,
        )
        pinned = _slot(service, values, machine, default).pin(job, machine)
        return ServiceSpec(
            name, pinned, readiness, service.timeout, service.per, may_exit=service.may_exit
        )

    def _ready(self, name: str) -> Ready:
        """Return a service's signs. With none, it is the port that it is the first to use."""
        if self.services[name].ready != Ready():
            return self.services[name].ready
        for port in (port_name(name), "port"):
            if self._users(port)[:1] == [name]:
                return Ready(port=f"{{{port}}}")
        return Ready()


def _slot(service: Service, values: Values, machine: Machine, default: Slot) -> Slot:
    if service.slot is None:
        return default if service.per == "trial" else Slot()
    return parse_slot(placeholders.fill(service.slot, values), machine)


def _port(text: str) -> int:
    if not (text.isascii() and text.isdecimal() and len(text) <= 5 and int(text) < 2**16):
        raise Refused(f"ready.port must come to a port's number, not {text!r}")
    return int(text)
