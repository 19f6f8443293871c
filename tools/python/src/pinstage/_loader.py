# SPDX-License-Identifier: MIT
"""Batches of records."""

import array
import atexit
import ctypes
import os
import sys
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from ctypes import byref, c_void_p
from typing import Any, NoReturn

from . import _structs as structs
from ._device import queue_of, wrap_memory, wrap_stream
from ._field import Field
from ._frameworks import Shape, framework_named
from ._library import Handle, LoaderHandle, Path, array_of, c, check, choice, unsigned, wait

Files = Field | Path | Iterable[Path]

_ROUTES = {
    "auto": structs.ROUTE_AUTO,
    "buffered": structs.ROUTE_BUFFERED,
    "direct": structs.ROUTE_DIRECT,
    "mapped": structs.ROUTE_MAPPED,
}

_loaders: "weakref.WeakSet[Loader]" = weakref.WeakSet()


@atexit.register
def _close_all() -> None:
    for loader in list(_loaders):
        loader.close()


def _fields_of(data: Any) -> tuple[list[Field], Callable[[list[Any]], Any]]:
    """And how to give their arrays the form that the data has."""
    if isinstance(data, Mapping):
        keys = list(data)
        fields = [item if isinstance(item, Field) else Field(item) for item in data.values()]
        return fields, lambda arrays: dict(zip(keys, arrays, strict=True))
    if not isinstance(data, (Field, str, bytes, os.PathLike)):
        are_fields, data = isinstance(data, tuple), list(data)
        if are_fields or any(isinstance(item, Field) for item in data):
            return [item if isinstance(item, Field) else Field(item) for item in data], tuple
    return [data if isinstance(data, Field) else Field(data)], lambda arrays: arrays[0]


