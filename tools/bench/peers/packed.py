# SPDX-License-Identifier: MIT
"""Holds a packed model against the plain one, and both against the link and the disk.

usage: packed.py DIRECTORY PINSTAGE [--layers N] [--rounds N] [--disk-rounds N] [--devices A,B]

The weights are Gaussian BF16 numbers, which pack as trained ones do. Every rate counts the bytes of
the plain model. Loads are timed by the command PINSTAGE, in a new process, and saves from Python
until they are durable. The cases take turns, and every one is checked against the weights.
"""

import argparse
import filecmp
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import torch

import pinstage
from files import model_shapes

FORMS = ("plain", "packed")


class Bench:
    def __init__(self, command: str, directory: Path, layers: int) -> None:
        device = "cuda" if torch.cuda.is_available() else "cpu"
        torch.manual_seed(0)
        self.command = command
        self.paths = {form: directory / f"{form}.safetensors" for form in FORMS}
        self.tensors = {
            name: torch.empty(shape, dtype=torch.bfloat16, device=device).normal_(std=0.02)
            for name, shape in model_shapes(layers).items()
        }
        self.bytes = sum(tensor.nbytes for tensor in self.tensors.values())
        self.rates: dict[str, list[float]] = defaultdict(list)

    def run(self, *arguments: object) -> Any:
        words = [self.command, *map(str, arguments), "--json"]
        return json.loads(subprocess.run(words, check=True, stdout=subprocess.PIPE).stdout)

    def note(self, case: str, size: int, seconds: float) -> None:
        self.rates[case].append(size / seconds / 1e9)
        print(f"  {case}: {self.rates[case][-1]:.2f}", flush=True)

    def limit(self, case: str, row: str, device: str) -> None:
        flags = "--rows", row, "--runs", 1, "--size", min(self.bytes, 4 << 30)
        report = self.run("bench", self.paths["plain"], "--device", device, *flags)
        if "seconds" in report["rows"][0]:
            self.note(case, report["bytes"], report["rows"][0]["seconds"])

    def save(self, form: str) -> None:
        self.paths[form].unlink(missing_ok=True)
        os.sync()
        start = time.perf_counter()
        pinstage.save_file(self.tensors, self.paths[form], pack=form == "packed")
        self.note(f"durable save, {form}", self.bytes, time.perf_counter() - start)

    def load(self, case: str, form: str, device: str, *flags: object) -> None:
        report = self.run("load", self.paths[form], "--tensors", "--device", device, *flags)
        self.note(f"{case}, {form}", report["bytes"], report["seconds"])

    def load_cold(self, form: str, device: str) -> None:
        with self.paths[form].open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        self.load("cold load", form, device)

    def load_in_python(self, form: str) -> None:
        device = next(iter(self.tensors.values())).device
        start = time.perf_counter()
        loaded = pinstage.load_file(self.paths[form], device=device, framework="pt")
        self.note(f"load_file(), {form}", self.bytes, time.perf_counter() - start)
        if not all(torch.equal(loaded[name], tensor) for name, tensor in self.tensors.items()):
            raise SystemExit(f"the {form} file gave wrong weights")

    def unpack_on_one_core(self, device: str) -> None:
        """The lanes unpack what is to be cast, and a GPU then casts it. Reading is part of it."""
        flags = "--cast", "F16", "--threads", 1, "--tensor", "*.layers.[0-3].*"
        self.load("one core of the CPU", "packed", device, *flags)

    def check_round_trip(self, device: str) -> None:
        with tempfile.NamedTemporaryFile(dir="/dev/shm") as copy:
            self.run("unpack", self.paths["packed"], copy.name, "--device", device)
            if not filecmp.cmp(copy.name, self.paths["plain"], shallow=False):
                raise SystemExit(f"{device} unpacked other bytes than the plain file's")


def _measure(bench: Bench, options: argparse.Namespace) -> None:
    devices = options.devices.split(",")
    for turn in range(options.disk_rounds):
        forms = FORMS[:: -1 if turn % 2 else 1]
        for form in forms:
            bench.save(form)
        bench.limit("the disk, reading", "disk", devices[0])
        for form in forms:
            bench.load_cold(form, devices[0])
    for turn in range(options.rounds):
        for device in devices:
            bench.limit(f"the link, {device}", "link", device)
            for form in FORMS[:: -1 if turn % 2 else 1]:
                bench.load(f"cached load, {device}", form, device)
        for form in FORMS:
            bench.load_in_python(form)
        bench.unpack_on_one_core(devices[0])
    bench.check_round_trip(devices[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description="Holds a packed model against the plain one.")
    parser.add_argument("directory", type=Path, help="on the disk that is to be measured")
    parser.add_argument("command", metavar="PINSTAGE", help="the path of the pinstage command")
    parser.add_argument("--layers", type=int, default=36, help="of the model (36: 8 GB)")
    parser.add_argument("--rounds", type=int, default=5, help="of the cached cases (5)")
    parser.add_argument("--disk-rounds", type=int, default=3, help="of the others (3)")
    default_devices = "cuda,opencl" if torch.cuda.is_available() else "host"
    parser.add_argument("--devices", default=default_devices, help=f"({default_devices})")
    options = parser.parse_args()
    options.directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=options.directory) as directory:
        bench = Bench(options.command, Path(directory), options.layers)
        _measure(bench, options)
        sizes = [bench.paths[form].stat().st_size for form in FORMS]
    print(f"{sizes[0] / 1e9:.2f} GB, packed to {sizes[1] / sizes[0]:.3f}; in GB/s:")
    for case, rates in sorted(bench.rates.items()):
        print(f"{case:32} {statistics.median(rates):7.2f} {min(rates):7.2f}-{max(rates):.2f}")


if __name__ == "__main__":
    main()
