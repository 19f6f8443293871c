# SPDX-License-Identifier: MIT
"""The stager, which copies a state into pinned memory that it keeps for the next save."""

import threading
import weakref
from typing import Any

import torch
from torch.distributed._functional_collectives import AsyncCollectiveTensor
from torch.distributed.checkpoint._state_dict_stager import StateDictStager
from torch.distributed.checkpoint.staging import AsyncStager

from .. import _core as core
from .._arguments import unsigned
from .._device import device_of
from .tensors import is_plain

# Blocks grow with the state between these sizes, and each is pinned while the last is being filled.
_SMALLEST_BLOCK, _LARGEST_BLOCK = 1 << 20, 1 << 30

# Large tensors start on a page, so that the disk can take them from where they are.
_ALIGNMENT, _PAGE_BYTES = 64, 4096

# PyTorch's thread lets go of a state a moment after it has reported the end of the save.
_PATIENCE_SECONDS = 0.05


class _Memory:
    """These are the blocks that hold one staged state at a time."""

    def __init__(self, pool: "core.Pool") -> None:
        self._pool = pool
        self._blocks: list[Any] = []
        self._sizes: list[int] = []
        self._used: list[int] = []
        self.is_idle = threading.Event()

    def begin(self) -> None:
        self.is_idle.clear()
        self._used = [0] * len(self._blocks)

    def _grow(self, size: int) -> bool:
        wanted = min(max(sum(self._sizes), _SMALLEST_BLOCK), _LARGEST_BLOCK)
        for room in max(wanted // size, 1) * size, size:
            try:
                block = self._pool.get(room, 0, None, None)
            except MemoryError:
                block = None
            if block is not None:
                self._blocks.append(block)
                self._sizes.append(room)
                self._used.append(0)
                return True
        return False

    def _take(self, size: int) -> tuple[Any, int] | None:
        """Takes the first room that fits, so a state that is staged again lies as it did before."""
        alignment = _PAGE_BYTES if size >= _PAGE_BYTES else _ALIGNMENT
        size += -size % alignment
        for number, used in enumerate(self._used):
            start = used + -used % alignment
            if start + size <= self._sizes[number]:
                self._used[number] = start + size
                return self._blocks[number], start
        if not self._grow(size):
            return None
        self._used[-1] = size
        return self._blocks[-1], 0

    def empty_like(self, tensor: Any) -> Any:
        """Gives a packed tensor with a storage of its own. Beyond the budget it is not pinned."""
        room = self._take(tensor.nbytes) if tensor.nbytes else None
        if room is None:
            return torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu")
        block, offset = room
        row = torch.frombuffer(block, dtype=tensor.dtype, count=tensor.numel(), offset=offset)
        return row.view(tensor.shape)


class _Copier(StateDictStager):
    """PyTorch's deep copy finds the tensors within any object, and this class copies them."""

    def __init__(self) -> None:
        super().__init__()
        self._memory: Any = None
        self._gpus: set[int] = set()
        self._copies: dict[object, Any] = {}

    def copy(self, state: Any, memory: _Memory) -> Any:
        self._memory = memory
        try:
            return self.stage(state)
        finally:
            for gpu in self._gpus:
                torch.cuda.current_stream(gpu).synchronize()
            self._memory, self._gpus, self._copies = None, set(), {}
            self._cached_storage_mapping.clear()  # An earlier save may still be reading those.

    def _copy_values(self, tensor: Any) -> Any:
        """Tied weights are separate objects in a state dict, and are copied once."""
        layout = tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride()
        key = tensor.device, layout, tensor.is_conj(), tensor.is_neg()
        if key in self._copies:
            return self._copies[key].detach()
        if tensor.is_cuda:
            self._gpus.add(tensor.device.index)
        copy = self._copies[key] = self._memory.empty_like(tensor)
        return copy.copy_(tensor.resolve_conj().resolve_neg(), non_blocking=True)

    def _copy_wrapper(self, wrapper: Any, memo: dict[int, Any]) -> Any:
        """PyTorch 2.11's own way fails on a DTensor whose shard is a slice."""
        names, context = wrapper.__tensor_flatten__()
        parts = {name: getattr(wrapper, name) for name in names}
        for name, part in parts.items():
            if isinstance(part, torch.Tensor):
                parts[name] = self.deepcopy_with_tensor_offload(part, memo)
        return type(wrapper).__tensor_unflatten__(parts, context, wrapper.shape, wrapper.stride())

    def _offload_tensor(self, x: Any, memo: dict[int, Any], non_blocking: bool = False) -> Any:
        if isinstance(x, AsyncCollectiveTensor):
            return self.deepcopy_with_tensor_offload(x.trigger_wait(), memo)
        if hasattr(x, "__tensor_flatten__"):
            return self._copy_wrapper(x, memo)
        if not is_plain(x):
            is_subclass = type(x) not in (torch.Tensor, torch.nn.Parameter)
            return super()._offload_tensor(x, memo) if is_subclass else x.to("cpu", copy=True)
        copy = memo[id(x)] = self._copy_values(x)
        for name, value in vars(x).items():
            setattr(copy, name, self.deepcopy_with_tensor_offload(value, memo))
        return copy


class _StagedState(dict[str, Any]):
    """A save holds this for as long as it runs. Its tensors can linger on, in reference cycles."""

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


class Stager(AsyncStager):
    """Copies a state for dcp.async_save(), into at most max_pinned_bytes that it keeps."""

    _synchronize_after_execute = False

    def __init__(self, max_pinned_bytes: int | None = None) -> None:
        self._budget = 0
        if max_pinned_bytes is not None:
            self._budget = unsigned("max_pinned_bytes", max_pinned_bytes, least=_PAGE_BYTES)
        self._lock = threading.Lock()
        self._copier = _Copier()
        self._pool: core.Pool | None = None
        self._memories: list[_Memory] = []

    def _find_idle_memory(self) -> _Memory:
        """Memory that an earlier save still reads is never written."""
        idle = [memory for memory in self._memories if memory.is_idle.is_set()]
        if idle:
            return idle[0]
        if self._memories and self._memories[0].is_idle.wait(_PATIENCE_SECONDS):
            return self._memories[0]
        if self._pool is None:
            gpu = device_of(torch.cuda.current_device()) if torch.cuda.is_initialized() else None
            # A fork, as for a data loader's workers, must not have to copy the whole state.
            self._pool = core.create_pool(gpu, self._budget, -1, False)
        self._memories.append(_Memory(self._pool))
        return self._memories[-1]

    def stage(self, state_dict: Any) -> dict[str, Any]:
        """Gives a copy on the CPU. A later call may reuse its memory once the copy is dropped."""
        with self._lock:
            memory, staged = self._find_idle_memory(), _StagedState()
            memory.begin()
            release = weakref.finalize(staged, memory.is_idle.set)
            try:
                staged.update(self._copier.copy(state_dict, memory))
            except BaseException:
                release()
                raise
            return staged

    def synchronize_staging(self) -> None:
        """The copy is complete when stage() returns."""

    def close(self) -> None:
        """Gives the pinned memory back. That of a save that is running goes after the save."""
        with self._lock:
            pool, self._pool, self._memories = self._pool, None, []
            if pool is not None:
                pool.flush()
                pool.trim(0)
