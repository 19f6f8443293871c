# SPDX-License-Identifier: MIT
"""Which format's library to ask about a file."""

import errno
import gzip
import os
import sys
import zlib
from typing import Any

from ... import _core as core
from ..._file_objects import path_of_contents
from ..._tensors.catalogue import Catalogue
from ..._urls import open_binary
from ..._versions import Version, settled_version_of, version_of
from . import mrc, nifti, tiff
from .layout import Layout, import_library, open_layout

# These are the names that the library's probe gives.
FORMATS = ("HDF5", "TIFF", "MRC", "NIfTI")

_PROBED_BYTES = 4096


def is_dataset(source: Any) -> bool:
    h5py = sys.modules.get("h5py")
    return h5py is not None and isinstance(source, h5py.Dataset)


def probe_gzip(path: bytes) -> str | None:
    """The format of a gzip file's contents. Damage is left for the reading to report."""
    try:
        with open_binary(path) as stored, gzip.open(stored) as file:
            return core.probe_file(path_of_contents(file.read(_PROBED_BYTES)))
    except (OSError, EOFError, zlib.error):
        return None


def _locate(
    path: bytes, file_format: str, is_compressed: bool, name: str | int | None, level: int | None
) -> Layout:
    where = os.fsdecode(path)
    if is_compressed and file_format in ("HDF5", "TIFF"):
        raise ValueError(f"{where!r} is a {file_format} file inside gzip; decompress it first")
    if file_format == "TIFF":
        return tiff.locate(path, name, level)
    if level is not None or (name is not None and file_format != "HDF5"):
        option = "name" if level is None else "level"
        raise TypeError(f"{where!r} has the format {file_format}, which has no {option}s")
    if file_format == "HDF5":
        import_library("h5py", path)
        from . import hdf5

        return hdf5.locate(path, name)
    return (mrc.locate if file_format == "MRC" else nifti.locate)(path, is_compressed)


def _check_unchanged(path: bytes, version: Version, layout: Layout) -> None:
    """The catalogue vouches for a file only from the moment at which it opens that itself."""
    if version_of(path) != version:
        message = f"{layout.name!r} was written while it was being opened; open it again"
        raise OSError(errno.ESTALE, message)


def open_container(
    path: bytes,
    file_format: str,
    is_compressed: bool,
    name: str | int | None,
    level: int | None,
    immutable: bool,
) -> tuple[Catalogue, Layout]:
    if file_format == "HDF5" and "h5py" in sys.modules:
        from . import hdf5

        hdf5.flush_writers(os.stat(path))
    version = settled_version_of(path)
    layout = _locate(path, file_format, is_compressed, name, level)
    catalogue = open_layout(layout, immutable)
    _check_unchanged(path, version, layout)
    return catalogue, layout


def open_dataset(dataset: Any, immutable: bool) -> tuple[Catalogue, Layout]:
    """h5py's lock keeps other threads from writing until the catalogue has opened the file."""
    from . import hdf5

    with sys.modules["h5py"]._objects.phil:
        layout = hdf5.locate_dataset(dataset)
        return open_layout(layout, immutable), layout
