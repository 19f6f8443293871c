# SPDX-License-Identifier: MIT
"""From a path to the one tensor that it holds."""

import os
import re
import sys
from collections.abc import Iterable
from typing import Any

from .. import _core as core
from .. import _dtypes as dtypes
from .._arguments import Path, as_shape, encode_path, pack_numbers, unsigned
from .._tensors.catalogue import Catalogue, Entry

Sizes = int | Iterable[int]

_NUMPY_CODE = re.compile(r"([<>=|]?)([biufc])([0-9]+)")
_TENSOR_FORMATS = ("npy", "safetensors", "GGUF")


def _stored_type(dtype: Any) -> tuple[str, bool]:
    """The library's name for a caller's type, and whether its numbers are big-endian."""
    code = _NUMPY_CODE.fullmatch(str(dtype))
    order = code[1] if code else ""
    name = dtypes.named(dtypes.of_kind(code[2], int(code[3])) if code else dtype)
    return dtypes.TO_LIBRARY[name], order == ">" or (order != "<" and sys.byteorder == "big")


def check_description(entry: Entry, dtype: Any, shape: Sizes | None) -> None:
    """A tensor says its own type and shape, so the caller's may only agree with those."""
    if dtype is not None and _stored_type(dtype)[0] != entry.dtype:
        stored = dtypes.FROM_LIBRARY.get(entry.dtype, entry.dtype)
        raise TypeError(f"{entry.name!r} holds {stored}, not {dtype}; leave the dtype out")
    if shape is not None and (sizes := as_shape(shape)) != entry.shape:
        raise ValueError(
            f"{entry.name!r} has the shape {entry.shape}, not {sizes}; leave the shape out"
        )


def _open_raw(
    path: bytes, dtype: Any, shape: Sizes | None, offset: int | None, immutable: bool
) -> Catalogue:
    if dtype is None or shape is None:
        raise TypeError(f"{os.fsdecode(path)!r} is read as bare elements; give a dtype and a shape")
    name, is_big_endian = _stored_type(dtype)
    flags = core.RAW_BIG_ENDIAN if is_big_endian else 0
    flags |= 0 if offset is None else core.RAW_AT_OFFSET
    raw = flags, name, pack_numbers(as_shape(shape)), unsigned("offset", offset or 0)
    return Catalogue(path, immutable, raw=raw)


def open_array(
    source: Path, dtype: Any, shape: Sizes | None, offset: int | None, immutable: bool
) -> tuple[Catalogue, Entry]:
    """Without an offset, the file's content decides what its elements are."""
    path = encode_path(source, at_any_position=offset is not None)
    file_format = core.probe_file(path) if offset is None else None
    if file_format in _TENSOR_FORMATS or (file_format and dtype is None):
        catalogue = Catalogue(path, immutable)
    else:
        catalogue = _open_raw(path, dtype, shape, offset, immutable)
    name = os.fsdecode(path)
    if catalogue.count != 1:
        raise ValueError(
            f"{name!r} holds {catalogue.count} tensors; choose one, as in "
            "Array(safe_open(path)[name])"
        )
    entry = catalogue.entry(0)._replace(name=name)
    check_description(entry, dtype, shape)
    return catalogue, entry
