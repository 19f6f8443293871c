# SPDX-License-Identifier: MIT
"""Writes to files that pinstage looks at before it opens them, or that another library parses."""

import contextlib
import errno
import mmap
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import pyarrow as pa
import pytest
import zarr

import pinstage

CLOCK_REALTIME_COARSE = 5  # The kernel stamps files by it, and Python has no name for it.
LONG = 16 << 20


def write_arrow(path, values, **earlier_columns):
    table = pa.table(earlier_columns | {"it": values})
    with pa.ipc.new_stream(str(path), table.schema) as writer:
        writer.write_table(table)


def write_hdf5(path, values):
    with h5py.File(path, "w") as file:
        file["it"] = values


@pytest.fixture(params=["Arrow", "HDF5"])
def open_new_file(request, tmp_path, monkeypatch):
    """Writes a file and opens it, calling before_parsing(path) when its library is asked."""
    write, open_file, library, parser = {
        "Arrow": (write_arrow, lambda path: pinstage.Records.arrow(path, "it"), pa, "memory_map"),
        "HDF5": (write_hdf5, pinstage.Array, h5py.h5f, "open"),
    }[request.param]
    parse = getattr(library, parser)

    def open_new_file(name, before_parsing, before_opening=lambda path: None):
        path = tmp_path / name

        def watched(*args, **kwargs):
            before_parsing(path)
            return parse(*args, **kwargs)

        with monkeypatch.context() as patch:
            patch.setattr(library, parser, watched)
            write(path, np.arange(10))
            before_opening(path)
            open_file(path)

    return open_new_file


def test_parsing_starts_only_when_a_write_would_move_the_times(open_new_file):
    leads = []

    def note_lead(path):
        leads.append(time.clock_gettime_ns(CLOCK_REALTIME_COARSE) - path.stat().st_ctime_ns)

    for number in range(20):
        open_new_file(str(number), note_lead)
    assert min(leads) > 0


def test_a_write_of_the_same_size_during_parsing_is_stale(open_new_file):
    with pytest.raises(OSError, match="again") as raised:
        open_new_file("a", lambda path: path.write_bytes(path.read_bytes()))
    assert raised.value.errno == errno.ESTALE


@pytest.fixture
def on_disk(tmp_path):
    kind = subprocess.check_output(["stat", "-f", "-c", "%T", tmp_path], text=True).strip()
    if kind not in ("btrfs", "ext2/ext3", "xfs"):
        pytest.skip(f"{kind} has no pages of its own to write back or to drop")


class Mapping:
    """The first store makes a page dirty, so a later one moves no time unless that is cleaned."""

    pages = None

    def store(self, path):
        if self.pages is None:
            with path.open("r+b") as file:
                self.pages = mmap.mmap(file.fileno(), 0)
        self.pages[0] = self.pages[0]


def test_a_store_to_a_dirty_page_during_parsing_is_stale(open_new_file, on_disk):
    mapping = Mapping()
    with pytest.raises(OSError, match="again") as raised:
        open_new_file("a", mapping.store, before_opening=mapping.store)
    assert raised.value.errno == errno.ESTALE


@contextlib.contextmanager
def slow_write(path, data):
    """One write() has moved the times, and fetches the rest of its source page by page."""
    with path.with_name("source").open("w+b") as source, path.open("r+b", buffering=0) as target:
        source.write(data)
        source.flush()
        os.fsync(source.fileno())
        os.posix_fadvise(source.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        time.sleep(0.02)
        before = path.stat().st_mtime_ns
        with mmap.mmap(source.fileno(), 0) as pages, ThreadPoolExecutor(1) as pool:
            pages.madvise(mmap.MADV_RANDOM)
            writing = pool.submit(target.write, pages)
            while path.stat().st_mtime_ns == before and not writing.done():
                pass
            yield
        assert writing.result() == len(data)


def first_two(records):
    with pinstage.Loader(records, 2, device="cpu", framework="np") as loader:
        return [each.tobytes() for each in next(iter(loader)).split()]


def test_a_write_under_way_ends_before_parsing_starts(tmp_path, on_disk):
    old, new, rows = tmp_path / "old", tmp_path / "new", [b"CCCCCC", b"DD"]
    for path, values in (old, [b"aa", b"bbbbbb"]), (new, rows):
        write_arrow(path, values, first=[bytes(LONG), b""])
    with slow_write(old, new.read_bytes()):
        assert first_two(pinstage.Records.arrow(old, "it")) == rows


@pytest.fixture(params=["a chunk", "one of many files"])
def stamped(request, tmp_path):
    """A file of ones that is opened only to be read, and a function that loads it."""
    if request.param == "a chunk":
        ones = np.ones(LONG, np.uint8)
        zarr.create_array(tmp_path / "a", data=ones, chunks=(LONG,), compressors=None)
        array = pinstage.Array(tmp_path / "a", framework="np")
        return tmp_path / "a/c/0", lambda: array.read().tobytes()
    # A loader opens a sample of 1,024 files for its state, and the second is not among them.
    paths = [tmp_path / str(number) for number in range(4096)]
    for path in paths:
        path.write_bytes(b"x")
    paths[1].write_bytes(b"\1" * LONG)
    return paths[1], lambda: first_two(pinstage.Records.files(paths))[1]


def test_a_write_under_way_ends_before_a_stamped_file_is_read(stamped, on_disk):
    path, load = stamped
    assert load().count(1) == LONG
    with slow_write(path, b"\2" * LONG):
        assert load().count(2) == LONG


def test_a_store_to_a_stamped_file_moves_its_times_once_it_is_read(stamped, on_disk):
    (path, load), mapping = stamped, Mapping()
    mapping.store(path)
    before = path.stat().st_mtime_ns
    load()
    mapping.store(path)
    assert path.stat().st_mtime_ns > before


WHOLE_SECONDS = b"""
#define _GNU_SOURCE
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

int statx(int directory, const char *path, int flags, unsigned int mask, struct statx *status)
{
    int result = syscall(SYS_statx, directory, path, flags, mask, status);

    status->stx_ctime.tv_nsec = status->stx_mtime.tv_nsec = 0;
    return result;
}
"""

PRINT_LEAD = """
import os, sys, time, pinstage, pyarrow

def watched(*args, parse=pyarrow.memory_map):
    print(time.time() - int(os.stat(sys.argv[1]).st_ctime))
    return parse(*args)

pyarrow.memory_map = watched
os.utime(sys.argv[1])
pinstage.Records.arrow(sys.argv[1], "it")
"""


def test_parsing_waits_out_times_that_count_whole_seconds(tmp_path):
    """FAT keeps only even seconds, so a write would move the times after two."""
    library, path = tmp_path / "seconds.so", tmp_path / "a"
    command = ["cc", "-shared", "-fPIC", "-o", library, "-x", "c", "-"]
    subprocess.run(command, input=WHOLE_SECONDS, check=True)
    write_arrow(path, [1])
    environment = os.environ | {"LD_PRELOAD": str(library)}
    leads = subprocess.check_output([sys.executable, "-c", PRINT_LEAD, path], env=environment)
    assert min(map(float, leads.split())) >= 2
