# `make example` and `make test` need only Python, pip and make.
# ONNX Runtime and LiteRT, which the tests need, have no build for a later Python than .python-version names.
PYTHON ?= $(or $(shell command -v python$(shell cat .python-version)),python3)
BIN := .venv/bin

.PHONY: example test lint bench tools wheels

# What rebuilds the kernels after an edit. Zig links where Linux's `cc` cannot.
TOOLS := .venv/with-build $(if $(and $(findstring Linux,$(shell uname)),$(shell command -v cc)),,.venv/with-cross)

example: $(TOOLS)
	$(BIN)/boxdecode decode examples/coffee_yolov8n_int8.npz --image examples/coffee.png --draw detections.png

test: $(TOOLS) .venv/with-test
	$(BIN)/pytest -q --numprocesses auto --maxprocesses 4

lint: .venv/with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(TOOLS) .venv/with-bench
	$(BIN)/python -m benchmarks $(SUITES)

tools: $(TOOLS)

wheels: .venv/with-build .venv/with-cross
	$(BIN)/hatchling build --target sdist
	for platform in $$($(BIN)/python -m boxdecode.compiler.platforms); do \
		BOXDECODE_PLATFORM=$$platform $(BIN)/hatchling build --target wheel || exit; done

.venv/with-%: pyproject.toml
	test -d .venv || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@
