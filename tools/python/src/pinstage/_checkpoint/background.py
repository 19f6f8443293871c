# SPDX-License-Identifier: MIT
"""Saves of several files, whose commit takes a thread once the files are written."""

import errno
import multiprocessing
import os
import threading
import warnings
from collections.abc import Callable
from multiprocessing.util import Finalize, is_exiting
from typing import Protocol

from .._transfer import Transfer

_LOOK_FOR_CANCELLING_NS = 50_000_000


class Job(Protocol):
    """A save whose transfers have started. A wait raises TimeoutError, and can be repeated."""

    def wait_reusable(self, timeout_ns: int) -> None: ...

    def wait_written(self, timeout_ns: int) -> None: ...

    def commit(self) -> None: ...

    def close(self) -> None:
        """Abandons the save unless it is committed, and returns once nothing reads the arrays."""


class BackgroundSave(Transfer):
    """Sees a job to its end, also if it is dropped or the interpreter exits."""

    def __init__(self, job: Job) -> None:
        self._jobs = [job]  # Whoever pops the job sees it to its end.
        self._reusable, self._ended = threading.Event(), threading.Event()
        self._has_copied = self._is_cancelled = self._is_reported = False
        self._error: BaseException | None = None
        self._process = os.getpid()
        # Unlike atexit's handlers, this one also runs in a worker of multiprocessing.
        self._at_exit = Finalize(None, self._warn_of_failure, exitpriority=1)

    def _start(self) -> None:
        """A daemonic worker is routinely ended by a signal, so there the call itself waits."""
        thread = threading.Thread(target=self._run, name="pinstage-save", daemon=False)
        try:
            thread.start()
        except RuntimeError:  # The interpreter is exiting, or has too many threads.
            self._run()
        is_late = is_exiting() or not threading.main_thread().is_alive()
        if is_late or multiprocessing.current_process().daemon:
            self.wait()

    def _repeat(self, wait: Callable[[int], None]) -> None:
        while not self._is_cancelled:
            try:
                return wait(_LOOK_FOR_CANCELLING_NS)
            except TimeoutError:
                continue
        raise OSError(errno.ECANCELED, "the save was cancelled")

    def _finish(self, job: Job) -> None:
        try:
            self._repeat(job.wait_reusable)
            self._has_copied = True
            self._reusable.set()
            self._repeat(job.wait_written)
            job.commit()
        finally:
            job.close()

    def _run(self) -> None:
        try:
            job = self._jobs.pop()
        except IndexError:
            return
        try:
            self._finish(job)
            self._at_exit.cancel()
        except BaseException as error:
            self._error = error
        finally:
            self._ended.set()
            self._reusable.set()

    def _await(self, event: threading.Event, timeout: float | None) -> None:
        if os.getpid() != self._process:
            raise RuntimeError("cannot use a save from before fork(); only the parent has it")
        if not event.wait(None if timeout is None else min(timeout, threading.TIMEOUT_MAX)):
            raise TimeoutError("the save is still running; wait again")

    def _report(self) -> None:
        self._is_reported = True
        self._at_exit.cancel()
        if self._error:
            raise self._error

    def _warn_of_failure(self) -> None:
        self._ended.wait()
        if self._error and not self._is_reported:
            message = f"a save that nobody waited for has failed: {self._error}"
            warnings.warn(message, RuntimeWarning, stacklevel=1)

    def _hold_until_reusable(self) -> None:
        """Leaves a failure to be raised by a wait."""
        self._reusable.wait()

    def _hold_until_ended(self) -> None:
        """Leaves a failure to be raised by a wait."""
        self._ended.wait()

    def _raise_unreported(self) -> None:
        self._ended.wait()
        if not self._is_reported:
            self._report()

    def wait(self, timeout: float | None = None) -> None:
        self._await(self._ended, timeout)
        self._report()

    def wait_reusable(self, timeout: float | None = None) -> None:
        self._await(self._reusable, timeout)
        if not self._has_copied:
            self._report()

    def done(self) -> bool:
        return self._ended.is_set()

    def cancel(self) -> None:
        self._is_cancelled = self._is_reported = True
        self._at_exit.cancel()
        self._run()  # Ctrl-C may have kept the thread from starting.
        self._await(self._ended, None)


def run_in_background(job: Job, wait: bool = False) -> BackgroundSave:
    """With wait, the save has ended when the call ends, also if Ctrl-C ends that."""
    save = BackgroundSave(job)
    try:
        save._start()
        if wait:
            save.wait()
    except BaseException:
        save.cancel()
        raise
    return save
