# SPDX-License-Identifier: MIT
"""Element types. Inside the package each goes by the name that NumPy or PyTorch has for it."""

from typing import Any

from . import _core

# Two elements of F4 in a byte.
PAIRS = "float4_e2m1fn_x2"

_TYPES = _core.list_types()

FROM_LIBRARY = {theirs: ours for theirs, ours, *_ in _TYPES if ours}
TO_LIBRARY = {ours: theirs for theirs, ours in FROM_LIBRARY.items()}
BYTES = {ours: size for _, ours, _, size, _ in _TYPES if ours}

# The floating-point types by the library's names, each with the elements in a block.
_FLOATS = {name: elements for name, _, elements, _, kind in _TYPES if kind == _core.DTYPE_FLOAT}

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


def is_float(name: str | None) -> bool:
    """Whether the library's type of that name is one of the floats that casts convert."""
    return _FLOATS.get(name or "") == 1


def cast_of_floats(stored: str, wanted: str | None) -> str | None:
    """What dtype= makes of a stored type, or None if that stays. The names are the library's."""
    if wanted in (None, stored) or stored not in _FLOATS:
        return None
    if not is_float(stored) or not is_float(wanted):
        raise ValueError(
            f"there is no cast from {stored} to {wanted}: dtype= casts among floats of 8 bits or "
            "more; load it as it is stored, and convert it afterwards"
        )
    return wanted


def library_name(dtype: Any) -> str | None:
    """The library's name for a caller's type, and None for None."""
    return None if dtype is None else TO_LIBRARY[named(dtype)]


def size_of(name: str) -> int:
    """The bytes of an element, by the library's name for its type."""
    return BYTES[FROM_LIBRARY[name]]
