"""The node check's verdicts, and whose fault it says that each problem is, on records alone."""

import pytest

from gpukit.launch.launcher import SUPERVISOR_DIED
from gpukit.records import Failure, JobResult
from gpukit.studies.history.details import Digest
from gpukit.studies.history.digest import digest
from gpukit.studies.history.drain import retests
from gpukit.studies.node_check import health
from gpukit.studies.node_check.evidence import GpuFinding
from tests.helpers import faults, problems, said
from tests.standins.records import node_check

BUSY = {"tenants": [{"pid": 4242}]}
HIDDEN_LOAD = {"use_percent": 100, "used_bytes": 600 << 20}
SLOW = {"speeds": {"matmul_bf16": 3}, "second_speeds": {"matmul_bf16": 4}}
BAD_MEMORY = {"details": {"memory": {"errors": 2, "first_offset_bytes": 64}}}


def digest_of(run):
    class Judged(type(run)):
        stored_summary = run.summary  # the folder's is that of the real, healthy run

    return digest(Judged(run.folder, run.info, run.trials), "run")


def drains(run):
    return bool(Digest.of(digest_of(run)).faults)


def test_eight_healthy_gpus_pass():
    run = node_check(*[{}] * 8, expect={"gpus": 8, "model": "h100"})
    assert (run.verdict, faults(run), drains(run)) == ("pass", {}, False)


def test_the_load_of_a_job_that_has_just_ended_is_no_tenant():
    assert node_check({"use_percent": 50, "used_bytes": 0}).verdict == "pass"


def test_an_unknown_number_of_remaps_is_not_none():
    assert said(node_check({"remapped": None}), "driver.remap").endswith("is pending.")


@pytest.mark.parametrize(
    ("gpu", "check", "status", "fault", "words"),
    [
        ({"error": "GPU is lost"}, "driver", "fail", "hardware", "cannot reach GPU 1"),
        ({"ecc_uncorrected": 2}, "driver.ecc", "fail", "hardware", "GPU 1: 2 uncorrectable"),
        ({"ecc_corrected": 5000}, "driver.ecc", "warn", "hardware", "5,000 corrected"),
        ({"remap_pending": True}, "driver.remap", "fail", "hardware", "waiting to be remapped"),
        ({"remap_failed": True}, "driver.remap", "fail", "hardware", "could not be remapped"),
        ({"recovery": "a reboot"}, "driver.reset", "fail", "hardware", "needs a reboot"),
        ({"power_limit_w": 500}, "driver.power_limit", "warn", "input", "500 W"),
        (BUSY, "driver.tenants", "warn", "tenant", "pid 4242"),
        (HIDDEN_LOAD, "driver.tenants", "warn", "tenant", "100% busy"),
        ({"usage": {"peak_processes": 2}}, "driver.tenants", "warn", "tenant", "began to use it"),
        ({"usage": {"link_width": 8}}, "speed.link", "warn", "hardware", "PCIe 5 x8 under load"),
        ({"usage": {"throttles": {"thermal": 1}}}, "speed.throttling", "warn", "hardware", "cool"),
        ({"crash": "SIGABRT"}, "correctness.load", "fail", "hardware", "SIGABRT"),
        ({"crash": "CUDA out of memory"}, "correctness.load", "fail", None, "out of memory"),
        (BAD_MEMORY, "correctness.memory", "fail", "hardware", "2 words read back wrong"),
        (
            {"details": {"copies": {"intact": False}}},
            "correctness.copies",
            "fail",
            "hardware",
            "changed",
        ),
        (
            {"details": {"sustained_bf16": {"mismatches": 3}}},
            "correctness.repeatability",
            "fail",
            "hardware",
            "3 of",
        ),
        (
            {"details": {"framework": {"problem": "no_kernels"}}},
            "framework",
            "fail",
            "software",
            "no kernels",
        ),
        (SLOW, "speed.matmul_bf16", "fail", "hardware", "measured again 4.00"),
    ],
)
def test_one_fault_gives_one_problem(gpu, check, status, fault, words):
    run = node_check({}, gpu, {})
    assert (run.verdict, faults(run)) == (status, {check: fault})
    assert words in run.summary.headline
    assert drains(run) == ((status, fault) == ("fail", "hardware"))


