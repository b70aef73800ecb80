"""What becomes of a batch or a night when a command that it calls fails."""

from pathlib import Path

from gpukit.cluster import batch, nightly
from gpukit.cluster.batch import Batch


def test_a_job_is_not_cancelled_while_slurm_cannot_say_whether_it_has_started(node, capsys):
    pending = Batch(name="check", root=str(Path.cwd()), sbatch=[])
    (job,) = pending.add_jobs([None])
    job.id, job.state = "7", "PENDING"
    pending.write(Path())
    busy_once = "[ -e asked ] || { touch asked; echo Socket timed out >&2; exit 1; }"
    node.tool("squeue", f"{busy_once}\necho '7|COMPLETED|None'\n")
    node.tool("scancel", "touch cancelled\n")
    batch.wait(Path(), start_within_s=0)
    assert Batch.read(Path()).jobs[0].state == "COMPLETED" and not Path("cancelled").exists()
    assert "Socket timed out" in capsys.readouterr().err


def test_an_alert_that_could_not_be_sent_is_reported(capsys):
    nightly._notify("false", ["n1 failed"], Path("index.html"))
    assert "--on-failure failed: Command '['false']'" in capsys.readouterr().err
