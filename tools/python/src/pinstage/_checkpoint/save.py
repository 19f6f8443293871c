# SPDX-License-Identifier: MIT
"""Saving a whole training state."""

import os
import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

from .. import _core as core
from .._arguments import Path, encode_path, pack_numbers, unsigned
from .._arrays.frameworks import framework_named
from .._collector import collector_paused
from .._device import memory_devices, wrap_stream
from .._file_objects import is_file_object
from .._transfer import Transfer
from .._urls import folder_url, is_url
from . import staging
from .arrays import Arrays, Leaf, Stored
from .background import BackgroundSave, run_in_background
from .folder import Draft
from .optimizers import Ownership, call_before_steps, list_optimizers
from .tree import Encoder, refusal

# One shard crosses the link while the next is submitted.
_DEFAULT_SHARD_BYTES = 2 << 30

# A shard that is being written has two descriptors, and a process commonly has 1,024.
_MAX_OPEN_SHARDS = 128

# A header has room for many more, but is held in memory whole.
_MAX_TENSORS_IN_A_SHARD = 100_000

_METADATA = (b"format", b"pt")


class _Options(NamedTuple):
    folder: str
    keep: int | None
    max_shard_bytes: int
    max_pinned_bytes: int | None
    is_staged: bool  # The tensors are copied to the pool before they are written.
    pack: bool


class _Latest(NamedTuple):
    save: BackgroundSave
    optimizers: frozenset[int]  # These are the ids of those whose steps wait for it.


_lock = threading.RLock()  # This lock lets one save start at a time.
_latest: _Latest | None = None


def _forget_the_parents() -> None:
    global _lock, _latest
    _lock, _latest = threading.RLock(), None


os.register_at_fork(after_in_child=_forget_the_parents)


def _hold_step(optimizer: Any, *_: Any) -> None:
    """The host runs ahead of the GPU, so the GPU goes on with the backward pass meanwhile."""
    latest = _latest
    if latest and id(optimizer) in latest.optimizers:
        latest.save._hold_until_reusable()


def await_latest_save() -> None:
    """Leaves a failure to be raised by a wait or by the next save."""
    if latest := _latest:
        latest.save._hold_until_ended()


def folder_at(path: Path) -> str:
    """The process may change its working directory before a save ends."""
    if is_file_object(path):
        raise TypeError("a checkpoint is a folder, so an open file will not do; give a path")
    encoded = encode_path(path)
    name = os.fsdecode(encoded)
    if is_url(name):
        return folder_url(encoded)
    if not name or "://" in name:
        raise ValueError(f"{name!r} is not the path of a folder; give a local one, or s3://")
    return os.path.realpath(name)


def _fill_shards(tensors: list[Stored], max_bytes: int) -> Iterator[list[Stored]]:
    """A transfer serves the host and one GPU, and is fastest with each one's tensors together."""
    shard: list[Stored] = []
    size, gpu = 0, None
    for tensor in sorted(tensors, key=lambda each: -1 if each.gpu is None else each.gpu):
        is_full = size and tensor.nbytes and size + tensor.nbytes > max_bytes
        if is_full or gpu not in (None, tensor.gpu) or len(shard) == _MAX_TENSORS_IN_A_SHARD:
            yield shard
            shard, size = [], 0
        shard.append(tensor)
        size, gpu = size + tensor.nbytes, tensor.gpu
    if shard:
        yield shard


def _list_versions(tensors: list[Stored]) -> list[tuple[Leaf, int]]:
    """PyTorch counts the changes that are made to a tensor in place, except in inference mode."""
    return [
        (leaf, leaf.array._version)
        for tensor in tensors
        if tensor.copy is None
        for leaf in tensor.leaves
        if leaf.node["type"] == "tensor" and not leaf.array.is_inference()
    ]


