# SPDX-License-Identifier: MIT
"""read_into and write_from, with files that say what they are."""

import array
import errno
import gzip
import io
import os
import pickle

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
import torch

import pinstage
from support import noise, python, same

RECORD = np.dtype([("a", "<i4"), ("b", "<f4")])
ODD_TYPES = [
    "M8[s]",
    "m8[us]",
    "U3",
    "S5",
    "longdouble",
    RECORD,
    np.dtype([("a", "u1"), ("\u03b2", [("c", "<f8", (2,))])], align=True),
]


def npy_of(values):
    np.save(file := io.BytesIO(), values)
    return file.getvalue()


def filled(shape, dtype):
    return noise((*shape, np.dtype(dtype).itemsize), "uint8").view(dtype).reshape(shape)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("dtype", ["<i4", ">i4"])
@pytest.mark.parametrize("shape", [(), (0, 3), (7,), (3, 4, 5)], ids=str)
def test_a_npy_file_of_any_name_gives_its_values(place, path, shape, dtype, order):
    values = noise(shape)
    path.write_bytes(npy_of(np.asarray(values, dtype, order)))
    for expected in values, values.reshape(-1):
        target = place.put(noise(expected.shape))
        pinstage.read_into(path, target)
        same(place.get(target), expected)


def test_a_view_gets_the_values_and_nothing_around_it_changes(place, path):
    expected = noise((5, 9))
    whole = place.put(expected)
    expected[1:, 2:8:2] = values = noise((4, 3))
    path.write_bytes(npy_of(values))
    pinstage.read_into_async(path, whole[1:, 2:8:2]).wait()
    same(place.get(whole), expected)


def test_a_file_of_one_axis_fills_any_shape_of_as_many_elements(path):
    path.write_bytes(npy_of(np.arange(6)))
    pinstage.read_into(path, target := np.zeros((2, 3), int))
    assert target.tolist() == [[0, 1, 2], [3, 4, 5]]


@pytest.mark.parametrize("dtype", ODD_TYPES, ids=str)
@pytest.mark.filterwarnings("ignore:Stored array in format 3.0")
def test_a_type_that_only_numpy_has_goes_both_ways(tmp_path, dtype):
    values, target = filled((2, 3), dtype), np.zeros((2, 3), dtype)
    pinstage.write_from(tmp_path / "ours.npy", values)
    assert np.load(tmp_path / "ours.npy").dtype == dtype
    assert (tmp_path / "ours.npy").read_bytes()[-values.nbytes :] == values.tobytes()
    np.save(tmp_path / "theirs.npy", values)
    pinstage.read_into(tmp_path / "theirs.npy", target)
    assert target.tobytes() == (tmp_path / "theirs.npy").read_bytes()[-values.nbytes :]


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("i4", "f4"),
        ("i4", "u4"),
        ("<i4", ">i4"),
        ("M8[s]", "M8[ns]"),
        ("M8[s]", "m8[s]"),
        ("M8[s]", ">M8[s]"),
        ("M8[s]", "i8"),
        ("i8", "M8[s]"),
        ("U1", "S4"),
        (RECORD, [("b", "<i4"), ("a", "<f4")]),
        (RECORD, [("a", "<f4"), ("b", "<i4")]),
        (RECORD, RECORD.newbyteorder()),
        (RECORD, "V8"),
    ],
    ids=str,
)
def test_a_destination_of_another_type_is_refused_and_left_alone(path, theirs, ours):
    path.write_bytes(npy_of(filled((4,), theirs)))
    target = np.zeros(4, ours)
    with pytest.raises(TypeError, match="but the array is of"):
        pinstage.read_into(path, target)
    with pytest.raises(TypeError):
        pinstage.safe_open(path, "np")[path.name].read_into(target)
    assert not any(target.tobytes())


@pytest.mark.parametrize("shape", [(4, 6), (23,), (25,), (3, 4), (6, 4, 1)], ids=str)
def test_a_destination_of_another_shape_is_refused(path, shape):
    path.write_bytes(npy_of(noise((6, 4))))
    with pytest.raises(ValueError, match=r"holds the shape \(6, 4\).*offset="):
        pinstage.read_into(path, np.zeros(shape, "int32"))


def test_a_file_of_one_tensor_gives_it_and_one_of_two_is_refused(path):
    values, target = noise((3, 4)), np.zeros((3, 4), "int32")
    safetensors.numpy.save_file({"a": values}, path)
    pinstage.read_into(path, target)
    same(target, values)
    safetensors.numpy.save_file({"a": values, "b": values}, path)
    with pytest.raises(ValueError, match="2 tensors.*safe_open"):
        pinstage.read_into(path, target)


def npz_of(values):
    np.savez(file := io.BytesIO(), values)
    return file.getvalue()


@pytest.mark.parametrize(
    ("encode", "name"), [(npz_of, "zip"), (gzip.compress, "gzip"), (pickle.dumps, "pickle")]
)
def test_another_format_is_refused_by_name(path, encode, name):
    path.write_bytes(encode(noise(99)))
    with pytest.raises(ValueError, match=f"format {name}.*offset="):
        pinstage.read_into(path, noise(9))


