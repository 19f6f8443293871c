# SPDX-License-Identifier: MIT
"""Open file objects where paths go."""

import gzip
import io
import os
import pickle
import tarfile
import tempfile
import zipfile

import numpy as np
import pytest
import safetensors.numpy

import pinstage
from support import noise, same

VALUES = noise((6, 4))
TENSORS = safetensors.numpy.save({"w": VALUES})


def opened(path, data):
    path.write_bytes(data)
    return open(path, "rb")


def by_descriptor(path, data):
    path.write_bytes(data)
    return open(os.open(path, os.O_RDONLY), "rb", buffering=0)


def deleted(path, data):
    file = opened(path, data)
    path.unlink()
    return file


def renamed_and_replaced(path, data):
    file = opened(path, data)
    path.rename(path.with_name("elsewhere"))
    path.write_bytes(bytes(len(data)))
    return file


def unflushed(make):
    def write(path, data):
        file = make(path)
        file.write(data)
        return file

    return write


def gzipped(path, data):
    path.write_bytes(gzip.compress(data))
    return gzip.open(path)


def in_a_zip(path, data):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("member", data)
    with zipfile.ZipFile(path) as archive:
        return archive.open("member")


def in_a_tar(path, data):
    path.write_bytes(data)
    with tarfile.open(fileobj=(memory := io.BytesIO()), mode="w") as archive:
        archive.add(path, "member")
    return tarfile.open(fileobj=io.BytesIO(memory.getvalue())).extractfile("member")


KINDS = {
    "opened": opened,
    "by descriptor": by_descriptor,
    "deleted": deleted,
    "renamed and replaced": renamed_and_replaced,
    "unflushed": unflushed(lambda path: open(path, "wb")),
    "temporary": unflushed(lambda _: tempfile.TemporaryFile()),
    "named temporary": unflushed(lambda _: tempfile.NamedTemporaryFile()),
    "spooled": unflushed(lambda _: tempfile.SpooledTemporaryFile()),
    "BytesIO": lambda _, data: io.BytesIO(data),
    "gzip": gzipped,
    "buffered gzip": lambda path, data: io.BufferedReader(gzipped(path, data)),
    "zip": in_a_zip,
    "tar": in_a_tar,
}


@pytest.fixture(params=KINDS)
def holding(request, path):
    return lambda data: KINDS[request.param](path, data)


def test_tensors_load_from_it_also_after_it_is_closed(holding):
    with holding(TENSORS) as file:
        position = file.tell()
        same(pinstage.load_file(file, framework="np")["w"], VALUES)
        catalogue = pinstage.safe_open([file], "np")
        assert file.tell() == position
    same(catalogue.get_tensor("w"), VALUES)


def test_raw_reads_count_from_its_start(holding):
    with holding(VALUES.tobytes()) as file:
        pinstage.read_into(file, whole := np.empty_like(VALUES))
        file.seek(16)
        pinstage.read_into_async(file, rest := np.empty_like(VALUES[1:]), file.tell()).wait()
    same(whole, VALUES)
    same(rest, VALUES[1:])


def test_a_loader_takes_it_as_one_file(holding):
    np.save(memory := io.BytesIO(), VALUES)
    with holding(memory.getvalue()) as file:
        loader = pinstage.Loader(file, 6, framework="np")
    same(next(iter(loader)), VALUES)


def test_a_position_inside_it_is_refused(holding):
    with holding(VALUES.tobytes()) as file:
        file.seek(8)
        with pytest.raises(ValueError, match="at byte 8.*seek"):
            pinstage.read_into(file, bytearray(8))


def test_its_name_names_the_tensor_of_a_npy_file(tmp_path):
    np.save(tmp_path / "scan.npy", VALUES)
    with open(tmp_path / "scan.npy", "rb") as file:
        same(pinstage.load_file(file, framework="np")["scan"], VALUES)


def test_objects_that_cannot_be_read_are_refused(path, pipe):
    with gzip.open(path, "wb") as file, pytest.raises(ValueError, match="not open for reading"):
        pinstage.load_file(file)
    (file := opened(path, TENSORS)).close()
    with pytest.raises(ValueError, match="closed"):
        pinstage.load_file(file)
    with open(pipe[0], "rb") as file, pytest.raises(ValueError, match="cannot seek"):
        pinstage.read_into(file, bytearray(1))
    with pytest.raises(TypeError, match="binary mode"):
        pinstage.load_file(io.StringIO("text"))
    with pytest.raises(TypeError, match="another process"):
        pickle.dumps(pinstage.Field(io.BytesIO(b"1234"), "uint8"))


def test_no_descriptor_outlives_the_load():
    pinstage.load_file(io.BytesIO(TENSORS), framework="np")
    before = os.listdir("/proc/self/fd")
    pinstage.load_file(io.BytesIO(TENSORS), framework="np")
    assert os.listdir("/proc/self/fd") == before


@pytest.mark.parametrize("opener", [open, gzip.open])
@pytest.mark.parametrize("mode", ["wb", "ab"])
def test_saves_arrive_in_order_with_its_own_writes(path, opener, mode):
    pinstage.save_file({"w": VALUES}, path.with_name("alone"))
    with opener(path, mode) as file:
        file.write(b"before")
        pinstage.write_from(file, VALUES)
        assert file.tell() == 6 + VALUES.nbytes
        pinstage.save_file({"w": VALUES}, file)
        file.write(b"after")
    with opener(path, "rb") as file:
        tensors = path.with_name("alone").read_bytes()
        assert file.read() == b"before" + VALUES.tobytes() + tensors + b"after"


@pytest.mark.parametrize("make", [io.BytesIO, tempfile.TemporaryFile, tempfile.NamedTemporaryFile])
def test_what_is_saved_can_be_read_from_the_same_object(make):
    with make() as file:
        pinstage.save_file({"w": VALUES}, file)
        same(pinstage.load_file(file, framework="np")["w"], VALUES)
        file.seek(0)
        same(safetensors.numpy.load(file.read())["w"], VALUES)


def test_a_write_after_a_buffered_read_lands_at_the_position(path):
    path.write_bytes(b"0123456789")
    with open(path, "r+b") as file:
        file.read(2)
        pinstage.write_from(file, b"ab")
        assert file.read() == b"456789"
    assert path.read_bytes() == b"01ab456789"


def test_a_raw_object_that_takes_little_at_a_time_gets_everything():
    class Narrow(io.RawIOBase):
        def writable(self):
            return True

        def write(self, data):
            return taken.write(data[:5])

    taken = io.BytesIO()
    pinstage.write_from(Narrow(), VALUES)
    assert taken.getvalue() == VALUES.tobytes()


@pytest.mark.parametrize(
    ("name", "mode", "write", "cause"),
    [
        ("a", "rb", pinstage.write_from, "not open for writing"),
        ("a", "r+b", pinstage.write_from_async, "in the background"),
        ("a.npy", "r+b", pinstage.write_from, r"\.npy format"),
    ],
)
def test_a_refused_write_leaves_the_file(tmp_path, name, mode, write, cause):
    (tmp_path / name).write_bytes(b"old")
    with open(tmp_path / name, mode) as file, pytest.raises((TypeError, ValueError), match=cause):
        write(file, b"new")
    assert (tmp_path / name).read_bytes() == b"old"
