PYTHON ?= python3
# TORCH is what pip installs as PyTorch: by default, and with TORCH=auto, the build that suits the
# GPUs and the driver. Set it to another build, or to nothing if you bring your own. It is remembered.
# More arguments, such as ARGS="--set expect.gpus=8", or for the lab ARGS=--no-browser.
ARGS ?=
TORCH_ARGUMENT := $(if $(filter undefined,$(origin TORCH)),,"$$TORCH")
BIN := .venv/bin
EXAMPLE_REPORTS := $(patsubst %/run.json,%/report.html,$(wildcard outputs/examples/*/run.json))

.PHONY: torch node-check lab examples test test-all lint docs

node-check: torch
	$(BIN)/gpukit run node_check $(ARGS)

lab: torch examples
	$(BIN)/gpukit lab -- $(ARGS)

examples: $(EXAMPLE_REPORTS)

outputs/examples/%/report.html: | .venv/.installed
	$(BIN)/gpukit report $(@D)

test: .venv/.installed-dev torch
	$(BIN)/pytest -n 2 -m "not slow"

# The tests that `make test` leaves out.
test-all: .venv/.installed-dev torch
	$(BIN)/pytest -n 2 --dist worksteal -m slow

lint: .venv/.installed-dev torch
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.installed
	$(BIN)/python scripts/write_reference.py >docs/parameters.md

torch: .venv/.installed
	@$(BIN)/python -m gpukit.cli.install_torch $(TORCH_ARGUMENT)

.venv/.installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
	  "gpukit needs Python 3.11 or later. Name one, as in: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -e .
	touch $@

.venv/.installed-dev: .venv/.installed
	$(BIN)/pip install --quiet -e '.[dev]'
	touch $@
