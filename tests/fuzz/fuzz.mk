# SPDX-License-Identifier: MIT
#
# A libFuzzer target for each parser. "make fuzz-programs" builds them with clang, in a build of
# their own at $(BUILD)/fuzz. See tests/fuzz/run.

FUZZ_CC ?= clang
FUZZ_TARGETS := $(addprefix tests/fuzz/,safetensors index npy gguf zip pickle pytorch_legacy \
	tar megatron filters zarr compressed packed blocks replies)
EXTRA_TEST_SOURCES += $(wildcard tests/fuzz/*.c)

.PHONY: fuzz-programs

$(patsubst %,$(BUILD)/obj/tests/fuzz/%.o,tar megatron filters zarr compressed packed blocks \
	replies): \
	private ALL_CPPFLAGS += -Isrc
$(BUILD)/tests/fuzz/compressed: private LIBS += -ldeflate -lzstd

fuzz-programs:
	$(MAKE) BUILD=$(BUILD)/fuzz CC=$(FUZZ_CC) CUDA_HOME= CFLAGS='-O1 -g' \
		SANITIZE=fuzzer-no-link,address,undefined $(FUZZ_TARGETS:%=$(BUILD)/fuzz/%)

$(FUZZ_TARGETS:%=$(BUILD)/%): $(BUILD)/%: $(BUILD)/obj/%.o $(BUILD)/obj/tests/fuzz/fuzz.o \
	$(BUILD)/obj/tests/fuzz/records.o $(LIB_OBJECTS)
	@mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) -fsanitize=fuzzer -o $@ $^ $(LIBS)
