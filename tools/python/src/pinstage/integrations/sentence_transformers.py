# SPDX-License-Identifier: MIT
"""sentence-transformers, which has transformers map a model and then calls Module.to().

The hooks of those two do the work. Every kind of model is loaded by one constructor.
"""

from .._patch.hooks import Hook, Integration

INTEGRATION = Integration(
    "sentence_transformers",
    oldest="6.0",
    newest="6",
    hooks=(Hook("sentence_transformers.base.model", "BaseModel.__init__"),),
)
