PYTHON ?= python3
BIN := .venv/bin
# tests/conftest.py gives the order of the files.
PYTEST := $(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1
CORE_TESTS := tests/task/test_locomotion.py tests/task/test_walk.py tests/task/test_terrain.py tests/task/test_measures.py \
	tests/robot/test_checks.py tests/train/test_compiled.py tests/train/test_starts.py tests/study/test_halving.py \
	tests/task/test_soundness.py tests/design tests/test_extras.py

.PHONY: run test test-oldest lint format wheel-check bench bench-sbx

run: .venv/.installed
	$(BIN)/sweeprun launch robots/*.xml --steps 150k

test: .venv/.installed-dev
	$(BIN)/python -m compileall -q sweeprun  # the tests start hundreds of Pythons
	$(PYTEST)

# The oldest libraries lie in a folder of their own, ahead of those in .venv.
test-oldest: .venv/oldest/.installed
	PYTHONPATH=$(CURDIR)/.venv/oldest $(PYTEST) $(CORE_TESTS)

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

format: .venv/.installed-dev
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

wheel-check: .venv/.installed
	bash .ci/wheel-check

bench: .venv/.installed-dev
	$(ONE_THREAD) $(BIN)/python -m benchmarks.engines
	$(BIN)/python -m benchmarks.processes

bench-sbx: .venv/.installed-dev
	$(PYTHON) -m venv .venv-sbx
	.venv-sbx/bin/pip install --quiet -c constraints.txt torch mujoco imageio sbx-rl
	$(BIN)/python -m benchmarks.sbx_speed .venv-sbx/bin/python

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -c constraints.txt -e .
	touch $@

.venv/.installed-dev: .venv/.installed
	$(BIN)/pip install --quiet -c constraints.txt -e ".[dev]"
	touch $@

.venv/oldest/.installed: .venv/.installed-dev
	$(BIN)/pip install --quiet --upgrade --no-deps --target .venv/oldest \
		mujoco==3.3.0 gymnasium==1.2.0 stable-baselines3==2.7.0 etils importlib_resources \
		trimesh==4.6.0 pycollada==0.9 optuna==4.7.0 cmaes==0.12.0 jinja2==3.1.6 matplotlib==3.8.4 pandas==2.2.2 pytz tzdata \
		tensorboard==2.20.0 imageio-ffmpeg==0.6.0
	touch $@