def _rank_and_world(rank: int | None, world: int | None) -> tuple[int, int]:
    if (rank is None) != (world is None):
        raise ValueError("give both rank and world, or neither")
    if rank is not None and world is not None:
        return rank, world
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    if "RANK" in os.environ and "WORLD_SIZE" in os.environ:
        return int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    return 0, 1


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
        device: Any = None,
        framework: str = "pt",
        prefetch: int | None = None,
        immutable: bool = False,
        route: str = "auto",
    ) -> None:
        self._framework = framework_named(framework)
        self._gpu = self._framework.gpu_of(device)
        self.rank, self.world = _rank_and_world(rank, world)
        self.batch_size = unsigned("batch_size", batch_size, least=1)
        pad = pad or (drop_last is False and self.world > 1)
        wanted = {
            structs.LOADER_ENDLESS: True,  # so that it prefetches across epochs
            structs.LOADER_SHUFFLE: shuffle,
            structs.LOADER_DROP_REMAINDER: drop_last,
            structs.LOADER_PAD_REMAINDER: pad,
            structs.LOADER_IMMUTABLE: immutable,
        }
        options = structs.LoaderOptions(
            flags=sum(flag for flag, chosen in wanted.items() if chosen),
            batch_size=self.batch_size,
            seed=unsigned("seed", seed) if shuffle else 0,
            rank=unsigned("rank", self.rank, bits=32),
            world=unsigned("world", self.world, least=1, bits=32),
            prefetch=0 if prefetch is None else unsigned("prefetch", prefetch, least=1, bits=32),
            route=choice("route", route, _ROUTES),
        )
        if order is not None:
            numbers = _numbers(order)
            options.order, options.order_count = numbers.buffer_info()
        kinds = self._create(data, options)
        records = options.order_count or self._info().records
        self._rows: int = self.batch_size if pad else min(self.batch_size, records)
        self._layouts = [((self._rows, *shape), dtype) for shape, dtype in kinds]
        self._stream: tuple[int | None, Handle | None] = None, None  # the last that was current
        self._indices, self._padding = b"", 0
        self._pass: object | None = None  # stands for the one iteration that may go on
        self._begun = False  # a batch has been taken since it was last moved
        self._restored = False
        self._skips_a_pass = False

    def _create(self, data: Any, options: structs.LoaderOptions) -> list[tuple[Shape, Any]]:
        """Gives the shape and the type of each field's records."""
        fields, self._form = _fields_of(data)
        described = [field._describe() for field in fields]
        kinds = [(shape, self._framework.dtype(dtype)) for _, dtype, shape in described]
        natives = array_of(structs.Field, [native for native, _, _ in described])
        queue = queue_of(self._gpu, structs.QUEUE_SPARE_CPUS)
        self._open_handle: Handle | None = LoaderHandle().made_by(
            c.loader_create, queue, natives, len(natives), byref(options)
        )
        _loaders.add(self)
        return kinds

    @property
    def _handle(self) -> Handle:
        handle = self._open_handle
        if handle is None:
            raise ValueError("the loader is closed")
        return handle

    def _info(self) -> structs.LoaderInfo:
        info = structs.LoaderInfo()
        check(c.loader_query(self._handle, byref(info)))
        return info

    def close(self) -> None:
        """Stops loading. Batches stay valid."""
        self._open_handle = None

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
        return int(self._info().batches)

    @property
    def epoch(self) -> int:
        """That of the next batch."""
        info = self._info()
        return int(info.epoch if info.batches_left else info.epoch + 1)

    @property
    def indices(self) -> list[int]:
        """The numbers of the latest batch's records."""
        return array.array("Q", self._indices).tolist()

    @property
    def padding(self) -> int:
        """How many of those, at the end, only fill it up."""
        return self._padding

    def set_epoch(self, epoch: int) -> None:
        """Has the next iteration be that epoch, or what a state just loaded has left of it."""
        epoch, info = unsigned("epoch", epoch), self._info()
        resumes = self._restored and epoch == info.epoch
        is_next = epoch == self.epoch and info.batches_left in (0, info.batches)
        if not resumes and not is_next:
            check(c.loader_seek(self._handle, epoch, 0))
        self._restored, self._skips_a_pass = resumes, resumes and not info.batches_left
        self._pass, self._begun = None, False

    def state_dict(self) -> dict[str, str]:
        """How far the batches that were taken have come. Any later release loads it."""
        return {"position": self._position().hex()}

    def _position(self) -> bytes:
        state = ctypes.create_string_buffer(structs.LOADER_STATE_BYTES)
        check(c.loader_save_state(self._handle, state, len(state)))
        return state.raw

    def _move_to(self, position: bytes) -> None:
        check(c.loader_restore_state(self._handle, position, len(position)))

    def load_state_dict(self, state: Mapping[str, str]) -> None:
        """Has the next iteration go on from there. The ranks and the batch size may differ."""
        try:
            position = bytes.fromhex(state["position"])
        except (KeyError, TypeError, ValueError):
            raise ValueError("that is not what a Loader's state_dict() gives") from None
        self._move_to(position)
        self._pass, self._begun, self._restored, self._skips_a_pass = None, False, True, False

    def __iter__(self) -> Iterator[Any]:
        info = self._info()
        batches = 0 if self._skips_a_pass else info.batches_left or info.batches
        if self._begun and batches != info.batches:
            check(c.loader_seek(self._handle, info.epoch + 1, 0))
            batches = info.batches
        self._pass, self._begun = object(), False
        return _Pass(self, batches)

    def _current_stream(self) -> Handle | None:
        if self._gpu is None:
            return None
        native, known = self._framework.stream(self._gpu), self._stream
        if known[0] != native:
            known = self._stream = native, wrap_stream(self._gpu, native)
        return known[1]

    def _take(self) -> Any:
        handle, framework, stream = self._handle, self._framework, self._current_stream()
        arrays = [framework.empty(shape, dtype, self._gpu) for shape, dtype in self._layouts]
        batch, info = c_void_p(), structs.BatchInfo()
        try:
            check(wait(lambda ns: c.loader_next(handle, ns, byref(batch))))
            check(c.batch_query(batch, byref(info)))
            self._indices = ctypes.string_at(info.records, 8 * info.count)
            self._padding = info.padding
            for number, target in enumerate(arrays):
                self._copy_field(batch, number, target, stream)
        finally:
            if c.batch_put(batch, stream):
                c.batch_put(batch, None)  # the stream has failed, and runs nothing more
        if info.count < self._rows:
            arrays = [whole[: info.count] for whole in arrays]
        return self._form(arrays)

    def _copy_field(self, batch: c_void_p, number: int, target: Any, stream: Handle | None) -> None:
        """Out of the ring, which is filled again."""
        field = structs.BatchFieldInfo()
        check(c.batch_query_field(batch, number, byref(field)))
        memory = wrap_memory(self._gpu, self._framework.address(target), target.nbytes)
        box = structs.Box(width=field.bytes)
        check(c.buffer_copy(memory, field.buffer, byref(box), stream))


class _Pass:
    """An iteration. Unlike a generator it survives an exception, and no batch is lost to one."""

    def __init__(self, loader: Loader, batches: int) -> None:
        self._loader, self._token, self._left = loader, loader._pass, batches

    def __iter__(self) -> "_Pass":
        return self

    def __next__(self) -> Any:
        loader, left = self._loader, self._left
        if loader._pass is self._token:
            loader._restored = loader._skips_a_pass = False
        elif left:
            raise RuntimeError("the loader was moved, or iterated anew, during this iteration")
        if not left:
            raise StopIteration
        position, begun = loader._position(), loader._begun
        try:
            batch = loader._take()
            self._left, loader._begun = left - 1, True
            return batch
        except BaseException:
            self._left, loader._begun = left, begun
            if loader._position() != position:
                loader._move_to(position)
            raise
