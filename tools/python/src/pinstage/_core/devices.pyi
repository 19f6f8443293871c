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
