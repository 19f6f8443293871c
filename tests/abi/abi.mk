# SPDX-License-Identifier: MIT

.PHONY: abi-check abi-baseline

abi-check: $(BUILD)/$(SONAME)
	CC='$(CC)' tests/abi/run check $<

abi-baseline: $(BUILD)/$(SONAME)
	CC='$(CC)' tests/abi/run record $<
