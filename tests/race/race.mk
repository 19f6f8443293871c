# SPDX-License-Identifier: MIT
#
# Programs for ThreadSanitizer, which Criterion's runner does not survive. See tests/race/run.
# One of them is also a test of endurance, for a build without a sanitizer and any device: see
# mixed.c.

RACE_PROGRAMS := $(addprefix $(BUILD)/tests/race/,queue pool scatter loader descriptors mixed chunks \
	offload)
RACE_SOURCES := $(wildcard tests/race/*.c)
RACE_SUPPORT := $(BUILD)/obj/tests/race/race.o $(BUILD)/obj/tests/race/rings.o \
	$(BUILD)/obj/tests/support/harness/random.o
EXTRA_TEST_SOURCES += $(RACE_SOURCES)

.PHONY: race-programs

race-programs: $(RACE_PROGRAMS) $(if $(HAVE_CUDA),$(BUILD)/tests/libcuda/libcuda.so.1)

$(BUILD)/tests/race/mixed: $(BUILD)/obj/tests/race/usage.o
$(BUILD)/tests/race/chunks: $(BUILD)/obj/tests/support/tensor/volume.o
$(BUILD)/tests/race/chunks: private LIBS += -lzstd

$(RACE_PROGRAMS): $(BUILD)/%: $(BUILD)/obj/%.o $(RACE_SUPPORT) $(LIB_OBJECTS)
	@mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) -Wl,--wrap=io_uring_queue_init,--wrap=io_uring_queue_exit \
		-o $@ $^ $(LIBS)
