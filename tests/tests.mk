# SPDX-License-Identifier: MIT
#
#   tests/suite                 the library through its public headers, on one device a run
#   tests/unit                  its internals, and OpenCL drivers that it plays itself
#   tests/describe              names a device, or says why there is none
#   tests/libcuda/libcuda.so.1  a stand-in for the CUDA driver

CUDA_TEST_SOURCES := $(wildcard tests/libcuda/*.c tests/support/cuda*.c tests/device/cuda/*.c \
	tests/region/*cuda*.c)
STANDIN_SOURCES := $(if $(HAVE_CUDA),$(wildcard tests/libcuda/*.c))
SUITE_SOURCES := $(filter-out $(if $(HAVE_CUDA),,$(CUDA_TEST_SOURCES)), $(wildcard \
	$(patsubst %,tests/%/*.c,support base io device device/* region stage tensor loader fault)))
UNIT_SOURCES := $(wildcard tests/unit/*.c)

test_objects = $(1:%.c=$(BUILD)/obj/%.o)

# The calls that tests/support/ watches or spoils.
WRAPPED = $(shell nm $(call test_objects,$(wildcard tests/support/spoil*.c)) | \
	sed -n 's/.* T __wrap_//p')

# A folder with programs of its own adds them to test-programs, and their sources to
# EXTRA_TEST_SOURCES.
EXTRA_TEST_SOURCES :=
-include $(wildcard tests/*/*.mk)

TEST_C_SOURCES := $(sort $(STANDIN_SOURCES) $(SUITE_SOURCES) $(UNIT_SOURCES) \
	$(EXTRA_TEST_SOURCES) tests/describe.c)

.PHONY: test test-programs

test: all test-programs
	tests/run $(BUILD)

test-programs: $(BUILD)/tests/suite $(BUILD)/tests/describe \
	$(if $(UNIT_SOURCES),$(BUILD)/tests/unit) \
	$(if $(HAVE_CUDA),$(BUILD)/tests/libcuda/libcuda.so.1)

$(call test_objects,$(TEST_C_SOURCES)): private ALL_CPPFLAGS += -Itests
$(call test_objects,$(UNIT_SOURCES)): private ALL_CPPFLAGS += -Isrc
# Else its thread-locals are on the heap, and glibc frees them under a lock that TSan cannot see.
$(call test_objects,$(STANDIN_SOURCES)): private ALL_CFLAGS += -fvisibility=hidden \
	-ftls-model=initial-exec

$(BUILD)/tests/suite: $(call test_objects,$(SUITE_SOURCES)) $(LIB_OBJECTS)
	@mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) $(WRAPPED:%=-Wl,--wrap=%) -o $@ $^ $(LIBS) -lcriterion \
		-l:libOpenCL.so.1

$(BUILD)/tests/unit: $(call test_objects,$(UNIT_SOURCES)) $(LIB_OBJECTS)
	@mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) -o $@ $^ $(LIBS) -lcriterion

$(BUILD)/tests/describe: $(call test_objects,tests/describe.c) $(LIB_OBJECTS)
	@mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) -o $@ $^ $(LIBS)

$(BUILD)/tests/libcuda/libcuda.so.1: $(call test_objects,$(STANDIN_SOURCES))
	@mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) -shared -Wl,-soname,$(@F) -Wl,-z,nodelete -o $@ $^

-include $(TEST_C_SOURCES:%.c=$(BUILD)/obj/%.d)
