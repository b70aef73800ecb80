"""The names that earlier releases offered, and where each of them is now.

`TABLE` is the only place that knows of them. An import hook serves it, so that no other module
carries an alias. Paths in the table start inside `gpukit`.
"""

import sys
import warnings
from collections.abc import Callable, Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

# For each module:
#   "*": MODULE            it has moved there
#   NAME: [MODULE:]NAME    one of its names has changed, or gone to another module
#   CLASS.METHOD: [MODULE:]NAME  one of its classes had a method of this name
#   FUNCTION.NAME: MODULE:NAME   one of its functions hides a module, and must pass for it too
TABLE: dict[str, dict[str, str]] = {
    "cluster_commands": {"*": "cli.cluster"},
    "explore.live": {"*": "explore.progress", "Live": "ProgressPanel"},
    "explore.new_run": {"NewRun": "NewRunPanel"},
    "explore.pair": {"*": "explore.side_by_side"},
    "explore.parts": {
        "*": "explore.controls",
        "named": "with_class",
        "offer": "set_options",
        "trouble": "error_html",
    },
    "explore.past": {"Past": "PastRunsPanel"},
    "explore.pictures": {"*": "explore.live_chart", "so_far": "chart_so_far"},
    "explore.places": {"*": "explore.placement", "Places": "PlacementChooser"},
    "launch": {
        f"slots.{name}": f"launch.pinning:{name}"
        for name in ("Slot", "memory_nodes", "parse_slot", "shared_cpus")
    },
    "launch.containers": {"Container.enclose": "wrap"},
    "launch.failures": {"Output": "JobOutput"},
    "launch.keeper": {"*": "launch.supervisor"},
    "launch.launcher": {
        "inherited_environment": "user_environment",
        "Launcher.allow": "set_timeout",
    },
    "launch.placeholders": {"spell": "params.types:to_text"},
    "launch.runner": {"Attempt": "TrialSpec", "Reading": "ParsedOutput"},
    "launch.pinning": {"Slot.hold": "pin"},
    "launch.slots": {"*": "launch.pinning"},
    "launch.slurm": {"*": "cluster.slurm", "hostlist": "hostlists:hostlist"},
    "machine.masks": {"*": "machine.visibility"},
    "machine.probe": {"abandon": "processes:kill_group"},
    "masking": {
        "Secrets.among": "find_in",
        "Secrets.blot": "mask_markup",
        "Secrets.conceal": "mask_own",
        "Secrets.reveal": "unmask",
        "Secrets.scrub": "mask_file",
    },
    "params.describe": {"Parameter.spell": "to_text"},
    "parse.common": {
        "all_of": "read_all",
        "not_this": "wrong_format",
        "refusing_damage": "wrap_parse_errors",
    },
    "project": {"*": "notebook.project", "parameter_files": "studies.parameters:parameter_files"},
    "records": {"Exit": "JobResult"},
    "notebook.request": {"ResolvedRequest.create_run": "compat:_create_run"},
    "report.cluster": {"*": "cluster.batch"},
    "report.combined": {"*": "cluster.history"},
    "report.console": {"*": "cli.console", "describe_plan": "runs:describe_plan"},
    "report.execute": {
        "*": "notebook.execute",
        "execute": "resume",
        "notebook_to_show": "notebook.reports:notebook_to_show",
        "rebuild": "notebook.reports:rebuild",
        "report_of": "compat:_report_of",
        "show": "notebook.reports:executed_notebook",
    },
    "report.kernel": {"*": "notebook.kernel"},
    "report.lab": {"*": "notebook.lab"},
    "report.nightly": {"*": "cluster.nightly"},
    "report.order": {
        "*": "notebook.request",
        "Order": "ResolvedRequest",
        "read_order": "notebook.execute:resolve_request",
    },
    "report.page": {"*": "report.html"},
    "report.sharing": {"*": "notebook.reports"},
    "runs": {"Run.settled": "wait_for_jobs"},
    "scan_flags": {"*": "cli.patatrack"},
    "secrecy": {"*": "masking"},
    "secrecy.masking": {"*": "masking"},
    "secrecy.spotting": {"*": "secret_patterns"},
    "secrecy.trials": {"*": "masking", "masked": "mask_trial", "revealed": "unmask_trial"},
    "secrecy.vault": {
        "*": "saved_secrets",
        "deposit": "save",
        "discard": "delete",
        "fetch": "load",
    },
    "spec": {"*": "params"},
    "spec.document": {"*": "params.document"},
    "spec.fields": {"*": "params.types", "spell": "to_text"},
    "spec.model": {"*": "params.model"},
    "spec.outline": {"*": "params.describe", "Entry": "Parameter", "outline": "describe_model"},
    "stats": {"chance_of_as_many": "fisher_p_value", "share_interval": "clopper_pearson"},
    "store": {"RunFolder.held": "lock", "RunFolder.require_room": "check_writable"},
    "studies.compare.crashes": {
        "*": "studies.compare.failures",
        "Tally": "FailureCount",
        "tallies": "count_failures",
    },
    "studies.compare.decision": {
        "Ledger": "TrialIndex",
        "Outcome": "SpeedOutcome",
        "TrialIndex.tallies": "failure_counts",
    },
    "studies.compare.findings": {"Told": "FindingWithClause", "ledger_of": "index_of"},
    "studies.compare.schedule": {"Turn": "ScheduledTrial", "play": "run_rounds"},
    "studies.history.digest": {"WHOLE_NODE": "studies.history.details:WHOLE_NODE"},
    "studies.history.rules": {
        "FEWEST_PEERS": "MIN_PEERS",
        "FEWEST_RUNS": "MIN_RUNS",
        "laggards": "low_outliers",
    },
    "studies.history.series": {
        "Outlier": "studies.history.fleet:Outlier",
        "outliers": "studies.history.fleet:outliers",
        "timelines": "studies.history.timelines:timelines",
        "current": "studies.history.timelines:current",
    },
    "studies.mishaps": {"*": "studies.machine_findings"},
    "studies.node_check.container": {"findings": "studies.node_check.container_findings:findings"},
    "studies.node_check.evidence": {
        "Note": "GpuFinding",
        "grouped": "group_findings",
        "naming": "join_labels",
        "display_only": "studies.node_check.displays:display_only",
    },
    "studies.node_check.grades": {"Yardstick": "Threshold", "Grade.yardsticks": "thresholds"},
    "studies.node_check.health": {"tenancy": "studies.node_check.tenants:other_process_on"},
    "studies.node_check.ladder": {
        "*": "studies.node_check.layers",
        "RUNGS": "LAYERS",
        "rung_of": "layer_of",
    },
    "studies.run": {
        "*": "runs",
        "Source": "studies.parameters:Source",
        "params_of": "compat:_params_of",
        "read_document": "studies.parameters:read_document",
        "read_params": "compat:_read_params",
    },
    "studies.scan.cmssw": {"*": "sweep.cmssw"},
    "studies.scan.findings": {
        "conditions": "sweep.findings:conditions",
        "overlap_findings": "sweep.findings:overlap_findings",
    },
    "studies.scan.imported": {"*": "sweep.csv_rows"},
    "studies.scan.metrics": {"*": "sweep.metrics"},
    "studies.scan.params": {
        name: f"sweep.params:{name}"
        for name in ("Axes", "Cmsrun", "Metric", "Parser", "PLACEHOLDERS", "Workload")
    },
    "studies.scan.parsers": {
        "*": "parse.common",
        "FIGURES": "sweep.params:THROUGHPUTS",
        "Figure": "Throughput",
    },
    "studies.scan.patatrack": {"INPUT": "sweep.cmssw:INPUT"},
    "studies.scan.points": {"*": "sweep.points", "LEAST_OVERLAP": "MIN_OVERLAP"},
    "studies.scan.recipe": {
        "*": "sweep.jobs",
        "Recipe": "JobBuilder",
        "describe": "describe_point",
    },
    "studies.scan.series": {"*": "sweep.series"},
    "studies.sensors": {"*": "machine.sensors"},
    "studies.smoke.bench": {"*": "studies.smoke.case_run", "Bench": "CaseRun"},
    "studies.smoke.case_run": {"CaseRun.attempt": "trial_spec"},
    "studies.smoke.expectations": {"Examiner": "ExpectationChecker", "Leavings": "CaseOutput"},
    "studies.smoke.params": {"Expectation": "studies.smoke.expectation_params:Expectation"},
    "studies.smoke.suite": {"Entry": "ExpandedCase"},
    "studies.tidy": {"*": "studies.results", "tidy": "results_table"},
    "studies.transfer.readings": {"*": "studies.transfer.outputs"},
    "sweep.jobs": {"JobBuilder.attempt": "trial_spec"},
    "tether": {
        "*": "processes",
        "STOPPING": "STOP_SIGNALS",
        "abandon": "kill_group",
        "tethered": "child_process",
    },
    "text": {
        "figure": "format_number",
        "map_texts": "masking:map_texts",
        "plain": "strip_ansi",
        "size": "format_size",
        "some": "join_truncated",
        "typed_path": "expand_user",
    },
}
# The old names of these work without a warning: released notebooks and programs rely on them.
UNCHANGED = {
    "launch.pinning",
    "launch.slots",
    "parse.common",
    "records",
    "report.lab",
    "runs",
    "stats",
    "studies.node_check.ladder",
    "studies.run",
    "studies.smoke.params",
}


