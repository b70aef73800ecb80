"""The list of containers, in a stand-in for Podman that runs each command on the host."""

import json
import shutil
from pathlib import Path

import pytest

import gpukit
from gpukit.errors import Refused
from gpukit.launch.containers import Container
from gpukit.launch.launcher import Job
from gpukit.machine.inventory import read_machine
from gpukit.report import node_frames
from gpukit.studies.history import series, timelines
from gpukit.studies.history.digest import digest
from gpukit.studies.node_check import STUDY
from gpukit.studies.node_check.container_params import by_name
from gpukit.studies.parameters import read_params
from tests.helpers import faults, problems, said
from tests.standins.gallery import V100_PCIE

RUNTIME = 'while [ "$1" != image ]; do shift || exit; done; shift; exec "$@"'
RATE = {"regex": "rate {number}", "unit": "img/s"}


@pytest.fixture
def check(node, measure):
    node.tool("podman", RUNTIME)

    def run(*containers, **params):
        listed = [{"name": "job", "image": "image"} | each for each in containers]
        params = {"container": {"runtime": "podman"}, "training": {"enabled": False}} | params
        return measure(notebook="node_check", python=node.python, containers=listed, **params)

    return run


def shipped(file, index):
    """Return a shipped container, made to print the file `log`."""
    keys = read_params(file).containers[index].model_dump(exclude_defaults=True)
    return keys | {"image": "image", "command": "cat log"}


def plan(source="node_check", **changes):
    return STUDY.plan(read_params(source, changes), read_machine(), Path.cwd())


def test_each_figure_is_judged_by_its_bounds_and_no_miss_drains_the_node(node, check):
    node.nvidia({}, {})
    metrics = {"rate": RATE | {"min": 100}, "p99": {"regex": "p99 {number}", "max": 5}}
    run = check(
        {"command": "echo rate 169 p99 5", "metrics": metrics, "scaling": "85%"},
        {"name": "parsed", "command": "echo global_step: 1 images_per_sec: 9"}
        | {"parser": "ngc-resnet", "max": 8},
        {"name": "silent", "command": "echo", "metrics": metrics},
        {"name": "dies", "command": "sh -c 'echo rate 200 p99 1; exit 3'", "metrics": metrics},
    )
    assert said(run, "container.job.rate") == (
        "fail: job: rate was 169 img/s with 2 GPUs, under the minimum of 170 img/s."
    )
    assert said(run, "container.job.p99") == "pass: job: p99 was 5.00 with 2 GPUs (at most 5)."
    assert "over the maximum of 8 images/s" in said(run, "container.parsed.throughput")
    assert said(run, "container.silent").startswith("fail: silent: its command failed: no value")
    assert said(run, "container.dies").startswith("fail: dies: its command failed: exit status 3")
    assert not any(finding.drains for finding in run.findings)
    assert {f.status for f in run.findings if f.check.startswith("speed")} == {"pass"}
    assert node_frames.containers(run).status.tolist() == ["fail", "pass", "fail"]


def test_only_a_rate_scales_with_the_gpus(node, check):
    node.nvidia({}, {})
    metrics = {
        "accuracy": {"regex": "accuracy {number}", "min": 0.9},
        "fed": {"regex": "fed {number}", "min": 100},  # a rate by the unit that is printed
    }
    run = check(
        {"command": "echo fed 169 img/s accuracy 0.95", "metrics": metrics, "scaling": "85%"}
    )
    assert problems(run) == [("container.job.fed", "fail")]
    assert "(at least 0.9)" in said(run, "container.job.accuracy")


@pytest.mark.parametrize("metrics", [{}, {"rate": RATE}])
def test_a_traceback_warns_though_the_status_is_0(node, check, metrics):
    node.nvidia({})
    script = "echo rate 500; echo 'Traceback (most recent call last):' >&2"
    run = check({"command": ["sh", "-c", script], "metrics": metrics})
    assert problems(run) == [("container.job", "warn")]
    assert "printed a traceback" in said(run, "container.job")


