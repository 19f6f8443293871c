# SPDX-License-Identifier: MIT
#
# Building and trying it:
#   make              build the library and the command, in build/
#   make deps         install what building and testing need (Debian, Ubuntu)
#   make demo         build, then load and verify a file; the build's output goes to a log
#   make python       build the Python binding, to be imported with PYTHONPATH=build/python
#   make kernels      regenerate the PTX after a change in src/device/kernels; this needs clang
#
# Testing:
#   make check        run the quick tests, which need no GPU and take under a minute
#   make test         run all tests, on every back end that is present; tests/run lists them
#   make guest-deps   install QEMU and fetch a kernel, for the tests that boot a machine
#   make python-deps  make a virtual environment with what the binding's checks need
#   make url-deps     install nginx and SeaweedFS, and fetch a model, for the tests of URLs
#   make lint         check the layers, and run clang-format, clang-tidy, shellcheck and mandoc
#   make lint-python  run ruff and mypy
#   make abi-check    compare the ABI with its baseline, which "make abi-baseline" rewrites
#   make bench-peers  compare the binding's speed with that of other loaders, on a GPU
#
# Installing:
#   make install      install, under PREFIX, LIBDIR and DESTDIR; "make uninstall" undoes it
#   make wheel        pack the binding with every library that it needs, in build/wheel/
#   make dist         pack a reproducible tarball, in build/
#   make deb          pack Debian packages, in build/deb/; "make deb-deps" installs the tools
#
# SANITIZE=address,undefined builds with those sanitizers; give it a BUILD of its own.
# CUDA_HOME says where include/cuda.h is; CUDA_HOME= leaves CUDA out.

VERSION := $(shell sed -n 's/.*PINSTAGE_VERSION "\(.*\)"/\1/p' include/pinstage/common.h)
SONAME := libpinstage.so.1

BUILD ?= build
CFLAGS ?= -O2 -g
OBJCOPY ?= objcopy
CUDA_HOME ?= $(patsubst %/include/cuda.h,%,$(firstword \
	$(wildcard /usr/local/cuda/include/cuda.h /opt/cuda/include/cuda.h /usr/include/cuda.h)))

ifneq ($(and $(CUDA_HOME),$(wildcard $(CUDA_HOME)/include/cuda.h)),)
HAVE_CUDA := yes
CUDA_CPPFLAGS := -DPS_HAVE_CUDA $(if $(filter /usr,$(CUDA_HOME)),,-isystem $(CUDA_HOME)/include)
endif
WITHOUT_CUDA := cuda.h was not found, so this build has no CUDA. Set CUDA_HOME to add it.

WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wundef -Wvla -Wwrite-strings -Wpointer-arith \
	-Wstrict-prototypes -Wmissing-prototypes $(if $(WERROR),-Werror)
SANITIZERS := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all \
	-fno-omit-frame-pointer)
ALL_CPPFLAGS = -D_GNU_SOURCE -DCL_TARGET_OPENCL_VERSION=120 -Iinclude $(CUDA_CPPFLAGS) $(CPPFLAGS)
ALL_CFLAGS = -std=c11 -pthread -fPIC $(WARNINGS) $(SANITIZERS) $(CFLAGS)
ALL_LDFLAGS = -pthread $(SANITIZERS) $(CFLAGS) $(LDFLAGS)
LIBS := -luring -lnuma -ljansson -ldl

NEEDS_CUDA_H := $(filter-out %/interop.c,$(wildcard src/device/cuda/*.c))
LIB_SOURCES := $(filter-out $(if $(HAVE_CUDA),,$(NEEDS_CUDA_H)) \
	src/device/kernels/scatter.c src/device/kernels/cast.c,$(sort $(shell find src -name '*.c')))
TOOL_SOURCES := $(wildcard tools/pinstage/*.c tools/pinstage/*/*.c tools/pinstage/*/*/*.c)
LIB_OBJECTS := $(LIB_SOURCES:%.c=$(BUILD)/obj/%.o)
TOOL_OBJECTS := $(TOOL_SOURCES:%.c=$(BUILD)/obj/%.o)

.PHONY: all deps demo lint clean FORCE
.DELETE_ON_ERROR:

all: $(BUILD)/pinstage $(BUILD)/libpinstage.so $(BUILD)/libpinstage.a

# Rewritten only when the flags change, so that everything is rebuilt exactly then.
FLAGS := $(subst ','\'',$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) $(ALL_LDFLAGS))
$(BUILD)/flags: FORCE | $(filter deps,$(MAKECMDGOALS))
	@mkdir -p $(@D)
	@echo '$(FLAGS)' | cmp -s - $@ || { echo '$(FLAGS)' >$@; \
		$(if $(HAVE_CUDA),,echo '$(WITHOUT_CUDA)';) }

