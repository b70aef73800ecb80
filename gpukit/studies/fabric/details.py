"""The cases of a fabric test's trials, their own kinds of failure, and their `details`."""

from gpukit.parse.nccl_log import Transport
from gpukit.records import Details, Record
from gpukit.studies.fabric.nodes import Node
from gpukit.studies.node_check.details import Framework

SURVEY = "survey"
PAIR = "pair"
ALL_NODES = "all nodes"

WRONG_DATA = "wrong data"
UNREACHABLE = "no connection"


class SurveyDetails(Details):
    """Of the trial that reads one node. Its axis `host` names the node."""

    place: int
    """In the list of hosts."""
    node: Node | None = None
    """None if it did not answer."""
    framework: Framework | None = None


class Member(Record):
    """One node's part in an all-reduce."""

    host: str
    problem: str | None = None
    """What became of the connection to it, if that failed."""
    error: str | None = None
    """What its own job crashed with, after NCCL's first warnings."""
    warnings: tuple[str, ...] = ()
    """NCCL's first warnings, however its job ended."""
    transport: Transport = Transport()
    wrong: int = 0
    """How many values arrived wrong there."""


class GroupDetails(Details):
    """Of an all-reduce over a pair, or over all good nodes. The jobs are in the members' order."""

    round: int
    members: list[Member]
    began: bool = True
    """False if a member could not be reached, so that nothing was run."""
