# SPDX-License-Identifier: MIT
"""The folder of a checkpoint, and the series of folders that keep= makes."""

import contextlib
import errno
import fnmatch
import json
import os
import re
import sys
import time
import warnings
from collections.abc import Iterator
from typing import Any

from .. import _core as core
from .. import _urls as urls

MANIFEST = "state.json"
_FORMAT, _VERSION = "pinstage-state", 1
_SUFFIXES = {False: "safetensors", True: "packed"}
_SHARD_GLOBS = tuple(
    f"tensors-{'[0-9a-f]' * 8}-[0-9]*-of-[0-9]*.{suffix}" for suffix in _SUFFIXES.values()
)
_SHARD = re.compile("|".join(map(fnmatch.translate, _SHARD_GLOBS)))
_NUMBERED = re.compile(r"state-([0-9]{6}|[1-9][0-9]{6,})")

# A checkpoint that is older than this is from an earlier run, whose ranks may have been others.
_STARTED = time.time()

Manifest = dict[str, Any]


def _is_shard(name: str) -> bool:
    return bool(_SHARD.match(name)) and "/" not in name and "\0" not in name


def _is_leftover(name: str) -> bool:
    return _is_shard(name) or (name.startswith(".") and ".pinstage-" in name)


def read_manifest(folder: str) -> Manifest:
    """Raises ValueError for a file that is damaged, another program's, or of a later version."""
    path = os.path.join(folder, MANIFEST)
    with urls.open_binary(path) as file:
        try:
            manifest = json.load(file)
        except (ValueError, RecursionError) as error:
            raise ValueError(f"{path} is not valid JSON ({error}); use another copy") from None
    if not isinstance(manifest, dict) or manifest.get("format") != _FORMAT:
        raise ValueError(f"{path} was not written by save_state(); check the path")
    if manifest.get("version") != _VERSION:
        raise ValueError(
            f"{path} has version {manifest.get('version')!r:.20} of the layout, and this release "
            f"knows version {_VERSION}; update pinstage"
        )
    files = manifest.get("files") if "state" in manifest else None
    if not isinstance(files, list) or not all(type(n) is str and _is_shard(n) for n in files):
        raise ValueError(f"{path} lacks a state, or a list of shards; use another copy")
    return manifest


def _numbered(folder: str) -> dict[int, str]:
    """Maps the number of each folder of a series to its path, oldest first."""
    matches = filter(None, map(_NUMBERED.fullmatch, urls.listdir(folder)))
    return dict(sorted((int(match[1]), os.path.join(folder, match[0])) for match in matches))


def _has_manifest(folder: str) -> bool:
    """A failing disk must not pass for a folder without a checkpoint."""
    if urls.is_url(folder):
        return urls.exists(os.path.join(folder, MANIFEST))
    try:
        os.lstat(os.path.join(folder, MANIFEST))
    except (FileNotFoundError, NotADirectoryError):
        return False
    return True


def find_checkpoint(path: str) -> str:
    """Gives the folder itself, or the newest checkpoint of its series."""
    if _has_manifest(path):
        return path
    if os.path.isfile(path):
        raise NotADirectoryError(
            errno.ENOTDIR, f"{path} is a file; give a checkpoint's folder, or use load_file()"
        )
    if urls.is_http(path):  # A run would take FileNotFoundError as the sign to start afresh.
        raise OSError(
            errno.ENOTSUP,
            f"{path} has no {MANIFEST}, and HTTP has no listings in which to find a series; give "
            "the URL of one checkpoint",
        )
    searched: dict[int, str] = {}
    can_list = urls.is_url(path) or os.path.lexists(path)
    # A save may add a checkpoint after the listing, and remove those that are in it.
    while can_list and (series := _numbered(path)) != searched:
        for folder in reversed(series.values()):
            if _has_manifest(folder):
                return folder
        searched = series
    raise FileNotFoundError(errno.ENOENT, f"there is no checkpoint at {path}; check the path")


def _taken(path: str, cause: str) -> OSError:
    return FileExistsError(errno.EEXIST, f"cannot save a checkpoint at {path}: {cause}")


def _check_folder(path: str, keep: int | None) -> None:
    if urls.is_http(path):
        raise OSError(errno.EROFS, f"{path} can only be read; save to a path or to s3://")
    if not urls.is_url(path) and not os.path.lexists(path):
        return
    if not urls.is_url(path) and not os.path.isdir(path):
        raise _taken(path, "it is not a folder; choose another path")
    if _has_manifest(path):
        if keep:
            raise _taken(path, f"it has a {MANIFEST} of its own; give keep= another folder")
    elif not keep:
        strangers = [n for n in urls.listdir(path) if not _is_leftover(n) and n != "lost+found"]
        if any(map(_NUMBERED.fullmatch, strangers)):
            raise _taken(path, "it holds a series of checkpoints; pass keep=")
        if strangers:
            cause = f"it holds {min(strangers)!r} and no checkpoint; choose a new or empty folder"
            raise _taken(path, cause)


def _own_rank() -> int | None:
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return int(distributed.get_rank())
    return None


def _check_rank(path: str, folder: str, manifest: Manifest) -> None:
    """Ranks that take turns would never meet at the lock, and each would lose its state."""
    theirs, ours = manifest.get("rank"), _own_rank()
    if None in (theirs, ours) or theirs == ours:
        return
    if urls.getmtime(os.path.join(folder, MANIFEST)) > _STARTED:
        raise _taken(
            path,
            f"rank {theirs!r:.20} saves there, and this is rank {ours}; save on one rank, give "
            "each rank its own path, or use pinstage.dcp",
        )


