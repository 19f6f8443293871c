# SPDX-License-Identifier: MIT
from typing import TypeAlias, type_check_only

@type_check_only
class Device: ...

@type_check_only
class Queue: ...

@type_check_only
class Stream: ...

# The host, and the GPU that memory is on, if it is on one.
MemoryDevices: TypeAlias = tuple[Device, Device | None]

ENGINE_AUTO: int
ENGINE_URING: int
ENGINE_THREADS: int
QUEUE_SPARE_CPUS: int

def open_device(name: str, /) -> Device: ...
def create_queue(
    device: Device, flags: int, processes: int, settings: tuple[int, int, int], /
) -> Queue:
    """The settings are max_pinned_bytes, max_lanes and engine."""

def wrap_stream(device: Device, native: int, /) -> Stream: ...
def name_device_at(address: int, /) -> str: ...
def synchronize(device: Device | None, /) -> None:
    """Waits for all work on a GPU, or with None on every GPU that the process uses."""

def wait_for_stream(queue: Queue, stream: Stream | None, /) -> None: ...
def is_pinned(address: int, /) -> bool:
    """Whether a stream can be using this host memory. Asking never initialises CUDA."""

def list_active_gpus() -> tuple[int, ...]:
    """The ordinals of the GPUs that have a primary context. CUDA must be in use."""
