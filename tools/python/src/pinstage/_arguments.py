# SPDX-License-Identifier: MIT
"""Checking callers' arguments, and putting them in the form that the extension takes."""

import array
import contextlib
import io
import operator
import os
from collections.abc import Iterable
from typing import IO, Any, SupportsIndex

from ._file_objects import FileObjectPath, is_file_object, path_to_read, path_to_write
from ._urls import hide_secrets, refuse_lost_slash, show

Path = str | bytes | os.PathLike[str] | os.PathLike[bytes] | IO[bytes] | io.IOBase


def unsigned(name: str, value: SupportsIndex, least: int = 0, bits: int = 64) -> int:
    number = operator.index(value)
    if not least <= number < 1 << bits:
        raise ValueError(f"{name} must be from {least} to 2**{bits} - 1, not {number}")
    return number


def as_shape(shape: SupportsIndex | Iterable[SupportsIndex]) -> tuple[int, ...]:
    sizes = shape if isinstance(shape, Iterable) else [shape]
    return tuple(unsigned("a size", size) for size in sizes)


def choice(name: str, value: str, choices: dict[str, int]) -> int:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
    return choices[value]


def _without_nul(encoded: bytes) -> bytes:
    if b"\0" in encoded:
        raise ValueError(f"{show(encoded[:8192])} has a NUL in it")
    return encoded


def encode(text: str) -> bytes:
    if not isinstance(text, str):
        raise TypeError(f"names, keys and values must be str, not {show(text)}")
    return _without_nul(text.encode(errors="surrogateescape"))


def is_path(value: object) -> bool:
    """Whether it stands for one file. A file object can be iterated, but is no list of paths."""
    return isinstance(value, (str, bytes, os.PathLike)) or is_file_object(value)


def encode_path(path: Path, at_any_position: bool = False) -> bytes:
    """Gives a path to read, which must be kept for as long as the library may open it.

    at_any_position is for a caller who has said at which byte of a file object to start.
    """
    if isinstance(path, (str, bytes, os.PathLike)):
        encoded = os.fsencode(path)
        refuse_lost_slash(encoded)
        return _without_nul(hide_secrets(encoded))
    if not is_file_object(path):
        raise TypeError(f"{show(path)} is neither a path nor an open file")
    return path_to_read(path, at_any_position)


def encode_paths(paths: Path | Iterable[Path]) -> tuple[bytes, ...]:
    several: Any = paths if isinstance(paths, Iterable) and not is_path(paths) else [paths]
    return tuple(map(encode_path, several))


def encode_output_path(path: Path) -> bytes:
    """Gives a path to write. A file object must have gone through writing_to()."""
    if is_file_object(path) or isinstance(path, FileObjectPath):
        raise TypeError("an open file cannot be written in the background; give a path instead")
    return encode_path(path)


def writing_to(path: Path) -> contextlib.AbstractContextManager[Path]:
    """Gives a path in place of a file object. The write must end before the context does."""
    return path_to_write(path) if is_file_object(path) else contextlib.nullcontext(path)


def pack_numbers(numbers: Iterable[int]) -> bytes:
    """As an array of uint64_t."""
    return array.array("Q", numbers).tobytes()
