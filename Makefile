PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test test-all test-floors lint docs gpu-check

demo: $(VENV)/.tlkit
	$(BIN)/tlkit demo

test: $(VENV)/.dev
	$(BIN)/python -m compileall -q tlkit tests
	$(BIN)/pytest --numprocesses 2 --dist worksteal -m "not slow"

test-all: $(VENV)/.dev
	$(BIN)/pytest --numprocesses 2 --dist worksteal -m slow

test-floors:
	$(PYTHON) -m venv --clear .venv-floors
	$(PYTHON) tools/floors.py > .venv-floors/floors.txt
	.venv-floors/bin/pip install --quiet --constraint .venv-floors/floors.txt --editable '.[dev]'
	.venv-floors/bin/pytest --numprocesses 2 --dist worksteal

gpu-check: $(VENV)/.dev
	$(BIN)/python -m benchmarks.gpu_check

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.dev
	$(BIN)/python -m tools.stage_site
	$(BIN)/zensical build --strict --clean

$(VENV)/.tlkit: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

$(VENV)/.dev: $(VENV)/.tlkit
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