def install() -> None:
    sys.meta_path.insert(0, _Finder())


class _Finder:
    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        """Hand the modules of the table to a loader that adds their old names."""
        package, _, module = fullname.partition(".")
        if package != "gpukit" or module not in TABLE:
            return None
        if "*" in TABLE[module]:
            is_package = any(other.startswith(f"{module}.") for other in TABLE)
            return ModuleSpec(fullname, _Loader(fullname, __file__), is_package=is_package)
        spec = PathFinder.find_spec(fullname, path)
        if spec and spec.origin:
            spec.loader = _Loader(fullname, spec.origin)
        return spec


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        path = module.__name__.removeprefix("gpukit.")
        if "*" in TABLE[path]:
            _warn(path, module.__name__, f"gpukit.{TABLE[path]['*']}")
        else:
            super().exec_module(module)
        vars(module)["__getattr__"] = _name_finder(path)
        for old, new in TABLE[path].items():
            owner, _, name = old.rpartition(".")
            if not owner:
                continue
            holder = getattr(module, owner)
            setattr(holder, name, _look_up(new) if ":" in new else _OldMethod(path, old, new))
            if f"{path}.{owner}" in TABLE:  # a later import of that module would take its place
                import_module(f"{module.__name__}.{owner}")
                setattr(module, owner, holder)


