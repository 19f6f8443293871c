# SPDX-License-Identifier: MIT
"""NIfTI-1 and NIfTI-2 files, as nibabel reads them: x is the first axis, and values are scaled."""

import gzip
import os
from typing import Any

from ... import _core as core
from .layout import Contiguous, Layout, Reading, check_type, import_library, parsing, refusal

_PAIR_MAGICS = (b"ni1", b"ni2")


def _open_proxy(nibabel: Any, path: bytes, is_compressed: bool) -> tuple[Any, bytes]:
    """Gives the image's array proxy and the path of its voxels.

    nibabel goes by the extension, so a file with any other name is given to it as a stream.
    """
    try:
        proxy = nibabel.load(os.fsdecode(path)).dataobj
    except nibabel.filebasedimages.ImageFileError:
        with gzip.open(path) if is_compressed else open(path, "rb") as file:
            start = file.read(nibabel.Nifti2Header.sizeof_hdr)
            if start[344:347] in _PAIR_MAGICS or start[4:7] in _PAIR_MAGICS:
                raise ValueError("the header of a pair must be named NAME.hdr") from None
            is_second = nibabel.Nifti2Header.may_contain_header(start)
            kind = nibabel.Nifti2Image if is_second else nibabel.Nifti1Image
            file.seek(0)
            return kind.from_stream(file).dataobj, path
    return proxy, os.fsencode(proxy.file_like)


def locate(path: bytes, is_compressed: bool) -> Layout:
    nibabel, name = import_library("nibabel", path), os.fsdecode(path)
    with parsing(path, "nibabel"):
        proxy, voxels = _open_proxy(nibabel, path, is_compressed)
    check_type(name, proxy.dtype, "nibabel")
    scaling = float(proxy.slope), float(proxy.inter)
    if scaling != (1, 0) and proxy.dtype.kind == "c":
        raise refusal(name, "its complex numbers are scaled", "nibabel")
    flags = core.RAW_FORTRAN_ORDER | (core.RAW_DECOMPRESS if is_compressed else 0)
    reading = Reading(None if scaling == (1, 0) else scaling)
    return Layout(
        name, [voxels], proxy.dtype, proxy.shape, Contiguous(proxy.offset, flags), reading
    )
