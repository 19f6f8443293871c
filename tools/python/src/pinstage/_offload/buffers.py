# SPDX-License-Identifier: MIT
"""The buffers that no file holds, such as the frequencies of a rotary embedding."""

import contextlib
import copy
from collections.abc import Iterator
from typing import Any

from .._arrays.frameworks import framework_named
from .weights import Slot, list_slots


def _find_initialiser(module: Any, path: str) -> Any:
    """A model of transformers computes such buffers in _init_weights(), also when it is loaded."""
    steps = path.split(".") if path else []
    holders = [module.get_submodule(".".join(steps[:end])) for end in range(len(steps), -1, -1)]
    return next((each._init_weights for each in holders if hasattr(each, "_init_weights")), None)


def _stand_in(owner: Any, fill: int) -> Any:
    """Copies a module with its weights on meta, so that an initialiser cannot change them."""
    torch, twin = framework_named("pt").module, copy.copy(owner)
    twin._modules = {
        key: None if child is None else _stand_in(child, fill)
        for key, child in owner._modules.items()
    }
    twin._parameters = {
        key: None if each is None else torch.nn.Parameter(each.to("meta"), each.requires_grad)
        for key, each in owner._parameters.items()
    }
    twin._buffers = {}
    for key, each in owner._buffers.items():
        device = "cpu" if key in owner._non_persistent_buffers_set else "meta"
        twin._buffers[key] = None if each is None else torch.full_like(each, fill, device=device)
    return twin


def _compute(module: Any, slot: Slot) -> Any:
    """Two runs over different fills agree only if the initialiser sets every element, alike."""
    torch, initialise = framework_named("pt").module, _find_initialiser(module, slot.path)
    twins = [_stand_in(slot.owner, fill) for fill in (0, 1)]
    with torch.device("cpu"), torch.random.fork_rng(devices=[]):
        for twin in twins if initialise else ():
            initialise(twin)
    one, other = (twin._buffers[slot.key] for twin in twins)
    if one.is_meta or not torch.equal(one, other):
        raise ValueError(
            f"the buffer {slot.name!r} is on meta, and no file holds it; make the module with "
            "only its parameters on meta, as accelerate.init_empty_weights() does"
        )
    return one


def list_unstored(module: Any) -> list[tuple[Slot, Any]]:
    """Gives each such buffer's slot and value, and leaves the module as it is."""
    slots = {(id(slot.table), slot.key): slot for slot in list_slots(module) if not slot.is_stored}
    return [
        (slot, _compute(module, slot) if slot.table[slot.key].is_meta else slot.table[slot.key])
        for slot in slots.values()
    ]


@contextlib.contextmanager
def moved_to(device: Any, buffers: list[tuple[Slot, Any]]) -> Iterator[None]:
    """A module may replace a buffer and note that elsewhere, so the latest value moves back."""
    try:
        for slot, value in buffers:
            slot.table[slot.key] = value.to(device)
        yield
    finally:
        for slot, value in buffers:
            latest = slot.table.get(slot.key)
            if latest is not None and not latest.is_meta:
                slot.table[slot.key] = latest.to(value.device)
