# SPDX-License-Identifier: MIT
"""Where in a file the values of a tensor lie."""

import bisect
import os
import stat
from collections.abc import Sequence
from typing import Any, NamedTuple

from .. import _core as core
from .. import _dtypes as dtypes
from .._arguments import encode_path
from .._tensors.catalogue import Catalogue
from .calls import explain

Tensor = Any


class Stored(NamedTuple):
    """Elements that lie end to end in a file, in the machine's byte order."""

    file: "core.File"
    offset: int
    nbytes: int
    dtype: str  # as PyTorch names it
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None = None  # Those of axes of one element tell a memory format.
    is_packed: bool = False  # The file is the original of a packed one, which nothing can map.


def name_of(dtype: Any) -> str:
    return str(dtype).removeprefix("torch.")


def open_file(path: str, inode: int) -> "core.File":
    """Opens the file that a library is reading. OSError: its path now leads to another."""

    def check() -> None:
        status = os.stat(path)
        if status.st_ino != inode or not stat.S_ISREG(status.st_mode):
            raise OSError(f"{path} has been replaced, or is not a regular file")

    check()
    file = core.open_file(encode_path(path), core.FILE_SAME_VERSION)
    check()
    return file


def list_safetensors(path: str) -> dict[str, Stored]:
    """The tensors by name, except those that are empty or whose elements are no whole bytes."""
    inode = os.stat(path).st_ino
    catalogue = Catalogue(path, immutable=False)
    file = open_file(path, inode)
    is_packed = core.probe_open_file(file)[0] == "packed"
    if is_packed:
        file, _ = core.unpack_file(file)
    names = {theirs: ours for theirs, ours in dtypes.FROM_LIBRARY.items() if ours != dtypes.PAIRS}
    return {
        name: Stored(file, offset, size, names[dtype], shape, None, is_packed)
        for name, offset, size, dtype, shape in core.list_ranges(catalogue.handle, catalogue.count)
        if size and dtype in names
    }


def is_plain(tensor: Any) -> bool:
    """Whether its values are just the bytes of one range of memory."""
    import torch

    return bool(
        type(tensor) in (torch.Tensor, torch.nn.Parameter)
        and tensor.layout == torch.strided
        and not (tensor.is_nested or tensor.is_quantized or tensor.is_conj() or tensor.is_neg())
        and tensor.numel()
        and tensor.is_contiguous()
        and not torch._C._functorch.is_functorch_wrapped_tensor(tensor)
    )


def may_be_mapped(tensor: Any) -> bool:
    """This is quick. What PyTorch has allocated can be resized, and a mapping cannot."""
    return is_plain(tensor) and tensor.is_cpu and not tensor.untyped_storage().resizable()


class _Mapping(NamedTuple):
    start: int
    end: int
    offset: int
    inode: int
    path: str


class _Mappings:
    def __init__(self) -> None:
        with open("/proc/self/maps", "rb") as file:
            self._lines = file.read().splitlines()
        self._starts = [int(line[: line.index(b"-")], 16) for line in self._lines]
        self._files: dict[_Mapping, core.File | None] = {}

    def _mapping_at(self, address: int) -> _Mapping:
        line = self._lines[bisect.bisect(self._starts, address) - 1]
        span, _, offset, _, inode, *path = line.split(maxsplit=5)
        start, end = (int(number, 16) for number in span.split(b"-"))
        return _Mapping(start, end, int(offset, 16), int(inode), os.fsdecode(b"".join(path)))

    def _file_of(self, mapping: _Mapping) -> "core.File | None":
        if mapping not in self._files:
            try:
                self._files[mapping] = open_file(mapping.path, mapping.inode)
            except (OSError, ValueError):
                self._files[mapping] = None
                explain("the file that tensors are mapped from is gone, or cannot be opened")
        return self._files[mapping]

    def locate(self, tensor: Tensor) -> Stored | None:
        address, size = tensor.data_ptr(), tensor.nbytes
        mapping = self._mapping_at(address)
        if not mapping.inode or not mapping.start <= address <= mapping.end - size:
            return None
        file = self._file_of(mapping)
        if file is None:
            return None
        if core.has_written_page(address, size):
            explain("some mapped tensors have been changed, so their file no longer has them")
            return None
        offset = mapping.offset + address - mapping.start
        if offset + size > os.path.getsize(mapping.path):  # PyTorch would end with SIGBUS.
            raise ValueError(f"{mapping.path!r} was cut short after it was mapped; load it again")
        return Stored(
            file, offset, size, name_of(tensor.dtype), tuple(tensor.shape), tensor.stride()
        )


def locate_mapped(tensors: Sequence[Any]) -> list[Stored | None]:
    """For each tensor that is an unchanged view of a mapped file, its place in that.

    The kernel is asked, so it does not matter who has mapped the file, or how it was written to.
    """
    candidates = [may_be_mapped(tensor) for tensor in tensors]
    if any(candidates):
        try:
            mappings = _Mappings()
            return [
                mappings.locate(tensor) if is_candidate else None
                for tensor, is_candidate in zip(tensors, candidates, strict=True)
            ]
        except OSError as error:
            explain(f"the system does not tell which tensors are mapped from files: {error}")
    return [None] * len(tensors)
