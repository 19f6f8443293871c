# SPDX-License-Identifier: MIT
"""Views by way of DLPack. The capsule is kept and never consumed, so it frees what it holds."""

from typing import Any

from .. import _core as core
from .. import _dtypes as dtypes
from .view import View, packed_strides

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


def _export(array: Any, on_gpu: bool) -> Any:
    """The producer makes the stream wait for its own work."""
    stream = _LEGACY_STREAM if on_gpu else None
    try:
        return array.__dlpack__(stream=stream, max_version=(1, 0))
    except TypeError:
        return array.__dlpack__(stream=stream)


def view_of_dlpack(array: Any) -> View:
    kind, ordinal = array.__dlpack_device__()
    if kind not in (_CPU, _CUDA, _CUDA_HOST, _CUDA_MANAGED):
        raise ValueError(f"the array is on a device of DLPack's kind {kind}, not the CPU or CUDA")
    on_gpu = kind in (_CUDA, _CUDA_MANAGED)
    capsule = _export(array, on_gpu)
    address, shape, steps, (code, bits, lanes), flags = core.describe_dlpack(capsule)
    itemsize, spare_bits = divmod(bits * lanes, 8)
    if spare_bits:
        raise ValueError("the array's elements are not whole bytes; view it as uint8")
    strides = tuple(step * itemsize for step in steps) or packed_strides(shape, itemsize)
    code = code if lanes == 1 else -1
    view = View(
        address,
        shape,
        strides,
        itemsize,
        _NAMES.get(code) or dtypes.of_kind(_KINDS.get(code, "V"), itemsize),
        (array, capsule),
        not flags & (_READ_ONLY | _COPIED),
        ordinal if on_gpu else None,
    )
    # A producer such as PyTorch also exports a tensor that has no storage.
    if not on_gpu and view.nbytes and not core.takes_reads(address):
        raise ValueError(f"this {type(array).__name__} has no memory; pass an array that has")
    return view
