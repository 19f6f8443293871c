# SPDX-License-Identifier: MIT
"""The contenders of volumes.py. Each prepares what a program would keep, and gives one round."""

import collections
import ctypes
import functools
import itertools
import mmap
import multiprocessing
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import h5py
import numpy as np
import torch
import zarr

import pinstage
from volume_files import CHUNK, CHUNK_BYTES, DATASET, Volume, box

PATCH = (96, 96, 96)
BATCH = 8
BATCHES_AHEAD = 4

# A round gives a tensor on the device, and the corner of each patch if that is a batch.
Round = Callable[[], tuple[Any, Any]]


class Setting(NamedTuple):
    volume: Volume
    device: str
    threads: int
    cache_bytes: int
    patches: int  # in a round

    @property
    def has_gpu(self) -> bool:
        return self.device != "cpu"


def _decompressor(codec: str) -> Callable[[Any, bytes], int]:
    """Calls the system's library, which pinstage uses too. ctypes lets go of the GIL."""
    size = ctypes.c_size_t
    if codec == "zstd":
        zstd = ctypes.CDLL("libzstd.so.1")
        zstd.ZSTD_createDCtx.restype = ctypes.c_void_p
        context = ctypes.c_void_p(zstd.ZSTD_createDCtx())
        decompress = functools.partial(zstd.ZSTD_decompressDCtx, context)
        return lambda out, chunk: int(decompress(out, size(CHUNK_BYTES), chunk, size(len(chunk))))
    blosc = ctypes.CDLL("libblosc.so.1")
    return lambda out, chunk: int(blosc.blosc_decompress_ctx(chunk, out, size(CHUNK_BYTES), 1))


def codec_alone(setting: Setting) -> Round:
    """Reads no file and copies nothing: each thread decompresses into one buffer of its own."""
    pool, volume = ThreadPoolExecutor(setting.threads), setting.volume
    decompressors = [_decompressor(volume.codec) for _ in range(setting.threads)]
    buffers = [ctypes.create_string_buffer(CHUNK_BYTES) for _ in range(setting.threads)]

    def drain(decompress: Callable[[Any, bytes], int], out: Any, chunks: Iterator[bytes]) -> int:
        return sum(decompress(out, chunk) for chunk in chunks)

    def run() -> tuple[None, None]:
        shared = itertools.repeat(iter(volume.chunks))
        if sum(pool.map(drain, decompressors, buffers, shared)) != volume.values.nbytes:
            raise ValueError("the library refused a chunk")
        return None, None

    return run


def _open_pinstage(setting: Setting, hdf5: bool) -> pinstage.Array:
    path, name = (setting.volume.hdf5, DATASET) if hdf5 else (setting.volume.zarr, None)
    return pinstage.Array(path, name=name, device=setting.device)


def whole_by_pinstage(setting: Setting, hdf5: bool = False) -> Round:
    pinstage.configure(threads=setting.threads, chunk_cache_bytes=setting.cache_bytes)
    return lambda: (_open_pinstage(setting, hdf5).read(), None)


def _open_tensorstore(setting: Setting, cache_bytes: int) -> Any:
    import tensorstore

    context = {
        "data_copy_concurrency": {"limit": setting.threads},
        "file_io_concurrency": {"limit": setting.threads},
        "cache_pool": {"total_bytes_limit": cache_bytes},
    }
    store = {"driver": "file", "path": setting.volume.zarr}
    spec = {"driver": "zarr3", "kvstore": store, "context": context, "recheck_cached_data": False}
    return tensorstore.open(spec).result()


def _read_into(source: Any, host: Any) -> Any:
    import tensorstore

    return tensorstore.array(host.numpy(), copy=False, write=True).write(source)


def _host_tensor(setting: Setting, shape: tuple[int, ...]) -> Any:
    return torch.empty(shape, dtype=torch.uint16, pin_memory=setting.has_gpu)


def whole_by_tensorstore(setting: Setting) -> Round:
    def run() -> tuple[Any, None]:
        values = _open_tensorstore(setting, 0).read().result()
        return torch.from_numpy(values).to(setting.device), None

    return run


def whole_by_tensorstore_pinned(setting: Setting) -> Round:
    """Pinning the host's copy of the volume is not timed."""
    host = _host_tensor(setting, setting.volume.values.shape)

    def run() -> tuple[Any, None]:
        _read_into(_open_tensorstore(setting, 0), host).result()
        return host.to(setting.device, non_blocking=True), None

    return run


def _open_zarr(setting: Setting, threads: int) -> Any:
    zarr.config.set({"async.concurrency": 2 * threads, "threading.max_workers": threads})
    return zarr.open_array(setting.volume.zarr, mode="r")


def whole_by_zarr(setting: Setting) -> Round:
    def run() -> tuple[Any, None]:
        return torch.from_numpy(_open_zarr(setting, setting.threads)[:]).to(setting.device), None

    return run


def _open_hdf5(setting: Setting, cache_bytes: int) -> Any:
    return h5py.File(setting.volume.hdf5, rdcc_nbytes=cache_bytes, rdcc_nslots=10007)[DATASET]


