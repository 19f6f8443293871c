# SPDX-License-Identifier: MIT
"""Races pinstage's checkpoints against torch.save, safetensors and DCP, within a training job.

A stall is the time until the state may change again. Saves that measure only their stall are
cancelled or discarded afterwards, so each row writes the state to the disk at most once. That save
runs beside training, and gives the time that the job loses as well as the time until it is durable.
"""

import argparse
import concurrent.futures
import functools
import gc
import importlib
import os
import shutil
import statistics
import tempfile
import threading
import time
import traceback
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint import staging

import pinstage
from pinstage.dcp import Reader, Stager, Writer
from training import Job, measure_disk, measure_link, seconds_of

GB = 1e9
LATER_SAVES = 3
LOADS = 5

# The time that a save costs is counted over so many steps, and again until the save is durable.
STEPS_AFTER_A_SAVE = 2


class Saving(NamedTuple):
    """This is a save in the background. An update of the weights must wait for before_update."""

    wait: Callable[[], object]
    before_update: Callable[[], object] = lambda: None


class Discarding(dcp.FileSystemWriter):
    """Goes through DCP's planning, and writes no item."""

    def write_data(self, plan: Any, planner: Any) -> Any:
        future = torch.futures.Future()
        future.set_result([])
        return future


class Race:
    def __init__(
        self, directory: Path, options: argparse.Namespace, figures: dict[str, float]
    ) -> None:
        self.path, self.figures = directory / "checkpoint", figures
        self.link_in, self.link_out = measure_link(options.device)
        # A virtual disk is slower where it has never been written.
        size = int(min(options.disk_gb, options.gb) * GB)
        self.disk = max(measure_disk(directory / "disk", size) for _ in range(2))
        print(
            f"link to {options.device} {self.link_in / GB:.1f} GB/s, back "
            f"{self.link_out / GB:.1f}; disk {self.disk / GB:.2f} GB/s; PyTorch {torch.__version__}"
        )
        self.job = job = Job(options.gb * GB, options.layers, options.step, options.device)
        print(
            f"state of {job.size / GB:.2f} GB in {len(job.tensors())} tensors, for which the link "
            f"needs {job.size / self.link_out:.3f} s; steps of {job.time_step():.3f} s",
            flush=True,
        )

    def report(self, name: str, seconds: float, remark: str = "") -> None:
        self.figures[name] = seconds
        print(f"{name:52} {seconds:7.3f} s  {remark}", flush=True)

    def report_stall(self, name: str, seconds: float) -> None:
        self.report(
            name, seconds, f"{seconds * self.link_out / self.job.size:.2f} times the link's"
        )

    def report_rate(self, name: str, seconds: float, limit: float, of: str) -> None:
        rate = self.job.size / seconds
        self.report(name, seconds, f"{rate / GB:.2f} GB/s, {rate / limit:.2f} of {of}")

    def report_durable(self, name: str, seconds: float) -> None:
        self.report_rate(f"{name}: durable", seconds, self.disk, "the disk")

    def time_stalls(self, name: str, stage: Callable[[Any], Callable[[], object]]) -> None:
        """stage returns when the state may change, with a function that ends the save."""
        times = []
        for _ in range(1 + LATER_SAVES):
            state, start = self.job.state(), time.perf_counter()
            end = stage(state)
            times.append(time.perf_counter() - start)
            end()
            shutil.rmtree(self.path, ignore_errors=True)
        self.report_stall(f"{name}: first stall", times[0])
        self.report_stall(f"{name}: later stalls", statistics.median(times[1:]))

    def train_beside(self, name: str, save: Callable[[Any], Saving], writes: bool) -> list[int]:
        """Gives the fingerprint of the state that was saved."""
        job, usual = self.job, self.job.time_step()
        fingerprint, state, start = job.fingerprint(), job.state(), time.perf_counter()
        saving, lost = save(state), list[float]()
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            durable = pool.submit(lambda: (saving.wait(), time.perf_counter())[1])
            while len(lost) < STEPS_AFTER_A_SAVE or not durable.done():
                job.step(saving.before_update)
                lost.append(time.perf_counter() - start - (len(lost) + 1) * usual)
                if len(lost) == STEPS_AFTER_A_SAVE:
                    self.report(f"{name}: training loses", lost[-1])
        seconds = durable.result() - start
        if writes:
            self.report(f"{name}: lost until durable", lost[-1], f"in {len(lost)} steps")
            self.report_durable(name, seconds)
        return fingerprint

    def time_load(self, load: Callable[[Any], object], fingerprint: list[int]) -> float:
        self.job.spoil()
        state = self.job.state()
        seconds = seconds_of(lambda: load(state))
        if self.job.fingerprint() != fingerprint:
            raise ValueError("the state that was loaded is not the one that was saved")
        return seconds

    def check_load(self, name: str, load: Callable[[Any], object], fingerprint: list[int]) -> None:
        seconds = self.time_load(load, fingerprint)
        self.report(
            f"{name}: loads back right", seconds, f"{self.job.size / seconds / GB:.2f} GB/s"
        )

    def save_dcp(self, state: Any, stager: Any, writer: Any = Discarding) -> Any:
        return dcp.async_save(state, storage_writer=writer(self.path), async_stager=stager)

    def load_dcp(self, reader: Any) -> Callable[[Any], object]:
        return lambda state: dcp.load(state, storage_reader=reader(self.path))


