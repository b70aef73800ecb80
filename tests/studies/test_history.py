import errno
import fcntl
import json
import math
import random
import shutil
import statistics
import subprocess
import sys
from datetime import timedelta

import pytest

from gpukit.cluster import nightly
from gpukit.studies.history import rules
from tests.helpers import EXAMPLES, problems, said
from tests.standins.fleet import EXAMPLE, FIRST_NIGHT, change_machine, date_of, synthetic_check


@pytest.mark.parametrize("spread", [lambda g: g.uniform(0.95, 1.05), lambda g: g.gauss(1, 0.025)])
def test_a_healthy_spread_flags_none_of_8000_and_15_percent_is_flagged(spread):
    generator = random.Random(1)
    values = [math.log(spread(generator)) for _ in range(8000)]
    assert rules.low_outliers(values, 0.12) == []
    assert [index for index, _ in rules.low_outliers([*values, math.log(0.85)], 0.12)] == [8000]


def test_a_drop_of_ten_percent_is_flagged_by_its_second_night():
    generator = random.Random(1)

    def flagged():
        values = [generator.gauss(math.log(0.9) * (night >= 20), 0.02) for night in range(22)]
        return any(
            s.change < 0 and s.at >= 19 for n in (21, 22) for s in rules.steps(values[:n], 50)
        )

    share = statistics.fmean(flagged() for _ in range(2000))
    print(f"flagged: {share:.1%}")
    assert share >= 0.95


@pytest.mark.slow
@pytest.mark.parametrize("nights", [22, 60])
def test_quiet_nights_rarely_raise_an_alarm_over_fifty_metrics(nights):
    generator = random.Random(1)

    def alarm():
        for _ in range(50):
            quiet = [generator.gauss(0, 0.02) for _ in range(nights)]
            steps, drift = rules.steps_and_drift(quiet, 50)
            if drift or any(step.change < 0 and step.at >= nights - 2 for step in steps):
                return True
        return False

    share = statistics.fmean(alarm() for _ in range(1000))
    print(f"alarms: {share:.1%}")
    assert share <= 0.01


@pytest.mark.parametrize("level_nights", [0, 60])
def test_a_drift_is_flagged_before_it_reaches_ten_percent(level_nights):
    generator = random.Random(1)

    def loss_when_flagged():
        values = [generator.gauss(0, 0.02) for _ in range(level_nights)]
        for night in range(50):
            values.append(generator.gauss(math.log(1 - 0.002 * night), 0.02))
            if night >= 15 and rules.steps_and_drift(values, 50)[1]:
                return 0.002 * night
        return 0.1

    losses = [loss_when_flagged() for _ in range(200)]
    share = statistics.fmean(loss < 0.1 for loss in losses)
    print(f"flagged: {share:.1%}, at a median loss of {statistics.median(losses):.1%}")
    assert share >= 0.95


def noisy(levels, noise=0.005):
    generator = random.Random(1)
    return [generator.gauss(level, noise) for level in levels]


FALLING = [-0.003 * night for night in range(50)]


@pytest.mark.parametrize(
    ("levels", "steps", "goes_on"),
    [
        (FALLING, [], True),
        (FALLING + [-0.15] * 70, [], False),
        (FALLING + [0] * 10, [50], None),
        ([*FALLING, -0.4], [50], True),
        ([-level for level in FALLING[:30]], [], None),
        ([0] * 30 + [-0.2] * 30, [30], None),
        ([0] * 30 + [-0.04] * 30, [], None),
    ],
    ids=["falls", "levels off", "repaired", "then drops", "rises", "a step", "a small step"],
)
def test_drifts_are_told_from_steps(levels, steps, goes_on):
    found, drift = rules.steps_and_drift(noisy(levels), 50)
    assert ([step.at for step in found], drift and drift.goes_on) == (steps, goes_on)


