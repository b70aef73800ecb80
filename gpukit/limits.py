"""The limits on input. Each is well above real use, and going past one gets a clear message."""

import os

from gpukit.errors import Refused

FILE_BYTES = 1 << 20
NESTING = 32
VALUES = 100_000  # in a parameter file, once its aliases are expanded

TRIALS = 1_000_000
JOBS = 512
CASES = 10_000
EXPECTATIONS = 10_000  # of one case, once its shared lists are expanded
CPU_NUMBER = 65_535

LISTING_CHARS = 16 << 20  # of a format that is parsed whole, such as JSON
REGEX_CPU_S = 5  # for one pattern, on each MiB of a log


def log_bytes() -> int:
    try:
        return int(float(os.environ.get("GPUKIT_LOG_LIMIT_GIB", 4)) * 2**30)
    except (ValueError, OverflowError):
        raise Refused("GPUKIT_LOG_LIMIT_GIB must be a number, such as 16") from None


def past_log_limit() -> str:
    return f"over {log_bytes() / 2**30:g} GiB, the limit for a log (GPUKIT_LOG_LIMIT_GIB sets it)"
