# SPDX-License-Identifier: MIT
from typing import type_check_only

@type_check_only
class Records: ...

def create_records(paths: tuple[bytes, ...], table: bytes, /) -> Records:
    """The table has a packed file, offset and length for each record."""

def query_records(records: Records, /) -> tuple[int, str | None]:
    """Their count, and the library's name for their type if the files say it."""
