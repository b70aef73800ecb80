"""What may differ between a slow GPU or node and its peers, apart from the health of its chips."""

from typing import NamedTuple

from gpukit.records import Trial
from gpukit.studies.history.details import WHOLE_NODE, Digest, GpuDetails
from gpukit.studies.history.series import Value
from gpukit.studies.history.setups import GpuSetups

_OF_ONE_MACHINE = ("host", "GPU serials")
_SLOWS_A_GPU = ("driver", "firmware", "torch", "cuda", "rocm", "cudnn")
_SLOWS_A_COPY = ("driver", "firmware", "kernel", "CPU")

Setup = tuple[tuple[str, str], ...]
"""Each part, with its version."""


class Difference(NamedTuple):
    part: str
    """Such as `driver`."""
    own: str
    usual: str

    def __str__(self) -> str:
        return f"{self.part} {self.own} against {self.usual}"

    def may_slow(self, value: Value) -> bool:
        """Tell whether it can bear on a figure. A kernel, say, does not slow a matrix product."""
        if self.part == "power limit":
            is_lower = _watts(self.own) < _watts(self.usual)
            return is_lower and not value.details.link
        if value.device == WHOLE_NODE:
            return True
        return self.part in (_SLOWS_A_COPY if value.details.link else _SLOWS_A_GPU)


def _watts(limits: str) -> float:
    """Read the lowest of limits such as `500 W, 700 W`."""
    return min(float(limit.removesuffix(" W")) for limit in limits.split(", "))


class Setups:
    """Looks up what each value was measured on, reading each run once."""

    def __init__(self) -> None:
        self._of_runs: dict[str, tuple[Setup, GpuSetups]] = {}

    def of(self, value: Value) -> Setup:
        of_node, gpus = self._of_run(value.run)
        if not gpus:
            return of_node
        return tuple((p, gpus.get(p, {}).get(value.device) or version) for p, version in of_node)

    def has_like_gpus(self, run: Trial) -> bool:
        return not self._of_run(run)[1]

    def _of_run(self, run: Trial) -> tuple[Setup, GpuSetups]:
        if run.id not in self._of_runs:
            setup = tuple(p for p in Digest.of(run).setup.items() if p[0] not in _OF_ONE_MACHINE)
            self._of_runs[run.id] = setup, GpuDetails.of(run).gpu_setup
        return self._of_runs[run.id]
