# SPDX-License-Identifier: MIT
"""Makes the files of the race, and puts them into the page cache, out of it, or on tmpfs."""

import io
import json
import math
import os
import shutil
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
import psutil
import torch
from numpy.typing import NDArray

RECORD_BYTES = 4096
PIECE_BYTES = 8 << 20
THREADS = min(16, len(os.sched_getaffinity(0)))

# DataLoader's workers hand their batches over in /dev/shm.
TMPFS_SPARE_BYTES = 1 << 30

# One layer of Qwen3-4B.
LAYER = {
    "input_layernorm": (2560,),
    "mlp.down_proj": (2560, 9728),
    "mlp.gate_proj": (9728, 2560),
    "mlp.up_proj": (9728, 2560),
    "post_attention_layernorm": (2560,),
    "self_attn.k_norm": (128,),
    "self_attn.k_proj": (1024, 2560),
    "self_attn.o_proj": (2560, 4096),
    "self_attn.q_norm": (128,),
    "self_attn.q_proj": (4096, 2560),
    "self_attn.v_proj": (1024, 2560),
}

# The rest of what transformers has to know of it.
CONFIG = {
    "model_type": "qwen3",
    "vocab_size": 151936,
    "hidden_size": 2560,
    "intermediate_size": 9728,
    "head_dim": 128,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "tie_word_embeddings": True,
}

T = TypeVar("T")
Words = NDArray[np.int64]


class Span(NamedTuple):
    start: int
    size: int

    def split(self, size: int = PIECE_BYTES) -> list["Span"]:
        end = self.start + self.size
        return [Span(at, min(size, end - at)) for at in range(self.start, end, size)]


def whole(path: Path) -> Span:
    return Span(0, path.stat().st_size)


def in_parallel(work: Callable[[Span], T], spans: Iterable[Span]) -> list[T]:
    # No thread outlives the call, so the process stays safe to fork.
    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(work, spans))


def read_words(path: Path, span: Span) -> Words:
    with path.open("rb") as file:
        file.seek(span.start)
        return np.frombuffer(file.read(span.size), np.int64)


def _write(path: Path, header: bytes, size: int, content: Callable[[Span], Words]) -> None:
    # A file under its final name is complete, and so can be reused.
    partial = path.with_suffix(".partial")
    with partial.open("wb") as file:

        def write_piece(span: Span) -> None:
            if os.pwrite(file.fileno(), content(span).data, len(header) + span.start) != span.size:
                raise OSError(f"a write to {partial} was cut short")

        os.posix_fallocate(file.fileno(), 0, len(header) + size)
        file.write(header)
        in_parallel(write_piece, Span(0, size).split())
    partial.rename(path)


