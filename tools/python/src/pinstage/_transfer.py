# SPDX-License-Identifier: MIT
"""Transfers, and the memory that has to outlive them."""

import atexit
import errno
import os
import warnings
import weakref
from collections.abc import Generator, Sequence
from ctypes import byref
from typing import Any

from . import _structs as structs
from ._device import queue_of, wrap_stream
from ._library import (
    Handle,
    TransferHandle,
    c,
    check,
    deadline_in,
    exception,
    last_error,
    wait,
)
from ._view import View

# Held here and not by the transfer, so that the collector cannot free the memory before it.
_in_flight: dict[int, tuple[weakref.ref["Transfer"], Sequence[View]]] = {}

os.register_at_fork(after_in_child=_in_flight.clear)


class Transfer:
    """A read or a write that is under way.

    When it is dropped, or the interpreter exits, a read is cancelled and a write is finished.
    """

    def __init__(self, views: Sequence[View], draft: Handle | None = None) -> None:
        self._running: tuple[Handle, Handle | None] | None = TransferHandle(), draft
        self._result = 0, ""
        self._process = os.getpid()
        _in_flight[id(self)] = weakref.ref(self), views

    def wait(self, timeout: float | None = None) -> None:
        """Waits until a read has arrived or a write is durable, and raises what went wrong."""
        if not self._settle(deadline_in(timeout)):
            raise TimeoutError("the transfer is still running; wait again")
        if self._result[0]:
            raise exception(*self._result)

    def wait_reusable(self, timeout: float | None = None) -> None:
        """Waits until the array may be changed, which for a write is before it is durable."""
        running = self._running
        if not running or running[1] is None:
            return self.wait(timeout)
        check(wait(lambda ns: c.transfer_wait_reusable(running[0], ns), deadline_in(timeout)))

    def done(self) -> bool:
        """Whether wait() would return, or raise, at once."""
        return self._settle(deadline_in(0))

    def cancel(self) -> None:
        """Stops it unless it is too late, and returns once nothing touches the array."""
        running = self._running
        if running:
            c.transfer_cancel(running[0])
            self._settle(None)

    def __await__(self) -> Generator[Any, None, None]:
        import asyncio

        return asyncio.to_thread(self.wait).__await__()

    def _settle(self, deadline: float | None) -> bool:
        running = self._running
        if not running:
            return True
        result = wait(lambda ns: c.transfer_wait(running[0], ns), deadline)
        if not result and running[1] is not None:
            result = wait(lambda ns: c.file_commit(running[1], ns), deadline)
        if result == -errno.ETIMEDOUT:
            return False
        self._result = result, last_error() if result else ""
        self._forget()
        return True

    def _forget(self) -> None:
        self._running = None
        _in_flight.pop(id(self), None)

    def __del__(self) -> None:
        running = self._running
        if not running or self._process != os.getpid():
            return
        if not running[0]:
            self._forget()
        elif running[1] is None:
            self.cancel()
        elif self._settle(None) and self._result[0]:
            message = f"a write that nobody waited for failed: {self._result[1]}"
            warnings.warn(message, RuntimeWarning, stacklevel=2)


@atexit.register
def _end_all() -> None:
    for reference, _ in list(_in_flight.values()):
        transfer = reference()
        if transfer:
            transfer.__del__()


def _place_of(views: Sequence[View]) -> tuple[int | None, int]:
    """The one GPU that the arrays are on, if any is, and the stream that has their work."""
    kinds = {(view.gpu, view.stream): view for view in views if view.gpu is not None}
    places = {(gpu, view.current_stream()) for (gpu, _), view in kinds.items()}
    if len(places) > 1:
        raise ValueError("the arrays are on different GPUs or streams; move them to one")
    return places.pop() if places else (None, 0)


def start(
    function: Any,
    views: Sequence[View],
    arguments: Sequence[Any],
    *,
    subject: Handle | None = None,
    draft: Handle | None = None,
) -> Transfer:
    """Calls function([subject,] queue, *arguments, options, &transfer), after the arrays' work."""
    gpu, native = _place_of(views)
    stream = wrap_stream(gpu, native)
    first = (queue_of(gpu),) if subject is None else (subject, queue_of(gpu))
    transfer = Transfer(views, draft)
    assert transfer._running
    options = structs.TransferOptions(after=stream)
    try:
        transfer._running[0].made_by(function, *first, *arguments, byref(options))
    except BaseException:
        if transfer._running[0]:
            transfer.cancel()
        transfer._forget()
        raise
    return transfer


def finish(transfer: Transfer) -> None:
    """Waits. However that ends, Ctrl-C included, the transfer has ended too."""
    try:
        transfer.wait()
    finally:
        transfer.cancel()
