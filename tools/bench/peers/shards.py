# SPDX-License-Identifier: MIT
"""Races pinstage against webdataset with a DataLoader, over cached tar shards.

Both deliver shuffled records of about 100 KiB to the device, end to end in batches, and neither
decodes them. pinstage shuffles all records; webdataset shuffles the shards, then within a buffer.
The script also measures the memory of an index, and can try the example that trains a ResNet.
"""

import argparse
import concurrent.futures
import functools
import importlib.util
import io
import os
import random
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch

import pinstage

KIB, GB = 1024, 1e9
SHARDS = 64
BATCH = 256
EXAMPLE = Path(__file__).parents[2] / "python/examples/train_resnet.py"

# A process of its own prints what an index and an epoch add to its peak of memory, in bytes.
PEAK_SCRIPT = """
import re, sys, numpy, pinstage
def peak():
    return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
before = peak()
records = pinstage.Records.tar(sys.argv[1:], "jpg")
for batch in pinstage.Loader(records, 256, shuffle=True, framework="np"):
    pass
print(peak() - before)
"""


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("directory", type=Path, help="where to make files, which are removed")
    parser.add_argument("--records", type=int, default=40960, help="of about 100 KiB each")
    parser.add_argument("--seconds", type=float, default=3, help="for each contender's setting")
    parser.add_argument("--example", action="store_true", help="also train, stop and resume")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    return parser.parse_args()


def write_shard(path: Path, members: Iterable[tuple[str, bytes]]) -> str:
    with tarfile.open(path, "w", format=tarfile.USTAR_FORMAT, copybufsize=1024 * KIB) as archive:  # type: ignore[call-overload]
        for name, data in members:
            info = tarfile.TarInfo(name)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return str(path)


@functools.cache
def noise() -> bytes:
    return random.Random(0).randbytes(1024 * KIB)


def content(record: int) -> bytes:
    draw = random.Random(record)
    start = draw.randrange(512 * KIB)
    return noise()[start : start + draw.randrange(50 * KIB, 150 * KIB)]


def write_large_shard(directory: Path, count: int, shard: int) -> str:
    numbers = range(shard * count, (shard + 1) * count)
    return write_shard(directory / f"{shard}.tar", ((f"{n}.jpg", content(n)) for n in numbers))


def synchronize(device: str) -> None:
    if device != "cpu":
        torch.cuda.synchronize()


def measure_link(device: str) -> float:
    source = torch.ones(256 * KIB * KIB, dtype=torch.uint8, pin_memory=device != "cpu")
    target, times = torch.empty_like(source, device=device), []
    for _ in range(5):
        start = time.perf_counter()
        target.copy_(source, non_blocking=True)
        synchronize(device)
        times.append(time.perf_counter() - start)
    return float(source.nbytes / min(times))


def measure(epoch: Callable[[], Iterable[Any]], options: argparse.Namespace) -> float:
    """The median bytes a second of whole epochs, after one that starts the workers."""
    rates: list[float] = []
    end = time.perf_counter() + options.seconds
    while len(rates) < 2 or time.perf_counter() < end:
        start = time.perf_counter()
        size = sum(data.nbytes for data, _ in epoch())
        synchronize(options.device)
        rates.append(size / (time.perf_counter() - start))
    return statistics.median(rates[1:])


def race_pinstage(records: pinstage.Records, options: argparse.Namespace, **settings: Any) -> float:
    with pinstage.Loader(records, BATCH, shuffle=True, device=options.device, **settings) as loader:
        for record, number in zip(next(iter(loader)).split(), loader.indices, strict=True):
            if record.cpu().numpy().tobytes() != content(number):
                raise SystemExit(f"record {number} has the wrong bytes")
        return measure(lambda: loader, options)


def pack(samples: list[dict[str, bytes]]) -> tuple[Any, Any]:
    """A worker joins its batch straight into shared memory, which spares the DataLoader a copy."""
    parts = [np.frombuffer(sample["jpg"], np.uint8) for sample in samples]
    offsets = np.cumsum([0, *map(len, parts)])
    data = torch.empty(0, dtype=torch.uint8).set_(
        torch.UntypedStorage._new_shared(int(offsets[-1]))
    )
    np.concatenate(parts, out=data.numpy())
    return data, torch.from_numpy(offsets)


