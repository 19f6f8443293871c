# SPDX-License-Identifier: MIT
"""Tensors that have not been read yet."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from .. import _core as core
from .. import _dtypes as dtypes
from .._arguments import pack_numbers
from .._arrays.frameworks import Framework, framework_named
from .._arrays.inspection import destination
from .._arrays.view import View, packed_strides
from .._device import memory_devices, queue_of, wrap_stream
from .._transfer import Transfer, read_in_background, submission_for
from . import memory
from .catalogue import Catalogue, Entry
from .errors import SliceError


class _Makers(dict[str, "core.Maker"]):
    """What makes an array for a tensor, by the library's name for the stored type."""

    def __init__(self, framework: Framework, gpu: int | None, floats: str | None) -> None:
        self._framework, self._gpu, self._floats = framework, gpu, floats

    def __missing__(self, stored: str) -> "core.Maker":
        try:
            cast = dtypes.cast_of_floats(stored, self._floats)
            dtype = self._framework.dtype(dtypes.FROM_LIBRARY[cast or stored])
        except (KeyError, TypeError, ValueError):
            return None, None, 0  # The LazyTensor has the refusal that names the tensor.
        self[stored] = self._framework.maker(dtype, self._gpu), cast, dtypes.size_of(cast or stored)
        return self[stored]


_makers_for = functools.cache(_Makers)


