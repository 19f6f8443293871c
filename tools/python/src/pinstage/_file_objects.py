# SPDX-License-Identifier: MIT
"""Open file objects and the bytes of files, as paths that the library can open."""

import contextlib
import io
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from typing import IO, Any, NoReturn

from . import _core as core

_COPY_BYTES = 1 << 20

# The bytes of a whole file.
Contents = bytes | bytearray | memoryview


class FileObjectPath(bytes):
    """A path from which the bytes of a file object can be read, for as long as this exists."""

    descriptor: "core.Descriptor"
    original = ""  # If the path leads to a copy, this is what messages should call it.

    def __reduce__(self) -> NoReturn:
        raise TypeError("an open file cannot go to another process; give its path instead")


def is_file_object(value: object) -> bool:
    is_path = isinstance(value, (str, bytes, os.PathLike))
    return not is_path and (hasattr(value, "read") or hasattr(value, "write"))


def name_of(file: Any) -> bytes:
    """The name that the object claims, which may be that of other bytes; empty if it has none."""
    name = getattr(file, "name", None)
    return os.fsencode(name) if isinstance(name, (str, bytes, os.PathLike)) else b""


def _describe(file: Any) -> str:
    name = name_of(file)
    return f"the {type(file).__name__}" + (f" of {os.fsdecode(name)!r}" if name else "")


def _can(file: Any, ability: str, method: str) -> bool:
    return bool(getattr(file, ability)() if hasattr(file, ability) else hasattr(file, method))


def _plain_descriptor(file: Any) -> int | None:
    """The descriptor whose bytes are the object's own, if there is one.

    Only exact types count, since others, such as GzipFile, give the descriptor of other bytes.
    """
    if type(file) is tempfile._TemporaryFileWrapper:
        file = file.file
    if type(file) is io.TextIOWrapper:
        file = file.buffer
    if type(file) in (io.BufferedReader, io.BufferedWriter, io.BufferedRandom):
        file = file.raw
    return file.fileno() if type(file) is io.FileIO else None


def _check_binary(file: Any) -> None:
    if isinstance(file, io.TextIOBase):
        raise TypeError(f"{_describe(file)} is for text; open it in binary mode")


def _link_to(descriptor: int) -> bytes:
    return b"/proc/self/fd/%d" % descriptor


def _leads_to(path: bytes, descriptor: int) -> bool:
    try:
        return os.path.samestat(os.stat(path), os.fstat(descriptor))
    except OSError:
        return False


def _path_of(descriptor: int, name: bytes = b"") -> FileObjectPath:
    """A real name is preferred, since it names a .npy file's tensor and locates other shards."""
    duplicate, number = core.duplicate_descriptor(descriptor)
    link = _link_to(number)
    names = (name, os.path.realpath(link))
    real = (each for each in names if not each.startswith((b"/proc/", b"/dev/")))
    path = FileObjectPath(next((each for each in real if _leads_to(each, number)), link))
    path.descriptor = duplicate
    return path


def is_contents(value: object) -> bool:
    """No path has a NUL in it, and every tensor file has one."""
    return isinstance(value, (bytearray, memoryview)) or isinstance(value, bytes) and b"\0" in value


def file_in_memory() -> IO[bytes]:
    return open(os.memfd_create("pinstage"), "w+b")


def path_of_contents(data: Contents) -> FileObjectPath:
    with file_in_memory() as copy:
        copy.write(data)
        copy.flush()
        path = _path_of(copy.fileno())
    path.original = "the data"
    return path


def name_copies(message: str, paths: Iterable[bytes]) -> str:
    """The path of a copy would mean nothing to the caller."""
    copies = [path for path in paths if isinstance(path, FileObjectPath) and path.original]
    originals = {os.fsdecode(path): path.original for path in copies}
    return re.sub(r"/proc/self/fd/\d+", lambda link: originals.get(link[0], link[0]), message)


def _path_of_copy(file: Any) -> FileObjectPath:
    _check_binary(file)
    if not _can(file, "readable", "read"):
        raise ValueError(f"{_describe(file)} is not open for reading; open it with 'rb'")
    position = file.tell()
    with tempfile.TemporaryFile() as copy:
        try:
            file.seek(0)
            shutil.copyfileobj(file, copy, _COPY_BYTES)
        finally:
            file.seek(position)
        copy.flush()
        path = _path_of(copy.fileno())
    path.original = _describe(file)
    return path


def path_to_read(file: Any, at_any_position: bool) -> FileObjectPath:
    """A path to the whole of a file object, whose position stays where it is.

    A position inside the file leaves in doubt where the caller wants the reading to start.
    """
    if not _can(file, "seekable", "seek"):
        raise ValueError(f"{_describe(file)} cannot seek; give its path, or a BytesIO of its bytes")
    descriptor = _plain_descriptor(file)
    if descriptor is not None:
        file.flush()
    path = _path_of_copy(file) if descriptor is None else _path_of(descriptor, name_of(file))
    if not at_any_position and file.tell() not in (0, os.path.getsize(path)):
        raise ValueError(
            f"{_describe(file)} is at byte {file.tell()}, but would be read from its start; "
            "seek(0) first"
        )
    return path


@contextlib.contextmanager
def path_to_write(file: Any) -> Iterator[bytes]:
    """A path whose new bytes arrive in the file object, as if they were given to its write()."""
    if not _can(file, "writable", "write"):
        raise ValueError(f"{_describe(file)} is not open for writing; open it with 'wb'")
    if name_of(file).endswith(b".npy"):
        raise ValueError(f"{_describe(file)} would not get the .npy format; use numpy.save()")
    descriptor = _plain_descriptor(file)
    if descriptor is None:
        _check_binary(file)
        with tempfile.TemporaryFile() as copy:
            yield _link_to(copy.fileno())
            copy.seek(0)
            _write_all(copy, file)
        return
    file.flush()
    try:
        yield _link_to(descriptor)
    finally:
        if file.seekable():  # A buffered file remembers its position.
            file.seek(os.lseek(descriptor, 0, os.SEEK_CUR))


def _write_all(source: Any, file: Any) -> None:
    """Unlike other files, a raw one may take only a part of what it is given."""
    while piece := source.read(_COPY_BYTES):
        while piece:
            taken = file.write(piece)
            if not isinstance(file, io.RawIOBase):
                break
            if not taken:
                raise BlockingIOError(f"{_describe(file)} takes no more bytes; make it blocking")
            piece = piece[taken:]
