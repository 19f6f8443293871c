# SPDX-License-Identifier: MIT
"""An HDF5 dataset, as h5py reads it."""

import array
import functools
import os
from collections.abc import Iterator
from typing import Any

import h5py

from ..._arguments import encode_path
from ..._file_objects import FileObjectPath
from .hdf5_chunks import agrees_with_library, make_table
from .layout import Chunked, Codec, Contiguous, Layout, Reading, check_type, parsing, refusal

_SHUFFLE, _BITSHUFFLE = 2, 32008
_CODECS = {
    1: "zlib",
    3: "fletcher32",
    32000: "lzf",
    32001: "blosc",
    32004: "hdf5-lz4",
    32015: "zstd",
}
_BITSHUFFLES = {0: "bitshuffle", 2: "bitshuffle-lz4", 3: "bitshuffle-zstd"}

# A dataset with no storage is filled in chunks of up to so many elements.
_FILLED_ELEMENTS = 1 << 18


def _status_of(file: Any) -> os.stat_result | None:
    """Only the default driver's handle is a descriptor."""
    is_plain = file.get_access_plist().get_driver() == h5py.h5fd.SEC2
    return os.fstat(file.get_vfd_handle()) if is_plain else None


def flush_writers(status: os.stat_result) -> None:
    """Has h5py write what it holds of this file, through whichever objects it has that open.

    A dataset can outlive its file's object. A flush with nothing to write leaves the file alone.
    """
    with h5py._objects.phil:
        for each in h5py.h5f.get_obj_ids(types=h5py.h5f.OBJ_FILE | h5py.h5f.OBJ_DATASET):
            file = h5py.h5i.get_file_id(each)
            theirs = _status_of(file) if file.get_intent() & h5py.h5f.ACC_RDWR else None
            if theirs and os.path.samestat(theirs, status):
                h5py.h5f.flush(file)
                return


def _codecs(settings: Any, name: str) -> Iterator[Codec]:
    for number, _, values, label in map(settings.get_filter, range(settings.get_nfilters())):
        method = (*values[4:], 0)[0]
        if number in _CODECS:
            yield Codec(_CODECS[number])
        elif number == _SHUFFLE and values:
            yield Codec("shuffle", element_bytes=values[0])
        elif number == _BITSHUFFLE and len(values) > 2 and method in _BITSHUFFLES:
            block_bytes = values[2] * (*values[3:], 0)[0]
            yield Codec(_BITSHUFFLES[method], element_bytes=values[2], block_bytes=block_bytes)
        else:
            text = label.decode(errors="replace").partition(";")[0]
            raise refusal(name, f"its filter {number}, {text!r:.80}, is not supported", "h5py")


def _fill_of(dataset: Any, settings: Any) -> Any:
    """Where libhdf5 fills nothing in, h5py leaves zeros."""
    is_undefined = settings.fill_value_defined() == h5py.h5d.FILL_VALUE_UNDEFINED
    is_unfilled = is_undefined or settings.get_fill_time() == h5py.h5d.FILL_TIME_NEVER
    return 0 if is_unfilled else dataset.fillvalue


def _any_chunk_shape(shape: tuple[int, ...]) -> list[int]:
    chunk, room = list[int](), _FILLED_ELEMENTS
    for size in reversed(shape):
        chunk.insert(0, max(1, min(size, room)))
        room //= chunk[0]
    return chunk


def _storage_of(dataset: Any, name: str, descriptor: int) -> Contiguous | Chunked:
    settings = dataset.id.get_create_plist()
    if settings.get_external_count() or dataset.is_virtual:
        kind = "virtual" if dataset.is_virtual else "stored in external files"
        raise refusal(name, f"it is {kind}", "h5py")
    if settings.get_layout() == h5py.h5d.COMPACT:
        raise refusal(name, "it is compact, and so a part of the file's metadata", "h5py")
    fill = _fill_of(dataset, settings)
    if dataset.chunks:
        codecs, table = list(_codecs(settings, name)), make_table(dataset)
        if not agrees_with_library(dataset, table, descriptor):
            raise refusal(name, "libhdf5 lists chunks at places where they are not", "h5py")
        return Chunked(dataset.chunks, codecs, table, fill)
    if dataset.id.get_storage_size():
        return Contiguous(dataset.id.get_offset())
    return Chunked(_any_chunk_shape(dataset.shape), [], array.array("Q"), fill)


def _check_elements(dataset: Any, name: str) -> None:
    if dataset.shape is None:
        raise refusal(name, "it has no shape and no values", "h5py")
    check_type(name, dataset.dtype, "h5py")
    stored, plain = dataset.id.get_type(), h5py.h5t.py_create(dataset.dtype, logical=True)
    if dataset.dtype.itemsize == 1 and stored.get_class() == h5py.h5t.INTEGER:
        plain = plain.copy()
        plain.set_order(stored.get_order())
    if not stored.equal(plain):
        raise refusal(name, f"its numbers are not stored as {dataset.dtype}'s are", "h5py")


def locate_dataset(dataset: Any) -> Layout:
    if not dataset:
        raise ValueError("the dataset's file is closed; give Array() its path and name=")
    file = dataset.file
    name, status = f"{file.filename}:{dataset.name}", _status_of(file.id)
    if status is None:
        raise ValueError(
            f"{name!r} is open with h5py's driver {file.driver!r}; open it by its path, with the "
            "default driver"
        )
    _check_elements(dataset, name)
    reading = Reading(flush=functools.partial(flush_writers, status))
    reading.flush()
    # The name may lead to another file by now, and a duplicate would keep libhdf5's lock held.
    with open(f"/proc/self/fd/{file.id.get_vfd_handle()}", "rb") as again:
        path, storage = encode_path(again), _storage_of(dataset, name, again.fileno())
    return Layout(name, [path], dataset.dtype, dataset.shape, storage, reading)


def _find_dataset(file: Any, where: str, name: str | int | None) -> Any:
    if isinstance(name, str) and isinstance(found := file.get(name), h5py.Dataset):
        return found
    names: list[str] = []
    file.visititems(lambda key, item: names.append(key) if isinstance(item, h5py.Dataset) else None)
    if name is not None:
        raise KeyError(f"{where!r} has no dataset {name!r}; it has {names!r:.200}")
    if len(names) != 1:
        raise ValueError(
            f"{where!r} holds {len(names)} datasets, {names!r:.200}; choose one with name="
        )
    return file[names[0]]


def locate(path: bytes, name: str | int | None) -> Layout:
    if isinstance(path, FileObjectPath) and path.original:
        raise ValueError(f"{path.original} holds HDF5, which needs a real file; give its path")
    with parsing(path, "h5py"):
        file = h5py.File(path, "r")
    with file:
        return locate_dataset(_find_dataset(file, os.fsdecode(path), name))
