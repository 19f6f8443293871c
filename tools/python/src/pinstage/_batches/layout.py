# SPDX-License-Identifier: MIT
"""The new arrays that a batch is copied to."""

from collections.abc import Sequence
from typing import Any

from .. import _dtypes as dtypes
from .._arguments import pack_numbers
from .._arrays.frameworks import Framework
from .field import Description
from .ragged import Ragged


class Layout:
    """The arrays of a batch of up to so many records.

    A field of records that vary in length starts with only its offsets, since the size of its data
    is not known until the batch has been taken.
    """

    def __init__(
        self, fields: Sequence[Description], rows: int, framework: Framework, gpu: int | None
    ) -> None:
        self._rows, self._framework, self._gpu = rows, framework, gpu
        self._arrays = [
            ((rows + 1,), framework.dtype("int64"))
            if field.shape is None
            else ((rows, *field.shape), framework.dtype(field.dtype))
            for field in fields
        ]
        self._ragged = {
            number: (framework.dtype(field.dtype), dtypes.BYTES[field.dtype])
            for number, field in enumerate(fields)
            if field.shape is None
        }

    def allocate(self) -> tuple[list[Any], bytes]:
        """An array for each field, and their packed addresses and sizes."""
        framework = self._framework
        arrays = [framework.empty(shape, dtype, self._gpu) for shape, dtype in self._arrays]
        targets = [number for new in arrays for number in (framework.address(new), new.nbytes)]
        return arrays, pack_numbers(targets)

    def allocate_data(self, arrays: list[Any], number: int, size: int) -> int:
        """Adds data of so many bytes to a field's offsets, and gives its address."""
        dtype, element = self._ragged[number]
        data = self._framework.empty((size // element,), dtype, self._gpu)
        arrays[number] = Ragged(data, arrays[number])
        return self._framework.address(data)

    def finish(self, arrays: list[Any], count: int, trimmed: bool) -> list[Any]:
        """Cuts filled arrays to so many records. Trimmed says that the data holds more."""
        if count < self._rows:
            arrays = [each if isinstance(each, Ragged) else each[:count] for each in arrays]
        for number, (_, element) in self._ragged.items():
            data, offsets = arrays[number]
            if count < self._rows:
                offsets = offsets[: count + 1]
            if element > 1:
                offsets //= element
            arrays[number] = Ragged(data[: int(offsets[count])] if trimmed else data, offsets)
        return arrays
