# SPDX-License-Identifier: MIT
"""Uses whichever pinstage Python finds: loads a model, packs it, and compresses a volume.

usage: use.py MODEL.safetensors
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy

import pinstage


def stored_bytes(path):
    data = Path(path).read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8:start])
    header.pop("__metadata__", None)
    places = {name: entry["data_offsets"] for name, entry in header.items()}
    return {name: data[start + first : start + end] for name, (first, end) in places.items()}


def load(path):
    return pinstage.load_file(path, device="cpu", framework="numpy")


with tempfile.TemporaryDirectory() as folder:
    pinstage.save_file(load(sys.argv[1]), f"{folder}/packed", pack=True)
    loaded = {name: tensor.tobytes() for name, tensor in load(f"{folder}/packed").items()}
    assert loaded == stored_bytes(sys.argv[1])

    volume = numpy.arange(24_000, dtype="uint16").reshape(20, 30, 40)
    pinstage.save_zarr(volume, f"{folder}/volume.zarr", chunks=(8, 8, 8), compression="zstd")
    array = pinstage.Array(f"{folder}/volume.zarr", device="cpu", framework="numpy")
    assert numpy.array_equal(array.read(), volume)

print(f"{pinstage.__file__} has loaded {len(loaded)} tensors")
