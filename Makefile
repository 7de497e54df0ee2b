# `make example` and `make test` need only Python 3.11 or later, pip and make.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: example test lint bench

example: .venv/with-onnx
	$(BIN)/boxdecode decode examples/coffee_yolov8n_int8.npz --image examples/coffee.png --draw detections.png

test: .venv/with-test
	$(BIN)/pytest -q --numprocesses auto --maxprocesses 4

lint: .venv/with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/with-bench
	$(BIN)/python -m benchmarks $(SUITES)

.venv/with-%: pyproject.toml
	test -d .venv || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@
