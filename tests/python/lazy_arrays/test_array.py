# SPDX-License-Identifier: MIT
"""Boxes and rows of arrays in files, held against NumPy."""

import gzip
import os

import numpy as np
import pytest
import safetensors.numpy
import torch

import pinstage
from pinstage import Array
from support import needs_gpu, noise, python, same

STAND_IN = os.environ.get("PINSTAGE_TEST_STAND_IN", "")


def write_as(kind, path, values):
    """Gives the arguments that open the file, and a function that reads it without pinstage."""
    if kind in ("raw", "big-endian"):
        stored = values.astype(values.dtype.newbyteorder(">" if kind == "big-endian" else "<"))
        path.write_bytes(b"head " + stored.tobytes() + b"tail")
        opening = {"source": path, "dtype": stored.dtype.str, "shape": values.shape, "offset": 5}

        def read_back():
            data = path.read_bytes()
            assert (data[:5], data[-4:]) == (b"head ", b"tail")
            return np.frombuffer(data[5:-4], stored.dtype).reshape(values.shape)

        return opening, read_back
    if kind == "tensor":
        safetensors.numpy.save_file({"other": noise(3), "t": values}, path)
        source = pinstage.safe_open(path)["t"]
        return {"source": source}, lambda: safetensors.numpy.load_file(path)["t"]
    with open(path, "wb") as file:
        np.save(file, np.asfortranarray(values) if kind == "fortran" else values)
    return {"source": path}, lambda: np.load(path)


KINDS = ["raw", "big-endian", "npy", "fortran", "tensor"]


def random_shape(random):
    return tuple(map(int, random.integers(1, 9, random.integers(1, 6))))


def random_index(random, shape):
    """Numbers come only before any ids, where NumPy leaves the axes in their order."""
    index = []
    for size in shape:
        start, stop = sorted(map(int, random.integers(0, size + 1, 2)))
        index.append(
            slice(None) if random.random() < 0.4 else slice(start, stop + 1, random.integers(1, 4))
        )
    axis = random.integers(len(shape))
    if random.random() < 0.3:
        index[axis] = int(random.integers(-shape[axis], shape[axis]))
    elif random.random() < 0.8:
        count = [(0,), (1,), (5,), (150,), (3, 4)][random.integers(5)]
        index[axis] = random.integers(-shape[axis], shape[axis], count)
        if axis == 1 and random.random() < 0.5:
            index[0] = int(random.integers(shape[0]))
    return tuple(index)


@pytest.mark.parametrize("kind", KINDS)
def test_random_boxes_and_ids_read_as_in_numpy(place, tmp_path, kind):
    random = np.random.default_rng(KINDS.index(kind))
    for case in range(12):
        values = noise(random_shape(random), ["uint8", "int16", "float32", "int64"][case % 4])
        array = Array(**write_as(kind, tmp_path / str(case), values)[0], **place.options)
        for _ in range(8):
            index = random_index(random, values.shape)
            expected = np.asarray(values[index])
            assert array[index].shape == expected.shape
            same(place.get(array[index].read()), expected)
            wide = place.put(np.zeros((*expected.shape, 2), "float64"))
            array[index].read_into(wide[..., 1], cast=True)
            same(place.get(wide), np.stack([np.zeros(expected.shape), expected], -1))


@pytest.mark.parametrize("kind", KINDS)
def test_random_boxes_and_ids_are_stored_as_in_numpy(place, tmp_path, kind):
    random = np.random.default_rng(KINDS.index(kind))
    for case in range(8):
        values = noise(random_shape(random), ["uint8", "int16", "float32", "int64"][case % 4])
        opening, read_back = write_as(kind, tmp_path / str(case), values)
        array = Array(**opening, mode="r+", **place.options)
        for _ in range(5):
            index = random_index(random, values.shape)
            new = noise(values[index].shape, values.dtype)
            array[index].write_from(place.put(new))
            values[index] = new
            same(place.get(array.read()), values)
        array.flush()
        same(read_back().astype(values.dtype), values)


