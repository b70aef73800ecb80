"""The cases of a suite, with their matrices expanded and the shared settings filled in."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from graphlib import CycleError, TopologicalSorter

from gpukit import limits
from gpukit.errors import Refused
from gpukit.params.types import to_text
from gpukit.studies.smoke.expectation_params import Expectation
from gpukit.studies.smoke.params import Case, Smoke
from gpukit.sweep.jobs import Point
from gpukit.sweep.params import combinations
from gpukit.text import suggestion

_DEFAULTS = dict.fromkeys(["command", "before", "after", "config"]) | {
    "cpus": 1,
    "gpus": 0,
    "timeout": 600,
}


@dataclass(frozen=True)
class ExpandedCase:
    """One case that will run."""

    name: str
    family: str
    """The name under `cases`, which a matrix's entries share."""
    case: Case
    point: Point
    needs: Mapping[str, str]
    """The entries that it needs, each with its family."""


def expand(params: Smoke) -> dict[str, ExpandedCase]:
    """Return every case by name, with its matrix expanded and its needs looked up."""
    if not params.cases:
        raise Refused("`cases` must name at least one")
    sizes = (math.prod(map(len, case.matrix.values())) for case in params.cases.values())
    if (size := sum(sizes)) > limits.CASES:
        raise Refused(f"that makes {size:,} cases, and the limit is {limits.CASES:,}")
    entries = []
    for family, own in params.cases.items():
        case = _completed(family, own, params)
        for point in combinations(case.matrix, case.exclude):
            suffix = f"[{','.join(map(to_text, point.values()))}]" if point else ""
            entries.append(ExpandedCase(family + suffix, family, case, point, {}))
    lookup = _CaseLookup(entries)
    suite = {entry.name: replace(entry, needs=lookup.needs_of(entry)) for entry in entries}
    if len(suite) < len(entries):
        raise Refused("two cases have the same name once their matrices are expanded")
    try:
        TopologicalSorter({name: entry.needs for name, entry in suite.items()}).prepare()
    except CycleError as error:
        raise Refused(f"these cases need each other: {' → '.join(error.args[1])}") from None
    return suite


def _completed(name: str, case: Case, params: Smoke) -> Case:
    """Fill a case in from the top level and the defaults."""
    chosen = dict(_DEFAULTS)
    for settings in (params, case):
        chosen |= settings.model_dump(include=set(_DEFAULTS), exclude_none=True)
    stacks_have_theirs = params.stacks and all(stack.command for stack in params.stacks.values())
    if not chosen["command"] and not stacks_have_theirs:
        raise Refused(f"case {name}: give a `command`, here or at the top level")
    joined = {key: getattr(params, key) + getattr(case, key) for key in ("args", "logs", "keep")}
    # The top level's changes are written for the top level's config.
    shared = {} if case.config and params.config else params.set
    changes = {key: value for key, value in shared.items() if key not in case.set} | case.set
    unfolded = _unfolded(params.expect + case.expect, params.expectations, ())
    expect = list(itertools.islice(unfolded, limits.EXPECTATIONS + 1))
    if len(expect) > limits.EXPECTATIONS:
        raise Refused(f"case {name}: it has over {limits.EXPECTATIONS:,} expectations, the limit")
    expect = [expectation for expectation in expect if expectation.use is None]
    merged = {"env": params.env | case.env, "set": changes, "expect": expect}
    merged["services"] = params.services | case.services
    return case.model_copy(update=chosen | joined | merged)


def _unfolded(
    listed: Sequence[Expectation],
    shared: Mapping[str, Sequence[Expectation]],
    inside: Sequence[str],
) -> Iterable[Expectation]:
    """Yield each expectation, and after a `use` those of the list that it names."""
    for expectation in listed:
        yield expectation
        if (name := expectation.use) is None:
            continue
        if name not in shared:
            raise Refused(f"`expectations` has no {name!r}; {suggestion(name, shared)}")
        if name in inside:
            raise Refused(f"the expectations {name} use themselves")
        if len(inside) == limits.NESTING:
            raise Refused(f"the expectations {inside[0]} nest deeper than {limits.NESTING} levels")
        yield from _unfolded(shared[name], shared, (*inside, name))


class _CaseLookup:
    """Finds the cases that another needs, without going through the whole suite for each."""

    def __init__(self, entries: Sequence[ExpandedCase]) -> None:
        self._by_name: dict[str, list[ExpandedCase]] = defaultdict(list)
        for entry in entries:
            for name in {entry.name, entry.family}:
                self._by_name[name].append(entry)
        self._groups: dict[object, dict[object, list[ExpandedCase]]] = {}

    def needs_of(self, entry: ExpandedCase) -> dict[str, str]:
        """Return the names of the cases that one needs, each with its family."""
        needs: dict[str, str] = {}
        for name in entry.case.needs:
            if not (found := self._agreeing(name, entry.point)):
                families = (each[0].family for each in self._by_name.values())
                hint = suggestion(name, dict.fromkeys(families))
                raise Refused(f"case {entry.name} needs {name}, and there is no such case; {hint}")
            needs |= {other.name: other.family for other in found}
        return needs

    def _agreeing(self, name: str, point: Point) -> list[ExpandedCase]:
        """Return the cases of a name that agree with the point on the axes that both have."""
        if not (named := self._by_name.get(name)):
            return []
        axes = tuple(axis for axis in named[0].point if axis in point)
        if (name, axes) not in self._groups:
            groups = self._groups[name, axes] = defaultdict(list)
            for other in named:
                groups[tuple(other.point.get(axis) for axis in axes)].append(other)
        return self._groups[name, axes][tuple(point[axis] for axis in axes)]


def chosen(suite: Mapping[str, ExpandedCase], words: Sequence[str]) -> set[str]:
    """Return the cases that any of the names, globs or tags select."""
    found: set[str] = set()
    for word in words:
        matches = {
            name
            for name, entry in suite.items()
            if word in (name, entry.family, *entry.case.tags) or fnmatchcase(name, word)
        }
        if not matches:
            known = dict.fromkeys(n for e in suite.values() for n in (e.family, *e.case.tags))
            raise Refused(f"select: no case or tag is {word}; {suggestion(word, known)}")
        found |= matches
    return found


def with_needs(suite: Mapping[str, ExpandedCase], names: Iterable[str]) -> list[str]:
    """Return these cases and all that they need, in the suite's order."""
    wanted = set(names)
    unvisited = list(wanted)
    while unvisited:
        more = suite[unvisited.pop()].needs.keys() - wanted
        wanted |= more
        unvisited += more
    return [name for name in suite if name in wanted]
