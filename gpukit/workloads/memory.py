"""Device memory: does it keep what is written, and how fast is it?"""

from __future__ import annotations

import statistics
import time

import torch

from .protocol import emit_fact, emit_figure
from .timing import free_bytes, seconds_each, steps_filling

_WORD_BYTES = 8
_WORKING_BLOCKS = 4  # the words, and what comparing a block with them takes


def pattern_test(device: torch.device, fraction: float, passes: int, corrupt: bool) -> None:
    """Fill memory, then read it all back; then the same with every bit inverted.

    Each block holds the same random words XOR a key of its own. No two blocks are alike, so a
    write that lands at the wrong address is caught as well as a bit that sticks or flips.
    """
    free = free_bytes(device)
    block_bytes = min(256 << 20, free // 64)
    words = _random_words(block_bytes // _WORD_BYTES, device)
    most_bytes = free - _WORKING_BLOCKS * block_bytes
    blocks = _allocate(words, min(int(free * fraction), most_bytes) // block_bytes)
    errors = 0
    first_offset_bytes = None
    for _ in range(passes):
        random_keys = _random_words(len(blocks), device)
        for keys in (random_keys.tolist(), (~random_keys).tolist()):
            for block, key in zip(blocks, keys):
                torch.bitwise_xor(words, key, out=block)
            if corrupt and not errors:
                blocks[len(blocks) // 2][1000] ^= 1 << 17
            for index, (block, key) in enumerate(zip(blocks, keys)):
                if not torch.equal(block ^ key, words):
                    wrong = (block ^ key) != words
                    errors += int(wrong.sum())
                    if first_offset_bytes is None:
                        word = index * len(words) + int(wrong.byte().argmax())
                        first_offset_bytes = word * _WORD_BYTES
    emit_fact(
        "memory",
        tested_bytes=len(blocks) * len(words) * _WORD_BYTES,
        free_bytes=free,
        errors=errors,
        first_offset_bytes=first_offset_bytes,
    )


def _random_words(size: int, device: torch.device) -> torch.Tensor:
    return torch.empty(size, dtype=torch.int64, device=device).random_(-(2**63), None)


def _allocate(like: torch.Tensor, wanted: int) -> list[torch.Tensor]:
    blocks: list[torch.Tensor] = []
    try:
        while len(blocks) < max(1, wanted):
            blocks.append(torch.empty_like(like))
    except RuntimeError as error:
        if "out of memory" not in str(error) or len(blocks) < 4:
            raise
        del blocks[-3:]  # someone else took memory meanwhile; leave room to compare blocks
    return blocks


class Triad:
    """STREAM's triad, a = b + s × c, on random arrays of about some size."""

    def __init__(self, array_bytes: int, device: torch.device) -> None:
        size = array_bytes // (4 << 20) << 20
        self._b, self._c = torch.rand(size, device=device), torch.rand(size, device=device)
        self.result = torch.empty_like(self._b)
        self.array_bytes = size * self.result.element_size()

    def step(self, _: int) -> None:
        torch.add(self._b, self._c, alpha=0.4, out=self.result)


def bandwidth(device: torch.device) -> None:
    """Time the triad on arrays far larger than any cache."""
    triad = Triad(min(4 << 30, free_bytes(device) // 4), device)
    steps = steps_filling(0.02, triad.step, device)
    since = time.monotonic()
    seconds = statistics.median(seconds_each(triad.step, steps, device) for _ in range(5))
    rate = 3 * triad.array_bytes / seconds / 1e9
    emit_figure("triad", rate, "GB/s", since, array_bytes=triad.array_bytes)
