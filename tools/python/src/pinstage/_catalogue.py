# SPDX-License-Identifier: MIT
"""The library's catalogue of tensor files."""

import json
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from . import _core as core
from ._arguments import Path, encode, encode_paths

# A name or a glob, several of them, or a test of a name.
Names = str | Iterable[str] | Callable[[str], bool]


class Entry(NamedTuple):
    number: int
    name: str
    dtype: str  # as the library names it
    shape: tuple[int, ...]
    flags: int
    block_elements: int
    block_bytes: int


def _decode_dtype(dtype: bytes) -> str:
    """Before version 3, .npy files have the names of fields in Latin-1."""
    try:
        return dtype.decode()
    except UnicodeDecodeError:
        return dtype.decode("latin-1")


class Catalogue:
    def __init__(self, paths: Path | Iterable[Path], immutable: bool) -> None:
        flags = core.TENSORS_IMMUTABLE if immutable else 0
        self._paths = encode_paths(paths)  # The library may open them again.
        self.handle = core.open_catalogue(self._paths, flags)
        file_format, self.count, self._metadata_count = core.query_catalogue(self.handle)
        self.is_npy = file_format == core.TENSORS_FORMAT_NPY

    def entry(self, number: int) -> Entry:
        name, dtype, shape, flags, elements, size = core.describe_tensor(self.handle, number)
        return Entry(number, name, _decode_dtype(dtype), shape, flags, elements, size)

    def names(self, numbers: Iterable[int] | None = None) -> list[str]:
        return core.list_names(self.handle, range(self.count) if numbers is None else numbers)

    def sizes(self, numbers: Iterable[int]) -> list[int]:
        """In bytes."""
        return core.list_sizes(self.handle, numbers)

    def find(self, name: str) -> int:
        return core.find_tensor(self.handle, encode(name))

    def select(self, names: Names | None) -> Sequence[int]:
        """In the order of the files."""
        if names is None:
            return range(self.count)
        if callable(names):
            return [number for number, name in enumerate(self.names()) if names(name)]
        patterns = tuple(map(encode, [names] if isinstance(names, str) else names))
        return core.select_tensors(self.handle, patterns, self.count) if patterns else []

    def metadata(self) -> dict[str, Any]:
        found = {}
        for number in range(self._metadata_count):
            key, text, flags = core.describe_metadata(self.handle, number)
            found[key] = json.loads(text) if flags & core.METADATA_JSON else text
        return found
