# SPDX-License-Identifier: MIT
"""An array's elements, packed in C order in a file."""

from ctypes import byref
from typing import Any, NamedTuple

from . import _structs as structs
from ._arrays import destination, view_of
from ._library import FileHandle, Path, c, encode_path, unsigned
from ._transfer import Draft, Transfer, finish, start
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


def _extent(view: View, axes: list[_Axis]) -> structs.Extent:
    """Joins the axes that continue each other, which must leave a row, rows and planes."""
    if not view.nbytes:
        return structs.Extent()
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
    return structs.Extent(
        length=row.size,
        rows=rows.size,
        planes=planes.size,
        file_row_stride=rows.in_file,
        file_plane_stride=planes.in_file,
        buffer_row_stride=rows.in_memory,
        buffer_plane_stride=planes.in_memory,
    )


def read_into_async(path: Path, array: Any, offset: int = 0) -> Transfer:
    """Starts read_into(). The array must be left alone until the transfer has ended."""
    view = destination(array)
    buffer = view.wrap()
    extent = _extent(view, sorted(_axes(view), key=lambda axis: axis.in_memory))
    extent.file_offset = unsigned("offset", offset)
    file = FileHandle().made_by(c.file_open, encode_path(path), None)
    extent.file, extent.buffer = file, buffer
    return start(c.transfer_load, [view], (byref(extent), 1))


def read_into(path: Path, array: Any, offset: int = 0) -> None:
    """Fills an array from a file, which has its elements in C order from the offset on."""
    finish(read_into_async(path, array, offset))


def write_from_async(path: Path, array: Any) -> Transfer:
    """Starts write_from(). The array must be left alone until it is reusable."""
    view = view_of(array)
    buffer = view.wrap()
    extent = _extent(view, _axes(view))
    file = Draft(path)
    extent.file, extent.buffer = file, buffer
    transfer = start(c.transfer_save, [view], (byref(extent), 1), draft=file)
    c.file_commit(file, 0)  # goes on in the background, and the transfer gives its result
    return transfer


def write_from(path: Path, array: Any) -> None:
    """Replaces a file with an array's elements in C order, atomically and durably."""
    finish(write_from_async(path, array))
