# SPDX-License-Identifier: MIT
"""diffusers, which maps each shard and then casts and moves its tensors one by one.

It is handed shards whose tensors have already arrived, so that those steps do nothing.
"""

import copy
import inspect
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from typing import Any

from .._patch.calls import explain
from .._patch.hooks import Function, Hook, Integration
from .._patch.moves import Move, fill_module, move_all

_is_allocated: ContextVar[bool] = ContextVar("is_allocated", default=False)

_OBSTACLES = {
    "hf_quantizer": "a quantizer decides the types of the weights",
    "tp_shard_specs": "the model is split among processes",
    "dduf_entries": "the weights are in a DDUF archive",
    "disable_mmap": "disable_mmap is set",
}


def _has_obstacle(options: Mapping[str, Any]) -> bool:
    reasons = [reason for name, reason in _OBSTACLES.items() if options.get(name)]
    for reason in reasons:
        explain(reason)
    return bool(reasons)


def _dtype_for(name: str, tensor: Any, own: Any, options: Mapping[str, Any]) -> Any:
    """This is the first cast of load_model_dict_into_meta(), which makes any further ones."""
    import torch

    if options.get("dtype") is None:
        return own.dtype
    if not tensor.is_floating_point():
        return tensor.dtype
    is_kept = not set(options.get("keep_in_fp32_modules") or ()).isdisjoint(name.split("."))
    return torch.float32 if is_kept else options["dtype"]


def _preload(shards: Sequence[Any], options: Mapping[str, Any]) -> list[Any]:
    from diffusers.models.model_loading_utils import _determine_param_device

    own, device_map = options["model"].state_dict(), options.get("device_map")
    # Beside a disk, what goes to the CPU is set aside as it comes, for want of memory.
    is_tight = options.get("offload_state_dict") or "disk" in (device_map or {}).values()
    copies, places, moves = [copy.copy(shard) for shard in shards], [], []
    for shard in copies:
        for name, tensor in shard.items():
            if name not in own or getattr(tensor, "shape", None) != own[name].shape:
                continue
            device = _determine_param_device(name, device_map)
            if is_tight and str(device) in ("cpu", "disk"):
                explain("offloaded weights are read one at a time")
                continue
            places.append((shard, name))
            moves.append(Move(tensor, device, _dtype_for(name, tensor, own[name], options)))
    for (shard, name), tensor in zip(places, move_all(moves), strict=True):
        shard[name] = tensor
    return copies


def _load_pretrained_model(original: Function, *args: Any, **kwargs: Any) -> Any:
    from diffusers.models.model_loading_utils import load_state_dict

    call = inspect.signature(original).bind(*args, **kwargs)
    options = call.arguments
    if _has_obstacle(options) or not options.get("low_cpu_mem_usage", True):
        return original(*args, **kwargs)
    if options["state_dict"] is None:
        shards = [load_state_dict(file) for file in options["resolved_model_file"]]
        options["resolved_model_file"] = _preload(shards, options)
    else:
        (options["state_dict"],) = _preload([options["state_dict"]], options)
    token = _is_allocated.set(True)
    try:
        return original(*call.args, **call.kwargs)
    finally:
        _is_allocated.reset(token)


def _warm_up(original: Function, *args: Any, **kwargs: Any) -> None:
    """This would reserve room for the model beside the tensors that have arrived."""
    if not _is_allocated.get():
        original(*args, **kwargs)


def _copy_into_model(original: Function, model: Any, state_dict: Any, assigns: bool = False) -> Any:
    """This is the way of low_cpu_mem_usage=False. diffusers' own class of dict has metadata."""
    return original(model, state_dict if assigns else fill_module(model, dict(state_dict)), assigns)


def _load_single_file(original: Function, model: Any, state_dict: Any, **options: Any) -> Any:
    if not _has_obstacle(options):
        (state_dict,) = _preload([state_dict], {"model": model, **options})
    return original(model, state_dict, **options)


INTEGRATION = Integration(
    "diffusers",
    oldest="0.35",
    newest="0.44",
    hooks=(
        Hook(
            "diffusers.models.modeling_utils",
            "ModelMixin._load_pretrained_model",
            _load_pretrained_model,
        ),
        Hook("diffusers.models.modeling_utils", "_caching_allocator_warmup", _warm_up),
        Hook(
            "diffusers.models.model_loading_utils", "_load_state_dict_into_model", _copy_into_model
        ),
        Hook("diffusers.loaders.single_file_model", "load_model_dict_into_meta", _load_single_file),
    ),
)
