# SPDX-License-Identifier: MIT
"""The storage reader. Each item's box goes from its shard straight to the tensor that wants it."""

import contextlib
import io
import math
import os
import traceback
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch.distributed.checkpoint import CheckpointException, DefaultLoadPlanner, FileSystemReader
from torch.distributed.checkpoint.metadata import StorageMeta
from torch.distributed.checkpoint.planner import LoadItemType

from .._collector import collector_paused
from .._tensors.lazy import LazyTensor
from .._urls import exists, is_url
from . import fills, folder, pickles
from .shards import Shards
from .tensors import overrides, torch_type

# Each batch loads while the next is prepared, so the first is small. Both limits count items.
_FIRST_BATCH, _LARGEST_BATCH = 16, 1024


def _batches(items: Sequence[Any]) -> Iterator[Sequence[Any]]:
    first, count = 0, _FIRST_BATCH
    while first < len(items):
        yield items[first : first + count]
        first, count = first + count, min(2 * count, _LARGEST_BATCH)


def _open_chunks(shards: Shards, items: Sequence[Any]) -> list[LazyTensor | None]:
    """Gives None for a chunk that only PyTorch can rebuild, such as a sparse one."""
    try:
        return [chunk if torch_type(chunk.dtype) else None for chunk in shards.open(items)]
    except ValueError as error:
        if len(items) > 1:
            return [_open_chunks(shards, [item])[0] for item in items]
        try:
            stream = io.BytesIO(shards.read_bytes(items[0]))
            is_tensor = torch.is_tensor(torch.load(stream, "cpu", weights_only=True))
        except Exception:
            is_tensor = False
        if is_tensor:
            return [None]
        raise ValueError(f"cannot load {shards.describe(items[0])}: {error}") from None


def _box_of(chunk: LazyTensor, item: Any, shards: Shards) -> LazyTensor:
    starts, lengths = item.storage_offsets, tuple(item.lengths)
    box = chunk
    if len(lengths) == len(chunk.shape) and (any(starts) or lengths != chunk.shape):
        box = chunk[tuple(slice(at, at + count) for at, count in zip(starts, lengths, strict=True))]
    if box.shape != lengths:
        raise ValueError(
            f"{shards.describe(item)} has the shape {chunk.shape}, which is not what the "
            "metadata says; get an undamaged copy"
        )
    return box


def _resolve(planner: Any, item: Any) -> Any:
    target = planner.resolve_tensor(item)
    if target.shape != item.lengths:
        raise ValueError(
            f"the planner gave a tensor of {tuple(target.shape)} for a box of "
            f"{tuple(item.lengths)} of {item.dest_index.fqn!r}; make the two agree"
        )
    return target


def _load_with_torch(data: bytes, item: Any, planner: Any) -> None:
    """The target is not detached, since a copy into a detached sparse tensor would be lost."""
    chunk = torch.load(io.BytesIO(data), "cpu", weights_only=True)
    for axis, (start, count) in enumerate(zip(item.storage_offsets, item.lengths, strict=True)):
        if (start, count) != (0, chunk.shape[axis]):
            chunk = chunk.narrow(axis, start, count)
    with torch.no_grad():
        planner.commit_tensor(item, _resolve(planner, item).copy_(chunk))


def _resolves_ahead(planner: Any) -> bool:
    """Any other planner may lend the same memory again, and counts on a commit in between."""
    hooks = "resolve_tensor", "commit_tensor"
    stated = getattr(planner, "supports_batched_resolve", None)
    return not overrides(planner, DefaultLoadPlanner, hooks) if stated is None else bool(stated)


class _TensorLoad:
    def __init__(self, shards: Shards, planner: Any) -> None:
        self._shards, self._planner, self._resolves_ahead = (
            shards,
            planner,
            _resolves_ahead(planner),
        )
        self._fills = fills.Fills()
        self._uncommitted: list[tuple[Any, Any, LazyTensor | None]] = []  # with any box to fill
        self.left_to_torch: list[Any] = []

    def _take(self, item: Any, chunk: LazyTensor) -> None:
        box, target = _box_of(chunk, item, self._shards), _resolve(self._planner, item).detach()
        if not math.prod(box.shape):
            self._planner.commit_tensor(item, target)
        elif self._resolves_ahead:
            is_under_way = self._fills.add(box, target, item.dest_index.fqn)
            self._uncommitted.append((item, target, None if is_under_way else box))
        else:
            fills.fill(box, target)
            self._planner.commit_tensor(item, target)

    def _start_batch(self, items: Sequence[Any]) -> None:
        for item, chunk in zip(items, _open_chunks(self._shards, items), strict=True):
            if chunk is None:
                self.left_to_torch.append(item)
            else:
                self._take(item, chunk)
        self._fills.start_batch()

    def start(self, items: Sequence[Any]) -> None:
        # A custom planner's temporary tensors may need the collector.
        with collector_paused() if self._resolves_ahead else contextlib.nullcontext():
            for batch in _batches(items):
                self._start_batch(batch)

    def finish(self) -> None:
        self._fills.wait()
        for item, target, box in self._uncommitted:
            if box is not None:
                fills.fill(box, target)
            self._planner.commit_tensor(item, target)

    def cancel(self) -> None:
        self._fills.cancel()


