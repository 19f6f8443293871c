# SPDX-License-Identifier: MIT
"""Saving tensors."""

from collections.abc import Mapping
from typing import Any

from .. import _core as core
from .. import _dtypes as dtypes
from .._arguments import Path, encode, pack_numbers, writing_to
from .._arrays.frameworks import Torch, framework_of
from .._arrays.inspection import packed, view_of, with_true_signs
from .._arrays.view import View
from .._file_objects import file_in_memory
from .._transfer import output_to, submission_for

# The order in which safetensors stores types. With it, a file has the bytes that its own would.
_STORED_ORDER = (
    *("U64", "I64", "F64", "C64", "F32", "U32", "I32", "BF16", "F16", "U16", "I16"),
    *("F8_E5M2FNUZ", "F8_E4M3FNUZ", "F8_E8M0", "F8_E4M3", "F8_E5M2", "I8", "U8", "F4", "BOOL"),
)
_RANKS = {dtype: rank for rank, dtype in enumerate(_STORED_ORDER)}


def _has_rows(view: View) -> bool:
    """If not, the library would move it an element at a time, or could not at all."""
    strides = [stride for size, stride in zip(view.shape, view.strides, strict=True) if size > 1]
    if not view.ascends() or any(stride % view.itemsize for stride in strides):
        return False
    return not strides or strides[-1] == view.itemsize


def _view_to_save(array: Any, gpu: int | None) -> View:
    """One transfer serves one GPU, so what is on another goes by way of the host."""
    framework = framework_of(array)
    array = with_true_signs(array, framework)
    view = view_of(array)
    if framework and None not in (gpu, view.gpu) and view.gpu != gpu:
        return _view_to_save(array.cpu() if isinstance(framework, Torch) else array.get(), gpu)
    if framework and (view.dtype not in dtypes.TO_LIBRARY or not _has_rows(view)):
        return view_of(packed(array, framework))
    return view


def _views(tensors: Mapping[str, Any]) -> list[View]:
    views, gpu = [], None
    for name, array in tensors.items():
        try:
            views.append(_view_to_save(array, gpu))
        except (TypeError, ValueError) as error:
            raise type(error)(f"cannot save tensor {name!r}: {error}") from None
        gpu = views[-1].gpu if gpu is None else gpu
    return views


def _source(name: str, view: View) -> "core.TensorSource":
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


def save_file(
    tensors: Mapping[str, Any],
    filename: Path,
    metadata: Mapping[str, str] | None = None,
    *,
    follow_symlinks: bool = False,
) -> None:
    """Replaces a file with these tensors as safetensors, atomically and durably.

    The order of the tensors and of the metadata makes no difference to the file.
    A symbolic link is itself replaced, unless follow_symlinks asks to replace its target.
    """
    flags = core.FILE_FOLLOW_SYMLINKS if follow_symlinks else 0
    views = _views(tensors)
    listed = [_source(name, view) for name, view in zip(tensors, views, strict=True)]
    sources = tuple(sorted(listed, key=lambda source: (_RANKS.get(source[1], 0), source[0])))
    entries = sorted((encode(key), encode(value)) for key, value in (metadata or {}).items())
    pairs = tuple(text for entry in entries for text in entry)
    with writing_to(filename) as target:
        core.save_tensors(
            submission_for(views, wait=True), output_to(target, flags), sources, pairs
        )


def save(tensors: Mapping[str, Any], metadata: Mapping[str, str] | None = None) -> bytes:
    """Gives the bytes that save_file() would write."""
    with file_in_memory() as file:
        save_file(tensors, file, metadata)
        file.seek(0)
        return file.read()
