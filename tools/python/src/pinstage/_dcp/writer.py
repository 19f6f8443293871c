# SPDX-License-Identifier: MIT
"""The storage writer. Each rank writes its items straight from their memory."""

import io
import os
import pickle
import uuid
from typing import Any

import torch
from torch.distributed.checkpoint import DefaultSavePlanner, StorageWriter, filesystem
from torch.distributed.checkpoint.metadata import StorageMeta
from torch.distributed.checkpoint.storage import WriteResult

from .. import _core as core
from .._arrays.frameworks import framework_named
from .._arrays.inspection import packed, view_of
from .._raw.extents import extent_to_write
from .._transfer import output_to, submission_for
from . import folder
from .archive import envelope_of
from .tensors import is_plain, overrides

# A shard ends when the copies that were made for it take this much memory.
_MOST_COPIED_BYTES = 1 << 30


class _Shard:
    """This is a file that has yet to be written. One transfer writes it, so it serves one GPU."""

    def __init__(self, rank: int) -> None:
        self.name = folder.new_shard_name(rank)
        self.size = self.copied_bytes = 0
        self.gpu: int | None = None
        self._parts: list[tuple[Any, int]] = []  # tensors and the bytes between, with their offsets

    def _append_bytes(self, data: bytes) -> None:
        if not self._parts or not isinstance(self._parts[-1][0], bytearray):
            self._parts.append((bytearray(), self.size))
        self._parts[-1][0].extend(data)
        self.size += len(data)

    def _append_tensor(self, tensor: Any) -> None:
        head, tail = envelope_of(tensor, self.size)
        self._append_bytes(head)
        if tensor.nbytes:
            self._parts.append((tensor, self.size))
            self.size += tensor.nbytes
            self.gpu = tensor.device.index if tensor.is_cuda else self.gpu
        self._append_bytes(tail)

    def add(self, data: Any, is_copy: bool) -> Any:
        """Takes bytes or a packed tensor, and gives its place for the metadata."""
        start = self.size
        if isinstance(data, bytes):
            self._append_bytes(data)
        else:
            self._append_tensor(data)
        self.copied_bytes += self.size - start if is_copy else 0
        return filesystem._StorageInfo(self.name, start, self.size - start)

    def takes(self, data: Any) -> bool:
        is_on_gpu = not isinstance(data, bytes) and data.is_cuda
        if is_on_gpu and self.gpu not in (None, data.device.index):
            return False
        return self.copied_bytes < _MOST_COPIED_BYTES

    def write(self, directory: str) -> None:
        output = output_to(os.path.join(directory, self.name))
        views = [view_of(array) for array, _ in self._parts]
        extents = tuple(map(extent_to_write, views, (offset for _, offset in self._parts)))
        core.write_extents(submission_for(views, wait=True), output, extents)


def _data_to_write(data: Any, may_change: bool) -> tuple[Any, bool]:
    """Gives bytes or a packed tensor for a planner's data, and whether that is a copy."""
    if isinstance(data, io.BytesIO):
        return data.getvalue(), True
    tensor = data.detach()
    if not is_plain(tensor):
        stream = io.BytesIO()
        torch.save(tensor.cpu().clone(), stream)
        return stream.getvalue(), True
    result = packed(tensor, framework_named("pt"))
    if result.data_ptr() != tensor.data_ptr():
        return result, True
    return (result.clone(), True) if may_change else (result, False)


class Writer(StorageWriter):
    """Writes a checkpoint that the stock reader opens, and replaces an older one atomically."""

    def __init__(self, path: folder.Path) -> None:
        self._rank = 0
        self.path = folder.check_path(path)
        self.reset()

    @property
    def checkpoint_id(self) -> str:
        return self.path

    @classmethod
    def validate_checkpoint_id(cls, checkpoint_id: folder.Path) -> bool:
        text = os.fsdecode(checkpoint_id)
        return "://" not in text or text.startswith("s3://")

    def reset(self, checkpoint_id: folder.Path | None = None) -> None:
        if checkpoint_id:
            self.path = folder.check_path(checkpoint_id)
        self._save_id = str(uuid.uuid4())

    def storage_meta(self) -> Any:
        return StorageMeta(checkpoint_id=self.path, save_id=self._save_id)

    def set_up_storage_writer(self, is_coordinator: bool, *args: Any, **kwargs: Any) -> None:
        if not kwargs.get("use_collectives", True):
            raise ValueError(
                "without collectives the ranks cannot commit as one, and a crash could mix two "
                "checkpoints; leave use_collectives=True"
            )
        self._rank = kwargs.get("rank") or 0

    def prepare_local_plan(self, plan: Any) -> Any:
        return plan

    def prepare_global_plan(self, plans: list[Any]) -> list[Any]:
        """PyTorch calls this on the coordinator, before any rank writes."""
        folder.prepare(self.path)
        return plans

    def write_data(self, plan: Any, planner: Any) -> Any:
        # A planner that makes its own tensors may make the next one in the same memory.
        hooks = "resolve_data", "lookup_object", "transform_object"
        may_change = overrides(planner, DefaultSavePlanner, hooks)
        shard, results = _Shard(self._rank), []
        for item in plan.items:
            data, is_copy = _data_to_write(planner.resolve_data(item), may_change)
            if not shard.takes(data):
                shard.write(self.path)
                shard = _Shard(self._rank)
            place = shard.add(data, is_copy)
            results.append(WriteResult(item.index, place.length, place))
        if results:
            shard.write(self.path)
        future = torch.futures.Future()
        future.set_result(results)
        return future

    def finish(self, metadata: Any, results: list[list[Any]]) -> None:
        places = {result.index: result.storage_data for ones in results for result in ones}
        metadata.storage_data, metadata.storage_meta = places, self.storage_meta()
        metadata.version = filesystem.CURRENT_DCP_VERSION
        shards = {place.relative_path for place in places.values()}
        folder.commit(self.path, shards, pickle.dumps(metadata))
