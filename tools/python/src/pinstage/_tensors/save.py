# SPDX-License-Identifier: MIT
"""Saving tensors."""

import os
import time
import weakref
from collections.abc import Mapping
from typing import Any

from .. import _core as core
from .. import _dtypes as dtypes
from .._arguments import Path, encode, encode_output_path, pack_numbers, unsigned, writing_to
from .._arrays.frameworks import Torch, framework_of
from .._arrays.inspection import packed, view_of, with_true_signs
from .._arrays.order import order_after, wait_for_queued_work
from .._arrays.view import View, packed_strides
from .._checkpoint import staging
from .._checkpoint.background import run_in_background
from .._file_objects import file_in_memory, is_file_object
from .._transfer import Transfer, output_to, submission_for, write_in_background
from .._urls import realpath

# The order in which safetensors stores types. With it, a file has the bytes that its own would.
STORED_ORDER = (
    *("U64", "I64", "F64", "C64", "F32", "U32", "I32", "BF16", "F16", "U16", "I16"),
    *("F8_E5M2FNUZ", "F8_E4M3FNUZ", "F8_E8M0", "F8_E4M3", "F8_E5M2", "I8", "U8", "F4", "BOOL"),
)
_RANKS = {dtype: rank for rank, dtype in enumerate(STORED_ORDER)}

_NAP = 0.002

# The latest save in the background to each real path, by process. One that is gone has ended.
_under_way: "weakref.WeakValueDictionary[tuple[int, bytes], Transfer]" = (
    weakref.WeakValueDictionary()
)


def _has_rows(view: View) -> bool:
    """If not, the library would move it an element at a time, or could not at all."""
    strides = [stride for size, stride in zip(view.shape, view.strides, strict=True) if size > 1]
    if not view.ascends() or any(stride % view.itemsize for stride in strides):
        return False
    return not strides or strides[-1] == view.itemsize


def _is_in_order(view: View) -> bool:
    axes = zip(view.shape, view.strides, packed_strides(view.shape, view.itemsize), strict=True)
    return all(size < 2 or stride == wanted for size, stride, wanted in axes)


def view_to_save(array: Any, gpu: int | None, pack: bool) -> View:
    """One transfer serves one GPU, so what is on another goes by way of the host."""
    framework = framework_of(array)
    array = with_true_signs(array, framework)
    view = view_of(array)
    if framework and None not in (gpu, view.gpu) and view.gpu != gpu:
        on_host = array.cpu() if isinstance(framework, Torch) else array.get()
        return view_to_save(on_host, gpu, pack)
    suits = _is_in_order(view) if pack else _has_rows(view)
    if framework and (view.dtype not in dtypes.TO_LIBRARY or not suits):
        return view_of(packed(array, framework))
    return view


def _views(tensors: Mapping[str, Any], pack: bool) -> list[View]:
    views, gpu = [], None
    for name, array in tensors.items():
        try:
            views.append(view_to_save(array, gpu, pack))
        except (TypeError, ValueError) as error:
            raise type(error)(f"cannot save tensor {name!r}: {error}") from None
        gpu = views[-1].gpu if gpu is None else gpu
    return views


