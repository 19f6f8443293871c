# SPDX-License-Identifier: MIT
"""Writing an array as Zarr 3."""

import json
import operator
import os
from collections.abc import Iterable, Mapping
from typing import Any

from .. import _core as core
from .. import _dtypes as dtypes
from .._arguments import as_shape, choice, encode, encode_path, pack_numbers
from .._tensors.save import tensor_source, view_to_save
from .._transfer import submission_for

_COMPRESSIONS = {
    "zstd": core.ZARR_ZSTD,
    "gzip": core.ZARR_GZIP,
    "blosc-lz4": core.ZARR_BLOSC_LZ4,
    "blosc-zstd": core.ZARR_BLOSC_ZSTD,
    "none": core.ZARR_UNCOMPRESSED,
}


def save_zarr(
    array: Any,
    path: str | bytes | os.PathLike[str] | os.PathLike[bytes],
    *,
    chunks: Iterable[int] | None = None,
    compression: str | None = "zstd",
    compression_level: int | None = None,
    dimension_names: Iterable[str] | None = None,
    attributes: Mapping[str, Any] | None = None,
) -> None:
    """Writes an array on any device as a Zarr 3 folder, durably.

    A new array appears only once it is whole. If the path has an array that is laid out alike, each
    of its chunks is replaced atomically. Anything else that is there is refused.
    """
    view = view_to_save(array, None, pack=False)
    if view.dtype not in dtypes.TO_LIBRARY:
        raise TypeError(f"cannot save {view.dtype} as Zarr; convert the array to plain numbers")
    sizes = None if chunks is None else as_shape(chunks)
    names = None if dimension_names is None else tuple(map(encode, dimension_names))
    for option, given in ("chunks", sizes), ("dimension_names", names):
        if given is not None and len(given) != len(view.shape):
            raise ValueError(f"{option} must have an item for each of the {len(view.shape)} axes")
    settings = (
        None if sizes is None else pack_numbers(sizes),
        choice("compression", compression or "none", _COMPRESSIONS),
        operator.index(compression_level or 0),
        names,
        None if attributes is None else json.dumps(dict(attributes), allow_nan=False),
    )
    folder, source = encode_path(os.fspath(path)), tensor_source("array", view)
    core.save_zarr(submission_for([view], wait=True), folder, source, settings)
