# SPDX-License-Identifier: MIT
"""Takes one sample in a forked process, which may fail, crash or hang without harm to the race.

The child reports to the parent in dictionaries and waits for an answer to each, so the parent knows
between which two to watch the memory. The parent must never initialise CUDA or use torch's threads.
"""

import faulthandler
import gc
import importlib
import importlib.metadata
import multiprocessing
import os
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

import torch

import meters
from contenders import Contender, Variant
from courses import Course, WrongResult

POLL_SECONDS = 0.01
LOG_BYTES = 3000

Sample = dict[str, Any]
Tell = Callable[[Sample], None]


def _synchronize(device: str) -> None:
    if device != "cpu":
        torch.cuda.synchronize(device)


def _create_context(device: str) -> None:
    if device != "cpu":
        torch.cuda.set_device(device)
    torch.zeros(1, device=device)
    _synchronize(device)


@contextmanager
def _timer(device: str, tell: Tell) -> Iterator[None]:
    # A full collection of all that importing torch made would take as long as a fast load.
    gc.freeze()
    _synchronize(device)
    disk, cpu = meters.disk_bytes(), meters.cpu_seconds()
    tell({"stage": "timed"})
    start = time.perf_counter()
    yield
    _synchronize(device)
    seconds = time.perf_counter() - start
    cpu, disk = meters.cpu_seconds() - cpu, meters.disk_bytes() - disk
    tell({"stage": "checking", "seconds": seconds, "cpu_seconds": cpu, "disk_bytes": disk})


def _compete(
    course: Course, contender: Contender, variant: Variant, path: Path, device: str, tell: Tell
) -> None:
    os.environ.update(variant.environment)
    for module in (contender.module, *contender.other_modules):
        importlib.import_module(module)
    version = getattr(sys.modules[contender.package], "__version__", None)
    tell({"version": str(version or importlib.metadata.version(contender.package))})
    _create_context(device)
    course.run(
        partial(contender.call, **variant.arguments), str(path), device, _timer(device, tell)
    )


def _name_device(device: str, tell: Tell) -> None:
    _create_context(device)
    tell({"name": device if device == "cpu" else torch.cuda.get_device_name(device)})


def _child(work: Callable[[Tell], None], pipe: Connection, log: int) -> None:
    def tell(news: Sample) -> None:
        pipe.send(news)
        pipe.recv()

    os.setpgid(0, 0)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    os.dup2(log, sys.stdout.fileno())
    os.dup2(log, sys.stderr.fileno())
    faulthandler.enable()
    try:
        work(tell)
    except WrongResult as fault:
        tell({"status": "wrong", "reason": str(fault)})
    except Exception as error:  # a peer may raise anything
        traceback.print_exc()
        reason = " ".join(f"{type(error).__name__}: {error}".split())
        tell({"status": "failed", "reason": reason[:300]})
    else:
        tell({"status": "ok"})


def _follow(child: BaseProcess, pipe: Connection, timeout: float) -> Sample:
    sample: Sample = {"stage": "preparing"}
    readings = []
    end = time.monotonic() + timeout
    while child.is_alive() and time.monotonic() < end:
        news = pipe.recv() if pipe.poll(POLL_SECONDS) else {}
        if "timed" in (sample["stage"], news.get("stage")):
            readings.append(meters.memory())
        sample |= news
        if "status" in sample:
            return sample | _peaks(readings)
        if news:
            pipe.send(None)
    code = child.exitcode
    if code is None:
        fate = f"took more than {timeout:g} s"
    else:
        fate = f"ended with status {code}" if code >= 0 else f"died ({signal.strsignal(-code)})"
    return sample | {"status": "failed", "reason": f"{fate} while {sample['stage']}"}


def _peaks(readings: list[meters.Memory]) -> Sample:
    if not readings:
        return {}
    return {
        "host_bytes": max(each.host for each in readings) - readings[0].host,
        "anonymous_bytes": max(each.anonymous for each in readings) - readings[0].anonymous,
    }


def isolate(work: Callable[[Tell], None], timeout: float) -> Sample:
    ours, theirs = multiprocessing.Pipe()
    with ours, theirs, tempfile.TemporaryFile() as log:
        context = multiprocessing.get_context("fork")
        child = context.Process(target=_child, args=(work, theirs, log.fileno()))
        child.start()
        try:
            sample = _follow(child, ours, timeout)
        finally:
            _end(child)
        log.seek(max(0, log.seek(0, os.SEEK_END) - LOG_BYTES))
        del sample["stage"]
        return sample | {"log": log.read().decode(errors="replace")}


def _end(child: BaseProcess) -> None:
    assert child.pid is not None
    with suppress(ProcessLookupError):
        os.killpg(child.pid, signal.SIGKILL)
    child.kill()
    # join() with a time limit returns once the child's files close, before its memory is free.
    end = time.monotonic() + 30
    while child.is_alive() and time.monotonic() < end:
        time.sleep(POLL_SECONDS)


def take(
    course: Course, contender: Contender, variant: Variant, path: Path, device: str, timeout: float
) -> Sample:
    """Returns a status of "ok" with figures, or "wrong" or "failed" with a reason and none."""
    sample = isolate(partial(_compete, course, contender, variant, path, device), timeout)
    if sample["status"] == "ok":
        return sample
    return {key: sample[key] for key in ("status", "reason", "version", "log") if key in sample}


def probe(device: str, timeout: float) -> Sample:
    """Returns a status with the device's name, or with a reason."""
    return isolate(partial(_name_device, device), timeout)
