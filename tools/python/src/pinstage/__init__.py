# SPDX-License-Identifier: MIT
"""Moves bytes between files and GPU memory, for PyTorch, CuPy and NumPy. See pinstage-python(7)."""

import importlib as _importlib
import typing as _typing

from . import numpy as numpy
from . import torch as torch
from ._batches.field import Field
from ._batches.loader import Loader
from ._batches.mix import Mix
from ._batches.ragged import Ragged
from ._batches.records import Records
from ._checkpoint.load import load_state
from ._checkpoint.save import save_state, save_state_async
from ._core import VERSION as _VERSION
from ._device import configure
from ._lazy_arrays.array import Array
from ._lazy_arrays.chunk_cache import chunk_cache_info
from ._lazy_arrays.patches import Patches
from ._lazy_arrays.zarr_writer import save_zarr
from ._offload.context import offload
from ._patch.report import Report
from ._patch.switch import patch
from ._pool import Pool
from ._raw.transfers import read_into, read_into_async, write_from, write_from_async
from ._tensors.errors import SafetensorError
from ._tensors.lazy import LazyTensor
from ._tensors.load import load, load_file
from ._tensors.modules import load_model, save_model
from ._tensors.open import safe_open
from ._tensors.save import save, save_file, save_file_async
from ._transfer import Transfer

__version__: str = _VERSION

__all__ = [
    "Array",
    "Field",
    "LazyTensor",
    "Loader",
    "Mix",
    "Patches",
    "Pool",
    "Ragged",
    "Records",
    "Report",
    "SafetensorError",
    "Transfer",
    "__version__",
    "chunk_cache_info",
    "configure",
    "load",
    "load_file",
    "load_model",
    "load_state",
    "offload",
    "patch",
    "read_into",
    "read_into_async",
    "safe_open",
    "save",
    "save_file",
    "save_file_async",
    "save_model",
    "save_state",
    "save_state_async",
    "save_zarr",
    "write_from",
    "write_from_async",
]

if _typing.TYPE_CHECKING:
    from . import dcp as dcp
else:

    def __getattr__(name: str) -> object:
        """pinstage.dcp imports PyTorch, so it is imported only when it is used."""
        if name == "dcp":
            return _importlib.import_module(".dcp", __name__)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
