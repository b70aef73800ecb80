"""The parameters of a server that runs beside a command."""

import re
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from gpukit.params.model import Section
from gpukit.params.types import Environment, OneProgram, Text, Timeout
from gpukit.records import Lifetime


class Ready(Section):
    port: Text | None = None
    """It accepts a connection on this port of localhost, such as "{port}"."""
    url: Text | None = None
    """A GET of this succeeds. Use it for a server that listens before it has loaded its model."""
    contains: Annotated[Text, Field(min_length=1, pattern=r"^[^\n]*$")] | None = None
    """A line of its log has this text."""
    command: OneProgram | None = None
    """This exits 0. It is run again until it does."""

    @model_validator(mode="after")
    def _url_is_http(self) -> Self:
        if self.url is not None and not self.url.startswith(("http://", "https://")):
            raise ValueError("the `url` must start with http:// or https://")
        return self


class Service(Section):
    """A server that is started before a command, and stopped after it."""

    command: OneProgram
    """It must stay in the foreground. `{port}` is the same as in the command that it serves."""
    ready: Ready = Ready()
    """The signs that it is ready, which must all hold. The default is that its port is open."""
    timeout: Timeout = 600
    """For it to get ready."""
    per: Lifetime = "trial"
    """How long it lasts. It is started again after a trial that failed."""
    slot: Text | None = None
    """Its CPUs and GPUs, such as cpus=0-7:nv=0. The default is all, or a smoke case's own."""
    env: Environment = {}
    """Variables to set, over those of the command."""
    may_exit: bool = False
    """It may end by itself with status 0, as a server for one client does."""

    @property
    def texts(self) -> list[str]:
        """All that may hold placeholders."""
        ready = self.ready
        single = filter(None, [self.slot, ready.port, ready.url, ready.contains])
        return [*self.command, *self.env.values(), *(ready.command or ()), *single]

    @model_validator(mode="after")
    def _lasts_as_it_says(self) -> Self:
        if self.may_exit and self.per != "trial":
            raise ValueError("a service that `may_exit` can only be `per: trial`")
        return self


def _check_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,39}", name):
        raise ValueError(f"{name!r} cannot name a service: use up to 40 letters, digits, - and _")
    return name


Services = dict[Annotated[Text, AfterValidator(_check_name)], Service]
