# SPDX-License-Identifier: MIT
"""Element types. Inside the package each goes by the name that NumPy or PyTorch has for it."""

from typing import Any

from . import _core

# Two elements of F4 in a byte.
PAIRS = "float4_e2m1fn_x2"

# The library's name, that name, and the bytes.
_TYPES = _core.array_types()

FROM_LIBRARY = {theirs: ours for theirs, ours, _ in _TYPES}
TO_LIBRARY = {ours: theirs for theirs, ours, _ in _TYPES}
BYTES = {ours: size for _, ours, size in _TYPES}

_KINDS = {"u": "uint", "i": "int", "f": "float", "c": "complex"}


def of_kind(kind: str, size: int) -> str:
    """From NumPy's letter for a kind of number."""
    if kind == "b":
        return "bool"
    return f"{_KINDS[kind]}{8 * size}" if kind in _KINDS else f"V{size}"


def named(dtype: Any) -> str:
    """From a caller's: a name of either sort, or a type of PyTorch's, NumPy's or CuPy's."""
    name = str(dtype.__name__ if isinstance(dtype, type) else dtype).removeprefix("torch.")
    name = FROM_LIBRARY.get(name, name.rstrip("_"))
    if name not in BYTES:
        raise TypeError(f"{dtype!r} is not a known type of element; use one such as 'float32'")
    return name
