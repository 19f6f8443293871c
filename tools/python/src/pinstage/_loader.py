# SPDX-License-Identifier: MIT
"""Batches of records."""

import array
import atexit
import os
import sys
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, NoReturn

from . import _core as core
from ._arguments import Path, choice, is_path, pack_numbers, unsigned
from ._device import memory_devices, queue_of, wrap_stream
from ._field import Field
from ._frameworks import Shape, framework_named

Files = Field | Path | Iterable[Path]

_ROUTES = {
    "auto": core.ROUTE_AUTO,
    "buffered": core.ROUTE_BUFFERED,
    "direct": core.ROUTE_DIRECT,
    "mapped": core.ROUTE_MAPPED,
}

# A WeakSet has a callback that is written in Python, in which Ctrl-C would be lost.
_loaders: "set[weakref.ref[Loader]]" = set()


@atexit.register
def _close_all() -> None:
    for reference in list(_loaders):
        if (loader := reference()) is not None:
            loader.close()


class _Info(NamedTuple):
    records: int
    batches: int
    epoch: int
    batches_left: int


def _fields_of(data: Any) -> tuple[list[Field], Callable[[list[Any]], Any]]:
    """And how to give their arrays the form that the data has."""
    if isinstance(data, Mapping):
        keys = list(data)
        fields = [item if isinstance(item, Field) else Field(item) for item in data.values()]
        return fields, lambda arrays: dict(zip(keys, arrays, strict=True))
    if not isinstance(data, Field) and not is_path(data):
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
            core.LOADER_ENDLESS: True,  # so that it prefetches across epochs
            core.LOADER_SHUFFLE: shuffle,
            core.LOADER_DROP_REMAINDER: drop_last,
            core.LOADER_PAD_REMAINDER: pad,
            core.LOADER_IMMUTABLE: immutable,
        }
        numbers = None if order is None else _numbers(order)
        options = (
            sum(flag for flag, chosen in wanted.items() if chosen),
            self.batch_size,
            unsigned("seed", seed) if shuffle else 0,
            None if numbers is None else numbers.tobytes(),
            unsigned("rank", self.rank, bits=32),
            unsigned("world", self.world, least=1, bits=32),
            0 if prefetch is None else unsigned("prefetch", prefetch, least=1, bits=32),
            choice("route", route, _ROUTES),
        )
        kinds = self._create(data, options)
        records = self._info().records if numbers is None else len(numbers)
        self._rows: int = self.batch_size if pad else min(self.batch_size, records)
        self._layouts = [((self._rows, *shape), dtype) for shape, dtype in kinds]
        self._stream: tuple[int | None, core.Stream | None] = None, None  # the last current one
        self._indices, self._padding = b"", 0
        self._pass: object | None = None  # stands for the one iteration that may go on
        self._begun = False  # a batch has been taken since it was last moved
        self._restored = False
        self._skips_a_pass = False

    def _create(self, data: Any, options: "core.LoaderOptions") -> list[tuple[Shape, Any]]:
        """Gives the shape and the type of each field's records."""
        fields, self._form = _fields_of(data)
        described = [field._describe() for field in fields]
        kinds = [(shape, self._framework.dtype(dtype)) for _, dtype, shape in described]
        natives = tuple(native for native, _, _ in described)
        queue = queue_of(self._gpu, core.QUEUE_SPARE_CPUS)
        self._open_handle: core.Loader | None = core.create_loader(queue, natives, options)
        _loaders.add(weakref.ref(self, _loaders.discard))
        return kinds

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
            core.seek_loader(self._handle, epoch, 0)
        self._restored, self._skips_a_pass = resumes, resumes and not info.batches_left
        self._pass, self._begun = None, False

    def state_dict(self) -> dict[str, str]:
        """How far the batches that were taken have come. Any later release loads it."""
        return {"position": self._position().hex()}

    def _position(self) -> bytes:
        return core.save_loader_state(self._handle)

    def _move_to(self, position: bytes) -> None:
        core.restore_loader_state(self._handle, position)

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
            core.seek_loader(self._handle, info.epoch + 1, 0)
            batches = info.batches
        self._pass, self._begun = object(), False
        return _Pass(self, batches)

    def _current_stream(self) -> "core.Stream | None":
        if self._gpu is None:
            return None
        native, known = self._framework.stream(self._gpu), self._stream
        if known[0] != native:
            known = self._stream = native, wrap_stream(self._gpu, native)
        return known[1]

    def _take(self) -> Any:
        handle, framework, stream = self._handle, self._framework, self._current_stream()
        arrays = [framework.empty(shape, dtype, self._gpu) for shape, dtype in self._layouts]
        targets = [number for new in arrays for number in (framework.address(new), new.nbytes)]
        count, self._padding, self._indices = core.take_batch(
            handle, memory_devices(self._gpu), stream, pack_numbers(targets)
        )
        if count < self._rows:
            arrays = [whole[:count] for whole in arrays]
        return self._form(arrays)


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
