"""GPU sensors, sampled in the background while trials run."""

import os
import statistics
import subprocess
import threading
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack, suppress
from operator import attrgetter
from typing import Any

from pydantic import ValidationError

from gpukit.machine import probe
from gpukit.records import Sample, Usage

_time_of = attrgetter("time_s")


class Telemetry:
    """A running sampler. Times are those of `time.monotonic`, which all processes share."""

    def __init__(self, gpu_ids: Sequence[str], interval_s: float) -> None:
        self._samples: list[Sample] = []
        self._started = threading.Event()
        self._running = ExitStack()
        command = probe.module("sampler", str(interval_s), *gpu_ids)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        self._process = self._running.enter_context(probe.start(command, **pipes))
        threading.Thread(target=self._collect, daemon=True).start()
        self._started.wait(5)

    def _collect(self) -> None:
        assert self._process.stdout
        with self._process.stdout as output:
            for line in output:
                with suppress(ValidationError):
                    self._samples.append(Sample.model_validate_json(line))
                self._started.set()
        self._started.set()

    def keep_off(self, cpus: Collection[int]) -> None:
        """Move the sampler off the CPUs that are being measured, if there are others."""
        allowed = os.sched_getaffinity(0)
        with suppress(OSError):
            os.sched_setaffinity(self._process.pid, allowed.difference(cpus) or allowed)

    def between(self, since: float, until: float, gpu_ids: Collection[str]) -> list[Sample]:
        first = bisect_left(self._samples, since, key=_time_of)
        end = bisect_right(self._samples, until, key=_time_of)
        return [sample for sample in self._samples[first:end] if sample.gpu in gpu_ids]

    def forget_before(self, moment: float) -> None:
        del self._samples[: bisect_left(self._samples, moment, key=_time_of)]

    def close(self) -> None:
        assert self._process.stdin
        self._process.stdin.close()
        self._running.close()


def usage(samples: Sequence[Sample], duration_s: float) -> tuple[Usage, ...]:
    """Sum up the samples of each GPU."""
    gpus = dict.fromkeys(sample.gpu for sample in samples)
    return tuple(_usage([s for s in samples if s.gpu == gpu], duration_s) for gpu in gpus)


def _usage(samples: Sequence[Sample], duration_s: float) -> Usage:
    def over(summary: Callable[[list[Any]], Any], name: str) -> Any:
        values = [getattr(sample, name) for sample in samples]
        known = [value for value in values if value is not None]
        return summary(known) if known else None

    def mean(values: list[float]) -> float:
        return round(statistics.fmean(values), 2)

    def shares(reasons: list[tuple[str, ...]]) -> dict[str, float]:
        counts = Counter(reason for active in reasons for reason in active)
        return {reason: round(number / len(reasons), 3) for reason, number in counts.items()}

    power_w = over(mean, "power_w")
    return Usage(
        gpu=samples[0].gpu,
        samples=len(samples),
        mean_use_percent=over(mean, "use_percent"),
        peak_use_percent=over(max, "use_percent"),
        peak_memory_bytes=over(max, "memory_bytes"),
        mean_power_w=power_w,
        energy_j=None if power_w is None else round(power_w * duration_s, 2),
        peak_temperature_c=over(max, "temperature_c"),
        mean_clock_mhz=over(mean, "clock_mhz"),
        peak_memory_clock_mhz=over(max, "memory_clock_mhz"),
        link_generation=over(max, "link_generation"),
        link_width=over(max, "link_width"),
        peak_processes=over(max, "processes"),
        throttles=over(shares, "throttles"),
    )
