# SPDX-License-Identifier: MIT
"""Lazy tensors, and the iterator."""

import errno
import os
import random
import weakref

import numpy as np
import pytest
import safetensors
import safetensors.numpy
import torch

import pinstage
from pinstage._tensors.lazy import Source
from support import noise, same

TENSORS = {"w": noise((6, 7, 40)), "b": noise(3, "int64"), "s": noise((), "float32")}


@pytest.fixture
def model(path):
    safetensors.numpy.save_file(TENSORS, path, {"format": "pt"})
    return path


def test_it_answers_as_safetensors_does(model):
    def answers(package):
        with package.safe_open(model, framework="pt", device="cpu", backend="mmap") as file:
            part = file.get_slice("w")
            tensors = file.get_tensor("s"), part[1:3, :, ::2], part[..., 5], part[2], part[4:99]
            tensors += part[None], part[[0, 2]], part[torch.tensor([1])], file.get_tensors()["b"]
            names = file.keys(), file.offset_keys()
            facts = *names, file.metadata(), part.get_shape(), part.get_dtype()
            return facts, [(tensor.dtype, tensor.tolist()) for tensor in tensors]

    assert answers(pinstage) == answers(safetensors)


def test_a_lazy_tensor_describes_itself_and_outlives_the_file(model):
    with pinstage.safe_open(model, "np") as file:
        assert (len(file), "w" in file, "x" in file) == (3, True, False)
        lazy = file["w"].narrow(-1, 8, 16)[-1]
    assert (lazy.name, lazy.dtype, lazy.shape, lazy.nbytes) == ("w", "I32", (7, 16), 448)
    same(lazy.read(), TENSORS["w"][-1, :, 8:24])
    with pytest.raises(ValueError, match="closed"):
        file.keys()


def random_index(chance, shape):
    def bound(size):
        return chance.choice([None, None, chance.randint(-size - 1, size + 1)])

    return tuple(
        chance.randrange(-size, size)
        if size and chance.random() < 0.15
        else slice(bound(size), bound(size), chance.choice([None, 1, 2, 3]))
        for size in shape[: chance.randint(0, len(shape))]
    ) + (...,)


def test_slices_of_slices_land_in_any_view_as_numpy_would_put_them(place, model):
    file, chance = pinstage.safe_open(model, **place.options), random.Random(1)
    for _ in range(150):
        lazy, values = file["w"], TENSORS["w"]
        for _ in range(2):
            index = random_index(chance, values.shape)
            lazy, values = lazy[index], values[index]
        same(place.get(lazy.read()), values)
        steps = [chance.choice([1, 1, 2]) for _ in values.shape]
        inner = tuple(slice(1, 1 + n * s, s) for n, s in zip(values.shape, steps, strict=True))
        expected = noise([2 * size + 1 for size in values.shape] + [1])
        whole = place.put(expected)
        expected[(*inner, 0)] = values
        lazy.read_into(whole[inner][..., 0])
        same(place.get(whole), expected)


def test_shards_of_a_fused_parameter_are_filled_at_once(place, model):
    file, fused = pinstage.safe_open(model), place.put(noise((7, 80)))
    halves = [file["w"][n].read_into_async(fused[:, 40 * n : 40 * n + 40]) for n in range(2)]
    for transfer in halves:
        transfer.wait()
    same(place.get(fused), np.concatenate(TENSORS["w"][:2], axis=1))


@pytest.mark.parametrize(
    ("use", "kind", "cause"),
    [
        (lambda b: b.read_into(np.zeros(2, "int64")), ValueError, r"too small.*\(3,\).*\(2,\)"),
        (lambda b: b.read_into(np.zeros((3, 1), "int64")), ValueError, "another shape"),
        (lambda b: b.read_into(torch.zeros(3, dtype=torch.float64)), TypeError, "int64.*float64"),
        (lambda b: b.read_into(np.zeros(3, ">i8")), TypeError, ">i8"),
        (lambda b: b.read_into(memoryview(bytes(24)).cast("q")), ValueError, "read-only"),
        (lambda b: b.read_into(np.zeros(3, "int64")[::-1]), ValueError, "no box"),
        (lambda b: b.read_into(np.zeros(3, "i8,i1")["f0"]), ValueError, "no box"),
        (lambda b: b[3], IndexError, "outside"),
        (lambda b: b[0, 0], IndexError, "too many"),
        (lambda b: b[::-1], ValueError, "positive"),
        (lambda b: b[[0, 1]], TypeError, "index"),
        (lambda b: b[True], TypeError, "index"),
        (lambda b: b[torch.tensor([1])], TypeError, "index"),
        (lambda b: b.narrow(0, 2, 2), IndexError, "leaves"),
    ],
)
def test_a_bad_use_of_a_lazy_tensor_is_refused_with_the_cause(model, use, kind, cause):
    with pytest.raises(kind, match=cause):
        use(pinstage.safe_open(model)["b"])


