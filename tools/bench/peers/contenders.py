# SPDX-License-Identifier: MIT
"""How each contender is called, and the settings that its documentation offers."""

from collections.abc import Callable, Generator, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

CONDITIONS = ("cached", "tmpfs", "cold")
IN_MEMORY = ("cached", "tmpfs")
BATCH_SIZE = 1024

Tensors = dict[str, torch.Tensor]
Batches = Generator[torch.Tensor, None, None]


@dataclass(frozen=True)
class Variant:
    name: str
    arguments: Mapping[str, Any] = field(default_factory=dict)
    environment: Mapping[str, str] = field(default_factory=dict)
    # Direct I/O ignores the page cache, so trying it on a cached file only takes time.
    conditions: tuple[str, ...] = CONDITIONS


@dataclass(frozen=True)
class Contender:
    name: str
    # Imported before the timer starts. Its package gives the version.
    module: str
    call: Callable[..., Any]
    variants: tuple[Variant, ...] = (Variant("default"),)
    other_modules: tuple[str, ...] = ()  # These too are imported before the timer starts.

    @property
    def package(self) -> str:
        return self.module.partition(".")[0]


def load_pinstage(path: str, device: str) -> Tensors:
    import pinstage

    tensors: Tensors = pinstage.load_file(path, device=device)
    return tensors


def load_safetensors(path: str, device: str, backend: str) -> Tensors:
    from safetensors.torch import load_file

    tensors: Tensors = load_file(path, device=device, backend=backend)
    return tensors


def prefetch_safetensors(path: str, device: str, threads: int) -> Tensors:
    from safetensors import safe_open

    file: Any = safe_open(path, framework="pt")
    with file, file.prefetch(device=device, threads=threads) as loader:
        return dict(iter(loader))


def load_pretrained(path: str, device: str) -> Tensors:
    from transformers import Qwen3ForCausalLM

    model = Qwen3ForCausalLM.from_pretrained(path, device_map=device, dtype=torch.bfloat16)
    return dict(model.named_parameters())


def load_torch(path: str, device: str, mmap: bool = False) -> Tensors:
    tensors: Tensors = torch.load(path, map_location=device, mmap=mmap)
    return tensors


def patched(load: Callable[[str, str], Tensors]) -> Callable[[str, str], Tensors]:
    def load_patched(path: str, device: str) -> Tensors:
        import pinstage

        with pinstage.patch():
            return load(path, device)

    return load_patched


def load_instanttensor(path: str, device: str) -> Tensors:
    import instanttensor

    # With copy=False the tensors would be views of a buffer that closing frees.
    with instanttensor.safe_open(path, framework="pt", device=device) as file:
        return dict(file.tensors())


def load_fastsafetensors(path: str, device: str, bounce_mib: int) -> Tensors:
    from fastsafetensors import SafeTensorsFileLoader

    # Unlike ParallelLoader's clones, these tensors share one allocation and keep it alive.
    loader = SafeTensorsFileLoader(None, device, nogds=True, bbuf_size_kb=bounce_mib << 10)
    with closing(loader):
        loader.add_filenames({0: [path]})
        with closing(loader.copy_files_to_device(allow_inflight=True)) as buffer:
            return {name: buffer.get_tensor(name) for name in loader.get_keys()}


def load_runai(path: str, device: str) -> Tensors:
    from runai_model_streamer import SafetensorsStreamer

    with SafetensorsStreamer() as streamer:
        streamer.stream_file(path, device=device, owned=True)
        return dict(streamer.get_tensors())


def read_pinstage(path: str, buffer: torch.Tensor) -> None:
    import pinstage

    pinstage.read_into(path, buffer)


def read_kvikio(path: str, buffer: torch.Tensor) -> None:
    import kvikio

    with kvikio.CuFile(path, "r") as file:
        file.read(buffer if buffer.is_cuda else buffer.numpy())


def iterate_pinstage(path: str, device: str, **options: Any) -> Batches:
    import pinstage

    with closing(
        pinstage.Loader(path, batch_size=BATCH_SIZE, shuffle=True, seed=0, device=device, **options)
    ) as loader:
        yield from loader


class Records(Dataset[torch.Tensor]):
    def __init__(self, path: str) -> None:
        # Indexing a plain view is faster than indexing a numpy.memmap.
        self.records = np.asarray(np.load(path, mmap_mode="r"))

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, index: int) -> torch.Tensor:
        return torch.from_numpy(self.records[index].copy())


class BatchedRecords(Records):
    def __getitems__(self, indices: list[int]) -> torch.Tensor:
        return torch.from_numpy(self.records.take(indices, axis=0))


def iterate_dataloader(path: str, device: str, workers: int, batched: bool = False) -> Batches:
    loader = DataLoader(
        BatchedRecords(path) if batched else Records(path),
        batch_size=BATCH_SIZE,
        shuffle=True,
        num_workers=workers,
        collate_fn=(lambda batch: batch) if batched else None,
        pin_memory=device != "cpu",
        multiprocessing_context="fork",
    )
    for batch in loader:
        yield batch.to(device, non_blocking=True)


# The docstring of safetensors.torch.load_file.
SAFETENSORS = tuple(Variant(backend, {"backend": backend}) for backend in ("mmap", "pread"))

# The docstring of safe_open.prefetch, whose default is 8 threads.
PREFETCH = tuple(Variant(f"{n}-threads", {"threads": n}) for n in (8, 16))

