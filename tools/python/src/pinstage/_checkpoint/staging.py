# SPDX-License-Identifier: MIT
"""The pinned memory that saves in the background are copied to, and the queues that they use."""

import os
import threading

from .. import _core as core
from .._arguments import unsigned
from .._device import device_of, local_processes, queue_of

# Headers and alignment add less than one part in so many to a large state.
_PADDING_SHARE = 256

# The pool, whether it suits GPUs, and the budget that was asked for.
_kept: "tuple[core.SavePool, bool, int | None] | None" = None
_lock = threading.RLock()  # Without this lock, two first saves would each pin a budget.


def _forget_the_parents() -> None:
    global _kept, _lock
    _kept, _lock = None, threading.RLock()


os.register_at_fork(after_in_child=_forget_the_parents)


def check_budget(max_pinned_bytes: int | None) -> int | None:
    return None if max_pinned_bytes is None else unsigned("max_pinned_bytes", max_pinned_bytes)


def _create_pool(gpu: int | None, budget: int, size: int) -> "core.SavePool":
    """Pins all before the first shard starts, since files are slow to create beside its writes."""
    device = None if gpu is None else device_of(gpu)
    try:
        return core.create_save_pool(device, budget, min(budget, size + size // _PADDING_SHARE))
    except (MemoryError, OSError):  # A save takes what there is, in smaller blocks.
        return core.create_save_pool(device, budget, 0)


def pool_for(gpu: int | None, max_pinned_bytes: int | None, size: int) -> "core.SavePool | None":
    """Gives the process's pool, which keeps its memory until a save asks for another budget.

    A budget below one page gives None, and the save then streams through its queue's slots.
    """
    global _kept
    with _lock:
        kept = _kept
        if kept and kept[2] == max_pinned_bytes and (kept[1] or gpu is None):
            return kept[0]
        _kept = kept = None  # The old memory goes first, so that it counts as available.
        budget = max_pinned_bytes
        if budget is None:
            budget = core.query_available_bytes() // 2 // max(local_processes(), 1)
        if budget < os.sysconf("SC_PAGE_SIZE"):
            return None
        pool = _create_pool(gpu, budget, size)
        _kept = pool, gpu is not None, max_pinned_bytes
        return pool


def queue_for(gpu: int | None) -> "core.Queue":
    """Writes hold a queue's slots while the disk works, so loads must not share this queue."""
    return queue_of(gpu, purpose="saves")
