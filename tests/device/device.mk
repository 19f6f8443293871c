# SPDX-License-Identifier: MIT
#
# It plays a driver by putting functions into the library's table of them.

$(call test_objects,tests/device/opencl/lost.c): private ALL_CPPFLAGS += -Isrc
