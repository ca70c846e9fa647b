PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
# mypy and import-linter do not follow setuptools' package-dir, so they read a directory of links laid out as installed.
LINKS := build/links

TOOLS := build/tools
# One worker for each core. Their libraries' idle threads must not spin, which would take the other workers' cores.
PYTEST := OMP_WAIT_POLICY=passive OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q --numprocesses logical --dist worksteal

.PHONY: install lint types test test-fast hooks demo wheels test-windows

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt $(wildcard plugins/openfx/shim/*)
	@command -v $(PYTHON) > /dev/null || { echo "$(PYTHON) is needed; install it, or name it with PYTHON="; exit 1; }
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[test]'
	touch $@

$(LINKS)/acutance:
	mkdir -p $@
	ln -s $(addprefix ../../../,api/__init__.py api/py.typed core kernels nodes plugins training) $@

lint: install $(LINKS)/acutance
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PYTHONPATH=$(LINKS) $(BIN)/lint-imports --no-cache

types: install $(LINKS)/acutance
	MYPYPATH=$(LINKS) $(BIN)/mypy -p acutance

test: lint types
	$(PYTEST) --cov --cov-report=term:skip-covered

test-fast: install
	$(PYTEST) -m "not slow"

hooks: install
	$(BIN)/pre-commit install

demo: install
	$(BIN)/python examples/demo.py out/demo

$(TOOLS)/installed:
	$(PYTHON) -m venv $(TOOLS)
	$(TOOLS)/bin/pip install --quiet cython setuptools-scm uv wheel
	touch $@

wheels: $(TOOLS)/installed
	$(TOOLS)/bin/python tools/wheels.py dist

test-windows: $(TOOLS)/installed install
	$(TOOLS)/bin/python tests/windows/under_wine.py $(BIN)/python
