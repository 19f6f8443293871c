# SPDX-License-Identifier: MIT
"""Reads the kernel's counters of CPU time, disk reads and memory."""

import os
import re
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil


class Memory(NamedTuple):
    """The whole machine's memory in use, in bytes.

    A process's own figures would count the mapped pages of a file, count what forked workers share
    once for each, and miss what a driver allocates.
    """

    # All that is neither free nor cache: pinned memory and page tables too.
    host: int
    # The anonymous and shared part, which the kernel counts directly and so with less noise.
    anonymous: int


def memory() -> Memory:
    fields = re.findall(r"^(\w+): +(\d+) kB", Path("/proc/meminfo").read_text(), re.MULTILINE)
    size = {name: int(kib) << 10 for name, kib in fields}
    # MemFree leaves out the free pages that each CPU keeps at hand, often hundreds of MiB.
    at_hand = re.findall(r" count: +(\d+)", Path("/proc/zoneinfo").read_text())
    free = size["MemFree"] + sum(map(int, at_hand)) * os.sysconf("SC_PAGE_SIZE")
    cache = size["Buffers"] + size["Cached"] - size["Shmem"] + size["SReclaimable"]
    return Memory(size["MemTotal"] - free - cache, size["AnonPages"] + size["Shmem"])


def cpu_seconds() -> float:
    """Of this process's threads and of its children, alive or not."""
    own, ended = time.process_time(), os.times()
    seconds = own + ended.children_user + ended.children_system
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            times = child.cpu_times()
            seconds += times.user + times.system
    return seconds


def disk_bytes() -> int:
    """What this process has read from storage; 0 on a kernel that does not count it."""
    with suppress(FileNotFoundError):
        return int(re.findall(r"read_bytes: (\d+)", Path("/proc/self/io").read_text())[0])
    return 0
