# SPDX-License-Identifier: MIT
"""The arrays of a state: which memory is stored for each, and under which name."""

import sys
from dataclasses import dataclass
from typing import Any

from .. import _core as core
from .. import _dtypes as dtypes
from .._arrays.frameworks import framework_named
from .._arrays.inspection import packed, view_of, with_true_signs
from .._arrays.order import wait_for_queued_work
from .._arrays.view import View
from .._tensors.save import STORED_ORDER
from .tree import Node, Place, name_numpy_dtype, refusal

# The types that safetensors has, element for element. Any other is stored as its bytes.
_STORED_TYPES = {dtypes.FROM_LIBRARY[name]: name for name in STORED_ORDER if name != "F4"}

_RESERVED_NAME = "__metadata__"


@dataclass(slots=True)
class Leaf:
    """One array of the state."""

    node: Node
    place: Place
    array: Any
    owner: Any  # This keeps the memory, also if the tensor is given another storage.
    gpu: int | None
    address: int
    reach: int  # These are the bytes from its first element to the end of its last.
    itemsize: int
    strided: View | None  # This is None if the array is in C order.


@dataclass(slots=True)
class Stored:
    """One tensor of a shard. Its memory is in C order."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    gpu: int | None
    address: int
    nbytes: int
    leaves: list[Leaf]
    copy: Any = None  # This keeps the memory, unless that is the leaves' own.


def stored_form(node: Node, itemsize: int) -> tuple[str, tuple[int, ...]]:
    """Gives the type and the shape that an array has in its shard."""
    if node["dtype"] in _STORED_TYPES:
        return _STORED_TYPES[node["dtype"]], tuple(node["shape"])
    return "U8", (*node["shape"], itemsize)


def _overlapping(leaves: list[Leaf]) -> list[list[Leaf]]:
    """Groups the arrays of one framework whose ranges of memory overlap, in the state's order."""
    keys = [(leaf.node["type"], leaf.node.get("device"), leaf.address) for leaf in leaves]
    groups: list[list[int]] = []
    where, end = None, 0
    for number in sorted(range(len(leaves)), key=keys.__getitem__):
        leaf = leaves[number]
        if not leaf.reach:
            groups.insert(0, [number])
        elif keys[number][:2] == where and leaf.address < end:
            groups[-1].append(number)
            end = max(end, leaf.address + leaf.reach)
        else:
            groups.append([number])
            where, end = keys[number][:2], leaf.address + leaf.reach
    return [[leaves[number] for number in group] for group in sorted(map(sorted, groups))]


def _strides_of(leaf: Leaf) -> list[int]:
    return list((leaf.strided or view_of(leaf.array)).strides)


def _is_same_view(leaf: Leaf, other: Leaf) -> bool:
    views = [
        (each.address, each.node["dtype"], each.node["shape"], each.strided and _strides_of(each))
        for each in (leaf, other)
    ]
    return views[0] == views[1]


