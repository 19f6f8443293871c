# SPDX-License-Identifier: MIT
"""Races loads of a cached, compressed volume against TensorStore, zarr-python and h5py.

Every contender has the same number of threads or processes, and the same budget for a cache of
chunks. A whole volume is opened anew in each round. A figure is the median of the rounds after
the first, and counts only if the last result has the right values.
"""

import argparse
import functools
import math
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

import meters
import sampling
import volume_files
from courses import WrongResult
from volume_readers import BATCH, CONTENDERS, PATCH, Round, Setting

# A contender gets no further round once it has had so many seconds.
ENOUGH_SECONDS = 3


def _check(values: Any, result: Any, corners: Any) -> None:
    if corners is not None:
        values = np.stack([values[volume_files.box(corner, PATCH)] for corner in corners])
    if result is not None and not np.array_equal(result.cpu().numpy(), values):
        raise WrongResult("it delivered wrong values")


def _compete(
    prepare: Callable[[Setting], Round], setting: Setting, rounds: int, tell: sampling.Tell
) -> None:
    torch.zeros(1, device=setting.device)
    run, seconds, cpu = prepare(setting), list[float](), list[float]()
    while len(seconds) < 2 or (len(seconds) <= rounds and sum(seconds) < ENOUGH_SECONDS):
        result = None  # The round can then use the last one's memory on the device.
        cpu_before, start = meters.cpu_seconds(), time.perf_counter()
        result, corners = run()
        if setting.has_gpu:
            torch.cuda.synchronize()
        seconds.append(time.perf_counter() - start)
        cpu.append(meters.cpu_seconds() - cpu_before)
    _check(setting.volume.values, result, corners)
    tell({"first": seconds[0], "seconds": statistics.median(seconds[1:]), "cpu": cpu[-1]})


def _race(job: str, setting: Setting, options: argparse.Namespace, deadline: float) -> bool:
    """Prints a row for each contender, and says whether pinstage did its job."""
    whole = setting.volume.values.nbytes
    size = whole if job == "whole" else setting.patches * math.prod(PATCH) * 2
    ours, is_fine = math.nan, True
    if job == "patches":
        print(f"with a cache of {setting.cache_bytes >> 20} MiB:", flush=True)
    for name, prepare in CONTENDERS[job].items():
        left = min(deadline - time.monotonic(), options.timeout)
        if options.only not in name or left <= 0:
            continue
        work = functools.partial(_compete, prepare, setting, options.rounds)
        sample, row = sampling.isolate(work, left), f"{setting.volume.codec:10} {job:8} {name:20}"
        if sample["status"] != "ok":
            print(f"{row} {sample['status']}: {sample['reason']}", flush=True)
            is_fine &= not name.startswith("pinstage")
            continue
        seconds = sample["seconds"]
        ours = seconds if name == "pinstage" else ours
        patches = "" if job == "whole" else f"{setting.patches / seconds:.0f}"
        print(
            f"{row} {size / seconds / 1e9:6.2f} {size / sample['first'] / 1e9:6.2f} {patches:>9} "
            f"{sample['cpu'] / size * 1e9:8.2f} {seconds / ours:11.2f}",
            flush=True,
        )
    return is_fine


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add, cpus = parser.add_argument, len(os.sched_getaffinity(0))
    add("directory", type=Path, help="where the volumes are made, and removed again")
    add("--device", choices=["cpu", "cuda"], default="cuda", help="(cuda)")
    add("--mib", type=int, default=2048, help="the size of the volume (2048)")
    add("--cache-mib", type=int, nargs="+", default=[1024, 512], help="for patches (1024 512)")
    add("--threads", type=int, default=cpus, help="for each contender (all CPUs)")
    add("--batches", type=int, default=4 * cpus, help=f"of {BATCH} patches in a round (4 a CPU)")
    add("--rounds", type=int, default=3, help="at most, for a median (3)")
    add("--only", default="", metavar="TEXT", help="the contenders whose names have this text")
    add("--deadline", type=float, default=math.inf, metavar="SECONDS", help="for the whole race")
    add("--timeout", type=float, default=30, metavar="SECONDS", help="for one row (30)")
    return parser.parse_args()


def main() -> int:
    options = _parse()
    deadline, is_fine = time.monotonic() + options.deadline, True
    options.directory.mkdir(parents=True, exist_ok=True)
    values = volume_files.make_values(options.mib, options.threads)
    print(f"{values.shape} of uint16 to {options.device}, on {options.threads} threads")
    print(f"{'':40}   GB/s  first patches/s CPU s/GB pinstage is", flush=True)
    for codec in volume_files.CODECS:
        with tempfile.TemporaryDirectory(dir=options.directory) as directory:
            volume = volume_files.write(values, codec, Path(directory), options.threads)
            os.sync()
            print(f"{codec} keeps {sum(map(len, volume.chunks)) / values.nbytes:.2f} of the size")
            sys.stdout.flush()
            patches, caches = options.batches * BATCH, options.cache_mib
            for job, mib in [("whole", caches[0]), *(("patches", mib) for mib in caches)]:
                setting = Setting(volume, options.device, options.threads, mib << 20, patches)
                is_fine &= _race(job, setting, options, deadline)
    return not is_fine


if __name__ == "__main__":
    sys.exit(main())
