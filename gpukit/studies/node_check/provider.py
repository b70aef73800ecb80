"""What a node check saves for whoever provides the machine. No finding rests on it."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from typing import Any

from gpukit.launch.runner import Runner
from gpukit.machine import probe
from gpukit.machine.full_query import Query, queries
from gpukit.machine.inventory import Machine
from gpukit.machine.kernel_log import gpu_lines
from gpukit.records import Finding, Record
from gpukit.store import write_whole
from gpukit.studies.node_check.hardware import ASK_PROVIDER

QUERIES_FACT = "vendor_queries"
_QUERY_LIMIT_S = 20


class SavedQuery(Record):
    """One run of a vendor's tool."""

    command: tuple[str, ...]
    started: datetime
    log: str | None = None
    """The path of what it printed, from the run folder. None if it printed nothing."""
    error: str | None = None


def is_for_provider(findings: Iterable[Finding]) -> bool:
    """Tell whether some problem is one to take to the machine's provider or maker."""
    return any(
        finding.fault in ("hardware", "driver") or finding.advice == ASK_PROVIDER
        for finding in findings
        if finding.is_problem
    )


def save_kernel_lines(runner: Runner, machine: Machine, lines: list[str]) -> None:
    """Save those of the kernel log's lines that are about GPUs."""
    addresses = [card.address for card in machine.cards or ()]
    addresses += [gpu.address for gpu in machine.gpus if gpu.address]
    text = "".join(f"{line}\n" for line in gpu_lines(lines, addresses))
    write_whole(runner.folder.kernel_lines, runner.secrets.mask(text))


@contextmanager
def saving_queries(runner: Runner, machine: Machine) -> Iterator[None]:
    """Run the vendors' full queries beside the block, so as to add no time, and then save them."""
    wanted = [query for driver in machine.drivers for query in queries(driver)]
    if QUERIES_FACT in runner.info.facts:
        wanted = []
    started, limit_s = datetime.now(UTC), min(probe.timeout_s(), _QUERY_LIMIT_S)
    with ExitStack() as stack:
        waits = [stack.enter_context(probe.asking(query.command, limit_s)) for query in wanted]
        yield
        saved = [_save(runner, *each, started) for each in zip(wanted, waits, strict=True)]
    runner.remember(QUERIES_FACT, lambda: saved)


def _save(
    runner: Runner, query: Query, wait: Callable[[], probe.Answer], started: datetime
) -> dict[str, Any]:
    """Wait for a query, write what it printed, and return its record."""
    answer, log = wait(), None
    if answer.printed:
        file = runner.folder.logs / f"{query.name}.txt"
        write_whole(file, runner.secrets.mask(answer.printed))
        log = str(file.relative_to(runner.folder.path))
    error = runner.secrets.mask(answer.error)
    saved = SavedQuery(command=tuple(query.command), started=started, log=log, error=error)
    return saved.model_dump(mode="json", exclude_none=True)
