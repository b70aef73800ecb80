"""The versions of the software around the commands of a run that has no stacks."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from gpukit.errors import Refused
from gpukit.launch import commands, placeholders
from gpukit.launch.runner import Runner
from gpukit.records import RunInfo
from gpukit.shipped import WORKLOADS
from gpukit.sweep.stacks import is_python, parse_versions, words_in

_TIMEOUT_S = 30
_NEEDS_PYTHON = re.compile(r"\b(pytest|torchrun|accelerate|deepspeed|vllm)\b|\.py\b")
_FACT = "software"


def remember_versions(
    runner: Runner,
    all_commands: Sequence[Sequence[str]],
    env: Mapping[str, str],
    python: str | None,
) -> None:
    """Record the framework and libraries that some commands use, for a history to compare.

    A failure to find them is no failure of the run: they are then unknown.
    """
    values = placeholders.standard(runner.root, python)

    def fill(text: str) -> str | None:
        """Fill in a text, unless it changes from trial to trial."""
        is_fixed = placeholders.names_in([text]) <= values.keys()
        return placeholders.fill(text, values) if is_fixed else None

    def look_up() -> dict[str, str]:
        filled = [[fill(word) or word for word in command] for command in all_commands]
        filled_env = {name: fill(text) for name, text in env.items()}
        variables = {name: value for name, value in filled_env.items() if value}
        interpreter = _interpreter(filled, str(values["python"]))
        script = ["sh", str(WORKLOADS / "versions.sh"), interpreter or "true", filled[0][0]]
        with suppress(Refused, OSError):
            job = commands.run(script, env=variables, cwd=runner.root, timeout=_TIMEOUT_S)
            return parse_versions(job.stdout.splitlines())
        return {}

    if all_commands:
        runner.remember(_FACT, look_up)


def recorded_versions(info: RunInfo) -> dict[str, str]:
    """Return what `remember_versions` found."""
    return dict(info.facts.get(_FACT, {}))


def _interpreter(all_commands: Sequence[Sequence[str]], own_python: str) -> str | None:
    """Find the Python that some commands use, if they use one."""
    text = " ".join(word for command in all_commands for word in command)
    if own_python in text:
        return own_python
    for word in words_in(all_commands):
        if is_python(Path(word).name):
            return word
    return "python3" if _NEEDS_PYTHON.search(text) else None
