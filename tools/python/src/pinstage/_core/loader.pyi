# SPDX-License-Identifier: MIT
from collections.abc import Callable
from threading import RLock
from typing import Any, TypeAlias, type_check_only

from .devices import MemoryDevices, Queue, Stream
from .dtypes import Cast
from .patches import Patches
from .records import Records

@type_check_only
class Loader: ...

# flags, paths, packed header_bytes, record_bytes, stride, part_offset, part_bytes, cast, the
# index or patches that take the place of the paths, and packed record_counts.
LoaderField: TypeAlias = tuple[
    int,
    tuple[bytes, ...],
    bytes | None,
    int,
    int,
    int,
    int,
    Cast | None,
    Records | Patches | None,
    bytes | None,
]

# flags, batch_size, seed, the packed order, rank, world, prefetch and route.
LoaderOptions: TypeAlias = tuple[int, int, int, bytes | None, int, int, int, int]

ROUTE_AUTO: int
ROUTE_BUFFERED: int
ROUTE_DIRECT: int
ROUTE_MAPPED: int
LOADER_SHUFFLE: int
LOADER_ENDLESS: int
LOADER_DROP_REMAINDER: int
LOADER_PAD_REMAINDER: int
LOADER_IMMUTABLE: int
LOADER_GROWING: int
FIELD_ALLOW_TAIL: int

def create_loader(
    queue: Queue, fields: tuple[LoaderField, ...], options: LoaderOptions, shares: bytes | None, /
) -> Loader:
    """Packed shares make a mix, whose fields are those of each source in turn."""

def query_loader(loader: Loader, /) -> tuple[int, ...]:
    """records, batches, epoch, batches_left, taken_batches, taken_bytes, elapsed_ns, starved_ns
    and limit.
    """

def call_locked(lock: RLock, function: Callable[[], Any], /) -> Any:
    """Calls the function under the lock. No signal handler runs once the function has returned."""

def seek_loader(loader: Loader, epoch: int, index: int, /) -> None: ...
def save_loader_state(loader: Loader, /) -> bytes: ...
def restore_loader_state(loader: Loader, state: bytes, /) -> None: ...
def take_batch(
    loader: Loader,
    devices: MemoryDevices,
    stream: Stream | None,
    targets: bytes,
    allocate: Callable[[int, int], int],
    /,
) -> tuple[int, int, bytes, bytes | None]:
    """Copies the next batch to the targets, which are a packed address and size for each field.

    The target of a field with an index takes its offsets, and allocate(field, bytes) gives the
    address for its data.

    Gives the count of its records, how many are padding, their packed numbers, and for a mix
    their sources, packed in 32 bits.
    """
