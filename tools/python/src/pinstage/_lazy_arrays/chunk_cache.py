# SPDX-License-Identifier: MIT
"""The process's cache of decompressed chunks. configure() sets its budget."""

from typing import NamedTuple

from .. import _core as core


class ChunkCacheInfo(NamedTuple):
    budget: int
    bytes: int
    peak_bytes: int
    hits: int
    decodes: int


def chunk_cache_info() -> ChunkCacheInfo:
    """Tells how full the cache is, and how many chunks were found in it or decompressed so far."""
    return ChunkCacheInfo(*core.query_chunk_cache())
