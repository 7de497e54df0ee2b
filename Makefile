# `make example` and `make test` need only Python 3.11 or later, pip and make.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: example test lint bench wheels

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

wheels: .venv/with-build .venv/with-cross
	$(BIN)/hatchling build --target sdist
	for platform in $$($(BIN)/python -m boxdecode.compiler.platforms); do \
		BOXDECODE_PLATFORM=$$platform $(BIN)/hatchling build --target wheel || exit; done

.venv/with-%: pyproject.toml
	test -d .venv || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@
