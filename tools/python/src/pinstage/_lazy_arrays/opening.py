# SPDX-License-Identifier: MIT
"""From a path or a dataset to the one tensor that is meant."""

import os
import re
import sys
from collections.abc import Iterable
from typing import Any, NamedTuple

from .. import _core as core
from .. import _dtypes as dtypes
from .. import _urls as urls
from .._arguments import as_shape, encode_path, pack_numbers, unsigned
from .._tensors.catalogue import Catalogue, Entry
from .containers import formats
from .containers.layout import Layout, Reading

Sizes = int | Iterable[int]

_NUMPY_CODE = re.compile(r"([<>=|]?)([biufc])([0-9]+)")
_TENSOR_FORMATS = ("npy", "safetensors", "GGUF", "Zarr", "packed")
_ZARR_METADATA = (b"zarr.json", b".zarray", b".zgroup")
_LISTED_NAMES = 5


class Part(NamedTuple):
    """Which of a file's arrays is meant."""

    name: str | int | None = None
    level: int | None = None


class Opened(NamedTuple):
    catalogue: Catalogue
    entry: Entry
    reading: Reading | None  # Only an array that another library has located has this.


def _stored_type(dtype: Any) -> tuple[str, bool]:
    """The library's name for a caller's type, and whether its numbers are big-endian."""
    code = _NUMPY_CODE.fullmatch(str(dtype))
    order = code[1] if code else ""
    name = dtypes.named(dtypes.of_kind(code[2], int(code[3])) if code else dtype)
    return dtypes.TO_LIBRARY[name], order == ">" or (order != "<" and sys.byteorder == "big")


def check_description(entry: Entry, dtype: Any, shape: Sizes | None) -> None:
    """A tensor says its own type and shape, so the caller's may only agree with those."""
    if dtype is not None and _stored_type(dtype)[0] != entry.dtype:
        stored = dtypes.FROM_LIBRARY.get(entry.dtype, entry.dtype)
        raise TypeError(f"{entry.name!r} holds {stored}, not {dtype}; leave the dtype out")
    if shape is not None and (sizes := as_shape(shape)) != entry.shape:
        raise ValueError(
            f"{entry.name!r} has the shape {entry.shape}, not {sizes}; leave the shape out"
        )


def _open_raw(
    path: bytes, dtype: Any, shape: Sizes | None, offset: int | None, immutable: bool
) -> Catalogue:
    if dtype is None or shape is None:
        raise TypeError(f"{os.fsdecode(path)!r} is read as bare elements; give a dtype and a shape")
    name, is_big_endian = _stored_type(dtype)
    flags = core.RAW_BIG_ENDIAN if is_big_endian else 0
    flags |= 0 if offset is None else core.RAW_AT_OFFSET
    raw = flags, name, pack_numbers(as_shape(shape)), unsigned("offset", offset or 0)
    return Catalogue(path, immutable, raw=raw)


def _is_zarr(path: bytes) -> bool:
    """Whether it is a folder, or the metadata in one. The library judges the content."""
    if not urls.is_url(path):
        return os.path.isdir(path) or os.path.basename(path) in _ZARR_METADATA
    name = os.path.basename(core.redact(path))
    return name.endswith(b".zarr") or name in _ZARR_METADATA or urls.is_directory(path)


def _find_format(path: bytes) -> tuple[str | None, bool]:
    """Gives the format, and whether that is the one of a gzip file's contents."""
    file_format = "Zarr" if _is_zarr(path) else core.probe_file(path)
    inner = formats.probe_gzip(path) if file_format == "gzip" else None
    return inner or file_format, inner is not None


def _choose_tensor(catalogue: Catalogue, where: str, part: Part) -> Entry:
    """An OME-Zarr image has many arrays, of which the finest level is the default."""
    if isinstance(part.name, str):
        if part.level is not None:
            raise TypeError(
                "give a name or a level; for the level of a group inside, open its path"
            )
        return catalogue.entry(catalogue.find(part.name))._replace(name=f"{where}:{part.name}")
    if part.name is not None:
        raise TypeError(f"the arrays of {where!r} have names, not numbers such as {part.name!r}")
    number = core.find_level(catalogue.handle, part.level or 0)
    if number is None and part.level is not None:
        raise ValueError(f"{where!r} is no OME-Zarr image, and so has no levels")
    if number is None and catalogue.count != 1:
        names = catalogue.names(range(min(catalogue.count, _LISTED_NAMES)))
        raise ValueError(
            f"{where!r} holds {catalogue.count} tensors; choose one with name=, such as "
            f"{', '.join(map(repr, names)):.200}"
        )
    return catalogue.entry(number or 0)._replace(name=where)


def _opened_from(catalogue: Catalogue, layout: Layout) -> Opened:
    return Opened(catalogue, catalogue.entry(0)._replace(name=layout.name), layout.reading)


def open_array(
    source: Any, dtype: Any, shape: Sizes | None, offset: int | None, part: Part, immutable: bool
) -> Opened:
    """Without an offset, the file's content decides what its elements are."""
    if part.level is not None:
        unsigned("level", part.level)
    if formats.is_dataset(source):
        if offset is not None or part != Part():
            raise TypeError("offset, name and level are for a path; a dataset is chosen already")
        return _opened_from(*formats.open_dataset(source, immutable))
    path = encode_path(source, at_any_position=offset is not None)
    file_format, is_compressed = _find_format(path) if offset is None else (None, False)
    if file_format in formats.FORMATS and urls.is_url(path):
        raise ValueError(
            f"{os.fsdecode(path)!r} is {file_format}, which is read only from a local file; "
            "download it"
        )
    if file_format in formats.FORMATS:
        found = formats.open_container(path, file_format, is_compressed, *part, immutable)
        return _opened_from(*found)
    if file_format in _TENSOR_FORMATS or (file_format and (dtype is None or part != Part())):
        catalogue = Catalogue(path, immutable)
    else:
        catalogue = _open_raw(path, dtype, shape, offset, immutable)
    return Opened(catalogue, _choose_tensor(catalogue, os.fsdecode(path), part), None)
