# SPDX-License-Identifier: MIT
"""An array's elements, packed in C order in a file."""

from typing import Any, NamedTuple

from . import _core as core
from ._arguments import Path, encode_output_path, encode_path, unsigned, writing_to
from ._arrays import destination, view_of
from ._transfer import Transfer, output_to, read_in_background, submission_for, write_in_background
from ._view import View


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


def _extent(view: View, axes: list[_Axis], offset: int = 0) -> "core.Extent":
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


def _start_read(path: Path, array: Any, offset: int, wait: bool) -> core.Transfer:
    view = destination(array)
    axes = sorted(_axes(view), key=lambda axis: axis.in_memory)
    extent = _extent(view, axes, unsigned("offset", offset))
    source = encode_path(path, at_any_position=bool(offset))
    return core.read_extent(submission_for([view], wait), source, extent)


def read_into_async(path: Path, array: Any, offset: int = 0) -> Transfer:
    """Starts read_into(). The array must be left alone until the transfer has ended."""
    return read_in_background(lambda: _start_read(path, array, offset, wait=False))


def read_into(path: Path, array: Any, offset: int = 0) -> None:
    """Fills an array from a file, which has its elements in C order from the offset on."""
    _start_read(path, array, offset, wait=True)


def _start_write(path: Path, array: Any, wait: bool) -> core.Transfer:
    view = view_of(array)
    extent = _extent(view, _axes(view))
    return core.write_extent(submission_for([view], wait), output_to(path), extent)


def write_from_async(path: Path, array: Any) -> Transfer:
    """Starts write_from(). The array must be left alone until it is reusable."""
    target = encode_output_path(path)
    return write_in_background(lambda: _start_write(target, array, wait=False), target)


def write_from(path: Path, array: Any) -> None:
    """Replaces a file with an array's elements in C order, atomically and durably."""
    with writing_to(path) as target:
        _start_write(target, array, wait=True)
