"""Device memory: does it keep what is written, and how fast is it?"""

from __future__ import annotations

import statistics
import time

import torch

from .protocol import emit_fact, emit_figure
from .timing import free_bytes, seconds_each, steps_filling

_WORD_BYTES = 8


def pattern_test(device: torch.device, fraction: float, passes: int, corrupt: bool) -> None:
    """Fill memory, then read it all back; then the same with every bit inverted.

    Each block holds the same random words XOR a key of its own. No two blocks are alike, so a
    write that lands at the wrong address is caught as well as a bit that sticks or flips.
    """
    free = free_bytes(device)
    block_bytes = min(256 << 20, free // 64)
    words = _random_words(block_bytes // _WORD_BYTES, device)
    blocks = _allocate(words, int(free * fraction) // block_bytes)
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


def triad(device: torch.device) -> None:
    """STREAM's triad, a = b + s × c, on random arrays far larger than any cache."""
    size = min(4 << 30, free_bytes(device) // 4) // (4 << 20) << 20
    b, c = torch.rand(size, device=device), torch.rand(size, device=device)
    a = torch.empty_like(b)

    def step(_: int) -> None:
        torch.add(b, c, alpha=0.4, out=a)

    steps = steps_filling(0.04, step, device)
    since = time.monotonic()
    seconds = statistics.median(seconds_each(step, steps, device) for _ in range(5))
    array_bytes = size * a.element_size()
    emit_figure("triad", 3 * array_bytes / seconds / 1e9, "GB/s", since, array_bytes=array_bytes)
