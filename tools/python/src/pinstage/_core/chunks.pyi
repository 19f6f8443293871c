# SPDX-License-Identifier: MIT
from typing import TypeAlias

from .tensors import Catalogue

CHUNKS_BIG_ENDIAN: int
CHUNKS_SHORT_EDGES: int

# The name, the bytes of an element, the elements of a row, the distance, and a block's bytes.
_Codec: TypeAlias = tuple[str, int, int, int, int]

# The flags, the type, the packed shapes of the array and of a chunk, one element of the fill value,
# the codecs, and the packed table.
ChunkedArray: TypeAlias = tuple[int, str, bytes, bytes, bytes, tuple[_Codec, ...], bytes]

def open_chunked_catalogue(
    paths: tuple[bytes, ...], flags: int, array: ChunkedArray, /
) -> Catalogue: ...
def resize_chunk_cache(budget: int, /) -> None: ...
def query_chunk_cache() -> tuple[int, int, int, int, int]:
    """The budget, the bytes, their peak, the hits and the decodes."""
