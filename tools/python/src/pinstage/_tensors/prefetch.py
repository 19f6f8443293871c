# SPDX-License-Identifier: MIT
"""Reading many tensors, in runs that load while later ones are allocated or earlier ones taken."""

import bisect
import contextlib
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from .. import _core as core
from .._arrays.inspection import destination
from .._arrays.view import View
from . import memory
from .lazy import LazyTensor, Source

# The first run loads while memory is allocated for the second. Later ones are larger, since the
# library reads long transfers best, and judges by their size whether they fit the page cache.
_FIRST_RUN_BYTES = 128 << 20
_GROWTH = 4
_MOST_IN_A_RUN = 4096

# So that some runs load while another is being taken.
_RUNS_IN_A_BUDGET = 4

# The most that is taken from the driver for tensors together, and that one of them can then hold.
_RESERVED_BYTES = 1 << 30
_ALIGNMENT = 512  # of PyTorch's and CuPy's allocators
_SMALL_BYTES = 1 << 20  # PyTorch keeps these apart


class Selection:
    """Tensors of one source. Those that are not read whole and as they are have a LazyTensor."""

    def __init__(
        self, source: Source, numbers: Sequence[int], lazy: Mapping[int, LazyTensor]
    ) -> None:
        unknown = source.catalogue.find_unknown_type(numbers)
        if unknown is not None:
            source.tensor(unknown)._check_known()
        self.source, self.numbers, self._lazy = source, numbers, lazy
        self.items: Sequence[int | LazyTensor] = numbers
        self.sizes = source.sizes(numbers)
        if lazy:
            self.items = [lazy.get(number, number) for number in numbers]
            self.sizes = [
                lazy[number].nbytes if number in lazy else size
                for number, size in zip(numbers, self.sizes, strict=True)
            ]
        # The bytes before each tensor, and last the bytes of all.
        self.offsets = list(itertools.accumulate(self.sizes, initial=0))

    def names(self) -> list[str]:
        return self.source.catalogue.names(self.numbers)

    def lazy_tensors(self) -> list[LazyTensor]:
        return [self._lazy.get(number) or self.source.tensor(number) for number in self.numbers]

    def part(self, numbers: Sequence[int], gpu: int | None) -> "Selection":
        """Some of these tensors, bound for that device."""
        source = Source(self.source.catalogue, self.source.framework, gpu, self.source.floats)
        return Selection(source, numbers, self._lazy)

    def find_ties(self) -> dict[int, int]:
        """As the catalogue's method, among the tensors that are read whole."""
        whole = [n for n in self.numbers if n not in self._lazy] if self._lazy else self.numbers
        return self.source.catalogue.find_ties(whole)

    def runs(self, budget: float) -> dict[int, int]:
        """Maps the position at which each run starts to that at which it ends."""
        ends, first, room = {}, 0, _FIRST_RUN_BYTES
        while first < len(self.sizes):
            limit = self.offsets[first] + min(room, budget / _RUNS_IN_A_BUDGET)
            fitting = bisect.bisect_right(self.offsets, limit) - 1
            ends[first] = end = max(first + 1, min(fitting, first + _MOST_IN_A_RUN))
            first, room = end, max(room, (self.offsets[end] - self.offsets[first]) * _GROWTH)
        return ends


