# SPDX-License-Identifier: MIT
"""What a loader makes of files: their content decides, and no header arrives as numbers."""

import errno
import gzip

import numpy as np
import pytest
import safetensors.numpy
import torch

from pinstage import Field, Loader
from support import python, same

ROWS = np.arange(48, dtype="uint16").reshape(8, 6)


def everything(data, **options):
    return next(iter(Loader(data, 1000, framework="np", **options)))


def save(path, array):
    with open(path, "wb") as file:
        np.save(file, array)
    return path


def test_the_content_decides_and_not_the_name(tmp_path):
    raw, array = tmp_path / "raw.npy", save(tmp_path / "array.bin", ROWS)
    np.memmap(raw, ROWS.dtype, "w+", shape=ROWS.shape)[:] = ROWS
    for path in raw, array:
        same(everything(Field(path, "uint16", 6)), ROWS)
    with pytest.raises(TypeError, match="raw.npy.*dtype and a shape"):
        Loader(raw)
    for paths in [raw, array], [array, raw]:
        with pytest.raises(ValueError, match="raw.npy"):
            Loader(Field(paths, "uint16", 6))


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("safetensors", lambda file: file.write(safetensors.numpy.save({"rows": ROWS}))),
        ("zip", lambda file: np.savez(file, ROWS)),
        ("zip", lambda file: torch.save(torch.arange(9), file)),
        ("gzip", lambda file: file.write(gzip.compress(ROWS.tobytes()))),
    ],
)
def test_another_format_is_refused_unless_its_header_is_given(tmp_path, name, write):
    raw, path = tmp_path / "raw", tmp_path / "other.npy"
    ROWS.tofile(raw)
    with open(path, "wb") as file:
        write(file)
    for data in path, Field(path, "uint8"), Field([raw, path], "uint8"):
        with pytest.raises(ValueError, match=f"other.npy has the format {name}.*header_bytes"):
            Loader(data)
    assert everything(Field(path, "uint8", header_bytes=0)).tobytes() == path.read_bytes()[:1000]


def test_a_shard_of_zero_bytes_is_refused_by_name_but_one_of_no_rows_is_not(tmp_path):
    raw, array, empty = tmp_path / "raw", save(tmp_path / "array", ROWS), tmp_path / "failed"
    ROWS.tofile(raw)
    empty.touch()
    for path, dtype in (raw, "uint16"), (array, None):
        for paths in [empty, path], [path, empty]:
            with pytest.raises(ValueError, match="failed is empty"):
                Loader(Field(paths, dtype))
    same(everything([save(tmp_path / "none", ROWS[:0]), array]), ROWS)


def test_records_may_not_straddle_rows_but_one_axis_is_cut_anywhere(path):
    save(path, ROWS)
    for size in 2, 3, 12:
        same(everything(Field(path, shape=size)), ROWS.reshape(-1, size))
    for window in {"shape": 4}, {"shape": 6, "stride": 1}:
        with pytest.raises(ValueError, match="straddle"):
            Loader(Field(path, **window))
    same(everything(Field(save(path, ROWS.ravel()), shape=4)), ROWS.reshape(-1, 4))


@pytest.mark.parametrize(
    "dtype", [">i4", ">f8", ">c8", "M8[ns]", ">m8[s]", ">U2", [("a", "<i2"), ("b", "<f4")]], ids=str
)
def test_an_array_arrives_with_its_own_type_in_the_machines_byte_order(path, dtype):
    values = ROWS.astype("int64").astype(dtype)
    same(everything(save(path, values)), values.astype(values.dtype.newbyteorder("=")))


@pytest.mark.parametrize(
    ("stored", "asked"),
    [
        ("M8[ns]", "M8[s]"),
        ("M8[ns]", "int64"),
        ("int64", "m8[s]"),
        ("<i4", ">i4"),
        ([("a", "i4"), ("b", "f4")], [("b", "f4"), ("a", "i4")]),
        ([("a", "i4"), ("b", "f4")], "int64"),
    ],
    ids=str,
)
def test_a_type_other_than_the_files_is_refused(path, stored, asked):
    save(path, np.zeros(4, stored))
    with pytest.raises(TypeError):
        everything(Field(path, np.dtype(asked)))


