# SPDX-License-Identifier: MIT
"""MRC and CCP4 files, as mrcfile reads them: the axes stay in the file's order."""

import os

from ... import _core as core
from .layout import Contiguous, Layout, import_library, parsing


def locate(path: bytes, is_compressed: bool) -> Layout:
    mrcfile, name = import_library("mrcfile", path), os.fsdecode(path)
    with parsing(path, "mrcfile"), mrcfile.open(name, header_only=True) as file:
        dtype = mrcfile.utils.data_dtype_from_header(file.header)
        shape = mrcfile.utils.data_shape_from_header(file.header)
        offset = file.header.nbytes + int(file.header.nsymbt)
    storage = Contiguous(offset, core.RAW_DECOMPRESS if is_compressed else 0)
    return Layout(name, [path], dtype, shape, storage)
