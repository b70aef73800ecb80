"""The output of `rocm-smi --json`."""

import re
from collections.abc import Iterable
from itertools import chain
from typing import Any

from gpukit.parse import ranks
from gpukit.parse.amd_smi import AmdGpu, amd_pci_id, model_name
from gpukit.parse.common import (
    json_documents,
    number,
    pci_address,
    wrap_parse_errors,
    wrong_format,
)


@wrap_parse_errors
def parse(lines: Iterable[str]) -> list[AmdGpu]:
    texts = ranks.texts_by_rank(lines)
    if not (gpus := [gpu for text in texts for gpu in _gpus(text)]):
        raise wrong_format("`rocm-smi --json`", chain(*texts))
    return gpus


def _gpus(text: list[str]) -> list[AmdGpu]:
    sections: dict[str, dict[str, str]] = {}
    for document in json_documents("\n".join(text)):
        if not isinstance(document, dict):
            continue
        for name, section in document.items():
            if isinstance(section, dict):
                sections.setdefault(name, {}).update(_known(section))
    driver = sections.get("system", {}).get("driver version")
    gpus = []
    for name, fields in sections.items():
        if card := re.fullmatch(r"card(\d+)", name):
            gpus.append(_gpu(int(card[1]), fields, driver))
    return gpus


def _known(section: dict[str, Any]) -> dict[str, str]:
    """Return the values that are given, by lower-case key: releases differ in their capitals."""
    return {key.lower(): str(value) for key, value in section.items() if value not in ("N/A", "")}


def _gpu(index: int, fields: dict[str, str], driver: str | None) -> AmdGpu:
    def text(*keys: str) -> str | None:
        return next((fields[key] for key in keys if key in fields), None)

    def size(key: str) -> int | None:
        value = number(text(key))
        return None if value is None else int(value)

    pci_id = amd_pci_id(text("device id", "gpu id"))
    return AmdGpu(
        index=index,
        address=pci_address(text("pci bus")),
        name=model_name(pci_id, text("card series"), text("device name")),
        pci_id=pci_id,
        uuid=text("unique id"),
        serial=text("serial number"),
        vbios=text("vbios version"),
        driver=driver,
        memory_bytes=size("vram total memory (b)"),
        used_bytes=size("vram total used memory (b)"),
        use_percent=number(text("gpu use (%)")),
        power_w=number(
            text("average graphics package power (w)", "current socket graphics package power (w)")
        ),
        temperature_c=number(
            text("temperature (sensor edge) (c)", "temperature (sensor junction) (c)")
        ),
    )
