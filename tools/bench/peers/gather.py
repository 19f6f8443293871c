# SPDX-License-Identifier: MIT
"""Races gathers of random rows from a cached file against numpy.memmap.

usage: gather.py DIRECTORY [--device cpu|cuda] [--mib N]

Both sides get ids on the CPU, have default settings, and end with a new tensor on the device. On a
GPU, memmap's time is the better of a plain copy and one through a pinned buffer that is kept.
"""

import argparse
import functools
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch

import pinstage

ROW_BYTES = (256, 1024, 4096)
COUNTS = (256, 4096, 65536)
ROUNDS = 7

Gather = Callable[[Any], torch.Tensor]


def _memmap_ways(table: Any, count: int, device: str) -> Iterator[Gather]:
    """numpy.take() copies whole rows, and is faster than indexing for short ones."""
    yield lambda ids: torch.from_numpy(table[ids]).to(device)
    yield lambda ids: torch.from_numpy(np.take(table, ids, 0)).to(device)
    if device != "cpu":
        pinned = torch.empty((count, table.shape[1]), dtype=torch.float32, pin_memory=True)

        def through_pinned(ids: Any) -> torch.Tensor:
            np.take(table, ids, 0, pinned.numpy(), "wrap")  # The default mode copies twice.
            return pinned.to(device, non_blocking=True)

        yield through_pinned


def _by_pinstage(array: pinstage.Array, ids: Any) -> torch.Tensor:
    rows: torch.Tensor = array[ids].read()
    return rows


def _median_seconds(gather: Gather, table: Any, count: int, device: str) -> float:
    """Every round has ids of its own, so that the rows are not in the CPU's cache."""
    random, times = np.random.default_rng(), []
    for _ in range(ROUNDS):
        ids = random.integers(0, len(table), count)
        start = time.perf_counter()
        rows = gather(ids)
        if device != "cpu":
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    if not np.array_equal(rows.cpu().numpy(), table[ids]):
        raise SystemExit("a gather delivered wrong rows")
    return statistics.median(times)


def _race(path: str, row_bytes: int, device: str) -> None:
    shape = os.path.getsize(path) // row_bytes, row_bytes // 4
    table = np.asarray(np.memmap(path, "float32", "r", shape=shape))
    arrays = [
        pinstage.Array(path, "float32", shape, device=device, immutable=promise)
        for promise in (False, True)
    ]
    # Both sides have every page mapped, as they do after the first steps of a training run.
    every_page = np.arange(0, len(table), max(1, 4096 // row_bytes))[::-1]
    table[every_page, 0]
    for array in arrays:
        array[every_page, 0].read()
    for count in COUNTS:
        ways = [*_memmap_ways(table, count, device)]
        theirs = min(_median_seconds(way, table, count, device) for way in ways)
        ours, promised = (
            _median_seconds(functools.partial(_by_pinstage, array), table, count, device)
            for array in arrays
        )
        print(
            f"{device:6} {row_bytes:9} {count:6} {theirs * 1e6:10.0f} {ours * 1e6:11.0f} "
            f"{theirs / ours:8.2f} {theirs / promised:12.2f}",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description="Races gathers against numpy.memmap.")
    parser.add_argument("directory", help="where the table is made, and removed again")
    parser.add_argument("--device", choices=["cpu", "cuda"], help="default: all that there are")
    parser.add_argument("--mib", type=int, default=1024, help="the size of the table")
    options = parser.parse_args()
    devices = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]
    os.makedirs(options.directory, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=options.directory, suffix=".bin") as file:
        block = np.random.default_rng(0).random(1 << 18, "float32")
        for number in range(options.mib):
            file.write((block + number).tobytes())
        file.flush()
        print("device row bytes   rows  memmap us pinstage us speed-up if immutable")
        for device in [options.device] if options.device else devices:
            for row_bytes in ROW_BYTES:
                _race(file.name, row_bytes, device)


if __name__ == "__main__":
    main()
