# SPDX-License-Identifier: MIT
"""MRC and CCP4 files, as mrcfile reads them: the axes stay in the file's order."""

import os

from ... import _core as core
from .layout import Contiguous, Layout, import_library


def locate(path: bytes, is_compressed: bool) -> Layout:
    mrcfile, name = import_library("mrcfile", path), os.fsdecode(path)
    with mrcfile.open(name, header_only=True) as file:
        header = file.header
    offset = header.nbytes + int(header.nsymbt)
    return Layout(
        name,
        [path],
        mrcfile.utils.data_dtype_from_header(header),
        mrcfile.utils.data_shape_from_header(header),
        Contiguous(offset, core.RAW_DECOMPRESS if is_compressed else 0),
    )
