# SPDX-License-Identifier: MIT
"""An array that stays in its file."""

import math
from typing import Any, NoReturn

from .. import _core as core
from .. import _dtypes as dtypes
from .._arguments import choice
from .._arrays.frameworks import framework_named, framework_of
from .._arrays.inspection import destination, view_of, with_true_signs
from .._arrays.view import View
from .._device import memory_devices, queue_of, wrap_stream
from .._tensors.errors import SliceError
from .._tensors.lazy import LazyTensor, Source, is_plain, one_for_each_axis
from .._transfer import Transfer, read_in_background, submission_for
from .containers.layout import Reading
from .ids import Ids, split_index, take_ids
from .opening import Part, Sizes, check_description, open_array


def _tensor_for(source: LazyTensor, device: Any, framework: str | None) -> LazyTensor:
    """The tensor keeps its own framework and device, unless the caller names others."""
    own = source._source
    chosen = own.framework if framework is None else framework_named(framework)
    gpu = own.gpu if device is None and chosen is own.framework else chosen.gpu_of(device)
    return LazyTensor(
        Source(own.catalogue, chosen, gpu), source._entry, source._parts, source._cast
    )


def _raise_for_ids(error: ValueError) -> NoReturn:
    """The library's refusal of an id is an IndexError too, as that of a plain index is."""
    if "is out of range" in str(error):
        raise SliceError(*error.args) from None
    raise error