def _reserver(source: Source, sizes: Sequence[int]) -> Callable[[int], None] | None:
    """Has the framework's allocator ask the driver once for many, as each call holds up copies."""
    if source.gpu is None or max(sizes) <= _SMALL_BYTES:
        return None
    sizes = [-(-size // _ALIGNMENT) * _ALIGNMENT if size > _SMALL_BYTES else 0 for size in sizes]
    totals, first = {}, 0
    while first < len(sizes):
        total, end = sizes[first], first + 1
        while end < len(sizes) and total + sizes[end] <= _RESERVED_BYTES:
            total, end = total + sizes[end], end + 1
        if total > sizes[first]:
            totals[first] = total
        first = end

    def reserve(position: int) -> None:
        if position in totals:
            framework = source.framework
            with contextlib.suppress(MemoryError, RuntimeError):  # they may still fit apart
                framework.empty((totals[position],), framework.dtype("uint8"), source.gpu)

    return reserve


def _cancel(started: Sequence[tuple[core.Transfer, list[Any]]]) -> None:
    for transfer, _ in reversed(started):
        transfer.cancel()


def _read_each(selections: Sequence[Selection]) -> dict[str, Any]:
    started = []
    for selection in selections:
        selection.source.claim(selection.offsets[-1])
    try:
        for selection in selections:
            for first, end in selection.runs(math.inf).items():
                reserve = _reserver(selection.source, selection.sizes[first:end])
                started.append(selection.source.start(selection.items[first:end], before=reserve))
        names = itertools.chain.from_iterable([selection.names() for selection in selections])
        arrays = itertools.chain.from_iterable([arrays for _, arrays in started])
        tensors = dict(zip(names, arrays, strict=True))
        for transfer, _ in started:
            transfer.wait()
        return tensors
    except BaseException:
        _cancel(started)
        raise


def read_all(*selections: Selection) -> dict[str, Any]:
    """Reads selections of one catalogue. Weights that are tied within a selection stay tied."""
    ties = {number: first for each in selections for number, first in each.find_ties().items()}
    if not ties:
        return _read_each(selections)
    tensors = _read_each(
        [
            each.part([number for number in each.numbers if number not in ties], each.source.gpu)
            for each in selections
        ]
    )
    names_of = selections[0].source.catalogue.names
    for name, first in zip(names_of(ties), names_of(ties.values()), strict=True):
        tensors[name] = tensors[first][...]
    return {name: tensors[name] for each in selections for name in each.names()}


def fill_all(fills: Sequence[tuple[LazyTensor, Any]]) -> None:
    """Reads tensors of one source into arrays that do not overlap, casting where types differ."""
    shares: dict[int | None, list[tuple[View, core.Placement]]] = {}
    for tensor, array in fills:
        view = destination(array)
        shares.setdefault(view.gpu, []).append((view, tensor._placement_in(view, cast=True)))
    started = []
    try:
        for share in shares.values():
            started.append(fills[0][0]._source.start_into(share))
        for transfer, _ in started:
            transfer.wait()
    except BaseException:
        _cancel(started)
        raise


class _Run(NamedTuple):
    transfer: core.Transfer
    arrays: list[Any]
    first: int
    end: int


class Prefetcher:
    """Gives names and arrays. What it holds is at most the budget, unless one array alone is more.

    It keeps no array that it has handed over. Unlike a generator it survives an exception, and
    needs no Python code to run when it is dropped.
    """

    def __init__(self, selection: Selection, budget: int) -> None:
        if selection.source.gpu is None:
            budget = memory.limit_budget(budget)
        self._selection: Selection | None = selection
        self._names, self._ends, self._budget = selection.names(), selection.runs(budget), budget
        self._started: list[_Run] = []
        self._taken = 0
        self._is_busy = False

    def __iter__(self) -> "Prefetcher":
        return self

    def close(self) -> None:
        """Stops reading ahead, and lets go of the files."""
        self._selection, self._started = None, []

    def __next__(self) -> tuple[str, Any]:
        if self._is_busy:
            raise ValueError("another thread is taking a tensor from this iterator; use a lock")
        try:
            self._is_busy = True
            selection, at = self._selection, self._taken
            if selection is None or at == len(self._names):
                self.close()
                raise StopIteration
            run = self._read_ahead(selection)
            run.transfer.wait()
            # Signal handlers run only at calls and loops, so none can come between these lines.
            pair = self._names[at], run.arrays[at - run.first]
            run.arrays[at - run.first], self._taken = None, at + 1
            return pair
        finally:
            self._is_busy = False

    def _read_ahead(self, selection: Selection) -> _Run:
        """Starts the runs that fit the budget, and gives the one that has the next tensor."""
        started, offsets = self._started, selection.offsets
        if started and started[0].end == self._taken:
            del started[0]
        first = started[-1].end if started else self._taken
        while end := self._ends.get(first):
            if started and offsets[end] - offsets[self._taken] > self._budget:
                break
            # The memory of runs that are still loading does not yet count as used.
            loading = next((run.first for run in started if not run.transfer.done()), first)
            try:
                selection.source.claim(offsets[end] - offsets[loading])
            except MemoryError:
                if started:
                    break
                raise
            started.append(_Run(*selection.source.start(selection.items[first:end]), first, end))
            first = end
        return started[0]