@pytest.mark.parametrize(
    ("gpus", "params", "check", "fault"),
    [
        ([{}], {"expect": {"gpus": 2}}, "pci", "hardware"),
        ([{}, {}], {"expect": {"gpus": 1}}, "pci", "input"),
        ([{}], {"expect": {"pci_id": "10de:1db4"}}, "pci", "input"),
        ([{}], {"expect": {"model": "H10"}}, "driver.model", "input"),
        ([BAD_MEMORY | BUSY], {}, "correctness.memory", "hardware"),
        ([BAD_MEMORY], {"inject": "memory"}, "correctness.memory", "input"),
    ],
)
def test_only_the_hardware_or_the_driver_drains_a_node(gpus, params, check, fault):
    run = node_check(*gpus, **params)
    assert (run.verdict, faults(run)[check], drains(run)) == ("fail", fault, fault == "hardware")


@pytest.mark.parametrize(
    ("gpu", "check"), [(SLOW, "speed.matmul_bf16"), ({"crash": "SIGABRT"}, "correctness.load")]
)
def test_a_busy_gpu_is_untested_not_broken(gpu, check):
    run = node_check(gpu | BUSY)
    assert (run.verdict, faults(run)[check], drains(run)) == ("warn", "tenant", False)
    assert "another process" in said(run, check) and "broken layer" not in run.summary.headline


def test_a_busy_gpu_does_not_excuse_its_slow_neighbour():
    assert drains(node_check(SLOW | BUSY, SLOW))


@pytest.mark.parametrize(
    ("metric", "gpu", "cause"),
    [
        ("triad", {"usage": {"throttles": {"thermal": 1}, "peak_temperature_c": 91}}, "at 91 °C"),
        ("triad", {"usage": {"throttles": {"power_brake": 1}}}, "hardware slowdown"),
        ("triad", {"power_limit_w": 200}, "power limit is 200 W"),
        ("matmul_bf16", {"usage": {"mean_clock_mhz": 600}}, "clock was 600 of 1,980 MHz"),
        ("triad", {}, "look normal"),
        ("host_to_device", {"usage": {"link_generation": 3, "link_width": 4}}, "PCIe 3 x4"),
    ],
)
def test_a_low_figure_is_given_its_cause(metric, gpu, cause):
    finding = said(node_check(gpu | {"speeds": {metric: 3}}), f"speed.{metric}")
    assert finding.startswith("fail: GPU 0") and cause in finding.partition("Likely cause")[2]


def test_a_figure_that_recovers_passes_and_shows_both():
    run = node_check({"speeds": {"host_to_device": 30}, "second_speeds": {"host_to_device": 54}})
    assert run.verdict == "pass"
    assert "30.0 GB/s, and measured again 54.0 GB/s" in said(run, "speed.host_to_device")


def test_a_gpu_that_is_slow_only_beside_the_others_warns():
    fades = {"speeds": {"sustained_bf16": 300}, "second_speeds": {"sustained_bf16": 730}}
    assert problems(node_check({}, fades)) == [("speed.sustained_bf16", "warn")]


def test_an_unlisted_gpu_is_compared_with_the_others():
    unlisted = {"pci_id": "10de:ffff", "name": "New"}
    run = node_check(unlisted, unlisted, unlisted | {"speeds": {"triad": 1000}})
    assert problems(run) == [("speed.reference", "warn"), ("speed.triad", "fail")]
    assert "GPU 2" in run.summary.headline and "33% of the other GPUs'" in run.summary.headline


