# SPDX-License-Identifier: MIT
from typing import type_check_only

@type_check_only
class Records: ...

def create_records(paths: tuple[bytes, ...], table: bytes, /) -> Records:
    """The table has a packed file, offset and length for each record."""

def index_files(paths: tuple[bytes, ...], /) -> Records: ...
def index_megatron(prefixes: tuple[bytes, ...], /) -> Records: ...
def index_tar(paths: tuple[bytes, ...], extensions: tuple[bytes, ...], /) -> tuple[Records, ...]:
    """An index for each extension."""

def check_elements(records: Records, size: int, /) -> None:
    """Raises ValueError unless each record is whole elements of so many bytes."""

def query_records(records: Records, /) -> tuple[int, str | None]:
    """Their count, and the library's name for their type if the files say it."""
