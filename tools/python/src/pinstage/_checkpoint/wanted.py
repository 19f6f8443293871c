# SPDX-License-Identifier: MIT
"""The arrays that a manifest describes, each checked against its shard before any is read."""

from typing import Any, NamedTuple

from .. import _dtypes as dtypes
from .._arrays.frameworks import Framework, Torch, framework_named, parse_device
from .._arrays.view import View
from .._tensors.catalogue import Catalogue
from .arrays import stored_form
from .tree import Decoder, Node, Place

# These are what a tree that is not as specified can raise.
_SYMPTOMS = LookupError, TypeError, ValueError, AttributeError, SyntaxError, RecursionError


class Wanted(NamedTuple):
    """One array of the state."""

    name: str
    number: int  # This is the stored tensor's number in the catalogue.
    framework: Framework
    dtype: Any
    shape: tuple[int, ...]
    saved_gpu: int | None
    is_as_stored: bool  # The array has the stored tensor's type, shape and elements.
    offset: int
    strides: tuple[int, ...] | None  # These are in bytes, and only a view has them.
    order: tuple[int, ...] | None

    def reach(self) -> int:
        """Gives the bytes from a view's first element to the end of its last."""
        return View(0, self.shape, self.strides or (), self.dtype.itemsize, "", None).reach


def _naturals(values: Any) -> tuple[int, ...]:
    if not all(type(value) is int and value >= 0 for value in values):
        raise ValueError(f"{values!r:.80} are not all whole numbers")
    return tuple(values)


def _dtype_of(node: Node, framework: Framework) -> Any:
    if not isinstance(framework, Torch):
        dtype = framework.module.dtype(framework.dtype(node["dtype"]))
        if dtype.hasobject or node.get("parameter") or node.get("requires_grad"):
            raise TypeError("an array has neither Python objects nor a gradient")
        return dtype
    dtype = getattr(framework.module, node["dtype"], None)
    if not isinstance(dtype, framework.module.dtype):
        raise TypeError(f"this PyTorch has no type {node['dtype']!r:.40}")
    if node.get("requires_grad") and not (dtype.is_floating_point or dtype.is_complex):
        raise TypeError(f"a tensor of {dtype} has no gradient")
    return dtype


def _view_fits(wanted: Wanted, stored_bytes: int) -> bool:
    unit = wanted.dtype.itemsize if isinstance(wanted.framework, Torch) else 1
    is_aligned = not any(each % unit for each in (wanted.offset, *(wanted.strides or ())))
    return is_aligned and wanted.offset + wanted.reach() <= stored_bytes


def _describe(node: Node, catalogue: Catalogue | None) -> Wanted:
    if catalogue is None:
        raise ValueError("it has an array and no shard")
    framework = framework_named("pt" if node["type"] == "tensor" else "np")
    entry, shape = catalogue.entry(catalogue.find(node["name"])), _naturals(node["shape"])
    is_view = "offset" in node
    wanted = Wanted(
        entry.name,
        entry.number,
        framework,
        _dtype_of(node, framework),
        shape,
        parse_device(node.get("device")),
        is_as_stored=not is_view and entry.shape == shape,
        offset=_naturals([node.get("offset", 0)])[0],
        strides=_naturals(node["strides"]) if is_view else None,
        order=_naturals(node["order"]) if "order" in node else None,
    )
    if is_view:
        fits = _view_fits(wanted, catalogue.sizes([entry.number])[0])
    else:
        fits = (entry.dtype, entry.shape) == stored_form(node, wanted.dtype.itemsize)
    if not fits or entry.dtype not in dtypes.FROM_LIBRARY:
        raise ValueError(f"the stored tensor {entry.name!r} has another type or shape")
    if wanted.order and sorted(wanted.order) != list(range(len(shape))):
        raise ValueError(f"{wanted.order} is no order of the axes of {entry.name!r}")
    return wanted


def list_wanted(path: str, tree: Any, catalogue: Catalogue | None) -> dict[Place, Wanted]:
    """Checks the whole tree. The path is that of its manifest."""
    wanted: dict[Place, Wanted] = {}

    def note(node: Node, place: Place) -> None:
        wanted[place] = _describe(node, catalogue)

    try:
        Decoder(note).decode(tree)
    except _SYMPTOMS as error:
        cause = f"{type(error).__name__}: {error}"
        raise ValueError(f"{path} cannot be loaded ({cause:.300}); use another copy") from None
    return wanted
