PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
LOWEST := .lowest
UV ?= uv
RESOLVE := $(UV) pip compile pyproject.toml --all-extras --no-header --no-annotate --quiet

.PHONY: demo test quick check bench lock lowest

demo: .venv/installed
	@$(BIN)/playbill demo $(or $(ARGS),--backlog)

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
	$(RESOLVE) --group dev --universal --python-version 3.11 -o requirements.lock

# Needs uv.
lowest: $(LOWEST)/installed
	$(LOWEST)/bin/python -m pytest -q $(or $(ARGS),-n 4 --dist worksteal)

# The locked versions, with each of our dependencies then taken down to its minimum. Two minimums
# that conflict are an error. The test tools stay as locked, even if they ask for something newer.
$(LOWEST)/installed: pyproject.toml requirements.lock
	$(UV) venv --quiet --clear --python $(PYTHON) $(LOWEST)
	$(RESOLVE) --python $(LOWEST) --no-deps --resolution lowest-direct -o $(LOWEST)/minimums.txt
	$(UV) pip install --quiet --python $(LOWEST) -r requirements.lock pip
	$(UV) pip install --quiet --python $(LOWEST) -c $(LOWEST)/minimums.txt \
		-r pyproject.toml --all-extras -e .
	@touch $@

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