@pytest.mark.parametrize(
    ("copy", "status", "fault", "words"),
    [
        ({"value": 5, "direct": False}, "warn", "software", "Slow: GPU 1 to GPU 0"),
        ({"intact": False}, "fail", "hardware", "from GPU 1 to GPU 0"),
    ],
)
def test_copies_between_gpus(copy, status, fault, words):
    run = node_check({}, {}, peers={(0, 1): {}, (1, 0): copy})
    assert (run.verdict, faults(run)) == (status, {"speed.gpu_to_gpu": fault})
    assert words in run.summary.headline


ENDS = {
    "SIGKILL": {"signal": 9},
    "SIGTERM": {"signal": 15},
    "SIGABRT": {"signal": 6},
    "SIGSEGV": {"signal": 11},
    "exit status 143": {"code": 143},
    SUPERVISOR_DIED: {"error": SUPERVISOR_DIED},
    "timed out after 300 s": {"timed_out": True},
}


def crashed(run, trial_id, message, without=()):
    """Make one of a run's trials crash, before it has reported the facts in `without`."""
    (index,) = [n for n, trial in enumerate(run.trials) if trial.id == trial_id]
    trial = run.trials[index]
    details = {name: fact for name, fact in trial.details.items() if name not in without}
    failure = Failure(signature=message, message=message)
    job = JobResult(command=(), stdout="", stderr="", **ENDS.get(message, {"code": 1}))
    changes = {"status": "crashed", "failure": failure, "details": details, "jobs": (job,)}
    run.trials[index] = trial.model_copy(update=changes)
    return run


@pytest.mark.parametrize(
    ("trial", "check"), [("peers", "speed.gpu_to_gpu"), ("check-GPU 1", "correctness.load")]
)
@pytest.mark.parametrize(
    ("message", "fault"),
    [
        ("exit status 1: torch.OutOfMemoryError: CUDA out of memory", None),
        ("exit status 1: RuntimeError: CUDA error: CUBLAS_STATUS_ALLOC_FAILED", None),
        ("exit status 1: hipErrorOutOfMemory", None),
        ("exit status 1: RuntimeError: DefaultCPUAllocator: can't allocate memory", None),
        ("exit status 1: MemoryError", None),
        ("SIGKILL", None),
        ("SIGTERM", None),
        ("exit status 143", None),
        (SUPERVISOR_DIED, None),
        ("SIGABRT", "hardware"),
        ("timed out after 300 s", "hardware"),
        ("exit status 1: RuntimeError: CUDA error: an illegal memory access", "hardware"),
        ("exit status 1: RuntimeError: CUDA error: uncorrectable ECC error", "hardware"),
    ],
)
def test_a_test_that_was_killed_or_lacked_memory_drains_nothing(trial, check, message, fault):
    run = crashed(node_check({}, {}, peers={(0, 1): {}}), trial, message)
    assert (run.verdict, faults(run)) == ("fail", {check: fault})
    assert drains(run) == (fault == "hardware")


def test_a_check_that_dies_before_its_first_stage_does_not_pass():
    run = crashed(node_check({}), "check-GPU 0", "SIGSEGV", without=["plan"])
    assert (run.verdict, faults(run), drains(run)) == ("fail", {"correctness.load": None}, False)
    assert "stopped before its first stage: SIGSEGV" in run.summary.headline


def test_only_copies_that_reach_their_end_clear_corrupted_ones():
    earlier = digest_of(node_check({}, {}, peers={(0, 1): {"intact": False}}))
    finished, stopped = (node_check({}, {}, peers={(0, 1): {}}) for _ in range(2))
    assert retests(digest_of(finished), earlier)
    assert not retests(digest_of(crashed(stopped, "peers", "CUDA out of memory")), earlier)
    assert not retests(digest_of(node_check({}, {})), earlier)


def test_a_new_health_check_is_one_function(monkeypatch):
    monkeypatch.setattr(health, "_GPU_CHECKS", [])

    @health.gpu_check
    def check_vbios(gpu, machine):
        return GpuFinding("fail", "it is too old.", fault="driver") if gpu.vbios < "96" else None

    run = node_check({}, {"vbios": "95.00"})
    assert said(run, "driver.vbios") == "fail: GPU 1: it is too old." and drains(run)
