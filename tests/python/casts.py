# SPDX-License-Identifier: MIT
"""The casts that are offered, numbers to try them on, and PyTorch's results on the CPU."""

import numpy as np
import pytest
import torch

from support import needs_gpu

WIDE = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
FP8 = [torch.float8_e4m3fn, torch.float8_e4m3fnuz, torch.float8_e5m2, torch.float8_e5m2fnuz]
FLOATS = [*WIDE, *FP8, torch.float8_e8m0fnu]
INTEGERS = [getattr(torch, f"{kind}{bits}") for kind in ("int", "uint") for bits in (8, 16, 32, 64)]
TYPES = [torch.bool, *INTEGERS, *FLOATS]

on_devices = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])


def is_offered(source, target):
    if source == target or target in FLOATS or source == torch.bool:
        return True
    if source in FLOATS or target == torch.bool:
        return False
    narrow, wide = torch.iinfo(source), torch.iinfo(target)
    return wide.min <= narrow.min and narrow.max <= wide.max


def samples(dtype):
    """Every value of a type of up to 16 bits. For wider ones: ties, their neighbours, and noise."""
    bits = 8 * dtype.itemsize
    if dtype == torch.bool:
        return torch.arange(99) % 3 == 0
    if bits <= 16:
        return torch.from_numpy(np.arange(1 << bits, dtype=f"uint{bits}")).view(dtype)
    unsigned, random = np.dtype(f"uint{bits}"), np.random.default_rng(bits)
    noise = np.frombuffer(random.bytes(4096 * dtype.itemsize), unsigned)
    if dtype.is_floating_point:
        halves = [samples(each).double() for each in (torch.float16, torch.bfloat16)]
        ties = torch.cat([*halves, *((each[1:] + each[:-1]) / 2 for each in halves)])
        exact = ties.to(dtype).numpy().view(unsigned)
    else:
        exact = (noise >> 8) >> random.integers(0, bits - 8, len(noise)).astype(unsigned)
        exact = exact << random.integers(0, bits, len(noise)).astype(unsigned)
    return torch.from_numpy(np.concatenate([noise, exact - 1, exact, exact + 1])).view(dtype)


def round_to_odd(doubles):
    """As float32 with a sticky last bit, so that a second rounding gives what one alone would."""
    nearest = doubles.float()
    towards_zero = nearest.view(torch.int32) - (nearest.double().abs() > doubles.abs()).int()
    return (towards_zero | (nearest.double() != doubles).int()).view(torch.float32)


def cast_by_torch(values, dtype):
    """What the newest PyTorch gives on the CPU, whichever release computes it.

    Older releases round a float64 twice, overflow float8_e4m3fn to NaN, and may round up what
    lies below the first tie of float8_e8m0fnu.
    """
    if values.dtype == torch.float64 and dtype.itemsize < 4:
        values = round_to_odd(values)
    if dtype == torch.float8_e4m3fn and values.dtype != dtype:
        values = values.float().clamp(-448, 448)
    if dtype == torch.float8_e8m0fnu and values.dtype != dtype:
        values = values.float().masked_fill(values.double().abs() < 1.5 * 2.0**-127, 0)
    return values.to(dtype)


def same_bits(actual, expected):
    """Any NaN stands for any other."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    pair = [each.cpu().contiguous().reshape(-1) for each in (actual, expected)]
    ours, theirs = (each.view(getattr(torch, f"int{8 * each.itemsize}")) for each in pair)
    differs = ours != theirs
    if expected.is_floating_point():
        differs &= ~(pair[0].double().isnan() & pair[1].double().isnan())
    assert not differs.any(), f"to {expected.dtype}, at {differs.nonzero()[:9, 0].tolist()}"
