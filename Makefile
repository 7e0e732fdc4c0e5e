PYTHON ?= python3
# The release that the listed torch differences were measured with. `make run TORCH=torch` takes the newest.
TORCH ?= torch==2.13.0
BIN := .venv/bin
SOURCES := aclnn_cts backends benchmarks cases conftest.py examples oracles reports tests

.PHONY: run test lint bytecode docs bench

run: .venv/run-installed
	$(BIN)/pytest -n auto --backend numpy,torch,standin --docs=9.1.0 --level smoke --op=@examples/tour.txt

test: lint bytecode
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n auto --dist worksteal tests

lint: .venv/dev-installed
	$(BIN)/ruff check $(SOURCES)
	$(BIN)/ruff format --check $(SOURCES)
	$(BIN)/mypy -p aclnn_cts -p benchmarks
	$(BIN)/lint-imports

# As an installed package has it. Under PYTHONDONTWRITEBYTECODE each of the many processes would compile anew.
bytecode: .venv/dev-installed
	$(BIN)/python -m compileall -q -j0 aclnn_cts aclnn_cts/backends aclnn_cts/cases aclnn_cts/oracles aclnn_cts/reports

docs: .venv/dev-installed
	$(BIN)/python -m tests.manual.reference

bench: bytecode
	$(BIN)/python -m benchmarks $(ONLY)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/run-installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet "$(TORCH)" --editable .
	touch $@

.venv/dev-installed: .venv/run-installed
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@
