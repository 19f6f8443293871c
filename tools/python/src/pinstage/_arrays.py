# SPDX-License-Identifier: MIT
"""Views of a framework's arrays, and of anything with the array interface of CUDA or a buffer."""

import sys
from typing import Any

from . import _core as core
from . import _dtypes as dtypes
from ._device import gpu_at
from ._dlpack import view_of_dlpack
from ._frameworks import CuPy, Framework, NumPy, Torch, framework_of
from ._view import View, packed_strides

_NATIVE = "<" if sys.byteorder == "little" else ">"
_KINDS = {
    "?": "b",
    **dict.fromkeys("bhilqn", "i"),
    **dict.fromkeys("BHILQN", "u"),
    **dict.fromkeys("efd", "f"),
    **dict.fromkeys(("Zf", "Zd"), "c"),
}
_OBJECTS = "an array of Python objects has no bytes to read or write"


def _of_torch(tensor: Any, framework: Framework) -> View:
    device = tensor.device
    if device.type not in ("cpu", "cuda") or tensor.layout != framework.module.strided:
        raise ValueError(
            f"a {tensor.layout} tensor on {device} has no plain memory; use a dense one, on the "
            "CPU or CUDA"
        )
    if tensor.is_conj() or tensor.is_neg():
        raise ValueError("the tensor's memory holds other signs than it shows; resolve them")
    itemsize, address = tensor.element_size(), tensor.data_ptr()
    if tensor.numel() and not address:
        raise ValueError(f"this {type(tensor).__name__} has no memory of its own")
    view = View(
        address,
        tuple(tensor.shape),
        tuple(stride * itemsize for stride in tensor.stride()),
        itemsize,
        str(tensor.dtype).removeprefix("torch."),
        tensor.untyped_storage(),
        gpu=device.index if device.type == "cuda" else None,
        stream=framework.stream,
    )
    if view.reach and tensor.storage_offset() * itemsize + view.reach > view.owner.nbytes():
        raise ValueError("the tensor's storage has been shrunk, and is too small for it")
    return view


def _of_numpy(array: Any) -> View:
    dtype = array.dtype
    if dtype.hasobject:
        raise TypeError(_OBJECTS)
    name = dtype.name if dtype.isnative else dtype.str
    writable = array.flags.writeable
    return View(
        core.address_of(array), array.shape, array.strides, dtype.itemsize, name, array, writable
    )


def _of_cupy(array: Any, framework: Framework) -> View:
    layout = array.shape, array.strides, array.itemsize, array.dtype.name
    return View(array.data.ptr, *layout, array, gpu=array.device.id, stream=framework.stream)


def _of_cuda_interface(array: Any, interface: dict[str, Any]) -> View:
    if interface.get("mask") is not None:
        raise ValueError("a masked array is not supported; pass its data")
    (address, read_only), typestr = interface["data"], interface["typestr"]
    shape, itemsize = tuple(interface["shape"]), int(typestr[2:].partition("[")[0])
    native = typestr[0] in ("|", "=", _NATIVE)
    return View(
        address,
        shape,
        tuple(interface.get("strides") or packed_strides(shape, itemsize)),
        itemsize,
        dtypes.of_kind(typestr[1], itemsize) if native else typestr,
        array,
        not read_only,
        gpu_at(address) if all(shape) else None,
        interface.get("stream") or 0,
    )


def _of_buffer(memory: memoryview) -> View:
    """The memoryview keeps a bytearray from being resized, and a mapping from being closed."""
    code = memory.format.lstrip("@=" + _NATIVE)
    if code == "O":
        raise TypeError(_OBJECTS)
    name = dtypes.of_kind(_KINDS.get(code, "V"), memory.itemsize)
    layout = memory.shape or (), memory.strides or (), memory.itemsize
    return View(core.address_of(memory), *layout, name, memory, not memory.readonly)


def view_of(array: Any) -> View:
    framework = framework_of(array)
    if isinstance(framework, Torch):
        return _of_torch(array, framework)
    if isinstance(framework, NumPy):
        return _of_numpy(array)
    if isinstance(framework, CuPy):
        return _of_cupy(array, framework)
    interface = getattr(array, "__cuda_array_interface__", None)
    if interface is not None:
        return _of_cuda_interface(array, interface)
    try:
        memory = memoryview(array)
    except (TypeError, BufferError):
        if hasattr(array, "__dlpack__"):
            return view_of_dlpack(array)
        raise TypeError(
            f"a {type(array).__name__} is no array: it has neither DLPack, the CUDA array "
            "interface nor the buffer protocol"
        ) from None
    return _of_buffer(memory)


def destination(array: Any) -> View:
    """The view of a caller's array that is about to be filled."""
    view = view_of(array)
    if not view.writable:
        raise ValueError("the destination is read-only")
    # PyTorch does not know a read-only mapping.
    if view.gpu is None and view.nbytes and not core.takes_writes(view.address):
        raise ValueError("the destination is mapped read-only, or is a pool's from before fork()")
    framework = framework_of(array)
    if isinstance(framework, Torch):
        framework.module.autograd.graph.increment_version(array)
    return view
