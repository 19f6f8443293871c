# SPDX-License-Identifier: MIT
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias, type_check_only

from .arrays import Buffer
from .devices import Device, MemoryDevices
from .transfers import Output, Submission, Transfer

@type_check_only
class Catalogue: ...

@type_check_only
class SavePool: ...

@type_check_only
class Shards: ...

# The type and the packed shape that a destination has. The library checks those that are given.
Expectation: TypeAlias = tuple[str | None, bytes | None]

# A tensor's number, the address and size of its memory, its packed slices and strides, what the
# caller expects, and the type that it is cast to.
Placement: TypeAlias = tuple[int, int, int, bytes | None, bytes | None, Expectation, str | None]

# An axis of the whole tensor, and the packed int64_t that pick rows on it.
Ids: TypeAlias = tuple[int, bytes]

# The flags, the type, the packed shape and the offset.
RawArray: TypeAlias = tuple[int, str, bytes, int]

# A path, and the offset and size of the tensor file within it.
EmbeddedFile: TypeAlias = tuple[bytes, int, int]

# What makes an array from a shape, the type that a tensor is cast to, and an element's bytes.
Maker: TypeAlias = tuple[Callable[[tuple[int, ...]], Any] | None, str | None, int]

# A name, a type, the packed shape and strides, and the memory. No strides stand for C order.
TensorSource: TypeAlias = tuple[bytes, str, bytes, bytes | None, Buffer]

# The pool that a save is copied to first, and whether its file is packed.
SaveOptions: TypeAlias = tuple[SavePool | None, bool]

TENSORS_FORMAT_NPY: int
TENSORS_FORMAT_GGUF: int
TENSORS_FORMAT_PYTORCH: int
TENSORS_IMMUTABLE: int
TENSORS_GROWING: int
TENSOR_FORTRAN_ORDER: int
TENSOR_OPAQUE: int
TENSOR_SHARED: int
TENSOR_STRIDED: int
TENSOR_UNKNOWN_TYPE: int
METADATA_JSON: int
RAW_BIG_ENDIAN: int
RAW_AT_OFFSET: int
RAW_FORTRAN_ORDER: int
RAW_DECOMPRESS: int
FILE_FOLLOW_SYMLINKS: int

def open_catalogue(paths: tuple[bytes, ...], flags: int, variant: bytes, /) -> Catalogue:
    """An empty variant stands for none."""

def open_raw_catalogue(path: bytes, flags: int, array: RawArray, /) -> Catalogue: ...
def open_embedded_catalogue(files: tuple[EmbeddedFile, ...], /) -> Catalogue: ...
def query_catalogue(catalogue: Catalogue, /) -> tuple[int, int, int]:
    """The format, and the counts of tensors and of metadata."""

def describe_tensor(
    catalogue: Catalogue, number: int, /
) -> tuple[str, bytes, tuple[int, ...], int, int, int]:
    """The name, the type, the shape, the flags, and the elements and bytes of a block."""

def locate_tensor(catalogue: Catalogue, number: int, /) -> tuple[int, int, tuple[int, ...]]:
    """The number of its file, its offset there, and its strides in elements."""

def describe_metadata(catalogue: Catalogue, number: int, /) -> tuple[str, str, int]:
    """The key, the value and the flags."""

def list_names(catalogue: Catalogue, numbers: Iterable[int], /) -> list[str]: ...
def list_sizes(catalogue: Catalogue, numbers: Iterable[int], /) -> list[int]: ...
def list_dtypes(catalogue: Catalogue, numbers: Iterable[int], /) -> list[str]: ...
def list_flags(catalogue: Catalogue, numbers: Iterable[int], /) -> list[int]: ...
def filter_tensors(catalogue: Catalogue, glob: bytes, numbers: list[int], /) -> list[int]: ...
def find_tensor(catalogue: Catalogue, name: bytes, /) -> int: ...
def select_tensors(
    catalogue: Catalogue, patterns: tuple[bytes, ...], room: int, /
) -> list[int]: ...
def query_available_bytes() -> int: ...
def load_tensor(
    submission: Submission,
    catalogue: Catalogue,
    devices: MemoryDevices,
    placement: Placement,
    ids: Ids | None = None,
    scale: float = 0,
    bias: float = 0,
    /,
) -> Transfer: ...
def store_tensor(
    submission: Submission,
    catalogue: Catalogue,
    devices: MemoryDevices,
    placement: Placement,
    ids: Ids | None,
    /,
) -> None: ...
def sync_tensor(catalogue: Catalogue, number: int, /) -> None: ...
def read_ids(
    devices: MemoryDevices, address: int, count: int, width: int, signed: bool, /
) -> bytes:
    """Copies packed integers of so many bytes each from any device, as int64_t."""

def load_new_arrays(
    submission: Submission,
    catalogue: Catalogue,
    devices: MemoryDevices,
    items: Iterable[object],
    makers: Mapping[str, Maker],
    get_address: Callable[[Any], int] | None,
    allocate_other: Callable[[Any], tuple[Any, Placement]],
    before: Callable[[int], None] | None,
    /,
) -> tuple[Transfer, list[Any]]:
    """Makes an array for each item, and starts loading them.

    An item that is the number of a tensor of plain elements in C order gets its array from the
    maker for its stored type. get_address finds that array's memory, or else the buffer protocol
    does. Any other item goes to allocate_other. before is called with each item's position first.

    The list keeps the arrays for the transfer, so it must not be changed until that has ended.
    """

def save_tensors(
    submission: Submission,
    output: Output,
    sources: tuple[TensorSource, ...],
    metadata: tuple[bytes, ...],
    options: SaveOptions = ...,
    /,
) -> Transfer: ...
def create_save_pool(gpu: Device | None, max_bytes: int, reserve_bytes: int, /) -> SavePool:
    """Unlike a Pool's, its memory is not copied by fork()."""

def save_shards(
    submission: Submission,
    path: bytes,
    sources: tuple[TensorSource, ...],
    metadata: tuple[bytes, ...],
    options: SaveOptions,
    max_shard_bytes: int,
    /,
) -> Shards:
    """The caller keeps the arrays until it has dropped the result, which serves one thread."""

def wait_for_shards(shards: Shards, commit: bool, timeout_ns: int, /) -> None:
    """Waits until the arrays may be changed, or for the commit."""
