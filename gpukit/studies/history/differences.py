"""What may differ between a slow GPU or node and its peers, apart from the health of its chips."""

from typing import NamedTuple

from gpukit.studies.history.details import WHOLE_NODE, Digest, GpuDetails
from gpukit.studies.history.series import Value

_OF_ONE_MACHINE = ("host", "GPU serials")
_SLOWS_A_GPU = ("driver", "firmware", "torch", "cuda", "rocm", "cudnn")
_SLOWS_A_COPY = ("driver", "firmware", "kernel", "CPU")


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
        self._of_runs: dict[str, tuple[dict[str, str], GpuDetails]] = {}

    def of(self, value: Value) -> dict[str, str]:
        run = value.run
        if run.id not in self._of_runs:
            setup = Digest.of(run).setup
            shared = {part: own for part, own in setup.items() if part not in _OF_ONE_MACHINE}
            self._of_runs[run.id] = shared, GpuDetails.of(run)
        of_node, gpus = self._of_runs[run.id]
        if not gpus.gpu_setup:
            return of_node
        own = {part: by_gpu.get(value.device) for part, by_gpu in gpus.gpu_setup.items()}
        return of_node | {part: version for part, version in own.items() if version}
