# SPDX-License-Identifier: MIT
"""Views by way of DLPack. The capsule is kept and never consumed, so it frees what it holds."""

import ctypes
from ctypes import (
    POINTER,
    c_char_p,
    c_int32,
    c_int64,
    c_uint8,
    c_uint16,
    c_uint32,
    c_uint64,
    c_void_p,
    py_object,
)
from typing import Any

from . import _dtypes as dtypes
from ._view import View, packed_strides

_CPU, _CUDA, _CUDA_HOST, _CUDA_MANAGED = 1, 2, 3, 13
_READ_ONLY, _COPIED = 1, 2
_LEGACY_STREAM = 1
_KINDS = {0: "i", 1: "u", 2: "f", 5: "c", 6: "b"}
_NAMES = {
    4: "bfloat16",
    10: "float8_e4m3fn",
    11: "float8_e4m3fnuz",
    12: "float8_e5m2",
    13: "float8_e5m2fnuz",
    14: "float8_e8m0fnu",
}


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("major", c_uint32),
        ("minor", c_uint32),
        ("manager", c_void_p),
        ("deleter", c_void_p),
        ("flags", c_uint64),
        ("tensor", _Tensor),
    )


_name_of = ctypes.PYFUNCTYPE(c_char_p, py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_pointer_of = ctypes.PYFUNCTYPE(c_void_p, py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _export(array: Any, on_gpu: bool) -> Any:
    """The producer makes the stream wait for its own work."""
    stream = _LEGACY_STREAM if on_gpu else None
    try:
        return array.__dlpack__(stream=stream, max_version=(1, 0))
    except TypeError:
        return array.__dlpack__(stream=stream)


def _open(capsule: Any) -> tuple[_Tensor, int]:
    if _name_of(capsule) != b"dltensor_versioned":
        return _Tensor.from_address(_pointer_of(capsule, b"dltensor")), 0
    versioned = _Versioned.from_address(_pointer_of(capsule, b"dltensor_versioned"))
    if versioned.major != 1:
        raise ValueError(f"version {versioned.major} of DLPack is not known")
    return versioned.tensor, versioned.flags


def view_of_dlpack(array: Any) -> View:
    kind, ordinal = array.__dlpack_device__()
    if kind not in (_CPU, _CUDA, _CUDA_HOST, _CUDA_MANAGED):
        raise ValueError(f"the array is on a device of DLPack's kind {kind}, not the CPU or CUDA")
    on_gpu = kind in (_CUDA, _CUDA_MANAGED)
    capsule = _export(array, on_gpu)
    tensor, flags = _open(capsule)
    itemsize, spare_bits = divmod(tensor.bits * tensor.lanes, 8)
    if spare_bits:
        raise ValueError("the array's elements are not whole bytes; view it as uint8")
    shape = tuple(tensor.shape[: tensor.ndim]) if tensor.ndim else ()
    strides = packed_strides(shape, itemsize)
    if tensor.strides:
        strides = tuple(stride * itemsize for stride in tensor.strides[: tensor.ndim])
    code = tensor.code if tensor.lanes == 1 else -1
    return View(
        (tensor.data or 0) + tensor.byte_offset,
        shape,
        strides,
        itemsize,
        _NAMES.get(code) or dtypes.of_kind(_KINDS.get(code, "V"), itemsize),
        (array, capsule),
        not flags & (_READ_ONLY | _COPIED),
        ordinal if on_gpu else None,
    )
