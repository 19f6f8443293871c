# SPDX-License-Identifier: MIT
"""What a small tensor costs on the CPU, beside safetensors, from a file in the page cache.

usage: python tools/bench/small_tensors.py [--count N] [--elements N] [--rounds N] [DIRECTORY]

It fails if load_file() is slower than safetensors', or get_tensor() more than three times as slow.
"""

import argparse
import functools
import gc
import importlib
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import safetensors.numpy

import pinstage

MODULES = {"np": "safetensors.numpy", "pt": "safetensors.torch"}
SINGLE_READS = 5000


def best_seconds(calls: list[Callable[[], Any]], rounds: int) -> list[float]:
    """The calls take turns, so that other load on the machine meets them alike."""
    best = [float("inf")] * len(calls)
    for _ in range(rounds):
        for at, call in enumerate(calls):
            gc.collect()
            start = time.perf_counter()
            result = call()
            best[at] = min(best[at], time.perf_counter() - start)
            del result
    return best


def get_each(file: Any, names: list[str]) -> list[Any]:
    return [file.get_tensor(name) for name in names]


def report(label: str, seconds: list[float], count: int, limit: float) -> bool:
    ours, theirs = (1e6 * each / count for each in seconds)
    print(f"{label:14} {ours:9.2f} us {theirs:9.2f} us {ours / theirs:7.2f} {limit:7.2f}")
    return ours <= limit * theirs


def compare(path: str, values: dict[str, Any], framework: str, rounds: int) -> bool:
    loads: list[Callable[[], Any]] = [
        functools.partial(pinstage.load_file, path, framework=framework),
        functools.partial(importlib.import_module(MODULES[framework]).load_file, path),
    ]
    loaded = loads[0]()
    if any(np.asarray(loaded[name]).tobytes() != values[name].tobytes() for name in values):
        sys.exit("load_file() gave wrong values")
    del loaded
    loads_pass = report(f"load_file {framework}", best_seconds(loads, rounds), len(values), 1)
    names = list(values)[:SINGLE_READS]
    packages: list[Any] = [pinstage, safetensors]
    gets: list[Callable[[], Any]] = [
        functools.partial(get_each, package.safe_open(path, framework), names)
        for package in packages
    ]
    gets_pass = report(f"get_tensor {framework}", best_seconds(gets, rounds), len(names), 3)
    return loads_pass and gets_pass


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("directory", nargs="?", default="/var/tmp")
    parser.add_argument("--count", type=int, default=50_000, help="tensors in the file")
    parser.add_argument("--elements", type=int, default=256, help="float32 numbers in each")
    parser.add_argument("--rounds", type=int, default=5, help="of which the best counts")
    options = parser.parse_args()
    rows = np.random.default_rng(1).random((options.count, options.elements), "float32")
    values = {f"layers.{number}.weight": row for number, row in enumerate(rows)}
    with tempfile.TemporaryDirectory(dir=options.directory) as directory:
        path = f"{directory}/small.safetensors"
        safetensors.numpy.save_file(values, path)
        print(f"{'for a tensor':14} {'pinstage':>12} {'safetensors':>12} {'ratio':>7} {'limit':>7}")
        passed = [compare(path, values, framework, options.rounds) for framework in MODULES]
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
