# SPDX-License-Identifier: MIT
"""The guard on new arrays in CPU memory, which the kernel lends freely and then kills for."""

from .. import _core as core

# Asking the system takes dozens of files, so one answer covers a small part of what it finds free.
_SHARE, _MOST_UNCHECKED_BYTES = 8, 64 << 20
_unchecked_bytes = 1 << 20


def claim(size: int) -> None:
    """Raises MemoryError unless so many more bytes fit the machine and the process's cgroups."""
    global _unchecked_bytes
    if size <= _unchecked_bytes:
        _unchecked_bytes -= size
        return
    available = core.query_available_bytes()
    if size > available:
        _unchecked_bytes = 0
        raise MemoryError(
            f"the tensors need {size / 2**20:,.1f} MiB of CPU memory, but the machine and its "
            f"cgroups leave {available / 2**20:,.1f} MiB; load fewer with names=, slices= or "
            "tensors(), or load them to a GPU"
        )
    _unchecked_bytes = min((available - size) // _SHARE, _MOST_UNCHECKED_BYTES)


def limit_budget(budget: int) -> int:
    """Reading ahead leaves at least half of the available memory to the program."""
    return budget if budget <= _unchecked_bytes else min(budget, core.query_available_bytes() // 2)