def test_a_cut_file_is_refused(path):
    path.write_bytes(npy_of(noise(99))[:-1])
    with pytest.raises(EOFError):
        pinstage.read_into(path, noise(99))


def test_an_offset_and_the_whole_file_as_bytes_stay_raw(place, path):
    path.write_bytes(content := npy_of(noise(99)))
    whole, start = place.put(noise(len(content), "uint8")), place.put(noise(99))
    pinstage.read_into(path, whole)
    pinstage.read_into(path, start, 0)
    assert place.get(whole).tobytes() == content
    assert place.get(start).tobytes() == content[: 99 * 4]
    with pytest.raises(ValueError, match="shape"):
        pinstage.read_into(path, place.put(noise(len(content) // 4)))


def test_a_file_without_a_header_is_raw_whatever_its_name(tmp_path):
    values, target = noise(99), noise(99)
    values.tofile(tmp_path / "a.npy")
    pinstage.read_into(tmp_path / "a.npy", target)
    same(target, values)


def test_a_pipe_loses_no_byte_and_its_header_is_refused(place, pipe):
    values, target = noise((50, 30)), place.put(noise((50, 60)))[:, :30]
    os.write(pipe[1], values.tobytes() + npy_of(values)[:6000] * 2 + b"rest")
    pinstage.read_into(pipe[0], target)
    same(place.get(target), values)
    with pytest.raises(ValueError, match="format npy"):
        pinstage.read_into(pipe[0], target)
    transfer = pinstage.read_into_async(pipe[0], target)
    for wait in transfer.wait, transfer.wait_reusable:
        with pytest.raises(ValueError, match="format npy"):
            wait()
        target[:] = 0
    assert os.read(pipe[1], 99) == b"rest"


def test_a_pipe_gives_its_header_only_with_the_whole_file_or_an_offset(pipe):
    content = npy_of(noise(9))
    for target, offset in (bytearray(len(content)), None), (noise(len(content) // 4), 0):
        os.write(pipe[1], content)
        pinstage.read_into(pipe[0], target, offset)
        assert bytes(target) == content
    os.write(pipe[1], npy_of(noise(999, "uint8")))
    with pytest.raises(ValueError, match="format npy"):
        pinstage.read_into(pipe[0], noise(999, "uint8"))


@pytest.mark.parametrize("header", [False, True])
def test_a_file_that_changes_after_its_probe_is_stale_unless_it_is_growing(
    path, monkeypatch, header
):
    def append_first(*arguments):
        with open(path, "ab") as file:
            file.write(b"more")
        return read(*arguments)

    name = "load_tensor" if header else "read_extent"
    values, target, read = noise(99), noise(99), getattr(pinstage._core, name)
    path.write_bytes(npy_of(values) if header else values.tobytes())
    monkeypatch.setattr(pinstage._core, name, append_first)
    with pytest.raises(OSError) as caught:
        pinstage.read_into(path, target)
    assert caught.value.errno == errno.ESTALE
    pinstage.read_into(path, target, growing=True)
    same(target, values)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int16", "float16", "float64", "complex64"])
def test_numpy_reads_what_is_written_to_a_npy_name(place, tmp_path, dtype):
    for shape, index in ((), ...), ((0, 2), ...), ((5,), ...), ((4, 9), np.s_[1:, 2:5]):
        values = noise(shape, dtype)
        pinstage.write_from_async(tmp_path / "a.npy", place.put(values)[index]).wait()
        same(np.load(tmp_path / "a.npy"), values[index])
        assert np.load(tmp_path / "a.npy", "r" if values.size else None).flags.aligned


def test_byte_order_and_a_very_long_header_are_written(tmp_path):
    for dtype in ">f8", [(f"field{number}", "u1") for number in range(4000)]:
        pinstage.write_from(tmp_path / "a.npy", values := filled((3,), dtype))
        same(np.load(tmp_path / "a.npy", max_header_size=1 << 20), values)


def test_a_npy_file_is_written_and_read_without_numpy(tmp_path):
    script = """
        import array, sys
        sys.modules.update(torch=None, numpy=None)
        import pinstage
        pinstage.write_from(sys.argv[1], array.array("h", [1, -2]))
        pinstage.read_into(sys.argv[1], target := array.array("h", [0, 0]))
        print(*target)
    """
    assert python(script, tmp_path / "a.npy").stdout == "1 -2\n"
    same(np.load(tmp_path / "a.npy"), np.array([1, -2], "int16"))


@pytest.mark.parametrize(
    "values",
    [
        torch.zeros(2, dtype=torch.bfloat16),
        np.zeros(2, ml_dtypes.bfloat16),
        np.zeros(2, ml_dtypes.float8_e5m2),
        np.zeros(2, [("a", ml_dtypes.bfloat16)]),
        memoryview(array.array("B", bytes(8))).cast("P"),
    ],
)
def test_a_type_that_npy_lacks_is_refused_and_the_old_file_stays(tmp_path, values):
    (tmp_path / "a.npy").write_bytes(b"old")
    with pytest.raises(TypeError, match="cannot hold"):
        pinstage.write_from(tmp_path / "a.npy", values)
    assert (tmp_path / "a.npy").read_bytes() == b"old"
