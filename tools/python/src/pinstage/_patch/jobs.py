# SPDX-License-Identifier: MIT
"""Filling many of PyTorch's tensors at once, with one transfer for each device."""

import contextlib
import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from .. import _core as core
from .. import _dtypes as dtypes
from .._arrays.frameworks import framework_named, parse_device
from .._device import memory_devices, queue_of, wrap_stream
from .._tensors import memory
from . import calls
from .stored import Stored, Tensor

# Casts to FP8 are left to PyTorch, whose releases differ in what they make of too large a value.
_CAST_TO = {"float64", "float32", "float16", "bfloat16"}
_CAST_FROM = _CAST_TO | {"float8_e4m3fn", "float8_e5m2"}

# PyTorch's CUDA allocator rounds sizes up to a step, and keeps small blocks in a pool of their own.
_BLOCK_STEP, _LARGEST_SMALL_BLOCK = 512, 1 << 20
_MOST_IDLE_BYTES = 128 << 20

STAYS_MAPPED = "tensors that stay on the CPU in their stored type need no transfer"


@dataclass(slots=True)
class Target:
    """A tensor that is to hold these parts, one after another."""

    parts: Sequence[Stored]
    shape: tuple[int, ...]
    dtype: str
    gpu: int | None
    strides: tuple[int, ...] | None = None
    tensor: Tensor = None  # A job allocates it, unless it is given.

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * dtypes.BYTES[self.dtype]


def is_served(device: Any) -> bool:
    """Whether it is the CPU or a CUDA device that is there. A number stands for an accelerator."""
    import torch

    kind = "cuda" if isinstance(device, int) else str(device).partition(":")[0]
    return kind == "cpu" or (kind == "cuda" and not torch.version.hip and torch.cuda.is_available())


def gpu_of(device: Any) -> int | None:
    gpu = parse_device(device)
    return framework_named("pt").current_gpu() if gpu == -1 else gpu


def can_deliver(stored_type: str, dtype: str) -> bool:
    if stored_type == dtype:
        return dtype in dtypes.BYTES
    return stored_type in _CAST_FROM and dtype in _CAST_TO


def is_worth_loading(stored_type: str, dtype: str, gpu: int | None, is_mapped: bool = True) -> bool:
    """Whether a job should stand in for tensor.to(). If not, the report is told why."""
    if is_mapped and gpu is None and stored_type == dtype:
        calls.explain(STAYS_MAPPED)
        return False
    if not can_deliver(stored_type, dtype):
        calls.explain(f"converting {stored_type} to {dtype} is left to PyTorch")
        return False
    return True


def target_for(stored: Stored, dtype: str, gpu: int | None) -> Target:
    return Target([stored], stored.shape, dtype, gpu, stored.strides)


def _reserve(gpu: int, sizes: Sequence[int]) -> None:
    """Leaves one block in PyTorch's cache to cut the tensors from, to spare a cudaMalloc() each.

    The block would go unused beside other idle memory, or where blocks must not be split.
    """
    import torch

    large = [size + -size % _BLOCK_STEP for size in sizes if size > _LARGEST_SMALL_BLOCK]
    if len(large) < 2:
        return
    statistics = torch.cuda.memory_stats(gpu)
    reserved = statistics.get("reserved_bytes.large_pool.current", 0)
    idle = reserved - statistics.get("allocated_bytes.large_pool.current", 0)
    if idle <= _MOST_IDLE_BYTES and statistics.get("max_split_size", -1) <= 0:
        with contextlib.suppress(torch.OutOfMemoryError):
            torch.empty(sum(large), dtype=torch.uint8, device=gpu)


