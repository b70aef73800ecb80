"""Running a suite's cases side by side, each once what it waits for has ended."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from graphlib import TopologicalSorter

from gpukit.errors import Refused
from gpukit.launch.pinning import Slot
from gpukit.launch.runner import Runner, TrialSpec
from gpukit.machine.inventory import Machine
from gpukit.records import Failure, Status, Trial
from gpukit.studies.smoke.case_run import CaseRun, TimeLimit
from gpukit.studies.smoke.params import Smoke
from gpukit.studies.smoke.suite import ExpandedCase
from gpukit.text import count

TOO_FEW_GPUS = "too few GPUs"


def time_limit(params: Smoke, timeout_s: float, baseline: Trial) -> TimeLimit | None:
    """Return the limit that a case's time in the baseline sets, if that is below its timeout.

    How soon a case failed says nothing of how long it takes to pass.
    """
    if baseline.failure or params.timeout_factor is None:
        return None
    seconds = max(params.timeout_factor * baseline.wall_s, params.timeout_floor)
    return TimeLimit(seconds, baseline.wall_s) if seconds < timeout_s else None


class Scheduler:
    """A case waits for those that it needs in its own stack, and for itself in the baseline."""

    def __init__(self, params: Smoke, runner: Runner, case_runs: Sequence[CaseRun]) -> None:
        self._params, self._runner = params, runner
        self._case_runs = {each.id: each for each in case_runs}
        first = params.stack_names[0]
        in_baseline = {each.entry.name: each.id for each in case_runs if each.stack.name == first}
        self._baselines = {
            each.id: in_baseline[each.entry.name] for each in case_runs if each.stack.name != first
        }
        self._needs = {each.id: [each.ids[n] for n in each.entry.needs] for each in case_runs}
        self._graph = TopologicalSorter(self._needs)
        for id_, baseline in self._baselines.items():
            self._graph.add(id_, baseline)
        self._dependants = Counter(need for each in self._needs.values() for need in each)
        # Cases that others need go first, and otherwise they keep their order.
        self._priority = {id_: (-self._dependants[id_], n) for n, id_ in enumerate(self._needs)}
        if any(each.shares_services for each in case_runs):  # each change of stack restarts them
            self._priority = {id_: (0, n) for n, id_ in enumerate(self._needs)}
        # One queue for each number of CPUs and GPUs: if its first does not fit, none of it does.
        self._queues: dict[object, list[tuple[tuple[int, int], str]]] = defaultdict(list)

    def run(self) -> None:
        self._graph.prepare()
        while self._graph.is_active():
            if ready := self._graph.get_ready():
                for id_ in ready:
                    self._queue(id_)
            elif not self._start_next():
                self._finish(self._runner.wait([spec.title for spec in self._runner.running]).id)

    def _queue(self, id_: str) -> None:
        """Queue a case that waits for no other, unless it is on record or must be skipped."""
        case_run = self._case_runs[id_]
        if id_ in self._runner.done:
            self._finish(id_)
        elif reason := self._reason_to_skip(case_run):
            _record_not_run(case_run, self._runner, "skipped", reason)
            self._finish(id_)
        else:
            size = case_run.entry.case.cpus, case_run.entry.case.gpus
            heapq.heappush(self._queues[size], (self._priority[id_], id_))

    def _time_limit(self, case_run: CaseRun) -> TimeLimit | None:
        if case_run.id not in self._baselines:
            return None
        baseline = self._runner.done[self._baselines[case_run.id]]
        return time_limit(self._params, case_run.entry.case.timeout or 0, baseline)

    def _reason_to_skip(self, case_run: CaseRun) -> Failure | None:
        wanted, usable = case_run.entry.case.gpus or 0, len(self._runner.machine.devices)
        if wanted > usable:
            message = f"it needs {count(wanted, 'GPU')}, and {usable} can be used"
            return Failure(signature=TOO_FEW_GPUS, message=message)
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
            _, id_ = queue[0]
            case_run = self._case_runs[id_]
            running = [self._case_runs[spec.id] for spec in runner.running]
            if running and any(each.runs_alone for each in (case_run, *running)):
                continue
            slot = _free_slot(case_run.entry, self._params, runner.machine, runner.running)
            if not slot:
                continue
            heapq.heappop(queue)
            try:
                runner.start(case_run.trial_spec(slot, runner.machine, self._time_limit(case_run)))
            except (OSError, Refused) as error:
                runner.folder.check_writable()  # a full disk is no fault of the case's
                message = f"its folder could not be made: {error}"
                failure = Failure(signature="no folder", message=message)
                _record_not_run(case_run, runner, "failed", failure)
                self._finish(id_)
            return True
        return False

    def _finish(self, id_: str) -> None:
        """Release the cases that wait for this one, and clean up those that none needs."""
        self._graph.done(id_)
        self._dependants.subtract(self._needs[id_])
        for each in (id_, *self._needs[id_]):
            if not self._dependants[each]:
                self._case_runs[each].clean_up(self._runner.secrets)


def _record_not_run(case_run: CaseRun, runner: Runner, status: Status, failure: Failure) -> None:
    trial = Trial(
        id=case_run.id,
        status=status,
        started=datetime.now(UTC),
        wall_s=0,
        stack=case_run.stack.name,
        case=case_run.entry.name,
        axes=case_run.entry.point,
        failure=failure,
    )
    runner.progress.ended(case_run.title, runner.record(trial))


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