def race_webdataset(shards: list[str], options: argparse.Namespace, workers: int) -> float:
    webdataset, device = importlib.import_module("webdataset"), options.device
    samples = webdataset.WebDataset(shards, shardshuffle=SHARDS).shuffle(1000)
    loader = torch.utils.data.DataLoader(
        samples.batched(BATCH, collation_fn=pack),
        batch_size=None,
        num_workers=workers,
        pin_memory=device != "cpu",
        persistent_workers=True,
        prefetch_factor=4,
    )
    return measure(
        lambda: ([part.to(device, non_blocking=True) for part in batch] for batch in loader),
        options,
    )


def race(directory: Path, options: argparse.Namespace) -> None:
    count, cpus = max(options.records // SHARDS, 1), len(os.sched_getaffinity(0))
    write = functools.partial(write_large_shard, directory, count)
    with concurrent.futures.ProcessPoolExecutor(cpus) as pool:
        shards = list(pool.map(write, range(SHARDS)))
    for source in "a scan", "the cache":
        start = time.perf_counter()
        records = pinstage.Records.tar(shards, "jpg")
        print(f"{len(records)} records indexed from {source}: {time.perf_counter() - start:.3f} s")
    link = measure_link(options.device)
    print(f"link to {options.device}: {link / GB:.1f} GB/s, {cpus} CPUs")

    def report(name: str, rate: float) -> float:
        print(
            f"{name:28} {rate / GB:6.2f} GB/s {rate / (100 * KIB):8.0f} records/s "
            f"{rate / link:5.2f} of the link",
            flush=True,
        )
        return rate

    ours = report("pinstage", race_pinstage(records, options))
    report("pinstage, immutable=True", race_pinstage(records, options, immutable=True))
    if not importlib.util.find_spec("webdataset"):
        print("webdataset is not installed, so it does not run")
        return
    theirs = max(
        report(f"webdataset, {workers} workers", race_webdataset(shards, options, workers))
        for workers in sorted({min(max(cpus // 2, 1), SHARDS), min(cpus, SHARDS)})
    )
    print(f"pinstage by default is {ours / theirs:.1f} times as fast as webdataset at its best")


def run_python(*arguments: object) -> str:
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def measure_memory(directory: Path, count: int) -> None:
    """A shard of tiny records is listed many times, which costs what so many shards would."""
    shard = write_shard(directory / "tiny.tar", ((f"{n}.jpg", b"x") for n in range(count)))
    few, many = (int(run_python("-c", PEAK_SCRIPT, *[shard] * times)) for times in (64, 640))
    print(
        f"memory: {few / 1e6:.1f} MB for {64 * count} records and {many / 1e6:.1f} MB for ten "
        f"times as many, so {(many - few) / (576 * count):.1f} bytes a record; an index needs 24"
    )


def try_example(directory: Path, device: str) -> None:
    encode_jpeg = importlib.import_module("torchvision.io").encode_jpeg
    members = []
    for number in range(40):
        image = torch.randint(256, (3, 64 + number, 80), dtype=torch.uint8)
        members.append((f"{number}.jpg", encode_jpeg(image).numpy().tobytes()))
        members.append((f"{number}.cls", b"%d" % (number % 10)))
    shard = write_shard(directory / "images.tar", members)

    def train(checkpoint: str, *stops: int) -> str:
        fixed = [shard, "--batch=8", "--size=64", "--classes=10", f"--device={device}"]
        fixed.append(f"--checkpoint={directory / checkpoint}")
        return "".join(run_python(EXAMPLE, *fixed, f"--steps={stop}") for stop in stops)

    with concurrent.futures.ThreadPoolExecutor() as pool:
        unbroken, resumed = pool.submit(train, "one.pt", 8), pool.submit(train, "two.pt", 3, 8)
    if unbroken.result() != resumed.result():
        raise SystemExit(f"the losses differ:\n{unbroken.result()}\n{resumed.result()}")
    print(f"the ResNet resumed exactly; {resumed.result().splitlines()[-1]}")


def main() -> None:
    options = parse_arguments()
    options.directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=options.directory.resolve()) as name:
        os.environ["XDG_CACHE_HOME"] = name
        race(Path(name), options)
        measure_memory(Path(name), min(options.records, 4000))
        if options.example:
            try_example(Path(name), options.device)


if __name__ == "__main__":
    main()