class _StateJob:
    """The transfers of one checkpoint."""

    def __init__(self, tree: Any, options: _Options) -> None:
        self._tree, self._options = tree, options
        self._draft = Draft(options.folder, options.keep)
        self._transfers: list[core.Transfer] = []
        self._sources: list[list[Stored]] = []
        self._versions: list[tuple[Leaf, int]] = []

    def start(self, first: list[Stored], rest: list[Stored]) -> None:
        """Returns once the first tensors have been copied."""
        options = self._options
        early = list(_fill_shards(first, options.max_shard_bytes))
        self._sources = early + list(_fill_shards(rest, options.max_shard_bytes))
        self._draft.begin()
        gpu = next((shard[-1].gpu for shard in self._sources if shard[-1].gpu is not None), None)
        size = sum(tensor.nbytes for tensor in first + rest)
        pool = staging.pool_for(gpu, options.max_pinned_bytes, size) if options.is_staged else None
        for shard in self._sources:
            if len(self._transfers) >= _MAX_OPEN_SHARDS:
                self._transfers[-_MAX_OPEN_SHARDS].wait()
            self._transfers.append(self._start_shard(shard, pool))
        self._versions = _list_versions(rest)
        for transfer in self._transfers[: len(early)]:
            transfer.wait_reusable()

    def _start_shard(self, shard: list[Stored], pool: "core.SavePool | None") -> core.Transfer:
        """The stream is marked on the caller's thread, before the next step is queued on it."""
        gpu = shard[-1].gpu
        devices = {each: memory_devices(each) for each in (None, gpu)}
        sources = tuple(
            (
                tensor.name.encode(),
                tensor.dtype,
                pack_numbers(tensor.shape),
                None,
                core.wrap_buffer(devices[tensor.gpu], tensor.address, tensor.nbytes),
            )
            for tensor in shard
        )
        after = None if gpu is None else wrap_stream(gpu, framework_named("pt").stream(gpu))
        pack = self._options.pack
        path = self._draft.add_shard(len(self._sources), pack)
        submission = staging.queue_for(gpu), after, shard, False
        return core.save_tensors(submission, (path, path, 0), sources, _METADATA, (pool, pack))

    def wait_reusable(self, timeout_ns: int) -> None:
        for transfer in self._transfers:
            transfer.wait_reusable(timeout_ns)
        for leaf, version in self._versions:
            if leaf.array._version != version:
                cause = "it was changed while it was being copied; call wait_reusable() first"
                raise refusal(RuntimeError, leaf.place, cause)

    def _drop_sources(self) -> None:
        self._versions.clear()
        for shard in self._sources:
            shard.clear()

    def wait_written(self, timeout_ns: int) -> None:
        self._drop_sources()  # A GPU's memory is not held for as long as the disk takes.
        for transfer in self._transfers:
            transfer.wait(timeout_ns)

    def commit(self) -> None:
        self._draft.commit(self._tree)

    def close(self) -> None:
        for transfer in reversed(self._transfers):
            transfer.cancel()
        self._drop_sources()
        self._draft.close()


def _split(tensors: list[Stored], optimizers: list[Any]) -> tuple[list[Stored], list[Stored]]:
    """Gives the tensors that must be copied before the call returns, and the rest."""
    if not optimizers:
        return [], tensors
    parts: tuple[list[Stored], list[Stored]] = [], []
    ownership = Ownership(optimizers)
    for tensor in tensors:
        parts[ownership.owns(tensor)].append(tensor)
    return parts


def _start_job(state: Any, options: _Options, optimizers: list[Any]) -> BackgroundSave:
    arrays = Arrays()
    job = _StateJob(Encoder(arrays.add_tensor, arrays.add_array).encode(state), options)
    try:
        job.start(*_split(arrays.plan(), optimizers))
        call_before_steps(optimizers, _hold_step)
    except BaseException:
        job.close()
        raise
    return run_in_background(job)


def _start(state: Any, options: _Options, optimizers: list[Any]) -> BackgroundSave:
    global _latest
    with _lock:
        if _latest:
            _latest.save._raise_unreported()
        with collector_paused():
            save = _start_job(state, options, optimizers)
            _latest = _Latest(save, frozenset(map(id, optimizers)))
        return save


def _check(path: Path, keep: int | None, max_shard_bytes: int | None, pack: bool) -> _Options:
    limit = _DEFAULT_SHARD_BYTES if max_shard_bytes is None else max_shard_bytes
    return _Options(
        folder_at(path),
        None if keep is None else unsigned("keep", keep, least=1),
        unsigned("max_shard_bytes", limit, least=1),
        max_pinned_bytes=0,
        is_staged=False,
        pack=bool(pack),
    )


def save_state(
    state: Any,
    path: Path,
    *,
    keep: int | None = None,
    max_shard_bytes: int | None = None,
    pack: bool = False,
) -> None:
    """Saves nested containers, numbers, strings, tensors and arrays in a folder, durably.

    Whatever happens, the folder has the old checkpoint or the new one. With keep, the folder
    holds a series of so many checkpoints. See pinstage-checkpoint(7).
    """
    save = _start(state, _check(path, keep, max_shard_bytes, pack), [])
    try:
        save.wait()
    except BaseException:
        save.cancel()
        raise


def save_state_async(
    state: Any,
    path: Path,
    *,
    optimizer: Any = None,
    keep: int | None = None,
    max_shard_bytes: int | None = None,
    max_pinned_bytes: int | None = None,
    pack: bool = False,
) -> Transfer:
    """Starts save_state() by way of pinned memory, of which the next save reuses up to the budget.

    The state's arrays must not change until wait_reusable() has returned. Given the optimizer,
    training can go on at once, and its next step() waits for the copy instead.
    """
    budget = staging.check_budget(max_pinned_bytes)
    options = _check(path, keep, max_shard_bytes, pack)
    options = options._replace(is_staged=True, max_pinned_bytes=budget)
    return _start(state, options, [] if optimizer is None else list_optimizers(optimizer))
