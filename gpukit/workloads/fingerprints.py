"""Checksums of the results of fixed kernels on fixed inputs.

Healthy GPUs of one model, under the same software, give the same bits every time.
"""

from __future__ import annotations

import hashlib
import os
import re
import uuid
from collections import Counter, defaultdict
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Collection, Iterator

import torch
from torch import Tensor

from .framework import first_line, versions
from .kernels import Kernel, kernels
from .protocol import emit_fact
from .timing import synchronize

_SOURCES = ("fingerprints.py", "kernels.py", "gpt2.py", "matmul.py")
_LIBRARIES = r"/.*/lib(?:cuda|cublas|cudnn|nvrtc\.|torch|amdhip|rocblas|hipblas|aotriton).*"
# A library may choose its kernels by any of its variables. Those that name a folder differ by job.
_VARIABLES = (
    r"(CUBLAS|CUDNN|(PY)?TORCH|NVIDIA_TF32|CUDA_(MPS|FORCE|DISABLE)|DISABLE_ADDMM"
    r"|ROCBLAS|HIPBLAS|TENSILE|HSA_(CU|OVERRIDE)|ROC_GLOBAL)[^/]*"
)


class Fingerprints:
    """Runs the kernels, and counts how often each gave each checksum."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self.kernels = kernels(device)
        self.counts: dict[str, Counter[str]] = defaultdict(Counter)
        self.errors: dict[str, str] = {}
        """Why a kernel could not run."""
        self._software = ""

    def take(self, flip: Collection[str] = ()) -> None:
        """Run each kernel once. In the results of those in `flip`, one lowest bit is flipped."""
        sums = {}
        with _deterministic():
            for name, kernel in self.kernels.items():
                if (value := self._run(name, kernel, flip=name in flip)) is not None:
                    sums[name] = value
        for name, value in sums.items():  # only now is the GPU waited for
            self.counts[name][f"{int(value) % 2**64:016x}"] += 1
        self._software = self._software or _software()  # by now the libraries are loaded

    def take_twice(self, fact: str, corrupt: bool = False) -> None:
        self.take()
        self.take(flip=self.kernels if corrupt else ())
        self.emit(fact)

    def _run(self, name: str, kernel: Kernel, flip: bool) -> Tensor | None:
        """Return a kernel's checksum, or None if these libraries cannot run it on this GPU."""
        if name in self.errors:
            return None
        torch.backends.cuda.matmul.allow_tf32 = False
        try:
            return checksum(kernel(torch.Generator(self._device).manual_seed(0)), flip)
        except RuntimeError as error:
            synchronize(self._device)  # this raises too, if it is the GPU that has failed
            if name in self.counts:
                raise
            self.errors[name] = first_line(error)
            return None

    def emit(self, fact: str) -> None:
        """Report all that has been counted so far."""
        emit_fact(fact, checksums=self.counts, errors=self.errors, software=self._software)


def checksum(results: list[Tensor], flip: bool = False) -> Tensor:
    """Add up the results' bits, each word times an odd number of its own, modulo 2**64.

    So no one or two flipped bits leave the sum as it was, and nor do two words that change places.
    """
    words = torch.cat([_words(result) for result in results]).long()
    if flip:
        words[len(words) // 4 * 2] ^= 1
    return words.mul_(torch.arange(1, 2 * len(words), 2, device=words.device)).sum()


def _words(result: Tensor) -> Tensor:
    return result.flatten().view(torch.int32)


@contextmanager
def _deterministic() -> Iterator[None]:
    # torch.use_deterministic_algorithms would import the compiler, which takes seconds.
    torch._C._set_deterministic_algorithms(True)
    try:
        yield
    finally:
        torch._C._set_deterministic_algorithms(False)


def _software() -> str:
    """Hash all that may rightly change a result: this code, the libraries, and their variables."""
    parts = [repr(versions()), *(Path(__file__).with_name(name).read_text() for name in _SOURCES)]
    libraries = set()
    for library in map(Path, set(re.findall(_LIBRARIES, Path("/proc/self/maps").read_text()))):
        with suppress(OSError):  # an upgrade has replaced it
            libraries.add(f"{library.name} {library.stat().st_size}")
    settings = (f"{name}={value}" for name, value in os.environ.items())
    parts += sorted(libraries) + sorted(text for text in settings if re.fullmatch(_VARIABLES, text))
    if os.environ.get("PYTORCH_TUNABLEOP_ENABLED") == "1":  # each process times and picks kernels
        parts.append(uuid.uuid4().hex)
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]
