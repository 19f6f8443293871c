# SPDX-License-Identifier: MIT
def array_types() -> list[tuple[str, str, int]]:
    """For each type that NumPy or PyTorch has: the library's name, their name, and the bytes."""
