# SPDX-License-Identifier: MIT
#
# The Python binding. Its tools and its tests' packages live in a virtual environment of their own.

PYTHON ?= python3
VENV ?= $(BUILD)/venv
PYTHON_SOURCES := tools/python/src/pinstage tools/python/hatch_build.py tools/bench/peers

# Where the race makes its files, 12 GB of them. It also copies 8 GB to /dev/shm.
BENCH_DIR ?= /var/tmp/pinstage-peers

.PHONY: python-deps wheel lint-python bench-peers

python-deps:
	tools/packaging/install-deps python3-venv
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --no-compile -r tests/python/requirements.txt

# pip links the library against this machine's liburing, libnuma and Jansson; auditwheel adds those.
wheel:
	rm -rf $(BUILD)/wheel $(BUILD)/bare-wheel
	MAKEFLAGS= $(VENV)/bin/pip wheel --quiet --wheel-dir $(BUILD)/bare-wheel tools/python/
	PATH='$(abspath $(VENV))/bin':"$$PATH" auditwheel repair --wheel-dir $(BUILD)/wheel \
		$(BUILD)/bare-wheel/*.whl

lint-python:
	$(VENV)/bin/ruff check --no-cache $(PYTHON_SOURCES) tests/python
	$(VENV)/bin/ruff format --no-cache --check $(PYTHON_SOURCES) tests/python
	$(VENV)/bin/mypy --cache-dir $(BUILD)/mypy --config-file tools/python/mypy.ini $(PYTHON_SOURCES)

bench-peers: python-deps
	$(VENV)/bin/pip install --quiet --upgrade -r tools/bench/peers/requirements.txt
	MAKEFLAGS= $(VENV)/bin/pip install --quiet --force-reinstall tools/python/
	$(VENV)/bin/python tools/bench/peers/race.py '$(BENCH_DIR)' $(BENCH_FLAGS)
