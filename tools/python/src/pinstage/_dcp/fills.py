# SPDX-License-Identifier: MIT
"""Filling a planner's tensors from boxes of stored chunks."""

import bisect
from collections.abc import Sequence
from typing import Any

from .. import _core as core
from .. import _dtypes as dtypes
from .._arrays.frameworks import framework_named
from .._arrays.inspection import destination
from .._arrays.view import View
from .._tensors.lazy import LazyTensor, Source
from .tensors import is_plain, library_type, torch_type


def _slowest_first(shape: Sequence[int], strides: Sequence[int]) -> list[int]:
    """Gives the axes that have more than one element."""
    moving = [axis for axis, size in enumerate(shape) if size > 1]
    return sorted(moving, key=lambda axis: -strides[axis])


def _stored_order(box: LazyTensor) -> list[int]:
    return _slowest_first(box.shape, box._source.catalogue.strides(box._entry.number))


def _has_rows_like(box: LazyTensor, target: Any) -> bool:
    """If not, the library would move an element at a time, or would refuse strides that overlap."""
    if not box._entry.flags and target.is_contiguous():
        return True
    shape, strides = target.shape, target.stride()
    order, reach = _slowest_first(shape, strides), 1
    for axis in reversed(order):
        if strides[axis] < reach:
            return False
        reach += (shape[axis] - 1) * strides[axis]
    return not order or (strides[order[-1]] == 1 and order == _stored_order(box))


def can_fill(box: LazyTensor, target: Any) -> bool:
    """Whether the box can go straight into the target's memory."""
    if not is_plain(target) or target.is_conj() or target.is_neg():
        return False
    wanted = library_type(target.dtype)
    converts = wanted == box.dtype or (dtypes.is_float(wanted) and dtypes.is_float(box.dtype))
    return converts and _has_rows_like(box, target)


def fill(box: LazyTensor, target: Any) -> None:
    """Fills any target now. PyTorch converts what the library cannot, on the target's device."""
    if can_fill(box, target):
        box.read_into(target, cast=True)
        return
    order = _stored_order(box)
    order = [axis for axis in range(len(box.shape)) if axis not in order] + order
    gpu = target.device.index if target.is_cuda else None
    values = framework_named("pt").empty_in_order(box.shape, torch_type(box.dtype), gpu, order)
    box.read_into(values)
    target.copy_(values)


class _Claims:
    """These are ranges of memory that lie apart, each with the name of the tensor that it is in."""

    def __init__(self) -> None:
        self._starts: list[int] = []
        self._ends: list[int] = []
        self._owners: list[str] = []

    def take(self, start: int, end: int, owner: str) -> bool:
        """One tensor's boxes never share elements, even where their ranges overlap."""
        first, last = bisect.bisect_right(self._ends, start), bisect.bisect_left(self._starts, end)
        if any(other != owner for other in self._owners[first:last]):
            return False
        self._starts[first:last] = [min([start, *self._starts[first:last]])]
        self._ends[first:last] = [max([end, *self._ends[first:last]])]
        self._owners[first:last] = [owner]
        return True


class Fills:
    """These run in the background, a transfer for each batch and device."""

    def __init__(self) -> None:
        self._claims = _Claims()
        self._batch: dict[tuple[Source, int | None], list[tuple[View, core.Placement]]] = {}
        self._running: list[core.Transfer] = []

    def add(self, box: LazyTensor, target: Any, owner: str) -> bool:
        """Adds to the batch, or gives False for a target that needs fill() after the wait."""
        if not can_fill(box, target):
            return False
        view = destination(target)
        # Two writes to tied weights at once could leave a mixture of both.
        if not self._claims.take(view.address, view.address + view.reach, owner):
            return False
        places = self._batch.setdefault((box._source, view.gpu), [])
        places.append((view, box._placement_in(view, cast=True)))
        return True

    def start_batch(self) -> None:
        while self._batch:
            (source, _), places = self._batch.popitem()
            self._running.append(source.start_into(places)[0])

    def wait(self) -> None:
        for transfer in self._running:
            transfer.wait()

    def cancel(self) -> None:
        """Afterwards nothing touches the targets."""
        for transfer in reversed(self._running):
            transfer.cancel()
