# SPDX-License-Identifier: MIT
"""The bytes that go before and after a tensor's elements, to make a file for torch.load().

The file is a zip archive with the elements as its last member. That member's CRC is 0, as it is
after torch.serialization.set_crc32_options(False), since the CPU never sees the elements.
"""

import functools
import io
import pickle
import struct
import sys
import zlib
from collections import OrderedDict
from typing import Any, NamedTuple

import torch

from .._arrays.view import packed_strides

_LOCAL_HEADER = struct.Struct("<4s5H3I2H")
_ENTRY = struct.Struct("<4s6H3I5H2I")
_END64 = struct.Struct("<4sQ2H2I4Q")
_LOCATOR = struct.Struct("<4sIQI")
_END = struct.Struct("<4s4H2IH")
_FIELD = struct.Struct("<2H")
_ZIP64_VERSION, _ZIP64_FIELD, _PADDING_FIELD = 45, 1, 0x4246
_IN_ZIP64_FIELD = 0xFFFFFFFF
_TIME, _DATE = 0, 0x21  # This is the start of 1980, the earliest that zip has.

# Large tensors start on a block of the disk, so that they can be written directly.
_ALIGNMENT, _BLOCK_BYTES, _LARGE_BYTES = 64, 4096, 1 << 18


class _Member(NamedTuple):
    name: bytes
    size: int
    crc: int

    def shared_fields(self) -> tuple[int, ...]:
        """Gives the fields that its local header and its entry in the directory both have."""
        sizes = _IN_ZIP64_FIELD, _IN_ZIP64_FIELD
        return _ZIP64_VERSION, 0, 0, _TIME, _DATE, self.crc, *sizes, len(self.name)

    def extra_fields(self) -> bytes:
        return _FIELD.pack(_ZIP64_FIELD, 16) + struct.pack("<2Q", self.size, self.size)

    def local_header(self, padding: int = 0) -> bytes:
        extra = self.extra_fields() + _FIELD.pack(_PADDING_FIELD, padding) + bytes(padding)
        header = _LOCAL_HEADER.pack(b"PK\3\4", *self.shared_fields(), len(extra))
        return header + self.name + extra

    def entry(self, offset: int) -> bytes:
        extra = self.extra_fields()
        fields = _ZIP64_VERSION, *self.shared_fields(), len(extra), 0, 0, 0, 0, offset
        return _ENTRY.pack(b"PK\1\2", *fields) + self.name + extra


class _Storage(NamedTuple):
    size: int


class _Tensor:
    """This pickles as a packed tensor does, and has no memory."""

    def __init__(self, dtype: Any, shape: tuple[int, ...], size: int) -> None:
        strides = packed_strides(shape, 1)
        self._arguments: Any = _Storage(size), 0, shape, strides, False, OrderedDict(), dtype

    def __reduce__(self) -> tuple[Any, Any]:
        return torch._utils._rebuild_tensor_v3, self._arguments


class _Pickler(pickle.Pickler):
    def persistent_id(self, item: Any) -> Any:
        if isinstance(item, _Storage):
            return "storage", torch.UntypedStorage, "0", "cpu", item.size
        return None


def _end_records(count: int, offset: int, size: int) -> bytes:
    versions = _ZIP64_VERSION, _ZIP64_VERSION
    return (
        _END64.pack(b"PK\6\6", _END64.size - 12, *versions, 0, 0, count, count, size, offset)
        + _LOCATOR.pack(b"PK\6\7", 0, offset + size, 1)
        + _END.pack(b"PK\5\6", 0, 0, count, count, size, min(offset, _IN_ZIP64_FIELD), 0)
    )


@functools.lru_cache(maxsize=256)
def _small_members(
    dtype: Any, shape: tuple[int, ...], size: int
) -> tuple[bytes, tuple[bytes, ...]]:
    """Gives the members that come before the elements, and their entries."""
    text = io.BytesIO()
    _Pickler(text, protocol=2).dump(_Tensor(dtype, shape, size))
    contents = {
        b"archive/data.pkl": text.getvalue(),
        b"archive/byteorder": sys.byteorder.encode(),
        b"archive/version": b"3\n",
    }
    members, entries = b"", []
    for name, data in contents.items():
        member = _Member(name, len(data), zlib.crc32(data))
        entries.append(member.entry(len(members)))
        members += member.local_header() + data
    return members, tuple(entries)


def envelope_of(tensor: Any, offset: int) -> tuple[bytes, bytes]:
    """Gives what precedes and what follows the packed elements, for an archive at that offset."""
    size = tensor.nbytes
    members, entries = _small_members(tensor.dtype, tuple(tensor.shape), size)
    elements = _Member(b"archive/data/0", size, 0)
    start = offset + len(members) + len(elements.local_header())
    alignment = _BLOCK_BYTES if size >= _LARGE_BYTES else _ALIGNMENT
    head = members + elements.local_header(-start % alignment)
    directory = b"".join([*entries, elements.entry(len(members))])
    return head, directory + _end_records(len(entries) + 1, len(head) + size, len(directory))