def _name_finder(path: str) -> Callable[[str], Any]:
    """Make the `__getattr__` of a module, which Python calls for names that it lacks."""
    names = TABLE[path]

    def find(name: str) -> Any:
        if name == "__all__" and "*" in names:
            present = vars(import_module(f"gpukit.{names['*']}"))
            return [each for each in (*present, *names) if each[0].isalpha()]
        if name not in names and ("*" not in names or name.startswith("__")):
            raise AttributeError(f"module 'gpukit.{path}' has no attribute {name!r}")
        target = names.get(name, name)
        if ":" not in target:
            target = f"{names.get('*', path)}:{target}"
        value = _look_up(target)
        _warn(path, f"gpukit.{path}.{name}", f"gpukit.{target.replace(':', '.')}")
        return value

    return find


def _look_up(target: str) -> Any:
    module, name = target.split(":")
    return getattr(import_module(f"gpukit.{module}"), name)


class _OldMethod:
    def __init__(self, path: str, old: str, new: str) -> None:
        self._path, self._old, self._new = path, old, new

    def __get__(self, instance: object, owner: type) -> Any:
        _warn(self._path, self._old, self._new)
        return getattr(owner if instance is None else instance, self._new)


def _warn(path: str, old: str, new: str) -> None:
    if path not in UNCHANGED:
        warnings.warn(f"{old} is now {new}", DeprecationWarning, stacklevel=3)


# Released functions that have no successor of their shape. `via_papermill` changes nothing now.


def _read_params(
    source: Any, assignments: Sequence[str] = (), *, via_papermill: bool = False
) -> Any:
    return import_module("gpukit.studies.parameters").read_params(source, assignments)


def _params_of(document: Any, *, via_papermill: bool = False) -> Any:
    return import_module("gpukit.studies.parameters").params_of(document)


def _report_of(run: Any, file: Any = None) -> Any:
    executed = import_module("gpukit.notebook.reports").executed_notebook(run, file)
    return import_module("gpukit.report.html").of_run(executed, run)


def _create_run(request: Any, out: Any) -> Any:
    return import_module("gpukit.runs").Run.create(request.params, out, own=request.own)