def _begin_set(folder: str, globs: tuple[str, ...] = _SHARD_GLOBS) -> core.FileSet:
    encoded = tuple(map(str.encode, globs))
    return core.create_file_set(os.fsencode(folder), MANIFEST.encode(), encoded)


def _remove_checkpoint(folder: str) -> None:
    """The manifest goes first, so no part of a checkpoint looks whole. Others' files stay."""
    with contextlib.closing(_begin_set(folder)) as files:
        files.commit(None)
    if not urls.is_url(folder) and not os.listdir(folder):
        os.rmdir(folder)


def _remove_dead(series: dict[int, str]) -> None:
    """A store has no locks, so there a dead save cannot be told from one that is under way."""
    for folder in (each for each in series.values() if not urls.is_url(each)):
        with contextlib.suppress(OSError):  # What cannot be removed does no harm.
            if not os.path.islink(folder) and not _has_manifest(folder):
                names = os.listdir(folder)
                if not names or any(map(_is_leftover, names)):
                    _remove_checkpoint(folder)


def _is_of_series(folder: str, number: int) -> bool:
    """A checkpoint that was saved under this name, copied or linked here is somebody else's."""
    try:
        return not os.path.islink(folder) and read_manifest(folder).get("number") == number
    except ValueError:
        return False


@contextlib.contextmanager
def _warning_of_failure(folder: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        message = f"an old checkpoint in {folder} cannot be removed: {error}"
        warnings.warn(message, RuntimeWarning, stacklevel=1)


def _make_parents(path: str) -> list[str]:
    """Gives the folders that have got a new entry."""
    changed, parent = [], os.path.dirname(path)
    while not os.path.lexists(parent):
        parent = os.path.dirname(parent)
        changed.append(parent)
    if changed:
        os.makedirs(os.path.dirname(path), exist_ok=True)
    return changed


def _sync_folder(folder: str) -> None:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:
            raise
    finally:
        os.close(descriptor)


class Draft:
    """A checkpoint that is being written. It must be closed, also if begin() fails."""

    def __init__(self, path: str, keep: int | None) -> None:
        self._path, self._keep, self._tag = path, keep, os.urandom(4).hex()
        self._manifest: Manifest = {"format": _FORMAT, "version": _VERSION}
        self._files: list[str] = []
        self._unsynced: list[str] = []
        self._sets: list[core.FileSet] = []  # The checkpoint's set comes before its series'.

    def begin(self) -> None:
        _check_folder(self._path, self._keep)
        self._unsynced = [] if urls.is_url(self._path) else _make_parents(self._path)
        if (rank := _own_rank()) is not None:
            self._manifest["rank"] = rank
        if self._keep:
            self._begin_in_series()
        else:
            self._begin_alone()

    def _begin_alone(self) -> None:
        self._sets.append(_begin_set(self._path))
        live = []
        if _has_manifest(self._path):
            try:
                old = read_manifest(self._path)
            except ValueError as error:
                raise _taken(self._path, str(error)) from None
            _check_rank(self._path, self._path, old)
            live = old["files"]
        if any(_is_leftover(n) and "tensors-" in n and n not in live for n in self._list()):
            self._sets[0].sweep(tuple(map(os.fsencode, live)))

    def _list(self) -> list[str]:
        return urls.listdir(os.fsdecode(self._sets[0].directory()))

    def _begin_in_series(self) -> None:
        """As a set without files, the series is locked, and appears with its first checkpoint."""
        self._sets.append(_begin_set(self._path, ()))
        _check_folder(self._path, self._keep)
        folder = os.fsdecode(self._sets[0].directory())
        series = _numbered(folder)
        self._manifest["number"] = number = max(series, default=0) + 1
        if "rank" in self._manifest:
            with contextlib.suppress(FileNotFoundError, ValueError):
                newest = find_checkpoint(folder)
                _check_rank(self._path, newest, read_manifest(newest))
        _remove_dead(series)
        new = os.path.join(folder, f"state-{number:06}")
        self._sets.insert(0, _begin_set(new))
        # A store has no lock, and the set would replace what was committed since the listing.
        if urls.is_url(new) and _has_manifest(new):
            raise OSError(
                errno.EBUSY,
                f"another save to {self._path} was committed meanwhile; give each writer a path "
                "of its own",
            )

    def add_shard(self, count: int, pack: bool) -> bytes:
        """Gives the path of the next of so many shards."""
        name = f"tensors-{self._tag}-{len(self._files) + 1:05}-of-{count:05}.{_SUFFIXES[pack]}"
        self._files.append(name)
        return self._sets[0].add(name.encode())

    def commit(self, tree: Any) -> None:
        manifest = self._manifest | {"files": self._files, "state": tree}
        text = json.dumps(manifest, separators=(",", ":"), allow_nan=False, check_circular=False)
        for folder in self._unsynced:
            _sync_folder(folder)
        self._sets[0].commit(text.encode() + b"\n")
        if self._keep:
            self._sets.pop(0).close()
            self._sets[0].commit(None)
            self._remove_old(self._keep)

    def _remove_old(self, keep: int) -> None:
        """The new checkpoint is durable, so a failure here is not that of the save."""
        with _warning_of_failure(self._path):
            series = [each for each in _numbered(self._path).items() if _has_manifest(each[1])]
            for number, folder in series[:-keep]:
                with _warning_of_failure(self._path):  # The later ones must go all the same.
                    if _is_of_series(folder, number):
                        _remove_checkpoint(folder)

    def close(self) -> None:
        while self._sets:
            self._sets.pop(0).close()
