# `make example` and `make test` need only Python 3.11 or later, make and a C compiler.
# Both install what else they need into .venv.

PYTHON ?= python3
NPU ?= ethos-u55-128
BIN := $(CURDIR)/.venv/bin
OUT := build/example
RUNTIME := compiler/ethosuc/runtime

export PATH := $(BIN):$(PATH)
# An editable install has no bytecode of its own, and every start would pay for that.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: example test lint generate lock release clean

# Compile a model, link it into a host program, and run that with the simulator as its NPU.
example: .venv/installed
	.venv/bin/ethosuc compile examples/model/shapes.tflite --accelerator-config $(NPU) \
		--emit tflite,c,json,html --output-dir $(OUT)
	$(CC) -I $(OUT) -I examples/model -I $(RUNTIME)/include examples/classifier/main.c \
		$(OUT)/shapes.c $(RUNTIME)/src/*.c $(RUNTIME)/ports/simulator.c -lm -o $(OUT)/classifier
	.venv/bin/ethosuc simulate -- $(OUT)/classifier

# ARGS goes to pytest. A test whose tool is missing skips.
test: .venv/installed-dev
	OPENBLAS_NUM_THREADS=1 .venv/bin/pytest -c pyproject.toml -q -n auto --dist loadgroup $(ARGS)

lint: .venv/installed-dev
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy
	.venv/bin/lint-imports

# Rewrite the files and manual sections that are made from the source.
generate: .venv/installed-dev
	.venv/bin/python tools/generate.py
	.venv/bin/python -m tests.scheduling.test_recorded

# Pin the wheels that the Bazel rules and CMake functions install to their newest releases.
LOCK := .venv/bin/uv pip compile pyproject.toml --quiet --universal --python-version 3.11 \
	--generate-hashes --upgrade --custom-compile-command "make lock"
lock: .venv/installed-dev
	$(LOCK) --output-file hermetic/compiler.txt
	$(LOCK) --output-file hermetic/verify.txt --extra verify

# Build the wheel and the Bazel archive of this commit in dist/, the same bytes each time.
release: .venv/installed-dev
	.venv/bin/python tools/release.py dist

clean:
	rm -rf .venv build dist

.venv/installed: pyproject.toml | .venv/bin/pip
	.venv/bin/pip install --quiet --editable .
	.venv/bin/python -m compileall -q compiler
	@touch $@

.venv/installed-dev: pyproject.toml | .venv/bin/pip
	.venv/bin/pip install --quiet --editable ".[dev]"
	.venv/bin/python -m compileall -q compiler
	@touch $@ .venv/installed

.venv/bin/pip:
	$(PYTHON) -m venv .venv
