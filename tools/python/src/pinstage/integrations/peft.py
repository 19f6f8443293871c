# SPDX-License-Identifier: MIT
"""PEFT, which reads an adapter onto the accelerator and then calls Module.load_state_dict()."""

from .._patch.hooks import Hook, Integration
from .safetensors import load_file

INTEGRATION = Integration(
    "peft",
    oldest="0.19",
    newest="0",
    hooks=(
        Hook("peft.peft_model", "PeftModel.load_adapter"),
        # PEFT may have imported safetensors' function before that was patched.
        Hook("peft.utils.save_and_load", "safe_load_file", load_file),
    ),
)
