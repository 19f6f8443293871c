# SPDX-License-Identifier: MIT
"""Takes the place of safetensors.numpy. Further options are those of pinstage's own functions."""

from collections.abc import Mapping
from typing import Any

from ._arguments import Path
from ._file_objects import Contents
from ._tensors import load as loading
from ._tensors import save as saving
from ._tensors.open import Files, safe_open

__all__ = ["load", "load_file", "safe_open", "save", "save_file"]


def load(data: Contents, **options: Any) -> dict[str, Any]:
    return loading.load(data, framework="np", **options)


def load_file(filename: Files, **options: Any) -> dict[str, Any]:
    return loading.load_file(filename, framework="np", **options)


def save(tensor_dict: Mapping[str, Any], metadata: Mapping[str, str] | None = None) -> bytes:
    return saving.save(tensor_dict, metadata)


def save_file(
    tensor_dict: Mapping[str, Any],
    filename: Path,
    metadata: Mapping[str, str] | None = None,
    **options: Any,
) -> None:
    saving.save_file(tensor_dict, filename, metadata, **options)
