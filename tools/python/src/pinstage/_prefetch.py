# SPDX-License-Identifier: MIT
"""Reading tensors ahead of whoever takes them."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

from ._lazy import LazyTensor, read_all
from ._transfer import Transfer

# The first run loads while memory is allocated for the second. Later ones are larger, since the
# library reads long transfers best, and judges by their size whether they fit the page cache.
_FIRST_RUN_BYTES = 128 << 20
_GROWTH = 4
_MOST_IN_A_RUN = 4096

# So that some runs load while another is being taken.
_RUNS_IN_A_BUDGET = 4


def _runs(tensors: Iterable[LazyTensor], budget: float) -> Iterator[tuple[list[LazyTensor], int]]:
    """Each with its bytes."""
    run: list[LazyTensor] = []
    size, room = 0, _FIRST_RUN_BYTES
    for tensor in tensors:
        fits = size + tensor.nbytes <= min(room, budget / _RUNS_IN_A_BUDGET)
        if run and (not fits or len(run) == _MOST_IN_A_RUN):
            yield run, size
            run, size, room = [], 0, max(room, size * _GROWTH)
        run.append(tensor)
        size += tensor.nbytes
    if run:
        yield run, size


def _start(run: list[LazyTensor], budget: float) -> tuple[Transfer, deque[tuple[LazyTensor, Any]]]:
    transfer, arrays = read_all(run, together=budget == math.inf)
    return transfer, deque(zip(run, arrays, strict=True))


def _hand_over(waiting: deque[tuple[LazyTensor, Any]]) -> tuple[str, Any]:
    tensor, array = waiting.popleft()
    return tensor.name, array


def prefetch(tensors: Iterable[LazyTensor], budget: float = math.inf) -> Iterator[tuple[str, Any]]:
    """Those that have not been handed over come to at most the budget, unless one alone is more.

    No variable here holds an array that has been, so that the taker alone decides when it goes.
    """
    runs = _runs(tensors, budget)
    started: deque[tuple[Transfer, deque[tuple[LazyTensor, Any]]]] = deque()
    run, size = next(runs, ([], 0))
    held = 0
    try:
        while run or started:
            while run and (not started or held + size <= budget):
                started.append(_start(run, budget))
                held += size
                run, size = next(runs, ([], 0))
            transfer, waiting = started[0]
            transfer.wait()
            held -= waiting[0][0].nbytes
            if len(waiting) == 1:
                started.popleft()
            yield _hand_over(waiting)
    finally:
        while started:
            started.pop()[0].cancel()
