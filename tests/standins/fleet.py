"""Synthetic run folders, made by changing a real node check of release 0.1."""

import json
import random
from datetime import UTC, datetime, timedelta

from tests.release import RELEASE

EXAMPLE = RELEASE / "runs/node_check-h100"
FIRST_NIGHT = datetime(2026, 1, 1, 2, tzinfo=UTC)


def synthetic_check(
    folder, host, gpus=1, night=0, speed=lambda gpu, metric: 1, driver="580", hot=None
):
    """`speed` scales each figure, on top of up to 2.5% either way. GPU number `hot` overheats."""
    noise = random.Random(f"{host} {night}")
    info = json.loads((EXAMPLE / "run.json").read_text())
    machine, first = info["machine"], info["machine"]["gpus"][0]
    ids = [f"GPU-synthetic-{n}" for n in range(gpus)]
    machine["gpus"] = [first | {"index": n, "uuid": ids[n]} for n in range(gpus)]
    device = machine["devices"][0]
    machine["devices"] = [device | {"label": f"GPU {n}", "gpu": ids[n]} for n in range(gpus)]
    machine["host"], machine["drivers"][0]["version"] = host, driver
    moment = (FIRST_NIGHT + timedelta(days=night)).isoformat()
    info |= {"name": "synthetic", "started": moment, "finished": moment}
    check = (EXAMPLE / "trials.jsonl").read_text().splitlines()[0]
    lines = []
    for n in range(gpus):
        trial = json.loads(check.replace(first["uuid"], ids[n])) | {
            "id": f"check-{n}",
            "axes": {"device": f"GPU {n}"},
        }
        for figure in trial["measurements"]:
            figure["value"] *= speed(n, figure["metric"]) * noise.uniform(0.975, 1.025)
            for usage in figure["usage"] if n == hot else ():
                usage |= {"throttles": {"thermal": 1}, "peak_temperature_c": 90}
        lines.append(json.dumps(trial, separators=(",", ":")) + "\n")
    folder.mkdir(parents=True)
    (folder / "run.json").write_text(json.dumps(info))
    (folder / "trials.jsonl").write_text("".join(lines))
    (folder / "summary.json").write_text((EXAMPLE / "summary.json").read_text())
