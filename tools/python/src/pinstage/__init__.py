# SPDX-License-Identifier: MIT
"""Moves bytes between files and GPU memory, for PyTorch, CuPy and NumPy. See pinstage-python(7)."""

from ._batches.field import Field
from ._batches.loader import Loader
from ._core import VERSION as _VERSION
from ._device import configure
from ._pool import Pool
from ._raw.transfers import read_into, read_into_async, write_from, write_from_async
from ._tensors.lazy import LazyTensor
from ._tensors.open import load_file, safe_open
from ._tensors.save import save_file
from ._transfer import Transfer

__version__: str = _VERSION

__all__ = [
    "Field",
    "LazyTensor",
    "Loader",
    "Pool",
    "Transfer",
    "__version__",
    "configure",
    "load_file",
    "read_into",
    "read_into_async",
    "safe_open",
    "save_file",
    "write_from",
    "write_from_async",
]
