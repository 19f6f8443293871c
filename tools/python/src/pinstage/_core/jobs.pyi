# SPDX-License-Identifier: MIT
from typing import TypeAlias

from .arrays import Buffer, File
from .tensors import Catalogue
from .transfers import Submission, Transfer

# A file, an offset and a length in it, a buffer and an offset in that, and the type in each.
Range: TypeAlias = tuple[File, int, int, Buffer, int, str, str]

def read_ranges(submission: Submission, ranges: tuple[Range, ...], /) -> Transfer: ...
def list_ranges(
    catalogue: Catalogue, count: int, /
) -> list[tuple[str, int, int, str, tuple[int, ...]]]:
    """The name, offset, bytes, type and shape of each of the first tensors."""

def has_written_page(address: int, size: int, /) -> bool:
    """Whether this part of a file's mapping has a private copy of a page. OSError: unknown."""
