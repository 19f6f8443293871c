# SPDX-License-Identifier: MIT
#
# The Python binding. Its tools and its tests' packages live in a virtual environment of their own.

PYTHON ?= python3
VENV ?= $(BUILD)/venv
PYTHON_SOURCES := tools/python/src/pinstage tools/python/hatch_build.py tools/bench/peers \
	tools/bench/loader_rate.py tools/bench/pretrained.py tools/bench/small_tensors.py \
	tools/python/examples

# The extension uses only the stable ABI, so the headers of any Python from 3.10 on will do.
PYTHON_INCLUDE = $(eval PYTHON_INCLUDE := $(shell \
	$(PYTHON) -c 'import sysconfig; print(sysconfig.get_path("include"))'))$(PYTHON_INCLUDE)
EXTENSION_SOURCES := $(wildcard tools/python/native/*.c tools/python/native/*/*.c)
EXTENSION_OBJECTS := $(EXTENSION_SOURCES:%.c=$(BUILD)/obj/%.o)
PYTHON_PACKAGE := $(BUILD)/python/pinstage
PYTHON_MODULES := tools/python/src/pinstage/*.py \
	$(patsubst %/__init__.py,%,$(wildcard tools/python/src/pinstage/*/__init__.py))

# Where the race makes its files, 20 GB of them. It also copies 8 GB to /dev/shm.
BENCH_DIR ?= /var/tmp/pinstage-peers

.PHONY: python python-deps wheel lint-python bench-peers

$(EXTENSION_OBJECTS) $(EXTENSION_SOURCES:%=tidy/%): private ALL_CPPFLAGS += \
	-Itools/python/native -isystem $(PYTHON_INCLUDE)
$(EXTENSION_OBJECTS): private ALL_CFLAGS += -fvisibility=hidden \
	-Werror=implicit-function-declaration

# The library inside it is hidden, so that it cannot be mixed up with another in the process.
$(PYTHON_PACKAGE)/_core.abi3.so: $(EXTENSION_OBJECTS) $(BUILD)/libpinstage.a \
	| $(PYTHON_PACKAGE)/libpinstage-codecs.so
	$(CC) $(ALL_LDFLAGS) -shared -Wl,--exclude-libs,ALL -Wl,-rpath,'$$ORIGIN' -o $@ $^ $(LIBS)

# The codecs' libraries are opened at run time, so auditwheel sees them only as the dependencies of
# this empty one. src/codec/filter/libraries.c finds them through it.
CODEC_LIBS := -lblosc -ldeflate -lisal -llz4 -llzf -lzstd
$(PYTHON_PACKAGE)/libpinstage-codecs.so: tools/python/python.mk
	@mkdir -p $(@D)
	$(CC) $(LDFLAGS) -shared -o $@ -xc /dev/null -xnone -Wl,--no-as-needed $(CODEC_LIBS)

# For PYTHONPATH=build/python. The modules are links, so an edit to one takes effect at once.
python: $(PYTHON_PACKAGE)/_core.abi3.so
	find $(PYTHON_PACKAGE) -xtype l -delete
	ln -sf $(abspath $(wildcard $(PYTHON_MODULES))) $(PYTHON_PACKAGE)

python-deps:
	tools/packaging/install-deps python3-dev python3-venv
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --no-compile -r tests/python/requirements.txt

# pip links the library against this machine's libraries, and auditwheel adds those.
wheel:
	rm -rf $(BUILD)/wheel $(BUILD)/bare-wheel
	MAKEFLAGS= $(VENV)/bin/pip wheel --quiet --wheel-dir $(BUILD)/bare-wheel tools/python/
	PATH='$(abspath $(VENV))/bin':"$$PATH" auditwheel repair --wheel-dir $(BUILD)/wheel \
		$(BUILD)/bare-wheel/*.whl
	$(VENV)/bin/abi3audit --strict $(BUILD)/bare-wheel/*.whl

lint-python:
	$(VENV)/bin/ruff check --no-cache $(PYTHON_SOURCES) tests/python tests/frameworks tests/urls tests/package
	$(VENV)/bin/ruff format --no-cache --check $(PYTHON_SOURCES) tests/python tests/frameworks tests/urls tests/package
	$(VENV)/bin/mypy --cache-dir $(BUILD)/mypy --config-file tools/python/mypy.ini $(PYTHON_SOURCES)

bench-peers: python-deps url-deps $(BUILD)/pinstage
	$(VENV)/bin/pip install --quiet --upgrade -r tools/bench/peers/requirements.txt
	MAKEFLAGS= $(VENV)/bin/pip install --quiet --force-reinstall tools/python/
	$(VENV)/bin/python tools/bench/peers/race.py '$(BENCH_DIR)' $(BENCH_FLAGS)
	$(VENV)/bin/python tools/bench/peers/gather.py '$(BENCH_DIR)'
	$(VENV)/bin/python tools/bench/peers/packed.py '$(BENCH_DIR)' $(BUILD)/pinstage
	$(VENV)/bin/python tools/bench/peers/shards.py '$(BENCH_DIR)'
	$(VENV)/bin/python tools/bench/peers/checkpoints.py '$(BENCH_DIR)'
	$(VENV)/bin/python tools/bench/peers/volumes.py '$(BENCH_DIR)'
	$(VENV)/bin/python tools/bench/peers/offload.py '$(BENCH_DIR)'
	PATH='$(abspath $(URL_DEPS))/seaweedfs/bin':"$$PATH":/usr/sbin \
		$(VENV)/bin/python tools/bench/peers/urls.py '$(BENCH_DIR)'

-include $(EXTENSION_OBJECTS:.o=.d)
