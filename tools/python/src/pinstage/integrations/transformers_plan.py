# SPDX-License-Identifier: MIT
"""Foreseeing what transformers will make of a checkpoint's tensors, by its own rules of naming."""

import copy
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol, TypeVar

from .._patch import jobs
from .._patch.stored import Stored, name_of

# The keys of a checkpoint that lead to one of the model's tensors, by the pattern of the converter
# that takes them. Those that are only renamed come under None.
Sources = dict[str | None, list[str]]


class _Shaped(Protocol):
    @property
    def shape(self) -> tuple[int, ...]: ...


Part = TypeVar("Part", bound=_Shaped)

# The parts of a tensor in the order of its memory, and its shape.
Joined = tuple[list[Part], tuple[int, ...]]
Layout = Joined[Stored]


class _Names:
    def __init__(self, transforms: Sequence[Any], prefix: str, own: Mapping[str, Any]) -> None:
        from transformers import core_model_loading as loading

        self._rename, self._prefix, self._own = loading.rename_source_key, prefix, own
        self._renamings = [each for each in transforms if isinstance(each, loading.WeightRenaming)]
        self.converters = [each for each in transforms if isinstance(each, loading.WeightConverter)]

    def resolve(self, key: str) -> tuple[str, str | None]:
        """Gives the model's name for a checkpoint's key, and the pattern that has taken it."""
        name, pattern = self._rename(key, self._renamings, self.converters, self._prefix, self._own)
        if name not in self._own and key in self._own:
            name, pattern = self._rename(key, [], [], self._prefix, self._own)
        return name, pattern

    def group(self, keys: Iterable[str]) -> dict[str, Sources]:
        groups: dict[str, Sources] = {}
        for key in keys:
            name, pattern = self.resolve(key)
            groups.setdefault(name, {}).setdefault(pattern, []).append(key)
        return groups


def _stack(columns: list[list[Part]]) -> Joined[Part] | None:
    """Stacking each column and joining the stacks on axis 1 lays the parts out row by row."""
    if any(len(column) != len(columns[0]) for column in columns):
        return None
    if any(part.shape != column[0].shape for column in columns for part in column):
        return None
    row = _join([column[0] for column in columns])
    parts = [part for parts in zip(*columns, strict=True) for part in parts]
    return (parts, (len(columns[0]), *row[1])) if row else None


def _join(parts: list[Part]) -> Joined[Part] | None:
    rest = parts[0].shape[1:]
    if any(not part.shape or part.shape[1:] != rest for part in parts):
        return None
    return parts, (sum(part.shape[0] for part in parts), *rest)


def _lay_out(converter: Any, sources: Sources, places: Mapping[str, Part]) -> Joined[Part] | None:
    """Gives the parts of a fused tensor in the order of its memory, if it is no more than those."""
    from transformers import core_model_loading as loading

    patterns = converter.source_patterns
    if type(converter) is not loading.WeightConverter or getattr(converter, "force_cpu", False):
        return None
    if set(patterns) != set(sources) or any(k not in places for s in sources.values() for k in s):
        return None
    steps = [(type(step), getattr(step, "dim", None)) for step in converter.operations]
    stack, join = (loading.MergeModulelist, 0), loading.Concatenate
    is_stack = steps == [stack, (join, 1)] or (steps == [stack] and len(patterns) == 1)
    if not is_stack and steps != [(join, 0)]:
        return None
    columns = [
        [places[key] for key in sorted(sources[pattern], key=loading.dot_natural_key)]
        for pattern in patterns
    ]
    return _stack(columns) if is_stack else _join([part for column in columns for part in column])


def rename_for_model(model: Any, places: Mapping[str, Part]) -> dict[str, Joined[Part]] | None:
    """Gives a checkpoint's tensors as from_pretrained() would name and fuse them.

    None: transformers does not know the model, or is a release without such rules.
    """
    modeling = sys.modules.get("transformers.modeling_utils")
    if not modeling or not isinstance(model, modeling.PreTrainedModel):
        return None
    own = model.state_dict()
    try:
        from transformers.conversion_mapping import get_model_conversion_mapping

        names = _Names(get_model_conversion_mapping(model), model.base_model_prefix, own)
        groups = names.group(places)
    except (ImportError, AttributeError, TypeError):
        return None
    by_pattern = {pattern: each for each in names.converters for pattern in each.source_patterns}
    renamed = {}
    for name, sources in groups.items():
        pattern, keys = next(iter(sources.items()))
        joined: Joined[Part] | None = [places[keys[0]]], places[keys[0]].shape
        if pattern is not None and name in own:
            joined = _lay_out(by_pattern[pattern], sources, places)
        if joined is None:
            raise ValueError(
                f"transformers computes {name!r} from {keys[0]!r}, which cannot be done on the "
                "way; load the model once, and save it with pinstage.save_model()"
            )
        renamed[name] = joined
    return renamed


