# SPDX-License-Identifier: MIT
"""Arrays in pinned host memory."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

from . import _core as core
from . import _dtypes as dtypes
from ._arguments import as_shape, unsigned
from ._arrays.frameworks import Torch, framework_named, frameworks_on_gpus, parse_device
from ._device import device_of, wrap_stream

_PATIENCE_NS = 50_000_000

# So much is dropped before it is worth a wait for the GPUs.
_RETURNED_BYTES = 256 << 20
_RETURNED_BLOCKS = 256


class _Info(NamedTuple):
    max_bytes: int
    held_bytes: int
    used_bytes: int
    pending_bytes: int  # on their way back, behind a stream
    dropped_blocks: int  # that go back after the next wait for the GPUs
    dropped_bytes: int


def _native(stream: Any) -> int:
    return unsigned("stream", getattr(stream, "cuda_stream", getattr(stream, "ptr", stream)))


class Pool:
    """Lends pinned host memory, of at most max_bytes in all, on a NUMA node or the device's."""

    def __init__(
        self, max_bytes: int | None = None, *, device: Any = "cuda", node: int | None = None
    ) -> None:
        self._gpu = parse_device(device)
        if self._gpu == -1:
            frameworks = frameworks_on_gpus()
            self._gpu = frameworks[0].current_gpu() if frameworks else 0
        self._pool = core.create_pool(
            None if self._gpu is None else device_of(self._gpu),
            0 if max_bytes is None else unsigned("max_bytes", max_bytes, least=1),
            -1 if node is None else unsigned("node", node, bits=32),
        )

    def _info(self) -> _Info:
        return _Info(*self._pool.query())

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
        self._pool.flush()
        self._pool.trim(unsigned("keep_bytes", keep_bytes))

    def empty(
        self, shape: int | Iterable[int], dtype: Any, *, framework: str = "pt", stream: Any = None
    ) -> Any:
        """An array with undefined contents, whose memory goes back when it is dropped.

        stream is the only one that will use it. Without that, reuse waits for every GPU in use.
        """
        chosen, sizes, name = framework_named(framework), as_shape(shape), dtypes.named(dtype)
        if isinstance(chosen, Torch) and self._gpu is not None:
            chosen.module.cuda.init()  # until then it calls nothing pinned
        kind, count = chosen.dtype(name), math.prod(sizes)
        size = unsigned("the size", max(count, 1) * dtypes.BYTES[name], bits=63)
        return chosen.over(self._get(size, stream), kind)[:count].reshape(sizes)

    def _get(self, size: int, stream: Any) -> core.Block:
        """Waits only for blocks that are on their way back: the others are the caller's."""
        wrapped = None if stream is None else wrap_stream(self._gpu, _native(stream))
        info, timeout = self._info(), 0
        if info.dropped_blocks >= _RETURNED_BLOCKS or info.dropped_bytes >= _RETURNED_BYTES:
            self._pool.flush()
        while (block := self._pool.get(size, timeout, wrapped, stream)) is None:
            before, info = info, self._info()
            if not any(each.pending_bytes or each.dropped_blocks for each in (before, info)):
                raise MemoryError(
                    f"the pool has no room for {size} bytes, as {info.used_bytes} of its "
                    f"{info.max_bytes} are in use; drop some arrays, or raise max_bytes"
                )
            self._pool.flush()
            timeout = _PATIENCE_NS
        return block
