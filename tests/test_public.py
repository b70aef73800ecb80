"""What is public: docs/library.md lists it, and nothing on that list may go or lose an argument."""

import inspect
import json
import pkgutil
import re

import pytest

from gpukit.shipped import NOTEBOOKS

PUBLIC = {
    "gpukit": "Finding Refused Run load(path) measure(params,set,out) run(params,set,out)",
    "gpukit.machine": "read()",
    "gpukit.launch": """FinishedJob Slot run(command,cpus,gpus,slot,timeout,env,cwd)
        run_together(commands,slots,timeout,env,cwd)
        slots(jobs,cpus_per_job,gpus_per_job,smt,bind_memory)""",
    "gpukit.parse": """FORMATS parse_file(format_name,path) table(format_name,source)
        values(pattern,source,unit)""",
    "gpukit.records": "Failure Finding JobResult Measurement Sample Summary Trial Usage",
    "gpukit.stats": """mean_interval(values,alpha) difference_interval(first,second,alpha)
        figure_interval(values,alpha) fit_slope(xs,ys)""",
    "gpukit.notebook.lab": "start(notebook,variables,judge) finish(run)",
    "gpukit.report.show": """PALETTE STATUS_COLOURS STATUS_SCALE chart(drawing,data) evidence(run)
        failures(trials) findings(run) grid(run) machine(run) note(text) plan(run)
        provenance(run,more_versions) steps(run,step_of) table(frame,folded) verdict(run,title)""",
    "gpukit.report.charts": """bounds by_curve curves describe_greys label_angle lost_repeats
        point_labels wrapped_axis x_axis""",
    "gpukit.report.scan_frames": """against axes_of bounds curve_of_trials drawn efficiency
        latencies means ranked repeats results_of rows_of services table telemetry title_of""",
    "gpukit.report.compare_frames": "failures pairings ratios results_of table versions",
    "gpukit.report.node_frames": """FADED_BELOW burn_in containers copies fingerprints
        framework_versions links ports references sensors speeds""",
    "gpukit.report.smoke_frames": "changes losses starts timeline versions",
    "gpukit.report.transfer_frames": "points stack_versions with_labels",
    "gpukit.report.fabric_frames": "nodes pair_map pairs slow_below",
    "gpukit.report.history_frames": "cases fleet groups nights nodes peer_groups runs slowest",
    "gpukit.report.redact": "redacted_copy(run,path,logs)",
    "gpukit.explore.page": "explorer(root)",
}


def names_of(module):
    return {entry.partition("(")[0] for entry in PUBLIC[module].split()}


@pytest.mark.parametrize("module", PUBLIC)
def test_each_name_is_there_with_its_arguments(module):
    for entry in PUBLIC[module].split():
        name, has_arguments, arguments = entry.removesuffix(")").partition("(")
        found = pkgutil.resolve_name(f"{module}:{name}")
        if has_arguments:
            wanted = arguments.split(",") if arguments else []
            assert list(inspect.signature(found).parameters)[: len(wanted)] == wanted
        if callable(found):
            assert found.__doc__, f"{module}.{name} has no docstring"


def test_the_page_lists_the_same():
    page = (NOTEBOOKS.parent / "docs/library.md").read_text().partition("## What is public")[2]
    rows = [re.findall(r"`([\w.]+)`", row) for row in page.splitlines() if row.startswith("| `")]
    assert {row[0]: set(row[1:]) for row in rows} == {name: names_of(name) for name in PUBLIC}


@pytest.mark.parametrize("file", sorted(NOTEBOOKS.glob("*.ipynb")), ids=lambda file: file.stem)
def test_the_shipped_notebooks_use_nothing_else(file):
    cells = json.loads(file.read_text())["cells"]
    code = "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")
    for module, imported in re.findall(r"^from (gpukit\S*) import ([\w, ]+\w)", code, re.MULTILINE):
        for name in imported.split(", "):
            if f"{module}.{name}" in PUBLIC:
                assert set(re.findall(rf"\b{name}\.(\w+)", code)) <= names_of(f"{module}.{name}")
            else:
                assert name in names_of(module)
