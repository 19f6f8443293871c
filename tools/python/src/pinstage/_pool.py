# SPDX-License-Identifier: MIT
"""Arrays in pinned host memory."""

import contextlib
import ctypes
import errno
import math
import os
import sys
from collections import deque
from collections.abc import Iterable
from ctypes import byref, c_void_p
from typing import Any

from . import _dtypes as dtypes
from . import _structs as structs
from ._device import device_of, wrap_stream
from ._field import as_shape
from ._frameworks import Torch, framework_named, framework_on_gpu, parse_device
from ._library import Handle, PoolHandle, c, check, unsigned

_PATIENCE_NS = 50_000_000

# So much is dropped before it is worth a wait for the whole GPU.
_RETURNED_BYTES = 256 << 20
_RETURNED_BLOCKS = 256


class _Returns:
    """Blocks that any stream may be copying. They go back together, once the GPU has caught up."""

    def __init__(self, pool: Handle, gpu: int | None) -> None:
        self.pool, self.gpu, self.process = pool, gpu, os.getpid()
        self.blocks: deque[tuple[c_void_p, int]] = deque()

    def bytes(self) -> int:
        return sum(size for _, size in list(self.blocks))

    def is_usable(self, is_finalizing: Any = sys.is_finalizing) -> bool:
        return not is_finalizing() and self.process == os.getpid()

    def put(self, address: c_void_p, stream: int) -> None:
        check(c.pool_put(self.pool, address, wrap_stream(self.gpu, stream)))

    def flush(self) -> None:
        taken = []
        with contextlib.suppress(IndexError):
            while True:
                taken.append(self.blocks.popleft())
        framework = framework_on_gpu()
        try:
            if taken and framework and self.gpu is not None:
                framework.synchronize(self.gpu)
            while taken:
                self.put(taken.pop()[0], 0)
        finally:
            self.blocks.extend(taken)

    def __del__(self) -> None:
        if self.is_usable():
            self.flush()


class _Block:
    def __init__(self, returns: _Returns, size: int, stream: int | None) -> None:
        self.returns, self.size, self.stream, self.address = returns, size, stream, c_void_p()

    def __del__(self) -> None:
        returns = self.returns
        if not self.address or not returns.is_usable():
            return
        if self.stream is None and returns.gpu is not None:
            returns.blocks.append((self.address, self.size))
        else:
            returns.put(self.address, self.stream or 0)


def _native(stream: Any) -> int:
    return unsigned("stream", getattr(stream, "cuda_stream", getattr(stream, "ptr", stream)))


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
        self._returns = _Returns(self._handle, self._gpu)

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
        self._returns.flush()
        check(c.pool_trim(self._handle, unsigned("keep_bytes", keep_bytes)))

    def empty(
        self, shape: int | Iterable[int], dtype: Any, *, framework: str = "pt", stream: Any = None
    ) -> Any:
        """An array with undefined contents, whose memory goes back when it is dropped.

        stream is the only one that will use it. Without that, reuse waits for the whole GPU.
        """
        chosen, sizes, name = framework_named(framework), as_shape(shape), dtypes.named(dtype)
        if isinstance(chosen, Torch) and self._gpu is not None:
            chosen.module.cuda.init()  # until then it calls nothing pinned
        kind, count = chosen.dtype(name), math.prod(sizes)
        size = unsigned("the size", max(count, 1) * dtypes.BYTES[name], bits=63)
        block = self._get(size, None if stream is None else _native(stream))
        memory: Any = (ctypes.c_ubyte * size).from_address(block.address.value or 0)
        memory.block = block
        return chosen.over(memory, kind)[:count].reshape(sizes)

    def _get(self, size: int, stream: int | None) -> _Block:
        """Waits only for blocks that are on their way back: the others are the caller's."""
        returns = self._returns
        if len(returns.blocks) >= _RETURNED_BLOCKS or returns.bytes() >= _RETURNED_BYTES:
            returns.flush()
        block, timeout = _Block(returns, size, stream), 0
        while True:
            pending = self._info().pending_bytes or len(returns.blocks)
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
            returns.flush()
            timeout = _PATIENCE_NS
