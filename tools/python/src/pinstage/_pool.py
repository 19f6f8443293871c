# SPDX-License-Identifier: MIT
"""Arrays in pinned host memory."""

import ctypes
import errno
import math
import os
import sys
from collections.abc import Iterable
from ctypes import byref, c_void_p
from typing import Any

from . import _dtypes as dtypes
from . import _structs as structs
from ._device import device_of, wrap_stream
from ._field import as_shape
from ._frameworks import framework_named, framework_on_gpu, parse_device
from ._library import Handle, PoolHandle, c, check, unsigned

_PATIENCE_NS = 50_000_000


class _Block:
    """Goes back behind the work on the current stream, which may be a copy of it."""

    def __init__(self, pool: Handle, gpu: int | None) -> None:
        self.pool, self.gpu, self.address = pool, gpu, c_void_p()
        self.process = os.getpid()

    def __del__(self, is_finalizing: Any = sys.is_finalizing) -> None:
        if not self.address or is_finalizing() or self.process != os.getpid():
            return
        stream = None
        if self.gpu is not None:
            framework = framework_on_gpu()
            stream = wrap_stream(self.gpu, framework.stream(self.gpu) if framework else 0)
        check(c.pool_put(self.pool, self.address, stream))


class Pool:
    """Lends pinned host memory, of at most max_bytes in all, on a NUMA node or the device's."""

    def __init__(
        self, max_bytes: int | None = None, *, device: Any = "cuda", node: int | None = None
    ) -> None:
        self._gpu = parse_device(device)
        if self._gpu == -1:
            framework = framework_on_gpu()
            self._gpu = framework.current_gpu() if framework else 0
        regions = structs.RegionOptions()
        if self._gpu is not None:
            regions.device, regions.flags = device_of(self._gpu), structs.REGION_PORTABLE
        if node is not None:
            regions.placement = structs.PLACEMENT_BIND
            regions.node = unsigned("node", node, bits=32)
        options = structs.PoolOptions(regions=ctypes.pointer(regions))
        if max_bytes is not None:
            options.max_bytes = unsigned("max_bytes", max_bytes, least=1)
        self._handle = PoolHandle().made_by(c.pool_create, byref(options))

    def _info(self) -> structs.PoolInfo:
        info = structs.PoolInfo()
        check(c.pool_query(self._handle, byref(info)))
        return info

    @property
    def used_bytes(self) -> int:
        """In arrays, and in those that were dropped while a stream may still use them."""
        return int(self._info().used_bytes)

    @property
    def held_bytes(self) -> int:
        """Taken from the system."""
        return int(self._info().held_bytes)

    def trim(self, keep_bytes: int = 0) -> None:
        """Gives idle memory back to the system. On CUDA that waits for running kernels."""
        check(c.pool_trim(self._handle, unsigned("keep_bytes", keep_bytes)))

    def empty(self, shape: int | Iterable[int], dtype: Any, *, framework: str = "pt") -> Any:
        """An array with undefined contents, whose memory goes back when it is dropped."""
        chosen, sizes, name = framework_named(framework), as_shape(shape), dtypes.named(dtype)
        kind, count = chosen.dtype(name), math.prod(sizes)
        size = unsigned("the size", max(count, 1) * dtypes.BYTES[name], bits=63)
        block = self._get(size)
        memory: Any = (ctypes.c_ubyte * size).from_address(block.address.value or 0)
        memory.block = block
        return chosen.over(memory, kind)[:count].reshape(sizes)

    def _get(self, size: int) -> _Block:
        """Waits only for blocks that are on their way back: the others are the caller's."""
        block, timeout = _Block(self._handle, self._gpu), 0
        while True:
            pending = self._info().pending_bytes
            result = c.pool_get(self._handle, size, timeout, byref(block.address))
            if result != -errno.ETIMEDOUT:
                check(result)
                return block
            if not pending and not self._info().pending_bytes:
                info = self._info()
                raise MemoryError(
                    f"the pool has no room for {size} bytes, as {info.used_bytes} of its "
                    f"{info.max_bytes} are in use; drop some arrays, or raise max_bytes"
                )
            timeout = _PATIENCE_NS
