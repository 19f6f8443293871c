# SPDX-License-Identifier: MIT
"""The process's devices and queues. A GPU is known by its ordinal, and the host by None."""

import os
import threading
from ctypes import byref

from . import _structs as structs
from ._library import (
    BufferHandle,
    DeviceHandle,
    Handle,
    QueueHandle,
    StreamHandle,
    c,
    check,
    choice,
    unsigned,
)

_ENGINES = {
    "auto": structs.ENGINE_AUTO,
    "uring": structs.ENGINE_URING,
    "threads": structs.ENGINE_THREADS,
}

_lock = threading.RLock()  # guards making what is in the next two, and the settings
_devices: dict[int | None, Handle] = {}
_queues: dict[tuple[int | None, int], Handle] = {}
_settings: dict[str, int] = {}


def _forget_the_parents() -> None:
    global _lock
    _lock = threading.RLock()
    _devices.clear()
    _queues.clear()


os.register_at_fork(after_in_child=_forget_the_parents)


def configure(
    *, max_pinned_bytes: int | None = None, threads: int | None = None, engine: str = "auto"
) -> None:
    """Sets all that a device's queue may use from now on, and lets go of the present queues."""
    settings = {
        "max_pinned_bytes": unsigned("max_pinned_bytes", max_pinned_bytes or 0),
        "max_lanes": unsigned("threads", threads or 0, bits=32),
        "engine": choice("engine", engine, _ENGINES),
    }
    options = structs.QueueOptions(**settings)
    QueueHandle().made_by(c.queue_create, device_of(None), byref(options))  # refuses bad ones now
    with _lock:
        _settings.update(settings)
        _queues.clear()


def device_of(gpu: int | None) -> Handle:
    if gpu not in _devices:
        with _lock:
            if gpu not in _devices:
                name = b"host" if gpu is None else b"cuda:%d" % gpu
                _devices[gpu] = DeviceHandle().made_by(c.device_open, name)
    return _devices[gpu]


def _local_processes() -> int:
    count = os.environ.get("LOCAL_WORLD_SIZE", "")
    return unsigned("LOCAL_WORLD_SIZE", int(count), bits=32) if count.isdecimal() else 1


def queue_of(gpu: int | None, flags: int = 0) -> Handle:
    with _lock:
        if (gpu, flags) not in _queues:
            options = structs.QueueOptions(flags=flags, processes=_local_processes(), **_settings)
            queue = QueueHandle().made_by(c.queue_create, device_of(gpu), byref(options))
            _queues[gpu, flags] = queue
        return _queues[gpu, flags]


def wrap_stream(gpu: int | None, native: int) -> Handle | None:
    if gpu is None:
        return None
    stream: Handle = StreamHandle().made_by(c.stream_wrap_cuda, device_of(gpu), native)
    return stream


def wrap_memory(gpu: int | None, address: int, size: int) -> Handle:
    """Frameworks give an empty array no memory, so that counts as the host's."""
    buffer = BufferHandle()
    if gpu is None or not size:
        buffer.made_by(c.buffer_wrap_host, device_of(None), address if size else None, size)
    else:
        buffer.made_by(c.buffer_wrap_cuda, device_of(gpu), address, size)
    return buffer


def gpu_at(address: int) -> int:
    buffer = BufferHandle().made_by(c.buffer_wrap_cuda, None, address, 1)
    info = structs.DeviceInfo()
    check(c.device_query(c.buffer_device(buffer), byref(info)))
    return int(info.name.partition(b":")[2])
