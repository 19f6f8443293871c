# SPDX-License-Identifier: MIT
"""Finding a module's weights among the tensors of its files."""

import dataclasses
import math
from collections.abc import Iterator, Mapping
from typing import Any

from .. import _core as core
from .. import _dtypes as dtypes
from .._tensors.catalogue import Catalogue, Entry
from .._tensors.lazy import Source
from ..integrations.transformers_plan import Joined, rename_for_model
from .weights import Weight

# What the files hold, under the names that the module has for it.
Contents = Mapping[str, Joined[Entry]]

_COMPARED_ELEMENTS = 1 << 19


def _list_declared_ties(module: Any) -> dict[str, str]:
    return dict(getattr(module, "all_tied_weights_keys", None) or {})


def _list_ties(module: Any, catalogue: Catalogue) -> dict[str, str]:
    """Maps names that files leave out to their twins. Making a module on meta can untie them."""
    recorded = {key: value for key, value in catalogue.metadata().items() if isinstance(value, str)}
    return recorded | _list_declared_ties(module)


def _look_up(weight: Weight, contents: Contents, ties: Mapping[str, str]) -> Joined[Entry] | None:
    """Of tied names that are all in the files the last one counts, as in load_state_dict()."""
    names = [slot.name for slot in reversed(weight.slots)]
    names += [ties[name] for name in names if name in ties]
    return next((contents[name] for name in names if name in contents), None)


def _list_prefixed(stored: Contents, weights: list[Weight]) -> Iterator[Contents]:
    """Gives the contents with each plausible prefix taken off their names, or put on."""
    names = [slot.name for weight in weights for slot in weight.slots]
    probes = [slot.name for slot in weights[0].slots]
    ends = [(key, name) for name in probes for key in stored if key.endswith(f".{name}")]
    for prefix in {key.removesuffix(name) for key, name in ends}:
        yield {key[len(prefix) :]: stored[key] for key in stored if key.startswith(prefix)}
    starts = {(name[: at + 1], name[at + 1 :]) for name in names for at in _find_dots(name)}
    for prefix in {start for start, rest in starts if rest in stored}:
        yield {**stored, **{prefix + key: value for key, value in stored.items()}}


def _find_dots(name: str) -> list[int]:
    return [at for at, character in enumerate(name) if character == "."]


def _choose_contents(
    module: Any, catalogue: Catalogue, weights: list[Weight], ties: Mapping[str, str]
) -> Contents:
    def list_missing(contents: Contents) -> list[str]:
        return [each.name for each in weights if not _look_up(each, contents, ties)]

    entries = {entry.name: entry for entry in map(catalogue.entry, range(catalogue.count))}
    stored = {name: ([entry], entry.shape) for name, entry in entries.items()}
    plain = rename_for_model(module, entries) or stored
    missing = list_missing(plain)
    if not missing:
        return plain
    complete = []
    for contents in _list_prefixed(stored, weights):
        absent = list_missing(contents)
        missing = min(missing, absent, key=len)
        complete += [] if absent else [contents]
    if len(complete) == 1:
        return complete[0]
    if complete:
        raise ValueError(
            f"the files have the module's weights under {len(complete)} different prefixes; wrap "
            "the module so that its names have the one that is meant"
        )
    others = f" and {len(missing) - 1} more of the module's weights" if missing[1:] else ""
    raise ValueError(f"the files lack {missing[0]!r}{others}; give the files of this very model")


def _are_equal(source: Source, one: Joined[Entry], other: Joined[Entry]) -> bool:
    """Compares a few rows at a time. A tensor of several parts counts as different."""
    (parts, shape), (other_parts, other_shape) = one, other
    if shape != other_shape or not shape or len(parts) != 1 or len(other_parts) != 1:
        return False
    left, right = source.tensor(parts[0].number), source.tensor(other_parts[0].number)
    rows = max(1, _COMPARED_ELEMENTS // max(1, math.prod(shape[1:])))
    return left.dtype == right.dtype and all(
        left[at : at + rows].read().equal(right[at : at + rows].read())
        for at in range(0, shape[0], rows)
    )


def _untie(module: Any, source: Source, contents: Contents, weight: Weight) -> list[Weight]:
    """transformers undoes a tie that the files contradict, and FLAN-T5 depends on that."""
    declared, names = _list_declared_ties(module), {slot.name for slot in weight.slots}
    apart = [
        slot
        for slot in weight.slots
        if (twin := declared.get(slot.name, "")) in names
        and slot.name in contents
        and twin in contents
        and not _are_equal(source, contents[slot.name], contents[twin])
    ]
    groups = [[slot for slot in weight.slots if slot not in apart], *([slot] for slot in apart)]
    return [dataclasses.replace(weight, slots=slots) for slots in groups if slots]


def _check_fit(weight: Weight, found: Joined[Entry]) -> None:
    parts, shape = found
    if shape != tuple(weight.original.shape):
        raise ValueError(
            f"{weight.name!r} has the shape {list(weight.original.shape)} in the module, but "
            f"{list(shape)} in the files; make the module from the configuration of these files"
        )
    wanted = dtypes.library_name(weight.dtype)
    for part in parts:
        if part.flags & core.TENSOR_FORTRAN_ORDER and part.shape != shape:
            raise ValueError(
                f"{part.name!r} is a part of {weight.name!r}, and is stored transposed; save the "
                "model as safetensors"
            )
        is_number = part.block_elements == 1 and part.dtype in dtypes.FROM_LIBRARY
        if not is_number or dtypes.is_float(part.dtype) != dtypes.is_float(wanted):
            raise ValueError(
                f"{weight.name!r} is of type {wanted} in the module, but {part.dtype} in the "
                "files; offload weights that are not quantised"
            )


def _check_left_over(contents: Contents, weights: list[Weight]) -> None:
    """A bias or a scale that a layer lacks would change its results. Other extras do no harm."""
    owners = {slot.path: slot.owner for weight in weights for slot in weight.slots}
    used = {part.number for weight in weights for part in weight.parts}
    for name, (parts, shape) in contents.items():
        path, _, key = name.rpartition(".")
        owner = owners.get(path)
        if owner is None or parts[0].number in used or not math.prod(shape):
            continue
        if getattr(owner, key, None) is None:
            raise ValueError(
                f"the files have {parts[0].name!r}, for which that layer of the module has no "
                "place; make the module from the configuration of these files"
            )


def find_parts(module: Any, source: Source, weights: list[Weight]) -> list[Weight]:
    """Gives the weights their parts, and joins those that turn out to be the same."""
    ties = _list_ties(module, source.catalogue)
    contents = _choose_contents(module, source.catalogue, weights, ties)
    weights = [each for weight in weights for each in _untie(module, source, contents, weight)]
    distinct: dict[object, Weight] = {}
    for weight in weights:
        found = _look_up(weight, contents, ties)
        assert found
        _check_fit(weight, found)
        weight.parts = tuple(found[0])
        first = distinct.setdefault((weight.parts, weight.dtype, type(weight.original)), weight)
        if first is not weight:
            first.slots += weight.slots
    _check_left_over(contents, weights)
    return list(distinct.values())
