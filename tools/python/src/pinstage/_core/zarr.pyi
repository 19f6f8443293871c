# SPDX-License-Identifier: MIT
from typing import TypeAlias

from .tensors import Catalogue, TensorSource
from .transfers import Submission

ZARR_ZSTD: int
ZARR_GZIP: int
ZARR_BLOSC_LZ4: int
ZARR_BLOSC_ZSTD: int
ZARR_UNCOMPRESSED: int

# The packed shape of a chunk, the compression, its level, the axes' names, and attributes as JSON.
_Settings: TypeAlias = tuple[bytes | None, int, int, tuple[bytes, ...] | None, str | None]

def find_level(catalogue: Catalogue, level: int, /) -> int | None:
    """The number of that level's tensor, or None unless the catalogue is an OME-Zarr image."""

def save_zarr(
    submission: Submission, path: bytes, source: TensorSource, settings: _Settings, /
) -> None:
    """The submission must wait, and the settings must have the source's rank."""
