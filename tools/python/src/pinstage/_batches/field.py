# SPDX-License-Identifier: MIT
"""The columns of a data set."""

import math
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from .. import _core as core
from .. import _dtypes as dtypes
from .._arguments import Path, as_shape, is_path, pack_numbers, unsigned
from .._lazy_arrays.array import Array
from .._tensors.catalogue import Catalogue
from .._tensors.lazy import LazyTensor
from .channels import lay_out, term_of
from .patterns import expand_paths


def _for_each_path(name: str, given: Any, paths: int) -> tuple[int, ...] | None:
    if given is None:
        return None
    numbers = given if isinstance(given, Iterable) else [given] * paths
    checked = tuple(unsigned(name, number) for number in numbers)
    if len(checked) != paths:
        raise ValueError(f"{name} must be one number, or one for each path")
    return checked


def _check_widening(narrow: str, wide: str) -> None:
    """Unsigned numbers fit a wider type of either sort."""
    are_integers = narrow.startswith(("int", "uint")) and wide.startswith(("int", narrow[:3]))
    if narrow != wide and not (are_integers and dtypes.BYTES[narrow] < dtypes.BYTES[wide]):
        raise TypeError(
            f"cannot widen {narrow} to {wide}, which must be an integer that holds it; use cast= "
            "for a float"
        )


class Conversion:
    """What becomes of a column's elements on their way: x.to(cast) * scale + bias."""

    def __init__(self, widen: Any, cast: Any, scale: Any, bias: Any) -> None:
        self._widen = None if widen is None else dtypes.named(widen)
        self._cast = self._widen if cast is None else dtypes.named(cast)
        self._scale, self._bias = term_of("scale", scale), term_of("bias", bias)
        if widen is not None and cast is not None:
            raise ValueError("widen and cast exclude each other; keep cast, which also widens")

    def delivered(self, stored: str) -> str:
        return self._cast or stored

    def describe(self, stored: str, shape: tuple[int, ...]) -> "core.Cast | None":
        if self._widen:
            _check_widening(stored, self._widen)
        if self._cast in (None, stored) and not self._scale.values and not self._bias.values:
            return None
        return stored, self._cast or stored, *lay_out(self._scale, self._bias, shape)


class Corner(NamedTuple):
    """Where a patch is: the number of its array, and its first index on each of that one's axes."""

    array: int
    start: tuple[int, ...]


class Description(NamedTuple):
    """A column for the library, and the type and shape of a record as it arrives."""

    native: "core.LoaderField"
    dtype: str
    shape: tuple[int, ...] | None  # None if the records vary in length
    locate: Callable[[int, int, int], Corner] | None = None  # a patch, by seed, epoch and record


class Column(ABC):
    """Whatever a loader takes as one of its fields."""

    @abstractmethod
    def _describe(self, growing: bool) -> Description: ...


class Field(Column):
    """One column of a data set: records of one shape, in any number of files.

    Raw files need a dtype. A .npy file has its own, and by default a record is one of its rows.

    count says how many records to take from each file, whatever follows them.

    stride, start and length count elements: a record begins every stride and has length of them,
    of which this field takes its shape from start on.

    A batch arrives as x.to(cast) * scale + bias would give it in PyTorch. widen is a cast that
    allows only a wider type of integer.
    """

    def __init__(
        self,
        paths: Path | Iterable[Path],
        dtype: Any = None,
        shape: int | Iterable[int] | None = None,
        *,
        header_bytes: int | Sequence[int] | None = None,
        count: int | Sequence[int] | None = None,
        stride: int | None = None,
        start: int = 0,
        length: int | None = None,
        widen: Any = None,
        cast: Any = None,
        scale: Any = None,
        bias: Any = None,
    ) -> None:
        if isinstance(paths, (Array, LazyTensor)):
            raise TypeError(f"{paths!r} is no file of records; load boxes of it with Patches")
        self._paths = expand_paths(paths)
        self._dtype = None if dtype is None else dtypes.named(dtype)
        self._shape = None if shape is None else as_shape(shape)
        self._conversion = Conversion(widen, cast, scale, bias)
        self._stride = 0 if stride is None else unsigned("stride", stride, least=1)
        self._start = unsigned("start", start)
        self._length = None if length is None else unsigned("length", length, least=1)
        self._headers = _for_each_path("header_bytes", header_bytes, len(self._paths))
        self._counts = _for_each_path("count", count, len(self._paths))
        if not self._paths:
            raise ValueError("a field needs at least one path")
        if self._shape is not None and not all(self._shape):
            raise ValueError(f"a record of shape {self._shape} is empty")
        if self._shape is None and (self._stride or self._start or self._length):
            raise ValueError("stride, start and length need a shape")

    def _stored(self) -> tuple[str, int, tuple[int, ...]]:
        """The type in the files, its bytes, and the shape of a record.

        The first file speaks for all here, and the library holds the others against it.
        """
        path, where = self._paths[0], os.fsdecode(self._paths[0])
        file_format = core.probe_file(path) if self._headers is None else None
        if file_format != "npy":
            if self._dtype is not None:
                return self._dtype, dtypes.BYTES[self._dtype], self._shape or ()
            if file_format or (os.path.isfile(path) and not os.path.getsize(path)):
                return "uint8", 1, ()  # No type would help: the library refuses it, and says why.
            raise TypeError(
                f"{where} is not read as a .npy file, so use a Field with a dtype and a shape"
            )
        array = Catalogue(path, immutable=False).entry(0)
        dtype = dtypes.FROM_LIBRARY.get(array.dtype, array.dtype)
        if self._dtype not in (None, dtype):
            raise TypeError(f"{where} holds {dtype}, not {self._dtype}; leave the dtype out")
        return dtype, array.block_bytes, array.shape[1:] if self._shape is None else self._shape

    def _describe(self, growing: bool) -> Description:
        dtype, size, shape = self._stored()
        count = math.prod(shape)
        field = (
            core.FIELD_ALLOW_TAIL if growing else 0,
            self._paths,
            None if self._headers is None else pack_numbers(self._headers),
            unsigned("a record", size * (self._length or self._start + count)),
            unsigned("a stride", size * self._stride),
            unsigned("a start", size * self._start),
            unsigned("a shape", size * count),
            self._conversion.describe(dtype, shape),
            None,
            None if self._counts is None else pack_numbers(self._counts),
        )
        return Description(field, self._conversion.delivered(dtype), shape)


def fields_of(data: Any) -> tuple[list[Column], Callable[[list[Any]], Any]]:
    """A loader's fields, and a function that gives their arrays the form that the data has."""
    if isinstance(data, Mapping):
        keys = list(data)
        fields = [item if isinstance(item, Column) else Field(item) for item in data.values()]
        return fields, lambda arrays: dict(zip(keys, arrays, strict=True))
    if not isinstance(data, Column) and not is_path(data):
        are_fields, data = isinstance(data, tuple), list(data)
        if are_fields or any(isinstance(item, Column) for item in data):
            return [item if isinstance(item, Column) else Field(item) for item in data], tuple
    return [data if isinstance(data, Column) else Field(data)], lambda arrays: arrays[0]