def race_save_state_async(race: Race) -> None:
    def stage(state: Any) -> Callable[[], object]:
        transfer = pinstage.save_state_async(state, race.path)
        transfer.wait_reusable()
        return transfer.cancel

    def save(state: Any) -> Saving:
        return Saving(
            pinstage.save_state_async(state, race.path, optimizer=race.job.optimizer).wait
        )

    race.time_stalls("save_state_async", stage)
    saved = race.train_beside("save_state_async", save, writes=True)
    race.check_load("load_state", lambda state: pinstage.load_state(race.path, into=state), saved)


def race_async_save(race: Race, name: str, stager: Any, writer: Any) -> list[int]:
    try:
        race.time_stalls(name, lambda state: race.save_dcp(state, stager).result)
        return race.train_beside(
            name, lambda state: Saving(race.save_dcp(state, stager, writer).result), writes=True
        )
    finally:
        stager.close()


def race_dcp(race: Race) -> None:
    """The stager is that of FileSystemWriter, which leaves its checkpoint in the page cache."""
    stager = staging.BlockingAsyncStager(cache_staged_state_dict=race.job.device != "cpu")
    # A writer that stages sets this itself. Otherwise it waits for the GPU after each tensor.
    writer = functools.partial(dcp.FileSystemWriter, per_thread_copy_ahead=0)
    saved = race_async_save(race, "DCP, pinned", stager, writer)
    times = [race.time_load(race.load_dcp(Reader), saved) for _ in range(LOADS)]
    name, link = "stock checkpoint, cached", race.link_in
    race.report_rate(f"{name}: Reader, first", times[0], link, "the link")
    race.report_rate(f"{name}: Reader, median", statistics.median(times), link, "the link")
    seconds = race.time_load(race.load_dcp(dcp.FileSystemReader), saved)
    race.report_rate(f"{name}: stock reader", seconds, link, "the link")


def race_pinstage_dcp(race: Race) -> None:
    saved = race_async_save(race, "pinstage.dcp", Stager(), Writer)
    race.check_load("pinstage.dcp", race.load_dcp(Reader), saved)


