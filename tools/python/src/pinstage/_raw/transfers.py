# SPDX-License-Identifier: MIT
"""One array, from a file or to one."""

import functools
from typing import Any

from .. import _core as core
from .. import _dtypes as dtypes
from .._arguments import Path, encode_output_path, encode_path, unsigned, writing_to
from .._arrays.inspection import destination, view_of
from .._transfer import (
    Check,
    Transfer,
    output_to,
    read_in_background,
    submission_for,
    write_in_background,
)
from . import npy
from .extents import extent_to_read, extent_to_write
from .headers import Types, cast_for, is_bytes, quote, read_values, refuse_piped_header


class _Read:
    """Without an offset, the file's content decides what its elements are."""

    def __init__(
        self, path: Path, array: Any, offset: int | None, cast: bool, dtype: Any, growing: bool
    ) -> None:
        self._view, self._growing = destination(array), growing
        self._types = Types(None if dtype is None else dtypes.named(dtype), cast)
        self._offset = None if offset is None else unsigned("offset", offset)
        self._path = encode_path(path, at_any_position=offset is not None)
        self.check_of_pipe: Check | None = None  # to be called after the read

    def _wants_the_whole_file(self, size: int | None) -> bool:
        view, (stored, may_cast) = self._view, self._types
        is_as_stored = stored == view.dtype or (stored is None and not may_cast)
        return is_as_stored and is_bytes(view) and view.nbytes == size

    def _cast_of_bare_elements(self) -> "core.Cast | None":
        view, (stored, may_cast) = self._view, self._types
        if stored is None and may_cast:
            raise TypeError(
                f"{quote(self._path)} is read as bare elements, whose type nothing says; pass "
                f"dtype= with the type that is to be cast to {view.dtype}"
            )
        if stored is None or stored == view.dtype:
            return None
        return stored, cast_for(self._path, stored, view, may_cast), b"", b"", 1

    def start(self, wait: bool) -> core.Transfer:
        view, probes = self._view, self._offset is None
        flags = core.FILE_GROWING if self._growing else core.FILE_SAME_VERSION if probes else 0
        file = core.open_file(self._path, flags)
        try:
            file_format, size = core.probe_open_file(file) if probes else (None, 0)
            if file_format and not self._wants_the_whole_file(size):
                return read_values(self._path, file_format, view, self._types, self._growing, wait)
            cast = self._cast_of_bare_elements()
            if size is None and cast:
                raise ValueError(
                    f"{quote(self._path)} is a pipe, so a cast would hide a header in it; pass "
                    "offset=0 if it has none"
                )
            if size is None:
                self.check_of_pipe = functools.partial(refuse_piped_header, self._path, view)
            stored_bytes = dtypes.BYTES[cast[0]] if cast else view.itemsize
            extent = extent_to_read(view, self._offset or 0, stored_bytes)
            return core.read_extent(submission_for([view], wait), extent, file, cast)
        finally:
            del file  # An exception's traceback would keep it open.


def read_into_async(
    path: Path,
    array: Any,
    offset: int | None = None,
    *,
    cast: bool = False,
    dtype: Any = None,
    growing: bool = False,
) -> Transfer:
    """Starts read_into(). The array must be left alone until the transfer has ended."""
    read = _Read(path, array, offset, cast, dtype, growing)
    return read_in_background(lambda: read.start(wait=False), lambda: read.check_of_pipe)


def read_into(
    path: Path,
    array: Any,
    offset: int | None = None,
    *,
    cast: bool = False,
    dtype: Any = None,
    growing: bool = False,
) -> None:
    """Fills an array from a .npy file, a file of one tensor, or bare elements in C order.

    With an offset, the elements are the bytes from there on, whatever the file is. growing is for
    a file that is still being written, and already has the bytes that are read.

    cast converts the stored elements to the array's type. dtype is the type of bare elements.
    """
    read = _Read(path, array, offset, cast, dtype, growing)
    read.start(wait=True)
    if read.check_of_pipe:
        read.check_of_pipe()


def _start_write(path: Path, array: Any, follow_symlinks: bool, wait: bool) -> core.Transfer:
    output = output_to(path, core.FILE_FOLLOW_SYMLINKS if follow_symlinks else 0)
    views = [view_of(array)]
    if output[0].lower().endswith(b".npy"):
        views.insert(0, view_of(npy.header_of(views[0])))
    offsets = 0, views[0].nbytes
    extents = map(extent_to_write, views, offsets[: len(views)])
    return core.write_extents(submission_for(views, wait), output, tuple(extents))


def write_from_async(path: Path, array: Any, *, follow_symlinks: bool = False) -> Transfer:
    """Starts write_from(). The array must be left alone until it is reusable."""
    target = encode_output_path(path)
    return write_in_background(lambda: _start_write(target, array, follow_symlinks, False), target)


def write_from(path: Path, array: Any, *, follow_symlinks: bool = False) -> None:
    """Replaces a file with an array's elements in C order, atomically and durably.

    A name that ends in .npy gets that format. A symbolic link is itself replaced, unless
    follow_symlinks is given.
    """
    with writing_to(path) as target:
        _start_write(target, array, follow_symlinks, wait=True)
