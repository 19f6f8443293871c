# SPDX-License-Identifier: MIT
from collections.abc import Callable

# The key's id, its secret, a token, a region, an endpoint, the nanoseconds for which they hold, and
# an error. Each text may be empty.
Credentials = tuple[str, str, str, str, str, int, str]

def is_url(path: bytes, /) -> bool: ...
def redact(text: bytes, /) -> bytes: ...
def query_url(url: bytes, /) -> tuple[bool, int, int]:
    """Whether it is a directory, and a file's size and version."""

def list_url(url: bytes, /) -> list[tuple[bytes, bool, int]]:
    """The URL of each entry, whether it is a directory, and its time in seconds or 0."""

def measure_file(file: object, /) -> int: ...
def read_file(file: object, offset: int, most: int, /) -> bytes:
    """It is shorter than the most only at the file's end."""

def set_credentials(provider: Callable[[str], Credentials] | None, /) -> None:
    """The provider takes a bucket's name, and runs on any thread."""
