# SPDX-License-Identifier: MIT
"""What Python itself needs of URLs: whether one exists, what is under it, and a file object."""

import io
import os
import re
import shutil
import tempfile
from typing import IO, Any, AnyStr

from .. import _core as core
from . import credentials

_COPIED_AT_ONCE = 16 << 20
_ONE_SLASH = re.compile(rb"(https?|s3|hf):/(?!/)", re.IGNORECASE)

credentials.install()


def is_url(path: str | bytes) -> bool:
    return core.is_url(os.fsencode(path))


def is_http(path: str | bytes) -> bool:
    """Only such a URL has a password and a query, and it cannot be listed or written."""
    return os.fsencode(path).lower().startswith((b"http://", b"https://"))


def refuse_lost_slash(path: bytes) -> None:
    """Taken as a local path, it would have a checkpoint for S3 saved in a folder named "s3:"."""
    if match := _ONE_SLASH.match(path):
        raise ValueError(
            f"a path that starts with {match[0].decode()!r} is a URL that has lost a slash, as in "
            "pathlib; give a URL as a string, or a local path from the root"
        )


def show(value: object) -> str:
    """Gives the start of an argument's repr(), without the secrets of any URL in it."""
    return core.redact(repr(value)[:8192].encode(errors="replace")).decode()[:80]


class _UrlWithSecrets(bytes):
    """The library gets all its bytes, and a message gets it without its password and query."""

    def decode(self, encoding: str = "utf-8", errors: str = "strict") -> str:
        return core.redact(self).decode(encoding, errors)

    def __repr__(self) -> str:
        return repr(core.redact(self))


def hide_secrets(path: bytes) -> bytes:
    """Encodes the spaces of a URL with secrets, which would seem to end at one."""
    if not is_http(path):
        return path
    encoded = path.replace(b" ", b"%20").replace(b"\n", b"%0A")
    return path if core.redact(encoded) == encoded else _UrlWithSecrets(encoded)


def folder_url(url: bytes) -> str:
    """Gives a URL to which names can be joined, and which messages can show."""
    hidden = hide_secrets(url)
    if isinstance(hidden, _UrlWithSecrets):
        shown = os.fsdecode(hidden)
        raise ValueError(f"a checkpoint's URL can have no password and no query; use {shown!r}")
    return os.fsdecode(url).rstrip("/")


def exists(path: str | bytes) -> bool:
    """Takes any path. A server that fails or refuses has not said no, so that raises."""
    if not is_url(path):
        return os.path.exists(path)
    try:
        core.query_url(os.fsencode(path))
    except FileNotFoundError:
        return False
    return True


def is_directory(path: bytes) -> bool:
    """Takes any path, and raises as exists() does."""
    try:
        return core.query_url(path)[0] if is_url(path) else os.path.isdir(path)
    except FileNotFoundError:
        return False


def version_of(url: bytes) -> int:
    return core.query_url(url)[2]


def list_directory(url: bytes) -> list[tuple[bytes, bool]]:
    """The URL of each entry, and whether it is a directory. A missing directory has none."""
    try:
        return [entry[:2] for entry in core.list_url(url)]
    except FileNotFoundError:
        return []


# The next four take any path, as their namesakes in os do.


def listdir(path: str) -> list[str]:
    if not is_url(path):
        return os.listdir(path)
    return [os.fsdecode(os.path.basename(url)) for url, _ in list_directory(os.fsencode(path))]


def getsize(path: str) -> int:
    return core.query_url(os.fsencode(path))[1] if is_url(path) else os.path.getsize(path)


def getmtime(path: str) -> float:
    if not is_url(path):
        return os.path.getmtime(path)
    folder, name = os.path.split(os.fsencode(path))
    return max((at for url, _, at in core.list_url(folder) if url.endswith(b"/" + name)), default=0)


def realpath(path: AnyStr) -> AnyStr:
    return path if is_url(path) else os.path.realpath(path)


class _RemoteFile(io.RawIOBase):
    def __init__(self, url: bytes) -> None:
        self._file = core.open_file(url, 0)
        self._position = 0
        self.name = os.fsdecode(hide_secrets(url))

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origins = {os.SEEK_SET: 0, os.SEEK_CUR: self._position}
        offset += core.measure_file(self._file) if whence == os.SEEK_END else origins[whence]
        if offset < 0:
            raise ValueError(f"cannot seek to {offset} in {self.name}")
        self._position = offset
        return offset

    def readall(self) -> bytes:
        data = core.read_file(self._file, self._position, core.measure_file(self._file))
        self._position += len(data)
        return data

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")
        data = core.read_file(self._file, self._position, len(view))
        view[: len(data)] = data
        self._position += len(data)
        return len(data)


def open_binary(path: str | bytes) -> IO[bytes]:
    """Opens a path or one version of a URL, for a format's own library to read."""
    return io.BufferedReader(_RemoteFile(os.fsencode(path))) if is_url(path) else open(path, "rb")


def open_copy(url: bytes) -> IO[bytes]:
    """Fetches all of a URL into a file without a name, for a library that needs a descriptor."""
    copy = tempfile.TemporaryFile(dir=os.environ.get("TMPDIR") or "/var/tmp")  # noqa: SIM115
    try:
        with open_binary(url) as source:
            shutil.copyfileobj(source, copy, _COPIED_AT_ONCE)
        copy.seek(0)
    except BaseException:
        copy.close()
        raise
    return copy
