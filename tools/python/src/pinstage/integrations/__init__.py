# SPDX-License-Identifier: MIT
"""What patch() replaces in each library. These modules import no library until it calls them."""

from . import diffusers, peft, safetensors, sentence_transformers, timm, torch, transformers

INTEGRATIONS = tuple(
    module.INTEGRATION
    for module in (torch, safetensors, transformers, diffusers, peft, timm, sentence_transformers)
)
