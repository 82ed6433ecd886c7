PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check

.PHONY: demo test quick check bench lock

demo: .venv/installed
	@$(BIN)/playbill demo $(ARGS)

test: .venv/installed-dev
	$(BIN)/python -m pytest -q -n 4 --dist worksteal $(ARGS)

quick: .venv/installed-dev
	$(BIN)/python -m pytest -q -n 2 --dist worksteal -m quick $(ARGS)

check: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-dev
	$(BIN)/python -m tests.benchmarks.all $(ARGS)

# Needs uv.
lock:
	uv pip compile pyproject.toml --all-extras --group dev --universal --python-version 3.11 \
		--no-header --no-annotate --quiet -o requirements.lock

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else \
		"Playbill needs Python 3.11 or later. Name one: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml requirements.lock | $(BIN)/python
	$(PIP) -c requirements.lock -e .
	@touch $@

.venv/installed-dev: .venv/installed
	$(PIP) -r requirements.lock
	@touch $@
