# SPDX-License-Identifier: MIT
"""Shuffled records of 4 KiB from Python, beside "pinstage batches", from a file in the page cache.

usage: python tools/bench/loader_rate.py [--device NAME] [--threads N]... COMMAND [DIRECTORY]

Both sides make a new queue and a new loader for each epoch, which is their set-up. The epoch runs
from asking for the first batch until the last is on the device. The best round counts. The script
fails if Python, with its default threads, has less than 0.9 of the command's rate.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from typing import NamedTuple

import torch

import pinstage

RECORD_BYTES = 4096
TARGET = 0.9


class Timing(NamedTuple):
    epoch: float
    setup: float


def time_command(path: str, options: argparse.Namespace) -> Timing:
    device = "host" if options.device == "cpu" else options.device
    sizes = [f"--record={RECORD_BYTES}", f"--batch={options.batch}"]
    arguments = ["batches", path, *sizes, "--seed=1", f"--device={device}", "--json"]
    report = json.loads(subprocess.check_output([options.command, *arguments]))
    return Timing(report["seconds"], report["setup_seconds"])


def time_python(path: str, options: argparse.Namespace, threads: int | None) -> Timing:
    pinstage.configure(threads=threads)
    field, start = pinstage.Field(path, "uint8", RECORD_BYTES), time.perf_counter()
    with pinstage.Loader(
        field, options.batch, shuffle=True, seed=1, device=options.device
    ) as loader:
        ready = time.perf_counter()
        delivered = sum(batch.nbytes for batch in loader)
        if options.device != "cpu":
            torch.cuda.synchronize(options.device)
        end = time.perf_counter()
    if delivered != os.path.getsize(path):
        sys.exit("the loader did not deliver the whole file")
    return Timing(end - ready, ready - start)


def measure(path: str, options: argparse.Namespace) -> dict[str, Timing]:
    """The contenders take turns, so that other load on the machine meets them alike."""
    rounds: dict[str, list[Timing]] = {}
    for _ in range(options.rounds):
        rounds.setdefault("the command", []).append(time_command(path, options))
        for threads in None, *options.threads:
            name = f"Python, {threads} threads" if threads else "Python"
            rounds.setdefault(name, []).append(time_python(path, options, threads))
    return {name: min(timings) for name, timings in rounds.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("command", help="the path of pinstage(1)")
    parser.add_argument("directory", nargs="?", default="/var/tmp")
    parser.add_argument("--device", default="cuda", help="cpu, cuda or cuda:N")
    parser.add_argument("--mib", type=int, default=4096, help="the size of the file")
    parser.add_argument("--batch", type=int, default=1024, help="records in a batch")
    parser.add_argument("--rounds", type=int, default=3, help="of which the best counts")
    parser.add_argument(
        "--threads", type=int, action="append", default=[], help="also try Python with so many"
    )
    options = parser.parse_args()
    torch.empty(1, device=options.device)
    with tempfile.NamedTemporaryFile(dir=options.directory) as file:
        file.writelines([os.urandom(1 << 20)] * options.mib)
        file.flush()
        best = measure(file.name, options)
    print(f"{'':20} {'set-up, s':>10} {'epoch, s':>10} {'GB/s':>7} {'ratio':>7}")
    for name, (epoch, setup) in best.items():
        rate, ratio = options.mib * 2**20 / epoch / 1e9, best["the command"].epoch / epoch
        print(f"{name:20} {setup:10.3f} {epoch:10.3f} {rate:7.1f} {ratio:7.2f}")
    sys.exit(0 if best["the command"].epoch >= TARGET * best["Python"].epoch else 1)


if __name__ == "__main__":
    main()
