# SPDX-License-Identifier: MIT
"""safetensors: its load_file() to a GPU, which PEFT, timm and many programs call; packed files."""

import os
import shutil
from contextvars import ContextVar
from typing import Any

from .._file_objects import file_in_memory, path_of_contents
from .._patch import calls, jobs, packed
from .._patch.calls import explain
from .._patch.hooks import Function, Hook, Integration
from .._patch.moves import Move, move_all
from .._patch.stored import list_safetensors
from .._tensors import memory
from .._tensors.open import safe_open

_COPY_BYTES = 16 << 20

# While this is set, a packed file gives the places of its tensors, for a job to read later.
defers_reading: ContextVar[bool] = ContextVar("defers_reading", default=False)


class _PackedFile(safe_open):
    def __init__(self, path: Any, framework: str, device: Any) -> None:
        # To safetensors, "cuda" is the first device and not the current one.
        super().__init__(path, framework, 0 if device == "cuda" else device)
        self._path = path

    def get_tensors(self) -> dict[str, Any]:
        if defers_reading.get():
            places = list_safetensors(self._path)
            return {name: places.get(name) or self.get_tensor(name) for name in self}
        tensors = super().get_tensors()
        calls.count(sum(tensor.nbytes for tensor in tensors.values()), len(tensors))
        return tensors


def _can_deliver(framework: str, device: Any) -> bool:
    if framework in ("pt", "torch", "pytorch"):
        return jobs.is_served(device)
    return framework in ("np", "numpy") and device == "cpu"


def _open_copy(original: Function, path: Any, *args: Any, **kwargs: Any) -> Any:
    """The copy lasts as long as safetensors has it open or mapped."""
    with packed.open_original(path) as file, file_in_memory() as copy:
        memory.claim(file.raw.size)
        shutil.copyfileobj(file, copy, _COPY_BYTES)
        copy.flush()
        return original(f"/proc/self/fd/{copy.fileno()}", *args, **kwargs)


def _open(original: Function, /, filename: Any, framework: str, *args: Any, **kwargs: Any) -> Any:
    if not isinstance(filename, (str, os.PathLike)) or not packed.is_packed(filename):
        return original(filename, framework, *args, **kwargs)
    device = args[0] if args else kwargs.get("device")
    device = "cpu" if device is None else device
    if _can_deliver(framework, device):
        return _PackedFile(filename, framework, device)
    return _open_copy(original, filename, framework, *args, **kwargs)


def _deserialize(original: Function, /, bytes: Any) -> Any:
    """The parameter has the name that safetensors gives it."""
    if not isinstance(bytes, type(packed.MAGIC)) or not bytes.startswith(packed.MAGIC):
        return original(bytes)
    with packed.open_original(path_of_contents(bytes)) as file:
        memory.claim(file.raw.size)
        return original(file.read(file.raw.size))


def load_file(original: Function, filename: Any, device: Any = "cpu", **kwargs: Any) -> Any:
    """safetensors still reads the header, so the names, their order and the errors are its own."""
    if str(device) == "cpu" or not isinstance(device, (str, int)) or packed.is_packed(filename):
        return original(filename, device, **kwargs)
    if not jobs.is_served(device) or kwargs.get("backend", "mmap") != "mmap":
        explain(f"safetensors is to load to the device {device} by means of its own")
        return original(filename, device, **kwargs)
    mapped = original(filename, "cpu", **kwargs)
    moved = move_all([Move(tensor, device, tensor.dtype) for tensor in mapped.values()])
    return {name: tensor.to(device) for name, tensor in zip(mapped, moved, strict=True)}


INTEGRATION = Integration(
    "safetensors",
    oldest="0.8",
    newest="0",
    hooks=(
        Hook("safetensors", "safe_open", _open, opens_packed=True, gives=_PackedFile),
        Hook("safetensors", "deserialize", _deserialize, opens_packed=True),
        Hook("safetensors.torch", "load_file", load_file),
    ),
)
