PYTHON ?= python3.14
RUN ?= runs/fast9
MINUTES ?= 10

BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --constraint constraints.txt --editable

.PHONY: install train test test-slow lint

install: .venv/installed

train: .venv/installed
	$(BIN)/kosumi train --run '$(RUN)' --minutes $(MINUTES)

test: .venv/installed-dev
	$(BIN)/pytest

# Real clusters, clients and browsers. See .ci/run for the programs that they need.
test-slow: .venv/installed-dev
	$(BIN)/pytest -m slow

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[dev]'
	touch $@ .venv/installed
