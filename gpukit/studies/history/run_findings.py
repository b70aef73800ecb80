"""The findings that pass on the verdicts of single runs, and those on runs that are missing."""

import shlex
from collections.abc import Iterator

from gpukit.hostlists import brief_hostlist, short_name
from gpukit.records import Finding, Trial
from gpukit.studies.history import drain
from gpukit.studies.history.ages import newest_of, oldest_first
from gpukit.studies.history.details import NO_LOAD, Digest, FabricDetails
from gpukit.studies.history.series import host_of, is_fabric
from gpukit.studies.history.survey import Survey


def gaps(survey: Survey) -> Iterator[Finding]:
    """Report the folders that hold no finished run, and the jobs that left none."""
    newest_runs: dict[tuple[str, str], Trial] = {}
    if any(trial.status == "failed" for trial in survey.trials):
        newest_runs = _newest_by_name_and_node(survey)
    for trial in survey.trials:
        if trial.failure and trial.status == "failed":
            later = newest_runs.get((trial.case or "", short_name(host_of(trial))))
            if later and later.started > trial.started:
                continue
            message = f"{host_of(trial) or 'The batch'}: {trial.failure.message.rstrip('.')}."
            yield Finding(
                check="job",
                status="warn" if survey.ages.is_stale(trial) else "fail",
                message=message + survey.ages.remark(trial),
                advice="Once that is fixed: `gpukit collect --rerun`, with the batch's folder.",
            )
        elif trial.failure:
            message = f"{trial.id} was passed over: {trial.failure.message}."
            advice = "Finish it with `gpukit resume`, or move it out of `runs`."
            yield Finding(check="folder", status="warn", message=message, advice=advice)


def _newest_by_name_and_node(survey: Survey) -> dict[tuple[str, str], Trial]:
    """Find the newest run of each name on each node. An empty node stands for any."""
    return {
        ((run.case or "").removesuffix(NO_LOAD), node): run
        for run in oldest_first(survey.runs)
        for node in ("", short_name(host_of(run)))
    }


def verdicts(survey: Survey) -> Iterator[Finding]:
    """Pass on the verdict of each timeline's newest run, and of each fabric test that stands."""
    runs = [run for run in survey.current if not is_fabric(run)]
    passed = []
    for run in runs + [test.run for test in survey.open_fabric_tests]:
        digest, host = Digest.of(run), host_of(run)
        if digest.verdict == "pass":
            passed.append(run)
        elif later := _cleared_by(run, survey):
            message = (
                f"{run.case} failed on {host} in a run that is {survey.ages.describe(run)}, and "
                f"{later.case} has since found the fault gone."
            )
            yield Finding(check="cleared", status="skip", message=message)
        else:
            message = f"{run.case} on {host}: {digest.headline}{survey.ages.remark(run)}"
            advice = f"Read {_report_of(digest)}."
            yield Finding(check="run", status=digest.verdict, message=message, advice=advice)
    if passed:
        message = f"{len(passed):,} of the newest runs passed, on {_nodes(passed)}."
        yield Finding(check="run", status="pass", message=message)
    if stale := list(filter(survey.ages.is_stale, passed)):
        newest = newest_of(stale)
        message = (
            f"The runs that passed on {_nodes(stale)} say little of today: the newest of them is "
            f"{survey.ages.describe(newest)}."
        )
        yield Finding(check="age", status="skip", message=message)


def _report_of(digest: Digest) -> str:
    if digest.has_report:
        return f"{digest.path}/report.html"
    return f"the report that `gpukit report {shlex.quote(digest.path)}` writes"


def _nodes(runs: list[Trial]) -> str:
    hosts = (FabricDetails.of(run).hosts if is_fabric(run) else [host_of(run)] for run in runs)
    return brief_hostlist(host for own in hosts for host in own)


def failures_elsewhere(survey: Survey) -> Iterator[Finding]:
    """Report where a job that goes from node to node last failed, if it has passed only elsewhere.

    That fails for a node among `hosts`. Otherwise it warns, since the job may have been at fault.
    """
    expected = set(map(short_name, survey.params.expected_hosts))
    for line in survey.timelines:
        if is_fabric(line[-1]):
            continue
        for host, run in {host_of(run): run for run in line}.items():
            if run is line[-1] or survey.ages.is_stale(run):
                continue
            if (digest := Digest.of(run)).verdict == "fail":
                yield Finding(
                    check="run",
                    status="fail" if short_name(host) in expected else "warn",
                    message=(
                        f"{run.case} failed on {host}, and has since run only on other nodes: "
                        f"{digest.headline}{survey.ages.remark(run)}"
                    ),
                    advice=f"Read {_report_of(digest)}, and run it there again.",
                )


def _cleared_by(run: Trial, survey: Survey) -> Trial | None:
    """Find a later check, of another name, that made all the tests that a run failed."""
    digest = Digest.of(run)
    if not digest.faults or digest.has_other_failures:
        return None
    for later in survey.by_host[host_of(run)]:
        is_clean = later.started > run.started and not Digest.of(later).faults
        if is_clean and drain.retests(later, run):
            return later
    return None
