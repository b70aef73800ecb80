"""The configuration that cmsRun is given: it loads the user's own, and adjusts it."""

from collections.abc import Sequence
from pathlib import Path

from gpukit.sweep.params import Cmsrun

INPUT = "input"  # the case of the trials that only read their input

_LOAD_AND_ADJUST = """\
# Written by gpukit, for one job.
import os
import runpy
import sys

import FWCore.ParameterSet.Config as cms

# The user's file may import or open others, from where the scan was started.
_workdir = os.getcwd()
os.chdir({root!a})
sys.path[:0] = [{root!a}, {folder!a}]
sys.argv = [{config!a}]  # or VarParsing would take this file for one of its arguments
process = runpy.run_path({config!a}, run_name="__main__")["process"]
os.chdir(_workdir)

process.options.numberOfThreads = cms.untracked.uint32({threads})
process.options.numberOfStreams = cms.untracked.uint32({streams})
process.maxEvents.input = cms.untracked.int32({events})

if not hasattr(process, "ThroughputService"):
    process.add_(cms.Service("ThroughputService", enableDQM=cms.untracked.bool(False)))
_service = process.ThroughputService
_service.printEventSummary = cms.untracked.bool(True)
_service.eventResolution = cms.untracked.uint32({resolution})
if {events} >= 0:
    _service.eventRange = cms.untracked.uint32({events})

# The summary is an info message, which the logger drops unless its category is let through.
if not hasattr(process, "MessageLogger"):
    process.load("FWCore.MessageService.MessageLogger_cfi")
if not hasattr(process.MessageLogger, "cerr"):
    process.MessageLogger.cerr = cms.untracked.PSet()
_stderr = process.MessageLogger.cerr
if hasattr(_stderr, "enable"):
    _stderr.enable = cms.untracked.bool(True)
_stderr.ThroughputService = cms.untracked.PSet(limit=cms.untracked.int32(10**9))
if hasattr(_stderr, "threshold") and _stderr.threshold.value() not in ("INFO", "DEBUG"):
    _stderr.threshold = cms.untracked.string("INFO")

# The DAQ director expects its run folder to exist.
if hasattr(process, "EvFDaqDirector"):
    _daq = process.EvFDaqDirector
    os.makedirs("%s/run%d" % (_daq.baseDir.value(), _daq.runNumber.value()), exist_ok=True)
"""

_ONLY_READ = """
# Read the input, and do nothing with it.
process.gpukitRead = cms.EDAnalyzer("GenericConsumer", eventProducts=cms.untracked.vstring({!a}))
process.gpukitReadPath = cms.Path(process.gpukitRead)
process.schedule = cms.Schedule(process.gpukitReadPath)
if hasattr(process, "PrescaleService"):
    del process.PrescaleService
"""


def events_for(cmsrun: Cmsrun, threads: int) -> int:
    """Count the events of a job with so many threads. -1 stands for all."""
    events = cmsrun.events + cmsrun.events_per_thread * threads if cmsrun.events >= 0 else -1
    return cmsrun.events_limit if 0 < cmsrun.events_limit < events else events


def configuration(
    cmsrun: Cmsrun, root: Path, threads: int, streams: int, events: int, only_read: Sequence[str]
) -> str:
    """Write a job's configuration. With `only_read`, it only reads those collections."""
    config = root / (cmsrun.config or "")
    text = _LOAD_AND_ADJUST.format(
        root=str(root),
        folder=str(config.parent),
        config=str(config),
        threads=threads,
        streams=streams,
        events=events,
        resolution=cmsrun.resolution,
    )
    return text + (_ONLY_READ.format(list(only_read)) if only_read else "")
