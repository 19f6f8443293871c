# SPDX-License-Identifier: MIT
"""Loading and saving a PyTorch module, with its tied weights stored once."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from .. import _dtypes as dtypes
from .._arguments import Path
from .._arrays.frameworks import framework_named
from .._arrays.view import View
from .catalogue import Names
from .lazy import LazyTensor
from .load import open_for, read_to
from .open import Files
from .prefetch import fill_all
from .save import save_file
from .ties import duplicates, overlapping, plain_views


def _customises_loading(module: Any) -> bool:
    """Whether code other than PyTorch's sees the values, and so may rename or change them."""
    methods = module.load_state_dict, module._load_from_state_dict
    if not all(getattr(each, "__module__", "").startswith("torch.nn.") for each in methods):
        return True
    return bool(module._load_state_dict_pre_hooks or module._load_state_dict_post_hooks)


def _plain_tensors(module: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The parameters and buffers that load_state_dict() would do no more than copy into."""
    if _customises_loading(module):
        return
    torch = framework_named("pt").module
    for name, tensor in (*module._parameters.items(), *module._buffers.items()):
        if type(tensor) in (torch.Tensor, torch.nn.Parameter):
            yield prefix + name, tensor
    for name, child in module._modules.items():
        if child is not None:
            yield from _plain_tensors(child, f"{prefix}{name}.")


def _can_fill(tensor: LazyTensor, array: Any, view: View) -> bool:
    """The view is that of the state dict, where a hook may have put a copy of the array."""
    if array is None or array.data_ptr() != view.address:
        return False
    if tensor.shape != array.shape or not array.is_contiguous() or tensor._permuted_order():
        return False
    name = str(array.dtype).removeprefix("torch.")
    wanted = dtypes.TO_LIBRARY.get(name)
    if wanted == tensor.dtype:
        return name != dtypes.PAIRS  # A file counts those singly, and PyTorch in pairs.
    # After a dtype= of the caller's, a cast straight from the file would skip a rounding.
    return not tensor._cast and dtypes.is_float(tensor.dtype) and dtypes.is_float(wanted)


def _choose_fills(
    model: Any, views: Mapping[str, View], lazy: Mapping[str, LazyTensor]
) -> tuple[dict[str, Any], list[tuple[LazyTensor, Any]]]:
    """Gives the model's tensors that can be read into, by name, and the reads that fill them.

    Tied names that are all in the file take one read: the last, which PyTorch would leave there.
    """
    plain = dict(_plain_tensors(model))
    for group in overlapping(views):
        if any(name not in plain for name in group):  # A hook sees this memory as it loads.
            plain.update(dict.fromkeys(group))
    in_place: dict[str, Any] = {}
    fills = []
    for group in overlapping({name: view for name, view in views.items() if name in lazy}):
        last = plain.get(group[-1])
        if all(
            plain.get(name) is last and _can_fill(lazy[name], last, views[name]) for name in group
        ):
            in_place.update(dict.fromkeys(group, last))
            fills.append((lazy[group[-1]], last))
    return in_place, sorted(fills, key=lambda fill: fill[0]._entry.number)


def _refuse_keys(model: Any, missing: Iterable[str], unexpected: Iterable[str]) -> None:
    """Uses the words of PyTorch and safetensors, which programs look for."""
    lines = [f"Error(s) in loading state_dict for {type(model).__name__}:"]
    for kind, names in ("Missing", missing), ("Unexpected", unexpected):
        if quoted := ", ".join(f'"{name}"' for name in sorted(names)):
            lines.append(f"    {kind} key(s) in state_dict: {quoted}")
    raise RuntimeError("\n".join(lines))


def load_model(
    model: Any,
    filename: Files,
    strict: bool = True,
    device: Any = "cpu",
    *,
    names: Names | None = None,
    slices: Mapping[str, Any] | None = None,
    **options: Any,
) -> tuple[set[str], list[str]]:
    """Fills a module's parameters and buffers in place, and gives the missing and unexpected keys.

    A tensor that cannot go straight into the module is loaded to the device, and handed to
    load_state_dict(). The other arguments are those of load_file().
    """
    selection = open_for(filename, device, **options)._choose(names, slices)
    lazy = dict(zip(selection.names(), selection.lazy_tensors(), strict=True))
    views = plain_views(model.state_dict())
    in_place, fills = _choose_fills(model, views, lazy)
    others = [tensor._entry.number for name, tensor in lazy.items() if name not in in_place]
    loaded = read_to(selection.part(others, selection.source.gpu), device)

    # A tensor that stands in for itself is not copied, but PyTorch still judges its key.
    given = {name: in_place[name] if name in in_place else loaded[name] for name in lazy}
    keys = model.load_state_dict(given, strict=False)
    missing = set(keys.missing_keys) - duplicates(views, preferred=lazy).keys()
    if strict and (missing or keys.unexpected_keys):
        _refuse_keys(model, missing, keys.unexpected_keys)
    fill_all(fills)
    return missing, keys.unexpected_keys


def save_model(
    model: Any,
    filename: Path,
    metadata: Mapping[str, str] | None = None,
    force_contiguous: bool = True,
    *,
    follow_symlinks: bool = False,
) -> None:
    """Saves a module's state dict. The metadata maps each tied name that is left out to its twin.

    force_contiguous is accepted for the sake of safetensors' callers: any strides can be saved.
    """
    state = model.state_dict()
    left_out = duplicates(plain_views(state))
    kept = {name: tensor for name, tensor in state.items() if name not in left_out}
    save_file(kept, filename, {**left_out, **(metadata or {})}, follow_symlinks=follow_symlinks)
