"""Run one workload, under an interpreter in which gpukit is not installed."""

import importlib
import os
import sys
import types

# Python put this folder on the path. Make it a package instead, so that relative imports work.
package = types.ModuleType("gpukit_workloads")
package.__path__ = [sys.path.pop(0)]
sys.modules[package.__name__] = package

# The other modules serve these.
PROGRAMS = (
    "check", "burn_in", "copies", "collectives", "train", "fabric",
    "transfer", "pair", "mercury_check", "smoke", "pipeline",
)  # fmt: skip

if len(sys.argv) < 2 or sys.argv[1] not in PROGRAMS:
    sys.exit(f"usage: python gpukit/workloads NAME [OPTIONS]\nNAME is one of {', '.join(PROGRAMS)}")
importlib.import_module(f"{package.__name__}.{sys.argv[1]}").main(sys.argv[2:])

# All is reported, and PyTorch would take another second to tidy up.
sys.stdout.flush()
os._exit(0)
