# SPDX-License-Identifier: MIT
"""The weights of a module, which are the tensors of its state dict, and their layers."""

import dataclasses
from collections.abc import Iterator
from typing import Any, NamedTuple

from .. import _core as core
from .._arrays.frameworks import framework_named
from .._tensors.catalogue import Entry
from ..integrations.transformers_plan import choose_dtype


class Slot(NamedTuple):
    """A place in which a module keeps a parameter or a buffer."""

    path: str  # The path names the owner within the whole module.
    owner: Any
    table: dict[str, Any]
    key: str

    @property
    def name(self) -> str:
        return f"{self.path}.{self.key}" if self.path else self.key

    @property
    def is_stored(self) -> bool:
        """Whether the state dict has the tensor."""
        return self.key not in self.owner._non_persistent_buffers_set


@dataclasses.dataclass(eq=False)
class Weight:
    original: Any
    dtype: Any
    slots: list[Slot]  # A tied weight has several.
    parts: tuple[Entry, ...] = ()  # These tensors of the files are its elements, end to end.

    @property
    def name(self) -> str:
        return self.slots[0].name

    @property
    def nbytes(self) -> int:
        return int(self.original.numel() * self.dtype.itemsize)

    def make_geometry(self) -> Any:
        """Gives a tensor on meta with the module's strides, by which PyTorch chooses kernels."""
        torch = framework_named("pt").module
        return torch.empty_like(self.original, dtype=self.dtype, device="meta")


class Layer(NamedTuple):
    """A layer is the weights that one module has itself. They are loaded together."""

    name: str
    offsets: dict[Weight, int]
    nbytes: int


def with_strides(tensor: Any, strides: tuple[int, ...]) -> Any:
    if tensor.stride() == strides:
        return tensor
    return tensor.new_empty_strided(tensor.shape, strides).copy_(tensor)


def aligned(size: int) -> int:
    return size + -size % core.OFFLOAD_ALIGNMENT


def list_slots(module: Any) -> Iterator[Slot]:
    """A submodule that occurs twice gives its slots under both paths."""
    for path, owner in module.named_modules(remove_duplicate=False):
        for table in owner._parameters, owner._buffers:
            yield from (Slot(path, owner, table, key) for key in table if table[key] is not None)


def list_weights(module: Any, floats: Any) -> list[Weight]:
    """floats is the type that floating-point weights get, or None to keep theirs."""
    torch = framework_named("pt").module
    weights: dict[int, Weight] = {}
    for slot in list_slots(module):
        if not slot.is_stored:
            continue
        tensor = slot.table[slot.key]
        if type(tensor) not in (torch.Tensor, torch.nn.Parameter) or tensor.layout != torch.strided:
            raise TypeError(
                f"{slot.name!r} is a {type(tensor).__name__} with the layout {tensor.layout}; "
                "offload a module of plain tensors that is not offloaded already"
            )
        dtype = tensor.dtype
        if tensor.is_floating_point():
            dtype = choose_dtype(module, slot.name, floats or dtype)
        weights.setdefault(id(tensor), Weight(tensor, dtype, [])).slots.append(slot)
    return list(weights.values())


def _lay_out(name: str, weights: list[Weight]) -> Layer:
    """A weight that needs padding goes last, where it gets none."""
    offsets, end = {}, 0
    for weight in sorted(weights, key=lambda each: aligned(each.nbytes) - each.nbytes):
        offsets[weight] = aligned(end)
        end = offsets[weight] + weight.nbytes
    return Layer(name, offsets, end)


def list_layers(weights: list[Weight]) -> list[Layer]:
    """A list of parameters has no forward() of its own, so each of those is a layer."""
    nn = framework_named("pt").module.nn
    members: dict[str, list[Weight]] = {}
    for weight in weights:
        slot = weight.slots[0]
        is_alone = isinstance(slot.owner, (nn.ParameterList, nn.ParameterDict)) or not weight.nbytes
        members.setdefault(slot.name if is_alone else slot.path, []).append(weight)
    return [_lay_out(name or each[0].name, each) for name, each in members.items()]
