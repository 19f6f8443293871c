# SPDX-License-Identifier: MIT
#
#   tests/guest/suite        tests that need a machine of their own; tests/guest/run boots one
#   tests/guest/faulty_fuse  a FUSE filesystem for them
#   tests/guest/kernel/      the machine's kernel and modules, which "make guest-deps" fetches

GUEST_SOURCES := $(wildcard tests/guest/*.c)
FUSE_SOURCES := $(if $(shell pkg-config --exists fuse3 2>/dev/null && echo yes), \
	tests/guest/fuse/faulty_fuse.c)
EXTRA_TEST_SOURCES += $(GUEST_SOURCES) $(FUSE_SOURCES)

.PHONY: guest-deps

guest-deps: $(BUILD)/tests/guest/kernel/vmlinuz
	tools/packaging/install-deps qemu-system-x86 busybox-static cpio e2fsprogs libfuse3-dev

# After deps, because apt takes one caller at a time.
$(BUILD)/tests/guest/kernel/vmlinuz: | deps
	tools/packaging/fetch-guest-kernel $(@D) fuse loop overlay

GUEST_PROGRAMS := $(BUILD)/tests/guest/suite $(if $(FUSE_SOURCES),$(BUILD)/tests/guest/faulty_fuse)
test-programs: $(if $(SANITIZE),,$(if $(HAVE_CUDA),$(GUEST_PROGRAMS)))

$(BUILD)/tests/guest/faulty_fuse: $(call test_objects,$(FUSE_SOURCES))
	@mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) -o $@ $^ -lfuse3

$(BUILD)/tests/guest/suite: $(LIB_OBJECTS) \
	$(call test_objects,$(GUEST_SOURCES) $(filter tests/support/%,$(SUITE_SOURCES)))
	@mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) $(WRAPPED:%=-Wl,--wrap=%) -o $@ $^ $(LIBS) -lcriterion \
		-ldeflate -lzstd -l:libOpenCL.so.1
