# SPDX-License-Identifier: MIT
#
#   tests/tool/unit    the doctor's reading and judging, on made-up systems
#   tests/tool/refuse  runs a command under a seccomp filter

TOOL_UNIT_SOURCES := tests/tool/doctor_diagnose.c tests/tool/doctor_sysfs.c
TOOL_UNIT_SUBJECTS := $(patsubst %,tools/pinstage/%.c, \
	common/units doctor/diagnose doctor/findings doctor/probe doctor/sysfs)
EXTRA_TEST_SOURCES += $(TOOL_UNIT_SOURCES) tests/tool/refuse.c

$(call test_objects,$(TOOL_UNIT_SOURCES)): private ALL_CPPFLAGS += -Itools/pinstage

test-programs: $(BUILD)/tests/tool/unit $(BUILD)/tests/tool/refuse

$(BUILD)/tests/tool/unit: $(call test_objects,$(TOOL_UNIT_SOURCES) $(TOOL_UNIT_SUBJECTS))
	@mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) -o $@ $^ $(LIBS) -lcriterion

$(BUILD)/tests/tool/refuse: $(call test_objects,tests/tool/refuse.c)
	@mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) -o $@ $^