def _random_words(span: Span) -> Words:
    words: Words = np.random.SFC64(span.start).random_raw(span.size // 8).view(np.int64)
    return words


def _numbered_records(span: Span) -> Words:
    words = _random_words(span)
    first = span.start // RECORD_BYTES
    words[:: RECORD_BYTES // 8] = np.arange(first, first + span.size // RECORD_BYTES)
    return words


def model_shapes(layers: int) -> dict[str, tuple[int, ...]]:
    shapes: dict[str, tuple[int, ...]] = {"model.embed_tokens.weight": (151936, 2560)}
    for layer in range(layers):
        shapes |= {f"model.layers.{layer}.{name}.weight": shape for name, shape in LAYER.items()}
    return shapes | {"model.norm.weight": (2560,)}


def make_model(directory: Path, layers: int) -> tuple[Path, dict[str, Span]]:
    """Returns a safetensors file of random BF16 tensors, and where each lies in it."""
    entries, spans, end = {}, {}, 0
    for name, shape in model_shapes(layers).items():
        size = 2 * math.prod(shape)
        entries[name] = {"dtype": "BF16", "shape": shape, "data_offsets": (end, end + size)}
        spans[name] = Span(end, size)
        end += size
    text = json.dumps({"__metadata__": {"format": "pt"}, **entries}, separators=(",", ":"))
    text += " " * (-len(text) % 8)
    header = len(text).to_bytes(8, "little") + text.encode()
    path = directory / f"model-{layers}.safetensors"
    if not path.exists():
        _write(path, header, end, _random_words)
    return path, {name: Span(len(header) + at, size) for name, (at, size) in spans.items()}


def make_archive(directory: Path, layers: int) -> Path:
    """Returns a file of torch.save() with the tensors of make_model()."""
    source, spans = make_model(directory, layers)
    path, shapes = source.with_suffix(".pt"), model_shapes(layers)
    if not path.exists():
        data = np.memmap(source, np.uint8, "c")
        tensors = {
            name: torch.from_numpy(data[at : at + size]).view(torch.bfloat16).view(shapes[name])
            for name, (at, size) in spans.items()
        }
        torch.save(tensors, path.with_suffix(".partial"))
        path.with_suffix(".partial").rename(path)
    return path


def make_records(directory: Path, count: int) -> tuple[Path, Span]:
    """Returns a .npy file of random records that begin with their number, and where they lie."""
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "|u1", "fortran_order": False, "shape": (count, RECORD_BYTES)}
    )
    path = directory / f"records-{count}.npy"
    if not path.exists():
        _write(path, header.getvalue(), count * RECORD_BYTES, _numbered_records)
    return path, Span(header.tell(), count * RECORD_BYTES)


def filesystem(directory: Path) -> str:
    mounts = {Path(mount.mountpoint): mount.fstype for mount in psutil.disk_partitions(all=True)}
    real = directory.resolve()
    return next((str(mounts[above]) for above in (real, *real.parents) if above in mounts), "?")


def _evict(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _read_through(path: Path) -> None:
    def read_stretch(stretch: Span) -> None:
        buffer = bytearray(1 << 20)
        with path.open("rb", buffering=0) as file:
            file.seek(stretch.start)
            for _ in stretch.split(len(buffer)):
                file.readinto(buffer)

    span = whole(path)
    in_parallel(read_stretch, span.split(math.ceil(span.size / THREADS / 2**20) << 20))


class Conditions:
    """Brings files into a condition. `close` removes the copies on tmpfs."""

    def __init__(self, tmpfs: Path) -> None:
        self._tmpfs = tmpfs
        self._copies: dict[Path, Path] = {}
        self._cached: set[Path] = set()

    def arrange(self, path: Path, condition: str) -> Path:
        """Returns the file to load, or raises OSError with the reason why there is none."""
        if condition == "cold":
            self._cached.discard(path)
            _evict(path)
            return path
        if condition == "tmpfs":
            path = self._copies.get(path) or self._copy(path)
        elif path not in self._cached:
            # Writing, and each peer's way of reading, leave folios of other sizes behind.
            _evict(path)
            _read_through(path)
            self._cached.add(path)
        # The second read of a page moves it between the kernel's lists: no contender pays for that.
        _read_through(path)
        return path

    def _copy(self, path: Path) -> Path:
        size, free = whole(path).size, shutil.disk_usage(self._tmpfs).free
        if filesystem(self._tmpfs) != "tmpfs":
            raise OSError(f"{self._tmpfs} is not on tmpfs")
        if free < size + TMPFS_SPARE_BYTES:
            raise OSError(f"{self._tmpfs} has no room for {size / 1e9:.1f} GB and 1 GiB to spare")
        copy = self._tmpfs / f"race-{os.getpid()}-{path.name}"
        try:
            _write(copy, b"", size, lambda span: read_words(path, span))
        finally:
            copy.with_suffix(".partial").unlink(missing_ok=True)
        self._copies[path] = copy
        return copy

    def close(self) -> None:
        for copy in self._copies.values():
            copy.unlink()
