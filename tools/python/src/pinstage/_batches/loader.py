# SPDX-License-Identifier: MIT
"""Batches of records."""

import array
import atexit
import contextlib
import functools
import itertools
import os
import threading
import weakref
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple, NoReturn

from .. import _core as core
from .._arguments import Path, choice, unsigned
from .._arrays.frameworks import framework_named
from .._device import memory_devices, queue_of, wrap_stream
from .field import Column, fields_of
from .layout import Layout
from .share import current_worker, find_share

Files = Column | Path | Iterable[Path]

_ROUTES = {
    "auto": core.ROUTE_AUTO,
    "buffered": core.ROUTE_BUFFERED,
    "direct": core.ROUTE_DIRECT,
    "mapped": core.ROUTE_MAPPED,
}

# The names that the library's refusals have for a C program, and those for a Python one.
_PYTHON_WORDS = {
    " (PINSTAGE_LOADER_DROP_REMAINDER)": "=True",
    "(PINSTAGE_LOADER_PAD_REMAINDER)": "with pad=True",
    "or pad the remainder": "or padding with pad=True in place of drop_last",
    "pinstage_loader_save_state wrote": "state_dict() gave",
}

# A WeakSet has a callback that is written in Python, in which Ctrl-C would be lost.
_loaders: "set[weakref.ref[Loader]]" = set()


@atexit.register
def _close_all() -> None:
    for reference in list(_loaders):
        if (loader := reference()) is not None:
            loader.close()


# A batch's packed record numbers, and how many of them are padding.
_Taken = tuple[bytes, int]


class _Info(NamedTuple):
    records: int
    batches: int
    epoch: int
    batches_left: int


class _Pass:
    """How far an iteration has come."""

    def __init__(self, batches: int) -> None:
        self.left, self.started = batches, False


class _Sampler:
    """The place where training frameworks look for set_epoch()."""

    def __init__(self, loader: "Loader") -> None:
        self.set_epoch = loader.set_epoch


@contextlib.contextmanager
def _in_python_words() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        message = str(error)
        for theirs, ours in _PYTHON_WORDS.items():
            message = message.replace(theirs, ours)
        error.args = (message,)
        raise


def _numbers(order: Iterable[int]) -> "array.array[int]":
    listed = order.tolist() if hasattr(order, "tolist") else list(order)
    if listed and isinstance(listed[0], bool):
        raise TypeError("the order must have the numbers of records, and not be a mask")
    try:
        numbers = array.array("Q", listed)
    except OverflowError:
        raise ValueError("the order has a number that is negative, or too large") from None
    if not numbers:
        raise ValueError("the order is empty")
    return numbers


