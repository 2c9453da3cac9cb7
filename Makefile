# Each target makes the virtual environment that it needs.
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test test-simulated lint bench test-gpu bench-gpu

demo: $(VENV)/with-samples
	$(BIN)/python samples/burgers.py

test: $(VENV)/with-test
	$(BIN)/python -m pytest -q -n auto --dist worksteal

test-simulated: $(VENV)/with-test
	GRAPHDIFF_TEST_GPU=simulate $(BIN)/python -m pytest -q -n auto --dist worksteal tests/ops tests/nn tests/session

lint: $(VENV)/with-test $(VENV)/with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/with-peers
	$(BIN)/python benchmarks/run.py $(ARGS)

test-gpu: $(VENV)/with-test $(VENV)/with-gpu
	GRAPHDIFF_TEST_GPU=card $(BIN)/python -m pytest -q -n 4

bench-gpu: $(VENV)/with-gpu-peers
	$(BIN)/python benchmarks/run.py --gpu $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/with-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e '.[$*]'
	touch $@
