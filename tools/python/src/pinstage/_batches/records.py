# SPDX-License-Identifier: MIT
"""Columns whose records have any length."""

import array
import os
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn, overload

from .. import _core as core
from .. import _dtypes as dtypes
from .._arguments import Path, encode, encode_paths
from .._file_objects import FileObjectPath
from .._urls import exists
from .arrow import index_column
from .field import Column, Conversion, Description
from .patterns import expand_paths

Paths = Path | Iterable[Path]

_NUMBERS_AT_ONCE = 1 << 16


def _numbers(name: str, given: Any) -> "array.array[int]":
    """Converts an array a part at a time, since a list takes five times its memory."""
    numbers = array.array("Q")
    try:
        if hasattr(given, "tolist"):
            for at in range(0, len(given), _NUMBERS_AT_ONCE):
                numbers.fromlist(given[at : at + _NUMBERS_AT_ONCE].tolist())
        else:
            numbers.extend(iter(given))
    except OverflowError:
        raise ValueError(f"{name} has a number that is negative, or too large") from None
    except TypeError:
        raise TypeError(f"{name} must be a row of integers, one for each record") from None
    return numbers


def _pack_table(file: Any, offset: Any, length: Any) -> bytes:
    lengths = _numbers("length", length)
    table = array.array("Q", [0]) * (3 * len(lengths))
    table[2::3] = lengths
    for place, name, given in (0, "file", file), (1, "offset", offset):
        if given is None:
            continue
        numbers = _numbers(name, given)
        if len(numbers) != len(lengths):
            raise ValueError(
                f"{name} has {len(numbers)} numbers and length has {len(lengths)}; give each one "
                "for every record"
            )
        table[place::3] = numbers
    return table.tobytes()


def _megatron_index(prefix: bytes) -> bytes:
    """The name of either file of a pair stands for their prefix."""
    if prefix.endswith((b".bin", b".idx")) and not exists(prefix + b".idx"):
        prefix = prefix[: -len(".idx")]
    return prefix + b".idx"


class Records(Column):
    """One column of a data set: records of any length. A batch has them as a Ragged.

    Record i is length[i] bytes at offset[i] of paths[file[i]]. With one path, file may be left out.
    The elements are bytes, or have the dtype; widen, cast, scale and bias are those of a Field.
    The other ways to make Records take those five options too.
    """

    def __init__(
        self,
        paths: Paths,
        *,
        file: Iterable[int] | None = None,
        offset: Iterable[int],
        length: Iterable[int],
        dtype: Any = None,
        widen: Any = None,
        cast: Any = None,
        scale: Any = None,
        bias: Any = None,
    ) -> None:
        kept = expand_paths(paths)
        if file is None and len(kept) > 1:
            raise ValueError("there are several paths, so give the file of each record")
        conversion = {"widen": widen, "cast": cast, "scale": scale, "bias": bias}
        index = core.create_records(kept, _pack_table(file, offset, length))
        self._adopt(index, kept, None, dtype=dtype, **conversion)

    def _adopt(
        self,
        index: "core.Records",
        paths: tuple[bytes, ...],
        declared: str | None,
        *,
        dtype: Any = None,
        widen: Any = None,
        cast: Any = None,
        scale: Any = None,
        bias: Any = None,
    ) -> None:
        """declared is the type that the files give their elements, if they give one."""
        self._index = index
        self._dtype = (declared or "uint8") if dtype is None else dtypes.named(dtype)
        if declared not in (None, self._dtype):
            raise TypeError(
                f"{os.fsdecode(paths[0])} holds {declared}, not {self._dtype}; leave the dtype "
                "out, and convert with widen or cast"
            )
        core.check_elements(index, dtypes.BYTES[self._dtype])
        self._conversion = Conversion(widen, cast, scale, bias)
        # The path of a file object is valid only while it is kept.
        self._open_files = [path for path in paths if isinstance(path, FileObjectPath)]

    @classmethod
    def _of(
        cls, index: "core.Records", paths: tuple[bytes, ...], declared: str | None, **options: Any
    ) -> "Records":
        records = cls.__new__(cls)
        records._adopt(index, paths, declared, **options)
        return records

    @overload
    @classmethod
    def tar(cls, shards: Paths, extension: str, **options: Any) -> "Records": ...
    @overload
    @classmethod
    def tar(
        cls, shards: Paths, extension: tuple[str, ...] | list[str], **options: Any
    ) -> tuple["Records", ...]: ...
    @classmethod
    def tar(cls, shards: Paths, extension: str | Sequence[str], **options: Any) -> Any:
        """The member with that extension, of each key of WebDataset shards.

        "jpg;png" takes the first that a key has. Several extensions give a tuple of columns.
        """
        paths = expand_paths(shards)
        wanted = [extension] if isinstance(extension, str) else extension
        indexes = core.index_tar(paths, tuple(map(encode, wanted)))
        columns = tuple(cls._of(index, paths, None, **options) for index in indexes)
        return columns[0] if isinstance(extension, str) else columns

    @classmethod
    def files(cls, paths: Paths, **options: Any) -> "Records":
        """Each file is a record. A file is opened only when a batch needs it."""
        expanded = expand_paths(paths)
        return cls._of(core.index_files(expanded), expanded, None, **options)

    @classmethod
    def megatron(cls, prefix: Paths, **options: Any) -> "Records":
        """The sequences of prefix.bin, as prefix.idx lists them. There may be several prefixes."""
        paths = expand_paths(map(_megatron_index, encode_paths(prefix)))
        index = core.index_megatron(tuple(path.removesuffix(b".idx") for path in paths))
        declared = dtypes.FROM_LIBRARY[core.query_records(index)[1] or ""]
        return cls._of(index, paths, declared, **options)

    @classmethod
    def arrow(cls, paths: Paths, column: str, **options: Any) -> "Records":
        """Each row of a column of Arrow files or streams. This needs pyarrow."""
        expanded = expand_paths(paths)
        index, declared = index_column(expanded, column)
        return cls._of(index, expanded, declared, **options)

    def __len__(self) -> int:
        return core.query_records(self._index)[0]

    def __reduce__(self) -> NoReturn:
        raise TypeError("Records cannot be pickled; make them in the process that loads them")

    def _describe(self, growing: bool) -> Description:
        cast = self._conversion.describe(self._dtype, ())
        native = (0, (), None, 0, 0, 0, 0, cast, self._index, None)
        return Description(native, self._conversion.delivered(self._dtype), None)
