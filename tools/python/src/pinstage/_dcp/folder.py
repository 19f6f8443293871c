# SPDX-License-Identifier: MIT
"""A checkpoint's folder: the names in it, and the step from the old checkpoint to the new one."""

import contextlib
import errno
import fnmatch
import os
import uuid
from collections.abc import Iterable, Iterator

from .. import _core as core
from .. import _urls as urls
from .pickles import read_metadata

Path = str | os.PathLike[str]

METADATA = ".metadata"

# These match what a save of either writer leaves beside the metadata, also if it is killed.
_SHARDS = "__[0-9]*_*.distcp"
_GLOBS = _SHARDS, f".{_SHARDS}.pinstage-*", "__[0-9]*.metadata", "__[0-9]*.metadata.tmp"
_GLOBS_OF_METADATA = f"{METADATA}.tmp", f".{METADATA}.pinstage-*"

_SIGNATURE = b"torch.distributed.checkpoint.metadata"


def check_path(path: Path) -> str:
    """Gives an absolute path, as the process may change its directory before a save ends."""
    urls.refuse_lost_slash(os.fsencode(path))
    text = os.fsdecode(path)
    if urls.is_url(text):
        return urls.folder_url(os.fsencode(text))
    if not text or "://" in text:
        raise ValueError(f"{text!r} is neither a folder nor s3://; use PyTorch's classes for it")
    return text if os.path.isabs(text) else os.path.join(os.getcwd(), text)


def metadata_path(folder: str, rank: int | None = None) -> str:
    return os.path.join(folder, METADATA if rank is None else f"__{rank}{METADATA}")


def new_shard_name(rank: int) -> str:
    """No checkpoint has the name yet, so writing the shard harms none."""
    return f"__{rank}_{uuid.uuid4().hex}.distcp"


def _is_metadata(path: str) -> bool:
    """An empty file counts, since a crash can leave one of the stock writer's."""
    if not urls.is_url(path) and not os.path.isfile(path):
        return False
    with urls.open_binary(path) as file:
        start = file.read(256)
    return not start or _SIGNATURE in start


def _find_foreign_name(folder: str, names: list[str]) -> str | None:
    """Other files may lie beside a checkpoint, and are left alone."""
    if METADATA in names:
        return None if _is_metadata(metadata_path(folder)) else METADATA
    globs = *_GLOBS, *_GLOBS_OF_METADATA, "lost+found"
    known = {name for glob in globs for name in fnmatch.filter(names, glob)}
    return min(set(names) - known, default=None)


def _live_names(folder: str, names: list[str]) -> Iterable[str]:
    """Gives the files that the present checkpoint needs, and all of them if that is not known."""
    if METADATA not in names:
        return names if fnmatch.filter(names, "__*.metadata") else ()
    try:
        places = read_metadata(metadata_path(folder)).storage_data.values()
        return {os.path.normpath(place.relative_path) for place in places}
    except (ValueError, AttributeError):
        return names


def _make_durably(folder: str) -> None:
    if os.path.isdir(folder):
        return
    parent = os.path.dirname(folder)
    _make_durably(parent)
    os.makedirs(folder, exist_ok=True)
    # Some filesystems cannot sync a directory, and a parent need not be readable.
    with contextlib.suppress(OSError):
        descriptor = os.open(parent, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextlib.contextmanager
def _locked(folder: str) -> "Iterator[core.FileSet]":
    """The lock cannot span a save, since PyTorch does not tell a writer that a rank has failed."""
    globs = tuple(map(os.fsencode, (*_GLOBS, f"{METADATA}.tmp")))
    files = core.create_file_set(os.fsencode(folder), os.fsencode(METADATA), globs)
    try:
        yield files
    finally:
        files.close()


def prepare(folder: str) -> None:
    """Makes the folder or checks what it holds, and removes what dead saves have left."""
    if not urls.is_url(folder):
        _make_durably(os.path.abspath(folder))
    if foreign := _find_foreign_name(folder, urls.listdir(folder)):
        raise FileExistsError(
            errno.EEXIST,
            f"{folder!r} holds {foreign!r} and no distributed checkpoint; save to a new folder",
        )
    with _locked(folder) as files:
        files.sweep(tuple(map(os.fsencode, _live_names(folder, urls.listdir(folder)))))


def commit(folder: str, shards: Iterable[str], metadata: bytes) -> None:
    with _locked(folder) as files:
        for name in shards:
            if not urls.is_url(folder) and not os.path.isfile(os.path.join(folder, name)):
                raise FileNotFoundError(
                    errno.ENOENT,
                    f"the new shard {name!r} is not in {folder!r}; save to a folder that all "
                    "ranks share, and one save at a time",
                )
            files.keep(os.fsencode(name))
        files.commit(metadata)
