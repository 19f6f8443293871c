# SPDX-License-Identifier: MIT
DTYPE_FLOAT: int

def list_types() -> list[tuple[str, str | None, int, int, int]]:
    """Each type's name, NumPy's or PyTorch's name, the elements and bytes of a block, and kind."""
