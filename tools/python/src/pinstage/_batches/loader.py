# SPDX-License-Identifier: MIT
"""Batches of records."""

import array
import atexit
import functools
import itertools
import os
import sys
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, NoReturn

from .. import _core as core
from .._arguments import Path, choice, unsigned
from .._arrays.frameworks import framework_named
from .._device import memory_devices, wrap_stream
from .field import Column, Corner
from .layout import Layout
from .mix import Mix, describe_sources
from .plan import ROUTES, Plan, in_python_words, order_of
from .share import Share, current_worker, find_share, has_process_group
from .stats import LIMITS, Stats
from .trainers import Sampler, refuse_second_sharing, register_as_iterable_dataset

Files = Column | Path | Iterable[Path]

# A WeakSet has a callback that is written in Python, in which Ctrl-C would be lost.
_loaders: "set[weakref.ref[Loader]]" = set()


@atexit.register
def _close_all() -> None:
    for reference in list(_loaders):
        if (loader := reference()) is not None:
            loader.close()


# A batch's packed record numbers, how many of them are padding, and for a mix their packed sources.
# The epoch is last, and is known only if the loader has patches.
_Taken = tuple[bytes, int, bytes | None, int]


class _Info(NamedTuple):
    records: int
    batches: int
    epoch: int
    batches_left: int
    taken_batches: int
    taken_bytes: int
    elapsed_ns: int
    starved_ns: int
    limit: int


class _Pass:
    """How far an iteration has come."""

    def __init__(self, batches: int) -> None:
        self.left, self.started = batches, False


