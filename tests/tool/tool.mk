# SPDX-License-Identifier: MIT
#
#   tests/tool/unit    the doctor's reading and judging, on made-up systems, and the reference cast
#   tests/tool/refuse  runs a command under a seccomp filter
#   tests/tool/spoil   the command, with a wrong byte in device memory for --verify to find

TOOL_UNIT_SOURCES := tests/tool/doctor_diagnose.c tests/tool/doctor_sysfs.c \
	tests/tool/reference_cast.c
TOOL_UNIT_SUBJECTS := $(patsubst %,tools/pinstage/%.c, \
	common/system/kernel_files common/units common/verify/reference_cast doctor/diagnose \
	doctor/findings doctor/probe doctor/sysfs)
EXTRA_TEST_SOURCES += $(TOOL_UNIT_SOURCES) tests/tool/refuse.c tests/tool/volumes/spoil.c

$(call test_objects,$(TOOL_UNIT_SOURCES) tests/tool/volumes/spoil.c): \
	private ALL_CPPFLAGS += -Itools/pinstage

test-programs: $(BUILD)/tests/tool/unit $(BUILD)/tests/tool/refuse $(BUILD)/tests/tool/spoil

$(BUILD)/tests/tool/unit: $(call test_objects,$(TOOL_UNIT_SOURCES) $(TOOL_UNIT_SUBJECTS))
	@mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) -o $@ $^ $(LIBS) -lcriterion

$(BUILD)/tests/tool/refuse: $(call test_objects,tests/tool/refuse.c)
	@mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) -o $@ $^

$(BUILD)/tests/tool/spoil: $(call test_objects,tests/tool/volumes/spoil.c) $(TOOL_OBJECTS) \
	$(BUILD)/libpinstage.a
	@mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) -Wl,--wrap=verify_tensors -o $@ $^ $(LIBS)
