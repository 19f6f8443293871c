# SPDX-License-Identifier: MIT
"""Tests of the tensors that planners give, and of the planners."""

from collections.abc import Iterable
from typing import Any

import torch

from .. import _dtypes as dtypes

_LIBRARY_TYPES = {
    getattr(torch, name): theirs
    for name, theirs in dtypes.TO_LIBRARY.items()
    # The library counts the numbers of such a pair singly, and PyTorch's boxes count pairs.
    if hasattr(torch, name) and name != dtypes.PAIRS
}


def library_type(dtype: Any) -> str | None:
    return _LIBRARY_TYPES.get(dtype)


def torch_type(name: str) -> Any:
    """Gives None for a type of the library's that has no plain elements in PyTorch."""
    dtype = getattr(torch, dtypes.FROM_LIBRARY.get(name, ""), None)
    return dtype if dtype in _LIBRARY_TYPES else None


def is_plain(tensor: Any) -> bool:
    """Whether the tensor is no more than strided elements, in memory that the library reaches."""
    if type(tensor) not in (torch.Tensor, torch.nn.Parameter) or tensor.layout != torch.strided:
        return False
    return (tensor.is_cpu or tensor.is_cuda) and not (tensor.is_quantized or tensor.is_nested)


def overrides(planner: Any, default: type, methods: Iterable[str]) -> bool:
    return any(
        getattr(getattr(planner, name, None), "__func__", None) is not getattr(default, name)
        for name in methods
    )
