# SPDX-License-Identifier: MIT
"""The extent that joins an array with its elements in a file, where they are packed in C order."""

from typing import NamedTuple

from .. import _core as core
from .._arrays.view import View


class _Axis(NamedTuple):
    size: int
    in_file: int  # strides
    in_memory: int


def _axes(view: View, stored_bytes: int) -> list[_Axis]:
    """The fastest in the file first."""
    axes, packed = [], stored_bytes
    for size, stride in zip(view.shape[::-1], view.strides[::-1], strict=True):
        if size > 1:
            axes.append(_Axis(size, packed, stride))
        packed *= size
    return axes


def _extent(view: View, axes: list[_Axis], offset: int, stored_bytes: int) -> "core.Extent":
    """Joins the axes that continue each other, which must leave a row, rows and planes."""
    buffer = view.wrap()
    if not view.nbytes:
        return buffer, offset, 0, (0, 0, 0), (0, 0, 0)
    box = [_Axis(1, stored_bytes, view.itemsize)]
    for axis in axes:
        size, in_file, in_memory = box[-1]
        if (axis.in_file, axis.in_memory) == (size * in_file, size * in_memory):
            box[-1] = _Axis(size * axis.size, in_file, in_memory)
        else:
            box.append(axis)
    if len(box) > 3:
        raise view.no_box("more than two axes have gaps or are out of order")
    row, rows, planes = box + [_Axis(1, 0, 0)] * (3 - len(box))
    return buffer, offset, row.size * stored_bytes, rows, planes


def extent_to_read(view: View, offset: int, stored_bytes: int) -> "core.Extent":
    """stored_bytes is the size of an element in the file, which a cast may change."""
    # The side that is written must ascend, which here is the memory.
    axes = sorted(_axes(view, stored_bytes), key=lambda axis: axis.in_memory)
    return _extent(view, axes, offset, stored_bytes)


def extent_to_write(view: View, offset: int) -> "core.Extent":
    return _extent(view, _axes(view, view.itemsize), offset, view.itemsize)
