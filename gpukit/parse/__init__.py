"""One module a format. Each has `parse(lines)`, which returns records or raises ParseError."""

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from gpukit.errors import ParseError, Refused
from gpukit.text import lines, suggestion

if TYPE_CHECKING:
    from gpukit.records import Record

FORMATS = (
    *("lspci", "nvidia-smi-list", "amd-smi", "rocm-smi", "xid", "ngc-resnet", "cmsrun"),
    *("patatrack-csv", "margo", "mercury", "nccl-tests", "osu", "nvbandwidth"),
)


def parse_file(format_name: str, path: Path) -> Sequence["Record"]:
    if format_name not in FORMATS:
        raise Refused(f"unknown format {format_name}; {suggestion(format_name, FORMATS)}")
    module = import_module(f"{__name__}.{format_name.replace('-', '_')}")
    try:
        records: Sequence[Record] = module.parse(lines(path))
    except ParseError as error:
        raise ParseError(f"{path}: {error}") from None
    return records
