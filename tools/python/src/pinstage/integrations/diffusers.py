# SPDX-License-Identifier: MIT
"""diffusers, which maps each shard and then casts and moves its tensors one by one.

It is handed shards whose tensors have already arrived, so that those steps do nothing. A packed
shard cannot be mapped, so it holds the places of its tensors until their devices are known.
"""

import copy
import inspect
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from typing import Any

from .._patch import jobs, packed
from .._patch.calls import explain
from .._patch.hooks import Function, Hook, Integration
from .._patch.moves import Move, fill_module, move_all
from .._patch.stored import Stored, name_of
from .safetensors import defers_reading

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


def _dtype_for(name: str, dtype: Any, own: Any, options: Mapping[str, Any]) -> Any:
    """This is the first cast of load_model_dict_into_meta(), which makes any further ones."""
    import torch

    if options.get("dtype") is None:
        return own.dtype
    if not dtype.is_floating_point:
        return dtype
    is_kept = not set(options.get("keep_in_fp32_modules") or ()).isdisjoint(name.split("."))
    return torch.float32 if is_kept else options["dtype"]


def _is_tight(options: Mapping[str, Any]) -> bool:
    """Beside a disk, what goes to the CPU is set aside as it comes, for want of memory."""
    devices = (options.get("device_map") or {}).values()
    return bool(options.get("offload_state_dict")) or "disk" in devices


def _move_for(name: str, value: Any, own: Any, options: Mapping[str, Any]) -> Move | None:
    """The value is a tensor, or the place of one."""
    import torch
    from diffusers.models.model_loading_utils import _determine_param_device

    if own is None or getattr(value, "shape", None) != own.shape:
        return None
    device = _determine_param_device(name, options.get("device_map"))
    if _is_tight(options) and str(device) in ("cpu", "disk"):
        explain("offloaded weights are read one at a time")
        return None
    dtype = getattr(torch, value.dtype) if isinstance(value, Stored) else value.dtype
    return Move(value, device, _dtype_for(name, dtype, own, options))


def _target_for(stored: Stored, move: Move | None) -> jobs.Target:
    """Whatever a job cannot do to a tensor, diffusers does after it has been read to the CPU."""
    if move and jobs.is_served(move.device) and jobs.can_deliver(stored.dtype, name_of(move.dtype)):
        return jobs.target_for(stored, name_of(move.dtype), jobs.gpu_of(move.device))
    return jobs.target_for(stored, stored.dtype, None)


def _preload(shards: Sequence[Any], options: Mapping[str, Any] | None) -> list[Any]:
    """Without options, it only reads the tensors of packed shards to the CPU."""
    own = options["model"].state_dict() if options else {}
    copies = [copy.copy(shard) for shard in shards]
    moves: dict[tuple[int, str], Move] = {}
    targets: dict[tuple[int, str], jobs.Target] = {}
    for at, shard in enumerate(copies):
        for name, value in shard.items():
            move = _move_for(name, value, own.get(name), options or {})
            if isinstance(value, Stored):
                targets[at, name] = _target_for(value, move)
            elif move:
                moves[at, name] = move
    jobs.load_or_raise(list(targets.values()))
    tensors = [target.tensor for target in targets.values()] + move_all(list(moves.values()))
    for (at, name), tensor in zip([*targets, *moves], tensors, strict=True):
        copies[at][name] = tensor
    return copies


def _list_shard(load_state_dict: Function, *args: Any, **kwargs: Any) -> Any:
    """Only _load_pretrained_model() may get the result."""
    token = defers_reading.set(True)
    try:
        return load_state_dict(*args, **kwargs)
    finally:
        defers_reading.reset(token)


def _load_pretrained_model(original: Function, *args: Any, **kwargs: Any) -> Any:
    from diffusers.models.model_loading_utils import load_state_dict

    call = inspect.signature(original).bind(*args, **kwargs)
    options = call.arguments
    state_dict, files = options["state_dict"], options["resolved_model_file"]
    if _has_obstacle(options) or not options.get("low_cpu_mem_usage", True):
        if state_dict and any(isinstance(value, Stored) for value in state_dict.values()):
            (options["state_dict"],) = _preload([state_dict], None)
        return original(*call.args, **call.kwargs)
    if state_dict is not None:
        (options["state_dict"],) = _preload([state_dict], options)
    elif _is_tight(options) and any(map(packed.is_packed, files)):
        explain("packed shards are read one at a time where weights are offloaded")
        return original(*args, **kwargs)
    else:
        shards = [_list_shard(load_state_dict, file) for file in files]
        options["resolved_model_file"] = _preload(shards, options)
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
        Hook("diffusers.models.modeling_utils", "load_state_dict", _list_shard),
        Hook("diffusers.models.modeling_utils", "_caching_allocator_warmup", _warm_up),
        Hook(
            "diffusers.models.model_loading_utils", "_load_state_dict_into_model", _copy_into_model
        ),
        Hook("diffusers.loaders.single_file_model", "load_model_dict_into_meta", _load_single_file),
    ),
)
