PYTHON ?= python3
BIN := .venv/bin
# The tests compare all three backends. These are the versions that they are run on.
DEVELOPMENT := --use-pep517 -e '.[jax,onnx,ctranslate2,pretrained,tensorboard,dev,docs]' jax==0.10.2 torch==2.13.0
PYTEST = OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist worksteal
# Compiling makes tests slow on TensorFlow and JAX, so there all but these wait for test-all.
CORE := tests/layers/test_formulas.py tests/layers/test_masks.py
EXPORT := tests/test_export.py tests/test_exported_folders.py
# The workers compile many of the same small programs, and so do later runs.
JAX := KERAS_BACKEND=jax JAX_COMPILATION_CACHE_DIR=$(CURDIR)/.venv/jax-cache \
	JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS=0
# These flags halve the time of compiling. An XLA that lacks one of them aborts, as does
# TensorFlow's, which runs what JAX exports.
QUICK_JAX := $(JAX) \
	XLA_FLAGS='--xla_cpu_use_fusion_emitters=false --xla_cpu_parallel_codegen_split_count=1'

.PHONY: demo test test-all test-ci test-slow test-thorough test-jax test-tensorflow
.PHONY: test-addons test-lowest test-site test-install lint docs bench

demo: .venv/installed
	$(BIN)/keras-attn translate

test: .venv/installed-dev
	KERAS_BACKEND=torch $(PYTEST) -m 'not slow'
	KERAS_BACKEND=tensorflow $(PYTEST) -m 'not once' $(CORE)
	$(QUICK_JAX) $(PYTEST) -m 'not once' $(CORE)

test-all: test test-slow test-jax test-tensorflow

# On JAX and TensorFlow, `test_gpu_conditions.py` trains every layer and model.
test-ci: SOME := tests/test_gpu_conditions.py tests/test_keras_internals.py tests/recipes \
	tests/promises/test_saved_files.py tests/layers/test_crf.py tests/layers/test_fast_paths.py \
	tests/distributing/test_mirrored.py
test-ci: test-all

test-slow: .venv/installed-dev
	KERAS_BACKEND=torch $(PYTEST) -m 'slow and not thorough'

test-thorough: .venv/installed-dev
	KERAS_BACKEND=torch $(PYTEST) -m thorough
	KERAS_BACKEND=tensorflow $(PYTEST) -m 'thorough and not once'
	$(JAX) $(PYTEST) -m 'thorough and not once'

test-jax: .venv/installed-dev
	$(QUICK_JAX) $(PYTEST) -m 'not (once or thorough)' $(CORE:%=--ignore=%) $(EXPORT:%=--ignore=%) $(SOME)
	$(JAX) $(PYTEST) -m 'not (once or thorough)' $(EXPORT)

test-tensorflow: .venv/installed-dev
	KERAS_BACKEND=tensorflow $(PYTEST) $(CORE:%=--ignore=%) $(SOME) $(if $(SOME),$(EXPORT)) \
		-m 'not thorough and (not once or (recipe and not slow))'

test-addons: .venv/installed-dev .venv-addons/installed
	ADDONS_PYTHON=.venv-addons/bin/python $(BIN)/pytest -q tests/test_moving.py -k addons

# Each dependency is at the lowest version that pyproject.toml allows. That TensorFlow's oneDNN gets
# some products wrong, which the concat score and the forecaster have to avoid.
test-lowest: BIN := .venv-lowest/bin
test-lowest: .venv-lowest/installed
	KERAS_BACKEND=torch $(PYTEST) -m 'not slow'
	KERAS_BACKEND=tensorflow TF_ENABLE_ONEDNN_OPTS=1 $(PYTEST) -m 'not once' $(CORE) tests/models/test_forecaster.py

test-site: docs
	$(BIN)/pytest -q tests/site_in_browser.py tests/explorer_in_browser.py

test-install: .venv/installed-dev
	.ci/try-install wheel

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: .venv/installed-dev
	$(BIN)/mkdocs build --strict

# A peer that cannot be installed does not stop the run: the table says that it is missing.
bench: .venv/installed-dev
	-$(BIN)/pip install --quiet fastersom torchsom
	-$(MAKE) .venv-joeynmt/installed
	$(BIN)/python benchmarks/bench.py --publish

.venv-joeynmt/installed:
	$(PYTHON) -m venv .venv-joeynmt
	.venv-joeynmt/bin/pip install --quiet joeynmt==2.3.0 torch==2.13.0 importlib_metadata
	touch $@

.venv-lowest/installed: pyproject.toml
	$(PYTHON) -m venv .venv-lowest
	sed -n '/^dependencies/,/^]/s/^ *"\([a-z-]*\)>=\([0-9.]*\).*/\1==\2/p' $< >.venv-lowest/lowest.txt
	echo 'tensorflow-metadata<1.17' >>.venv-lowest/lowest.txt  # for TensorFlow 2.18's protobuf
	.venv-lowest/bin/pip install --quiet --use-pep517 -c .venv-lowest/lowest.txt -e '.[tensorboard,dev]' torch==2.13.0
	touch $@

.venv-addons/installed:
	$(PYTHON) -m venv .venv-addons
	.venv-addons/bin/pip install --quiet tensorflow==2.15.1 tensorflow-addons==0.23.0
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet -e .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet $(DEVELOPMENT)
	touch $@ .venv/installed
