# SPDX-License-Identifier: MIT
"""Columns whose records have any length."""

import array
from collections.abc import Iterable
from typing import Any

from .. import _core as core
from .. import _dtypes as dtypes
from .._arguments import Path
from .field import Column, Conversion, Description
from .patterns import expand_paths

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


class Records(Column):
    """One column of a data set: records of any length. A batch has them as a Ragged.

    Record i is length[i] bytes at offset[i] of paths[file[i]]. With one path, file may be left out.
    The elements are bytes, or have the dtype; widen, cast, scale and bias are those of a Field.
    """

    def __init__(
        self,
        paths: Path | Iterable[Path],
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
        self._paths = expand_paths(paths)
        if file is None and len(self._paths) > 1:
            raise ValueError("there are several paths, so give the file of each record")
        self._dtype = "uint8" if dtype is None else dtypes.named(dtype)
        self._conversion = Conversion(widen, cast, scale, bias)
        self._index = core.create_records(self._paths, _pack_table(file, offset, length))

    def __len__(self) -> int:
        return core.query_records(self._index)[0]

    def _describe(self, growing: bool) -> Description:
        cast = self._conversion.describe(self._dtype, ())
        native = (0, (), None, 0, 0, 0, 0, cast, self._index, None)
        return Description(native, self._conversion.delivered(self._dtype), None)
