# SPDX-License-Identifier: MIT
"""The process's devices and queues. A GPU is known by its ordinal, and the host by None."""

import os
import threading

from . import _core as core
from ._arguments import choice, unsigned

_ENGINES = {
    "auto": core.ENGINE_AUTO,
    "uring": core.ENGINE_URING,
    "threads": core.ENGINE_THREADS,
}

_lock = threading.RLock()  # guards making what is in the next two, and the settings
_devices: "dict[int | None, core.Device]" = {}
_queues: "dict[tuple[int | None, int, str], core.Queue]" = {}
_settings = 0, 0, core.ENGINE_AUTO


def _forget_the_parents() -> None:
    global _lock
    _lock = threading.RLock()
    _devices.clear()
    _queues.clear()


os.register_at_fork(after_in_child=_forget_the_parents)


def configure(
    *,
    max_pinned_bytes: int | None = None,
    threads: int | None = None,
    engine: str = "auto",
    chunk_cache_bytes: int | None = None,
) -> None:
    """Sets all that a device's queue and the cache of chunks may use, and lets go of the queues."""
    global _settings
    settings = (
        unsigned("max_pinned_bytes", max_pinned_bytes or 0),
        unsigned("threads", threads or 0, bits=32),
        choice("engine", engine, _ENGINES),
    )
    budget = 0 if chunk_cache_bytes is None else unsigned("chunk_cache_bytes", chunk_cache_bytes)
    core.create_queue(device_of(None), 0, 0, settings)  # refuses bad ones now
    core.resize_chunk_cache(1 if chunk_cache_bytes == 0 else budget)  # 0 is the library's default
    with _lock:
        _settings = settings
        _queues.clear()


def device_of(gpu: int | None) -> "core.Device":
    if gpu not in _devices:
        with _lock:
            if gpu not in _devices:
                _devices[gpu] = core.open_device("host" if gpu is None else f"cuda:{gpu}")
    return _devices[gpu]


def memory_devices(gpu: int | None) -> "core.MemoryDevices":
    return device_of(None), None if gpu is None else device_of(gpu)


def local_processes() -> int:
    count = os.environ.get("LOCAL_WORLD_SIZE", "")
    return unsigned("LOCAL_WORLD_SIZE", int(count), bits=32) if count.isdecimal() else 1


def queue_of(gpu: int | None, flags: int = 0, purpose: str = "") -> "core.Queue":
    """Each purpose has a queue of its own."""
    queue = _queues.get((gpu, flags, purpose))
    if queue is not None:
        return queue
    with _lock:
        if (gpu, flags, purpose) not in _queues:
            queue = core.create_queue(device_of(gpu), flags, local_processes(), _settings)
            _queues[gpu, flags, purpose] = queue
        return _queues[gpu, flags, purpose]


def wrap_stream(gpu: int | None, native: int) -> "core.Stream | None":
    return None if gpu is None else core.wrap_stream(device_of(gpu), native)


def gpu_at(address: int) -> int:
    return int(core.name_device_at(address).partition(":")[2])
