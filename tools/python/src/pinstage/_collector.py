# SPDX-License-Identifier: MIT
"""Keeping Python's cycle collector out of a step that must be quick."""

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """A checkpoint's many small objects would set off full collections, of 0.1 s or more."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
