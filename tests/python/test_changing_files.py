# SPDX-License-Identifier: MIT
"""Files that another library parses before pinstage opens them."""

import errno
import time

import h5py
import numpy as np
import pyarrow as pa
import pytest

import pinstage

CLOCK_REALTIME_COARSE = 5  # The kernel stamps files by it, and Python has no name for it.


def write_arrow(path, values):
    table = pa.table({"it": values})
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

    def open_new_file(name, before_parsing):
        path = tmp_path / name

        def watched(*args, **kwargs):
            before_parsing(path)
            return parse(*args, **kwargs)

        with monkeypatch.context() as patch:
            patch.setattr(library, parser, watched)
            write(path, np.arange(10))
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
