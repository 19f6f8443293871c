# SPDX-License-Identifier: MIT
from typing import type_check_only

@type_check_only
class Descriptor: ...

def duplicate_descriptor(original: int, /) -> tuple[Descriptor, int]:
    """Gives a handle that keeps the duplicate open, and the duplicate's number."""