@pytest.mark.parametrize("budget", [0, 10_000, 40_000])
def test_the_iterator_reads_ahead_within_its_budget_and_keeps_no_tensor(path, monkeypatch, budget):
    tensors = {f"t{number:02}": noise(1000) for number in range(40)}
    safetensors.numpy.save_file(tensors | {"other": noise(1)}, path)
    made, start = [], Source.start

    def watched(*arguments):
        transfer, arrays = start(*arguments)
        made.extend(map(weakref.ref, arrays))
        return transfer, arrays

    monkeypatch.setattr(Source, "start", watched)
    names, ahead = [], []
    for name, array in pinstage.safe_open(path, "np").tensors("t*", budget_bytes=budget):
        same(array, tensors[name])
        names.append(name)
        ahead.append(len(made) - len(names))
        del array
        assert all(taken() is None for taken in made[: len(names)])
    assert names == list(tensors)
    assert max(ahead) + 1 == max(budget // 4000, 1)


def test_an_iterator_may_be_left_halfway(place, path):
    tensors = {str(number): noise(500_000) for number in range(9)}
    safetensors.numpy.save_file(tensors, path)
    iterator = pinstage.safe_open(path, **place.options).tensors(budget_bytes=8_000_000)
    name, array = next(iterator)
    del iterator
    same(place.get(array), tensors[name])


@pytest.mark.parametrize(
    ("stored", "other"),
    [
        ("M8[s]", "M8[ns]"),
        ("M8[s]", "m8[s]"),
        ("m8[D]", "int64"),
        ("M8[s]", ">M8[s]"),
        (">M8[s]", ">M8[s]"),
        (">f4", ">f4"),
        ("U2", "S8"),
        ("U2", ">U2"),
        ("longdouble", "complex128"),
        ([("a", "i4"), ("b", "f4")], [("b", "f4"), ("a", "i4")]),
        ([("a", "i4"), ("b", "i4")], [("b", "i4"), ("a", "i4")]),
        ([("a", "i4"), ("b", "f4")], [("a", ">i4"), ("b", "f4")]),
        ([("a", "M8[s]")], [("a", "M8[ms]")]),
    ],
    ids=str,
)
def test_a_destination_of_another_type_is_refused_untouched(tmp_path, stored, other):
    values = np.arange(1, 4).astype(stored)
    np.save(tmp_path / "a.npy", values)
    tensor, wrong = pinstage.safe_open(tmp_path / "a.npy", "np")["a"], np.zeros(3, other)
    for fill in tensor.read_into, tensor.read_into_async:
        with pytest.raises(TypeError, match="needs an array of"):
            fill(wrong)
    assert not any(wrong.tobytes())
    tensor.read_into(right := np.zeros(3, values.dtype.newbyteorder("=")))
    assert (right == values).all()


def test_dates_are_refused_for_an_array_that_is_not_numpys(tmp_path):
    np.save(tmp_path / "a.npy", np.arange(3).astype("M8[s]"))
    for wrong in torch.zeros(3, dtype=torch.float64), memoryview(bytearray(24)).cast("q"):
        with pytest.raises(TypeError, match=r"M8\[s\], not of (float|int)64"):
            pinstage.safe_open(tmp_path / "a.npy")["a"].read_into(wrong)


def test_a_file_that_changes_is_stale_unless_it_is_said_to_grow(path):
    safetensors.numpy.save_file({"w": (values := noise(9))}, path)
    strict, growing = pinstage.safe_open(path, "np"), pinstage.safe_open(path, "np", growing=True)
    with open(path, "ab") as file:
        file.write(b"more")
    with pytest.raises(OSError) as caught:
        strict.get_tensor("w")
    assert caught.value.errno == errno.ESTALE
    same(growing.get_tensor("w"), values)


@pytest.mark.filterwarnings("ignore:.*(fork|worker)")
def test_workers_that_are_forked_later_can_read_it(path):
    class Rows(torch.utils.data.Dataset):
        def __len__(self):
            return 8

        def __getitem__(self, at):
            return file.get_slice("w")[at], lazy[at].read(), dict(file.tensors())["w"][at]

    safetensors.numpy.save_file({"w": (values := noise((8, 4)))}, path)
    file = pinstage.safe_open(path)
    lazy = file["w"]
    same(lazy.read().numpy(), values)
    batches = torch.utils.data.DataLoader(Rows(), 2, num_workers=2, multiprocessing_context="fork")
    for column in zip(*batches, strict=True):
        same(torch.cat(column).numpy(), values)


def test_a_small_cached_tensor_has_arrived_when_its_read_starts(tmp_path):
    safetensors.numpy.save_file({"w": (values := noise(9))}, tmp_path / "file")
    with open(tmp_path / "file", "rb") as file:
        try:
            os.preadv(file.fileno(), [bytearray(1)], 0, os.RWF_NOWAIT)
        except OSError:
            pytest.skip("this filesystem cannot try a read without blocking")
    transfer = pinstage.safe_open(tmp_path / "file")["w"].read_into_async(target := noise(9))
    same(target, values)
    assert transfer.done()