@pytest.mark.parametrize("immutable", [False, True])
@pytest.mark.parametrize("width", [1, 75, 1000, 5000])
def test_a_gather_that_spans_many_pieces(place, path, width, immutable):
    values = noise((600, width))
    values.tofile(path)
    array = Array(path, "int32", values.shape, immutable=immutable, **place.options)
    ids = np.random.default_rng(0).integers(-600, 600, min(20_000, 3_000_000 // width))
    same(place.get(array[place.put(ids)].read()), values[ids])
    same(place.get(array[ids].read("float64")), values[ids].astype("float64"))


def test_ids_of_every_form(path):
    values = noise((200, 3))
    values.tofile(path)
    array, ids = Array(path, np.int32, (200, 3), framework="np"), np.array([7, 0, 7, 100])
    forms = [ids.astype(kind) for kind in ("i1", "u1", "i2", "u2", "i4", "u4", "u8", ">i4")]
    forms += [ids.tolist(), torch.tensor(ids), np.repeat(ids, 2)[::2], ids[::-1].copy()[::-1]]
    for form in forms:
        same(array[form].read(), values[ids])
    for form in np.int8([-1, -128]), np.uint8([199]), range(9, 2, -3), [[1, 2], [3, 1]], []:
        same(array[form].read(), values[form])
    same(array[10:50:3][[-1, 2]].read(), values[10:50:3][[-1, 2]])
    chosen = array[ids]
    ids[:] = 1
    same(chosen.read(), values[[7, 0, 7, 100]])


def test_rows_of_a_strided_tensor(path):
    whole = torch.arange(5 * 6 * 7).reshape(5, 6, 7)
    views = {"permuted": whole.permute(1, 2, 0), "expanded": whole[:1].expand(4, 6, 7)}
    torch.save(views, path)
    for name, view in views.items():
        array = Array(pinstage.safe_open(path)[name])
        for index in ([3, 0, 3],), (slice(None), [5, 1]), (slice(1, 3), slice(None), [-1, 2]):
            assert torch.equal(array[index].read(), view[index])


def test_bad_ids_are_refused_before_anything_is_written(path):
    values = noise((10, 2))
    values.tofile(path)
    array = Array(path, "i4", (10, 2), mode="r+", framework="np")
    for bad in 10, -11:
        with pytest.raises(IndexError, match=rf"{path}.*id {bad}, at position 1.*10 rows"):
            array[[0, bad]].read()
        with pytest.raises(IndexError, match=rf"{path}.*id {bad}, at position 1"):
            array[[0, bad]].write_from(noise((2, 2)))
    with pytest.raises(IndexError, match="out of range"):
        array[np.uint64([2**64 - 1])].read()
    for mask in [True] * 10, np.ones(10, bool), np.ones(2):
        with pytest.raises(TypeError, match="ids must be integers"):
            array[mask]
    with pytest.raises(IndexError, match="only one axis"):
        array[[0], [1]]
    with pytest.raises(IndexError, match="order the axes differently"):
        Array(path, "u1", (2, 5, 8))[0, :, [1]]
    with pytest.raises(TypeError, match="holds int32, not int64"):
        array[0].write_from(noise(2, "int64"))
    with pytest.raises(ValueError, match="shape"):
        array[[0, 1]].write_from(noise((3, 2)))
    assert path.read_bytes() == values.tobytes()


def test_a_header_is_never_delivered_as_numbers(path):
    values = noise((4, 3), "int16")
    with open(path, "wb") as file:
        np.save(file, values)
    same(Array(path, "int16", (4, 3), framework="np").read(), values)
    assert Array(path, "u1", 6, offset=0, framework="np").read().tobytes() == b"\x93NUMPY"
    with pytest.raises(TypeError, match="holds int16"):
        Array(path, "uint8", 6)
    with pytest.raises(ValueError, match=r"has the shape \(4, 3\)"):
        Array(path, "int16", 12)
    path.write_bytes(gzip.compress(values.tobytes()))
    same(Array(path, "int16", (4, 3), framework="np").read(), values)
    assert Array(path, "u1", 2, offset=0, framework="np").read().tobytes() == b"\x1f\x8b"
    path.write_bytes(gzip.compress(path.read_bytes()))
    with pytest.raises(ValueError, match=rf"{path} has the format gzip.*offset"):
        Array(path, "uint8", 6)


def test_what_cannot_be_opened(path):
    path.write_bytes(bytes(23))
    with pytest.raises(EOFError, match=rf"{path} has 23 bytes, too few for an array of 24"):
        Array(path, "f4", (2, 3))
    with pytest.raises(TypeError, match="give a dtype and a shape"):
        Array(path)
    with pytest.raises(ValueError, match="overflows"):
        Array(path, "f4", (2**40, 2**40))
    with pytest.raises(ValueError, match="read-only"):
        Array(path, "u1", 2).write_from(b"ab")
    with pytest.raises(OSError, match="immutable"):
        Array(path, "u1", 2, mode="r+", immutable=True)
    torch.save({"a": torch.zeros(2), "b": torch.zeros(2)}, path)
    with pytest.raises(ValueError, match="holds 2 tensors"):
        Array(path)
    with pytest.raises(ValueError, match="cannot be changed in place"):
        Array(pinstage.safe_open(path)["a"], mode="r+")


def test_only_its_own_writes_leave_an_array_fresh(path):
    noise((300, 100)).tofile(path)
    array, other = (Array(path, "i4", (300, 100), mode="r+", framework="np") for _ in range(2))
    array[0].write_from(row := noise(100))
    path.chmod(0o600)  # This has the samples compared, of which the store has changed one.
    same(array[[0]].read()[0], row)
    with pytest.raises(OSError, match="has been written"):
        other[5].read()
    array[1].write_from(row)
    with open(path, "r+b") as file:
        file.seek(30_000)
        file.write(b"foreign")
    before = path.read_bytes()
    for use in array[[3]].read, array[3].read, lambda: array[3].write_from(row):
        with pytest.raises(OSError, match="has been written"):
            use()
    assert path.read_bytes() == before


def test_reads_beside_its_own_stores_are_not_stale(path):
    script = """
        import sys, threading, pinstage, numpy as np
        np.zeros((64, 256), "i4").tofile(sys.argv[1])
        array = pinstage.Array(sys.argv[1], "i4", (64, 256), mode="r+", framework="np")
        def store(row):
            for value in range(1, 51):
                array[row].write_from(np.full(256, value, "i4"))
        threads = [threading.Thread(target=store, args=[row]) for row in (0, 1)]
        [thread.start() for thread in threads]
        while any(thread.is_alive() for thread in threads):
            assert not array[[5, 9]].read().any()
        assert (array[:2].read() == 50).all()
    """
    python(script, path)


def test_a_file_that_is_cut_under_a_gather_gives_an_error_and_no_signal(path):
    script = """
        import os, sys, pinstage, numpy as np
        ids = np.random.default_rng(0).integers(0, 8192, 100_000)
        out = np.empty((100_000, 64), "i4")
        for _ in range(2):
            np.ones((8192, 64), "i4").tofile(sys.argv[1])
            array = pinstage.Array(sys.argv[1], "i4", (8192, 64))
            array[ids[:1000]].read_into(out[:1000])
            transfer = array[ids].read_into_async(out)
            os.truncate(sys.argv[1], 5000)
            try:
                transfer.wait()
                assert out.all()
            except (EOFError, OSError) as error:
                assert sys.argv[1] in str(error)
    """
    python(script, path)


def test_a_forked_child_gathers_and_stores(path):
    script = """
        import os, sys, pinstage, numpy as np
        np.arange(1000).tofile(sys.argv[1])
        array = pinstage.Array(sys.argv[1], "i8", 1000, mode="r+", framework="np")
        ids = range(999, 0, -2)
        assert array[ids].read().tolist() == list(ids)
        if not os.fork():
            array[[1]].write_from(np.array([-1]))
            os._exit(array[ids].read().tolist() != [*ids[:-1], -1])
        assert os.wait()[1] == 0
    """
    python(script, path)


@pytest.mark.skipif(
    not os.path.exists(f"{STAND_IN}/libcuda.so.1"), reason="needs the stand-in for the CUDA driver"
)
def test_ids_and_rows_on_the_stand_in_follow_their_stream(path):
    path.write_bytes(bytes(range(100, 200)))
    script = """
        import os, sys, driver, pinstage
        driver.use(0)
        stream = driver.new_stream()
        array = pinstage.Array(sys.argv[1], "u1", 100, mode="r+", framework="np")
        ids, rows = (driver.DeviceArray(0, stream=stream.value) for _ in range(2))
        driver.delay(stream)
        ids.fill(7, stream)
        array[ids].read_into(rows)
        assert rows.values(stream) == {107}
        driver.delay(stream)
        rows.fill(1, stream)
        array[ids].write_from(rows)
        os._exit(0)
    """
    tests = os.path.dirname(os.path.dirname(__file__))
    search = os.pathsep.join([tests, os.environ.get("PYTHONPATH", "")])
    python(script, path, LD_LIBRARY_PATH=STAND_IN, PYTHONPATH=search)
    assert path.read_bytes()[6:9] == bytes([106, 1, 108])


@needs_gpu
def test_ids_are_taken_after_the_work_that_makes_them(path):
    values = noise((50, 8))
    values.tofile(path)
    array = Array(path, "int32", values.shape, device="cuda")
    with torch.cuda.stream(torch.cuda.Stream()):
        ids = torch.zeros(100, dtype=torch.int64, device="cuda")
        torch.cuda._sleep(200_000_000)
        ids.fill_(9)
        same(array[ids].read().cpu().numpy(), values[[9] * 100])
