# SPDX-License-Identifier: MIT
"""A series of a TIFF file, as tifffile reads it. Each strip or tile is a chunk."""

import array
import contextlib
import math
import os
import struct
from collections.abc import Iterator
from typing import Any

from ... import _core as core
from .layout import Chunked, Codec, Contiguous, Layout, import_library, parsing, refusal

_UNCOMPRESSED, _NO_PREDICTOR, _HORIZONTAL, _FLOATING_POINT, _COMPLEX_INTEGERS = 1, 1, 2, 3, 5
_CODECS = {5: "lzw", 8: "zlib", 32773: "packbits", 32946: "zlib", 34926: "zstd", 50000: "zstd"}


def _choose_series(every: list[Any], where: str, name: str | int | None, level: int | None) -> Any:
    found = [each for at, each in enumerate(every) if name in (None, at, each.name)]
    if not found:
        names = [each.name or at for at, each in enumerate(every)]
        raise KeyError(f"{where!r} has no series {name or 0!r}; it has {names!r:.200}")
    levels = found[0].levels
    if (level or 0) >= len(levels):
        raise ValueError(f"{where!r} has no level {level}; it has {len(levels)}, counted from 0")
    return levels[level or 0]


def _label(value: Any) -> str:
    """Most numbers of a tag have a name."""
    return str(getattr(value, "name", value))


def _find_fault(series: Any) -> str | None:
    """Says why the bytes of the strips or tiles would not be the values that tifffile gives."""
    page, dtype = series.keyframe, series.keyframe.dtype
    if page.compression != _UNCOMPRESSED and page.compression not in _CODECS:
        return f"its compression, {_label(page.compression)}, is not supported"
    if dtype is None or page.bitspersample != 8 * dtype.itemsize or dtype != series.dtype:
        return f"its samples are packed into {page.bitspersample} bits"
    kinds = {_NO_PREDICTOR: "iufc", _HORIZONTAL: "iu", _FLOATING_POINT: "f"}
    if dtype.kind not in kinds.get(page.predictor, ""):
        return f"its predictor, {_label(page.predictor)}, is not supported for {dtype}"
    faults = {
        "its samples are complex integers": page.sampleformat == _COMPLEX_INTEGERS,
        "the bits of its bytes are in reverse order": page.fillorder != 1,
        "its colours are subsampled": page.is_subsampled,
        "its values need a transform": series.transform is not None,
    }
    return next((fault for fault, applies in faults.items() if applies), None)


def _segment_shape(page: Any) -> tuple[int, ...]:
    """On the axes of page.shaped: separate samples, depth, length, width, interleaved samples."""
    *_, length, width, samples = page.shaped
    if page.is_tiled:
        return 1, page.tiledepth, page.tilelength, page.tilewidth, samples
    return 1, 1, min(page.rowsperstrip, length) or length, width, samples


def _chunk_shape(shape: tuple[int, ...], page: Any) -> list[int] | None:
    """Puts a segment's shape on the series' axes, which leave out or add some of size 1.

    A chunk's number in the grid then counts the segments of each page in turn.
    """
    chunk, axis = [1] * len(shape), len(shape) - 1
    axes = list(zip(page.shaped, _segment_shape(page), strict=True))
    while axes and axes[0][1] == 1:
        del axes[0]
    for size, part in reversed([each for each in axes if each != (1, 1)]):
        while axis >= 0 and shape[axis] == 1 != size:
            axis -= 1
        if axis < 0 or shape[axis] != size:
            return None
        chunk[axis] = part
        axis -= 1
    return chunk


def _codecs(page: Any) -> Iterator[Codec]:
    *_, width, samples = _segment_shape(page)
    if page.predictor != _NO_PREDICTOR:
        name = "delta" if page.predictor == _HORIZONTAL else "float-predictor"
        yield Codec(name, row_elements=width * samples, distance=samples)
    if page.compression != _UNCOMPRESSED:
        yield Codec(_CODECS[page.compression])


