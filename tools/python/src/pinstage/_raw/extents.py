# SPDX-License-Identifier: MIT
"""The extent that joins an array with its elements in a file, where they are packed in C order."""

from typing import NamedTuple

from .. import _core as core
from .._arrays.view import View


class _Axis(NamedTuple):
    size: int
    in_file: int  # strides
    in_memory: int


def _axes(view: View) -> list[_Axis]:
    """The fastest in the file first."""
    axes, packed = [], view.itemsize
    for size, stride in zip(view.shape[::-1], view.strides[::-1], strict=True):
        if size > 1:
            axes.append(_Axis(size, packed, stride))
        packed *= size
    return axes


def _extent(view: View, axes: list[_Axis], offset: int) -> "core.Extent":
    """Joins the axes that continue each other, which must leave a row, rows and planes."""
    buffer = view.wrap()
    if not view.nbytes:
        return buffer, offset, 0, (0, 0, 0), (0, 0, 0)
    box = [_Axis(view.itemsize, 1, 1)]
    for axis in axes:
        size, in_file, in_memory = box[-1]
        if (axis.in_file, axis.in_memory) == (size * in_file, size * in_memory):
            box[-1] = _Axis(size * axis.size, in_file, in_memory)
        else:
            box.append(axis)
    if len(box) > 3:
        raise view.no_box("more than two axes have gaps or are out of order")
    row, rows, planes = box + [_Axis(1, 0, 0)] * (3 - len(box))
    return buffer, offset, row.size, rows, planes


def extent_to_read(view: View, offset: int) -> "core.Extent":
    """The side that is written must ascend, which here is the memory."""
    return _extent(view, sorted(_axes(view), key=lambda axis: axis.in_memory), offset)


def extent_to_write(view: View, offset: int) -> "core.Extent":
    return _extent(view, _axes(view), offset)
