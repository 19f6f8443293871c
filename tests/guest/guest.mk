# SPDX-License-Identifier: MIT
#
#   tests/guest/suite    tests that need a machine of their own; tests/guest/run boots one
#   tests/guest/vmlinuz  its kernel, which "make guest-deps" fetches

GUEST_SOURCES := $(wildcard tests/guest/*.c)
EXTRA_TEST_SOURCES += $(GUEST_SOURCES)

.PHONY: guest-deps

guest-deps: $(BUILD)/tests/guest/vmlinuz
	tools/packaging/install-deps qemu-system-x86 busybox-static cpio

# After deps, because apt takes one caller at a time.
$(BUILD)/tests/guest/vmlinuz: | deps
	tools/packaging/fetch-guest-kernel $@

test-programs: $(if $(SANITIZE),,$(if $(HAVE_CUDA),$(BUILD)/tests/guest/suite))

$(BUILD)/tests/guest/suite: $(LIB_OBJECTS) \
	$(call test_objects,$(GUEST_SOURCES) $(filter tests/support/%,$(SUITE_SOURCES)))
	@mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) $(WRAPPED:%=-Wl,--wrap=%) -o $@ $^ $(LIBS) -lcriterion \
		-l:libOpenCL.so.1
