"""Running a suite's cases side by side, each once what it needs has passed."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path

from gpukit.errors import Refused
from gpukit.launch.runner import Attempt, Runner
from gpukit.launch.slots import Slot
from gpukit.machine.inventory import Machine
from gpukit.records import Failure, Status, Trial
from gpukit.secrecy.masking import Secrets
from gpukit.store import RunFolder
from gpukit.studies.sensors import SAMPLE_INTERVAL_S
from gpukit.studies.smoke.bench import Bench
from gpukit.studies.smoke.params import Smoke
from gpukit.studies.smoke.suite import Entry, chosen, expand, with_needs
from gpukit.text import count, slug, typed_path

_TOO_FEW_GPUS = "too few GPUs"


def plan(params: Smoke, machine: Machine, root: Path) -> list[str]:
    benches = _benches(params, RunFolder(root / "RUN"), root, Secrets())
    steps = []
    for name in _selection(params, benches, root):
        entry = benches[name].entry
        try:
            benches[name].check()
        except Refused as refusal:
            raise Refused(f"case {name}: {refusal}") from None
        wants = f"{count(entry.case.cpus or 1, 'CPU')}, {count(entry.case.gpus or 0, 'GPU')}"
        after = f", after {', '.join(entry.needs)}" if entry.needs else ""
        skipped = " (will be skipped)" * ((entry.case.gpus or 0) > len(machine.devices))
        steps.append(f"{name}: {wants}{after}{skipped}")
    return steps


def measure(params: Smoke, runner: Runner) -> None:
    benches = _benches(params, runner.folder, runner.root, runner.secrets)
    names = runner.remember("cases", lambda: _selection(params, benches, runner.root))
    users = Counter(need for name in names for need in benches[name].entry.needs)
    # Cases that others wait for go first.
    waiting = sorted((benches[name] for name in names), key=lambda b: -users[b.entry.name])
    uncleaned = list(waiting)
    runner.sample_gpus(SAMPLE_INTERVAL_S)
    while waiting or runner.running:
        before = len(waiting)
        waiting = [bench for bench in waiting if not _settle(bench, params, runner)]
        if len(waiting) == before:
            runner.wait([attempt.title for attempt in runner.running])
        unfinished = [bench for bench in uncleaned if bench.id not in runner.done]
        wanted = {name for b in unfinished for name in (b.entry.name, *b.entry.needs)}
        for bench in [bench for bench in uncleaned if bench.entry.name not in wanted]:
            bench.clean_up(runner.secrets)
            uncleaned.remove(bench)


def size(params: Smoke, _machine: Machine) -> int:
    suite = expand(params)
    return len(with_needs(suite, chosen(suite, params.select)) if params.select else suite)


def _benches(params: Smoke, folder: RunFolder, root: Path, secrets: Secrets) -> dict[str, Bench]:
    suite = expand(params)
    ids = {name: f"c{number}-{slug(secrets.conceal(name))}" for number, name in enumerate(suite)}
    reread = {n for e in suite.values() if any(x.same_as for x in e.case.expect) for n in e.needs}
    return {
        name: Bench(entry, ids, folder, root, params.python, name in reread)
        for name, entry in suite.items()
    }


def _selection(params: Smoke, benches: Mapping[str, Bench], root: Path) -> list[str]:
    suite = {name: bench.entry for name, bench in benches.items()}
    names = chosen(suite, params.select) if params.select else set(suite)
    if params.rerun:
        earlier = RunFolder(root / typed_path(params.rerun))
        if (info := earlier.read_info()).notebook != "smoke":
            raise Refused(f"rerun: {earlier.path} is a run of {info.notebook}")
        settled = {
            trial.case
            for trial in earlier.read_trials()
            if not trial.failure or trial.failure.signature == _TOO_FEW_GPUS
        }
        names &= set(info.facts.get("cases", suite)) - settled
        if not names:
            raise Refused(f"rerun: none of these cases failed in {earlier.path}")
    return with_needs(suite, names)


def _settle(bench: Bench, params: Smoke, runner: Runner) -> bool:
    """Start or skip a case, if its time has come. False if it must wait."""
    entry, machine = bench.entry, runner.machine
    needed = [runner.done.get(bench.ids[name]) for name in entry.needs]
    if bench.id in runner.done:
        return True
    if (gpus := entry.case.gpus or 0) > len(machine.devices):
        reason = f"it needs {count(gpus, 'GPU')}, and {len(machine.devices)} can be used"
        return _never_ran(
            bench, runner, "skipped", Failure(signature=_TOO_FEW_GPUS, message=reason)
        )
    if blocker := next((trial for trial in needed if trial and trial.failure), None):
        assert blocker.failure
        fate = "was skipped" if blocker.status == "skipped" else "failed"
        reason = f"it needs {blocker.case}, which {fate}"
        failure = Failure(signature=blocker.failure.signature, message=reason)
        return _never_ran(bench, runner, "skipped", failure)
    if None in needed or not (slot := _free_slot(entry, params, machine, runner.running)):
        return False
    try:
        runner.start(bench.attempt(slot, machine))
    except (OSError, Refused) as error:
        runner.folder.require_room()  # a full disk is no fault of the case's
        failure = Failure(signature="no folder", message=f"its folder could not be made: {error}")
        return _never_ran(bench, runner, "failed", failure)
    return True


def _never_ran(bench: Bench, runner: Runner, status: Status, failure: Failure) -> bool:
    entry, now = bench.entry, datetime.now(UTC)
    trial = Trial(
        id=bench.id,
        status=status,
        started=now,
        wall_s=0,
        case=entry.name,
        axes=entry.point,
        failure=failure,
    )
    runner.progress.ended(entry.name, runner.record(trial))
    return True


def _free_slot(
    entry: Entry, params: Smoke, machine: Machine, running: Sequence[Attempt]
) -> Slot | None:
    """A case that wants more CPUs than there are gets them all."""
    if params.parallel and len(running) >= params.parallel:
        return None
    jobs = [job for attempt in running for job in attempt.jobs]
    load = Counter(device.label for job in jobs for device in job.devices)
    spare = [device for device in machine.devices if load[device.label] < params.cases_per_gpu]
    devices = sorted(spare, key=lambda device: load[device.label])[: entry.case.gpus]
    nodes = {machine.gpu(device.gpu).numa_node for device in devices}
    busy = {cpu for job in jobs for cpu in job.cpus}
    free = [cpu for cpu in machine.cpus.allowed if cpu.id not in busy]
    wanted = min(entry.case.cpus or 1, len(machine.cpus.allowed))
    if len(free) < wanted or len(devices) < (entry.case.gpus or 0):
        return None
    free.sort(key=lambda cpu: (cpu.node not in nodes, cpu.id != cpu.core))
    return Slot([cpu.id for cpu in free[:wanted]], devices=devices)