def tensor_source(name: str, view: View) -> "core.TensorSource":
    buffer = view.wrap()
    if view.dtype not in dtypes.TO_LIBRARY:
        raise TypeError(f"cannot save tensor {name!r}: safetensors has no type {view.dtype}")
    shape, strides = list(view.shape), []
    for size, stride in zip(view.shape, view.strides, strict=True):
        if size > 1 and stride % view.itemsize:
            raise view.no_box("a stride divides an element")
        strides.append(stride // view.itemsize if size > 1 and view.nbytes else 1)
    if view.dtype == dtypes.PAIRS:
        if not shape or strides[-1] != 1:
            raise view.no_box("pairs need a last axis that has no gaps")
        shape[-1] *= 2
        strides = [2 * stride for stride in strides[:-1]] + [1]
    dtype = dtypes.TO_LIBRARY[view.dtype]
    return encode(name), dtype, pack_numbers(shape), pack_numbers(strides), buffer


def _sources(tensors: Mapping[str, Any], views: list[View]) -> "tuple[core.TensorSource, ...]":
    return tuple(tensor_source(name, view) for name, view in zip(tensors, views, strict=True))


def _in_stored_order(sources: "tuple[core.TensorSource, ...]") -> "tuple[core.TensorSource, ...]":
    return tuple(sorted(sources, key=lambda source: (_RANKS.get(source[1], 0), source[0])))


def _pairs(metadata: Mapping[str, str] | None) -> tuple[bytes, ...]:
    entries = sorted((encode(key), encode(value)) for key, value in (metadata or {}).items())
    return tuple(text for entry in entries for text in entry)


def _staged(
    views: list[View], budget: int | None
) -> "tuple[core.Submission, core.SavePool | None]":
    """Gives a submission to the queue for saves in the background, and their pool."""
    on_gpu = [view for view in views if view.gpu is not None]
    for view in views:
        if view.gpu is None:
            wait_for_queued_work(view)
    gpu, after = on_gpu[0].gpu if on_gpu else None, order_after(on_gpu)[1] if on_gpu else None
    pool = staging.pool_for(gpu, budget, sum(view.nbytes for view in views))
    return (staging.queue_for(gpu), after, views, False), pool


def _await_earlier(real_path: bytes) -> None:
    """An earlier save to the same path could otherwise land last. Its failure stays its own."""
    earlier = _under_way.get((os.getpid(), real_path))
    while earlier and not earlier.done():
        time.sleep(_NAP)


class _ShardsJob:
    def __init__(self, submission: "core.Submission", *arguments: Any) -> None:
        self._shards: Any = core.save_shards(submission, *arguments)
        self._submission: object = submission  # This keeps the arrays, so it must go last.

    def wait_reusable(self, timeout_ns: int) -> None:
        core.wait_for_shards(self._shards, False, timeout_ns)

    def wait_written(self, timeout_ns: int) -> None:
        core.wait_for_shards(self._shards, True, timeout_ns)

    def commit(self) -> None:
        """The library commits the shards as soon as they are written."""

    def close(self) -> None:
        self._shards = None
        self._submission = None


def _path_of_shards(filename: Path, follow_symlinks: bool) -> bytes:
    if is_file_object(filename):
        raise TypeError("shards cannot be saved to an open file; give a path instead")
    path = encode_output_path(filename)
    return realpath(path) if follow_symlinks else path


def save_file(
    tensors: Mapping[str, Any],
    filename: Path,
    metadata: Mapping[str, str] | None = None,
    *,
    max_shard_bytes: int | None = None,
    pack: bool = False,
    follow_symlinks: bool = False,
) -> None:
    """Replaces a file with these tensors as safetensors, atomically and durably.

    The order of the tensors and of the metadata makes no difference to a single file. Beyond
    max_shard_bytes they go into shards, in their order, with the index that transformers reads.
    pack makes the files smaller, and only pinstage reads those; see pinstage-packed(7).
    A symbolic link is itself replaced, unless follow_symlinks asks to replace its target.
    """
    views = _views(tensors, pack)
    sources, pairs = _sources(tensors, views), _pairs(metadata)
    if max_shard_bytes is not None:
        limit = unsigned("max_shard_bytes", max_shard_bytes, least=1)
        path = _path_of_shards(filename, follow_symlinks)
        _await_earlier(realpath(path))
        job = _ShardsJob(
            submission_for(views, wait=False), path, sources, pairs, (None, pack), limit
        )
        run_in_background(job, wait=True)
        return
    with writing_to(filename) as target:
        output = output_to(target, core.FILE_FOLLOW_SYMLINKS if follow_symlinks else 0)
        _await_earlier(output[1])
        submission = submission_for(views, wait=True)
        core.save_tensors(submission, output, _in_stored_order(sources), pairs, (None, pack))


def save_file_async(
    tensors: Mapping[str, Any],
    filename: Path,
    metadata: Mapping[str, str] | None = None,
    *,
    max_shard_bytes: int | None = None,
    max_pinned_bytes: int | None = None,
    pack: bool = False,
    follow_symlinks: bool = False,
) -> Transfer:
    """Starts save_file() by way of pinned memory, of which the next save reuses up to the budget.

    The arrays must not change until wait_reusable() has returned.
    """
    views = _views(tensors, pack)
    sources, pairs = _sources(tensors, views), _pairs(metadata)
    output = output_to(filename, core.FILE_FOLLOW_SYMLINKS if follow_symlinks else 0)
    _await_earlier(output[1])
    submission, pool = _staged(views, staging.check_budget(max_pinned_bytes))
    if max_shard_bytes is None:
        arguments = submission, output, _in_stored_order(sources), pairs, (pool, pack)
        transfer = write_in_background(lambda: core.save_tensors(*arguments), output[0])
    else:
        limit = unsigned("max_shard_bytes", max_shard_bytes, least=1)
        path = _path_of_shards(filename, follow_symlinks)
        transfer = run_in_background(
            _ShardsJob(submission, path, sources, pairs, (pool, pack), limit)
        )
    _under_way[os.getpid(), output[1]] = transfer
    return transfer


def save(tensors: Mapping[str, Any], metadata: Mapping[str, str] | None = None) -> bytes:
    """Gives the bytes that save_file() would write."""
    with file_in_memory() as file:
        save_file(tensors, file, metadata)
        file.seek(0)
        return file.read()
