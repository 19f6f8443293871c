# SPDX-License-Identifier: MIT
"""How a container stores an array, in terms that every format shares."""

import array
import contextlib
import importlib
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from ... import _core as core
from ... import _dtypes as dtypes
from ..._arguments import as_shape, pack_numbers
from ..._tensors.catalogue import Catalogue


class Codec(NamedTuple):
    """As struct pinstage_codec, where 0 is a default."""

    name: str
    element_bytes: int = 0
    row_elements: int = 0
    distance: int = 0
    block_bytes: int = 0


class Contiguous(NamedTuple):
    offset: int
    flags: int = 0  # of a raw array


class Chunked(NamedTuple):
    shape: Sequence[int]  # of a chunk
    codecs: Sequence[Codec]
    table: "array.array[int]"  # the five numbers of struct pinstage_chunk, for each chunk
    fill: Any
    flags: int = 0  # of a chunked array


class Reading(NamedTuple):
    """What every read of an array must do beyond moving its bytes."""

    scaling: tuple[float, float] | None = None  # A value is the stored number * [0] + [1].
    flush: Callable[[], None] = lambda: None  # writes what the format's library still holds


class Layout(NamedTuple):
    name: str  # for messages
    paths: Sequence[bytes]
    dtype: Any  # NumPy's, with the file's byte order
    shape: Sequence[int]
    storage: Contiguous | Chunked
    reading: Reading = Reading()


def import_library(module: str, path: bytes) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if error.name != module:
            raise
        message = f"reading {os.fsdecode(path)!r} needs {module}; pip install {module}"
        raise ModuleNotFoundError(message, name=module) from None


@contextlib.contextmanager
def parsing(path: bytes, library: str) -> Iterator[None]:
    """Each library has exceptions of its own for a damaged file, and few of them name the file."""
    try:
        yield
    except Exception as error:
        if isinstance(error, MemoryError) or getattr(error, "errno", None):
            raise
        message = f"{library} cannot open {os.fsdecode(path)!r}: {error}; check the file"
        raise ValueError(message) from error


def refusal(name: str, cause: str, library: str) -> ValueError:
    return ValueError(f"cannot read {name!r}: {cause}; read it with {library}")


def check_type(name: str, dtype: Any, library: str) -> None:
    if dtypes.of_kind(dtype.kind, dtype.itemsize) not in dtypes.TO_LIBRARY:
        raise refusal(name, f"its type, {dtype!s:.200}, is no plain number", library)


def open_layout(layout: Layout, immutable: bool) -> Catalogue:
    dtype, storage, shape = layout.dtype, layout.storage, pack_numbers(as_shape(layout.shape))
    stored = dtypes.TO_LIBRARY[dtypes.of_kind(dtype.kind, dtype.itemsize)]
    is_big_endian = dtype.str.startswith(">")
    if isinstance(storage, Contiguous):
        flags = storage.flags | core.RAW_AT_OFFSET | (core.RAW_BIG_ENDIAN if is_big_endian else 0)
        return Catalogue(layout.paths, immutable, raw=(flags, stored, shape, storage.offset))
    fill = importlib.import_module("numpy").array(storage.fill, dtype.newbyteorder("="))
    chunked = (
        storage.flags | (core.CHUNKS_BIG_ENDIAN if is_big_endian else 0),
        stored,
        shape,
        pack_numbers(storage.shape),
        fill.tobytes(),
        tuple(storage.codecs),
        storage.table.tobytes(),
    )
    return Catalogue(layout.paths, immutable, chunked=chunked)
