# SPDX-License-Identifier: MIT
"""Where an array's elements are."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from .. import _core as core
from .._device import memory_devices


class View(NamedTuple):
    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in bytes
    itemsize: int
    dtype: str
    owner: Any  # keeps the memory where it is
    writable: bool = True
    gpu: int | None = None
    # The stream of a GPU's array, or what gives a GPU's current one. None means that any may be.
    stream: int | Callable[[int], int] | None = 0
    numpy_dtype: Any = (
        None  # has the units, fields and byte order, if the array is NumPy's or CuPy's
    )

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.itemsize

    def ascends(self) -> bool:
        axes = zip(self.shape, self.strides, strict=True)
        return not self.nbytes or all(stride > 0 for count, stride in axes if count > 1)

    def no_box(self, cause: str) -> ValueError:
        return ValueError(
            f"an array of shape {self.shape} with strides of {self.strides} bytes is no box: "
            f"{cause}; use a contiguous array"
        )

    @property
    def reach(self) -> int:
        """The bytes from its first element to the end of its last."""
        axes = zip(self.shape, self.strides, strict=True)
        last = sum((count - 1) * stride for count, stride in axes)
        return last + self.itemsize if self.nbytes else 0

    def span(self) -> tuple[int, int]:
        """The address and the size of the memory that has its elements."""
        if not self.ascends():
            raise self.no_box("a stride is zero or negative")
        return self.address, self.reach

    def wrap(self) -> "core.Buffer":
        return core.wrap_buffer(memory_devices(self.gpu), *self.span())


def packed_strides(shape: tuple[int, ...], itemsize: int) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) * itemsize for axis in range(len(shape)))
