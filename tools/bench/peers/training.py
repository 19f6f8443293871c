# SPDX-License-Identifier: MIT
"""A training job for the checkpoint benchmark, and the limits of the machine that it runs on."""

import concurrent.futures
import mmap
import os
import random
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

MIB = 1 << 20
WRITE_BYTES, WRITES_IN_FLIGHT = 4 * MIB, 16


def synchronize(device: str) -> None:
    """Waits for the training's own stream, and so not for a checkpoint's copies."""
    if device != "cpu":
        torch.cuda.current_stream().synchronize()


def seconds_of(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def measure_link(device: str) -> tuple[float, float]:
    """Gives the bytes a second from pinned memory to the device, and back."""
    host = torch.ones(256 * MIB, dtype=torch.uint8, pin_memory=device != "cpu")
    there = torch.empty_like(host, device=device)

    def rate(target: Any, source: Any) -> float:
        def copy() -> None:
            target.copy_(source, non_blocking=True)
            synchronize(device)

        return float(host.nbytes / min(seconds_of(copy) for _ in range(8)))

    return rate(there, host), rate(host, there)


def measure_disk(path: Path, size: int) -> float:
    """Gives the bytes a second of direct writes into allocated space, with the sync."""
    offsets, block = range(0, size, WRITE_BYTES), mmap.mmap(-1, WRITE_BYTES)
    block.write(random.randbytes(WRITE_BYTES))
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_DIRECT)
    try:
        start = time.perf_counter()
        os.posix_fallocate(descriptor, 0, len(offsets) * WRITE_BYTES)
        with concurrent.futures.ThreadPoolExecutor(WRITES_IN_FLIGHT) as pool:
            written = sum(pool.map(lambda offset: os.pwrite(descriptor, block, offset), offsets))
        os.fsync(descriptor)
        return written / (time.perf_counter() - start)
    finally:
        os.close(descriptor)
        path.unlink()


class Job:
    """Trains a chain of square linear layers with AdamW, so its state has three tensors a layer."""

    def __init__(self, size: float, layers: int, step_seconds: float, device: str) -> None:
        self.device, self._width = device, 16 * max(round((size / (12 * layers)) ** 0.5 / 16), 1)
        self.model = torch.nn.Sequential(*(self._make_layer() for _ in range(layers)))
        self.model.register_buffer("steps", torch.zeros(1, device=device))
        self.optimizer = torch.optim.AdamW(self.model.parameters(), lr=1e-7)
        self._batch = torch.randn(16, self._width, device=device)
        self.step()
        self._fit_batch(step_seconds)
        self.size = sum(tensor.nbytes for tensor in self.tensors().values())

    def _make_layer(self) -> Any:
        layer = torch.nn.Linear(self._width, self._width, bias=False, device=self.device)
        torch.nn.init.normal_(layer.weight, std=self._width**-0.5)
        return layer

    def _fit_batch(self, wanted: float) -> None:
        """Stops early where the activations would pass the size of four states."""
        for _ in range(8):
            self.step()
            factor = min(wanted / seconds_of(self.step), 8)
            rows = min(max(round(len(self._batch) * factor), 1), 12 * self._width)
            if abs(rows - len(self._batch)) <= 0.03 * rows:
                return
            self._batch = torch.randn(rows, self._width, device=self.device)

    def step(self, before_update: Callable[[], object] = lambda: None) -> None:
        self.model.steps += 1
        self.model(self._batch).square().mean().backward()
        before_update()
        self.optimizer.step()
        self.optimizer.zero_grad()
        synchronize(self.device)

    def time_step(self) -> float:
        self.step()
        return statistics.median(seconds_of(self.step) for _ in range(3))

    def state(self) -> dict[str, Any]:
        return {"model": self.model.state_dict(), "optimizer": self.optimizer.state_dict()}

    def tensors(self) -> dict[str, Any]:
        """Gives the tensors of the state under flat names."""
        moments = self.optimizer.state_dict()["state"].items()
        flat = {f"{number}.{key}": each for number, ones in moments for key, each in ones.items()}
        return {**self.model.state_dict(), **flat}

    def fingerprint(self) -> list[int]:
        """Gives two sums of each tensor's bits, of which the second notices a shift."""
        words = [tensor.reshape(-1).view(torch.int32) for tensor in self.tensors().values()]
        return [int(part.sum()) for each in words for part in (each, each[::61])]

    def spoil(self) -> None:
        """Changes every element, and leaves the job fit to train on."""
        for tensor in self.tensors().values():
            tensor.mul_(1.001)
        synchronize(self.device)