def _allocate(targets: Sequence[Target], gpu: int | None) -> None:
    import torch

    sizes = [target.nbytes for target in targets]
    if gpu is None:
        memory.claim(sum(sizes))
    else:
        _reserve(gpu, sizes)
    device = torch.device("cpu") if gpu is None else torch.device("cuda", gpu)
    for target, size in zip(targets, sizes, strict=True):
        dtype = getattr(torch, target.dtype)
        if target.strides is None:
            tensor = torch.empty(target.shape, dtype=dtype, device=device)
        else:
            tensor = torch.empty_strided(target.shape, target.strides, dtype=dtype, device=device)
        if type(tensor) is not torch.Tensor:
            raise ValueError(f"new tensors are of type {type(tensor).__name__} at present")
        if gpu is None:
            core.advise_huge_pages(tensor.data_ptr(), size)
        target.tensor = tensor


def _ranges_of(targets: Sequence[Target], gpu: int | None) -> "tuple[core.Range, ...]":
    """They are in the order of the files, in which a disk delivers them fastest."""
    devices = memory_devices(gpu)
    by_file: dict[core.File, list[core.Range]] = {}
    for target in targets:
        buffer = core.wrap_buffer(devices, target.tensor.data_ptr(), target.tensor.nbytes)
        at, dtype, item_size = 0, target.dtype, dtypes.BYTES[target.dtype]
        for file, offset, size, stored_type, *_ in target.parts:
            by_file.setdefault(file, []).append(
                (file, offset, size, buffer, at, stored_type, dtype)
            )
            at += size // dtypes.BYTES[stored_type] * item_size
        if at != target.tensor.nbytes:
            raise ValueError(f"the stored parts do not fill a tensor of shape {target.shape}")
    by_offset = operator.itemgetter(1)
    return tuple(each for ranges in by_file.values() for each in sorted(ranges, key=by_offset))


def _start_transfer(targets: Sequence[Target], gpu: int | None) -> core.Transfer:
    _allocate([target for target in targets if target.tensor is None], gpu)
    ranges, kept = _ranges_of(targets, gpu), [target.tensor for target in targets]
    # The allocator hands out memory that earlier work on the current stream may still be using.
    stream = None if gpu is None else wrap_stream(gpu, framework_named("pt").stream(gpu))
    return core.read_ranges((queue_of(gpu), stream, kept, False), ranges)


class Job:
    """Once wait() has returned, the tensors are complete for every stream."""

    def __init__(self) -> None:
        self._transfers: list[core.Transfer] = []
        self._bytes = self._tensors = 0

    def start_or_raise(self, targets: Sequence[Target]) -> None:
        for gpu in dict.fromkeys(target.gpu for target in targets):
            on_device = [target for target in targets if target.gpu == gpu]
            self._transfers.append(_start_transfer(on_device, gpu))
        self._bytes += sum(part.nbytes for target in targets for part in target.parts)
        self._tensors += sum(len(target.parts) for target in targets)

    def start(self, targets: Sequence[Target]) -> bool:
        """False: pinstage cannot load them, the report says why, and the library is to go on."""
        new = [target for target in targets if target.tensor is None]
        try:
            self.start_or_raise(targets)
        except (OSError, ValueError, MemoryError, RuntimeError) as error:
            self.cancel()
            for target in new:
                target.tensor = None
            calls.explain(str(error))
            return False
        return True

    def wait(self) -> None:
        """A file that fails now raises, since the library's mapping of it could end in SIGBUS."""
        if self._transfers:
            for transfer in self._transfers:
                transfer.wait()
            self._transfers.clear()
            calls.count(self._bytes, self._tensors)
            self._bytes = self._tensors = 0

    def cancel(self) -> None:
        while self._transfers:
            self._transfers.pop().cancel()


def load(targets: Sequence[Target]) -> bool:
    """Runs a job to its end, and gives what its start() gave."""
    job = Job()
    try:
        has_started = job.start(targets)
        job.wait()
    finally:
        job.cancel()
    return has_started


def load_or_raise(targets: Sequence[Target]) -> None:
    """This is for tensors that the library has no way to read."""
    job = Job()
    try:
        job.start_or_raise(targets)
        job.wait()
    finally:
        job.cancel()