def _list_segments(series: Any, where: str) -> "tuple[list[Any], array.array[int]]":
    """Gives the files and the table. A segment with no offset or no length was never written."""
    key, table, files = series.keyframe, array.array("Q"), dict[Any, int]()
    shape = _segment_shape(key)
    count = math.prod(-(-size // part) for size, part in zip(key.shaped, shape, strict=True))
    is_bare = key.compression == _UNCOMPRESSED
    whole = math.prod(shape) * key.dtype.itemsize
    for number, page in enumerate(series):
        if page is None:
            raise refusal(where, f"page {number} is missing, perhaps with its file", "tifffile")
        if page.keyframe.hash != key.hash or page.parent.byteorder != key.parent.byteorder:
            raise refusal(where, f"page {number} is not stored as the first is", "tifffile")
        if min(len(page.dataoffsets), len(page.databytecounts)) < count:
            raise refusal(where, f"page {number} lists too few strips or tiles", "tifffile")
        file = files.setdefault(page.parent, len(files))
        places = range(number * count, (number + 1) * count)
        for place, offset, size in zip(places, page.dataoffsets, page.databytecounts, strict=False):
            if offset and size:
                table.extend((place, file, offset, min(size, whole) if is_bare else size, 0))
    return list(files), table


def _describe(series: Any, opened: Any, path: bytes) -> Layout:
    """The pages of an OME-TIFF file can be in other files than the one that was opened."""

    def path_of(file: Any) -> bytes:
        return path if file is opened else os.fsencode(file.filehandle.path)

    where = os.fsdecode(path)
    if fault := _find_fault(series):
        raise refusal(where, fault, "tifffile")
    page, shape = series.keyframe, series.shape
    dtype = series.dtype.newbyteorder(page.parent.byteorder)
    if series.dataoffset is not None:
        return Layout(where, [path_of(page.parent)], dtype, shape, Contiguous(series.dataoffset))
    chunk = _chunk_shape(shape, page)
    if chunk is None or math.prod(shape) != len(series) * math.prod(page.shaped):
        raise refusal(
            where, f"its shape, {shape}, is no stack of pages of {page.shape}", "tifffile"
        )
    files, table = _list_segments(series, where)
    storage = Chunked(chunk, list(_codecs(page)), table, page.nodata, core.CHUNKS_SHORT_EDGES)
    return Layout(where, list(map(path_of, files)), dtype, shape, storage)


def _pages_leave(file: Any) -> bool:
    """A page counts its tags, lists them, and then says where the next page is, or 0."""
    tiff, handle = file.tiff, file.filehandle
    # ScanImage's links overflow in a large classic file, so tifffile computes where its pages are.
    if not file.pages or (file.is_scanimage and not file.is_bigtiff):
        return False
    offset, seen = file.pages.first.offset, set[int]()
    while offset and offset not in seen:
        seen.add(offset)
        if offset + tiff.tagnosize > handle.size:
            return True
        handle.seek(offset)
        (tags,) = struct.unpack(tiff.tagnoformat, handle.read(tiff.tagnosize))
        link = offset + tiff.tagnosize + tags * tiff.tagsize
        if link + tiff.offsetsize > handle.size:
            return True
        handle.seek(link)
        (offset,) = struct.unpack(tiff.offsetformat, handle.read(tiff.offsetsize))
    return False


def _hyperstack_leaves(file: Any) -> bool:
    """ImageJ lists only the first page of a large stack, and its other planes follow that."""
    if not file.is_imagej or not (page := file.pages.first).is_final:
        return False
    planes = file.imagej_metadata.get("frames", 1) * file.imagej_metadata.get("slices", 1)
    if page.samplesperpixel == 1:
        planes *= file.imagej_metadata.get("channels", 1)
    return bool(page.dataoffsets[0] + planes * page.nbytes > file.filehandle.size)


def locate(path: bytes, name: str | int | None, level: int | None) -> Layout:
    tifffile, where = import_library("tifffile", path), os.fsdecode(path)
    # Given a name, tifffile would resolve it, and the copy of a file object has no real one.
    with open(where, "rb") as stream, contextlib.ExitStack() as files:
        with parsing(path, "tifffile"):
            file = files.enter_context(tifffile.TiffFile(stream))
            every = file.series
            is_cut = _pages_leave(file) or _hyperstack_leaves(file)
        # tifffile would only log this, and give the pages that are left as a smaller array.
        if is_cut:
            raise EOFError(f"{where!r} ends before its last page; fetch it or write it again")
        return _describe(_choose_series(every, where, name, level), file, path)
