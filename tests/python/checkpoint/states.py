# SPDX-License-Identifier: MIT
"""Comparing states, type for type and bit for bit."""

import struct

import numpy as np
import torch


def _bytes_of(tensor):
    plain = torch.empty(tensor.numel(), dtype=tensor.dtype)
    plain.view(tensor.shape).copy_(tensor.detach())
    return plain.view(torch.uint8).numpy().tobytes()


def describe(value):
    """Gives plain values that are equal only for states that are alike in every way."""
    kind = type(value)
    if isinstance(value, dict):
        items = [(describe(key), describe(item)) for key, item in value.items()]
        return kind, items, describe(getattr(value, "_metadata", None))
    if isinstance(value, (list, tuple)):
        return kind, [describe(item) for item in value]
    if isinstance(value, torch.Tensor) and value.is_sparse:
        parts = value._indices(), value._values()
        return value.layout, value.shape, value.is_coalesced(), describe(parts)
    if isinstance(value, torch.Tensor):
        return kind, value.dtype, value.shape, value.device, value.requires_grad, _bytes_of(value)
    if isinstance(value, (np.ndarray, np.generic)):
        return kind, value.dtype, value.shape, value.tobytes()
    if isinstance(value, (float, complex)):
        return kind, struct.pack("dd", value.real, value.imag)
    return kind, value


def same_state(actual, expected):
    assert describe(actual) == describe(expected)


def listing(folder):
    return {
        str(path.relative_to(folder)): path.is_file() and path.read_bytes()
        for path in folder.rglob("*")
    }
