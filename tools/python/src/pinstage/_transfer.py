# SPDX-License-Identifier: MIT
"""Transfers, and the memory that has to outlive them."""

import errno
import os
import warnings
import weakref
from collections.abc import Generator, Sequence
from ctypes import byref
from multiprocessing.util import Finalize, is_exiting
from typing import Any

from . import _structs as structs
from ._device import queue_of, wrap_stream
from ._library import (
    FileHandle,
    Handle,
    Path,
    TransferHandle,
    c,
    check,
    deadline_in,
    encode_path,
    exception,
    last_error,
    wait,
)
from ._view import View

_SHORTEST_NAP, _LONGEST_NAP = 0.0001, 0.005


class _Work:
    """The library's transfer, the file that it may have to commit, and the arrays."""

    def __init__(self, views: Sequence[View], draft: Handle | None) -> None:
        self.running: tuple[Handle, Handle | None, Sequence[View]] | None
        self.running = TransferHandle(), draft, views
        self.is_write = draft is not None
        self.result = 0, ""

    def settle(self, deadline: float | None) -> bool:
        running = self.running
        if not running:
            return True
        transfer, draft, _ = running
        result = wait(lambda ns: c.transfer_wait(transfer, ns), deadline) if transfer else 0
        if transfer and not result and draft is not None:
            result = wait(lambda ns: c.file_commit(draft, ns), deadline)
        if result == -errno.ETIMEDOUT:
            return False
        self.result = result, last_error() if result else ""
        self.running = None
        return True

    def stop(self) -> None:
        running = self.running
        if running:
            c.transfer_cancel(running[0])
            self.settle(None)

    def abandon(self, private: bool) -> None:
        """Nobody has seen how it ends."""
        try:
            if self.is_write:
                self.settle(None)
        finally:
            self.stop()
        if self.result[0] and (self.is_write or not (private or is_exiting())):
            kind = "write" if self.is_write else "read"
            message = f"a {kind} that nobody waited for is not complete: {self.result[1]}"
            warnings.warn(message, RuntimeWarning, stacklevel=1)


_latest_writes: "weakref.WeakValueDictionary[bytes, _Work]" = weakref.WeakValueDictionary()

os.register_at_fork(after_in_child=_latest_writes.clear)


class Transfer:
    """A read or a write that is under way.

    When it is dropped, or the interpreter exits, a read is cancelled and a write is finished.
    """

    def __init__(self, work: _Work, private: bool) -> None:
        self._work = work
        # It holds the arrays where the collector cannot free them first. Unlike weakref.finalize,
        # it runs when a child of multiprocessing ends, and never in another process than this.
        self._guard = Finalize(self, work.abandon, (private,), exitpriority=0)

    def wait(self, timeout: float | None = None) -> None:
        """Waits until a read has arrived or a write is durable, and raises what went wrong."""
        if not self._work.settle(deadline_in(timeout)):
            raise TimeoutError("the transfer is still running; wait again")
        self._guard.cancel()
        if self._work.result[0]:
            raise exception(*self._work.result)

    def wait_reusable(self, timeout: float | None = None) -> None:
        """Waits until the array may be changed, which for a write is before it is durable."""
        running = self._work.running
        if not running or not self._work.is_write:
            return self.wait(timeout)
        check(wait(lambda ns: c.transfer_wait_reusable(running[0], ns), deadline_in(timeout)))

    def done(self) -> bool:
        """Whether wait() would return, or raise, at once."""
        return self._work.settle(deadline_in(0))

    def cancel(self) -> None:
        """Stops it unless it is too late, and returns once nothing touches the array."""
        self._work.stop()
        self._guard.cancel()

    def __await__(self) -> Generator[Any, None, None]:
        import asyncio

        nap = _SHORTEST_NAP
        try:
            while not self.done():
                yield from asyncio.sleep(nap).__await__()
                nap = min(2 * nap, _LONGEST_NAP)
        except asyncio.CancelledError:
            self.cancel()
            raise
        self.wait()


class Draft(FileHandle):
    """A file that replaces the one at its path when it is committed."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        encoded = encode_path(path)
        self.place = os.path.realpath(encoded)
        earlier = _latest_writes.get(self.place)
        if earlier:
            earlier.settle(None)  # or it could land last
        self.made_by(c.file_create, encoded, None)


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
    draft: Draft | None = None,
    private: bool = False,
) -> Transfer:
    """Calls function(queue, *arguments, options, &transfer), after the arrays' work.

    The arrays of a private read are nobody else's until it has ended.
    """
    gpu, native = _place_of(views)
    stream = wrap_stream(gpu, native)
    queue = queue_of(gpu)
    options = structs.TransferOptions(after=stream)
    work = _Work(views, draft)
    transfer = Transfer(work, private)
    assert work.running
    try:
        work.running[0].made_by(function, queue, *arguments, byref(options))
    except BaseException:
        transfer.cancel()
        raise
    if draft is not None:
        _latest_writes[draft.place] = work
    return transfer


def finish(transfer: Transfer) -> None:
    """Waits. However that ends, Ctrl-C included, the transfer has ended too."""
    try:
        transfer.wait()
    finally:
        transfer.cancel()
