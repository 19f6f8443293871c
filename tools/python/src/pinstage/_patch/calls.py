# SPDX-License-Identifier: MIT
"""The patched call that a thread is in, and what it tells the reports."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from .report import Report, Totals

reports: list[Report] = []  # those of the patches that are on
_lock = threading.Lock()  # guards the totals of those


def _renew_lock() -> None:
    global _lock
    _lock = threading.Lock()


os.register_at_fork(after_in_child=_renew_lock)


@dataclass
class Call:
    """The libraries call each other, and the outermost one is the one that a report names."""

    library: str
    is_timed: bool = False
    is_unpatched: bool = False  # The hooks within it do nothing.
    is_load: bool = False  # Most calls of Module.to() have nothing to do with files.
    bytes: int = 0
    tensors: int = 0


current: ContextVar[Call | None] = ContextVar("pinstage.call", default=None)


@contextmanager
def entering(call: Call) -> Iterator[None]:
    token, start = current.set(call), time.perf_counter()
    try:
        yield
    finally:
        current.reset(token)
        if call.is_timed and call.is_load:
            totals = Totals(call.bytes, call.tensors, time.perf_counter() - start)
            with _lock:
                for report in list(reports):
                    report._add(call.library, totals)


def count(stored_bytes: int, tensors: int) -> None:
    call = current.get()
    if call:
        call.is_load = True
        call.bytes += stored_bytes
        call.tensors += tensors


def explain(reason: str, only_for: str | None = None) -> None:
    """Tells the reports why the library does some of the present call's work itself."""
    call = current.get()
    if call and only_for in (None, call.library):
        call.is_load = True
        for report in list(reports):
            report._explain(call.library, reason)
