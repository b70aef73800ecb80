"""Which published build of PyTorch runs on a machine's GPUs, under its driver."""

from typing import NamedTuple

from gpukit.machine.inventory import Machine

_RELEASE = "2.13.0"
_INDEX = "https://download.pytorch.org/whl"


class Choice(NamedTuple):
    pip_arguments: list[str]
    """Empty if no build can run."""
    reason: str


class _CudaBuild(NamedTuple):
    cuda: str
    pip_arguments: list[str]
    oldest_gpu: int
    """As a compute capability without its dot, as is `newest_gpu`."""
    newest_gpu: int


def _from_index(release: str, build: str) -> list[str]:
    return [f"torch=={release}+{build}", "--index-url", f"{_INDEX}/{build}"]


_FROM_PYPI = [f"torch=={_RELEASE}"]
# The best first. Each runs under any driver of its major version of CUDA, or of a later one.
_CUDA_BUILDS = [
    _CudaBuild("13.0", _FROM_PYPI, 75, 129),
    _CudaBuild("12.6", _from_index(_RELEASE, "cu126"), 50, 90),
    _CudaBuild("12.9", _from_index(_RELEASE, "cu129"), 75, 129),
    _CudaBuild("11.8", _from_index("2.7.1", "cu118"), 37, 90),
]


def choose(machine: Machine) -> Choice:
    """Choose a build, and say why. Where there are both vendors' GPUs, it is for NVIDIA's."""
    vendors = {card.vendor for card in machine.cards or ()} | {gpu.vendor for gpu in machine.gpus}
    if "nvidia" in vendors:
        return _for_nvidia(machine)
    if vendors:
        return Choice(_from_index(_RELEASE, "rocm7.1"), "AMD's GPUs need the build for ROCm")
    return Choice(_FROM_PYPI, "this machine has no GPU, so the usual build will do")


def _for_nvidia(machine: Machine) -> Choice:
    driver = next((driver for driver in machine.drivers if driver.vendor == "nvidia"), None)
    architectures = sorted({gpu.architecture for gpu in machine.gpus if gpu.architecture})
    if not driver or not driver.cuda or not architectures:
        return Choice([], "the NVIDIA driver does not say which GPUs it has")
    levels = [int(name.removeprefix("sm_")) for name in architectures]
    here = f"{', '.join(architectures)} under driver {driver.version} (CUDA {driver.cuda})"
    for build in _CUDA_BUILDS:
        has_kernels = build.oldest_gpu <= min(levels) and max(levels) <= build.newest_gpu
        if has_kernels and int(float(build.cuda)) <= int(float(driver.cuda)):
            return Choice(build.pip_arguments, f"the build for CUDA {build.cuda} runs on {here}")
    return Choice([], f"no published build runs on {here}")