def race_dcp_thread(race: Race) -> None:
    """DCP can also stage on a thread, if the job itself holds back its update and its buffers."""
    on_gpu, name = race.job.device != "cpu", "DCP on a thread, without writes"
    options = {"use_pinned_memory": on_gpu, "use_non_blocking_copy": on_gpu}
    stager = staging.DefaultStager(staging.StagingOptions(use_shared_memory=False, **options))
    # PyTorch 2.11 closes the inner stager after each save, and then fails at the next.
    stager._state_dict_stager.close = lambda: None

    def save(state: Any) -> Saving:
        response = race.save_dcp(state, stager)
        return Saving(response.upload_completion.result, response.staging_completion.result)

    def stage(state: Any) -> Callable[[], object]:
        saving = save(state)
        saving.before_update()
        return saving.wait

    try:
        race.time_stalls(name, stage)
        race.train_beside(name, save, writes=False)
    finally:
        stager.close()


def race_blocking(race: Race, name: str, save: Callable[[Path], object]) -> None:
    race.path.mkdir()
    returned = seconds_of(lambda: save(race.path / "file"))
    with open(race.path / "file", "rb") as file:
        synced = seconds_of(lambda: os.fsync(file.fileno()))
    race.report_stall(f"{name}: stall", returned)
    race.report_durable(name, returned + synced)


def race_torch_save(race: Race) -> None:
    race_blocking(race, "torch.save", lambda path: torch.save(race.job.state(), path))


def race_safetensors(race: Race) -> None:
    save_file = importlib.import_module("safetensors.torch").save_file
    race_blocking(race, "safetensors", lambda path: save_file(race.job.tensors(), path))


def race_save_state(race: Race) -> None:
    state = race.job.state()
    race.report_durable("save_state", seconds_of(lambda: pinstage.save_state(state, race.path)))


ROWS = {
    "save_state_async": race_save_state_async,
    "dcp": race_dcp,
    "pinstage.dcp": race_pinstage_dcp,
    "dcp-thread": race_dcp_thread,
    "torch.save": race_torch_save,
    "safetensors": race_safetensors,
    "save_state": race_save_state,
}


def compare(figures: dict[str, float]) -> None:
    for kind in "first stall", "later stalls", "training loses", "lost until durable":
        ours = figures.get(f"save_state_async: {kind}")
        for name, theirs in figures.items():
            if ours is not None and name.startswith("DCP") and name.endswith(kind) and theirs > 0:
                print(f"{name}: save_state_async needs {ours / theirs:.2f} of that")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("directory", type=Path, help="where to make files, which are removed")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS), help="in order")
    parser.add_argument("--gb", type=float, default=16.1, help="the size of the state")
    parser.add_argument("--layers", type=int, default=320, help="each has three large tensors")
    parser.add_argument("--step", type=float, default=0.5, help="the seconds of a training step")
    parser.add_argument("--disk-gb", type=float, default=8, help="to measure the disk with")
    parser.add_argument("--deadline", type=float, help="stop after so many seconds")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    return parser.parse_args()


def stop_after(seconds: float, directory: str, figures: dict[str, float]) -> None:
    """A contender cannot be interrupted in the middle of a save, so the process ends."""

    def stop() -> None:
        compare(figures)
        print(f"stopped at the deadline of {seconds:.0f} s", flush=True)
        shutil.rmtree(directory, ignore_errors=True)
        os._exit(1)

    timer = threading.Timer(seconds, stop)
    timer.daemon = True
    timer.start()


def run_row(race: Race, name: str) -> bool:
    try:
        ROWS[name](race)
    except (Exception, dcp.CheckpointException):
        print(f"{name} has failed:\n{traceback.format_exc(limit=-4)}", flush=True)
        return False
    finally:
        shutil.rmtree(race.path, ignore_errors=True)
        gc.collect()
    return True


def main() -> None:
    options, figures = parse_arguments(), dict[str, float]()
    warnings.filterwarnings("ignore", "torch.distributed is disabled")
    options.directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=options.directory) as name:
        if options.deadline:
            stop_after(options.deadline, name, figures)
        race = Race(Path(name), options, figures)
        failed = [row for row in options.rows if not run_row(race, row)]
    compare(figures)
    if failed:
        raise SystemExit(f"these rows have failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
