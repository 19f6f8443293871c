# SPDX-License-Identifier: MIT
#
# These tests use the library's private headers: one plays a driver by putting functions into the
# library's table of them, and the others launch kernels themselves.

$(call test_objects,tests/device/opencl/lost.c $(wildcard tests/device/kernels/*.c)): private \
	ALL_CPPFLAGS += -Isrc