QWEN3 = ("transformers.models.qwen3.modeling_qwen3",)
TORCH_LOAD = (Variant("mmap", {"mmap": True}),)

# The README, "Backend selection" and "Environment variables". MMAP is the default on tmpfs and
# URING on a disk, but at a depth of 512, which pins 4 GiB first; 32 is the README's example.
INSTANTTENSOR = (
    Variant(
        "direct",
        environment={"INSTANTTENSOR_BACKEND": "URING,AIO", "INSTANTTENSOR_IO_DEPTH": "32"},
        conditions=("cold",),
    ),
    Variant("buffered", environment={"INSTANTTENSOR_BACKEND": "BUFFERED"}),
    Variant("mmap", environment={"INSTANTTENSOR_BACKEND": "MMAP"}),
    Variant(
        "mmap-16",
        environment={"INSTANTTENSOR_BACKEND": "MMAP", "INSTANTTENSOR_CONCURRENCY": "16"},
        conditions=IN_MEMORY,
    ),
)

# docs/overview.md, "Basic API usage". The bounce memory, 16 MiB by default, is split into two
# slots for each of 16 threads.
FASTSAFETENSORS = (
    Variant("direct-64m", {"bounce_mib": 64}, conditions=("cold",)),
    Variant("buffered-16m", {"bounce_mib": 16}, {"FASTSAFETENSORS_ODIRECT": "0"}),
    *(
        Variant(
            f"buffered-{mib}m", {"bounce_mib": mib}, {"FASTSAFETENSORS_ODIRECT": "0"}, IN_MEMORY
        )
        for mib in (64, 128, 256)
    ),
)

# docs/src/env-vars.md. The default reads directly, and sync_buffered uses 16 threads. io_uring
# defaults to one thread, and to 64 reads of 8 MiB, all of which take staging memory.
RUNAI = (
    Variant("default", conditions=("cold",)),
    Variant("sync-buffered", environment={"RUNAI_STREAMER_FS_STRATEGY": "sync_buffered"}),
    Variant(
        "uring-buffered",
        environment={
            "RUNAI_STREAMER_FS_STRATEGY": "io_uring_buffered",
            "RUNAI_STREAMER_FS_WORKERS_PER_MOUNT": "16",
            "RUNAI_STREAMER_FS_QUEUE_DEPTH": "32",
            "RUNAI_STREAMER_FS_CHUNK_BYTESIZE": str(2 << 20),
        },
    ),
)


def kvikio_environment(task_mib: int, direct: bool = False) -> dict[str, str]:
    """See "Runtime Settings". The defaults are one thread, and more bounce memory than it fills."""
    return {
        "KVIKIO_COMPAT_MODE": "ON",
        "KVIKIO_NTHREADS": "16",
        "KVIKIO_TASK_SIZE": str(task_mib << 20),
        "KVIKIO_BOUNCE_BUFFER_SIZE": str(task_mib << 20),
        "KVIKIO_AUTO_DIRECT_IO_READ": "ON" if direct else "OFF",
    }


KVIKIO = (
    Variant("direct-4m", environment=kvikio_environment(4, direct=True), conditions=("cold",)),
    Variant("buffered-4m", environment=kvikio_environment(4)),
    *(
        Variant(f"buffered-{mib}m", environment=kvikio_environment(mib), conditions=IN_MEMORY)
        for mib in (1, 8, 16)
    ),
)

PER_ITEM = (Variant("12-workers", {"workers": 12}),)
BATCHED = tuple(Variant(f"{n}-workers", {"workers": n, "batched": True}) for n in (12, 4))
IMMUTABLE = (Variant("immutable", {"immutable": True}),)
MAPPED = (Variant("mapped", {"route": "mapped"}),)

SECTIONS = {
    "models": (
        Contender("pinstage", "pinstage", load_pinstage),
        Contender("safetensors", "safetensors.torch", load_safetensors, SAFETENSORS),
        Contender("safetensors-prefetch", "safetensors.torch", prefetch_safetensors, PREFETCH),
        Contender("InstantTensor", "instanttensor", load_instanttensor, INSTANTTENSOR),
        Contender(
            "fastsafetensors",
            "fastsafetensors.frameworks._torch",
            load_fastsafetensors,
            FASTSAFETENSORS,
        ),
        Contender("runai-model-streamer", "runai_model_streamer", load_runai, RUNAI),
    ),
    "pretrained": (
        Contender("pinstage-patch", "pinstage", patched(load_pretrained), other_modules=QWEN3),
        Contender("transformers", QWEN3[0], load_pretrained),
    ),
    "archives": (
        Contender("pinstage", "pinstage", load_pinstage),
        Contender("pinstage-patch", "pinstage", patched(load_torch)),
        Contender("torch.load", "torch", load_torch, TORCH_LOAD),
    ),
    "raw": (
        Contender("pinstage", "pinstage", read_pinstage),
        Contender("kvikio", "kvikio", read_kvikio, KVIKIO),
    ),
    "records": (
        Contender("pinstage", "pinstage", iterate_pinstage),
        Contender("pinstage-immutable", "pinstage", iterate_pinstage, IMMUTABLE),
        Contender("pinstage-mapped", "pinstage", iterate_pinstage, MAPPED),
        Contender("DataLoader", "torch", iterate_dataloader, PER_ITEM),
        Contender("DataLoader-batched", "torch", iterate_dataloader, BATCHED),
    ),
}
