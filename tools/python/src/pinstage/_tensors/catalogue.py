# SPDX-License-Identifier: MIT
"""The library's catalogue of tensor files."""

import errno
import itertools
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from .. import _core as core
from .._arguments import Path, encode, encode_paths
from .._file_objects import name_copies
from .errors import HeaderTooLargeError, IncompleteFileError, MissingTensorError, SafetensorError
from .globs import NameIndex, is_glob

# A name or a glob, several of them, or a test of a name.
Names = str | Iterable[str] | Callable[[str], bool]

# Up to so many globs are each tried on every name, which is cheaper than sorting the names.
_FEW_GLOBS = 16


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


def _decode_gguf_object(value: dict[str, str]) -> bytes | float:
    """GGUF has no objects, so the library's JSON uses them for what JSON cannot hold."""
    return bytes.fromhex(value["bytes"]) if "bytes" in value else float(value["float"])


def _decode_gguf_string(text: str) -> str | bytes:
    try:
        text.encode()
    except UnicodeEncodeError:
        return text.encode(errors="surrogateescape")
    return text


def _open(paths: tuple[bytes, ...], flags: int, variant: bytes) -> "core.Catalogue":
    try:
        return core.open_catalogue(paths, flags, variant)
    except ValueError as error:
        raise SafetensorError(name_copies(str(error), paths)) from None
    except EOFError as error:
        raise IncompleteFileError(name_copies(str(error), paths)) from None
    except OSError as error:
        if error.errno != errno.EFBIG:
            raise
        raise HeaderTooLargeError(error.errno, name_copies(str(error.strerror), paths)) from None


class Catalogue:
    def __init__(
        self,
        paths: Path | Iterable[Path],
        immutable: bool,
        growing: bool = False,
        variant: str | None = None,
        raw: "core.RawArray | None" = None,
        chunked: "core.ChunkedArray | None" = None,
    ) -> None:
        flags = core.TENSORS_IMMUTABLE if immutable else 0
        flags |= core.TENSORS_GROWING if growing else 0
        chosen = b"" if variant is None else encode(variant)
        self._paths = encode_paths(paths)  # The library may open them again.
        if chunked is not None:
            self.handle = core.open_chunked_catalogue(self._paths, flags, chunked)
        elif raw is None:
            self.handle = _open(self._paths, flags, chosen)
        else:
            self.handle = core.open_raw_catalogue(self._paths[0], flags, raw)
        self._query()

    @classmethod
    def of_embedded(cls, files: "tuple[core.EmbeddedFile, ...]") -> "Catalogue":
        """A tensor's name starts with the position of its file, and a slash."""
        catalogue = cls.__new__(cls)
        catalogue._paths, catalogue.handle = (), core.open_embedded_catalogue(files)
        catalogue._query()
        return catalogue

    def _query(self) -> None:
        file_format, self.count, self._metadata_count = core.query_catalogue(self.handle)
        self.is_npy = file_format == core.TENSORS_FORMAT_NPY
        self._is_gguf = file_format == core.TENSORS_FORMAT_GGUF
        self._may_have_ties = file_format == core.TENSORS_FORMAT_PYTORCH

    def entry(self, number: int) -> Entry:
        name, dtype, shape, flags, elements, size = core.describe_tensor(self.handle, number)
        return Entry(number, name, _decode_dtype(dtype), shape, flags, elements, size)

    def names(self, numbers: Iterable[int] | None = None) -> list[str]:
        return core.list_names(self.handle, range(self.count) if numbers is None else numbers)

    def sizes(self, numbers: Iterable[int]) -> list[int]:
        """In bytes."""
        return core.list_sizes(self.handle, numbers)

    def dtypes(self, numbers: Iterable[int]) -> list[str]:
        return core.list_dtypes(self.handle, numbers)

    def find_unknown_type(self, numbers: Sequence[int]) -> int | None:
        """The first of these tensors whose type the library does not know."""
        flags = core.list_flags(self.handle, numbers)
        unknown = [flags.index(each) for each in set(flags) if each & core.TENSOR_UNKNOWN_TYPE]
        return numbers[min(unknown)] if unknown else None

    def strides(self, number: int) -> tuple[int, ...]:
        """In the file, and in elements."""
        return core.locate_tensor(self.handle, number)[2]

    def find_ties(self, numbers: Sequence[int]) -> dict[int, int]:
        """Maps each of these tensors that is the same view as an earlier one to the first such."""
        if not self._may_have_ties:
            return {}
        firsts: dict[object, int] = {}
        ties = {}
        for number, flags in zip(numbers, core.list_flags(self.handle, numbers), strict=True):
            if flags & core.TENSOR_SHARED:
                entry = self.entry(number)
                view = entry.dtype, entry.shape, core.locate_tensor(self.handle, number)
                if firsts.setdefault(view, number) != number:
                    ties[number] = firsts[view]
        return ties

    def find(self, name: str) -> int:
        try:
            return core.find_tensor(self.handle, encode(name))
        except KeyError as error:
            raise self._missing(error) from None

    def _missing(self, error: KeyError) -> MissingTensorError:
        return MissingTensorError(name_copies(error.args[0], self._paths))

    def assign(self, by_pattern: Mapping[str, Any]) -> dict[int, Any]:
        """Maps the number of each tensor that a name or glob matches to the first one's value."""
        values: dict[int, Any] = {}
        for value, matches in zip(by_pattern.values(), self.match_each(by_pattern), strict=True):
            for number in matches:
                values.setdefault(number, value)
        return values

    def select(self, names: Names | None) -> Sequence[int]:
        """In the order of the files."""
        if names is None:
            return range(self.count)
        if callable(names):
            return [number for number, name in enumerate(self.names()) if names(name)]
        matches = self.match_each([names] if isinstance(names, str) else names)
        return sorted(set(itertools.chain.from_iterable(matches)))

    def match_each(self, patterns: Iterable[str]) -> Iterator[list[int]]:
        """For each name or glob, the tensors that it matches. KeyError: there is none."""
        encoded, index = list(map(encode, patterns)), None
        if sum(map(is_glob, encoded)) > _FEW_GLOBS:
            index = NameIndex(list(map(encode, self.names())))
        for pattern in encoded:
            found = None
            if index and pattern not in index.names:
                found = core.filter_tensors(self.handle, pattern, index.candidates(pattern))
            try:
                yield found or core.select_tensors(self.handle, (pattern,), self.count)
            except KeyError as error:
                raise self._missing(error) from None

    def metadata(self) -> dict[str, Any]:
        found, hook = {}, _decode_gguf_object if self._is_gguf else None
        for number in range(self._metadata_count):
            key, text, flags = core.describe_metadata(self.handle, number)
            if flags & core.METADATA_JSON:
                found[key] = json.loads(text, object_hook=hook)
            else:
                found[key] = _decode_gguf_string(text)
        return found
