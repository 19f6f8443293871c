# SPDX-License-Identifier: MIT
"""Random boxes of arrays, as a loader's field."""

import itertools
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from .. import _core as core
from .. import _dtypes as dtypes
from .._arguments import Path, is_path, pack_numbers, unsigned
from .._batches.channels import term_of
from .._batches.field import Column, Conversion, Corner, Description
from .._tensors.lazy import LazyTensor
from .array import Array
from .containers.formats import is_dataset

Source = Array | LazyTensor | Path


def _is_source(value: Any) -> bool:
    return isinstance(value, (Array, LazyTensor)) or is_path(value) or is_dataset(value)


def _array_of(source: Source) -> Array:
    if not isinstance(source, Array):
        if not _is_source(source):
            raise TypeError(
                f"a {type(source).__name__} is no Array, LazyTensor or path; save the array, and "
                "open its file with Array()"
            )
        source = Array(source)
    if source._ids:
        raise TypeError(f"{source!r} is gathered by ids; give Patches a whole array or a box")
    return source


def _with_scaling(arrays: Sequence[Array], scale: Any, bias: Any) -> tuple[Any, Any]:
    """Folds the scaling that the files ask for into the caller's, which comes after it."""
    scaling = arrays[0]._reading.scaling
    for array in arrays:
        if array._reading.scaling != scaling:
            raise ValueError(
                f"{array!r} and {arrays[0]!r} are scaled differently; give each a Patches of its "
                "own, and join those with Mix"
            )
    if scaling is None:
        return scale, bias
    numpy = sys.modules["numpy"]  # The file's own library has imported it.
    terms = (
        term_of("scale", 1 if scale is None else scale),
        term_of("bias", 0 if bias is None else bias),
    )
    factor, addend = (numpy.reshape(term.values, term.shape) for term in terms)
    return scaling[0] * factor, scaling[1] * factor + addend


def _kept_axes(tensor: LazyTensor) -> list[bool]:
    """The library still has the axes that a number has dropped."""
    return [isinstance(part, range) for part in tensor._all_parts()]


def _full_shape(shape: int | Iterable[int | None], tensor: LazyTensor) -> tuple[int, ...]:
    """A shape names the last axes. The patch takes the others whole, and those with None."""
    sizes: list[int | None] = list(shape) if isinstance(shape, Iterable) else [shape]
    if len(sizes) > len(tensor.shape):
        raise ValueError(f"a patch of shape {tuple(sizes)} has more axes than {tensor!r}")
    sizes[:0] = [None] * (len(tensor.shape) - len(sizes))
    return tuple(
        whole if size is None else unsigned("a patch's size", size, least=1)
        for size, whole in zip(sizes, tensor.shape, strict=True)
    )


def _check_alike(tensor: LazyTensor, first: LazyTensor, shape: Any) -> None:
    if _kept_axes(tensor) != _kept_axes(first) or tensor._cast != first._cast:
        raise ValueError(
            f"{tensor!r} and {first!r} differ in their axes or casts; index both alike"
        )
    if _full_shape(shape, tensor) != _full_shape(shape, first):
        raise ValueError(
            f"{tensor!r} and {first!r} differ on an axis that the patches take whole; give the "
            "shape a size for it"
        )


class Patches(Column):
    """Random boxes of one or several arrays, of which an epoch has count.

    A record's corner depends only on the loader's seed, the epoch and the record's number, so the
    fields of one loader get the same corners. A batch arrives as x.to(cast) * scale + bias.
    """

    def __init__(
        self,
        arrays: Source | Iterable[Source],
        shape: int | Iterable[int | None],
        *,
        count: int,
        cast: Any = None,
        scale: Any = None,
        bias: Any = None,
    ) -> None:
        sources: Any = [arrays] if _is_source(arrays) else arrays
        # A file object's path is valid only while its tensor is kept.
        self._arrays = [_array_of(source) for source in sources]
        self._tensors = [array._tensor for array in self._arrays]
        if not self._tensors:
            raise ValueError("Patches needs at least one array")
        scale, bias = _with_scaling(self._arrays, scale, bias)
        if cast is not None:
            self._arrays[0]._check_cast(dtypes.library_name(cast))
        first, shape = self._tensors[0], list(shape) if isinstance(shape, Iterable) else shape
        for tensor in self._tensors[1:]:
            _check_alike(tensor, first, shape)
        self._shape, self._kept = _full_shape(shape, first), _kept_axes(first)
        own_cast = dtypes.FROM_LIBRARY[first._cast] if first._cast else None
        self._conversion = Conversion(None, own_cast if cast is None else cast, scale, bias)
        sizes = iter(self._shape)
        self._handle = core.create_patches(
            tuple(
                (tensor._source.catalogue.handle, tensor._entry.number, tensor._packed_slices())
                for tensor in self._tensors
            ),
            pack_numbers([next(sizes) if kept else 1 for kept in self._kept]),
            unsigned("count", count, least=1),
        )

    def _describe(self, growing: bool) -> Description:
        for array in self._arrays:
            array._reading.flush()
        stored = self._tensors[0]._with_cast(None)._array_dtype()
        cast = self._conversion.describe(stored, self._shape)
        native = (0, (), None, 0, 0, 0, 0, cast, self._handle, None)
        return Description(native, self._conversion.delivered(stored), self._shape, self._corner)

    def _corner(self, seed: int, epoch: int, record: int) -> Corner:
        array, *start = core.locate_patch(self._handle, len(self._kept), seed, epoch, record)
        return Corner(array, tuple(itertools.compress(start, self._kept)))
