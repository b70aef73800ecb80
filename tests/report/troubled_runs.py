"""A run of each kind with what makes charts hard: many curves, close points, crashes and NaN."""

import shutil
from pathlib import Path

import gpukit
from tests.helpers import EXAMPLES
from tests.standins import fleet, gallery
from tests.standins.network import Network
from tests.standins.node import nvlinks

# Twelve curves, of which the last is the best. Three crash at neighbouring values of `clients`.
SERVER = """
case {model}{batch}-{clients} in small1-1|small1-2|small2-2|large1-2|large1-32) exit 3;; esac
gain=$(( {batch} * 10 + $(test {model} = tiny && echo 60 || echo 0) ))
echo $(( gain * {clients} * 40 / ({clients} + 3) + {repeat} * 9 )) req/s
echo p99 $(( 8 + {clients} + {batch} )) ms
"""
# It fails in its warm-up and in its second round.
FLAKY = """
test {stack} = new -a {threads} = 2 && { test -e {root}/warm || { touch {root}/warm; exit 3; }; }
test {stack}{threads}{repeat} = new21 && exit 3
echo $(( RATE * {threads} + {repeat} )) ev/s
"""
LOSSES = {
    "learns": "4 3 2.5 2.2 2.1 2",
    "turns": "4 3 2.5 nan nan nan",
    "turns_early": "4 nan nan",
    "never_finite": "nan nan",
    "a_case_with_a_name_that_goes_on_and_on_and_on": "4 3",
}


def node_check(node, _monkeypatch):
    slow = {"speeds": {"triad": 900}, "links": nvlinks(18, 0, state=0)}
    gallery.with_network(gallery.board(node, changes={5: slow}))
    return gpukit.measure({"notebook": "node_check", "python": node.python, "burn_in": "1min"})


def scan(_node, _monkeypatch):
    axes = {
        "clients": [1, 2, 8, 30, 32],
        "model": ["small", "large", "tiny"],
        "batch": [1, 2, 3, 4],
    }
    metrics = {
        "rate": {"regex": "{number} req/s", "unit": "req/s"},
        "p99": {"regex": "p99 {number}", "unit": "ms", "better": "lower", "max": 43},
    }
    params = {"command": ["sh", "-c", SERVER], "axes": axes, "metrics": metrics}
    return gpukit.measure({"notebook": "scan", "repeats": 1, "warmup": 0} | params)


def compare(_node, _monkeypatch):
    params = {
        "command": ["sh", "-c", FLAKY],
        "axes": {"threads": [1, 2]},
        "metrics": {"rate": {"regex": "{number} ev/s", "unit": "ev/s"}},
        "stacks": {"old": {"env": {"RATE": 100}}, "new": {"env": {"RATE": 90}}},
    }
    return gpukit.measure({"notebook": "compare", "repeats": 4, "warmup": 1} | params)


def smoke(_node, _monkeypatch):
    expect = {"loss": r"loss (\S+)", "falls": True}
    cases = {
        name: {"command": ["printf", r"loss %s\n", *losses.split()], "expect": expect}
        for name, losses in LOSSES.items()
    }
    server = {"command": ["sh", "-c", "echo up; exec sleep 60"], "ready": {"contains": "up"}}
    cases["learns"]["services"] = {"store": server}
    return gpukit.measure({"notebook": "smoke", "cases": cases})


def transfer(_node, _monkeypatch):
    return gpukit.load(shutil.copytree(EXAMPLES / "transfer-h200", "run"))


def fabric(_node, monkeypatch):
    Network(monkeypatch).faults |= {"n3": 0.4, "n6": "hang"}
    return gpukit.measure({"notebook": "fabric", "hosts": "n[1-8]", "via": "env H={host}"})


def history(_node, _monkeypatch):
    """A fleet that splits in two, a node whose bandwidth steps down, and a nightly smoke suite."""
    runs = Path("runs")
    for number in range(8):
        scale = {"speed": lambda _, metric, n=number: 0.8 if n < 4 and metric == "triad" else 1}
        fleet.synthetic_check(runs / f"{number}", f"rack7-{number}", 2, fleet.TODAY - 1, **scale)
    for night in range(14):
        share, driver = (0.85, "590") if night >= 11 else (1, "580")
        scale = {"speed": lambda _, metric, share=share: share if metric == "triad" else 1}
        when = fleet.TODAY - 14 + night
        fleet.synthetic_check(runs / f"m{night}", "mercury9", night=when, driver=driver, **scale)
    suite = gpukit.measure(fleet.SMOKE)
    for night in range(30):
        fleet.placed(suite, f"smoke{night}", fleet.TODAY - 30 + night, host="mercury9")
    return gpukit.measure({"notebook": "history", "runs": str(runs)})
