# SPDX-License-Identifier: MIT
"""What is timed in each section, and how its result is checked.

A checksum is the sum of a piece's 64-bit words, each times an odd number that grows with its
position. NumPy computes the expected ones from plain reads, and PyTorch the others on the device.
"""

import gc
import json
import tempfile
from collections.abc import Callable
from contextlib import AbstractContextManager, closing
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch

import files
from contenders import BATCH_SIZE, Batches, Tensors
from files import PIECE_BYTES, RECORD_BYTES, Span, Words

Timer = AbstractContextManager[None]


class WrongResult(Exception):
    pass


class Course(Protocol):
    path: Path
    size: int

    def run(self, call: Callable[..., Any], path: str, device: str, timer: Timer) -> None:
        """Times a contender's call, then raises WrongResult unless its result is right."""


def _require(holds: object, fault: str) -> None:
    if not holds:
        raise WrongResult(fault)


def _file_sums(path: Path, span: Span) -> list[int]:
    weights = np.arange(1, PIECE_BYTES // 4, 2)

    def piece_sum(piece: Span) -> int:
        return int(np.dot(files.read_words(path, piece), weights[: piece.size // 8]))

    return files.in_parallel(piece_sum, span.split())


def _device_sums(tensor: torch.Tensor) -> list[int]:
    weights = torch.arange(1, PIECE_BYTES // 4, 2, device=tensor.device)
    pieces = torch.split(tensor.detach().reshape(-1).view(torch.uint8), PIECE_BYTES)
    # A clone is aligned for 64-bit words, wherever the tensor lies.
    words = (piece.clone().view(torch.int64) for piece in pieces)
    return list(torch.stack([(each * weights[: len(each)]).sum() for each in words]).tolist())


class Models:
    def __init__(self, directory: Path, layers: int) -> None:
        self.path, spans = files.make_model(directory, layers)
        self.size = sum(span.size for span in spans.values())
        self._shapes = files.model_shapes(layers)
        self._sums = {name: _file_sums(self.path, span) for name, span in spans.items()}

    def run(
        self, call: Callable[[str, str], Tensors], path: str, device: str, timer: Timer
    ) -> None:
        with timer:
            tensors = call(path, device)
        # Takes the memory from under a tensor that does not own it.
        gc.collect()
        torch.cuda.empty_cache()
        _require(tensors.keys() == self._shapes.keys(), "the names differ from the file's")
        for name, tensor in tensors.items():
            _require(tensor.device == torch.device(device), f"{name} is on {tensor.device}")
            _require(tensor.dtype == torch.bfloat16, f"{name} has type {tensor.dtype}")
            _require(tensor.shape == self._shapes[name], f"{name} has shape {tensor.shape}")
            _require(_device_sums(tensor) == self._sums[name], f"{name} has wrong bytes")


class Pretrained(Models):
    """The whole call is timed, with building the model from its configuration."""

    def __init__(self, directory: Path, layers: int) -> None:
        super().__init__(directory, layers)
        self._config = files.CONFIG | {"num_hidden_layers": layers}

    def run(
        self, call: Callable[[str, str], Tensors], path: str, device: str, timer: Timer
    ) -> None:
        with tempfile.TemporaryDirectory() as directory:
            Path(directory, "config.json").write_text(json.dumps(self._config))
            Path(directory, "model.safetensors").symlink_to(Path(path).resolve())
            super().run(call, directory, device, timer)


class Archives(Models):
    def __init__(self, directory: Path, layers: int) -> None:
        super().__init__(directory, layers)
        self.path = files.make_archive(directory, layers)


class Raw:
    def __init__(self, directory: Path, layers: int) -> None:
        self.path, _ = files.make_model(directory, layers)
        self.size = files.whole(self.path).size
        self._sums = _file_sums(self.path, files.whole(self.path))

    def run(
        self, call: Callable[[str, torch.Tensor], None], path: str, device: str, timer: Timer
    ) -> None:
        buffer = torch.zeros(self.size, dtype=torch.uint8, device=device)
        with timer:
            call(path, buffer)
        _require(_device_sums(buffer) == self._sums, "the buffer has wrong bytes")


class Records:
    def __init__(self, directory: Path, count: int) -> None:
        self.path, span = files.make_records(directory, count)
        self.size = span.size
        self._sums = np.concatenate(files.in_parallel(self._record_sums, span.split()))

    def _record_sums(self, piece: Span) -> Words:
        records = files.read_words(self.path, piece).reshape(-1, RECORD_BYTES // 8)
        sums: Words = records @ np.arange(1, RECORD_BYTES // 4, 2)
        return sums

    def run(
        self, call: Callable[[str, str], Batches], path: str, device: str, timer: Timer
    ) -> None:
        epoch = torch.zeros(len(self._sums), RECORD_BYTES, dtype=torch.uint8, device=device)
        places = torch.split(epoch, BATCH_SIZE)
        # A generator: its loader is constructed at the first batch, and ends after the timer.
        with closing(call(path, device)) as batches:
            with timer:
                # Everyone pays for this copy on the device, which stands in for a training step.
                for place, batch in zip(places, batches, strict=False):
                    place.copy_(batch)
            _require(batch.device == epoch.device, f"the batches are on {batch.device}")
            _require(next(batches, None) is None, "the epoch has too many batches")
        self._check(epoch.view(torch.int64))

    def _check(self, records: torch.Tensor) -> None:
        numbers = records[:, 0].contiguous().cpu().numpy()
        in_order = np.arange(len(numbers))
        _require(np.array_equal(np.sort(numbers), in_order), "not every record came once")
        _require(np.mean(np.diff(numbers) == 1) < 0.5, "the records are not shuffled")
        weights = torch.arange(1, RECORD_BYTES // 4, 2, device=records.device)
        sums = torch.cat([(part * weights).sum(1) for part in torch.split(records, 16384)])
        _require(
            np.array_equal(sums.cpu().numpy(), self._sums[numbers]), "records have wrong bytes"
        )
