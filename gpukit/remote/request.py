"""What `--hosts` and its flags ask for, and the files that travel with a request."""

import base64
from dataclasses import replace
from pathlib import Path
from typing import Any

from gpukit.errors import Refused
from gpukit.params.document import Document
from gpukit.params.model import Params, validate
from gpukit.params.types import Hostlist, Positive, Timeout
from gpukit.remote.route import Access, Route
from gpukit.text import expand_user


class HostsRequest(Access):
    """Where to run, and how to get there."""

    hosts: Hostlist
    time: Timeout | None = None
    fanout: Positive = 256

    def route(self, *, torch: bool = False, srun: bool = False) -> Route:
        route = super().route(torch=torch, srun=srun)
        return replace(route, install_limit_s=self.time) if self.time else route


def read_request(options: dict[str, Any]) -> HostsRequest:
    return validate(HostsRequest, Document(options, source="Host options"))


def attach(file: Path) -> dict[str, str]:
    """Read a file into a request, for hosts that do not see it."""
    try:
        return {"name": file.name, "data": base64.b64encode(file.read_bytes()).decode()}
    except OSError as error:
        raise Refused(f"cannot read {file}: {error.strerror}") from None


def reference_files(params: Params) -> list[Path]:
    """List a node check's own files of reference figures."""
    return [expand_user(file).absolute() for file in getattr(params, "references", ())]
