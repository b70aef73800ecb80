"""Running a suite's cases side by side, each once what it needs has passed."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path

from gpukit.errors import Refused
from gpukit.launch.runner import Runner, TrialSpec
from gpukit.launch.slots import Slot
from gpukit.machine.inventory import Machine
from gpukit.machine.sensors import SAMPLE_INTERVAL_S
from gpukit.masking import Secrets
from gpukit.records import Failure, Status, Trial
from gpukit.store import RunFolder
from gpukit.studies.smoke.case_run import CaseRun
from gpukit.studies.smoke.params import Smoke
from gpukit.studies.smoke.suite import ExpandedCase, chosen, expand, with_needs
from gpukit.text import count, expand_user, slug

_TOO_FEW_GPUS = "too few GPUs"


def plan(params: Smoke, machine: Machine, root: Path) -> list[str]:
    case_runs = _case_runs(params, RunFolder(root / "RUN"), root, Secrets())
    steps = []
    for name in _selection(params, case_runs, root):
        entry = case_runs[name].entry
        try:
            case_runs[name].check()
        except Refused as refusal:
            raise Refused(f"case {name}: {refusal}") from None
        wants = f"{count(entry.case.cpus or 1, 'CPU')}, {count(entry.case.gpus or 0, 'GPU')}"
        after = f", after {', '.join(entry.needs)}" if entry.needs else ""
        skipped = " (will be skipped)" * ((entry.case.gpus or 0) > len(machine.devices))
        steps.append(f"{name}: {wants}{after}{skipped}")
    return steps


def measure(params: Smoke, runner: Runner) -> None:
    case_runs = _case_runs(params, runner.folder, runner.root, runner.secrets)
    names = runner.remember("cases", lambda: _selection(params, case_runs, runner.root))
    users = Counter(need for name in names for need in case_runs[name].entry.needs)
    # Cases that others wait for go first.
    waiting = sorted((case_runs[name] for name in names), key=lambda b: -users[b.entry.name])
    uncleaned = list(waiting)
    runner.sample_gpus(SAMPLE_INTERVAL_S)
    while waiting or runner.running:
        before = len(waiting)
        waiting = [case_run for case_run in waiting if not _settle(case_run, params, runner)]
        if len(waiting) == before:
            runner.wait([spec.title for spec in runner.running])
        unfinished = [case_run for case_run in uncleaned if case_run.id not in runner.done]
        wanted = {name for b in unfinished for name in (b.entry.name, *b.entry.needs)}
        for case_run in [case_run for case_run in uncleaned if case_run.entry.name not in wanted]:
            case_run.clean_up(runner.secrets)
            uncleaned.remove(case_run)


def size(params: Smoke, _machine: Machine) -> int:
    suite = expand(params)
    return len(with_needs(suite, chosen(suite, params.select)) if params.select else suite)


def _case_runs(
    params: Smoke, folder: RunFolder, root: Path, secrets: Secrets
) -> dict[str, CaseRun]:
    suite = expand(params)
    ids = {name: f"c{number}-{slug(secrets.mask_own(name))}" for number, name in enumerate(suite)}
    reread = {n for e in suite.values() if any(x.same_as for x in e.case.expect) for n in e.needs}
    return {
        name: CaseRun(entry, ids, folder, root, params.python, name in reread)
        for name, entry in suite.items()
    }


def _selection(params: Smoke, case_runs: Mapping[str, CaseRun], root: Path) -> list[str]:
    suite = {name: case_run.entry for name, case_run in case_runs.items()}
    names = chosen(suite, params.select) if params.select else set(suite)
    if params.rerun:
        earlier = RunFolder(root / expand_user(params.rerun))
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


def _settle(case_run: CaseRun, params: Smoke, runner: Runner) -> bool:
    """Start or skip a case, if its time has come. False if it must wait."""
    entry, machine = case_run.entry, runner.machine
    needed = [runner.done.get(case_run.ids[name]) for name in entry.needs]
    if case_run.id in runner.done:
        return True
    if (gpus := entry.case.gpus or 0) > len(machine.devices):
        reason = f"it needs {count(gpus, 'GPU')}, and {len(machine.devices)} can be used"
        return _never_ran(
            case_run, runner, "skipped", Failure(signature=_TOO_FEW_GPUS, message=reason)
        )
    if blocker := next((trial for trial in needed if trial and trial.failure), None):
        assert blocker.failure
        fate = "was skipped" if blocker.status == "skipped" else "failed"
        reason = f"it needs {blocker.case}, which {fate}"
        failure = Failure(signature=blocker.failure.signature, message=reason)
        return _never_ran(case_run, runner, "skipped", failure)
    if None in needed or not (slot := _free_slot(entry, params, machine, runner.running)):
        return False
    try:
        runner.start(case_run.trial_spec(slot, machine))
    except (OSError, Refused) as error:
        runner.folder.check_writable()  # a full disk is no fault of the case's
        failure = Failure(signature="no folder", message=f"its folder could not be made: {error}")
        return _never_ran(case_run, runner, "failed", failure)
    return True


def _never_ran(case_run: CaseRun, runner: Runner, status: Status, failure: Failure) -> bool:
    entry, now = case_run.entry, datetime.now(UTC)
    trial = Trial(
        id=case_run.id,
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
    entry: ExpandedCase, params: Smoke, machine: Machine, running: Sequence[TrialSpec]
) -> Slot | None:
    """A case that wants more CPUs than there are gets them all."""
    if params.parallel and len(running) >= params.parallel:
        return None
    jobs = [job for spec in running for job in spec.jobs]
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
