# SPDX-License-Identifier: MIT
#
# CUDA gets the kernels' PTX, which is checked in so that a build needs no clang, and OpenCL gets
# their text. The stand-in driver links them as plain C. So does the library, but only the block
# kernels, for CPUs that lack the vector instructions of their twins.

KERNELS := scatter cast measure pack unpack
KERNEL_SOURCES := $(KERNELS:%=src/device/kernels/%.c)
KERNEL_PTX := $(KERNELS:%=src/device/cuda/ptx/%.ptx)

.PHONY: kernels lint-kernels

kernels:
	src/device/kernels/ptx write $(KERNELS)

lint-kernels:
	PATH="$$PATH$(if $(CUDA_HOME),:$(CUDA_HOME)/bin)" src/device/kernels/ptx check $(KERNELS)

# What PS_EMBED takes in, which the compiler does not list.
$(BUILD)/obj/src/device/cuda/kernel.o: $(KERNEL_PTX)
$(BUILD)/obj/src/device/opencl/kernel.o: $(wildcard src/device/kernels/*.[ch])

# The kernels reach the same bytes through types of several widths.
$(KERNEL_SOURCES:%.c=$(BUILD)/obj/%.o): private ALL_CFLAGS += -fno-strict-aliasing

# Casts are exact whatever CFLAGS says, and their loops are vectorised at -O2 too.
CAST_SOURCES := src/device/kernels/cast.c $(wildcard src/device/cast/*.c)
$(CAST_SOURCES:%.c=$(BUILD)/obj/%.o): private ALL_CFLAGS += -fno-fast-math -ffp-contract=off \
	-fno-trapping-math -ftree-vectorize
