# Each target sets up what it needs, in virtual environments inside this folder.
PYTHON ?= python3
BIN := .venv/bin
OLDEST := .venv-oldest/bin
ALONE := .venv-alone/bin
# Pinned for the tests alone. Set TORCH=torch for the newest release.
TORCH ?= torch==2.13.0
PYTEST := -m pytest -q -p no:cacheprovider

.PHONY: demo test test-slow test-published test-oldest test-alone test-gpu lint benchmark-gpu $(addprefix test-,tensorflow jax torch)
.PHONY: test-clients oldest-tensorflow oldest-jax

demo: .venv/installed
	$(BIN)/python recipes/wmt_en_de.py --demo

# A process has one backend, so each gets a run of its own, side by side.
test: .venv/installed-for-tests
	$(MAKE) --no-print-directory --jobs 3 --keep-going --output-sync test-tensorflow test-jax test-torch

test-tensorflow test-jax test-torch: test-%: .venv/installed-for-tests
	KERAS_BACKEND=$* $(BIN)/python $(PYTEST) $(ARGS)

SLOW ?= slow and not (published or clients)
test-slow:
	$(MAKE) --no-print-directory test ARGS="-m '$(SLOW)'"

# One backend at a time, as the largest model is in memory twice.
test-published: .venv/installed-for-tests
	$(MAKE) --no-print-directory test-torch test-tensorflow test-jax ARGS="-m published -s tests/published tests/pretrained tests/test_docs.py"

# A real Weblate and a real nginx, on loopback. docs/testing.md lists the programs that they need.
test-clients: .venv/installed-for-tests .venv-weblate/installed
	$(MAKE) --no-print-directory test-torch ARGS="-m clients tests/clients $(ARGS)"

# The lowest supported releases, keras-nlp, and the TensorFlow of TF Serving 2.20.
test-oldest: .venv/installed-for-tests .venv-oldest/installed
	$(MAKE) --no-print-directory --jobs 2 --keep-going --output-sync oldest-tensorflow oldest-jax

oldest-tensorflow:
	KERAS_BACKEND=tensorflow $(OLDEST)/python $(PYTEST) $(ARGS)

oldest-jax:
	KERAS_BACKEND=jax $(OLDEST)/python $(PYTEST) tests/test_keras_nlp.py tests/layers tests/decoding
	KERAS_BACKEND=jax $(OLDEST)/python $(PYTEST) tests/data tests/evaluation --backend-free-on jax
	KERAS_BACKEND=tensorflow KERAS_TRANSFORMER_SERVER_PYTHON=$(abspath $(OLDEST))/python \
		$(BIN)/python $(PYTEST) tests/export -k servers_tensorflow

# The layers after `pip install --no-deps`, in an environment that has only Keras and JAX.
test-alone: .venv-alone/installed
	$(ALONE)/pip install --quiet --no-deps --force-reinstall .
	rm -rf build
	KERAS_BACKEND=jax $(ALONE)/python -I tests/layers_alone.py

lint: .venv/installed-for-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# These two install nothing: PYTHON needs the frameworks' builds for your GPU.
test-gpu:
	KERAS_TRANSFORMER_TEST_GPU=1 $(PYTHON) $(PYTEST) -m "" tests/gpu $(ARGS)

benchmark-gpu: HALF := --precision mixed_bfloat16
benchmark-gpu:
	$(if $(and $(TRAIN),$(TEST)),,$(error Pass TRAIN="train.en train.de" TEST="test.en test.de"))
	$(PYTHON) -m benchmarks.training $(TRAIN) --preset base $(HALF) \
		--keras-nlp-python $(or $(KERAS_NLP_PYTHON),$(PYTHON))
	$(PYTHON) -m benchmarks.training $(TRAIN) --preset big $(HALF) --micro-batch-tokens 6400 \
		--steps 2 --repeats 0 --only "ours on jax" "ours on tensorflow" "ours on torch"
	$(PYTHON) -m benchmarks.decoding base $(TEST) --train $(TRAIN) $(HALF)

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-for-tests: .venv/installed
	$(BIN)/pip install --quiet "$(TORCH)" --editable ".[test,lint]"
	touch $@

# This package is left out of it, so that an export can be shown to run without it.
.venv-oldest/installed: tests/oldest-requirements.txt
	$(PYTHON) -m venv .venv-oldest
	$(OLDEST)/pip install --quiet --requirement $<
	touch $@

.venv-alone/installed:
	$(PYTHON) -m venv .venv-alone
	$(ALONE)/pip install --quiet "keras<3.17" jax
	touch $@

.venv-weblate/installed:
	$(PYTHON) -m venv .venv-weblate
	.venv-weblate/bin/pip install --quiet "weblate[postgres]==5.14.3" "PyGObject<3.51" "django-otp<1.7"
	touch $@
