PYTHON ?= python3
VENV ?= .venv
TOOLS := $(CURDIR)/.tools

# Programs that `tools` had to fetch come first.
export PATH := $(TOOLS)/bin:$(PATH)

.PHONY: demo setup tools test lint docs

demo: $(VENV)/.product
	rm -rf runs/demo
	$(VENV)/bin/kubetune run examples/breast-cancer.yaml --out runs/demo

setup: $(VENV)/.dev

# Three processes keep two cores busy, since many tests wait for a subprocess or a lease.
test: setup tools
	$(VENV)/bin/pytest --ignore tests/cluster --numprocesses 3 --dist worksteal

lint: setup
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

docs: setup
	$(VENV)/bin/python scripts/spec_reference.py > docs/spec.md

tools:
	scripts/install-test-tools $(TOOLS)

$(VENV)/bin/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.product: pyproject.toml | $(VENV)/bin/python
	$(VENV)/bin/python -m pip install --quiet --editable '.[dashboard]'
	touch $@

$(VENV)/.dev: pyproject.toml | $(VENV)/bin/python
	$(VENV)/bin/python -m pip install --quiet --editable '.[dev]'
	touch $@ $(VENV)/.product

include cluster.mk
