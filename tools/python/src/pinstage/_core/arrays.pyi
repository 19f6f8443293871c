# SPDX-License-Identifier: MIT
from typing import TypeAlias, type_check_only

from .devices import MemoryDevices
from .dtypes import Cast
from .transfers import Output, Submission, Transfer

@type_check_only
class Buffer: ...

@type_check_only
class File: ...

FILE_GROWING: int
FILE_SAME_VERSION: int

# A count, and the strides in the file and in the buffer.
_Axis: TypeAlias = tuple[int, int, int]

# The buffer, the offset in the file, the bytes of a row, the rows and the planes.
Extent: TypeAlias = tuple[Buffer, int, int, _Axis, _Axis]

def wrap_buffer(devices: MemoryDevices, address: int, size: int, /) -> Buffer: ...
def address_of(array: object, /) -> int:
    """Where the first element is of a memoryview or an array of NumPy's."""

def advise_huge_pages(address: int, size: int, /) -> None: ...
def takes_reads(address: int, /) -> bool: ...
def takes_writes(address: int, /) -> bool: ...
def describe_dlpack(
    capsule: object, /
) -> tuple[int, tuple[int, ...], tuple[int, ...], tuple[int, int, int], int]:
    """The address, the shape, any strides in elements, (code, bits, lanes), and the flags."""

def open_file(path: bytes, flags: int, /) -> File: ...
def probe_open_file(file: File, /) -> tuple[str | None, int | None]:
    """The format that its header shows, and its size. A pipe has neither, and is not read."""

def unpack_file(file: File, /) -> tuple[File, int]:
    """The original of a packed file, and its size."""

def read_extent(
    submission: Submission, extent: Extent, file: File, cast: Cast | None, /
) -> Transfer: ...
def write_extents(
    submission: Submission, output: Output, extents: tuple[Extent, ...], /
) -> Transfer: ...
