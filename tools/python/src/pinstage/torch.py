# SPDX-License-Identifier: MIT
"""Takes the place of safetensors.torch."""

from ._tensors.load import load, load_file
from ._tensors.modules import load_model, save_model
from ._tensors.open import safe_open
from ._tensors.save import save, save_file

__all__ = ["load", "load_file", "load_model", "safe_open", "save", "save_file", "save_model"]