class Arrays:
    """Collects the arrays of a state. Their nodes are complete after plan()."""

    def __init__(self) -> None:
        self._leaves: list[Leaf] = []
        self._seen: dict[int, tuple[Any, Node]] = {}
        self._names = {_RESERVED_NAME}
        self._torch: Any = sys.modules.get("torch")

    def add_tensor(self, tensor: Any, place: Place) -> Node:
        if id(tensor) not in self._seen:
            leaf = self._plain_tensor(tensor, place) or self._any_tensor(tensor, place)
            leaf.node["device"] = "cpu" if leaf.gpu is None else f"cuda:{leaf.gpu}"
            if tensor.requires_grad:
                leaf.node["requires_grad"] = True
            if type(tensor) is not self._torch.Tensor:
                leaf.node["parameter"] = True
            self._leaves.append(leaf)
            self._seen[id(tensor)] = tensor, leaf.node
        return self._seen[id(tensor)][1]

    def _plain_tensor(self, tensor: Any, place: Place) -> Leaf | None:
        """Training waits for this, so the usual tensor takes a third of the time of a View."""
        try:
            storage, address, size = tensor.untyped_storage(), tensor.data_ptr(), tensor.nbytes
            dtype, gpu = str(tensor.dtype).removeprefix("torch."), tensor.get_device()
            is_plain = (
                dtype in _STORED_TYPES
                and (tensor.is_cuda or tensor.is_cpu)
                and tensor.is_contiguous()
                and not (tensor.is_nested or tensor.is_conj() or tensor.is_neg())
                and 0 < storage.data_ptr() <= address
                and address + size <= storage.data_ptr() + storage.nbytes()
            )
        except RuntimeError:
            return None
        if not is_plain:
            return None
        node = {"type": "tensor", "dtype": dtype, "shape": list(tensor.shape)}
        gpu = None if gpu < 0 else gpu
        return Leaf(node, place, tensor, storage, gpu, address, size, tensor.itemsize, None)

    def _any_tensor(self, tensor: Any, place: Place) -> Leaf:
        try:
            tensor = with_true_signs(tensor, framework_named("pt"))
            view = view_of(tensor)
        except (TypeError, ValueError) as error:
            raise refusal(type(error), place, error) from None
        node = {"type": "tensor", "dtype": view.dtype}
        return self._leaf_of(node, place, tensor, view, tensor.is_contiguous())

    def add_array(self, array: Any, place: Place) -> Node:
        if id(array) not in self._seen:
            try:
                node = {"type": "array", "dtype": name_numpy_dtype(array.dtype)}
            except TypeError as error:
                raise refusal(TypeError, place, error) from None
            plain = array if view_of(array).ascends() else array.copy()
            leaf = self._leaf_of(node, place, plain, view_of(plain), plain.flags.c_contiguous)
            self._leaves.append(leaf)
            self._seen[id(array)] = array, node
        return self._seen[id(array)][1]

    def _leaf_of(self, node: Node, place: Place, array: Any, view: View, in_order: bool) -> Leaf:
        node["shape"] = list(view.shape)
        memory = view.owner, view.gpu, view.address, view.reach, view.itemsize
        return Leaf(node, place, array, *memory, None if in_order else view)

    def _name(self, place: Place) -> str:
        """Names that would be the same, or that a shard cannot hold, are made distinct."""
        name = "/".join(map(str, place)) or "state"
        if not name.isprintable():
            name = ascii(name)[1:-1]
        while name in self._names:
            name += f"#{len(self._names)}"
        self._names.add(name)
        return name

    def _store_whole(self, leaves: list[Leaf]) -> Stored:
        """The leaves are all the same view."""
        first, fields = leaves[0], dict[str, Any](name=self._name(leaves[0].place))
        form, view = stored_form(first.node, first.itemsize), first.strided
        stored = Stored(fields["name"], *form, first.gpu, first.address, first.reach, leaves)
        if view:
            is_tensor = first.node["type"] == "tensor"
            copy = packed(first.array, framework_named("pt")) if is_tensor else first.array.copy()
            stored.copy = view_of(copy)
            stored.address, stored.nbytes = stored.copy.address, view.nbytes
            if view.reach == view.nbytes:
                fields["order"] = sorted(range(len(view.shape)), key=lambda at: -view.strides[at])
        for leaf in leaves:
            leaf.node.update(fields)
        return stored

    def _store_shared(self, leaves: list[Leaf], start: int) -> Stored:
        """Stores the array that covers the others, or else the bytes that they span."""
        size = max(leaf.address + leaf.reach for leaf in leaves) - start
        cover = next((leaf for leaf in leaves if not leaf.strided and leaf.reach == size), None)
        if cover:
            stored = self._store_whole([leaf for leaf in leaves if _is_same_view(leaf, cover)])
            stored.leaves = leaves
        else:
            name = self._name((*leaves[0].place, "storage"))
            stored = Stored(name, "U8", (size,), leaves[0].gpu, start, size, leaves)
        for leaf in leaves:
            if "name" not in leaf.node:
                offset = leaf.address - start
                leaf.node.update(name=stored.name, offset=offset, strides=_strides_of(leaf))
        return stored

    def _store(self, group: list[Leaf]) -> list[Stored]:
        if len(group) == 1 or all(_is_same_view(leaf, group[0]) for leaf in group):
            return [self._store_whole(group)]
        start = min(leaf.address for leaf in group)
        # PyTorch has no view that starts inside an element of its storage.
        unaligned = [leaf for leaf in group if (leaf.address - start) % leaf.itemsize]
        aligned = [leaf for leaf in group if not (leaf.address - start) % leaf.itemsize]
        rest = self._store(unaligned) if unaligned else []
        return [self._store_shared(aligned, start), *rest]

    def plan(self) -> list[Stored]:
        """Gives the tensors to store. Memory that several arrays share is stored once."""
        for leaf in self._leaves:
            if leaf.gpu is None and leaf.reach and core.is_pinned(leaf.address):
                wait_for_queued_work(view_of(leaf.array))  # This waits for every such array.
                break
        return [stored for group in _overlapping(self._leaves) for stored in self._store(group)]