class Loader:
    """Batches on a device, each an array of its own. Every iteration is an epoch, or endless.

    data is a .npy file, a list of its shards or a Field; or a tuple or a mapping of those; or
    a Mix. A batch is likewise an array, or a tuple or a dict of them, unless transform changes it.
    """

    batch_sampler = None  # Lightning reads this of any validation loader that has a sampler.

    def __init__(
        self,
        data: Files | Iterable[Files] | Mapping[Any, Files] | Mix,
        batch_size: int = 1,
        *,
        shuffle: bool = False,
        seed: int = 0,
        order: Iterable[int] | None = None,
        drop_last: bool | None = None,
        pad: bool = False,
        endless: bool = False,
        transform: Callable[[Any], Any] | None = None,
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
        share = find_share(rank, world, group, split_workers)
        self._framework, self._device = framework_named(framework), device
        gpu = self._framework.gpu_of(device)
        self.batch_size = unsigned("batch_size", batch_size, least=1)
        if drop_last and pad:
            raise ValueError("drop_last and pad exclude each other; choose one")
        if transform is not None and not callable(transform):
            raise TypeError(f"transform must be a function of a batch, not {transform!r:.80}")
        self._endless, self._transform = endless, transform
        wanted = {
            core.LOADER_ENDLESS: True,  # so that it prefetches across epochs
            core.LOADER_SHUFFLE: shuffle,
            core.LOADER_IMMUTABLE: immutable,
            core.LOADER_GROWING: growing,
        }
        sources, self._form = describe_sources(data, growing)
        self._columns = sources[0]
        self._locators = {
            number: field.locate
            for number, source in enumerate(sources)
            for field in reversed(source)
            if field.locate
        }
        self._plan = Plan(
            fields=tuple(field.native for source in sources for field in source),
            shares=data.shares if isinstance(data, Mix) else None,
            order=None if order is None else order_of(order),
            flags=sum(flag for flag, chosen in wanted.items() if chosen),
            batch_size=self.batch_size,
            seed=unsigned("seed", seed) if shuffle or self._locators else 0,
            drop_last=drop_last,
            pad=pad,
            prefetch=0 if prefetch is None else unsigned("prefetch", prefetch, least=1, bits=32),
            route=choice("route", route, ROUTES),
        )
        self._open(share, gpu, position=None)

        self._process, self._lock = os.getpid(), threading.RLock()  # guards all that follows
        self._awaits_group = rank is None and not has_process_group()
        self._latest: _Taken = b"", 0, None, 0
        self._per_thread = threading.local()
        self._pass: _Pass | None = None  # the one iteration that may go on
        self._begun = False  # a batch has been taken since it was last moved
        self._restored = False
        self._skips_a_pass = False
        self._last_move: tuple[bytes | None, bool, bool] = None, False, False
        _loaders.add(weakref.ref(self, _loaders.discard))
        register_as_iterable_dataset(Loader)

    def _open(self, share: Share, gpu: int | None, position: bytes | None) -> None:
        opened = self._plan.open(share, gpu)
        if position is not None:
            with in_python_words():
                core.restore_loader_state(opened.handle, position)
        self._layout = Layout(self._columns, opened.rows, self._framework, gpu)
        self._share, self._gpu, self._devices = share, gpu, memory_devices(gpu)
        self._stream: tuple[int | None, core.Stream | None] = None, None  # the last current one
        self._length, self._trims = opened.length, opened.trims
        self._open_handle: core.Loader | None = opened.handle

    def _follow_group(self) -> None:
        """A trainer starts the process group, and chooses the GPU, after it has got its loaders."""
        if not (self._awaits_group and has_process_group()):
            return
        with self._own_lock():
            ranks = find_share(None, None, None, split_workers=False)
            share = self._share._replace(rank=ranks.rank, world=ranks.world)
            gpu = self._framework.gpu_of(self._device)
            if (share, gpu) != (self._share, self._gpu):
                # Ranks may have peeked at different numbers of batches, and must start alike.
                position, restored, skips_a_pass = self._last_move
                self._open(share, gpu, position)
                self._note_move(restored, skips_a_pass)
            self._awaits_group = False

    @property
    def rank(self) -> int:
        self._follow_group()
        return self._share.rank

    @property
    def world(self) -> int:
        self._follow_group()
        return self._share.world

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
        self._open_handle, self._awaits_group = None, False
        self._plan, self._columns = self._plan._replace(fields=(), order=None), []
        self._locators = {}

    def __enter__(self) -> "Loader":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "a Loader cannot be pickled; make another in the process that uses it, and give it "
            "this one's state_dict()"
        )

    def __len__(self) -> int:
        """The batches that this rank gets in a whole epoch."""
        self._own_lock()
        self._follow_group()
        if not self._trims:
            return self._info().batches
        share, first = self._share, self._share.library_rank * self.batch_size
        return len(range(first, self._length, share.library_world * self.batch_size))

    @property
    def epoch(self) -> int:
        """That of the next batch."""
        info = self._info()
        return int(info.epoch if info.batches_left else info.epoch + 1)

    @property
    def sampler(self) -> Sampler:
        """Has set_epoch(), as the DistributedSampler of a DataLoader does."""
        return Sampler(self.set_epoch)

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

    @property
    def sources(self) -> list[int]:
        """Which source of a Mix each of those records is from. Without a Mix, all are from 0."""
        indices, _, sources, _ = self._latest_taken()
        return [0] * (len(indices) // 8) if sources is None else array.array("I", sources).tolist()

    @property
    def corners(self) -> list[Corner | None]:
        """Where the patch of each of those records is, or None for a record that has none."""
        seed, epoch = self._plan.seed, self._latest_taken()[3]
        return [
            self._locators[source](seed, epoch, record) if source in self._locators else None
            for source, record in zip(self.sources, self.indices, strict=True)
        ]

    def stats(self) -> Stats:
        """Whether the loop has waited for batches, and what for."""
        info = self._info()
        seconds, waited = info.elapsed_ns / 1e9, info.starved_ns / 1e9
        return Stats(info.taken_batches, info.taken_bytes, seconds, waited, LIMITS[info.limit])

    def set_epoch(self, epoch: int) -> None:
        """Has the next iteration be that epoch, or what a state just loaded has left of it.

        An iterator that has given no batch yet counts as the next iteration.
        """
        with self._own_lock():
            self._follow_group()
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
        with self._own_lock(), in_python_words():
            self._follow_group()
            core.restore_loader_state(self._handle, position)
            self._note_move(restored=True, skips_a_pass=False)

    def _note_move(self, restored: bool, skips_a_pass: bool) -> None:
        """An iteration that has not started follows the loader, and any other is over."""
        self._begun, self._restored, self._skips_a_pass = False, restored, skips_a_pass
        self._last_move = core.save_loader_state(self._handle), restored, skips_a_pass
        if self._pass and not self._pass.started:
            self._pass.left = self._batches_ahead(self._info())
        else:
            self._pass = None

    def _batches_ahead(self, info: _Info) -> int:
        if self._endless:
            return sys.maxsize
        return 0 if self._skips_a_pass else info.batches_left or info.batches

    def __iter__(self) -> Iterator[Any]:
        with self._own_lock():
            self._follow_group()
            refuse_second_sharing(self._share.world)
            info = self._info()
            batches = self._batches_ahead(info)
            if self._begun and not self._endless and batches != info.batches:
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
        latest = self._latest, self._latest_taken()
        position = core.save_loader_state(handle)
        try:
            batch, taken = self._take(handle)
            if self._endless and not taken[0] and len(self):
                batch, taken = self._take(handle)
            this_pass.left, this_pass.started, self._begun = left - 1, True, True
            if taken[0]:
                self._latest = self._per_thread.latest = taken
                return batch if self._transform is None else self._transform(batch)
        except BaseException as error:
            this_pass.left, this_pass.started, self._begun = before
            self._latest, self._per_thread.latest = latest
            if core.save_loader_state(handle) != position:
                core.restore_loader_state(handle, position)
            if isinstance(error, StopIteration):
                raise RuntimeError("the transform raised StopIteration") from error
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
        count, padding, indices, sources = core.take_batch(
            handle, self._devices, stream, targets, allocate
        )
        trimmed = self._trims and padding > 0
        if trimmed:
            count, padding = count - padding, 0
            indices, sources = indices[: 8 * count], sources and sources[: 4 * count]
        epoch = self._info().epoch if self._locators else 0
        arrays = layout.finish(arrays, count, trimmed)
        return self._form(arrays), (indices, padding, sources, epoch)