class Reader(FileSystemReader):
    """Reads what Writer or the stock writer has written.

    With weights_only, the checkpoint's pickles may hold only what torch.load() allows with it.
    """

    def __init__(self, path: folder.Path, *, weights_only: bool = True) -> None:
        super().__init__(folder.check_path(path))
        self._keep_url(path)
        self._weights_only = weights_only
        self._failure: Exception | None = None  # of the last attempt to read the shared metadata

    def reset(self, checkpoint_id: folder.Path | None = None) -> None:
        super().reset(checkpoint_id and folder.check_path(checkpoint_id))
        self._keep_url(checkpoint_id)
        self._failure = None

    def _keep_url(self, path: folder.Path | None) -> None:
        """The base class makes a pathlib.Path of it, which drops one of a URL's slashes."""
        if path and is_url(os.fspath(path)):
            self.path = folder.check_path(path)

    def _check_fallback(self, rank: int) -> None:
        """When the shared metadata fails, dcp.load() asks for the rank's own.

        It drops each Exception of the two, so the cause has to be raised as something else.
        """
        failure, self._failure = self._failure, None
        has_own = exists(folder.metadata_path(self.path, rank))
        if failure and not (has_own and isinstance(failure, FileNotFoundError)):
            raise CheckpointException(str(failure), {rank: (failure, traceback.StackSummary())})

    def read_metadata(self, *args: Any, **kwargs: Any) -> Any:
        rank = kwargs.get("rank")
        if rank is not None:
            self._check_fallback(rank)
        self._failure = None
        try:
            with collector_paused():
                found = pickles.read_metadata(
                    folder.metadata_path(self.path, rank), self._weights_only
                )
        except Exception as error:
            self._failure = error if rank is None else None
            raise
        if getattr(found, "storage_meta", None) is None:
            found.storage_meta = StorageMeta()
        found.storage_meta.load_id = self.load_id
        return found

    def _is_encoded(self, item: Any) -> bool:
        """Whether one of the stock writer's extensions has, say, compressed the item."""
        return bool(self.storage_data[item.storage_index].transform_descriptors)

    def _read_decoded(self, shards: Shards, item: Any) -> bytes:
        data = shards.read_bytes(item)
        if not self._is_encoded(item):
            return data
        names = self.storage_data[item.storage_index].transform_descriptors
        return bytes(self.transforms.transform_load_stream(item, names, io.BytesIO(data)).read(-1))

    def _read_objects(self, shards: Shards, items: Sequence[Any]) -> list[bytes]:
        stored = [self._read_decoded(shards, item) for item in items]
        if self._weights_only:
            for data, item in dict(zip(stored, items, strict=True)).items():
                pickles.check_item(data, shards.describe(item))
        return stored

    def read_data(self, plan: Any, planner: Any) -> Any:
        shards = Shards(os.fspath(self.path), self.storage_data, plan.items)
        objects = [item for item in plan.items if item.type == LoadItemType.BYTE_IO]
        tensors = [item for item in plan.items if item.type != LoadItemType.BYTE_IO]
        stored = self._read_objects(shards, objects)
        load = _TensorLoad(shards, planner)
        try:
            load.start([item for item in tensors if not self._is_encoded(item)])
            for item, data in zip(objects, stored, strict=True):
                planner.load_bytes(item, io.BytesIO(data))
            load.finish()
        except BaseException:
            load.cancel()
            raise
        for item in *load.left_to_torch, *filter(self._is_encoded, tensors):
            _load_with_torch(self._read_decoded(shards, item), item, planner)
        future = torch.futures.Future()
        future.set_result(None)
        return future
