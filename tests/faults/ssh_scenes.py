"""Scenes whose hosts are network namespaces, reached through real sshd servers."""

import shutil
import sys
from contextlib import suppress
from pathlib import Path

import psutil

import gpukit
from gpukit.cluster.folders import passed
from gpukit.store import RunFolder
from gpukit.studies.history.batch import FILE, Batch
from tests.faults.scene import RATE, Scene, whole_lines
from tests.faults.victims import first_found

REPEATS = 20


class SshScene(Scene):
    def __init__(self, kind, node, tmp_path, cluster):
        self.cluster = cluster
        super().__init__(kind, node, tmp_path)
        self.env["PATH"] = cluster.env["PATH"]
        self.prefix = cluster.login_network

    def servers(self):
        return list(map(self.cluster.server, self.cluster.hosts))

    def processes(self):
        found = super().processes()
        for host in self.cluster.hosts:
            for pid in self.cluster.processes(host):
                with suppress(psutil.NoSuchProcess):
                    found.append(psutil.Process(pid))
        return found


class FabricScene(SshScene):
    """A fabric test of six nodes, each of which meets every other."""

    HOSTS = 6

    def _parameters(self, _tmp_path):
        python = self._gated(
            "reducer", f"{sys.executable} -S {Path(__file__).with_name('rank.py')}"
        )
        hosts = ",".join(self.cluster.hosts)
        return {"notebook": "fabric", "hosts": hosts, "python": python, "duration": 1}


class HostsScene(SshScene):
    """A scan on each of two hosts. `folder` is the batch's."""

    HOSTS = 2

    def _parameters(self, _tmp_path):
        command = [self._gated("program", "sh -c 'sleep 0.25; echo 100 img/s'")]
        return {
            "notebook": "scan",
            "command": command,
            "metrics": RATE,
            "repeats": REPEATS,
            "warmup": 0,
        }

    @property
    def combined(self):
        return RunFolder(self.folder.path / "combined")

    def _arguments(self):
        if (self.folder.path / FILE).exists():
            return ["collect", "--rerun"]
        return ["run", self.file, "--hosts", ",".join(self.cluster.hosts), "--out"]

    def create(self):
        """Leave a batch whose hosts have yet to run."""
        command = self.start_next_jobs()
        command.kill()
        self.end(command)

    def clear(self):
        for folder in (self.folder.path, *self.cluster.home.glob("*/tmp/gpukit-*")):
            shutil.rmtree(folder, ignore_errors=True)

    def measured(self, _run):
        return self.hosts_that_passed()

    def has_report(self):
        summary = self.combined.read_summary()
        return summary and summary.verdict == "pass" and self.combined.report.exists()

    def records(self):
        """Every trial's line that is in the batch's folder, or has stayed on its host."""
        files = [*self.cluster.home.glob("*/tmp/gpukit-*/out/run/trials.jsonl")]
        files += self.folder.path.glob("runs/*/trials.jsonl")
        return {line for file in files for line in whole_lines(file).splitlines()}

    def still_has(self, records):
        return records <= self.records()

    def newest_jobs(self):
        return Batch.read(self.folder.path).latest if (self.folder.path / FILE).exists() else []

    def start_next_jobs(self):
        """Start the command, and wait until the batch lists its jobs."""
        before, command = self.newest_jobs(), self.start()
        first_found(command, lambda: self.newest_jobs() != before)
        return command

    def has_come_back(self, host):
        (job,) = [job for job in self.newest_jobs() if job.node == host]
        return (self.folder.path / f"{job.folder}.log").exists()

    def hosts_that_passed(self):
        hosts = set()
        for job in self.newest_jobs():
            if passed(self.folder.path, job):
                trials = gpukit.load(self.folder.path / job.folder).trials
                assert [trial.status for trial in trials] == ["ok"] * REPEATS
                hosts.add(job.node)
        return hosts

    def check_not_passed_unfinished(self):
        """Neither the report that is there, nor one that `gpukit collect` would make now."""
        if not self.newest_jobs() or self.hosts_that_passed() == set(self.cluster.hosts):
            return
        summary = self.combined.read_summary()
        assert not summary or summary.verdict != "pass"
        history = gpukit.measure({"notebook": "history", "runs": str(self.folder.path)})
        assert history.verdict != "pass", history.summary.headline

    def check_finished(self, status):
        run = gpukit.load(self.combined.path)
        assert run.complete and status == run.exit_status(strict=False), self.console.read_text()
        assert (run.verdict == "pass") == (self.hosts_that_passed() == set(self.cluster.hosts))
        assert "Incomplete" not in run.folder.report.read_text()
        return run