def test_another_process_excuses_only_slowness_and_lack_of_memory(node, check):
    node.nvidia({"pids": [8]})
    lower = {"regex": "value {number}", "better": "lower", "max": 1}
    cases = {
        "nan": ("echo ran out of memory, retrying; echo value nan", lower, "fail"),
        "mismatches": ("echo value 4096", lower, "fail"),
        "accuracy": ("echo value 0.1", {"regex": "value {number}", "min": 0.9}, "fail"),
        "too-fast": ("echo rate 9", RATE | {"max": 1}, "fail"),
        "typo": ("nosuchprogram", lower, "fail"),
        "latency": ("echo value 5 ms", lower, "warn"),
        "torch": ("echo CUDA out of memory. >&2; exit 1", lower, "warn"),
        "tensorflow": ("echo errors_impl.ResourceExhaustedError: OOM >&2; exit 1", lower, "warn"),
    }
    listed = [
        {"name": name, "command": ["sh", "-c", script], "metrics": {"figure": metric}}
        for name, (script, metric, _) in cases.items()
    ]
    run = check(*listed, {"name": "slow", "command": "sleep 60", "timeout": 2})
    found = {c.split(".")[1]: status for c, status in problems(run) if c.startswith("container")}
    assert found == {name: status for name, (*_, status) in cases.items()} | {"slow": "warn"}


def test_scaling_that_finds_no_rate_warns(node, check):
    node.nvidia({}, {})
    metrics = {"words": {"regex": "wps = {number}", "unit": "wps", "min": 9000}}
    run = check({"command": "echo wps = 9400", "metrics": metrics, "scaling": "85%"})
    assert problems(run) == [("container.job.scaling", "warn")]


@pytest.mark.parametrize(
    ("entry_point", "keys", "status"),
    [
        ('exec "$@"', {"command": "sh -c true"}, "pass"),
        ('exec sh -c "$@"', {"command": "sh -c false"}, "fail"),
        ('exec sh -c "$@"', {"command": ["sh -c true"]}, "pass"),
        ('"$@"; true', {"command": "false"}, "fail"),
        ("echo ready", {"command": "false", "gpus": False}, "fail"),
        ("echo rate 5", {"command": "bench --large", "metrics": {"rate": RATE}}, "warn"),
        ('[ "$1" = --epochs ]', {"command": "--epochs 1"}, "pass"),
    ],
)
def test_an_entry_point_must_pass_the_command_on(node, check, entry_point, keys, status):
    bypassed = f'case "$*" in *--entrypoint=*) {RUNTIME};; esac'
    node.nvidia({}).tool("podman", bypassed + "\n" + RUNTIME.replace('exec "$@"', entry_point))
    run = check(keys)
    assert said(run, "container.job").startswith(status) and run.verdict == status


@pytest.mark.parametrize(
    ("error", "bound", "status"),
    [
        ("exec /usr/bin/nvidia-smi: no such file or directory", {"min": 2}, "skip"),
        ("exec /usr/bin/nvidia-smi: no such file or directory", {"max": 9}, "warn"),
        ("nvidia-smi: error while loading shared libraries: libdl.so.2", {}, "warn"),
        ('exec: "nvidia-smi": executable file not found in $PATH', {"min": 2}, "fail"),
    ],
)
def test_a_tool_that_cannot_run_is_told_from_gpus_not_passed_in(node, check, error, bound, status):
    node.nvidia({}).tool("nvidia-smi", f"echo '{error}' >&2; exit 127")
    run = check({"command": "echo rate 3", "metrics": {"rate": RATE | bound}})
    assert said(run, "container.job.gpus").startswith(status)


@pytest.mark.parametrize("file", ["node_check_v100", "node_check_1080ti"])
@pytest.mark.parametrize(
    ("rates", "failed"),
    [
        ([900] * 8 + [50], None),
        ([900] * 2, "steps"),
        ([900] * 6 + [5] * 3, "slowest"),
        ([900] * 2 + [5] + [900] * 6, "slowest"),
    ],
)
def test_the_shipped_resnet_must_finish_and_keep_its_rate(node, check, file, rates, failed):
    node.nvidia({})
    rows = [(1, 27), (10, 34), *zip(range(20, 101, 10), rates, strict=False)]
    table = [f"{step:6} {step:5.1f} {rate:7.1f}  0.030  0.982 0.00020" for step, rate in rows]
    Path("log").write_text("\n".join(["  Step Epoch Img/sec   Loss  LR", *table, ""]))
    run = check(*(shipped(file, index) for index in (2, 3)))
    names = ["resnet50-fp16", "resnet50-fp32"] if failed else []
    assert problems(run) == [(f"container.{name}.{failed}", "fail") for name in names]


@pytest.mark.parametrize("file", ["node_check_v100", "node_check_1080ti"])
def test_the_shipped_lstm_fails_on_a_loss_that_was_nan_on_the_way(node, check, file):
    node.nvidia({})
    Path("log").write_text("".join(f"wps = 9400, train loss = {x}\n" for x in (3, "nan", 0.0)))
    assert "loss is not a finite number" in said(check(shipped(file, 4)), "container.big-lstm")


