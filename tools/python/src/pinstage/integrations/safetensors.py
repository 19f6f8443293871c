# SPDX-License-Identifier: MIT
"""safetensors: its load_file() to a GPU, which PEFT, timm and many programs call."""

from typing import Any

from .._patch import jobs
from .._patch.calls import explain
from .._patch.hooks import Function, Hook, Integration
from .._patch.moves import Move, move_all


def load_file(original: Function, filename: Any, device: Any = "cpu", **kwargs: Any) -> Any:
    """safetensors still reads the header, so the names, their order and the errors are its own."""
    if str(device) == "cpu" or not isinstance(device, (str, int)):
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
    hooks=(Hook("safetensors.torch", "load_file", load_file),),
)
