"""Running a suite's cases side by side, each once what it needs has passed."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from graphlib import TopologicalSorter
from pathlib import Path

from gpukit.errors import Refused
from gpukit.launch.pinning import Slot
from gpukit.launch.runner import Runner, TrialSpec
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
    """Refuse a suite that cannot run, and list its cases."""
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
        skipped = " (will be skipped)" if (entry.case.gpus or 0) > len(machine.devices) else ""
        steps.append(f"{name}: {wants}{after}{skipped}")
    return steps


def measure(params: Smoke, runner: Runner) -> None:
    """Run the selected cases, as many at a time as there is room for."""
    case_runs = _case_runs(params, runner.folder, runner.root, runner.secrets)
    names = runner.remember("cases", lambda: _selection(params, case_runs, runner.root))
    runner.sample_gpus(SAMPLE_INTERVAL_S)
    _Scheduler(params, runner, {name: case_runs[name] for name in names}).run()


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
        passed = {
            trial.case
            for trial in earlier.read_trials()
            if not trial.failure or trial.failure.signature == _TOO_FEW_GPUS
        }
        names &= set(info.facts.get("cases", suite)) - passed
        if not names:
            raise Refused(f"rerun: none of these cases failed in {earlier.path}")
    return with_needs(suite, names)


class _Scheduler:
    def __init__(self, params: Smoke, runner: Runner, case_runs: Mapping[str, CaseRun]) -> None:
        self._params, self._runner, self._case_runs = params, runner, case_runs
        needs = {name: case_run.entry.needs for name, case_run in case_runs.items()}
        self._graph = TopologicalSorter(needs)
        self._dependants = Counter(need for each in needs.values() for need in each)
        # Cases that others wait for go first, and otherwise they keep the suite's order.
        self._priority = {name: (-self._dependants[name], n) for n, name in enumerate(needs)}
        # One queue for each number of CPUs and GPUs: if its first does not fit, none of it does.
        self._queues: dict[object, list[tuple[tuple[int, int], str]]] = defaultdict(list)

    def run(self) -> None:
        self._graph.prepare()
        while self._graph.is_active():
            if ready := self._graph.get_ready():
                for name in ready:
                    self._queue(name)
            elif not self._start_next():
                trial = self._runner.wait([spec.title for spec in self._runner.running])
                self._finish(trial.case or "")

    def _queue(self, name: str) -> None:
        """Queue a case whose needs have all ended, unless it is on record or must be skipped."""
        case_run = self._case_runs[name]
        if case_run.id in self._runner.done:
            self._finish(name)
        elif reason := self._reason_to_skip(case_run):
            _record_not_run(case_run, self._runner, "skipped", reason)
            self._finish(name)
        else:
            size = case_run.entry.case.cpus, case_run.entry.case.gpus
            heapq.heappush(self._queues[size], (self._priority[name], name))

    def _reason_to_skip(self, case_run: CaseRun) -> Failure | None:
        wanted, usable = case_run.entry.case.gpus or 0, len(self._runner.machine.devices)
        if wanted > usable:
            message = f"it needs {count(wanted, 'GPU')}, and {usable} can be used"
            return Failure(signature=_TOO_FEW_GPUS, message=message)
        for name in case_run.entry.needs:
            needed = self._runner.done[case_run.ids[name]]
            if needed.failure:
                outcome = "was skipped" if needed.status == "skipped" else "failed"
                message = f"it needs {name}, which {outcome}"
                return Failure(signature=needed.failure.signature, message=message)
        return None

    def _start_next(self) -> bool:
        """Start the first queued case that there is room for. Return False if there is none."""
        runner = self._runner
        for queue in sorted(filter(None, self._queues.values()), key=lambda queue: queue[0]):
            _, name = queue[0]
            case_run = self._case_runs[name]
            slot = _free_slot(case_run.entry, self._params, runner.machine, runner.running)
            if not slot:
                continue
            heapq.heappop(queue)
            try:
                runner.start(case_run.trial_spec(slot, runner.machine))
            except (OSError, Refused) as error:
                runner.folder.check_writable()  # a full disk is no fault of the case's
                message = f"its folder could not be made: {error}"
                failure = Failure(signature="no folder", message=message)
                _record_not_run(case_run, runner, "failed", failure)
                self._finish(name)
            return True
        return False

    def _finish(self, name: str) -> None:
        """Release the cases that wait for this one, and clean up those that none waits for."""
        self._graph.done(name)
        needs = self._case_runs[name].entry.needs
        self._dependants.subtract(needs.keys())
        for each in (name, *needs):
            if not self._dependants[each]:
                self._case_runs[each].clean_up(self._runner.secrets)


def _record_not_run(case_run: CaseRun, runner: Runner, status: Status, failure: Failure) -> None:
    trial = Trial(
        id=case_run.id,
        status=status,
        started=datetime.now(UTC),
        wall_s=0,
        case=case_run.entry.name,
        axes=case_run.entry.point,
        failure=failure,
    )
    runner.progress.ended(case_run.entry.name, runner.record(trial))


def _free_slot(
    entry: ExpandedCase, params: Smoke, machine: Machine, running: Sequence[TrialSpec]
) -> Slot | None:
    """Find room for a case. One that wants more CPUs than there are gets them all."""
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