def test_a_slow_gpu_is_named_before_the_container_that_it_slows(node, check):
    node.nvidia({"speeds": {"matmul_bf16": 3}})
    run = check({"command": "echo rate 1", "metrics": {"rate": RATE | {"min": 2}}})
    assert ("container.job.rate", "fail") in problems(run)
    assert run.summary.headline.startswith("First broken layer: speed.")


@pytest.mark.parametrize(
    ("error", "status"),
    [
        ('unable to start container process: exec: "true": executable file not found', "pass"),
        ("crun: executable file `true` not found in $PATH: No such file or directory", "pass"),
        ("FATAL:   failed to open /bin/sh for inspection: failed to open elf binary", "pass"),
        ('exec: "nvidia-container-runtime": executable file not found in $PATH', "fail"),
    ],
)
def test_an_image_without_true_is_told_from_a_broken_runtime(node, check, error, status):
    node.tool("podman", f"case $* in *true) echo '{error}' >&2; exit 127;; esac")
    run = check(container={"image": "image", "runtime": "podman"})
    assert said(run, "container").startswith(status)


def test_the_single_container_has_bounds_too(node, check):
    node.nvidia({})
    single = {"image": "image", "runtime": "podman", "parser": "ngc-resnet", "min": 10}
    run = check(container=single | {"command": "echo global_step: 1 images_per_sec: 9"})
    assert problems(run) == [("container.throughput", "fail")]
    assert "ngc_resnet" in set(run.results.metric)


def test_a_busy_gpu_is_left_out_and_another_process_excuses_a_low_rate(node, check):
    node.nvidia({"pids": [7], "used": 70 << 30}, {"pids": [8]})
    command = ["sh", "-c", "echo rate {gpus} $CUDA_VISIBLE_DEVICES"]
    run = check({"command": command, "metrics": {"rate": RATE | {"min": 2}}})
    printed = run.folder.log("container_job_command", 0, "out").read_text()
    assert printed == f"rate 1 {node.gpus[1]['uuid']}\n"
    assert (run.verdict, faults(run)["container.job.rate"]) == ("warn", "tenant")


@pytest.mark.parametrize(
    ("gpus", "reason"), [([], "needs a GPU"), ([{"used": 70 << 30}], "other processes hold")]
)
def test_a_container_that_needs_gpus_is_not_run_without_one(node, check, gpus, reason):
    if gpus:
        node.nvidia(*gpus)
    run = check({"command": "true"}, {"name": "plain", "command": "true", "gpus": False})
    assert said(run, "container.job").startswith("warn") and reason in said(run, "container.job")
    assert said(run, "container.plain") == "pass: plain: its command ended with status 0."


def test_a_command_does_not_run_where_a_gpu_is_missing_inside(node, check):
    node.nvidia({}, {}).tool("nvidia-smi", f"echo 'GPU 0: H100 (UUID: {node.gpus[0]['uuid']})'")
    run = check({"command": "true"})
    assert "it lacks GPU 1" in said(run, "container.job.gpus")
    assert "container_job_command" not in [trial.id for trial in run.trials]


@pytest.fixture
def no_runtime(node, monkeypatch):
    monkeypatch.setenv("PATH", str(node.bin))


def test_without_a_runtime_the_rest_is_checked_and_the_headline_says_what_was_not(node, no_runtime):
    run = gpukit.measure("node_check_v100", set={"python": node.nvidia(V100_PCIE).python})
    assert problems(run) == [("container", "warn")]
    assert run.summary.headline.endswith(
        "Not checked: hello-world, cuda, resnet50-fp16, resnet50-fp32, big-lstm."
    )
    assert said(run, "training.resnet50_fp16").startswith("pass")


def test_a_runtime_that_was_named_must_be_there(node, measure, no_runtime):
    listed = [{"image": "image", "runtime": "podman", "gpus": False}]
    run = measure(notebook="node_check", python=node.nvidia({}).python, containers=listed)
    assert said(run, "container.image").startswith("fail: image: podman cannot start image")


def test_the_headline_names_a_container_that_lacks_its_data(node, check):
    node.nvidia({})
    run = check({"command": "ls {data}"})
    assert "--set containers.0.data=FOLDER" in said(run, "container.job")
    assert run.verdict == "pass" and "for want of a data set: job." in run.summary.headline


def test_a_run_resumes_at_the_container_that_it_had_reached(node, check):
    node.nvidia({})
    first = {"name": "first", "command": "sh -c 'echo >>first'", "gpus": False}
    run = check(first, first | {"name": "second", "command": "sh -c 'echo >>second'"})
    shutil.copytree(run.path, "cut")
    journal, info = Path("cut", run.folder.trials.name), Path("cut/run.json")
    journal.write_text(journal.read_text().splitlines(keepends=True)[0])
    info.write_text(json.dumps(json.loads(info.read_text()) | {"finished": None}))
    assert gpukit.load("cut").measure().findings == run.findings
    assert [Path(name).read_text() for name in ("first", "second")] == ["\n", "\n\n"]


