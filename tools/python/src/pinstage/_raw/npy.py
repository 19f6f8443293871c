# SPDX-License-Identifier: MIT
"""The header of a .npy file. Only a type that NumPy alone has needs NumPy."""

import contextlib
import sys
import warnings
from typing import Any

from .._arrays.frameworks import framework_named
from .._arrays.view import View

_MAGIC = b"\x93NUMPY"
_ALIGNMENT = 64
_ORDER = "<" if sys.byteorder == "little" else ">"
_DESCRS = {
    "bool": "|b1",
    "uint8": "|u1",
    "int8": "|i1",
    **{f"uint{8 * size}": f"{_ORDER}u{size}" for size in (2, 4, 8)},
    **{f"int{8 * size}": f"{_ORDER}i{size}" for size in (2, 4, 8)},
    **{f"float{8 * size}": f"{_ORDER}f{size}" for size in (2, 4, 8)},
    **{f"complex{8 * size}": f"{_ORDER}c{size}" for size in (8, 16)},
}


def _descr_of_numpy(dtype: Any) -> Any:
    """Gives None if NumPy would read another type back, as it does for bfloat16."""
    npy = framework_named("np").module.lib.format
    with warnings.catch_warnings(), contextlib.suppress(TypeError, ValueError):
        warnings.simplefilter("ignore")  # NumPy warns of a type that it has to pickle.
        descr = npy.dtype_to_descr(dtype)
        if npy.descr_to_dtype(descr) == dtype:
            return descr
    return None


def _descr_of(view: View) -> Any:
    descr = _DESCRS.get(view.dtype)
    if descr is None and view.numpy_dtype is not None:
        descr = _descr_of_numpy(view.numpy_dtype)
    if descr is None:
        raise TypeError(
            f"a .npy file cannot hold {view.dtype}; convert the array, use save_file(), or give "
            "the file another name to write the bare elements"
        )
    return descr


def header_of(view: View) -> bytes:
    """In the oldest version that can hold it: 2 allows a longer text, and 3 has it in UTF-8."""
    fields = {
        "descr": _descr_of(view),
        "fortran_order": False,
        "shape": tuple(map(int, view.shape)),
    }
    text = repr(fields).encode()
    version = 3 if not text.isascii() else 1 if len(text) + _ALIGNMENT < 1 << 16 else 2
    start, length_bytes = _MAGIC + bytes([version, 0]), 2 if version == 1 else 4
    text += b" " * (-(len(start) + length_bytes + len(text) + 1) % _ALIGNMENT) + b"\n"
    return start + len(text).to_bytes(length_bytes, "little") + text
