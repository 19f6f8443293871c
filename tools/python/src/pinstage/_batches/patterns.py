# SPDX-License-Identifier: MIT
"""Glob and brace patterns among the paths of a data set."""

import errno
import fnmatch
import glob
import os
import re
from collections.abc import Iterable, Iterator

from .. import _urls as urls
from .._arguments import Path, encode_paths

_SPECIAL = re.compile(rb"[*?[{]")
_WILDCARD = re.compile(rb"[*?[]")
_RANGE = re.compile(rb"(\d+)\.\.(\d+)(?:\.\.([1-9]\d*))?")


def _numbers(first: bytes, last: bytes, step: bytes | None) -> Iterator[bytes]:
    """As in a shell, a leading zero at either end gives all numbers the same width."""
    is_padded = any(len(end) > 1 and end.startswith(b"0") for end in (first, last))
    width = max(len(first), len(last)) if is_padded else 0
    sign = 1 if int(first) <= int(last) else -1
    for number in range(int(first), int(last) + sign, sign * int(step or 1)):
        yield b"%0*d" % (width, number)


def _read_braces(pattern: bytes, start: int) -> tuple[Iterable[bytes], int] | None:
    """The alternatives of the braces that open at start, and their end. None if they are text."""
    depth, cuts = 0, [start]
    for at in range(start, len(pattern)):
        character = pattern[at : at + 1]
        depth += (character == b"{") - (character == b"}")
        if depth == 1 and character == b",":
            cuts.append(at)
        elif depth == 0 and len(cuts) > 1:
            return [pattern[a + 1 : b] for a, b in zip(cuts, [*cuts[1:], at], strict=True)], at + 1
        elif depth == 0:
            ends = _RANGE.fullmatch(pattern, start + 1, at)
            return (_numbers(*ends.groups()), at + 1) if ends else None
    return None


def _expand_braces(pattern: bytes) -> Iterator[bytes]:
    """Names come one at a time, so that a mistyped range ends at its first missing file."""
    for opening in re.finditer(rb"\{", pattern):
        if braces := _read_braces(pattern, opening.start()):
            before, after = pattern[: opening.start()], pattern[braces[1] :]
            for alternative in braces[0]:
                yield from (before + rest for rest in _expand_braces(alternative + after))
            return
    yield pattern


def _split_at_real_directory(pattern: bytes) -> tuple[bytes, bytes]:
    """The name of a directory that exists is no pattern, whatever characters it has."""
    end = pattern.rfind(b"/")
    while end > 0 and not os.path.isdir(pattern[:end]):
        end = pattern.rfind(b"/", 0, end)
    return pattern[: end + 1], pattern[end + 1 :]


def _match_wildcards(name: bytes) -> list[bytes]:
    if os.path.lexists(name):
        return [name]
    directory, rest = _split_at_real_directory(name)
    if not _WILDCARD.search(rest):
        return []
    found = set(glob.iglob(glob.escape(directory) + rest, recursive=True))
    return sorted(path for path in found if not os.path.isdir(path))


def _match(pattern: bytes) -> Iterator[bytes]:
    directory, rest = _split_at_real_directory(pattern)
    for name in (directory + each for each in _expand_braces(rest)):
        found = _match_wildcards(name)
        if not found:
            whole = "" if name == pattern else f" {os.fsdecode(pattern)!r} at"
            raise FileNotFoundError(errno.ENOENT, f"No file matches{whole}", os.fsdecode(name))
        yield from found


def _match_below(prefix: bytes, parts: list[bytes]) -> Iterator[bytes]:
    """As on a disk, ** is any number of folders, and a wildcard passes over hidden names."""
    part, rest = parts[0], parts[1:]
    if rest and not _WILDCARD.search(part):
        yield from _match_below(prefix + b"/" + part, rest)
        return
    if part == b"**":
        yield from _match_below(prefix, rest or [b"*"])
    for url, is_directory in urls.list_directory(prefix):
        name = url.rpartition(b"/")[2]
        if name.startswith(b".") and not part.startswith(b"."):
            continue
        if part == b"**":
            yield from _match_below(url, parts) if is_directory else ()
        elif is_directory == bool(rest) and fnmatch.fnmatchcase(name, part):
            yield from _match_below(url, rest) if rest else [url]


def _match_url(pattern: bytes) -> Iterator[bytes]:
    """Plain HTTP has no listings, so there only braces are a pattern, and only before a query."""
    if urls.is_http(pattern):
        base, mark, query = pattern.partition(b"?")
        yield from (urls.hide_secrets(each + mark + query) for each in _expand_braces(base))
        return
    for name in _expand_braces(pattern):
        wildcard = _WILDCARD.search(name)
        if not wildcard or urls.exists(name):
            yield name
            continue
        cut = name.rfind(b"/", 0, wildcard.start())
        found = sorted(set(_match_below(name[:cut], name[cut + 1 :].split(b"/"))))
        if not found:
            raise FileNotFoundError(errno.ENOENT, "No file matches", os.fsdecode(name))
        yield from found


def expand_paths(paths: Path | Iterable[Path]) -> tuple[bytes, ...]:
    """Does what encode_paths() does, and puts the files that a pattern matches in its place.

    Braces keep the order in which they are written, and the matches of wildcards are sorted by
    their bytes, so the order is the same on every machine. A path that exists is no pattern.
    """
    expanded: list[bytes] = []
    for path in encode_paths(paths):
        if urls.is_url(path):
            expanded += _match_url(path)
        elif _SPECIAL.search(path) and not os.path.lexists(path):
            expanded += _match(path)
        else:
            expanded.append(path)
    return tuple(expanded)
