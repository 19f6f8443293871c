# SPDX-License-Identifier: MIT
"""Transfers: their start, and their end when the process exits."""

import atexit
import multiprocessing
import os
from collections.abc import Callable, Generator, Sequence
from multiprocessing.util import Finalize, is_exiting
from typing import Any

from . import _core as core
from ._arguments import Path, encode_output_path
from ._arrays.order import order_after
from ._arrays.view import View
from ._urls import realpath

_SHORTEST_NAP, _LONGEST_NAP = 0.0001, 0.005

# A check of what a read has brought, which raises if that is not what the caller meant.
Check = Callable[[], None]

atexit.register(core.finish_writes)
atexit.register(core.cancel_reads)


def _nanoseconds(timeout: float | None) -> int:
    return -1 if timeout is None else int(max(0, min(timeout * 1e9, 1 << 62)))


class Transfer:
    """A read or a write that is under way.

    When it is dropped, or the process exits, a read is cancelled and a write is finished.
    """

    def __init__(self, running: core.Transfer, check: Check | None = None) -> None:
        self._running, self._check = running, check
        self._refusal: str | None = None

    def _check_once(self) -> None:
        """The array is the caller's afterwards, so later waits repeat the result."""
        if self._check:
            try:
                self._check()
            except ValueError as error:
                self._refusal = str(error)
            self._check = None
        if self._refusal:
            raise ValueError(self._refusal)

    def wait(self, timeout: float | None = None) -> None:
        """Waits until a read has arrived or a write is durable, and raises what went wrong."""
        self._running.wait(_nanoseconds(timeout))
        self._check_once()

    def wait_reusable(self, timeout: float | None = None) -> None:
        """Waits until the array may be changed, which for a write is before it is durable."""
        self._running.wait_reusable(_nanoseconds(timeout))
        self._check_once()

    def done(self) -> bool:
        """Whether wait() would return, or raise, at once."""
        return self._running.done()

    def cancel(self) -> None:
        """Stops it unless it is too late, and returns once nothing touches the array."""
        self._running.cancel()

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


def submission_for(views: Sequence[View], wait: bool) -> "core.Submission":
    """Has a transfer keep these arrays, and run after the work that is queued on them.

    With wait, it has ended when the call that starts it ends, also if Ctrl-C ends that.
    """
    return *order_after(views), views, wait


def output_to(path: Path, flags: int = 0) -> "core.Output":
    encoded = encode_output_path(path)
    return encoded, realpath(encoded), flags


def read_in_background(
    start: Callable[[], core.Transfer], get_check: Callable[[], Check | None] = lambda: None
) -> Transfer:
    """get_check is asked after the start, which is when the kind of file is known."""
    running = start()
    try:
        return Transfer(running, get_check())
    except BaseException:
        running.cancel()  # The caller gets no transfer with which to stop it.
        raise


_exit_hooks: "dict[int, Finalize[Any]]" = {}  # by process


def _finish_writes_when_a_worker_exits() -> None:
    """A worker of multiprocessing skips atexit, and starts without its parent's finalizers."""
    hook = _exit_hooks.get(os.getpid())
    if hook is None or not hook.still_active():
        _exit_hooks[os.getpid()] = Finalize(None, core.finish_writes, exitpriority=0)


def _is_file_of_a_daemon(path: bytes) -> bool:
    """A daemonic worker, such as a Pool's, is routinely ended by a signal, with no exit hook.

    A pipe does not count, since the worker itself may be the one to read it.
    """
    is_daemon = multiprocessing.current_process().daemon
    return is_daemon and (os.path.isfile(path) or not os.path.exists(path))


def write_in_background(start: Callable[[], core.Transfer], path: bytes) -> Transfer:
    _finish_writes_when_a_worker_exits()
    running = start()
    try:
        # This comes after the start, because the exit hook may run meanwhile on another thread.
        if is_exiting() or _is_file_of_a_daemon(path):
            running.finish_write()
        return Transfer(running)
    except BaseException:
        running.cancel()
        raise
