"""A software stack: how it is declared, how a command enters it, and which versions it holds."""

import os
import re
import shutil
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol, Self, TypeVar

from gpukit.errors import Refused
from gpukit.launch import placeholders
from gpukit.launch.failures import JobOutput
from gpukit.launch.runner import ParsedOutput, Runner
from gpukit.params.model import Section
from gpukit.params.types import Command, Environment, Text, Words
from gpukit.parse import ranks
from gpukit.records import RunInfo, Trial
from gpukit.shipped import WORKLOADS
from gpukit.sweep.details import SweepDetails
from gpukit.sweep.service_params import Service, Services
from gpukit.text import expand_user, shorten, tail

VERSIONS = "versions-"  # how the ids of the trials that ask a stack for its versions begin

_CACHES = (
    "CUDA_CACHE_PATH", "TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TORCH_EXTENSIONS_DIR",
    "CUPY_CACHE_DIR", "NUMBA_CACHE_DIR", "AMD_COMGR_CACHE_DIR",
    "MIOPEN_USER_DB_PATH", "MIOPEN_CUSTOM_CACHE_DIR",
)  # fmt: skip
# How the shell, Lmod, Environment Modules and conda say that a line of a script did nothing.
_SETUP_ERROR = re.compile(
    r"line \d+: .*: (?:command not found|No such file or directory)"
    "|Lmod has detected the following error|Unable to locate a modulefile"
    "|CondaError|EnvironmentNameNotFound"
)
_PYTHON = re.compile(r"python[\d.]*")
# These are no environment's. In front of PATH, they would hide the user's own programs.
_SYSTEM_FOLDERS = (Path("/bin"), Path("/usr/bin"), Path("/usr/local/bin"))


class Commands(Protocol):
    """What a workload and a smoke case have in common."""

    @property
    def command(self) -> list[str] | None: ...
    @property
    def env(self) -> dict[str, str]: ...
    @property
    def services(self) -> dict[str, Service]: ...
    @property
    def before(self) -> list[str] | None: ...
    @property
    def after(self) -> list[str] | None: ...
    def model_copy(self, *, update: Mapping[str, Any]) -> Self: ...


Shared = TypeVar("Shared", bound=Commands)


class Launch(NamedTuple):
    """How a command is started in a stack. It is equal for two stacks that start it alike."""

    program: str
    """All that decides which program runs."""
    settings: str
    uses_python: bool


class Stack(Section):
    """One of the things that are compared: a driver, a framework or a build."""

    env: Environment = {}
    """Variables to set, over all others. `$VAR` is not expanded, and warns: use `setup`."""
    prefix: Words = []
    """Words before the command, such as a container's `exec`, or `conda run`."""
    python: Text | None = None
    """The interpreter for `{python}`, and for `python`. Programs beside it come first on PATH."""
    setup: Text | None = None
    """A script that bash sources first."""
    command: Command | None = None
    """Its own command, in place of the shared one. In any command, `{stack}` is its name."""
    services: Services = {}
    """Its own services, in place of the shared ones of those names."""

    @property
    def launcher(self) -> list[str]:
        """The words before every command. They need the placeholders of `constants`."""
        return self.launcher_with()

    def launcher_with(self, *, quiet_setup: bool = False, setup_folder: str = ".") -> list[str]:
        """Return the `launcher`, with the set-up script kept quiet, or run in another folder."""
        if not self.setup:
            return [*self.prefix]
        script = _source_then_run(quiet_setup, comes_back=setup_folder != ".")
        return ["bash", "-c", script, "{setup}", setup_folder, *self.prefix]

    def constants(self, name: str, root: Path) -> dict[str, str]:
        """Return the stack's placeholders, or refuse a set-up script that does not exist."""
        setup = root / expand_user(self.setup) if self.setup else None
        if setup and not setup.is_file():
            raise Refused(f"stack {name}: the set-up script {setup} does not exist")
        return {"stack": name, "setup": str(setup or "")}

    def command_for(self, shared: list[str] | None) -> list[str] | None:
        """Return what this stack runs in place of the command that the stacks share."""
        return self._with_python(self.command or shared)

    def _with_python(self, command: list[str] | None) -> list[str] | None:
        if self.python and command and is_python(command[0]):
            return ["{python}", *command[1:]]
        return command

    def applied_to(self, shared: Shared) -> Shared:
        """Return a workload or a smoke case with the commands and variables that it has here."""
        services = {}
        for name, service in (shared.services | self.services).items():
            own = {"command": self._with_python(service.command), "env": service.env | self.env}
            services[name] = service.model_copy(update=own)
        return shared.model_copy(
            update={
                "command": self.command_for(shared.command),
                "env": shared.env | self.env,
                "services": services,
                "before": self._with_python(shared.before),
                "after": self._with_python(shared.after),
            }
        )

    def programs_folder(self, root: Path) -> Path | None:
        """Return the folder of its interpreter, if that is an environment's on this machine."""
        if not self.python or "/" not in self.python:
            return None
        folder = Path(placeholders.interpreter(root, self.python)).parent
        return folder if folder.is_dir() and folder not in _SYSTEM_FOLDERS else None

    def path_variable(self, root: Path) -> dict[str, str]:
        """Return a PATH that starts with the programs of its interpreter's environment."""
        folder = self.programs_folder(root)
        return {"PATH": f"{folder}:{os.environ.get('PATH', os.defpath)}"} if folder else {}

    def programs_used(self, root: Path, shared: Iterable[Commands]) -> list[str]:
        """List the programs of its interpreter's environment that the commands name."""
        if not (folder := self.programs_folder(root)):
            return []
        own = [each for each in map(self.applied_to, shared) if "PATH" not in each.env]
        words = {word for each in own for word in _bare_words(each)}
        return sorted(word for word in words if shutil.which(word, path=folder))

    def launch_of(
        self,
        name: str,
        shared: Commands,
        python: str | None,
        programs: Collection[str],
        *other_settings: object,
    ) -> Launch:
        """Describe how it starts what the stacks share. `programs` are its `programs_used`."""
        own = self.applied_to(shared)
        fixtures = own.services, own.before, own.after
        settings = repr((own.command, sorted(own.env.items()), fixtures, other_settings))
        uses_python = "python" in placeholders.names_in([settings, *self.prefix])
        is_needed = uses_python or not _bare_words(own).isdisjoint(programs)
        python = (self.python or python) if is_needed else None
        first_words = [command[:1] for command in commands_of(own)]
        program = repr((self.setup, self.prefix, own.env.get("PATH"), first_words, python))
        return Launch(
            program.replace("{stack}", name), settings.replace("{stack}", name), uses_python
        )

    def check_python_is_used(
        self, name: str, used_names: Iterable[str], programs: Collection[str]
    ) -> None:
        """Refuse an interpreter that no command uses, by a placeholder or by its `programs`."""
        if self.python and "python" not in used_names and not programs:
            raise Refused(
                f"stack {name}: no command uses its `python`, or a program beside it; "
                "write {python} in one"
            )


