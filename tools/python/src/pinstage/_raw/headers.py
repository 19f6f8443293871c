# SPDX-License-Identifier: MIT
"""Reading an array from a file that has a header, which must never arrive as numbers."""

import math
import os
from typing import NamedTuple

from .. import _core as core
from .. import _dtypes as dtypes
from .._arguments import pack_numbers
from .._arrays.frameworks import framework_named
from .._arrays.view import View, packed_strides
from .._device import memory_devices, queue_of
from .._tensors.catalogue import Catalogue, Entry
from .._transfer import output_to, submission_for
from .extents import extent_to_write

_TENSOR_FORMATS = ("npy", "safetensors", "GGUF", "packed")
_BYTE_TYPES = ("uint8", "int8", "bytes8", "V1")
_PROBED_BYTES = 4096
_RAW = "or pass offset= to read its bytes as they are"


class Types(NamedTuple):
    """What a caller has said of a file's elements."""

    stored: str | None
    may_cast: bool


def quote(path: bytes) -> str:
    return repr(os.fsdecode(path))


def is_bytes(view: View) -> bool:
    return view.dtype in _BYTE_TYPES and len(view.shape) == 1


def _has_type_of(view: View, entry: Entry) -> bool:
    """Units of time, the fields of records and byte order all count."""
    if not entry.flags & core.TENSOR_OPAQUE:
        return entry.block_elements == 1 and view.dtype == dtypes.FROM_LIBRARY.get(entry.dtype)
    if view.numpy_dtype is None:
        return False
    return bool(view.numpy_dtype == framework_named("np").dtype(entry.dtype))


def _strides_for(shape: tuple[int, ...], view: View) -> tuple[int, ...] | None:
    """The view's strides in bytes, for each axis of the file's shape; None if it does not fit.

    A single axis, on either side, stands for the other side's elements in C order.
    """
    if view.shape == shape:
        return view.strides
    if math.prod(view.shape) != math.prod(shape):
        return None
    if len(view.shape) == 1:
        return packed_strides(shape, view.strides[0])
    axes = zip(view.shape, view.strides, packed_strides(view.shape, view.itemsize), strict=True)
    if len(shape) == 1 and all(size < 2 or stride == packed for size, stride, packed in axes):
        return (view.itemsize,)
    return None


def cast_for(path: bytes, stored: str, view: View, allowed: bool) -> str:
    """The type to cast to, for an array that lacks the stored one. The library judges the pair."""
    remedy = "use load_file() and convert what it gives"
    if stored in dtypes.BYTES and view.dtype in dtypes.BYTES:
        if allowed:
            return view.dtype
        remedy = "pass cast=True to convert it"
    ours = view.dtype if view.numpy_dtype is None else view.numpy_dtype
    raise TypeError(
        f"{quote(path)} holds {stored!r}, but the array is of {str(ours)!r}; {remedy}, {_RAW}"
    )


def _placement(path: bytes, entry: Entry, view: View, types: Types) -> "core.Placement":
    stored, cast = dtypes.FROM_LIBRARY.get(entry.dtype, entry.dtype), None
    if types.stored not in (None, stored):
        raise TypeError(f"{quote(path)} holds {stored}, not {types.stored}; leave the dtype out")
    if not _has_type_of(view, entry):
        cast = cast_for(path, stored, view, types.may_cast and entry.block_elements == 1)
    strides = _strides_for(entry.shape, view)
    if strides is None:
        raise ValueError(
            f"{quote(path)} holds the shape {entry.shape}, but the array has {view.shape}; use "
            f"an array of that shape or a slice from safe_open(), {_RAW}"
        )
    address, size = view.span()
    steps = []
    for count, stride in zip(entry.shape, strides, strict=True) if size else ():
        if count > 1 and stride % view.itemsize:
            raise view.no_box("a stride divides an element")
        steps.append(stride // view.itemsize if count > 1 else 1)
    packed_steps = pack_numbers(steps) if steps else None
    return entry.number, address, size, None, packed_steps, (None, None), cast


def read_values(
    path: bytes, file_format: str, view: View, types: Types, growing: bool, wait: bool
) -> core.Transfer:
    """Fills an array with the one tensor of a file, or refuses.

    The catalogue holds the header and the data to one version of the file.
    """
    if file_format not in _TENSOR_FORMATS:
        raise ValueError(
            f"{quote(path)} has the format {file_format}, not bare elements; decode it with that "
            f"format's library, {_RAW}"
        )
    catalogue = Catalogue(path, immutable=False, growing=growing)
    if catalogue.count != 1:
        raise ValueError(
            f"{quote(path)} is a {file_format} file of {catalogue.count} tensors; choose one with "
            f"safe_open(), {_RAW}"
        )
    placement = _placement(path, catalogue.entry(0), view, types)
    submission = submission_for([view], wait)
    return core.load_tensor(submission, catalogue.handle, memory_devices(view.gpu), placement)


def _first_elements(view: View) -> View:
    """The part of an array that has the first bytes of its file, and not many more."""
    count, shape = -(-_PROBED_BYTES // view.itemsize), []
    for size in reversed(view.shape):
        shape.append(min(size, count))
        count = -(-count // size)
    return view._replace(shape=tuple(reversed(shape)))


def _is_whole_npy(descriptor: int, link: bytes, size: int) -> bool:
    """Whether a .npy file with the header that the descriptor has would fit in so many bytes."""
    os.ftruncate(descriptor, size)
    try:
        Catalogue(link, immutable=False)
    except (EOFError, ValueError):
        return False
    return True


def _misread_format(view: View) -> str | None:
    """The library probes only files, and the array may be on a GPU, so its start goes into one.

    An array of bytes may be meant for the whole file. Only a .npy header tells that it is not.
    """
    with open(os.memfd_create("pinstage"), "rb", buffering=0) as copy:
        link = b"/proc/self/fd/%d" % copy.fileno()
        submission = queue_of(view.gpu), None, view, True
        extent = extent_to_write(_first_elements(view), 0)
        core.write_extents(submission, output_to(link), (extent,))
        found = core.probe_file(link)
        if is_bytes(view) and (found != "npy" or _is_whole_npy(copy.fileno(), link, view.nbytes)):
            return None
        return found


def refuse_piped_header(path: bytes, view: View) -> None:
    """Looks at what a pipe has put in an array, since to look ahead would take its bytes."""
    file_format = _misread_format(view) if view.nbytes else None
    if file_format:
        raise ValueError(
            f"what came from {quote(path)} has the format {file_format}, whose header is now in "
            f"the array; save it to a file and read that, {_RAW}"
        )
