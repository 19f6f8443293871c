# SPDX-License-Identifier: MIT
"""Reading all the storages of a file of torch.save() at once, before PyTorch asks for each."""

import io
import os
import pickletools
import sys
import zipfile
from collections.abc import Iterator
from typing import Any

from . import jobs
from .packed import Original
from .stored import Stored, Tensor, open_file

_PUTS = {"BINPUT", "LONG_BINPUT", "PUT", "MEMOIZE"}
_GETS = {"BINGET", "LONG_BINGET", "GET"}
_ENCRYPTED = 1


def _list_locations(pickle: bytes) -> Iterator[tuple[str, str]]:
    """Gives each storage's key, and the device that it was saved from. Nothing is unpickled.

    A storage is the persistent id ("storage", type, key, location, size).
    """
    memo: dict[int, Any] = {}
    values: list[Any] = [None]
    for operation, argument, _ in pickletools.genops(pickle):
        name = operation.name
        if name in _PUTS:
            memo[len(memo) if argument is None else argument] = values[-1]
        elif name == "BINPERSID":
            if [type(each) for each in values[-4:]] != [str, str, int, type(None)]:
                raise ValueError("the pickle does not name its storages as torch.save() does")
            yield values[-4], values[-3]
            values = [None]
        elif name != "FRAME":
            values.append(memo.get(argument or 0) if name in _GETS else argument)


def _list_records(source: str | io.BufferedReader, size: int) -> dict[str, int]:
    """Gives the size of each record that is stored as it is, by PyTorch's name for it."""
    try:
        with zipfile.ZipFile(source) as archive:
            members = archive.infolist()
    except (zipfile.BadZipFile, NotImplementedError) as error:
        raise ValueError(f"the archive cannot be listed: {error}") from None
    names = [member.filename.partition("/")[2] for member in members]
    if len(set(map(str.lower, names))) < len(names):
        raise ValueError("the archive has two records of one name")
    if any(each.compress_type or each.flag_bits & _ENCRYPTED for each in members):
        raise ValueError("the archive is compressed or encrypted")
    if sum(member.file_size for member in members) > size:
        raise ValueError("the archive's records overlap")
    return {name: member.file_size for name, member in zip(names, members, strict=True)}


def _gpu_for(location: str, map_location: Any) -> int | None:
    """Any storage that PyTorch would not send straight to CUDA is given to it on the CPU."""
    import torch

    if isinstance(map_location, dict):
        location = map_location.get(location, location)
    elif isinstance(map_location, (str, torch.device)):
        location = str(map_location)
    elif map_location is not None:
        return None
    if not isinstance(location, str) or not location.startswith("cuda"):
        return None
    if not jobs.is_served(location):
        raise ValueError(f"pinstage does not load to the device {location}")
    return jobs.gpu_of(location)


def _check_byte_order(reader: Any) -> None:
    import torch

    if reader.has_record("byteorder"):
        is_native = reader.get_record("byteorder") == sys.byteorder.encode()
    else:
        is_native = (
            sys.byteorder == "little" and not torch.serialization.get_default_load_endianness()
        )
    if not is_native:
        raise ValueError("the archive may not have this machine's byte order")


def size_of(opened: Any) -> int:
    return opened.raw.size if type(opened.raw) is Original else os.fstat(opened.fileno()).st_size


def plan_storages(reader: Any, opened: Any, map_location: Any) -> dict[str, jobs.Target]:
    """Gives a target for each record. The reader is PyTorch's, on this buffered file."""
    _check_byte_order(reader)
    if type(opened.raw) is Original:
        file, source = opened.raw.file, opened
    else:
        source = f"/proc/self/fd/{opened.fileno()}"
        file = open_file(os.readlink(source), os.fstat(opened.fileno()).st_ino)
    sizes = _list_records(source, size_of(opened))
    targets: dict[str, jobs.Target] = {}
    for key, location in _list_locations(reader.get_record("data.pkl")):
        name = f"data/{key}"
        if sizes.get(name) and name not in targets:
            size = sizes[name]
            stored = Stored(file, reader.get_record_offset(name), size, "uint8", (size,))
            targets[name] = jobs.target_for(stored, "uint8", _gpu_for(location, map_location))
    return targets


class LoadedReader:
    """PyTorch's reader of an archive, with records that have already arrived."""

    def __init__(self, reader: Any, records: dict[str, Tensor]) -> None:
        self._reader, self._records = reader, records

    def __getattr__(self, name: str) -> Any:
        return getattr(self._reader, name)

    def get_storage_from_record(self, name: str, size: int, kind: Any) -> Tensor:
        record = self._records.pop(name, None)
        if record is not None and record.nbytes == size:
            return record
        return self._reader.get_storage_from_record(name, size, kind)


class LoadedMapping:
    """The same for the storage that maps a whole archive. The records go by their offsets."""

    def __init__(self, mapping: Any, records: dict[int, Tensor]) -> None:
        self._mapping, self._records = mapping, records

    def __getitem__(self, span: slice) -> Any:
        record = self._records.pop(span.start, None)
        if record is not None and record.nbytes == span.stop - span.start:
            return record.untyped_storage()
        return self._mapping[span]
