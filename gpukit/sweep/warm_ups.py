"""Warm-ups for services that outlive a trial. Each server gets its own, at each of its points."""

from collections.abc import Callable
from dataclasses import replace

from gpukit.launch.runner import Runner, TrialSpec
from gpukit.records import Trial
from gpukit.sweep.services import ServicePlanner


class WarmUps:
    """Runs trials, each after warm-ups unless its servers have had them.

    So a server that was started again, after a failure or for a resume, gets them again.
    """

    def __init__(self, runner: Runner, number: int) -> None:
        self._runner, self._number = runner, number
        self._warm: set[str] = set()

    def run(self, id_: str, plan: Callable[[str], TrialSpec], services: ServicePlanner) -> Trial:
        """Run a trial, after any warm-ups that it needs. `plan` makes the spec for an id."""
        if id_ in self._runner.done:
            return self._runner.done[id_]
        spec = plan(id_)
        place = repr((spec.axes, [service.scope for service in spec.services]))
        for _ in range(0 if place in self._warm else self._number):
            warm_up = plan(f"{id_}-w{len(self.of(id_))}")
            warm_up = replace(warm_up, title=f"{warm_up.title}, warm-up", warmup=True)
            self._run_one(warm_up, place, services)
        return self._run_one(plan(id_), place, services)

    def of(self, id_: str) -> list[Trial]:
        """Return the warm-ups that are on record for a trial."""
        found: list[Trial] = []
        while warm_up := self._runner.done.get(f"{id_}-w{len(found)}"):
            found.append(warm_up)
        return found

    def _run_one(self, spec: TrialSpec, place: str, services: ServicePlanner) -> Trial:
        trial = self._runner.run(spec)
        if trial.failure:  # its services have been stopped
            self._warm.clear()
            services.kept_ports.clear()
        else:
            self._warm.add(place)
        return trial