class Loader:
    """Batches on a device, each an array of its own. Every iteration is an epoch.

    data is a .npy file, a list of its shards or a Field; or a tuple or a mapping of those.
    A batch is likewise an array, or a tuple or a dict of them.
    """

    def __init__(
        self,
        data: Files | Iterable[Files] | Mapping[Any, Files],
        batch_size: int = 1,
        *,
        shuffle: bool = False,
        seed: int = 0,
        order: Iterable[int] | None = None,
        drop_last: bool | None = None,
        pad: bool = False,
        rank: int | None = None,
        world: int | None = None,
        group: Any = None,
        split_workers: bool | None = None,
        device: Any = None,
        framework: str = "pt",
        prefetch: int | None = None,
        immutable: bool = False,
        growing: bool = False,
        route: str = "auto",
    ) -> None:
        self._share = share = find_share(rank, world, group, split_workers)
        self.rank, self.world = share.rank, share.world
        self._framework = framework_named(framework)
        self._gpu = self._framework.gpu_of(device)
        self.batch_size = unsigned("batch_size", batch_size, least=1)
        if drop_last and pad:
            raise ValueError("drop_last and pad exclude each other; choose one")
        pad = pad or (drop_last is False and self.world > 1)
        wanted = {
            core.LOADER_ENDLESS: True,  # so that it prefetches across epochs
            core.LOADER_SHUFFLE: shuffle,
            core.LOADER_DROP_REMAINDER: drop_last,
            core.LOADER_PAD_REMAINDER: pad,
            core.LOADER_IMMUTABLE: immutable,
            core.LOADER_GROWING: growing,
        }
        numbers = None if order is None else _numbers(order)
        self._order_length = None if numbers is None else len(numbers)
        options = (
            sum(flag for flag, chosen in wanted.items() if chosen),
            self.batch_size,
            unsigned("seed", seed) if shuffle else 0,
            None if numbers is None else numbers.tobytes(),
            share.library_rank,
            unsigned("world", share.library_world, bits=32),
            0 if prefetch is None else unsigned("prefetch", prefetch, least=1, bits=32),
            choice("route", route, _ROUTES),
        )
        fields, self._form = fields_of(data)
        described = [field._describe(growing) for field in fields]
        # The path of a file object is valid only while it is kept, and files are opened again.
        self._fields = tuple(native for native, _, _ in described)
        self._open(options, spreads=not (drop_last or pad))
        self._rows: int = self.batch_size
        if not pad and not self._trims:
            self._rows = min(self.batch_size, self._epoch_length())
        self._layout = Layout(described, self._rows, self._framework, self._gpu)

        self._process, self._lock = os.getpid(), threading.RLock()  # guards all that follows
        self._stream: tuple[int | None, core.Stream | None] = None, None  # the last current one
        self._latest, self._per_thread = (b"", 0), threading.local()
        self._pass: _Pass | None = None  # the one iteration that may go on
        self._begun = False  # a batch has been taken since it was last moved
        self._restored = False
        self._skips_a_pass = False
        _loaders.add(weakref.ref(self, _loaders.discard))

    def _open(self, options: "core.LoaderOptions", spreads: bool) -> None:
        """Makes the library's loader, for which each worker is a rank.

        Workers, unlike ranks, need not take equally many batches. Where that leaves the ranks
        even, the library pads and _take() trims the padding, so any number of records divides.
        """
        queue = queue_of(self._gpu, core.QUEUE_SPARE_CPUS)
        self._trims = spreads and self._share.workers > 1 and 1 in (self.world, self.batch_size)
        self._open_handle: core.Loader | None
        with _in_python_words():
            if self._trims:
                padded = (options[0] | core.LOADER_PAD_REMAINDER, *options[1:])
                self._open_handle = core.create_loader(queue, self._fields, padded)
                self._trims = self._epoch_length() % self.world == 0
            if not self._trims:
                self._open_handle = core.create_loader(queue, self._fields, options)

    def _epoch_length(self) -> int:
        return self._order_length or self._info().records

    def _own_lock(self) -> "threading.RLock":
        """The lock, except after a fork, when a thread that is gone may hold it."""
        if os.getpid() == self._process:
            return self._lock
        remedy = "in the worker, with split_workers=True" if current_worker() else "in this process"
        raise RuntimeError(f"the loader was made before fork(); make another {remedy}")

    @property
    def _handle(self) -> "core.Loader":
        handle = self._open_handle
        if handle is None:
            raise ValueError("the loader is closed")
        return handle

    def _info(self) -> _Info:
        return _Info(*core.query_loader(self._handle))

    def close(self) -> None:
        """Stops loading. Batches stay valid."""
        self._open_handle, self._fields = None, ()

    def __enter__(self) -> "Loader":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "a Loader cannot be pickled; make another, and give it this one's state_dict()"
        )

    def __len__(self) -> int:
        """The batches that this rank gets in a whole epoch."""
        self._own_lock()
        if not self._trims:
            return self._info().batches
        share, first = self._share, self._share.library_rank * self.batch_size
        return len(range(first, self._epoch_length(), share.library_world * self.batch_size))

    @property
    def epoch(self) -> int:
        """That of the next batch."""
        info = self._info()
        return int(info.epoch if info.batches_left else info.epoch + 1)

    @property
    def sampler(self) -> _Sampler:
        """Has set_epoch(), as the DistributedSampler of a DataLoader does."""
        return _Sampler(self)

    def _latest_taken(self) -> _Taken:
        return getattr(self._per_thread, "latest", self._latest)

    @property
    def indices(self) -> list[int]:
        """The numbers of the records in this thread's latest batch, or else in any thread's."""
        return array.array("Q", self._latest_taken()[0]).tolist()

    @property
    def padding(self) -> int:
        """How many of those, at the end, only fill it up."""
        return self._latest_taken()[1]

    def set_epoch(self, epoch: int) -> None:
        """Has the next iteration be that epoch, or what a state just loaded has left of it.

        An iterator that has given no batch yet counts as the next iteration.
        """
        with self._own_lock():
            epoch, info = unsigned("epoch", epoch), self._info()
            resumes = self._restored and epoch == info.epoch
            is_next = epoch == self.epoch and info.batches_left in (0, info.batches)
            if not resumes and not is_next:
                core.seek_loader(self._handle, epoch, 0)
            self._note_move(restored=resumes, skips_a_pass=resumes and not info.batches_left)

    def state_dict(self) -> dict[str, str]:
        """How far the batches that were taken have come. Any later release loads it."""
        with self._own_lock():
            return {"position": core.save_loader_state(self._handle).hex()}

    def load_state_dict(self, state: Mapping[str, str]) -> None:
        """Has the next iteration go on from there. The ranks and the batch size may differ."""
        try:
            position = bytes.fromhex(state["position"])
        except (KeyError, TypeError, ValueError):
            raise ValueError("that is not what a Loader's state_dict() gives") from None
        with self._own_lock(), _in_python_words():
            core.restore_loader_state(self._handle, position)
            self._note_move(restored=True, skips_a_pass=False)

    def _note_move(self, restored: bool, skips_a_pass: bool) -> None:
        """An iteration that has not started follows the loader, and any other is over."""
        self._begun, self._restored, self._skips_a_pass = False, restored, skips_a_pass
        if self._pass and not self._pass.started:
            self._pass.left = self._batches_ahead(self._info())
        else:
            self._pass = None

    def _batches_ahead(self, info: _Info) -> int:
        return 0 if self._skips_a_pass else info.batches_left or info.batches

    def __iter__(self) -> Iterator[Any]:
        with self._own_lock():
            info = self._info()
            batches = self._batches_ahead(info)
            if self._begun and batches != info.batches:
                core.seek_loader(self._handle, info.epoch + 1, 0)
                batches = info.batches
            self._pass = this_pass = _Pass(batches)
            self._begun = False
        # Unlike a generator, a map survives an exception. It also runs no Python code between the
        # end of _advance() and the caller, where Ctrl-C would lose a batch that counts as taken.
        locks = iter(self._own_lock, None)
        return map(core.call_locked, locks, itertools.repeat(lambda: self._advance(this_pass)))

    def _advance(self, this_pass: _Pass) -> Any:
        """Gives an iteration's next batch. After an exception, the loader is where it was."""
        left = this_pass.left
        if self._pass is this_pass:
            self._restored = self._skips_a_pass = False
        elif left:
            raise RuntimeError("the loader was moved, or iterated anew, during this iteration")
        if not left:
            this_pass.started = True
            raise StopIteration
        handle, before = self._handle, (left, this_pass.started, self._begun)
        position = core.save_loader_state(handle)
        try:
            batch, (indices, padding) = self._take(handle)
            this_pass.left, this_pass.started, self._begun = left - 1, True, True
            if indices:
                self._latest = self._per_thread.latest = indices, padding
                return batch
        except BaseException:
            this_pass.left, this_pass.started, self._begun = before
            if core.save_loader_state(handle) != position:
                core.restore_loader_state(handle, position)
            raise
        raise StopIteration  # A worker's last batch was all padding.

    def _current_stream(self) -> "core.Stream | None":
        if self._gpu is None:
            return None
        native, known = self._framework.stream(self._gpu), self._stream
        if known[0] != native:
            known = self._stream = native, wrap_stream(self._gpu, native)
        return known[1]

    def _take(self, handle: "core.Loader") -> tuple[Any, _Taken]:
        layout, stream = self._layout, self._current_stream()
        arrays, targets = layout.allocate()
        allocate = functools.partial(layout.allocate_data, arrays)
        count, padding, indices = core.take_batch(
            handle, memory_devices(self._gpu), stream, targets, allocate
        )
        trimmed = self._trims and padding > 0
        if trimmed:
            count, padding, indices = count - padding, 0, indices[: 8 * (count - padding)]
        arrays = layout.finish(arrays, count, trimmed)
        return self._form(arrays), (indices, padding)
