PYTHON ?= python3
BIN := .venv/bin
# The tests compare all three backends. This version of PyTorch is the one that they are run on.
DEVELOPMENT := -e '.[jax,dev,docs]' torch==2.13.0
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist worksteal
# Compiling makes tests slow on TensorFlow and JAX, so there all but these wait for test-all.
CORE := tests/layers/test_formulas.py tests/layers/test_masks.py
# The workers compile many of the same small programs, and so do later runs.
JAX := KERAS_BACKEND=jax JAX_COMPILATION_CACHE_DIR=$(CURDIR)/.venv/jax-cache \
	JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS=0

.PHONY: demo test test-all test-slow test-thorough test-jax test-tensorflow lint docs bench

demo: .venv/installed
	$(BIN)/keras-attn translate

test: .venv/installed-dev
	KERAS_BACKEND=torch $(PYTEST) -m 'not slow'
	KERAS_BACKEND=tensorflow $(PYTEST) -m 'not once' $(CORE)
	$(JAX) $(PYTEST) -m 'not once' $(CORE)

test-all: test test-slow test-jax test-tensorflow

test-slow: .venv/installed-dev
	KERAS_BACKEND=torch $(PYTEST) -m 'slow and not thorough'

test-thorough: .venv/installed-dev
	KERAS_BACKEND=torch $(PYTEST) -m thorough

test-jax: .venv/installed-dev
	$(JAX) $(PYTEST) -m 'not once' $(CORE:%=--ignore=%)

test-tensorflow: .venv/installed-dev
	KERAS_BACKEND=tensorflow $(PYTEST) -m 'not once' $(CORE:%=--ignore=%)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: .venv/installed-dev
	$(BIN)/mkdocs build --strict

# A peer that cannot be installed does not stop the run: the table says that it is missing.
bench: .venv/installed-dev
	-$(BIN)/pip install --quiet fastersom minisom
	-$(MAKE) .venv-joeynmt/installed
	$(BIN)/python benchmarks/bench.py --publish

.venv-joeynmt/installed:
	$(PYTHON) -m venv .venv-joeynmt
	.venv-joeynmt/bin/pip install --quiet joeynmt==2.3.0 torch==2.13.0 importlib_metadata
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet -e .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet $(DEVELOPMENT)
	touch $@ .venv/installed
