PYTHON ?= python3
# What pip installs as PyTorch. Set it to another build, or to nothing if you bring your own.
TORCH ?= torch==2.13.0
# More arguments, such as ARGS="--set expect.gpus=8", or for the lab ARGS=--no-browser.
ARGS ?=
BIN := .venv/bin
EXAMPLE_REPORTS := $(patsubst %/run.json,%/report.html,$(wildcard outputs/examples/*/run.json))

.PHONY: node-check lab examples test test-all lint docs

node-check: .venv/.installed
	$(BIN)/gpukit run node_check $(ARGS)

lab: .venv/.installed examples
	$(BIN)/gpukit lab -- $(ARGS)

examples: $(EXAMPLE_REPORTS)

outputs/examples/%/report.html: | .venv/.installed
	$(BIN)/gpukit report $(@D)

test: .venv/.installed-dev
	$(BIN)/pytest -n 2 -m "not slow"

# The tests that `make test` leaves out.
test-all: .venv/.installed-dev
	$(BIN)/pytest -n 2 --dist worksteal -m slow

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.installed
	$(BIN)/python scripts/write_reference.py >docs/parameters.md

.venv/.installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
	  "gpukit needs Python 3.11 or later. Name one, as in: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -e .
	$(if $(TORCH),$(BIN)/pip install --quiet $(TORCH))
	touch $@

.venv/.installed-dev: .venv/.installed
	$(BIN)/pip install --quiet -e '.[dev]'
	touch $@
