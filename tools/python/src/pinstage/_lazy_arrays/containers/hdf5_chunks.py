# SPDX-License-Identifier: MIT
"""The table of an HDF5 dataset's chunks, with the mistakes of libhdf5's listing corrected."""

import array
import ctypes
import functools
import io
import math
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import h5py

_EXTENSIBLE_ARRAY = 4  # of H5D_chunk_index_t
_DONT_FILTER_PARTIAL_CHUNKS = 2
_USER_BLOCK = 512


class _Quirks(NamedTuple):
    omits_user_block: bool  # Offsets count from the end of the user block.
    misplaces_chunks: bool  # See _true_place().


def _list_chunks(dataset: Any) -> list[Any]:
    """Without chunk_iter(), which came with HDF5 1.12.3, this takes quadratic time."""
    if not hasattr(dataset.id, "chunk_iter"):
        return list(map(dataset.id.get_chunk_info, range(dataset.id.get_num_chunks())))
    chunks: list[Any] = []
    dataset.id.chunk_iter(chunks.append)
    return chunks


@functools.cache
def _find_quirks() -> _Quirks:
    """Tries the installed library on a file in memory, since its version tells too little."""
    image, marker = io.BytesIO(), 0x0123456789ABCDEF
    with h5py.File(image, "w", libver="latest", userblock_size=_USER_BLOCK) as file:
        dataset = file.create_dataset("probe", (2, 2), "<u8", chunks=(1, 1), maxshape=(2, None))
        dataset[1, 0] = marker
        file.flush()
        (chunk,) = _list_chunks(dataset)
    offset = image.getvalue().index(marker.to_bytes(8, "little"))
    return _Quirks(chunk.byte_offset != offset, chunk.chunk_offset != (1, 0))


def _ask_library(function: str, identifier: Any) -> int:
    """Calls a getter that h5py does not wrap, in the libhdf5 that h5py uses, under h5py's lock."""
    call, answer = getattr(ctypes.CDLL(h5py.h5d.__file__), function), ctypes.c_uint()
    with h5py._objects.phil:
        if call(ctypes.c_int64(identifier.id), ctypes.byref(answer)) < 0:
            raise OSError(f"{function}() failed; read the dataset with h5py")
    return answer.value


def _ravel(indices: Sequence[int], counts: Sequence[int]) -> int:
    """Numbers a place of a grid in C order. The first count has no effect."""
    number = 0
    for index, count in zip(indices, counts, strict=True):
        number = number * count + index
    return number


def _true_place(reported: list[int], most: list[int], unlimited: int) -> list[int]:
    """An extensible array counts chunks with the unlimited axis as the slowest.

    libhdf5 lists them as if that axis were in its own position, and the ones before it never moved.
    """
    number, place = _ravel(reported[unlimited:], most[unlimited:]), [0] * len(most)
    for axis in reversed(range(len(most))):
        if axis != unlimited:
            number, place[axis] = divmod(number, most[axis])
    place[unlimited] = number
    return place


def _count_chunks(shape: Sequence[int | None], chunk: Sequence[int]) -> list[int]:
    return [-(-(size or 0) // part) for size, part in zip(shape, chunk, strict=True)]


def _is_misplaced(dataset: Any) -> bool:
    if None not in dataset.maxshape[1:] or not _find_quirks().misplaces_chunks:
        return False
    return _ask_library("H5Dget_chunk_index_type", dataset.id) == _EXTENSIBLE_ARRAY


def make_table(dataset: Any) -> "array.array[int]":
    """The dataset must have been flushed. Each chunk gets the five numbers of the library's."""
    shape, chunk, table = dataset.shape, dataset.chunks, array.array("Q")
    counts, most = _count_chunks(shape, chunk), _count_chunks(dataset.maxshape, chunk)
    base = dataset.file.userblock_size
    base = base if base and _find_quirks().omits_user_block else 0
    unlimited = dataset.maxshape.index(None) if _is_misplaced(dataset) else 0
    settings = dataset.id.get_create_plist()
    has_bare_edges = _ask_library("H5Pget_chunk_opts", settings) & _DONT_FILTER_PARTIAL_CHUNKS
    every_filter = (1 << settings.get_nfilters()) - 1
    for corner, skipped, offset, length in _list_chunks(dataset):
        place = [start // part for start, part in zip(corner, chunk, strict=True)]
        if unlimited:
            place = _true_place(place, most, unlimited)
        if has_bare_edges and any(
            map(lambda at, n, size: (at + 1) * n > size, place, chunk, shape)
        ):
            skipped = every_filter
        if all(map(int.__lt__, place, counts)):
            table.extend((_ravel(place, counts), 0, base + offset, length, skipped & every_filter))
    return table


def agrees_with_library(dataset: Any, table: "array.array[int]", descriptor: int) -> bool:
    """Holds a few rows against the chunks that libhdf5 finds by the way that its reads take."""
    rows, counts = len(table) // 5, _count_chunks(dataset.shape, dataset.chunks)
    for row in {0, rows // 2, rows - 1} if rows else ():
        number, _, offset, length, _ = table[5 * row : 5 * row + 5]
        place = [number // math.prod(counts[at + 1 :]) % n for at, n in enumerate(counts)]
        corner = tuple(at * part for at, part in zip(place, dataset.chunks, strict=True))
        if dataset.id.read_direct_chunk(corner)[1] != os.pread(descriptor, length, offset):
            return False
    return True
