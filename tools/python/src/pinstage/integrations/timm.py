# SPDX-License-Identifier: MIT
"""timm, which builds a model and fills it from a state dict with Module.load_state_dict().

The hooks of PyTorch and safetensors do the work, after timm has adapted the state dict.
"""

from .._patch.hooks import Hook, Integration

INTEGRATION = Integration(
    "timm",
    oldest="1.0.26",
    newest="1",
    hooks=(
        Hook("timm.models._builder", "load_pretrained"),
        Hook("timm.models._factory", "load_checkpoint"),
        Hook("timm.models", "load_checkpoint"),
    ),
)
