# SPDX-License-Identifier: MIT
from typing import TypeAlias

DTYPE_FLOAT: int

# The stored and the new type, the scale and the bias as packed doubles, and channel_elements.
Cast: TypeAlias = tuple[str, str, bytes, bytes, int]

def list_types() -> list[tuple[str, str | None, int, int, int]]:
    """Each type's name, NumPy's or PyTorch's name, the elements and bytes of a block, and kind."""
