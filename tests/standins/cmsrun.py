"""Stands for cmsRun. It really executes the configuration, and obeys what that sets.

Its throughput is 1,000 ev/s a thread. It aborts on the launches that CMSRUN_ABORTS lists.
"""

import json
import os
import runpy
import sys
import time
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from types import ModuleType, SimpleNamespace

# What CMSSW declares. It refuses a parameter of any other name or type.
DECLARED = {
    "options": {"numberOfThreads": "uint32", "numberOfStreams": "uint32"},
    "maxEvents": {"input": "int32"},
    "ThroughputService": {
        "eventRange": "uint32",
        "eventResolution": "uint32",
        "printEventSummary": "bool",
        "enableDQM": "bool",
    },
}


class Value:
    def __init__(self, kind, value):
        if kind == "uint32" and value < 0:
            raise ValueError(f"{value} is not a valid uint32")
        self.kind, self._value = kind, value

    def value(self):
        return self._value


class Declared:
    """A set of parameters that takes only those in DECLARED."""

    def __init__(self, type, **values):
        vars(self)["type"] = type
        for name, value in values.items():
            setattr(self, name, value)

    def __setattr__(self, name, value):
        if DECLARED[self.type].get(name) != value.kind:
            raise TypeError(f"Illegal parameter found in configuration: {self.type}.{name}")
        vars(self)[name] = value


def module(type, **values):
    return Declared(type, **values) if type in DECLARED else SimpleNamespace(type=type, **values)


class Process(SimpleNamespace):
    def __init__(self, name):
        super().__init__(options=Declared("options"), maxEvents=Declared("maxEvents"))

    def add_(self, service):
        setattr(self, service.type, service)

    def load(self, module):
        assert module == "FWCore.MessageService.MessageLogger_cfi"
        stderr = SimpleNamespace(threshold=Value("string", "WARNING"))
        self.MessageLogger = SimpleNamespace(cerr=stderr)


cms = ModuleType("FWCore.ParameterSet.Config")
cms.Process = Process
cms.Path = cms.Schedule = lambda *parts: parts
cms.Service = cms.EDAnalyzer = module
cms.untracked = SimpleNamespace(
    PSet=SimpleNamespace,
    **{kind: partial(Value, kind) for kind in ("uint32", "int32", "bool", "string", "vstring")},
)
sys.modules["FWCore.ParameterSet.Config"] = cms
sys.modules["FWCore.ParameterSet"] = SimpleNamespace(Config=cms)
sys.modules["FWCore"] = SimpleNamespace(ParameterSet=sys.modules["FWCore.ParameterSet"])


def main(config):
    process = runpy.run_path(config)["process"]
    threads, events = process.options.numberOfThreads.value(), process.maxEvents.input.value()
    service = process.ThroughputService
    stderr = process.MessageLogger.cerr
    assert service.printEventSummary.value() and stderr.ThroughputService
    assert getattr(stderr, "threshold", Value("string", "INFO")).value() == "INFO"
    assert getattr(stderr, "enable", Value("bool", True)).value()
    launch = {
        "threads": threads,
        "streams": process.options.numberOfStreams.value(),
        "events": events,
        "schedule": [module.type for path in process.schedule for module in path],
        "cpus": sorted(os.sched_getaffinity(0)),
        "hip": os.environ.get("HIP_VISIBLE_DEVICES"),
    }
    launches = Path(os.environ["CMSRUN_LAUNCHES"])
    with launches.open("a") as file:
        print(json.dumps(launch), file=file)
    if str(len(launches.read_text().splitlines())) in os.environ.get("CMSRUN_ABORTS", "").split():
        print("A fatal system signal has occurred: abort signal", file=sys.stderr)
        print("Module: HcalProducer:hltHcal (crashed)", file=sys.stderr, flush=True)
        os.abort()
    Path("resources.json").write_text("{}")
    began, resolution = time.time(), service.eventResolution.value()
    print("%MSG-i ThroughputService:  AfterModEndJob  01-Jan-2026 00:00:00 UTC", file=sys.stderr)
    for done in range(resolution, events + 1, resolution):
        start_up_s = 3 * min(done, 300) / 300
        moment = datetime.fromtimestamp(began + start_up_s + done / (1000 * threads), UTC)
        print(f"{done:8}, {moment:%d-%b-%Y %H:%M:%S.%f} UTC", file=sys.stderr)
    print("\nAverage throughput: 1 ± 1 ev/s\n%MSG", file=sys.stderr)


if __name__ == "__main__":
    main(sys.argv[1])
