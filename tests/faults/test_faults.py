"""No finished trial is lost, nothing is left running, nothing unfinished passes, and it resumes."""

import json
import os
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

import gpukit
from tests.faults.scene import assert_passed
from tests.helpers import eventually, running, said

pytestmark = pytest.mark.slow


@pytest.fixture
def mount(scene):
    """Mount something on the folder that holds the run. Returns what unmounts it."""
    disk = scene.folder.path.parent
    if os.geteuid() and not os.environ.get("CI"):
        pytest.skip("needs root, to mount")

    def unmount():
        subprocess.run(["umount", "--lazy", "--quiet", disk], capture_output=True)

    def mount_it(*arguments):
        subprocess.run(["mount", *arguments, disk], check=True)
        return unmount

    yield mount_it
    unmount()


def assert_undisturbed(run):
    assert_passed(run)
    assert not any(trial.failure or "clock_step_s" in trial.details for trial in run.trials)


@pytest.mark.quick_in("scan")
def test_a_full_disk(scene, mount):
    mount("-t", "tmpfs", "-o", "size=8m", "tmpfs")
    filler = scene.folder.path.with_name("filler")

    def fill():
        with suppress(OSError):
            filler.write_bytes(bytes(9 << 20))

    assert scene.run_with(fill) == (2 if scene.kind == "hosts" else 1)
    assert "No space left on device" in scene.console.read_text()
    filler.unlink()
    assert_undisturbed(scene.finish())


@pytest.mark.quick_in("smoke")
def test_a_folder_that_is_or_becomes_read_only(scene, mount):
    arguments = "--bind", "-o", "ro", scene.folder.path.parent
    unmount = mount(*arguments)
    assert scene.end(scene.start()) == 2 and "Read-only file system" in scene.console.read_text()
    unmount()
    scene.console.write_text("")
    # A history has no job to wait for, so its folder is read-only before it is resumed.
    status = scene.run_with(lambda: mount(*arguments))
    assert status == (2 if scene.kind in ("history", "hosts") else 1)
    assert "Read-only file system" in scene.console.read_text()
    unmount()
    assert_undisturbed(scene.finish())


@pytest.mark.quick_in("node_check", not_in=["hosts"])
def test_a_torn_last_line(scene):
    scene.create()
    whole = gpukit.load(scene.folder.path).measure()
    os.truncate(scene.folder.trials, scene.folder.trials.stat().st_size - 20)
    torn = gpukit.load(scene.folder.path)
    assert torn.verdict == "fail" and torn.trials == whole.trials[:-1]
    assert_undisturbed(run := scene.finish())
    assert scene.measured(run) == scene.measured(whole)


@pytest.mark.quick_in(only_in=["hosts"])
def test_a_torn_last_line_from_a_host(scene):
    scene.finish()
    trials = scene.folder.path / "runs/n2-1/trials.jsonl"
    os.truncate(trials, trials.stat().st_size - 20)
    shutil.rmtree(scene.combined.path)
    assert scene.hosts_that_passed() == {"n1"}
    scene.check_not_passed_unfinished()
    assert_undisturbed(scene.finish())
    assert [job.folder for job in scene.newest_jobs()] == ["runs/n1-1", "runs/n2-2"]


@pytest.mark.quick_in("history")
@pytest.mark.parametrize("command", ["run", "resume"])
def test_two_commands_on_one_folder(scene, command):
    if command == "resume":
        scene.create()
    both = [scene.start(), scene.start()]
    assert sorted(process.wait(300) for process in both) == [0, 2]
    scene.end(both[0])
    assert_undisturbed(scene.check_finished(0))


@pytest.mark.quick_in("scan", not_in=["hosts"])
def test_a_vendors_tool_that_hangs(scene):
    scene.node.nvidia({}, hang_s=600)
    scene.node.tool("amd-smi", "sleep 601; true")
    scene.env["GPUKIT_PROBE_TIMEOUT_S"] = "2"
    command = scene.start()
    eventually(lambda: any(p in scene.processes() for p in running("601")))
    command.kill()
    scene.end(command)
    run = scene.finish()
    if scene.kind != "history":  # it judges other machines
        assert run.verdict != "pass"
        assert any("no answer within 2 s" in finding.message for finding in run.findings)


@pytest.mark.quick_in("smoke", not_in=["history", "hosts"])
def test_a_gpu_that_vanishes(scene):
    def vanish():
        machine = json.loads(scene.node.file.read_text())
        machine["gpus"][1]["handle_error"] = 15  # NVML's "GPU is lost"
        scene.node.write("node.json", json.dumps(machine))
        (scene.node.root / "node.json").replace(scene.node.file)

    assert scene.run_with(vanish) == 1
    assert said(scene.finish(), "driver.lost").startswith("fail: GPU 1")


@pytest.mark.quick_in("compare")
def test_a_clock_that_is_set(scene, tmp_path):
    library = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)
    if not library and not os.environ.get("CI"):
        pytest.skip("needs libfaketime")
    offset = "-1h" if scene.kind in ("compare", "history", "smoke") else "+1h"
    (clock := tmp_path / "clock").write_text("+0")
    scene.env |= {"LD_PRELOAD": str(library), "FAKETIME_TIMESTAMP_FILE": str(clock)}
    # libfaketime 0.9.10 breaks the call by which Python sleeps.
    sleep = "import select, time; time.sleep = lambda s: select.select([], [], [], s) and None"
    if scene.kind == "services":  # their supervisors sleep too, and read no such file
        sleep += "\nimport os, sys\nif 'ipykernel_launcher' in sys.orig_argv:"
        sleep += " del os.environ['LD_PRELOAD']"
    (tmp_path / "sitecustomize.py").write_text(sleep)
    scene.env["PYTHONPATH"] = f"{tmp_path}:{scene.env['PYTHONPATH']}"
    scene.env |= {"FAKETIME_NO_CACHE": "1", "FAKETIME_DONT_FAKE_MONOTONIC": "1"}
    assert scene.run_with(lambda: clock.write_text(offset)) == 0
    assert_undisturbed(run := scene.check_finished(0))
    assert all(0 <= trial.wall_s < 1000 for trial in run.trials)
    times_itself = scene.kind in ("scan", "compare", "services")
    assert ("runs again" in scene.console.read_text()) == times_itself
