PYTHON ?= python3
# What pip installs as PyTorch. Set it to another build, or to nothing if you bring your own.
TORCH ?= torch==2.13.0
# More arguments for `gpukit run`, such as ARGS="--set expect.gpus=8".
ARGS ?=
BIN := .venv/bin

.PHONY: node-check lab test lint

node-check: .venv/.installed
	$(BIN)/gpukit run node_check $(ARGS)

lab: .venv/.installed
	JUPYTER_PREFER_ENV_PATH=1 $(BIN)/jupyter lab notebooks

test: .venv/.installed-dev
	$(BIN)/pytest -n 2

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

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
