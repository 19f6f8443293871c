# SPDX-License-Identifier: MIT
"""transformers, whose loader takes each key in turn, and then waits for each tensor.

That loader still runs, and still decides names, types and devices, and what is missing. Tensors
whose fate can be foreseen are on their way before it starts, and each forecast is checked against
its decision. It asks for all the others before it waits for any, so those make a second job.
"""

import functools
from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from .._patch import jobs
from .._patch.calls import explain
from .._patch.hooks import Function, Hook, Integration
from .._patch.stored import Stored, Tensor, list_safetensors, locate_mapped, name_of
from .transformers_plan import plan_targets


class _WrongForecast(Exception):
    pass


@dataclass
class _Load:
    files: Sequence[str]
    job: jobs.Job = field(default_factory=jobs.Job)
    places: dict[int, Stored] = field(default_factory=dict)  # by the id of a state dict's value
    requested: list[jobs.Target] = field(default_factory=list)
    reads_early: bool = True  # Something may look at a tensor before the loader has returned.

    def take(self, target: jobs.Target) -> Tensor:
        if self.reads_early:
            self.job.wait()
        return target.tensor

    def take_requested(self, target: jobs.Target, read_slowly: Function) -> Tensor:
        """The tensor is let go of, so that a conversion frees it."""
        self.job.wait()
        if self.requested:
            jobs.load(self.requested)
            self.requested.clear()
        tensor, target.tensor = target.tensor, None
        return read_slowly() if tensor is None else tensor


_load: ContextVar[_Load | None] = ContextVar("load", default=None)


def _find_obstacle(config: Any) -> str | None:
    from transformers.integrations import is_deepspeed_zero3_enabled

    if config.hf_quantizer is not None and not config.hf_quantizer.pre_quantized:
        return "weights that are quantized as they load are read one at a time"
    if config.device_mesh is not None or is_deepspeed_zero3_enabled():
        return "the model is split among processes"
    if config.disable_mmap:
        return "disable_mmap is set"
    for device in (config.device_map or {}).values():
        if device != "disk" and not jobs.is_served(device):
            return f"pinstage does not load to the device {device}"
    return None


def _load_pretrained_model(
    original: Function,
    model: Any,
    state_dict: Any,
    checkpoint_files: Any,
    load_config: Any,
    *args: Any,
    **kwargs: Any,
) -> Any:
    obstacle = _find_obstacle(load_config)
    if obstacle:
        explain(obstacle)
    files = checkpoint_files if state_dict is None else None
    token = _load.set(None if obstacle else _Load(files or ()))
    try:
        return original(model, state_dict, checkpoint_files, load_config, *args, **kwargs)
    finally:
        _load.reset(token)


def _warm_up(original: Function, *args: Any, **kwargs: Any) -> None:
    """A job reserves just what it needs, where this would count small tensors twice."""
    if not _load.get():
        original(*args, **kwargs)


def _locate(state_dict: dict[str, Any], files: Sequence[str]) -> dict[str, Stored]:
    """The values are slices of safetensors files, or else tensors, which may be mapped."""
    if all(hasattr(value, "get_dtype") for value in state_dict.values()):
        places: dict[str, Stored] = {}
        try:
            for path in files:
                places |= list_safetensors(path)
        except (OSError, ValueError) as error:
            explain(str(error))
            return {}
        return places
    found = zip(state_dict, locate_mapped(list(state_dict.values())), strict=True)
    return {key: stored for key, stored in found if stored}


def _only_stores_tensors(model: Any) -> bool:
    """Whether it is a new model that can be given tensors whose values are still on their way."""
    from torch.nn.modules import module as base

    if base._global_parameter_registration_hooks or base._global_buffer_registration_hooks:
        return False
    methods = "__setattr__", "register_parameter", "register_buffer", "set_extra_state"
    kinds = set(map(type, model.modules()))
    return all(each.is_meta for each in model.parameters()) and all(
        getattr(kind, name) is getattr(base.Module, name) for kind in kinds for name in methods
    )


def _convert_and_load(
    original: Function,
    model: Any,
    state_dict: dict[str, Any],
    load_config: Any,
    *args: Any,
    **kwargs: Any,
) -> Any:
    def run(state_dict: dict[str, Any]) -> Any:
        return original(model, state_dict, load_config, *args, **kwargs)

    load = _load.get()
    if not load:
        return run(state_dict)
    places = _locate(state_dict, load.files)
    try:
        planned = plan_targets(model, state_dict, places, load_config)
        targets = {id(each): each for each in planned.values() if isinstance(each, jobs.Target)}
        if load.job.start(list(targets.values())):
            load.places = {id(each): places[key] for key, each in planned.items() if key in places}
            load.reads_early = not _only_stores_tensors(model)
            result = run(planned)
            load.job.wait()
            return result
    except _WrongForecast as error:
        explain(str(error))
    finally:
        load.job.cancel()
    planned.clear()  # The library needs the memory of the targets.
    targets.clear()
    _load.set(None)
    return run(state_dict)


def _spawn_materialize(
    original: Function,
    thread_pool: Any,
    tensor: Any,
    device: Any = None,
    dtype: Any = None,
    *args: Any,
    **kwargs: Any,
) -> Any:
    """Gives a function that gives the tensor. One conversion cannot mix those with futures."""
    load = _load.get()
    if not load:
        return original(thread_pool, tensor, device, dtype, *args, **kwargs)
    is_whole = (args[0] if args else kwargs.get("sharding_op")) is None
    if isinstance(tensor, jobs.Target):
        if not is_whole or (tensor.gpu, tensor.dtype) != (jobs.gpu_of(device), name_of(dtype)):
            raise _WrongForecast("it chose another device or type than pinstage expected")
        return functools.partial(load.take, tensor)
    load.reads_early = True
    read_slowly = original(None, tensor, device, dtype, *args, **kwargs)
    stored = load.places.get(id(tensor))
    if not stored or not is_whole:
        explain("some tensors are empty, strided, split among processes, or in no file")
        return read_slowly
    dtype, gpu = stored.dtype if dtype is None else name_of(dtype), jobs.gpu_of(device)
    if not jobs.is_worth_loading(stored.dtype, dtype, gpu, is_mapped=not stored.is_packed):
        return read_slowly
    if thread_pool is None:
        explain("weights that are offloaded or converted are read one at a time, to save memory")
        return read_slowly
    load.requested.append(jobs.target_for(stored, dtype, gpu))
    return functools.partial(load.take_requested, load.requested[-1], read_slowly)


_MODELS = "transformers.modeling_utils"

INTEGRATION = Integration(
    "transformers",
    oldest="5.17",
    newest="5.27",
    hooks=(
        Hook(_MODELS, "PreTrainedModel._load_pretrained_model", _load_pretrained_model),
        Hook(_MODELS, "caching_allocator_warmup", _warm_up),
        Hook(_MODELS, "convert_and_load_state_dict_in_model", _convert_and_load),
        Hook("transformers.core_model_loading", "spawn_materialize", _spawn_materialize),
    ),
)
