# SPDX-License-Identifier: MIT
"""Packed files of any original, as pinstage-packed(7) specifies them, with plain blocks."""

import struct
from pathlib import Path

import numpy as np

MAGIC = b"\x89PSPACK\n"
BLOCK = 32768


def checksum(data):
    words = np.frombuffer(data, "<u8")
    x = words + np.arange(1, len(words) + 1, dtype="u8") * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ x >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ x >> 27) * np.uint64(0x94D049BB133111EB)
    return int((x ^ x >> 31).sum())


def pack_plainly(original, packed=None):
    """Without a second path, the packed file takes the original's place."""
    data = Path(original).read_bytes()
    padded = data + bytes(-len(data) % 32)
    starts = range(0, len(padded), BLOCK)
    header = struct.pack("<8sII3Q", MAGIC, 1, 0, len(data), 1, len(starts))
    header += struct.pack("<Q", checksum(header))
    index = struct.pack("<2Q", len(data), 0)
    for start in starts:
        block = padded[start : start + BLOCK]
        index += struct.pack("<2Q", len(header) + start + len(block), checksum(block))
    footer = struct.pack("<Q8s", checksum(header + index), MAGIC)
    packed = Path(packed or original)
    packed.unlink(missing_ok=True)
    packed.write_bytes(header + padded + index + footer)
    return packed
