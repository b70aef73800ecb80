"""Print docs/parameters.md, from the parameter models. `make docs` runs this."""

from collections.abc import Iterator

from pydantic import BaseModel

from gpukit.params.describe import Parameter, describe_model
from gpukit.params.model import Params
from gpukit.studies import NAMES, study_named
from gpukit.studies.compare.params import Stack as ComparedStack
from gpukit.studies.node_check.container_params import ListedContainer
from gpukit.studies.smoke.expectation_params import Expectation
from gpukit.studies.smoke.params import Case, Settings
from gpukit.sweep.params import Metric, Workload
from gpukit.sweep.service_params import Service
from gpukit.sweep.stacks import Stack

INTRODUCTION = """# Parameters

`make docs` writes this page from the models, which also check parameter files and make the
explorer's forms. [Running](running.md#parameter-files) says how values are spelt. In papermill and
JupyterLab there are also
[`gpukit_mode`, `run_folder` and `resume`](running.md#papermill-and-jupyterlab)."""
# Each is listed once: the keys that several models share, and what a value may hold by name.
SHARED = {Params: "every notebook", Workload: "a workload", Settings: "settings", Stack: "a stack"}
PARTS = {
    ListedContainer: "a container",
    Metric: "a metric",
    Service: "a service",
    ComparedStack: "a compared stack",
    Case: "a case",
    Expectation: "an expectation",
}
TITLES = SHARED | PARTS | {study_named(name).params: name for name in NAMES}


def link(model: type[BaseModel]) -> str:
    return f"[{TITLES[model]}](#{TITLES[model].replace(' ', '-')})"


def takes(entry: Parameter) -> str:
    if entry.model:
        return f"YAML, each {link(entry.model)}"
    kind = ", ".join(f"`{choice}`" for choice in entry.choices) or entry.kind
    return {"list": f"list: {kind}", "nested": "YAML"}.get(entry.shape, kind)


def rows(entries: list[Parameter], prefix: str = "") -> Iterator[str]:
    for entry in entries:
        if entry.shape == "section" and entry.model:
            name = prefix + entry.name
            yield f"| `{name}` | | | {entry.help} |"
            yield from rows([e for e in describe_model(entry.model) if e.help], f"{name}.")
        else:
            default = entry.to_text(entry.default)
            cells = [
                f"`{prefix}{entry.name}`",
                takes(entry),
                default and f"`{default}`",
                entry.help,
            ]
            yield f"| {' | '.join(cells)} |"


def section(model: type[BaseModel]) -> str:
    bases = [base for base in SHARED if issubclass(model, base) and base is not model]
    own = [
        e for e in describe_model(model) if not any(e.name in base.model_fields for base in bases)
    ]
    title = TITLES[model] if TITLES[model] in NAMES else TITLES[model].capitalize()
    also = f"Also the keys of {' and of '.join(map(link, bases))}.\n\n" if bases else ""
    table = ["| Key | Takes | Default | Meaning |", "|---|---|---|---|", *rows(own)]
    return f"## {title}\n\n{also}" + "\n".join(table)


if __name__ == "__main__":
    node_check, scan, compare, smoke, *rest = (study_named(name).params for name in NAMES)
    order = [Params, node_check, ListedContainer, scan, Workload, Metric, Service]
    order += [compare, Stack, ComparedStack, smoke, Settings, Case]
    print(INTRODUCTION, *map(section, [*order, Expectation, *rest]), sep="\n\n")
