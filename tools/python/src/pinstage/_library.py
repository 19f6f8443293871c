# SPDX-License-Identifier: MIT
"""The C library: its functions, objects and errors. ctypes lets go of the GIL in every call."""

import ctypes
import errno
import operator
import os
import time
from collections.abc import Callable, Iterable, Sequence
from ctypes import c_char_p, c_int, c_int64, c_uint64, c_void_p, py_object
from typing import Any, SupportsIndex

Path = str | bytes | os.PathLike[str] | os.PathLike[bytes]

_library = ctypes.CDLL(os.path.join(os.path.dirname(__file__), "libpinstage.so.1"))

# Python runs signal handlers between calls, so no wait is longer than this.
_SLICE_NS = 50_000_000

_KINDS: dict[str, Any] = {
    "p": c_void_p,
    "s": c_char_p,
    "u": c_uint64,
    "t": c_int64,
    "i": c_int,
    "v": None,
}

# The result, then the arguments.
SIGNATURES = {
    "last_error": "s",
    "version": "s",
    "device_open": "isp",
    "device_query": "ipp",
    "device_release": "vp",
    "queue_create": "ippp",
    "queue_release": "vp",
    "stream_wrap_cuda": "ippp",
    "stream_release": "vp",
    "buffer_wrap_host": "ippup",
    "buffer_wrap_cuda": "ipuup",
    "buffer_device": "pp",
    "buffer_copy": "ipppp",
    "buffer_release": "vp",
    "file_open": "ispp",
    "file_create": "ispp",
    "file_commit": "ipt",
    "file_release": "vp",
    "transfer_load": "ippupp",
    "transfer_save": "ippupp",
    "transfer_wait": "ipt",
    "transfer_wait_reusable": "ipt",
    "transfer_cancel": "vp",
    "transfer_release": "vp",
    "tensors_open": "ipupp",
    "tensors_query": "ipp",
    "tensors_query_tensor": "ipup",
    "tensors_query_metadata": "ipup",
    "tensors_find": "ipsp",
    "tensors_select": "ippupp",
    "tensors_load": "ipppupp",
    "tensors_save": "ipppuppp",
    "tensors_release": "vp",
    "loader_create": "ippupp",
    "loader_next": "iptp",
    "loader_seek": "ipuu",
    "loader_save_state": "ippu",
    "loader_restore_state": "ippu",
    "loader_query": "ipp",
    "loader_release": "vp",
    "batch_query": "ipp",
    "batch_query_field": "ipup",
    "batch_put": "ipp",
    "pool_create": "ipp",
    "pool_get": "iputp",
    "pool_put": "ippp",
    "pool_trim": "ipu",
    "pool_query": "ipp",
    "pool_release": "vp",
}


class _Functions:
    def __init__(self) -> None:
        for name, signature in SIGNATURES.items():
            function = _library[f"pinstage_{name}"]
            function.restype, *function.argtypes = (_KINDS[kind] for kind in signature)
            setattr(self, name, function)


c: Any = _Functions()

_EXCEPTIONS: dict[int, type[Exception]] = {
    errno.EINVAL: ValueError,
    errno.ERANGE: ValueError,
    errno.EOVERFLOW: ValueError,
    errno.EBADMSG: ValueError,
    errno.ENOTSUP: ValueError,
    errno.EXDEV: ValueError,
    errno.ENODATA: EOFError,
    errno.ENOMEM: MemoryError,
    errno.ENODEV: RuntimeError,
    errno.ECHILD: RuntimeError,
}


def version() -> str:
    return str(c.version().decode())


def last_error() -> str:
    return str(c.last_error().decode(errors="backslashreplace"))


def exception(result: int, sentence: str) -> Exception:
    kind = _EXCEPTIONS.get(-result)
    return kind(sentence) if kind else OSError(-result, sentence)


def check(result: int) -> None:
    if result:
        raise exception(result, last_error())


def deadline_in(timeout: float | None) -> float | None:
    return None if timeout is None else time.monotonic() + timeout


def wait(call: Callable[[int], int], deadline: float | None = None) -> int:
    """Repeats a call that takes a timeout, until it has another result or the deadline passes."""
    while True:
        left = _SLICE_NS if deadline is None else (deadline - time.monotonic()) * 1e9
        result = call(int(max(0, min(left, _SLICE_NS))))
        if result != -errno.ETIMEDOUT or left < _SLICE_NS:
            return result


def unsigned(name: str, value: SupportsIndex, least: int = 0, bits: int = 64) -> int:
    """ctypes would wrap what does not fit."""
    number = operator.index(value)
    if not least <= number < 1 << bits:
        raise ValueError(f"{name} must be from {least} to 2**{bits} - 1, not {number}")
    return number


def choice(name: str, value: str, choices: dict[str, int]) -> int:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
    return choices[value]


def _without_nul(encoded: bytes) -> bytes:
    if b"\0" in encoded:
        raise ValueError(f"{encoded[:200]!r} has a NUL in it")
    return encoded


def encode(text: str) -> bytes:
    if not isinstance(text, str):
        raise TypeError(f"names, keys and values must be str, not {text!r:.80}")
    return _without_nul(text.encode(errors="surrogateescape"))


def decode(text: bytes) -> str:
    return text.decode(errors="surrogateescape")


def encode_path(path: Path) -> bytes:
    return _without_nul(os.fsencode(path))


def encode_paths(paths: Path | Iterable[Path]) -> list[bytes]:
    if isinstance(paths, (str, bytes, os.PathLike)):
        return [encode_path(paths)]
    return [encode_path(path) for path in paths]


def array_of(kind: Any, items: Sequence[Any]) -> Any:
    return (kind * len(items))(*items)


_untrack = ctypes.PYFUNCTYPE(None, py_object)(("PyObject_GC_UnTrack", ctypes.pythonapi))

# Ctrl-C is lost if it strikes in a finalizer that is written in Python. One made by this is not.
_as_method = ctypes.PYFUNCTYPE(py_object, py_object)(("PyInstanceMethod_New", ctypes.pythonapi))


class Handle(c_void_p):
    """An object of the library's, which goes with the last reference. A call holds one too."""

    def __init__(self) -> None:
        # In a cycle, the collector would release it while other finalizers can still use it.
        _untrack(self)

    def made_by(self, function: Any, *arguments: Any) -> Any:
        check(function(*arguments, ctypes.byref(self)))
        return self


class BufferHandle(Handle):
    __del__ = _as_method(c.buffer_release)


class DeviceHandle(Handle):
    __del__ = _as_method(c.device_release)


class FileHandle(Handle):
    __del__ = _as_method(c.file_release)


class LoaderHandle(Handle):
    __del__ = _as_method(c.loader_release)


class PoolHandle(Handle):
    __del__ = _as_method(c.pool_release)


class QueueHandle(Handle):
    __del__ = _as_method(c.queue_release)


class StreamHandle(Handle):
    __del__ = _as_method(c.stream_release)


class TensorsHandle(Handle):
    __del__ = _as_method(c.tensors_release)


class TransferHandle(Handle):
    __del__ = _as_method(c.transfer_release)
