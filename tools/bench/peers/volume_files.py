# SPDX-License-Identifier: MIT
"""A noisy 16-bit volume, as a Zarr array and an HDF5 dataset that hold the same chunks."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import hdf5plugin
import numcodecs
import numpy as np
import zarr

CHUNK = (64, 128, 128)
CHUNK_BYTES = 2 << 20
CODECS = ("zstd", "Blosc-LZ4")
DATASET = "volume"


class Volume(NamedTuple):
    codec: str
    values: Any
    chunks: list[bytes]
    zarr: str
    hdf5: str


def box(corner: Any, shape: tuple[int, ...]) -> tuple[slice, ...]:
    return tuple(slice(int(at), int(at) + size) for at, size in zip(corner, shape, strict=True))


def _corners(shape: tuple[int, ...]) -> list[tuple[int, ...]]:
    return list(itertools.product(*map(range, (0, 0, 0), shape, CHUNK)))


def make_values(mib: int, threads: int) -> Any:
    """Each chunk has a camera's noise on a level of its own, so that no two are alike."""
    side = 1024 if mib >= 1024 else 256
    values = np.empty((max(2, mib * 8192 // side**2) * CHUNK[0], side, side), "uint16")
    noise = np.random.default_rng(0).normal(1000, 30, CHUNK_BYTES).astype("uint16")

    def fill(number: int, corner: tuple[int, ...]) -> None:
        part = noise[number * 997 % (CHUNK_BYTES // 2) :][: CHUNK_BYTES // 2]
        values[box(corner, CHUNK)] = part.reshape(CHUNK) + number % 4096

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(fill, itertools.count(), _corners(values.shape)))
    return values


def _settings(codec: str) -> tuple[Any, Any, Any]:
    """The same codec for numcodecs, zarr-python and h5py."""
    if codec == "zstd":
        return numcodecs.Zstd(3), zarr.codecs.ZstdCodec(level=3), hdf5plugin.Zstd(3)
    return (
        numcodecs.Blosc("lz4", 5, numcodecs.Blosc.SHUFFLE),
        zarr.codecs.BloscCodec(cname="lz4", clevel=5, shuffle="shuffle"),
        hdf5plugin.Blosc("lz4", 5, hdf5plugin.Blosc.SHUFFLE),
    )


def write(values: Any, codec: str, directory: Path, threads: int) -> Volume:
    encoder, for_zarr, for_hdf5 = _settings(codec)
    folder, file = directory / "volume.zarr", directory / "volume.h5"
    layout = {"shape": values.shape, "dtype": values.dtype, "chunks": CHUNK}
    zarr.create_array(str(folder), compressors=for_zarr, **layout)

    def store(corner: tuple[int, ...]) -> bytes:
        chunk = bytes(encoder.encode(np.ascontiguousarray(values[box(corner, CHUNK)])))
        path = folder.joinpath("c", *map(str, np.floor_divide(corner, CHUNK)))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(chunk)
        return chunk

    corners = _corners(values.shape)
    with ThreadPoolExecutor(threads) as pool:
        chunks = list(pool.map(store, corners))
    with h5py.File(file, "w") as output:
        dataset = output.create_dataset(DATASET, **layout, **for_hdf5)
        for corner, chunk in zip(corners, chunks, strict=True):
            dataset.id.write_direct_chunk(corner, chunk)
    return Volume(codec, values, chunks, str(folder), str(file))