def whole_by_h5py(setting: Setting) -> Round:
    """h5py decompresses under one lock, so processes read slabs into shared, pinned memory."""
    shape, context = setting.volume.values.shape, multiprocessing.get_context("fork")
    host = np.frombuffer(mmap.mmap(-1, setting.volume.values.nbytes), "uint16").reshape(shape)
    corners = list(itertools.product(range(0, shape[0], CHUNK[0]), range(0, shape[1], CHUNK[1])))
    barrier = context.Barrier(setting.threads + 1)

    def serve(worker: int) -> None:
        dataset = _open_hdf5(setting, 0)
        while True:
            barrier.wait()
            for corner in corners[worker :: setting.threads]:
                slab = box(corner, CHUNK[:2])
                dataset.read_direct(host, slab, slab)
            barrier.wait()

    def run() -> tuple[Any, None]:
        barrier.wait()
        barrier.wait()
        return torch.from_numpy(host).to(setting.device), None

    for worker in range(setting.threads):
        context.Process(target=serve, args=(worker,), daemon=True).start()
    if setting.has_gpu:
        torch.cuda.check_error(
            torch.cuda.cudart().cudaHostRegister(host.ctypes.data, host.nbytes, 0)
        )
    return run


def patches_by_pinstage(setting: Setting, hdf5: bool = False) -> Round:
    pinstage.configure(threads=setting.threads, chunk_cache_bytes=setting.cache_bytes)
    patches = pinstage.Patches(_open_pinstage(setting, hdf5), PATCH, count=setting.patches)
    loader = pinstage.Loader(patches, BATCH, device=setting.device)

    def run() -> tuple[Any, Any]:
        batch, corners = collections.deque(((each, loader.corners) for each in loader), 1)[0]
        return batch, [corner.start for corner in corners if corner]

    return run


class _Corners(list[Any]):
    """The corners of a round's patches, which draw() replaces."""

    def draw(self, setting: Setting) -> None:
        places = np.subtract(setting.volume.values.shape, PATCH) + 1
        self[:] = np.random.default_rng().integers(0, places, (setting.patches, 3)).tolist()


def patches_by_tensorstore(setting: Setting) -> Round:
    store, corners = _open_tensorstore(setting, setting.cache_bytes), _Corners()
    hosts = [_host_tensor(setting, (BATCH, *PATCH)) for _ in range(BATCHES_AHEAD)]

    def start(number: int) -> list[Any]:
        rows = zip(corners[number * BATCH :], hosts[number % BATCHES_AHEAD], strict=False)
        return [_read_into(store[box(corner, PATCH)], row) for corner, row in rows]

    def run() -> tuple[Any, Any]:
        corners.draw(setting)
        pending = collections.deque(map(start, range(BATCHES_AHEAD)))
        for number in range(setting.patches // BATCH):
            for future in pending.popleft():
                future.result()
            batch = hosts[number % BATCHES_AHEAD].to(setting.device)
            pending.append(start(number + BATCHES_AHEAD))
        return batch, corners[-BATCH:]

    return run


class _PatchDataset:
    """Each worker opens the array for itself. PyTorch collates signed numbers only."""

    def __init__(self, open_array: Callable[[], Any]) -> None:
        self._array = functools.cache(open_array)

    def __getitem__(self, corner: list[int]) -> Any:
        return self._array()[box(corner, PATCH)].view("int16")


def _patches_by_workers(setting: Setting, open_array: Callable[[], Any]) -> Round:
    corners = _Corners()
    loader = torch.utils.data.DataLoader(
        _PatchDataset(open_array),
        BATCH,
        sampler=corners,
        num_workers=setting.threads,
        pin_memory=setting.has_gpu,
        persistent_workers=True,
        multiprocessing_context="fork",
    )

    def run() -> tuple[Any, Any]:
        corners.draw(setting)
        for host in loader:
            batch = host.to(setting.device, non_blocking=True)
        return batch.view(torch.uint16), corners[-BATCH:]

    return run


def patches_by_zarr(setting: Setting) -> Round:
    return _patches_by_workers(setting, lambda: _open_zarr(setting, 1))


def patches_by_h5py(setting: Setting) -> Round:
    share = setting.cache_bytes // setting.threads
    return _patches_by_workers(setting, lambda: _open_hdf5(setting, share))


CONTENDERS: dict[str, dict[str, Callable[[Setting], Round]]] = {
    "whole": {
        "pinstage": whole_by_pinstage,
        "codec alone": codec_alone,
        "TensorStore": whole_by_tensorstore,
        "TensorStore, pinned": whole_by_tensorstore_pinned,
        "zarr-python": whole_by_zarr,
        "h5py": whole_by_h5py,
        "pinstage, HDF5": functools.partial(whole_by_pinstage, hdf5=True),
    },
    "patches": {
        "pinstage": patches_by_pinstage,
        "TensorStore": patches_by_tensorstore,
        "zarr-python": patches_by_zarr,
        "h5py": patches_by_h5py,
        "pinstage, HDF5": functools.partial(patches_by_pinstage, hdf5=True),
    },
}