def choose_dtype(model: Any, name: str, dtype: Any) -> Any:
    """A model that is loaded in 16 bits keeps the weights that would overflow there in 32."""
    plan = model._get_dtype_plan(dtype) if hasattr(model, "_get_dtype_plan") else None
    if not plan:
        return dtype
    from transformers import core_model_loading as loading

    pattern, keys, _ = loading.build_glob_alternation([*plan])
    match = pattern.search(name)
    return plan[keys[match.lastgroup]] if match else dtype


class _Planner:
    def __init__(self, model: Any, places: Mapping[str, Stored], config: Any) -> None:
        from transformers import core_model_loading as loading
        from transformers.integrations.accelerate import expand_device_map

        self._model, self._places, self._own = model, places, model.state_dict()
        self._transforms = config.weight_mapping or []
        self._names = _Names(self._transforms, model.base_model_prefix, self._own)
        self._converters = {
            pattern: each for each in self._names.converters for pattern in each.source_patterns
        }
        self._devices = expand_device_map(config.device_map or None, list(self._own))
        self._dtypes = config.dtype_plan or {}
        self._dtype_pattern, self._dtype_keys, _ = loading.build_glob_alternation([*self._dtypes])
        self._tied: dict[tuple[object, ...], jobs.Target] = {}

    def group(self, state_dict: Mapping[str, Any]) -> dict[str, Sources]:
        return {
            name: sources
            for name, sources in self._names.group(state_dict).items()
            if name in self._own and self._devices[name] != "disk"
        }

    def _target(self, name: str, layout: Layout | None) -> jobs.Target | None:
        if not layout or layout[1] != getattr(self._own[name], "shape", None):
            return None
        match = self._dtypes and self._dtype_pattern.search(name)
        chosen = self._dtypes[self._dtype_keys[match.lastgroup]] if match else self._own[name].dtype
        dtype, (parts, shape) = name_of(chosen), layout
        if not all(jobs.can_deliver(each, dtype) for each in {part.dtype for part in parts}):
            return None
        return jobs.Target(parts, shape, dtype, jobs.gpu_of(self._devices[name]))

    def plan_renamed(self, name: str, key: str) -> jobs.Target | None:
        stored = self._places.get(key)
        target = stored and self._target(name, ([stored], stored.shape))
        if not stored or not target:
            return None
        if target.gpu is None and target.dtype == stored.dtype and not stored.is_packed:
            return None
        target.strides = stored.strides
        # A file of torch.save() lists a tied weight under each of its names.
        root = getattr(self._model, "all_tied_weights_keys", {}).get(name, name)
        return self._tied.setdefault((root, stored, target.dtype, target.gpu), target)

    def plan_fused(self, groups: Mapping[str, Sources]) -> dict[str, jobs.Target]:
        """Each goes to the loader under the model's name for it, which the loader must not change.

        Nor may that name set off a transform, since saving reverses those that have been used.
        """
        transforms = copy.deepcopy(self._transforms)
        names = _Names(transforms, self._model.base_model_prefix, self._own)
        targets = {}
        for name, sources in groups.items():
            converter = self._converters[next(iter(sources))]
            outputs = converter.target_patterns
            if len(outputs) == 1 and outputs[0] in name and names.resolve(name) == (name, None):
                target = self._target(name, _lay_out(converter, sources, self._places))
                if target:
                    targets[name] = target
        pairs = zip(transforms, self._transforms, strict=True)
        return (
            targets if all(ours.was_used() == theirs.was_used() for ours, theirs in pairs) else {}
        )


def plan_targets(
    model: Any, state_dict: Mapping[str, Any], places: Mapping[str, Stored], config: Any
) -> dict[str, Any]:
    """Gives the state dict with targets for values where it can, and one for each fused tensor."""
    planned = dict(state_dict)
    if config.hf_quantizer is not None or not places:
        return planned
    planner = _Planner(model, places, config)
    groups = planner.group(state_dict)
    for name, sources in groups.items():
        if list(sources) == [None] and len(keys := sources[None]) == 1:
            planned[keys[0]] = planner.plan_renamed(name, keys[0]) or state_dict[keys[0]]
    fused = {
        name: each for name, each in groups.items() if None not in each and name not in planned
    }
    for name, target in planner.plan_fused(fused).items() if fused else ():
        for keys in fused[name].values():
            for key in keys:
                del planned[key]
        planned[name] = target
    return planned