def commands_of(shared: Commands) -> list[list[str]]:
    """List the commands of a workload or a case, its services' first."""
    of_services = [service.command for service in shared.services.values()]
    return list(filter(None, [*of_services, shared.command, shared.before, shared.after]))


def words_in(commands: Iterable[Sequence[str]]) -> list[str]:
    """Split commands into words, also inside an argument such as that of `sh -c 'pytest; true'`."""
    text = " ".join(word for command in commands for word in command)
    return [word for word in re.split(r"""[\s;&|()'"]+""", text) if word]


def _bare_words(shared: Commands) -> set[str]:
    """Return the words that may name a program on PATH."""
    return {word for word in words_in(commands_of(shared)) if "/" not in word}


def main_program(shared: Commands) -> str | None:
    """Return the program whose libraries matter most: a server's comes before its client's."""
    return next((command[0] for command in commands_of(shared)), None)


def remember_programs(
    runner: Runner, stacks: Mapping[str, Stack], shared: Sequence[Commands]
) -> None:
    """Record the `programs_used` of each stack that has an environment."""
    having = {name: stack for name, stack in stacks.items() if stack.programs_folder(runner.root)}
    if having:
        found = {name: stack.programs_used(runner.root, shared) for name, stack in having.items()}
        runner.remember("programs", lambda: found)


def programs_of(info: RunInfo) -> dict[str, list[str]]:
    return dict(info.facts.get("programs", {}))


def _source_then_run(quiet: bool, comes_back: bool) -> str:
    """Write the bash that sources $0 in the folder $1, and then runs the other arguments."""
    steps = [
        'gpukit_folder=$PWD; cd "$1" || exit; shift',
        # A script such as conda's `activate` reads the arguments.
        'gpukit_words=("$@"); set --',
        # A script that exits has failed, even with status 0, since the command then never runs.
        """trap 's=$?; echo "$0 exited before the command ran" >&2; exit $((s ? s : 125))' EXIT""",
        'source "$0" >&2 || exit' if quiet else 'source "$0" || exit',
        "trap - EXIT",
    ]
    if comes_back:
        steps.append('cd "$gpukit_folder" || exit')
    return "; ".join([*steps, 'exec "${gpukit_words[@]}"'])


def is_python(program: str) -> bool:
    return bool(_PYTHON.fullmatch(program))


def cache_variables(folder: Path) -> dict[str, str]:
    """Point compilers' caches into a folder, so that no stack runs what another compiled."""
    return {cache: str(folder / cache.lower()) for cache in _CACHES}


def versions_command(program: str, own_python: str | None) -> tuple[list[str], dict[str, str]]:
    """Return a command that prints the versions around a program, and the placeholder it needs.

    The script goes as an argument, so that a container needs no mount.
    """
    python = "{python}" if own_python else "python3"
    if program == "{python}" or is_python(Path(program).name):
        python = program
    command = ["sh", "-c", "{script}", "sh", python, program]
    return command, {"script": (WORKLOADS / "versions.sh").read_text()}


def read_versions(outputs: Sequence[JobOutput]) -> ParsedOutput:
    """Read what `versions_command` printed."""
    versions = parse_versions(ranks.unlabelled(tail(outputs[0].stdout)))
    error = next(filter(_SETUP_ERROR.search, tail(outputs[0].stderr)), None)
    details = SweepDetails(versions=versions, setup_error=error and shorten(error.strip(), 300))
    return ParsedOutput(details=details.as_dict())


def parse_versions(lines: Iterable[str]) -> dict[str, str]:
    """Read the NAME=VERSION lines of versions.sh."""
    pairs = (re.fullmatch(r"([\w .+-]{1,40})=(.{1,200})", line) for line in lines)
    return {pair[1]: pair[2] for pair in pairs if pair}


def measured(trials: Sequence[Trial]) -> list[Trial]:
    """Leave out the trials that only asked a stack for its versions."""
    return [trial for trial in trials if SweepDetails.of(trial).versions is None]


def versions_seen(trials: Sequence[Trial]) -> dict[str, dict[str, str]]:
    """Return the versions that each stack gave, leaving out a stack that gave none."""
    found = {}
    for trial in trials:
        if versions := SweepDetails.of(trial).versions:
            found[trial.stack or ""] = versions
    return found
