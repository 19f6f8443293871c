# SPDX-License-Identifier: MIT
"""Checking callers' arguments, and putting them in the form that the extension takes."""

import array
import operator
import os
from collections.abc import Iterable
from typing import SupportsIndex

Path = str | bytes | os.PathLike[str] | os.PathLike[bytes]


def unsigned(name: str, value: SupportsIndex, least: int = 0, bits: int = 64) -> int:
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


def encode_path(path: Path) -> bytes:
    return _without_nul(os.fsencode(path))


def encode_paths(paths: Path | Iterable[Path]) -> tuple[bytes, ...]:
    if isinstance(paths, (str, bytes, os.PathLike)):
        return (encode_path(paths),)
    return tuple(map(encode_path, paths))


def pack_numbers(numbers: Iterable[int]) -> bytes:
    """As an array of uint64_t."""
    return array.array("Q", numbers).tobytes()