def test_shards_of_two_types_and_raw_files_of_another_byte_order_are_refused(tmp_path):
    shards = [save(tmp_path / unit, np.zeros(4, f"M8[{unit}]")) for unit in ("s", "ns")]
    with pytest.raises(ValueError, match="one type"):
        everything(shards)
    ROWS.astype(">u2").tofile(tmp_path / "raw")
    with pytest.raises(TypeError, match=">u2"):
        everything(Field(tmp_path / "raw", np.dtype(">u2")))


def test_a_file_may_grow_only_if_the_loader_is_told(path):
    path.write_bytes(ROWS.tobytes())
    field = Field(path, "uint16", 6)
    strict, told = Loader(field, 99), Loader(field, 99, framework="np", growing=True)
    with open(path, "ab") as file:
        file.write(ROWS.tobytes()[:17])
    with pytest.raises(OSError) as raised:
        list(strict)
    assert raised.value.errno == errno.ESTALE
    same(next(iter(told)), ROWS)
    same(everything(field, growing=True), np.concatenate([ROWS, ROWS[:1]]))


def test_an_open_file_stays_readable_when_its_descriptor_is_closed_and_opened_again(tmp_path):
    script = """
        import resource, sys, tempfile, numpy, pinstage
        resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))
        paths = [f"{sys.argv[1]}/{number}" for number in range(1, 200)]
        for number, path in enumerate(paths, 1):
            numpy.uint8(number).tofile(path)
        with tempfile.TemporaryFile(buffering=0) as file:
            file.write(bytes(1))
            file.seek(0)
            loader = pinstage.Loader(pinstage.Field([file, *paths], "uint8"), 8, framework="np")
        print([numpy.concatenate(list(loader)).tolist() for _ in "abc"] == [list(range(200))] * 3)
    """
    assert python(script, tmp_path).stdout == "True\n"


def test_more_shards_than_descriptors_load_and_leave_the_program_some(tmp_path):
    script = """
        import resource, sys, numpy, pinstage
        paths = [f"{sys.argv[1]}/{number}.npy" for number in range(400)]
        for number, path in enumerate(paths):
            numpy.save(path, [2 * number, 2 * number + 1])
        resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))
        loader = pinstage.Loader(paths, 32, shuffle=True, framework="np")
        print(sorted(numpy.concatenate(list(loader))) == list(range(800)))
        print(len([open(paths[0]) for _ in range(40)]))
    """
    assert python(script, tmp_path).stdout == "True\n40\n"


def test_a_count_takes_the_first_records_of_each_file_and_leaves_its_tail(tmp_path):
    def values(*arguments, **options):
        return next(iter(Loader(Field(*arguments, **options), 99, framework="np"))).tolist()

    a, b, npy = tmp_path / "a", tmp_path / "b", tmp_path / "c.npy"
    a.write_bytes(bytes(range(7)))
    b.write_bytes(bytes(range(10, 15)))
    np.save(npy, np.arange(5))
    assert values([a, b], "uint8", 2, count=1) == [[0, 1], [10, 11]]
    assert values([a, b], "uint8", 2, count=[0, 2], header_bytes=1) == [[11, 12], [13, 14]]
    assert values(a, "uint8", 3, stride=2, count=2) == [[0, 1, 2], [2, 3, 4]]
    assert values(npy, count=3) == [0, 1, 2]
    with pytest.raises(ValueError, match="/b has 2 whole records, fewer than its count of 3"):
        values([a, b], "uint8", 2, count=3)
    with pytest.raises(ValueError, match="count must be one number, or one for each path"):
        values([a, b], "uint8", 2, count=[1])
