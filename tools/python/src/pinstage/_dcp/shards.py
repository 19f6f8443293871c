# SPDX-License-Identifier: MIT
"""Finding a checkpoint's items in its shards."""

import collections
import errno
import os
import urllib.parse
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from .. import _core as core
from .. import _urls as urls
from .._arguments import encode_path
from .._arrays.frameworks import framework_named
from .._tensors.catalogue import Catalogue
from .._tensors.lazy import LazyTensor, Source

# A safetensors file has a brace after its length, where a zip archive has its compression method.
_BRACE_AT = 8


class Shards:
    """These are the shards that some items lie in. Each is there, and long enough for the items."""

    def __init__(self, folder: str, places: Mapping[Any, Any], items: Iterable[Any]) -> None:
        self._folder, self._places = folder, places
        ends: dict[str, int] = {}
        for item in items:
            place = self._place_of(item)
            name = place.relative_path
            ends[name] = max(ends.get(name, 0), place.offset + place.length)
        self._sizes = {name: self._check_size(name, end) for name, end in ends.items()}
        self._safetensors: dict[str, collections.Counter[str] | None] = {}

    def _place_of(self, item: Any) -> Any:
        place = self._places.get(item.storage_index)
        if place is None:
            raise ValueError(
                f"the metadata in {self._folder!r} has no place for {item.storage_index.fqn!r}; "
                "get an undamaged copy"
            )
        return place

    def _path_of(self, name: str) -> str:
        is_http = urls.is_http(self._folder)
        return os.path.join(self._folder, urllib.parse.quote(name) if is_http else name)

    def _check_size(self, name: str, end: int) -> int:
        if os.path.isabs(name) or os.pardir in name.split(os.sep):
            raise ValueError(
                f"the metadata in {self._folder!r} names the shard {name!r}, which is outside "
                "that folder; get an undamaged copy"
            )
        path = self._path_of(name)
        try:
            size = urls.getsize(path)
        except FileNotFoundError:
            message = f"the shard {path!r} is missing; copy the whole checkpoint"
            raise FileNotFoundError(errno.ENOENT, message) from None
        if size < end:
            raise EOFError(
                f"the shard {path!r} is cut short: it has {size} bytes, and its items need {end}; "
                "copy it again"
            )
        return size

    def describe(self, item: Any) -> str:
        path = self._path_of(self._place_of(item).relative_path)
        return f"the item {item.storage_index.fqn!r} in {path!r}"

    def read_bytes(self, item: Any) -> bytes:
        """Gives the item as it is stored."""
        place = self._place_of(item)
        with urls.open_binary(self._path_of(place.relative_path)) as file:
            file.seek(place.offset)
            data = file.read(place.length)
        if len(data) < place.length:
            raise EOFError(f"{self.describe(item)} has been cut short; copy the shard again")
        return data

    def _count_chunks_if_safetensors(self, place: Any) -> "collections.Counter[str] | None":
        """For a shard that holds safetensors, counts the chunks that each name has in it."""
        name = place.relative_path
        if name not in self._safetensors:
            with urls.open_binary(self._path_of(name)) as file:
                file.seek(place.offset + _BRACE_AT)
                holds = file.read(1) == b"{"
            fqns = (key.fqn for key, each in self._places.items() if each.relative_path == name)
            self._safetensors[name] = collections.Counter(fqns) if holds else None
        return self._safetensors[name]

    def _locate(self, item: Any) -> "tuple[core.EmbeddedFile, str | None]":
        """Gives the file that has the item, and the item's name if that file has others too."""
        place, fqn = self._place_of(item), item.storage_index.fqn
        path = encode_path(self._path_of(place.relative_path))
        chunks = self._count_chunks_if_safetensors(place)
        if chunks is None:
            return (path, place.offset, place.length), None
        if chunks[fqn] > 1:
            raise ValueError(
                f"{self.describe(item)} has {chunks[fqn]} chunks, of which safetensors has kept "
                "only one; save the checkpoint in the default format"
            )
        return (path, place.offset, self._sizes[place.relative_path] - place.offset), fqn

    def open(self, items: Sequence[Any]) -> list[LazyTensor]:
        """Gives the stored chunk of each item, all from one catalogue."""
        located = [self._locate(item) for item in items]
        files = tuple(sorted({file for file, _ in located}))
        source = Source(Catalogue.of_embedded(files), framework_named("pt"), None)
        found: dict[core.EmbeddedFile, dict[str, int]] = {file: {} for file in files}
        for number, name in enumerate(source.catalogue.names()):
            position, _, inner_name = name.partition("/")
            found[files[int(position)]][inner_name] = number
        chunks = []
        for item, (file, fqn) in zip(items, located, strict=True):
            numbers = found[file]
            if len(numbers) != 1 if fqn is None else fqn not in numbers:
                raise ValueError(f"{self.describe(item)} is not there; get an undamaged copy")
            chunks.append(source.tensor(min(numbers.values()) if fqn is None else numbers[fqn]))
        return chunks
