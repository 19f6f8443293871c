# SPDX-License-Identifier: MIT
"""Indices that pick rows by their numbers."""

import array
import math
import operator
import sys
from typing import Any, NamedTuple

from .. import _core as core
from .._arrays.frameworks import framework_of
from .._arrays.inspection import packed, view_of
from .._arrays.order import wait_for_queued_work
from .._arrays.view import View, packed_strides
from .._device import memory_devices
from .._tensors.errors import SliceError
from .._tensors.lazy import is_plain

_INTEGERS = {f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)}
_NO_MASK = "ids must be integers, not {}; for a mask, pass the positions where it is true"


class Ids(NamedTuple):
    """A copy of the caller's ids, so that changing those afterwards has no effect."""

    values: bytes  # as int64_t
    shape: tuple[int, ...]
    axis: int  # among those that the array has kept

    @property
    def rows(self) -> int:
        return len(self.values) // 8

    def spread(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """The shape with the ids' own axes in place of the one on which they pick."""
        return (*shape[: self.axis], *self.shape, *shape[self.axis + 1 :])

    def merge_axes(self, view: View) -> View:
        """The same memory with one axis for all of the ids. The view has the spread shape."""
        first, past = self.axis, self.axis + len(self.shape)
        axes = zip(self.shape, view.strides[first:past], packed_strides(self.shape, 1), strict=True)
        steps = [(stride, ids) for size, stride, ids in axes if size > 1 and view.nbytes]
        step = steps[-1][0] if steps else 0
        if any(stride != step * ids for stride, ids in steps):
            raise view.no_box("the rows for the ids are not equally far apart")
        return view._replace(
            shape=(*view.shape[:first], self.rows, *view.shape[past:]),
            strides=(*view.strides[:first], step, *view.strides[past:]),
        )


def _of_sequence(ids: Any, axis: int) -> Ids:
    if any(isinstance(each, (list, tuple, range)) for each in ids):
        rows = [_of_sequence(row, axis) for row in ids]
        if len({row.shape for row in rows}) != 1:
            raise ValueError("the ids are ragged; give every list the same length")
        return Ids(b"".join(row.values for row in rows), (len(rows), *rows[0].shape), axis)
    if len(ids) and not is_plain(ids[0]):
        raise TypeError(_NO_MASK.format(type(ids[0]).__name__))
    try:
        return Ids(array.array("q", map(operator.index, ids)).tobytes(), (len(ids),), axis)
    except OverflowError:
        raise SliceError("an id is out of range for any array; check the ids") from None


def _is_packed(view: View) -> bool:
    if len(view.shape) == 1:
        return view.strides[0] == view.itemsize or view.shape[0] < 2
    axes = zip(view.shape, view.strides, packed_strides(view.shape, view.itemsize), strict=True)
    return all(size < 2 or stride == wanted for size, stride, wanted in axes) or not view.nbytes


def _is_ready(ids: Any) -> bool:
    """Whether they are NumPy's int64, in memory that no stream can be filling.

    Inspecting an array in general takes as long as gathering a hundred rows.
    """
    numpy = sys.modules.get("numpy")
    if numpy is None or type(ids) is not numpy.ndarray or ids.dtype != numpy.int64:
        return False
    return bool(ids.size) and not core.is_pinned(core.address_of(ids))


def _of_array(ids: Any, axis: int) -> Ids:
    view = view_of(ids)
    is_usable = view.dtype in _INTEGERS and _is_packed(view)
    if not is_usable and (framework := framework_of(ids)):
        view = view_of(packed(ids, framework))
    if view.dtype not in _INTEGERS:
        raise TypeError(_NO_MASK.format(view.dtype))
    if not is_usable and not _is_packed(view):
        raise view.no_box("ids must lie together")
    wait_for_queued_work(view)
    count, is_signed = math.prod(view.shape), view.dtype.startswith("i")
    values = core.read_ids(memory_devices(view.gpu), view.address, count, view.itemsize, is_signed)
    return Ids(values, view.shape, axis)


def take_ids(ids: Any, axis: int) -> Ids:
    """Waits for the work on the current stream, if the ids are on a GPU."""
    if _is_ready(ids):
        return Ids(ids.tobytes(), ids.shape, axis)
    if isinstance(ids, (list, tuple, range)):
        return _of_sequence(ids, axis)
    if ids is None or isinstance(ids, (str, bytes, float, bool)):
        raise TypeError(f"an index must be a number, a slice, '...' or ids, not {ids!r:.80}")
    return _of_array(ids, axis)


def split_index(indices: list[Any]) -> tuple[list[Any], Ids | None]:
    """Takes any ids out of an index that has one item for each axis, and leaves a whole slice."""
    places = [at for at, item in enumerate(indices) if not is_plain(item)]
    if not places:
        return indices, None
    if len(places) > 1:
        raise SliceError("only one axis can be indexed by ids; read that, and index the result")
    at = places[0]
    kept_before = sum(isinstance(item, slice) for item in indices[:at])
    others = [place for place, item in enumerate(indices) if not isinstance(item, slice)]
    if kept_before and others[-1] - others[0] >= len(others):
        raise SliceError(
            "NumPy and PyTorch order the axes differently when a slice parts ids from a number; "
            "index by the number first, as in array[3][:, ids]"
        )
    return [*indices[:at], slice(None), *indices[at + 1 :]], take_ids(indices[at], kept_before)
