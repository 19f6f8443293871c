# SPDX-License-Identifier: MIT
"""Loads a model from servers on loopback, against parallel curl and Run:ai's streamer.

usage: urls.py DIRECTORY [--device cpu|cuda] [--gb N] [--cases CASE...] [--deadline SECONDS]

A load is pinstage.load_file() with default settings, from the index's URL to tensors on the device.
nginx, curl, openssl and SeaweedFS's weed must be on the PATH; "make url-deps" installs them. The
servers share the CPUs with their clients. Each figure is the median of the rounds after the first.
"""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch

import pinstage
import servers

CASES = ("nginx", "distant", "s3", "tls")
SHARDS, TENSOR_BYTES = 4, 48 << 20
INDEX = "model.safetensors.index.json"

Tensors = dict[str, torch.Tensor]


def _make_model(gigabytes: float, device: str) -> Tensors:
    """Each process gets the same one."""
    torch.manual_seed(0)
    shape = TENSOR_BYTES // 8192, 4096
    first = torch.randn(shape, dtype=torch.bfloat16, device=device)
    count = max(SHARDS, round(gigabytes * 1e9 / TENSOR_BYTES))
    return {f"layers.{i:04}.weight": first.roll(i) for i in range(count)}


def _save_model(model: Tensors, folder: str) -> None:
    limit = -(-len(model) // SHARDS) * TENSOR_BYTES
    pinstage.save_file(model, f"{folder}/model.safetensors", max_shard_bytes=limit)


def _time_loads(load: Callable[[], Tensors], model: Tensors, rounds: int) -> list[float]:
    """Gives each round's GB/s."""
    rates = []
    for _ in range(rounds + 1):
        start = time.perf_counter()
        loaded = load()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        rates.append(len(model) * TENSOR_BYTES / 1e9 / (time.perf_counter() - start))
        if loaded.keys() != model.keys() or not all(
            map(torch.equal, model.values(), (loaded[k] for k in model))
        ):
            raise RuntimeError("the tensors are wrong")
        for tensor in loaded.values():
            tensor.zero_()  # The allocator hands the same memory to the next round.
        del loaded
    return rates


def _time_curl(url: str, files: list[Path], processes: int) -> float:
    """Each process fetches one long range, and discards it."""
    parts = max(1, processes // len(files))
    commands = [
        ["curl", "-sSf", "--http1.1", "-o", os.devnull, f"{url}/{file.name}", "-r"]
        + [f"{size * i // parts}-{size * (i + 1) // parts - 1}"]
        for file in files
        for size in [file.stat().st_size]
        for i in range(parts)
    ]
    start = time.perf_counter()
    if any([process.wait() for process in [subprocess.Popen(each) for each in commands]]):
        raise RuntimeError("curl has failed")
    return sum(file.stat().st_size for file in files) / 1e9 / (time.perf_counter() - start)


def _report(case: str, contender: str, rates: list[float], peer: float | None = None) -> float:
    rate = statistics.median(rates[1:] or rates)
    ratio = f"{rate / peer:8.2f}" if peer else ""
    print(f"{case:8} {contender:22} {rates[0]:7.2f} {rate:7.2f} {ratio}", flush=True)
    return rate


def _load_runai(urls: list[str], device: str) -> Tensors:
    from runai_model_streamer import SafetensorsStreamer

    with SafetensorsStreamer() as streamer:
        streamer.stream_files(urls, device=device, owned=True)
        return dict(streamer.get_tensors())


class _Race:
    def __init__(self, options: Any, scratch: Path) -> None:
        self._options, self._scratch = options, scratch
        self._cpus = len(os.sched_getaffinity(0))
        self._give_up = time.monotonic() + options.deadline
        self._model = _make_model(options.gb, options.device)
        self._root = self._folder("model")
        _save_model(self._model, str(self._root))

    def _folder(self, name: str) -> Path:
        return Path(tempfile.mkdtemp(prefix=name, dir=self._scratch))

    def _time_pinstage(self, folder: str) -> list[float]:
        url, options = f"{folder}/{INDEX}", self._options
        return _time_loads(
            lambda: pinstage.load_file(url, options.device), self._model, options.rounds
        )

    @contextlib.contextmanager
    def _nginx(self) -> Iterator[tuple[str, str]]:
        folder = self._folder("nginx")
        tls = servers.make_certificate(folder)
        os.environ["CURL_CA_BUNDLE"] = str(tls[0])
        with servers.nginx(self._root, folder, tls, self._cpus) as urls:
            yield urls

    def _race_curl(self, case: str, url: str) -> None:
        files, best = sorted(self._root.glob("*.safetensors")), 0.0
        for processes in (self._cpus, 2 * self._cpus):
            rates = [_time_curl(url, files, processes) for _ in range(self._options.rounds + 1)]
            best = max(best, _report(case, f"{processes} curls, to nowhere", rates))
        _report(case, "pinstage", self._time_pinstage(url), best)

    def nginx(self) -> None:
        with self._nginx() as (url, _):
            self._race_curl("nginx", url)

    def tls(self) -> None:
        with self._nginx() as (_, url):
            self._race_curl("tls", url)

    def distant(self) -> None:
        with servers.distant(self._root, self._folder("distant"), self._cpus) as url:
            _report("distant", "pinstage", self._time_pinstage(url))

    def _time_runai(self, prefix: str, concurrency: str | None) -> list[float]:
        """A process of its own can be ended at the deadline, and has only its own settings."""
        settings = {"RUNAI_STREAMER_CONCURRENCY": concurrency} if concurrency else {}
        child = subprocess.run(
            [sys.executable, *sys.argv, "--runai", prefix],
            env=os.environ | settings | {"RUNAI_STREAMER_S3_USE_VIRTUAL_ADDRESSING": "0"},
            timeout=max(1, self._give_up - time.monotonic()),
            stdout=subprocess.PIPE,
            check=True,
        )
        return list(json.loads(child.stdout.splitlines()[-1]))

    def s3(self) -> None:
        with servers.seaweedfs(self._folder("seaweedfs"), "models") as endpoint:
            os.environ.update(AWS_ENDPOINT_URL=endpoint, AWS_ACCESS_KEY_ID=servers.ACCESS_KEY)
            os.environ.update(AWS_SECRET_ACCESS_KEY=servers.SECRET_KEY, AWS_REGION="us-east-1")
            start = time.perf_counter()
            _save_model(self._model, "s3://models/m")
            rate = len(self._model) * TENSOR_BYTES / 1e9 / (time.perf_counter() - start)
            _report("s3", "pinstage, saving", [rate])
            ours = self._time_pinstage("s3://models/m")
            _report("s3", "pinstage", ours)
            best = max(
                _report("s3", f"Run:ai, {count or 'default'}", self._time_runai("m/", count))
                for count in (None, str(2 * self._cpus))
            )
            _report("s3", "pinstage", ours, best)

    def run(self, case: str) -> None:
        if time.monotonic() > self._give_up:
            print(f"{case:8} was not run, as the deadline has passed", flush=True)
            return
        try:
            getattr(self, case)()
        except Exception as error:
            print(f"{case:8} has failed: {error!r:.500}", flush=True)


def _run_runai(options: Any) -> None:
    client = servers.s3_client(os.environ["AWS_ENDPOINT_URL"])
    keys = [
        each["Key"]
        for each in client.list_objects_v2(Bucket="models", Prefix=options.runai)["Contents"]
    ]
    urls = [f"s3://models/{key}" for key in keys if key.endswith(".safetensors")]
    model = _make_model(options.gb, options.device)
    print(json.dumps(_time_loads(lambda: _load_runai(urls, options.device), model, options.rounds)))


def _keep_to_loopback() -> None:
    """Neither side may take the user's settings, or look for credentials on the network."""
    for name in list(os.environ):
        if name.startswith(("AWS_", "PINSTAGE_URL_", "RUNAI_")) or name.lower().endswith("_proxy"):
            del os.environ[name]
    os.environ.update(AWS_EC2_METADATA_DISABLED="true", AWS_CONFIG_FILE=os.devnull)


def main() -> None:
    parser = argparse.ArgumentParser(description="Races loads from servers on loopback.")
    parser.add_argument("directory", help="where the model is kept twice, and removed again")
    parser.add_argument("--device", default="cuda:0" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--gb", type=float, default=8, help="the size of the model")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    parser.add_argument("--deadline", type=float, default=3600, help="in seconds")
    parser.add_argument("--runai", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.runai:
        _run_runai(options)
        return
    _keep_to_loopback()
    os.makedirs(options.directory, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=options.directory) as scratch:
        race = _Race(options, Path(scratch).absolute())
        print("case     contender                first    GB/s  of peer", flush=True)
        for case in options.cases:
            race.run(case)


if __name__ == "__main__":
    main()
