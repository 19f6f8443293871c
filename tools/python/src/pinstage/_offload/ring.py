# SPDX-License-Identifier: MIT
"""The library's offload, over memory from PyTorch's allocator."""

import math
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from .. import _core as core
from .. import _dtypes as dtypes
from .._arrays.frameworks import framework_named
from .._device import memory_devices, queue_of, wrap_stream
from .._tensors.catalogue import Catalogue
from .weights import Layer

# Gives the storage of so many bytes at an offset in a layer, which is known by its number.
Locate = Callable[[int, int, int], Any]


class Stats(NamedTuple):
    """Where the weights are, and what has been loaded since the block began."""

    resident_bytes: int
    ring_bytes: int
    host_bytes: int  # The packed layers take so much pinned memory.
    from_host_bytes: int  # Both of these count the bytes that arrived, unpacked.
    from_file_bytes: int
    misses: int  # So often a layer was needed before its load had begun.


def _describe(layer: Layer) -> "core.Group":
    members = []
    for weight, offset in layer.offsets.items():
        for part in weight.parts:
            members.append((part.number, offset, dtypes.library_name(weight.dtype)))
            offset += math.prod(part.shape) * weight.dtype.itemsize
    return tuple(members)


class Ring:
    """Lends layers to one operator at a time."""

    def __init__(
        self, catalogue: Catalogue, layers: Sequence[Layer], size: int, gpu: int | None, host: int
    ) -> None:
        self._framework, self._gpu = framework_named("pt"), gpu
        torch = self._framework.module
        self._sizes = [layer.nbytes for layer in layers]
        memory = self._framework.empty((size,), torch.uint8, gpu)
        if gpu is not None:  # The allocator may hand out memory that earlier work still uses.
            torch.cuda.current_stream(gpu).synchronize()
        self.device, self._storage = memory.device, memory.untyped_storage()
        self._addresses = range(memory.data_ptr(), memory.data_ptr() + size)
        self._streams: dict[int, core.Stream | None] = {}
        self._held: dict[int, int] = {}
        self._is_lending = False
        self._lock = threading.RLock()
        self._catalogue = catalogue  # The catalogue keeps the files of file objects open.
        buffer = core.wrap_buffer(memory_devices(gpu), memory.data_ptr(), size)
        groups = tuple(map(_describe, layers))
        self._handle: core.Offload | None = core.create_offload(
            queue_of(gpu), catalogue.handle, groups, buffer, host
        )

    def stats(self) -> Stats:
        with self._lock:
            return Stats(*core.query_offload(self._handle)) if self._handle else self._last_stats

    def close(self) -> None:
        """The loads and the work on the memory end before the allocator has the memory back."""
        with self._lock:
            try:
                self._last_stats = self.stats()
            finally:
                self._handle = None
                self._storage = None

    def __del__(self) -> None:
        self._handle = None  # The storage must outlive the handle.

    def contains(self, tensor: Any) -> bool:
        return tensor.untyped_storage().data_ptr() in self._addresses

    def lend(self, layers: Iterable[int], work: Callable[[Locate], Any]) -> Any:
        """The work may use the layers only on the current stream, and must keep no view of them."""
        with self._lock:
            if self._handle is None:
                raise RuntimeError(
                    "an offloaded weight, or a view of one, was used after its offload() block; "
                    "clone() it within the block"
                )
            if self._is_lending:
                return self._lend_within(layers, work)
            try:
                self._is_lending = True
                copies = {} if self._take_all(layers) else self._take_or_copy(layers)
                return work(lambda *place: self._locate(copies, *place))
            finally:
                self._is_lending = False
                self._put_all()

    def _lend_within(self, layers: Iterable[int], work: Callable[[Locate], Any]) -> Any:
        """Serves an operator that a custom one calls. The layers of the custom one stay held."""
        outer, self._held = self._held, {}
        try:
            if not self._take_all(layers):
                raise RuntimeError(
                    "a custom operator uses offloaded weights besides its arguments, and the "
                    "budget cannot hold both; pass those as arguments too, or raise budget_bytes"
                )
            return work(lambda *place: self._locate({}, *place))
        finally:
            try:
                self._put_all()
            finally:
                self._held = outer

    def _locate(self, copies: dict[int, Any], layer: int, offset: int, size: int) -> Any:
        if layer in copies:
            return copies[layer][offset : offset + size]
        start = self._held[layer] + offset
        return self._storage[start : start + size]

    def _take_all(self, layers: Iterable[int]) -> bool:
        assert self._handle
        for layer in layers:
            if layer not in self._held and not core.take_group(self._handle, layer, self._held):
                return False
        return True

    def _take_or_copy(self, layers: Iterable[int]) -> dict[int, Any]:
        """Serves an operator whose layers do not fit together. Only the largest is not copied."""
        *others, largest = sorted(set(layers), key=self._sizes.__getitem__)
        copies: dict[int, Any] = {}
        for layer in *others, largest:
            self._put_all()
            self._take_all([layer])
            if layer != largest:
                copies[layer] = self._locate({}, layer, 0, self._sizes[layer]).clone()
        return copies

    def _put_all(self) -> None:
        assert self._handle
        stream = None
        if self._gpu is not None:
            native = self._framework.stream(self._gpu)
            if native not in self._streams:
                self._streams[native] = wrap_stream(self._gpu, native)
            stream = self._streams[native]
        core.put_groups(self._handle, self._held, stream)
