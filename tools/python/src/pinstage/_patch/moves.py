# SPDX-License-Identifier: MIT
"""Doing the work of Tensor.to() and Tensor.copy_() for many mapped tensors, as one job."""

import collections
import copy
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from . import jobs
from .calls import explain
from .stored import Tensor, is_plain, locate_mapped, may_be_mapped, name_of

# Most models compute a few small buffers themselves, and those need no explanation.
_NOTABLE_BYTES = 1 << 20
_NOT_MAPPED = (
    "tensors that are not mapped from a file are copied by PyTorch; name the GPU when loading "
    "them, with device_map=, device= or map_location="
)


class Move(NamedTuple):
    tensor: Tensor
    device: Any
    dtype: Any


def _plan(moves: Sequence[Move]) -> dict[int, jobs.Target]:
    """Gives the targets of the moves that a job can make, by their positions."""
    wanted = {}
    for at, (tensor, device, dtype) in enumerate(moves):
        if not may_be_mapped(tensor):
            is_large = is_plain(tensor) and tensor.is_cpu and tensor.nbytes >= _NOTABLE_BYTES
            if is_large and str(device).startswith("cuda"):
                explain(_NOT_MAPPED)
        elif not jobs.is_served(device):
            explain(f"pinstage does not load to the device {device}")
        elif jobs.is_worth_loading(name_of(tensor.dtype), name_of(dtype), jobs.gpu_of(device)):
            wanted[at] = moves[at]
    places = locate_mapped([move.tensor for move in wanted.values()])
    return {
        at: jobs.target_for(stored, name_of(move.dtype), jobs.gpu_of(move.device))
        for (at, move), stored in zip(wanted.items(), places, strict=True)
        if stored
    }


def move_all(moves: Sequence[Move]) -> list[Tensor]:
    """Gives each tensor on its device and in its type, or as it was if that is left to PyTorch."""
    targets = _plan(moves)
    if not jobs.load(list(targets.values())):
        targets = {}
    return [targets[at].tensor if at in targets else move.tensor for at, move in enumerate(moves)]


def has_custom_conversion() -> bool:
    """These switches change how a module takes new values for its parameters."""
    from torch import __future__ as future

    return bool(
        future.get_overwrite_module_params_on_conversion()
        or future.get_swap_module_params_on_conversion()
    )


def _loads_plainly(module: Any) -> bool:
    """Whether all that the module does with its entries of a state dict is to copy them."""
    import torch

    method = getattr(module._load_from_state_dict, "__func__", None)
    plain = torch.nn.Module._load_from_state_dict, torch.nn.BatchNorm2d._load_from_state_dict
    return method in plain and not module._load_state_dict_pre_hooks


def _copied_tensors(module: Any, prefix: str = "") -> Iterator[tuple[str, Tensor]]:
    if not _loads_plainly(module):
        return
    for name, tensor in (*module._parameters.items(), *module._buffers.items()):
        if name not in module._non_persistent_buffers_set:
            yield prefix + name, tensor
    for name, child in module._modules.items():
        if child is not None:
            yield from _copied_tensors(child, f"{prefix}{name}.")


def _pair_up(module: Any, state_dict: Mapping[str, Any]) -> dict[str, Tensor]:
    """Gives the tensors to fill, by key. Where keys share memory, PyTorch's order has to decide."""
    everything = (
        *module.named_parameters(remove_duplicate=False),
        *module.named_buffers(remove_duplicate=False),
    )
    users = collections.Counter(
        tensor.untyped_storage().data_ptr()
        for key, tensor in everything
        if key in state_dict and is_plain(tensor)
    )
    return {
        key: tensor
        for key, tensor in _copied_tensors(module)
        if is_plain(tensor)
        and not tensor.is_meta
        and is_plain(state_dict.get(key))
        and state_dict[key].shape == tensor.shape
        and users[tensor.untyped_storage().data_ptr()] == 1
    }


def fill_module(module: Any, state_dict: Any) -> Any:
    """Fills a module's tensors in place from the mapped ones of a state dict.

    The result is the state dict with the module's own tensors in their place. Loading that copies
    nothing twice, and reports missing and unexpected keys as before.
    """
    if type(state_dict) not in (dict, collections.OrderedDict) or has_custom_conversion():
        return state_dict
    if not any(map(may_be_mapped, state_dict.values())):
        return state_dict
    pairs = list(_pair_up(module, state_dict).items())
    targets = _plan([Move(state_dict[key], own.device, own.dtype) for key, own in pairs])
    for at, target in targets.items():
        target.tensor = pairs[at][1]
    if not targets or not jobs.load(list(targets.values())):
        return state_dict
    filled = copy.copy(state_dict)
    filled.update((pairs[at][0], target.tensor.detach()) for at, target in targets.items())
    return filled