def test_a_containers_secrets_reach_it_and_no_file(node, check):
    node.nvidia({})
    token = "8f3a9c2e41b7d6058f3a9c2e"
    command = ["sh", "-c", 'echo "$0" rate ${#0}', f"--token={token}"]
    run = check(
        {"command": command, "options": [f"--env=API_KEY={token}x"], "metrics": {"rate": RATE}}
    )
    assert f"rate was {len(command[-1])}.0 " in said(run, "container.job.rate")
    assert not [f for f in run.path.rglob("*") if f.is_file() and token in f.read_text()]


def test_a_history_follows_a_figure_until_its_command_changes(node, check):
    node.nvidia({})
    job = {"command": "echo rate 5", "metrics": {"rate": RATE}}
    other = job | {"name": "other", "command": "echo rate 6"}
    runs = [
        check(),
        check(job, other),
        check(other | {"command": "echo rate 7"}, job | {"metrics": {"rate": RATE | {"min": 1}}}),
    ]
    (line,) = timelines.timelines([digest(run, str(run.path)) for run in runs])
    lengths = {t.values[0].figure.metric: len(t.values) for t in series.trends([line])}
    assert (lengths["triad"], lengths["job.rate"], lengths["other.rate"]) == (3, 2, 1)
    assert series.redefined(line) == ["other.rate"]


@pytest.mark.parametrize(("gpus", "gain"), [(1, 1), (2, 1.8), (4, 3.3), (8, 5.1)])
@pytest.mark.parametrize(
    ("file", "published"), [("node_check_v100", (865, 405)), ("node_check_1080ti", (209, 209))]
)
def test_the_shipped_bounds_are_well_under_the_published_rates(file, published, gpus, gain):
    for container, rate in zip(read_params(file).containers[2:4], published, strict=True):
        assert 0.5 < container.bounds("throughput", "", gpus).min / (rate * gain) < 0.7


def test_containers_are_named_after_their_images():
    images = ["docker.io/library/hello-world", "host:5000/a/tf:1", "tf:2", "./old one.sif"]
    listed = [*({"image": image} for image in images), {"image": "other", "name": "tf-2"}]
    names = by_name(read_params("node_check", {"containers": listed}).containers)
    assert list(names) == ["hello-world", "tf", "tf-3", "old-one.sif", "tf-2"]


def test_the_plan_says_what_each_container_would_run(node):
    node.nvidia({}, {})
    steps = plan("node_check_v100", **{"container.runtime": "apptainer"})[1:6]
    assert steps[0].endswith(
        "docker://docker.io/library/hello-world with apptainer: run its entry point"
    )
    assert "count the GPUs, and run mpiexec" in steps[2] and "-np 2 " in steps[2]
    assert steps[4] == "Container big-lstm: not run, since it has no `data`"
    assert Container("apptainer", "a.sif").wrap(Job([])).command == ["apptainer", "run", "a.sif"]


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"image": ""}, "containers.1.image"),
        ({"name": "first"}, "two are named first"),
        ({"name": "a b"}, "as a-b"),
        ({"min": 1}, "are for a `parser`"),
        ({"parser": "ngc-resnet", "min": 2, "max": 1}, "no value would do"),
        ({"parser": "ngc-resnet", "metrics": {"throughput": RATE}}, "is called throughput"),
        ({"metrics": {"loss": RATE | {"agree": "1%"}}}, "`agree` is for comparisons"),
        ({"gpus": False, "command": "train {gpus}"}, "`gpus: true`"),
        ({"command": "train {gpu}"}, "unknown placeholder {gpu}"),
        ({"command": "prepare && train"}, "no shell reads the command's &&"),
        ({"command": "echo 'a;b'; train"}, "no shell reads the command's ;"),
        ({"command": "train fp16\ntrain fp32\n"}, "the command's line break"),
        ({"command": ["train", ">", "log"]}, "no shell reads the command's >"),
        ({"options": "--env=N={gpus}"}, "only in the `command`"),
        ({"data": "absent"}, "absent does not exist"),
    ],
)
def test_a_container_that_cannot_work_is_refused(node, keys, reason):
    with pytest.raises(Refused) as refusal:
        plan(containers=[{"name": "first", "image": "a"}, {"image": "b"} | keys])
    assert reason in str(refusal.value)


def test_health_starts_no_container(node, gpukit):
    result = gpukit("health", "--set", "containers=[{image: a}]")
    assert result.returncode == 2 and "use `gpukit run`" in result.stderr
