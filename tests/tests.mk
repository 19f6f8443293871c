# SPDX-License-Identifier: MIT
#
#   tests/suite                 the library through its public headers, on one device a run
#   tests/unit                  its internals, and OpenCL drivers that it plays itself
#   tests/describe              names a device, or says why there is none
#   tests/libcuda/libcuda.so.1  a stand-in for the CUDA driver

# Every C file under tests/ is part of the suite, except in these folders, which have programs of
# their own. A file with "cuda" in its path is left out of a build without CUDA.
PROGRAM_FOLDERS := abi fuzz guest libcuda man package python race tool unit

needs_cuda = $(foreach file,$1,$(if $(findstring cuda,$(file)),$(file)))
TEST_TREE := $(sort $(shell find tests -mindepth 2 -name '*.c'))
TEST_TREE := $(filter-out $(if $(HAVE_CUDA),,$(call needs_cuda,$(TEST_TREE))),$(TEST_TREE))
SUITE_SOURCES := $(filter-out $(addsuffix /%,$(PROGRAM_FOLDERS:%=tests/%)),$(TEST_TREE))
STANDIN_SOURCES := $(filter tests/libcuda/%,$(TEST_TREE)) $(KERNEL_SOURCES)
UNIT_SOURCES := $(filter tests/unit/%,$(TEST_TREE))

test_objects = $(1:%.c=$(BUILD)/obj/%.o)

# The linker sends these functions to the wrappers that watch them or make them fail.
WRAPPED = $(shell nm $(call test_objects,$(filter tests/support/%,$(SUITE_SOURCES))) | \
	sed -n 's/.* T __wrap_//p')

# A folder with programs of its own adds them to test-programs, and their sources to
# EXTRA_TEST_SOURCES.
EXTRA_TEST_SOURCES :=
-include $(wildcard tests/*/*.mk)

TEST_C_SOURCES := $(sort $(STANDIN_SOURCES) $(SUITE_SOURCES) $(UNIT_SOURCES) \
	$(EXTRA_TEST_SOURCES) tests/describe.c)

.PHONY: check test test-programs

check: $(addprefix $(BUILD)/tests/,unit suite describe)
	@tests/run $(BUILD) unit host
	@echo 'The quick tests passed. "make test" also tests the GPUs, the command and the manual.'

test: all test-programs
	tests/run $(BUILD)

test-programs: $(BUILD)/tests/suite $(BUILD)/tests/describe \
	$(if $(UNIT_SOURCES),$(BUILD)/tests/unit) \
	$(if $(HAVE_CUDA),$(BUILD)/tests/libcuda/libcuda.so.1)

$(call test_objects,$(TEST_C_SOURCES)): private ALL_CPPFLAGS += -Itests
$(call test_objects,$(UNIT_SOURCES) $(STANDIN_SOURCES)): private ALL_CPPFLAGS += -Isrc
# Else its thread-locals are on the heap, and glibc frees them under a lock that TSan cannot see.
$(call test_objects,$(STANDIN_SOURCES)): private ALL_CFLAGS += -fvisibility=hidden \
	-ftls-model=initial-exec

$(BUILD)/tests/suite: $(call test_objects,$(SUITE_SOURCES)) $(LIB_OBJECTS)
	@mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) $(WRAPPED:%=-Wl,--wrap=%) -o $@ $^ $(LIBS) -lcriterion \
		-ldeflate -lzstd -l:libOpenCL.so.1

$(BUILD)/tests/unit: $(call test_objects,$(UNIT_SOURCES)) $(LIB_OBJECTS)
	@mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) -o $@ $^ $(LIBS) -lcriterion

$(BUILD)/tests/describe: $(call test_objects,tests/describe.c) $(LIB_OBJECTS)
	@mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) -o $@ $^ $(LIBS)

$(BUILD)/tests/libcuda/libcuda.so.1: $(call test_objects,$(STANDIN_SOURCES))
	@mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) -shared -Wl,-soname,$(@F) -Wl,-z,nodelete -o $@ $^

# The command's tests meet PoCL's leak too.
ifneq ($(findstring address,$(SANITIZE)),)
$(BUILD)/pinstage: $(BUILD)/obj/tests/support/harness/leaks.o
endif

-include $(TEST_C_SOURCES:%.c=$(BUILD)/obj/%.d)
