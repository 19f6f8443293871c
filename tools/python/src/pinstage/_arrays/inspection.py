# SPDX-License-Identifier: MIT
"""Views of a framework's arrays, and of anything with the array interface of CUDA or a buffer."""

import sys
from typing import Any

from .. import _core as core
from .. import _dtypes as dtypes
from .._arguments import unsigned
from .._device import gpu_at
from .dlpack import view_of_dlpack
from .frameworks import CuPy, Framework, NumPy, Torch, framework_of
from .order import wait_for_queued_work
from .view import View, packed_strides

_NATIVE = "<" if sys.byteorder == "little" else ">"
_KINDS = {
    "?": "b",
    **dict.fromkeys("bhilqn", "i"),
    **dict.fromkeys("BHILQN", "u"),
    **dict.fromkeys("efd", "f"),
    **dict.fromkeys(("Zf", "Zd"), "c"),
}
_OBJECTS = "an array of Python objects has no bytes to read or write"
_NEWEST_CUDA_INTERFACE = 3


def _check_dense(tensor: Any, framework: Framework) -> None:
    device = tensor.device
    if tensor.is_nested:
        raise ValueError("a nested tensor has no one shape; unbind() it, and use its parts")
    if tensor.is_quantized:
        raise ValueError("a quantised tensor's memory lacks its scales; use its int_repr()")
    if device.type not in ("cpu", "cuda") or tensor.layout != framework.module.strided:
        raise ValueError(
            f"a {tensor.layout} tensor on {device} has no plain memory; use a dense one, on the "
            "CPU or CUDA"
        )


def _storage_of(tensor: Any) -> tuple[Any, int, int]:
    """Gives the storage, its address and the tensor's. Where there is no memory, those are 0.

    The tensor's own address tells nothing, since that of a slice is null plus an offset.
    """
    try:
        storage = tensor.untyped_storage()
        if storage.device == tensor.device:  # A fake tensor's is "meta".
            return storage, storage.data_ptr(), tensor.data_ptr()
    except RuntimeError:  # Wrappers and the tensors of torch.func refuse to be asked.
        pass
    return None, 0, 0


def _memory_of_torch(tensor: Any, framework: Framework) -> View:
    _check_dense(tensor, framework)
    storage, start, address = _storage_of(tensor)
    if not start and tensor.numel():
        raise ValueError(
            f"this {type(tensor).__name__} has no memory of its own; use the plain tensor that has "
            "its values, such as to_local() or full_tensor() of a DTensor"
        )
    itemsize, device = tensor.element_size(), tensor.device
    view = View(
        address,
        tuple(tensor.shape),
        tuple(stride * itemsize for stride in tensor.stride()),
        itemsize,
        str(tensor.dtype).removeprefix("torch."),
        storage,
        gpu=device.index if device.type == "cuda" else None,
        stream=framework.stream,
    )
    reach = view.reach
    if reach and not 0 <= address - start <= storage.nbytes() - reach:
        raise ValueError("the tensor's storage has been shrunk, and is too small for it")
    return view


def _hides_signs(tensor: Any) -> bool:
    return bool(tensor.is_conj() or tensor.is_neg())


def _of_torch(tensor: Any, framework: Framework) -> View:
    view = _memory_of_torch(tensor, framework)
    if _hides_signs(tensor):
        raise ValueError("the tensor's memory holds other signs than it shows; resolve them")
    return view


def _name_of(dtype: Any) -> str:
    if dtype.hasobject:
        raise TypeError(_OBJECTS)
    return str(dtype.name if dtype.isnative else dtype.str)


def _of_numpy(array: Any) -> View:
    is_masked_array = isinstance(array, getattr(sys.modules.get("numpy.ma"), "MaskedArray", ()))
    if is_masked_array and True in array.mask.tobytes():
        raise ValueError("the array has masked elements; pass its data, or what filled() gives")
    layout = array.shape, array.strides, array.itemsize, _name_of(array.dtype)
    writable = array.flags.writeable
    return View(core.address_of(array), *layout, array, writable, numpy_dtype=array.dtype)


def _of_cupy(array: Any, framework: Framework) -> View:
    layout = array.shape, array.strides, array.itemsize, _name_of(array.dtype)
    return View(
        array.data.ptr, *layout, array, True, array.device.id, framework.stream, array.dtype
    )


def _stream_of_cuda_interface(interface: dict[str, Any]) -> int | None:
    """Gives None before version 3, which has no way to name the stream that uses the array."""
    version, stream = interface.get("version", 0), interface.get("stream")
    if version > _NEWEST_CUDA_INTERFACE:
        raise ValueError(
            f"version {version} of the CUDA array interface is not known; update pinstage, or "
            "pass the array as PyTorch's or CuPy's"
        )
    if stream == 0:
        raise ValueError(
            "the CUDA array interface forbids stream=0 as ambiguous; give 1 for the legacy "
            "default stream, or 2 for the thread's"
        )
    if version < _NEWEST_CUDA_INTERFACE:
        return None
    return 0 if stream is None else unsigned("stream", stream)


def _of_cuda_interface(array: Any, interface: dict[str, Any]) -> View:
    stream = _stream_of_cuda_interface(interface)
    if interface.get("mask") is not None:
        raise ValueError("a masked array is not supported; pass its data")
    (address, read_only), typestr = interface["data"], interface["typestr"]
    if typestr[1] == "O":
        raise TypeError(_OBJECTS)
    itemsize = int(typestr[2:].partition("[")[0]) * (4 if typestr[1] == "U" else 1)
    shape, native = tuple(interface["shape"]), typestr[0] in ("|", "=", _NATIVE)
    return View(
        address,
        shape,
        tuple(interface.get("strides") or packed_strides(shape, itemsize)),
        itemsize,
        dtypes.of_kind(typestr[1], itemsize) if native else typestr,
        array,
        not read_only,
        gpu_at(address) if all(shape) else None,
        stream,
        array.dtype if hasattr(getattr(array, "dtype", None), "isnative") else None,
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


def packed(array: Any, framework: Framework) -> Any:
    """The array's values in C order and the machine's byte order, and with their true signs.

    The framework's own copy would crash on a tensor without memory, and would not wait for a
    stream that is filling a pinned one.
    """
    view = _memory_of_torch(array, framework) if isinstance(framework, Torch) else view_of(array)
    if view.gpu is None:
        wait_for_queued_work(view)
    return framework.packed(array)


def with_true_signs(array: Any, framework: Framework | None) -> Any:
    """Copies a tensor that is a conjugated or negated view, and gives anything else as it is."""
    is_lazy = isinstance(framework, Torch) and _hides_signs(array)
    return packed(array, framework) if framework and is_lazy else array


def destination(array: Any) -> View:
    """The view of a caller's array that is about to be filled."""
    view = view_of(array)
    if not view.writable:
        raise ValueError("the destination is read-only")
    # PyTorch does not know a read-only mapping.
    if view.gpu is None and view.nbytes and not core.takes_writes(view.address):
        raise ValueError("the destination is mapped read-only, or not at all; pass a copy of it")
    framework = framework_of(array)
    if isinstance(framework, Torch):
        framework.module.autograd.graph.increment_version(array)
    return view
