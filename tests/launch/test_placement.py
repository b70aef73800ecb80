import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpukit.errors import Refused
from gpukit.launch.launcher import Job
from gpukit.launch.layout import Layout, lay_out
from gpukit.launch.pinning import parse_slot, shared_cpus
from gpukit.machine.cpus import Cpu, Cpus
from gpukit.machine.gpu import Device, Gpu
from gpukit.machine.inventory import Machine


def machine(gpu_nodes=(), allowed=range(16)):
    """Eight cores on two interleaved sockets, as nodes 0 and 8. CPU n + 8 is n's sibling."""
    cpus = [Cpu(id=n, core=n % 8, socket=n % 2, node=n % 2 * 8) for n in allowed]
    gpus = [
        Gpu(vendor="nvidia", index=n, uuid=f"GPU-{n}f", numa_node=node)
        for n, node in enumerate(gpu_nodes)
    ]
    return Machine(
        **dict.fromkeys(["host", "system", "kernel"], ""),
        memory_bytes=0,
        cpus=Cpus(model="", online=16, allowed=cpus, memory_nodes=(0, 8)),
        gpus=gpus,
        devices=[
            Device(label=f"GPU {g.index}", vendor="nvidia", gpu=g.id, selector=g.id) for g in gpus
        ],
    )


@pytest.mark.parametrize(
    ("text", "where"),
    [
        ("cpus=1-3,9:nv=1", "CPUs 1-3,9, GPU 1"),
        ("c=2:gpu-nvidia=GPU-1,0", "CPUs 2, GPU 1, GPU 0"),
        ("n=8:nv=0-1", "CPUs 1,3,5,7,9,11,13,15, GPU 0, GPU 1"),
        ("cpu=:nv=", "any CPU, no GPU"),
        ("e=-1", "any CPU"),
        ("amd=", "any CPU, GPU 0, GPU 1"),
    ],
)
def test_slots(text, where):
    assert str(parse_slot(text, machine([0, 8]))) == where


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("cpus=2-9", "CPUs 4-9 are absent or forbidden here; this process may use 0-3"),
        ("nv=1", "there is no NVIDIA GPU 1"),
        ("amd=0", "there is no AMD GPU 0"),
        ("numa=1", "no CPU of NUMA node 1"),
        ("numa=0:cpus=1", "not in NUMA node 0"),
        ("mem=3", "no memory in NUMA node 3"),
        ("cpus=1:c=2", "given twice"),
        ("cups=1", "did you mean cpus?"),
        ("0-3", "key=value"),
        ("events=0", "positive"),
    ],
)
def test_bad_slots_are_refused_by_name(text, words):
    with pytest.raises(Refused) as refusal:
        parse_slot(text, machine([0], allowed=range(4)))
    assert words in str(refusal.value)


def test_cuda_jobs_are_handed_uuids():
    host = machine([0, 8])
    assert parse_slot("nv=1", host).pin(Job(["x"]), host).env["CUDA_VISIBLE_DEVICES"] == "GPU-1f"
    assert parse_slot("cpus=1", host).pin(Job(["x"]), host).env == {}


@pytest.mark.parametrize(
    ("gpu_nodes", "layout", "jobs", "cpus", "places"),
    [
        ([8, 0], {}, 2, 2, ["CPUs 1,3, GPU 0", "CPUs 0,2, GPU 1"]),
        ([8], {}, 2, None, ["CPUs 1,3,9,11, GPU 0", "CPUs 5,7,13,15, GPU 0"]),
        ([8], {"smt": False}, 2, None, ["CPUs 1,3, GPU 0", "CPUs 5,7, GPU 0"]),
        ([8], {}, 1, 12, ["CPUs 0-8,10,12,14, GPU 0"]),
        ([0, 8], {}, 1, None, ["CPUs 0-15, GPU 0, GPU 1"]),
        ([None], {"gpus_per_job": 0}, 1, 1, ["CPUs 0, no GPU"]),
        ([], {}, 2, None, ["CPUs 0,2,4,6,8,10,12,14", "CPUs 1,3,5,7,9,11,13,15"]),
        ([], {"pin_cpus": False}, 1, None, ["any CPU"]),
    ],
)
def test_jobs_are_laid_out_near_their_gpus(gpu_nodes, layout, jobs, cpus, places):
    assert list(map(str, lay_out(Layout(**layout), jobs, cpus, machine(gpu_nodes)))) == places


@given(
    st.lists(st.sampled_from([0, 8, None]), max_size=4),
    st.sets(st.integers(0, 15), min_size=1).map(sorted),
    st.integers(1, 20),
    st.none() | st.integers(1, 20),
)
def test_layouts_stay_allowed_and_share_cpus_only_when_they_must(gpu_nodes, allowed, jobs, cpus):
    slots = lay_out(Layout(), jobs, cpus, machine(gpu_nodes, allowed))
    assert len(slots) == jobs
    assert all(slot.cpus and set(slot.cpus) <= set(allowed) for slot in slots)
    assert bool(shared_cpus(slots)) == (jobs > len(allowed))
    if cpus and jobs * cpus <= len(allowed):
        assert {len(slot.cpus) for slot in slots} == {cpus}


@pytest.mark.skipif(not shutil.which("numactl"), reason="needs numactl")
def test_memory_is_really_bound(measure):
    run = measure(notebook="scan", command="numactl --show", slots="mem=0", repeats=1, warmup=0)
    assert "policy: bind" in (run.path / run.trials[0].jobs[0].stdout).read_text()
