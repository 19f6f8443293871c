# SPDX-License-Identifier: MIT
"""Where the rows of a column of Arrow files lie.

pyarrow reads a mapped file without copying it, so the address of a buffer gives its offset.
"""

import errno
import importlib
import os
from collections.abc import Iterator
from typing import Any

from .. import _core as core
from .. import _dtypes as dtypes
from .. import _urls as urls
from .._versions import settled_version_of, version_of

_REWRITE = "write the file without compression, in this machine's byte order"


def _import(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError:
        raise ImportError(f"Records.arrow() needs {name}; pip install {name}") from None


class _ArrowFile:
    """One column of a file or a stream."""

    def __init__(self, path: bytes, column: str) -> None:
        self._pa, self._np = _import("pyarrow"), _import("numpy")
        self._path, self._column = os.fsdecode(path), column
        self._row = 0  # The batch that is being read starts at this row.
        self.dtype: str | None = None  # Binary values have no type.
        if urls.is_directory(path):
            pattern = os.path.join(self._path, "*.arrow")
            remedy = f"name its files, as in {pattern!r}"
            raise IsADirectoryError(errno.EISDIR, f"{self._path} is a directory; {remedy}")
        with (
            urls.open_copy(path) if urls.is_url(path) else open(path, "rb") as file,
            self._pa.memory_map(f"/dev/fd/{file.fileno()}") as mapping,
        ):
            self._whole = mapping.read_buffer()

    def _refuse(self, problem: str) -> ValueError:
        return ValueError(f"{self._path}: column {self._column!r} {problem}")

    def _open_reader(self) -> Any:
        start = self._whole[:6].to_pybytes()
        if start.startswith(b"PAR1"):
            raise ValueError(
                f"{self._path} is Parquet, whose values are encoded; convert it to Arrow, as "
                "datasets.load_dataset() does in its cache"
            )
        opener = self._pa.ipc.open_file if start == b"ARROW1" else self._pa.ipc.open_stream
        return opener(self._whole)

    def _read_arrays(self) -> Iterator[Any]:
        reader = self._open_reader()
        schema = reader.schema
        name, *members = [self._column] if self._column in schema.names else self._column.split(".")
        if schema.names.count(name) != 1:
            raise self._refuse(f"is not there exactly once; choose among {schema.names}")
        is_file = isinstance(reader, self._pa.ipc.RecordBatchFileReader)
        for batch in map(reader.get_batch, range(reader.num_record_batches)) if is_file else reader:
            batch.validate()
            if batch.num_rows:
                yield self._select_member(batch.column(name), members)
            self._row += batch.num_rows
        if not is_file and not self._has_end_marker():
            raise self._refuse(f"is cut after row {self._row}; fetch or write the file again")

    def _has_end_marker(self) -> bool:
        """pyarrow takes a stream that is cut between two batches for a whole one."""
        source, end = self._pa.BufferReader(self._whole), 0
        for _ in self._pa.ipc.MessageReader.open_stream(source):
            end = source.tell()
        return bool(end < source.tell() == self._whole.size)

    def _select_member(self, array: Any, members: list[str]) -> Any:
        for member in members:
            self._refuse_nulls(array, self._np.arange(len(array) + 1))
            if not self._pa.types.is_struct(array.type) or array.type.get_field_index(member) < 0:
                raise self._refuse(f"is not there, since {array.type} has no {member!r}")
            array = array.field(member)
        return array

    def _refuse_nulls(self, array: Any, bounds: Any) -> None:
        """The rows have the array's values between those bounds."""
        if not array.null_count:
            return
        nulls = self._np.flatnonzero(array.is_null().to_numpy(zero_copy_only=False))
        nulls = nulls[(nulls >= bounds[0]) & (nulls < bounds[-1])]
        if len(nulls):
            row = self._row + self._np.searchsorted(bounds, nulls[0], "right") - 1
            raise self._refuse(f"has a null in row {row}; fill or drop the nulls")

    def _offset_of(self, buffer: Any) -> int:
        offset: int = buffer.address - self._whole.address
        if not 0 <= offset <= self._whole.size - buffer.size:
            raise self._refuse(f"is compressed or byte-swapped from row {self._row}; {_REWRITE}")
        return offset

    def _follow_offsets(self, array: Any, bounds: Any, large: bool, limit: int) -> Any:
        """From bounds among an array's values to bounds among their elements."""
        np, count = self._np, array.offset + len(array) + 1
        if not len(array):
            return bounds
        offsets = np.frombuffer(array.buffers()[1], np.int64 if large else np.int32, count)
        followed = offsets[array.offset + bounds].astype(np.int64)
        wrong = np.flatnonzero(
            (followed[:-1] < 0) | (np.diff(followed) < 0) | (followed[1:] > limit)
        )
        if len(wrong):
            row = self._row + wrong[0]
            raise self._refuse(f"has damaged offsets in row {row}; fetch or write the file again")
        return followed

    def _element_type(self, kind: Any) -> str | None:
        types = self._pa.types
        if types.is_fixed_size_binary(kind):
            return None
        if types.is_floating(kind):
            return dtypes.of_kind("f", kind.bit_width // 8)
        if types.is_integer(kind) or (types.is_temporal(kind) and not types.is_interval(kind)):
            return dtypes.of_kind(
                "u" if types.is_unsigned_integer(kind) else "i", kind.bit_width // 8
            )
        if types.is_struct(kind):
            names = [f"{self._column}.{member.name}" for member in kind]
            raise self._refuse(f"is a struct; choose among {names}")
        raise self._refuse(
            f"holds {kind}, whose values do not lie end to end in whole bytes; cast it to numbers, "
            "binary or strings, or to lists of those"
        )

    def _locate(self, array: Any, bounds: Any) -> Any:
        """From the rows' bounds among an array's values to their bounds in the file."""
        types = self._pa.types
        if isinstance(array, self._pa.ExtensionArray):
            return self._locate(array.storage, bounds)
        kind = array.type
        self._refuse_nulls(array, bounds)
        if types.is_fixed_size_list(kind):
            return self._locate(array.values, (array.offset + bounds) * kind.list_size)
        if types.is_list(kind) or types.is_large_list(kind):
            large, values = types.is_large_list(kind), array.values
            return self._locate(values, self._follow_offsets(array, bounds, large, len(values)))
        large = types.is_large_binary(kind) or types.is_large_string(kind)
        if large or types.is_binary(kind) or types.is_string(kind):
            data = array.buffers()[2]
            bounds = self._follow_offsets(array, bounds, large, data.size if data else 0)
        else:
            self.dtype, data = self._element_type(kind), array.buffers()[1]
            bounds = (array.offset + bounds) * (kind.bit_width // 8)
        return bounds + (self._offset_of(data) if bounds[-1] > bounds[0] else -bounds[0])

    def add_rows(self, table: bytearray, number: int) -> None:
        """Appends the file's number, an offset and a length for each row."""
        np = self._np
        try:
            for array in self._read_arrays():
                bounds = self._locate(array, np.arange(len(array) + 1, dtype=np.int64))
                entries = np.full(len(array), number, np.int64), bounds[:-1], np.diff(bounds)
                table += np.stack(entries, axis=1).tobytes()
        except (self._pa.ArrowException, OSError) as error:
            reason = " ".join(str(error).split())
            raise self._refuse(
                f"cannot be read from row {self._row} ({reason}); check that the file is Arrow's, "
                "and is whole"
            ) from None

    @property
    def is_empty(self) -> bool:
        return not self._row


def index_column(paths: tuple[bytes, ...], column: str) -> tuple["core.Records", str | None]:
    """An index of the column's rows, and the type of their elements unless they are binary."""
    versions = [settled_version_of(path) for path in paths]
    table = bytearray()
    first_of_type: dict[str | None, bytes] = {}
    for number, path in enumerate(paths):
        file = _ArrowFile(path, column)
        file.add_rows(table, number)
        if not file.is_empty:
            first_of_type.setdefault(file.dtype, path)
    if len(first_of_type) > 1:
        found = [
            f"{each or 'bytes'} in {os.fsdecode(path)}" for each, path in first_of_type.items()
        ]
        raise ValueError(f"column {column!r} holds {' and '.join(found)}; give it one type")
    packed = bytes(table)
    del table
    index = core.create_records(paths, packed)
    for path, version in zip(paths, versions, strict=True):
        if version_of(path) != version:
            message = "The file changed while it was indexed; index it again"
            raise OSError(errno.ESTALE, message, os.fsdecode(path))
    return index, next(iter(first_of_type), None)
