"""The limits on input. Each is well above real use, and going past one gets a clear message."""

import os
from contextlib import suppress

from gpukit.errors import Refused

FILE_BYTES = 1 << 20
NESTING = 32
VALUES = 100_000  # in a parameter file, once its aliases are expanded

TRIALS = 1_000_000
JOBS = 512
ROWS = 1000  # of a metric with `by`, in one trial
CASES = 10_000
EXPECTATIONS = 10_000  # of one case, once its shared lists are expanded
CONFIG_FOLDER_ENTRIES = 20_000  # files and folders under a smoke case's {config_dir}
CPU_NUMBER = 65_535
HOSTS = 20_000  # in a hostlist

LISTING_CHARS = 16 << 20  # of a format that is parsed whole, such as JSON
RESULT_FILE_BYTES = 256 << 20  # of a metric's `file`, if it is read by `key`
REGEX_CPU_S = 5  # for one pattern, on each MiB of a log


def log_bytes() -> int:
    """Return the size that a log may have."""
    with suppress(ValueError, OverflowError):
        size_bytes = int(float(os.environ.get("GPUKIT_LOG_LIMIT_GIB") or 4) * 2**30)
        if size_bytes > 0:
            return size_bytes
    raise Refused("GPUKIT_LOG_LIMIT_GIB must be a positive number, such as 16")


def past_log_limit() -> str:
    """Return the end of a message about a log that is too large."""
    return f"over {log_bytes() / 2**30:g} GiB, the limit for a log (GPUKIT_LOG_LIMIT_GIB sets it)"
