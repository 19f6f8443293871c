# SPDX-License-Identifier: MIT
"""Packed files, for libraries that know only the originals."""

import contextlib
import io
import os
from collections.abc import Iterator
from typing import Any

from .. import _core as core
from .._arguments import encode_path
from .._arrays.inspection import destination
from .._raw.extents import extent_to_read
from .._transfer import submission_for

MAGIC = b"\x89PSPACK\n"

# The smallest read unpacks a block of this size.
_BLOCK_BYTES = 32 << 10


def is_packed(source: Any) -> bool:
    """Takes a path, or a file object at its start. The library has the words for anything else."""
    with contextlib.suppress(AttributeError, OSError, TypeError, ValueError):
        if isinstance(source, (str, os.PathLike)):
            if os.path.isfile(source):
                with open(source, "rb", buffering=0) as file:
                    return file.read(len(MAGIC)) == MAGIC
        elif source.seekable() and not source.tell():
            try:
                return bool(source.read(len(MAGIC)) == MAGIC)
            finally:
                source.seek(0)
    return False


class Original(io.RawIOBase):
    """The bytes that a packed file stands for."""

    def __init__(self, source: Any) -> None:
        self._path = encode_path(source)  # This keeps the copy of a file object alive.
        self.file, self.size = core.unpack_file(core.open_file(self._path, core.FILE_SAME_VERSION))
        self._position = 0
        self.failure: Exception | None = None  # of a read

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self.size)[whence]
        if position < 0:
            raise OSError(f"cannot seek before the start of {os.fsdecode(self._path)!r}")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        view = destination(memoryview(buffer).cast("B")[: max(self.size - self._position, 0)])
        if view.nbytes:
            extent = extent_to_read(view, self._position, 1)
            try:
                core.read_extent(submission_for([view], True), extent, self.file, None)
            except Exception as error:
                self.failure = error
                raise
        self._position += view.nbytes
        return view.nbytes


@contextlib.contextmanager
def open_original(source: Any) -> "Iterator[io.BufferedReader[Original]]":
    """A failed read is raised at the end, since PyTorch's reader hides it behind another error."""
    original = Original(source)
    try:
        with io.BufferedReader(original, _BLOCK_BYTES) as file:
            yield file
    finally:
        if original.failure:
            raise original.failure from None