@pytest.mark.parametrize("size", [4, 8, 64, 8000])
def test_a_healthy_spread_is_one_group_and_a_slow_half_makes_two(size):
    assert rules.split_at(noisy([0] * size, 0.03), 0.12) is None
    halves = noisy([-0.22, 0] * (size // 2), 0.02)
    assert rules.split_at(halves, 0.12) == min(halves[1::2])


def test_a_blip_is_no_step_once_the_next_run_is_normal():
    level = [0.001 * (n % 3) for n in range(10)]
    assert [step.at for step in rules.steps([*level, -0.3], 1)] == [10]
    assert rules.steps([*level, -0.3, 0, 0], 1) == []


@pytest.mark.slow
def test_a_fleet_and_its_nights_on_one_page(node, gpukit, open_report, tmp_path):
    def slow(gpu, metric):
        return 0.8 if (gpu, metric) == (1, "matmul_bf16") else 1

    for n in (1, 2, 3):
        synthetic_check(tmp_path / f"runs/n{n}", f"n{n}", gpus=2, driver="570" if n == 3 else "580")
    synthetic_check(tmp_path / "runs/n4", "n4", gpus=2, speed=slow, hot=1)
    for night in (n for n in range(14) if n != 5):
        late = night >= 12
        scale = {"speed": lambda _, metric, late=late: 0.85 if late and metric == "triad" else 1}
        synthetic_check(
            tmp_path / f"runs/m/{night}", "m", night=night, driver="590" if late else "580", **scale
        )
    result = gpukit("run", "history", "--set", "runs=runs", "--out", "out")
    assert (result.returncode, result.stderr) == (1, "")
    page = open_report(tmp_path / "out/report.html")
    text = page.inner_text("main")
    assert "n4 GPU 1: matmul_bf16 is" in text and "slowed down to cool off at 90 °C" in text
    assert "The driver is 570 on n3" in text and f"missed 1 night: {date_of(5)}" in text
    assert f"on {date_of(12)}. What changed then: driver 580 → 590" in text
    assert "driver 590 against 580. Likely cause: the driver." in text
    assert json.loads((tmp_path / "out/summary.json").read_text())["drain"] == "n4"
    assert page.locator(".chart").count() == 2


def test_unlike_runs_are_not_compared(history, tmp_path):
    for n in range(4):
        synthetic_check(tmp_path / f"runs/{n}", f"n{n}", speed=lambda *_, n=n: 1 if n else 0.5)
    file = tmp_path / "runs/0/run.json"
    assert history().verdict == "fail"
    file.write_text(file.read_text().replace("H100 80GB HBM3", "H100 PCIe"))
    assert history().verdict == "pass"


TOO_SLOW = {"speeds": {"matmul_bf16": 3}}


@pytest.mark.parametrize(
    ("gpus", "params", "drained"),
    [
        ([{"framework": {"problem": "no_torch", "error": "No module named torch"}}], {}, False),
        ([{}], {"container": {"image": "any", "runtime": "docker"}}, False),
        ([{}], {"expect": {"model": "V100"}}, False),
        ([{}], {"expect": {"pci_id": "10de:1db4"}}, False),
        ([{}], {"expect": {"gpus": 2}}, True),
        ([{}, {"listed": False}], {}, True),
        ([{"aborts": True}], {}, True),
        ([{"ecc": [0, 2]}], {"expect": {"model": "V100"}}, True),
        ([TOO_SLOW | {"pids": [7]}, TOO_SLOW], {}, True),
        ([{"pids": [7]}, {"peer": {"intact": False}}], {}, True),
    ],
)
@pytest.mark.slow
def test_only_a_fault_of_the_node_drains_it(node, measure, history, gpus, params, drained):
    node.nvidia(*gpus).tool("docker", "exit 127")
    assert measure(notebook="node_check", python=node.python, **params).verdict == "fail"
    run = history("outputs")
    assert (run.verdict, bool(run.summary.drain)) == ("fail", drained)


def test_a_check_without_load_does_not_clear_a_slow_node(node, measure, history):
    node.nvidia(TOO_SLOW)
    measure(notebook="node_check", python=node.python)
    assert measure(notebook="node_check", load=False).verdict == "pass"
    assert history("outputs").summary.drain


def test_only_a_check_that_tests_every_gpu_clears_a_slow_node(node, measure, history):
    def drained_after(gpu):
        node.nvidia(gpu)
        measure(notebook="node_check", python=node.python)
        return bool(history("outputs").summary.drain)

    busy = {"used": 76 << 30, "pids": [4242]}
    assert [drained_after(gpu) for gpu in (TOO_SLOW, busy, {}, busy)] == [True, True, False, False]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("broken", "later", "params"),
    [
        ({"wrong_sums": 3}, {}, {"collectives": {"enabled": False}}),
        ({"wrong_sums": 3}, {"hangs_in_nccl": True}, {"collectives": {"timeout": 2}}),
        (TOO_SLOW, {"used": 76 << 30, "pids": [4242]}, {"sustain": 2}),
    ],
)
def test_a_run_that_leaves_out_the_failed_test_clears_nothing(
    node, measure, history, broken, later, params
):
    node.nvidia({}, broken)
    measure(notebook="node_check", python=node.python)
    node.nvidia({}, later)
    measure(notebook="node_check", python=node.python, **params)
    assert history("outputs").summary.drain


def test_the_advice_names_a_report_only_if_there_is_one(measure, history):
    def advice():
        return next(each.advice for each in history("outputs").findings if each.check == "run")

    run = measure(notebook="scan", command="false")
    path = f"outputs/{run.path.name}"
    assert advice() == f"Read the report that `gpukit report {path}` writes."
    run.folder.report.touch()
    assert advice() == f"Read {path}/report.html."


@pytest.mark.parametrize(
    ("broken", "load"), [(TOO_SLOW, True), ({"ecc": [0, 2]}, False)], ids=["slow", "ecc"]
)
def test_a_container_clears_only_the_gpus_that_it_was_given(node, measure, history, broken, load):
    def drained_after(*gpus):
        node.nvidia(*gpus).write("/.dockerenv", "")
        measure(notebook="node_check", python=node.python, load=load, expect={"gpus": 1})
        return bool(history("outputs").summary.drain)

    not_given = {"listed": False}
    assert drained_after(not_given, broken)
    assert drained_after({}, not_given)
    assert not drained_after(not_given, {})


def test_a_check_without_load_clears_its_own_fault(node, measure, history):
    node.amd({})
    for errors in (2, 0):
        node.write("/sys/bus/pci/devices/0000:1a:00.0/ras/xgmi_wafl_err_count", f"ue: {errors}")
        measure(notebook="node_check", load=False)
        assert bool(history("outputs").summary.drain) == bool(errors)


@pytest.mark.parametrize(
    ("slow", "cause"),
    [({"speeds": {"host_to_device": 15}}, "IOMMU"), (TOO_SLOW | {"virtual": 2}, "vGPU")],
)
def test_an_outlier_that_the_node_check_excuses_drains_nothing(node, measure, history, slow, cause):
    node.nvidia(slow, {}, {}, {})
    node.write("/sys/bus/pci/devices/0000:1a:00.0/iommu_group/type", "DMA-FQ")
    measure(notebook="node_check", python=node.python)
    run = history("outputs")
    assert cause in said(run, "outlier") and run.summary.drain == ""


def test_a_job_that_was_given_no_gpu_drains_nothing(node, measure, history, monkeypatch):
    monkeypatch.setenv("SLURM_JOB_ID", "1")
    node.nvidia({"listed": False})
    assert ("driver", "fail") in problems(measure(notebook="node_check", python=node.python))
    assert history("outputs").summary.drain == ""


def test_a_node_with_fewer_gpus_than_slurm_counts_is_drained(node, measure, history, monkeypatch):
    monkeypatch.setenv("SLURM_GPUS_ON_NODE", "2")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
    node.nvidia({})
    host = measure(notebook="node_check", python=node.python).machine.host
    assert history("outputs").summary.drain == host.partition(".")[0]


def test_a_busy_gpu_is_spared_and_its_slow_neighbour_is_not(history, tmp_path):
    for n, slow in enumerate([(), (), (), (), [0], [0, 1]]):
        folder = tmp_path / f"runs/{n}"
        synthetic_check(folder, f"n{n}", 2, speed=lambda gpu, _, s=slow: 0.8 if gpu in s else 1)
        busy = {"use_percent": 100, "used_bytes": 600 << 20}
        change_machine(folder, lambda machine, busy=busy: machine["gpus"][0].update(busy))
    assert history().summary.drain == "n5"


def test_training_is_compared_on_as_many_gpus_and_drains_nothing(history, tmp_path):
    train = json.loads((EXAMPLE / "trials.jsonl").read_text().splitlines()[-1])
    for n in range(4):
        synthetic_check(tmp_path / f"runs/{n}", f"n{n}", gpus=2)
        rates = [m | {"value": m["value"] * (2 if n else 1)} for m in train["measurements"]]
        with (tmp_path / f"runs/{n}/trials.jsonl").open("a") as file:
            print(json.dumps(train | {"measurements": rates}), file=file)
    assert set(problems(history())) == {("outlier", "fail")}  # and no drain
    change_machine(tmp_path / "runs/0", lambda machine: machine["devices"].pop())
    assert problems(history()) == []


def test_many_gains_do_not_hide_a_lasting_drop(history, tmp_path):
    for night in range(12):

        def speed(gpu, metric, late=night >= 8):
            return (0.7 if (gpu, metric) == (15, "device_to_host") else 1.5) if late else 1

        synthetic_check(tmp_path / f"runs/{night}", "n", gpus=16, night=night, speed=speed)
    assert ("step", "warn") in problems(history())


def test_a_node_whose_nightly_runs_have_stopped_does_not_pass(history, tmp_path):
    for host, nights in (("stopped", 5), ("late", 7), ("steady", 8)):
        for night in range(nights):
            synthetic_check(tmp_path / f"runs/{host}{night}", host, night=night)
    nights = f"{date_of(5)}, {date_of(6)}"
    assert said(history(), "missed").endswith(f"stopped missed 2 nights: {nights}.")


def test_damaged_and_unfinished_folders_are_reported_and_passed_over(history, tmp_path):
    for name in ("good", "torn", "unfinished"):
        synthetic_check(tmp_path / "runs" / name, name)
    (tmp_path / "runs/torn/run.json").write_text("{")
    file = tmp_path / "runs/unfinished/run.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"finished": None}))
    assert problems(history()) == [("folder", "warn")] * 2
    shutil.rmtree(tmp_path / "runs/good")
    assert history().verdict == "fail"


def test_it_reads_runs_of_every_notebook(history):
    run = history(str(EXAMPLES))
    assert {"triad", "throughput", "bandwidth"} <= set(run.results.metric)
    assert not any(trial.failure for trial in run.trials)


def test_flaky_cases_are_named(measure, history, tmp_path):
    cases = {"steady": {"command": "true"}, "wobbly": {"command": ["test", "-e", "{root}/works"]}}
    for night, works in enumerate([True, False, True]):
        (tmp_path / "works").touch() if works else (tmp_path / "works").unlink()
        run = measure(notebook="smoke", cases=cases)
        run.folder.write_info(
            run.info.model_copy(update={"started": FIRST_NIGHT + timedelta(days=night)})
        )
    assert (
        said(history("outputs"), "flaky")
        == "warn: wobbly of smoke is flaky: it failed 1 of 3 times."
    )


@pytest.mark.slow
def test_nightly_finds_a_regression_from_its_crontab_line(
    node, measure, gpukit, open_report, tmp_path
):
    params = {
        "notebook": "scan",
        "name": "50% <b>",
        "command": ["cat", "rate"],
        "repeats": 1,
        "warmup": 0,
    }
    params["metrics"] = {"rate": {"regex": r"(\d+)"}}
    (tmp_path / "50%.yml").write_text(json.dumps(params))
    (tmp_path / "night/runs").mkdir(parents=True)
    for night, rate in enumerate([1000, 1003, 998, 1001, 999, 1002, 800]):
        (tmp_path / "rate").write_text(str(rate))
        if rate > 800:
            measure(**params).path.rename(tmp_path / f"night/runs/{night}")
    flags = ["--out", "night", "--keep-logs", "0s", "--on-failure", "tee told"]
    line = gpukit("nightly", "50%.yml", *flags, "--crontab", "0 2 * * *").stdout
    assert line.startswith("0 2 * * * ") and line.count("%") == line.count(r"\%") > 0
    bare = {"GPUKIT_SYSROOT": str(node.root), "CUDA_VISIBLE_DEVICES": ""}
    assert (
        subprocess.run(
            ["/bin/sh", "-c", line[10:].replace(r"\%", "%")], env=bare, cwd="/"
        ).returncode
        == 1
    )
    assert "rate moved -20.0%" in (tmp_path / "told").read_text()
    assert "50% <b>" in open_report(tmp_path / "night/index.html").inner_text(".banner.fail")
    assert (
        not list(tmp_path.glob("night/runs/*/logs"))
        and len(list(tmp_path.glob("night/runs/*/trials.jsonl"))) == 7
    )


def test_nightly_runs_never_overlap(gpukit, tmp_path):
    hold = "import fcntl; f = open('lock', 'w'); fcntl.flock(f, 2); print(flush=True); input()"
    with subprocess.Popen(
        [sys.executable, "-c", hold], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as other:
        other.stdout.readline()
        result = gpukit("nightly", "scan", "--out", ".")
        other.communicate(b"\n")
    assert result.returncode == 2 and "still going" in result.stderr


@pytest.mark.slow
def test_nightly_runs_on_a_file_system_without_locks(node, monkeypatch, tmp_path):
    def no_locks(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(fcntl, "flock", no_locks)
    (tmp_path / "p.yml").write_text("{notebook: scan, command: 'true', repeats: 1}")
    assert nightly.run_night(["p.yml"], tmp_path / "night", None, None)
