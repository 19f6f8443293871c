# SPDX-License-Identifier: MIT
#
#   tests/tool/know-all  the command, with a doctor whose report has every key

EXTRA_TEST_SOURCES += tests/tool/know_all.c

$(call test_objects,tests/tool/know_all.c): private ALL_CPPFLAGS += -Itools/pinstage

test-programs: $(BUILD)/tests/tool/know-all

$(BUILD)/tests/tool/know-all: $(call test_objects,tests/tool/know_all.c) $(TOOL_OBJECTS) \
	$(BUILD)/libpinstage.a
	@mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) -Wl,--wrap=doctor_json -o $@ $^ $(LIBS)
