# SPDX-License-Identifier: MIT
"""PyTorch: torch.load(), and the calls by which mapped weights reach a module or a device."""

import io
import os
import weakref
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

from .._patch import archives, jobs, packed
from .._patch.calls import explain
from .._patch.hooks import Function, Hook, Integration
from .._patch.moves import Move, fill_module, has_custom_conversion, move_all
from .._patch.stored import is_plain

# Below this, planning a job takes longer than PyTorch's reads.
_SMALLEST_ARCHIVE = 4 << 20

# The id of the archive reader that was opened last, and the plain file that it reads.
_opened: "ContextVar[tuple[int, weakref.ref[Any]] | None]" = ContextVar("opened", default=None)


def _load_packed(original: Function, /, f: Any, *args: Any, **kwargs: Any) -> Any:
    """The parameter has PyTorch's name for it. PyTorch passes a .safetensors file on."""
    is_safetensors = isinstance(f, (str, os.PathLike)) and os.fsdecode(f).endswith(".safetensors")
    if is_safetensors or not packed.is_packed(f):
        return original(f, *args, **kwargs)
    with packed.open_original(f) as file:
        return original(file, *args, **kwargs | {"mmap": False})


def _open_archive(original: Function, opener: Any, name_or_buffer: Any) -> None:
    file = name_or_buffer
    raw = file.raw if type(file) is io.BufferedReader else None
    is_file = type(raw) in (io.FileIO, packed.Original) and not file.tell()
    original(opener, file)
    _opened.set((id(opener.file_like), weakref.ref(file)) if is_file else None)


def _plan_archive(reader: Any, map_location: Any, is_mapped: bool) -> dict[str, jobs.Target]:
    import torch

    if torch._guards.detect_fake_mode(None) or torch.serialization._serialization_tls.skip_data:
        raise ValueError("torch.load() is set to read no data")
    opened = _opened.get()
    file = opened[1]() if opened and opened[0] == id(reader) else None
    if file is None or file.closed:
        raise ValueError("torch.load() was given neither a path nor a plain file at its start")
    if archives.size_of(file) < _SMALLEST_ARCHIVE:
        raise ValueError(f"an archive of less than {_SMALLEST_ARCHIVE >> 20} MiB gains nothing")
    targets = archives.plan_storages(reader, file, map_location)
    if is_mapped and any(target.gpu is None for target in targets.values()):
        explain(jobs.STAYS_MAPPED)
        return {name: target for name, target in targets.items() if target.gpu is not None}
    return targets


def _load(original: Function, zip_file: Any, map_location: Any, *args: Any, **kwargs: Any) -> Any:
    """PyTorch still unpickles everything, under its own rules. Only the storages are read ahead."""
    mapping = kwargs.get("overall_storage")
    targets = {}
    try:
        if mapping is not None and str(map_location) == "cpu":
            explain(jobs.STAYS_MAPPED, only_for="torch")  # Other libraries go on to move them.
        elif str(map_location) != "meta":
            targets = _plan_archive(zip_file, map_location, mapping is not None)
    except (OSError, ValueError, RuntimeError) as error:
        explain(str(error))
    if targets and jobs.load(list(targets.values())):
        if mapping is None:
            records = {name: target.tensor for name, target in targets.items()}
            zip_file = archives.LoadedReader(zip_file, records)
        else:
            by_offset = {target.parts[0].offset: target.tensor for target in targets.values()}
            kwargs["overall_storage"] = archives.LoadedMapping(mapping, by_offset)
    del targets  # A map_location that moves each storage lets go of it here.
    return original(zip_file, map_location, *args, **kwargs)


def _legacy_load(original: Function, *args: Any, **kwargs: Any) -> Any:
    explain("the file is not a zip archive, as those of PyTorch 1.6 and later are; save it again")
    return original(*args, **kwargs)


def _load_state_dict(
    original: Function, self: Any, state_dict: Any, *args: Any, **kwargs: Any
) -> Any:
    is_assigned = args[1] if len(args) > 1 else kwargs.get("assign")
    # A call with assign=True leaves this mark in the state dict, and later calls obey it.
    marks = (getattr(state_dict, "_metadata", None) or {}).values()
    if not is_assigned and not any("assign_to_params_buffers" in each for each in marks):
        state_dict = fill_module(self, state_dict)
    return original(self, state_dict, *args, **kwargs)


def _converted_modules(module: Any, seen: set[int]) -> Iterator[Any]:
    """A module with an _apply() of its own may keep its tensors from being converted."""
    import torch

    is_standard = getattr(module._apply, "__func__", None) is torch.nn.Module._apply
    if is_standard and id(module) not in seen:
        seen.add(id(module))
        yield module
        for child in module.children():
            yield from _converted_modules(child, seen)


def _convert_mapped(root: Any, device: Any, dtype: Any) -> None:
    """Converts a module's mapped tensors, after which PyTorch finds only the others to convert."""
    if has_custom_conversion() or str(device) == "meta":
        return
    modules = list(_converted_modules(root, set()))
    by_id = {id(each): each for module in modules for each in module._parameters.values()}
    parameters = [each for each in by_id.values() if is_plain(each) and each.grad is None]
    buffers = [
        (module._buffers, name)
        for module in modules
        for name, buffer in module._buffers.items()
        if is_plain(buffer) and not buffer.requires_grad
    ]
    tensors = parameters + [table[name] for table, name in buffers]
    moved = move_all(
        [
            Move(each, device or "cpu", dtype if dtype and each.is_floating_point() else each.dtype)
            for each in tensors
        ],
    )
    for parameter, tensor in zip(parameters, moved, strict=False):
        if tensor is not parameter:
            parameter.data = tensor
    for (table, name), tensor in zip(buffers, moved[len(parameters) :], strict=True):
        table[name] = tensor


def _to(original: Function, self: Any, /, *args: Any, **kwargs: Any) -> Any:
    import torch

    device, dtype, *_ = torch._C._nn._parse_to(*args, **kwargs)
    if dtype is None or dtype.is_floating_point:
        _convert_mapped(self, device, dtype)
    return original(self, *args, **kwargs)


def _cuda(original: Function, self: Any, device: Any = None) -> Any:
    if device is None or isinstance(device, int) or str(device).startswith("cuda"):
        _convert_mapped(
            self, f"cuda:{device}" if isinstance(device, int) else device or "cuda", None
        )
    return original(self, device)


def _hook_cast(method: str, dtype: str) -> Hook:
    def cast(original: Function, self: Any) -> Any:
        import torch

        _convert_mapped(self, None, getattr(torch, dtype))
        return original(self)

    return Hook("torch", f"nn.Module.{method}", cast)


INTEGRATION = Integration(
    "torch",
    oldest="2.11",
    newest="2",
    hooks=(
        Hook("torch", "load", _load_packed, opens_packed=True),
        Hook("torch", "serialization._open_zipfile_reader.__init__", _open_archive),
        Hook("torch", "serialization._load", _load),
        Hook("torch", "serialization._legacy_load", _legacy_load),
        Hook("torch", "nn.Module.load_state_dict", _load_state_dict),
        Hook("torch", "nn.Module.to", _to),
        Hook("torch", "nn.Module.cuda", _cuda),
        _hook_cast("half", "float16"),
        _hook_cast("bfloat16", "bfloat16"),
        _hook_cast("float", "float32"),
        _hook_cast("double", "float64"),
    ),
)
