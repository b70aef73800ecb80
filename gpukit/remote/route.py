"""How hosts are reached, and how gpukit is started on them.

The only remote command is `sh`, and all else goes to its standard input. So nothing needs quoting
for ssh that would be wrong for kubectl, and no parameter shows on a command line.
"""

import shlex
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from gpukit.params.model import Section
from gpukit.params.types import Text, Timeout, Words
from gpukit.remote import package

# With many hosts at once, nobody could answer a question or type a password.
SSH = ("ssh", "-T", "-oBatchMode=yes", "{host}")
_SRUN = ("srun", "--nodes=1", "--ntasks=1", "--overlap", "--quiet", "--nodelist={host}")
HAS_TERMINAL = 97  # the shell's exit status. A terminal would echo the messages, and cut long ones.
_INSTALL_LIMIT_S = 3600


@dataclass(frozen=True)
class Route:
    via: Sequence[str]
    """The words before a remote command, with `{host}` among them."""
    start: str
    """The shell's lines that start gpukit, without its arguments."""
    timeout_s: float
    """How long either end may be silent."""
    install_limit_s: float = _INSTALL_LIMIT_S

    def command(self, host: str) -> list[str]:
        """Return the command that opens a shell on a host."""
        return [*(word.replace("{host}", host) for word in self.via), "sh"]

    def script(self) -> str:
        """Return that shell's input. The braces make it read all of that before it runs any."""
        refuse_terminal = f"[ ! -t 0 ] || exit {HAS_TERMINAL}\n"
        return f"{refuse_terminal}{{\n{self.start} agent --timeout {self.timeout_s:g}\n}}\n"


def _check_via(words: list[str]) -> list[str]:
    if words and not any("{host}" in word for word in words):
        raise ValueError("must hold {host}, as in 'kubectl exec -i {host} --'")
    return words


class Access(Section):
    """The parameters, or flags, that say how to reach hosts."""

    via: Annotated[Words, AfterValidator(_check_via)] = []
    """What runs a command on `{host}`, such as `kubectl exec -i {host} --`. The default is ssh."""
    remote_gpukit: Text | None = None
    """The gpukit program on the hosts. The default is the one on their PATH."""
    install: bool = False
    """Put this version of gpukit into a private environment on each host, and use that."""
    host_timeout: Annotated[Timeout, Field(ge=3)] = 60
    """How long a host may give no sign of life."""

    @model_validator(mode="after")
    def _check_one_gpukit(self) -> Self:
        if self.install and self.remote_gpukit:
            raise ValueError("install gpukit or name the remote one, not both")
        return self

    def route(self, *, torch: bool = False, srun: bool = False) -> Route:
        """Make the route. With `torch`, an installation includes PyTorch.

        With `srun` the hosts are nodes of this Slurm job, which see this very gpukit.
        """
        if self.install:
            start = package.install_and_start(self.host_timeout, torch)
        elif self.remote_gpukit:
            start = f"exec {_quote_path(self.remote_gpukit)}"
        elif srun:
            start = f"exec {shlex.quote(sys.executable)} -P -m gpukit"
        else:
            start = "exec gpukit"
        return Route(self.via or (_SRUN if srun else SSH), start, self.host_timeout)


def _quote_path(path: str) -> str:
    """Quote a path for a host's shell, where `~` is the home folder there."""
    return f"~/{shlex.quote(path[2:])}" if path.startswith("~/") else shlex.quote(path)