class Source:
    """A catalogue, and where its tensors go. floats is the library's name for a dtype=."""

    def __init__(
        self, catalogue: Catalogue, framework: Framework, gpu: int | None, floats: str | None = None
    ) -> None:
        self.catalogue, self.framework, self.gpu, self.floats = catalogue, framework, gpu, floats
        self._makers = _makers_for(framework, gpu, floats)
        self._get_address = framework.address_getter()

    def tensor(self, number: int) -> "LazyTensor":
        return LazyTensor(self, self.catalogue.entry(number))._with_floats(self.floats)

    def maker_of(self, entry: Entry) -> Callable[[tuple[int, ...]], Any] | None:
        """What quickly makes an array from a shape, for a tensor of plain elements in C order."""
        is_plain_tensor = entry.block_elements == 1 and not entry.flags and self.floats is None
        return self._makers[entry.dtype][0] if is_plain_tensor else None

    def sizes(self, numbers: Sequence[int]) -> list[int]:
        """The bytes of these tensors' arrays. A cast that is not offered is refused here."""
        sizes = self.catalogue.sizes(numbers)
        if self.floats is None:
            return sizes
        stored = self.catalogue.dtypes(numbers)
        widths = dict.fromkeys(stored, (1, 1))
        for name in widths:
            if cast := self.tensor(numbers[stored.index(name)])._cast:
                widths[name] = dtypes.size_of(name), dtypes.size_of(cast)
        pairs = zip(sizes, map(widths.__getitem__, stored), strict=True)
        return [size // old * new for size, (old, new) in pairs]

    def claim(self, size: int) -> None:
        """Precedes start(). Unlike the CPU's, a GPU's allocator itself refuses what cannot fit."""
        if self.gpu is None:
            memory.claim(size)

    def start(
        self,
        items: "Sequence[int | LazyTensor]",
        wait: bool = False,
        before: Callable[[int], None] | None = None,
    ) -> tuple[core.Transfer, list[Any]]:
        """Starts reading tensors into new arrays. A whole one is faster when given by its number.

        before is called with the position of each, just before its array is made.
        """
        gpu = self.gpu
        stream = None if gpu is None else wrap_stream(gpu, self.framework.stream(gpu))
        return core.load_new_arrays(
            (queue_of(gpu), stream, None, wait),
            self.catalogue.handle,
            memory_devices(gpu),
            items,
            self._makers,
            self._get_address,
            self._allocate,
            before,
        )

    def start_into(
        self, places: "Sequence[tuple[View, core.Placement]]"
    ) -> tuple[core.Transfer, list[Any]]:
        """As start(), into a caller's arrays, which are all on one device."""
        views = [view for view, _ in places]
        submission, devices = submission_for(views, wait=False), memory_devices(views[0].gpu)
        return core.load_new_arrays(
            submission, self.catalogue.handle, devices, places, {}, None, lambda place: place, None
        )

    def _allocate(self, item: "int | LazyTensor") -> "tuple[Any, core.Placement]":
        tensor = self.tensor(item) if isinstance(item, int) else item
        if order := tensor._permuted_order():
            dtype = self.framework.dtype(tensor._array_dtype())
            array = self.framework.empty_in_order(tensor.shape, dtype, self.gpu, order)
            return array, tensor._placement_in(destination(array), cast=False)
        array = tensor._allocate(self.gpu)
        return array, tensor._placement(self.framework.address(array), array.nbytes)


# What is taken of an axis. A number also drops it.
_Part = range | int


def is_plain(index: Any) -> bool:
    """Whether it is a slice, an ellipsis or one number."""
    if isinstance(index, slice) or index is Ellipsis:
        return True
    if not hasattr(index, "__index__") or getattr(index, "ndim", 0) != 0:
        return False
    return "bool" not in str(getattr(index, "dtype", type(index)))


def _take(part: range, index: Any) -> _Part:
    if isinstance(index, slice):
        taken = part[index]
        if taken.step < 0:
            raise ValueError("a step must be positive")
        return taken
    if not is_plain(index):
        raise TypeError(f"an index must be a number, a slice or '...', not {index!r}")
    if not -len(part) <= operator.index(index) < len(part):
        raise SliceError(f"index {index} is outside an axis of {len(part)}")
    return part[operator.index(index)]


def one_for_each_axis(index: Any, rank: int) -> list[Any]:
    indices = list(index) if isinstance(index, tuple) else [index]
    dots = [at for at, item in enumerate(indices) if item is Ellipsis]
    if len(dots) > 1 or len(indices) - len(dots) > rank:
        raise SliceError(f"{index!r} has too many indices for {rank} axes")
    at = dots[0] if dots else len(indices)
    indices[at : at + 1] = [slice(None)] * (rank - len(indices) + len(dots))
    return indices


def _slice_of(part: _Part) -> tuple[int, int, int]:
    """The start, the count and the step."""
    if isinstance(part, int):
        return part, 1, 1
    return part.start if part else 0, len(part), part.step if len(part) > 1 else 1


class LazyTensor:
    """A tensor in a file, or a slice of one. Indexing gives another, and reads nothing."""

    __slots__ = ("_cast", "_entry", "_parts", "_source", "shape")

    def __init__(
        self,
        source: Source,
        entry: Entry,
        parts: Sequence[_Part] | None = None,
        cast: str | None = None,
    ) -> None:
        self._source, self._entry, self._parts, self._cast = source, entry, parts, cast
        self.shape: tuple[int, ...] = entry.shape
        if parts is not None:
            self.shape = tuple(len(part) for part in parts if isinstance(part, range))

    @property
    def name(self) -> str:
        return self._entry.name

    @property
    def dtype(self) -> str:
        """The type that it is read as, by the name that files use, such as "BF16" or "Q4_K"."""
        return self._cast or self._entry.dtype

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self._block_bytes // self._entry.block_elements

    @property
    def _block_bytes(self) -> int:
        return dtypes.size_of(self._cast) if self._cast else self._entry.block_bytes

    def __repr__(self) -> str:
        return f"<LazyTensor {self.name!r}, {self.dtype}{list(self.shape)}>"

    def __getitem__(self, index: Any) -> "LazyTensor":
        indices = iter(one_for_each_axis(index, len(self.shape)))
        parts = [
            _take(part, next(indices)) if isinstance(part, range) else part
            for part in self._all_parts()
        ]
        return LazyTensor(self._source, self._entry, parts, self._cast)

    def narrow(self, dim: int, start: int, length: int) -> "LazyTensor":
        """As in PyTorch: unlike a slice, it may not leave the axis."""
        size = self.shape[dim]
        first = start + size if start < 0 else start
        if not 0 <= first <= first + length <= size:
            raise SliceError(f"{length} from {start} leaves axis {dim} of {self!r}")
        return self[(slice(None),) * (dim % len(self.shape)) + (slice(first, first + length),)]

    def to(self, dtype: Any) -> "LazyTensor":
        """Has stored floats be read as that type. A tensor of any other kind stays as it is."""
        if dtype is None:
            return self
        name = dtypes.library_name(dtype)
        self._refuse_second_cast(name)
        return self._with_floats(name)

    def _refuse_second_cast(self, dtype: str | None) -> None:
        """A load casts once, and would skip the first rounding. A file's dtype= is a default."""
        if self._cast not in (None, dtype, self._source.floats):
            raise TypeError(
                f"{self.name!r} is cast to {self._cast} already, and a load casts only once; leave "
                f"out that cast, or convert to {dtype} after the read"
            )

    def _with_floats(self, wanted: str | None) -> "LazyTensor":
        try:
            cast = dtypes.cast_of_floats(self._entry.dtype, wanted)
        except ValueError as error:
            raise ValueError(f"cannot load {self!r}: {error}") from None
        return self._with_cast(cast)

    def _with_cast(self, cast: str | None) -> "LazyTensor":
        if cast == self._cast:
            return self
        return LazyTensor(self._source, self._entry, self._parts, cast)

    def read(self, dtype: Any = None) -> Any:
        """Gives it as a new array of the framework's, on the device. dtype is as for to()."""
        tensor = self.to(dtype)
        self._source.claim(tensor.nbytes)
        return self._source.start([tensor], wait=True)[1][0]

    def read_into(self, array: Any, *, cast: bool = False) -> None:
        """Fills an array of its shape, with any strides, on any device.

        The array must have the tensor's type, unless cast allows converting to the array's.
        """
        self._start_into(array, cast, wait=True)

    def read_into_async(self, array: Any, *, cast: bool = False) -> Transfer:
        """Starts read_into(). The array must be left alone until the transfer has ended."""
        return read_in_background(lambda: self._start_into(array, cast, wait=False))

    def _start_into(self, array: Any, cast: bool, wait: bool) -> core.Transfer:
        view = destination(array)
        placement = self._placement_in(view, cast)
        self._refuse_second_cast(dtypes.TO_LIBRARY.get(view.dtype))
        catalogue, devices = self._source.catalogue.handle, memory_devices(view.gpu)
        return core.load_tensor(submission_for([view], wait), catalogue, devices, placement)

    def _placement_in(self, view: View, cast: bool) -> "core.Placement":
        """Refuses a caller's array that does not suit it."""
        tensor = self
        if not self._has_type_of(view):
            tensor = self._with_cast(self._cast_for(view, cast))
        tensor._check_shape(view)
        return tensor._placement(*view.span(), tensor._strides_in(view), tensor._expectation(view))

    def _placement(
        self,
        address: int,
        size: int,
        strides: list[int] | None = None,
        expectation: "core.Expectation" = (None, None),
    ) -> "core.Placement":
        return (
            self._entry.number,
            address,
            size,
            self._packed_slices(),
            pack_numbers(strides) if strides else None,
            expectation,
            self._cast,
        )

    def _packed_slices(self) -> bytes | None:
        if not self._parts:
            return None
        return pack_numbers([number for part in self._parts for number in _slice_of(part)])

    def _expectation(self, view: View) -> "core.Expectation":
        """The destination in the library's terms, which keep the axes that a number drops."""
        if self._entry.block_elements > 1:
            return None, None
        sizes = iter(view.shape)
        shape = [next(sizes) if isinstance(part, range) else 1 for part in self._all_parts()]
        dtype = None if self._cast else dtypes.TO_LIBRARY.get(view.dtype)
        return dtype, pack_numbers(shape) if shape else None

    def _all_parts(self) -> Sequence[_Part]:
        return [range(size) for size in self.shape] if self._parts is None else self._parts

    def _has_rows_of_blocks(self) -> bool:
        last = self._all_parts()[-1]
        return isinstance(last, range) and len(last) % self._entry.block_elements == 0

    def _array_shape(self) -> tuple[int, ...]:
        """Blocks are given as their bytes."""
        entry = self._entry
        if entry.block_elements == 1:
            return self.shape
        if not self._has_rows_of_blocks():
            return (self.nbytes,)
        return (*self.shape[:-1], self.shape[-1] // entry.block_elements * entry.block_bytes)

    def _check_known(self) -> None:
        if self._entry.flags & core.TENSOR_UNKNOWN_TYPE:
            raise ValueError(
                f"cannot load {self!r}: its type is unknown; leave it out with names=, or use a "
                "newer pinstage"
            )

    def _array_dtype(self) -> str:
        self._check_known()
        if self._entry.flags & core.TENSOR_OPAQUE:
            return self.dtype
        return dtypes.FROM_LIBRARY.get(self.dtype, "uint8")

    def _permuted_order(self) -> list[int] | None:
        """The axes from the slowest in the file to the fastest, as of a channels_last tensor.

        None if a new array in C or Fortran order suits the tensor, as it does an expanded one.
        """
        entry = self._entry
        if not entry.flags & core.TENSOR_STRIDED or entry.block_elements > 1 or not self.nbytes:
            return None
        axes = zip(self._source.catalogue.strides(entry.number), self._all_parts(), strict=True)
        strides = [stride for stride, part in axes if isinstance(part, range)]
        moving = [stride for stride, size in zip(strides, self.shape, strict=True) if size > 1]
        if 0 in moving or moving == sorted(moving, reverse=True):
            return None
        return sorted(range(len(strides)), key=lambda axis: -strides[axis])

    def _allocate(self, gpu: int | None) -> Any:
        framework = self._source.framework
        fortran = bool(self._entry.flags & core.TENSOR_FORTRAN_ORDER)
        try:
            dtype = framework.dtype(self._array_dtype())
        except TypeError as error:
            raise TypeError(f"cannot load {self!r}: {error}") from None
        return framework.empty(self._array_shape(), dtype, gpu, fortran)

    def _has_type_of(self, view: View) -> bool:
        """Only the array's own dtype has all of the units, the fields and the byte order."""
        wanted, dtype = self._array_dtype(), view.numpy_dtype
        if self._entry.flags & core.TENSOR_OPAQUE:
            return dtype is not None and bool(dtype == framework_named("np").dtype(wanted))
        return view.dtype == wanted or (self._entry.block_elements > 1 and view.dtype == "uint8")

    def _cast_for(self, view: View, allowed: bool) -> str:
        """The type of an array that has another than the tensor's. The library judges the pair."""
        given = view.dtype if view.numpy_dtype is None else view.numpy_dtype
        is_number = self._entry.block_elements == 1 and not self._entry.flags & core.TENSOR_OPAQUE
        remedy = "read() it and convert that"
        if is_number and view.dtype in dtypes.TO_LIBRARY:
            if allowed:
                return dtypes.TO_LIBRARY[view.dtype]
            remedy = f"pass cast=True, or {remedy}"
        raise TypeError(
            f"{self!r} needs an array of {self._array_dtype()}, not of {given}; {remedy}"
        )

    def _check_shape(self, view: View) -> None:
        shape = self._array_shape()
        if view.shape != shape:
            fault = "is too small" if view.nbytes < self.nbytes else "has another shape"
            raise ValueError(f"the destination {fault}: {self!r} needs {shape}, not {view.shape}")

    def _strides_in(self, view: View) -> list[int] | None:
        """In elements, for each axis of the whole tensor. None if they are packed."""
        entry = self._entry
        if not view.nbytes:
            return None
        if entry.block_elements > 1 and not self._has_rows_of_blocks():
            if view.nbytes > 1 and view.strides != packed_strides(view.shape, 1):
                raise view.no_box("the bytes of a block must lie together")
            return None
        strides = []
        for axis, (size, stride) in enumerate(zip(view.shape, view.strides, strict=True)):
            within_blocks = entry.block_elements > 1 and axis == len(view.shape) - 1
            if size > 1 and (stride != 1 if within_blocks else stride % self._block_bytes):
                raise view.no_box("a stride divides an element or a block")
            blocks = stride // self._block_bytes
            strides.append(1 if within_blocks or size < 2 else blocks * entry.block_elements)
        kept = iter(strides)
        return [next(kept) if isinstance(part, range) else 1 for part in self._all_parts()]