$(LIB_OBJECTS): private ALL_CPPFLAGS += -Isrc
$(LIB_OBJECTS): private ALL_CFLAGS += -fvisibility=hidden
$(TOOL_OBJECTS): private ALL_CPPFLAGS += -Itools/pinstage

$(BUILD)/obj/%.o: %.c $(BUILD)/flags
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -MMD -MP -c -o $@ $<

include src/device/kernels/kernels.mk

$(BUILD)/$(SONAME): $(LIB_OBJECTS) src/libpinstage.map
	$(CC) $(ALL_LDFLAGS) -shared -Wl,-soname,$(SONAME) -Wl,--version-script=src/libpinstage.map \
		-o $@ $(LIB_OBJECTS) $(LIBS)

$(BUILD)/libpinstage.so: $(BUILD)/$(SONAME)
	ln -sf $(SONAME) $@

# One object whose internal symbols are local: the archive exports what the shared library does.
$(BUILD)/libpinstage.a: $(LIB_OBJECTS)
	$(CC) -r -nostdlib -o $(BUILD)/obj/libpinstage.o $^
	$(OBJCOPY) --localize-hidden $(BUILD)/obj/libpinstage.o
	$(AR) rcs $@ $(BUILD)/obj/libpinstage.o

$(BUILD)/pinstage: $(TOOL_OBJECTS) $(BUILD)/libpinstage.a
	$(CC) $(ALL_LDFLAGS) -o $@ $^ $(LIBS)

# Only the demo keeps a log: "sudo make deps" must not leave a build directory that root owns.
deps:
	$(if $(filter demo,$(MAKECMDGOALS)),@tools/packaging/with-log $(BUILD)/deps.log \
		'Installing missing packages') tools/packaging/install-deps

# The demo builds with a make of its own, so it waits for other goals that build the same files.
demo: | $(filter-out demo clean,$(MAKECMDGOALS))
	@tools/packaging/with-log $(BUILD)/build.log 'Building $(BUILD)/pinstage' \
		$(MAKE) $(if $(filter -j%,$(MAKEFLAGS)),,-j"$$(nproc)") $(BUILD)/pinstage
	$(if $(HAVE_CUDA),,@echo '$(WITHOUT_CUDA)')
	@head -c 268435456 /dev/urandom >$(BUILD)/demo.bin
	@echo 'Loading 256 MiB of random data: $(BUILD)/pinstage load $(BUILD)/demo.bin --verify'
	@trap 'rm $(BUILD)/demo.bin' EXIT; $(BUILD)/pinstage load $(BUILD)/demo.bin --verify

clean:
	rm -rf $(BUILD)

include tests/tests.mk
include tools/packaging/packaging.mk
include tools/python/python.mk

wheel lint-python: | $(filter python-deps,$(MAKECMDGOALS))

C_FILES = $(shell find include src tools tests man -name '*.[ch]')
SCRIPTS = $(shell grep -rlE '^#!.*\b(ba)?sh$$' .ci src tools tests)
TIDIED := $(LIB_SOURCES) $(TOOL_SOURCES) $(EXTENSION_SOURCES) $(TEST_C_SOURCES) \
	$(wildcard man/examples/*.c)
TIDIED := $(filter-out $(if $(HAVE_CUDA),,man/examples/cuda%),$(TIDIED))
TIDIED := $(filter-out $(if $(wildcard /usr/include/EGL/egl.h),,%/cuda_opengl.c),$(TIDIED))

lint: $(TIDIED:%=tidy/%) lint-kernels
	CC='$(CC)' tests/layers
	clang-format --dry-run --Werror $(C_FILES)
	shellcheck -x $(SCRIPTS) tools/packaging/completion.bash
	mandoc -Tlint -Wwarning man/man?/*

# The analyser follows each function for so many steps. Its own default of 225000 takes up to three
# times as long, which CI has no time for.
ANALYSER_STEPS ?= 75000

tidy/%: FORCE
	clang-tidy --quiet $* -- -std=c11 $(ALL_CPPFLAGS) -Isrc -Itests -Itools/pinstage \
		-Xclang -analyzer-config -Xclang max-nodes=$(ANALYSER_STEPS)

-include $(LIB_OBJECTS:.o=.d) $(TOOL_OBJECTS:.o=.d)
