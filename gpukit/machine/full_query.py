"""The commands by which each vendor's tool prints all that it knows of the GPUs."""

from typing import NamedTuple

from gpukit.machine import amd
from gpukit.machine.gpu import Driver

# AMD's metrics are named, since the whole set holds the xGMI error status, which reading clears.
# `-k` is the ECC errors of each block.
_AMD_METRICS = ["--mem-usage", "--usage", "--power", "--clock", "--temperature", "--pcie", "--ecc"]
_ARGUMENTS = {
    "nvidia-smi": {"q": ["-q"]},
    "amd-smi": {
        "static": ["static"],
        "firmware": ["firmware"],
        "bad-pages": ["bad-pages"],
        "metric": ["metric", *_AMD_METRICS, "-k"],
    },
    "rocm-smi": {"all": ["--showallinfo"], "ras": ["--showrasinfo"]},
}


class Query(NamedTuple):
    name: str
    """Such as `nvidia-smi-q`."""
    command: list[str]


def queries(driver: Driver) -> list[Query]:
    """List the queries for a driver's GPUs. They only read, and their tool may be missing."""
    if driver.vendor == "nvidia":
        tool = program = "nvidia-smi"
    else:
        tool = driver.tool or "amd-smi"
        program = amd.find_tool(tool) or tool
    return [Query(f"{tool}-{name}", [program, *words]) for name, words in _ARGUMENTS[tool].items()]