class Array:
    """An array in a file, a Zarr folder, an h5py dataset or a LazyTensor. Indexing reads nothing.

    name chooses among the arrays of a file or a group, and level among those of a pyramid.
    Only a raw file needs a dtype, which may name a byte order (">u2"), and a shape. An index may
    have numbers, slices with steps, and for one axis ids, which pick rows in any order.
    """

    __slots__ = ("_ids", "_is_writable", "_reading", "_tensor")

    def __init__(
        self,
        source: Any,
        dtype: Any = None,
        shape: Sizes | None = None,
        *,
        name: str | int | None = None,
        level: int | None = None,
        offset: int | None = None,
        mode: str = "r",
        device: Any = None,
        framework: str | None = None,
        immutable: bool = False,
    ) -> None:
        self._is_writable = bool(choice("mode", mode, {"r": False, "r+": True}))
        self._ids: Ids | None = None
        self._reading, part = Reading(), Part(name, level)
        if isinstance(source, LazyTensor):
            if offset is not None or immutable or part != Part():
                raise TypeError(
                    "name, level, offset and immutable are for a path; a tensor is open already"
                )
            check_description(source._entry._replace(shape=source.shape), dtype, shape)
            self._tensor = _tensor_for(source, device, framework)
        else:
            chosen = framework_named(framework or "pt")
            gpu = chosen.gpu_of(device)
            catalogue, entry, reading = open_array(source, dtype, shape, offset, part, immutable)
            check_description(entry, dtype, shape)
            if reading and self._is_writable:
                raise ValueError(f"{entry.name!r} can only be read; write it with its own library")
            self._reading = reading or self._reading
            cast = "F64" if self._reading.scaling and entry.dtype != "F64" else None
            self._tensor = LazyTensor(Source(catalogue, chosen, gpu), entry, cast=cast)
        if self._is_writable:
            self._check_storable()

    def _check_storable(self) -> None:
        """A store of nothing fails as any other would, and a scalar has no such store."""
        whole = LazyTensor(self._tensor._source, self._tensor._entry)
        if whole.shape:
            submission = queue_of(None), None, None, True
            nothing = whole[:0]._placement(0, 0)
            core.store_tensor(submission, self._catalogue, memory_devices(None), nothing, None)

    def _derive(self, tensor: LazyTensor, ids: Ids | None) -> "Array":
        array = object.__new__(Array)
        array._tensor, array._ids, array._is_writable = tensor, ids, self._is_writable
        array._reading = self._reading
        return array

    @property
    def _catalogue(self) -> "core.Catalogue":
        return self._tensor._source.catalogue.handle

    @property
    def shape(self) -> tuple[int, ...]:
        return self._ids.spread(self._tensor.shape) if self._ids else self._tensor.shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def dtype(self) -> str:
        """The type that it is read as, by the name that files use, such as "F32"."""
        return self._tensor.dtype

    @property
    def nbytes(self) -> int:
        tensor = self._tensor
        return math.prod(self.shape) * tensor._block_bytes // tensor._entry.block_elements

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError(f"{self!r} has no axes, and so no length")
        return self.shape[0]

    def __repr__(self) -> str:
        return f"<Array {self._tensor.name!r}, {self.dtype}{list(self.shape)}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError("an Array cannot be pickled; open another in the other process")

    def __getitem__(self, index: Any) -> "Array":
        if self._ids:
            raise TypeError(
                f"{self!r} is gathered by ids already; put all in one index, as in array[ids, 2:5]"
            )
        tensor = self._tensor
        if tensor.shape and not isinstance(index, tuple) and not is_plain(index):
            return self._derive(tensor, take_ids(index, 0))
        indices, ids = split_index(one_for_each_axis(index, len(tensor.shape)))
        return self._derive(tensor[tuple(indices)], ids)

    def to(self, dtype: Any) -> "Array":
        """Has the elements be read as that type: a float, or an integer that holds every value."""
        if dtype is None:
            return self
        name = dtypes.library_name(dtype)
        self._check_cast(name)
        cast = None if name == self._tensor._entry.dtype else name
        return self._derive(self._tensor._with_cast(cast), self._ids)

    def _check_cast(self, dtype: str | None) -> None:
        """The scaling is done in the type that is read, and a narrow one cannot hold the steps."""
        if self._reading.scaling and dtype not in ("F32", "F64"):
            raise TypeError(
                f"{self!r} is scaled, so it cannot be read as {dtype}; read it as float32 or "
                "float64, and convert that"
            )
        if not self._reading.scaling or self.dtype != "F64":  # That type is only the default.
            self._tensor._refuse_second_cast(dtype)

    def _library_ids(self) -> "core.Ids | None":
        """The library counts the axes that a number has dropped too."""
        ids, parts = self._ids, self._tensor._parts
        if not ids or parts is None:
            return (ids.axis, ids.values) if ids else None
        kept = [at for at, part in enumerate(parts) if isinstance(part, range)]
        return kept[ids.axis], ids.values

    def _in_memory(self) -> LazyTensor:
        """Gives a tensor that has a row for each id, as the memory has."""
        tensor, ids = self._tensor, self._library_ids()
        if not ids:
            return tensor
        parts = list(tensor._all_parts())
        parts[ids[0]] = range(len(ids[1]) // 8)
        return LazyTensor(tensor._source, tensor._entry, parts, tensor._cast)

    def _place_in(self, view: View, cast: bool) -> "tuple[core.Placement, core.Ids | None]":
        """Refuses a caller's array that does not suit it."""
        rows = self._in_memory()
        if self._ids and len(self._ids.shape) != 1:
            shape = self._ids.spread(rows._array_shape())
            if view.shape != shape:
                raise ValueError(f"{self!r} needs an array of shape {shape}, not {view.shape}")
            view = self._ids.merge_axes(view)
        placement = rows._placement_in(view, cast)
        return (*placement[:3], self._tensor._packed_slices(), *placement[4:]), self._library_ids()

    def read(self, dtype: Any = None) -> Any:
        """Gives it as a new array of the framework's, on the device. dtype is as for to()."""
        if dtype is not None:
            return self.to(dtype).read()
        tensor, source, ids = self._tensor, self._tensor._source, self._ids
        if not ids and not self._reading.scaling:
            self._reading.flush()
            return tensor.read()
        framework, gpu = source.framework, source.gpu
        source.claim(self.nbytes)
        make = None if tensor._cast else source.maker_of(tensor._entry)
        if make:
            new = make(self.shape)
            if gpu is None:
                core.advise_huge_pages(framework.address(new), new.nbytes)
        else:
            new = self._allocate_rows(ids)
        if not make and ids and len(ids.shape) != 1:
            self.read_into(new)
            return new
        stream = None if gpu is None else wrap_stream(gpu, framework.stream(gpu))
        placement = tensor._placement(framework.address(new), new.nbytes)
        self._load((queue_of(gpu), stream, new, True), gpu, placement, self._library_ids())
        return new

    def _allocate_rows(self, ids: Ids | None) -> Any:
        """Rows keep the order of the file's axes, unless the ids have several axes themselves."""
        rows, source = self._in_memory(), self._tensor._source
        if not ids or len(ids.shape) == 1:
            return rows._allocate(source.gpu)
        dtype = source.framework.dtype(rows._array_dtype())
        return source.framework.empty(ids.spread(rows._array_shape()), dtype, source.gpu)

    def _load(
        self,
        submission: "core.Submission",
        gpu: int | None,
        placement: "core.Placement",
        ids: "core.Ids | None",
    ) -> core.Transfer:
        self._reading.flush()
        scale, bias = self._reading.scaling or (0, 0)
        try:
            return core.load_tensor(
                submission, self._catalogue, memory_devices(gpu), placement, ids, scale, bias
            )
        except ValueError as error:
            _raise_for_ids(error)

    def _start_into(self, array: Any, cast: bool, wait: bool) -> core.Transfer:
        view = destination(array)
        placement, ids = self._place_in(view, cast)
        self._check_cast(dtypes.TO_LIBRARY.get(view.dtype))
        return self._load(submission_for([view], wait), view.gpu, placement, ids)

    def read_into(self, array: Any, *, cast: bool = False) -> None:
        """Fills an array of its shape, with any strides, on any device.

        The array must have its type, unless cast allows converting to the array's.
        """
        self._start_into(array, cast, wait=True)

    def read_into_async(self, array: Any, *, cast: bool = False) -> Transfer:
        """Starts read_into(). The array must be left alone until the transfer has ended."""
        return read_in_background(lambda: self._start_into(array, cast, wait=False))

    def _check_writable(self) -> None:
        if not self._is_writable:
            raise ValueError(f"{self!r} is read-only; open it with mode='r+'")

    def write_from(self, array: Any) -> None:
        """Stores an array of its shape and stored type in place. Of equal ids, the last wins."""
        self._check_writable()
        view = view_of(with_true_signs(array, framework_of(array)))
        stored = self._derive(self._tensor._with_cast(None), self._ids)
        if not stored._tensor._has_type_of(view):
            raise TypeError(
                f"{stored!r} holds {stored._tensor._array_dtype()}, not {view.dtype}; convert the "
                "array first"
            )
        placement, ids = stored._place_in(view, cast=False)
        submission, devices = submission_for([view], wait=True), memory_devices(view.gpu)
        try:
            core.store_tensor(submission, self._catalogue, devices, placement, ids)
        except ValueError as error:
            _raise_for_ids(error)

    def flush(self) -> None:
        """Makes what has been stored durable."""
        self._check_writable()
        core.sync_tensor(self._catalogue, self._tensor._entry.number)
