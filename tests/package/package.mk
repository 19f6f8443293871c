# SPDX-License-Identifier: MIT
#
# tests/package/use compiles this against what is installed; here it is only named for the linters.

EXTRA_TEST_SOURCES += tests/package/program.c
