# SPDX-License-Identifier: MIT
"""The library's catalogue of tensor files."""

import ctypes
import errno
import json
from collections.abc import Callable, Iterable, Sequence
from ctypes import byref, c_char_p, c_uint64
from typing import Any, NamedTuple

from . import _structs as structs
from ._library import (
    Path,
    TensorsHandle,
    array_of,
    c,
    check,
    decode,
    encode,
    encode_paths,
    last_error,
)

# A name or a glob, several of them, or a test of a name.
Names = str | Iterable[str] | Callable[[str], bool]


class Entry(NamedTuple):
    number: int
    name: str
    dtype: str  # as the library names it
    shape: tuple[int, ...]
    flags: int
    block_elements: int
    block_bytes: int


def _decode_dtype(dtype: bytes) -> str:
    """Before version 3, .npy files have the names of fields in Latin-1."""
    try:
        return dtype.decode()
    except UnicodeDecodeError:
        return dtype.decode("latin-1")


def _check_found(result: int) -> None:
    if result == -errno.ENOENT:
        raise KeyError(last_error())
    check(result)


class Catalogue:
    def __init__(self, paths: Path | Iterable[Path], immutable: bool) -> None:
        encoded = array_of(c_char_p, encode_paths(paths))
        options = structs.TensorsOptions(flags=structs.TENSORS_IMMUTABLE if immutable else 0)
        self.handle = TensorsHandle().made_by(c.tensors_open, encoded, len(encoded), byref(options))
        self._info = structs.TensorsInfo()
        check(c.tensors_query(self.handle, byref(self._info)))
        self.count: int = self._info.count
        self.is_npy: bool = self._info.format == structs.TENSORS_FORMAT_NPY

    def entry(self, number: int) -> Entry:
        info = structs.TensorInfo()
        check(c.tensors_query_tensor(self.handle, number, byref(info)))
        return Entry(
            number,
            decode(info.name),
            _decode_dtype(info.dtype),
            tuple(info.shape[: info.rank]),
            info.flags,
            info.block_elements,
            info.block_bytes,
        )

    def find(self, name: str) -> int:
        number = c_uint64()
        _check_found(c.tensors_find(self.handle, encode(name), byref(number)))
        return number.value

    def select(self, names: Names | None) -> Sequence[int]:
        """In the order of the files."""
        if names is None:
            return range(self.count)
        if callable(names):
            return [number for number in range(self.count) if names(self.entry(number).name)]
        patterns = [encode(name) for name in ([names] if isinstance(names, str) else names)]
        if not patterns:
            return []
        count = c_uint64(self.count)
        targets = (structs.TensorTarget * (self.count + 1))(structs.TensorTarget())
        encoded = array_of(c_char_p, patterns)
        _check_found(c.tensors_select(self.handle, encoded, len(encoded), targets, byref(count)))
        return [target.index for target in targets[: count.value]]

    def metadata(self) -> dict[str, Any]:
        found, info = {}, structs.MetadataInfo()
        for number in range(self._info.metadata_count):
            check(c.tensors_query_metadata(self.handle, number, byref(info)))
            text = decode(ctypes.string_at(info.value, info.value_bytes))
            found[decode(info.key)] = (
                json.loads(text) if info.flags & structs.METADATA_JSON else text
            )
        return found
