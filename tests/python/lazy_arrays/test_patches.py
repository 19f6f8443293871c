# SPDX-License-Identifier: MIT
"""Random boxes as a loader's fields."""

import collections
import math

import numpy as np
import pytest
import torch

from pinstage import Array, Field, Loader, Mix, Patches
from support import noise, python, same

MASK, GOLDEN = 2**64 - 1, 0x9E3779B97F4A7C15


def mix(x):
    x &= MASK
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 & MASK
    x = (x ^ x >> 27) * 0x94D049BB133111EB & MASK
    return x ^ x >> 31


def defined_corner(shapes, patch, seed, epoch, record):
    """The definition in pinstage-design(7)."""
    places = [np.subtract(shape, patch) + 1 for shape in shapes]
    key = mix(mix(mix(seed + GOLDEN) + epoch) + 0x50415443484553)
    number = mix(key + (record + 1) * GOLDEN) * sum(math.prod(map(int, p)) for p in places) >> 64
    for array, each in enumerate(places):
        if number < math.prod(each):
            return array, tuple(map(int, np.unravel_index(number, each)))
        number -= math.prod(map(int, each))


@pytest.fixture
def saved(tmp_path):
    def save(values):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.npy"
        np.save(path, values)
        return Array(path, framework="np")

    return save


def cut(arrays, corners, shape):
    boxes = [
        arrays[number][tuple(slice(at, at + size) for at, size in zip(start, shape, strict=True))]
        for number, start in corners
    ]
    return np.stack(boxes)


def test_random_patches_are_numpys_boxes_at_the_defined_corners(place, saved):
    random = np.random.default_rng(0)
    for case in range(24):
        patch = tuple(map(int, random.integers(1, 5, random.integers(1, 6))))
        dtype = ["u1", ">i2", "f4"][case % 3]
        values, arrays = [], []
        for _ in range(random.integers(1, 4)):
            steps = random.integers(1, 3, len(patch))
            shape = (patch + random.integers(0, 4, len(patch))) * steps
            whole = noise((2, *shape), dtype.lstrip(">")).astype(dtype)
            index = (1, *(slice(None, None, step) for step in steps))
            arrays.append(saved(np.asfortranarray(whole) if case % 4 == 3 else whole)[index])
            values.append(whole[index].astype(dtype.lstrip(">")))
        seed, source = MASK - case, Patches(arrays, patch, count=11)
        loader = Loader(source, 4, seed=seed, shuffle=case % 2 == 1, **place.options)
        for epoch in range(2):
            records = []
            for batch in loader:
                shapes, records = [each.shape for each in values], records + loader.indices
                corners = [defined_corner(shapes, patch, seed, epoch, n) for n in loader.indices]
                assert loader.corners == corners
                same(place.get(batch), cut(values, corners, patch))
            assert sorted(records) == list(range(11))


def test_an_image_and_its_label_get_the_same_corners(place, saved):
    images = [noise((3, 70, 90, size), "uint8") for size in (2000, 64)]
    labels = [noise(image.shape[1:], "int16") for image in images]
    scale = torch.tensor([0.5, 2, 3]).reshape(3, 1, 1, 1)
    fields = {
        "x": Patches(
            map(saved, images), (32, 32, 48), count=9, cast="float32", scale=scale, bias=1
        ),
        "y": Patches([saved(each).to("int64") for each in labels], (32, 32, 48), count=9),
    }
    loader = Loader(fields, 5, **place.options)
    for batch in loader:
        x = cut(images, loader.corners, (3, 32, 32, 48))
        same(place.get(batch["x"]), (torch.tensor(x).float() * scale + 1).numpy())
        corners = [(number, start[1:]) for number, start in loader.corners]
        same(place.get(batch["y"]), cut(labels, corners, (32, 32, 48)).astype("int64"))


def test_every_box_is_equally_likely(saved):
    arrays = [saved(np.zeros((*shape, 3), "u1")) for shape in [(4, 5), (2, 2), (3, 2)]]
    loader = Loader(Patches(arrays, (2, 2, None), count=15_000), 15_000, framework="np")
    next(iter(loader))
    counts = collections.Counter(loader.corners)
    assert len(counts) == 12 + 1 + 2
    assert 880 < min(counts.values()) and max(counts.values()) < 1120


def test_ranks_share_patches_and_a_state_resumes_them(saved):
    values = noise((40, 40))

    def loader(array=None, shape=(4, 4), seed=7, **options):
        source = Patches(array or saved(values), shape, count=24)
        return Loader(source, seed=seed, framework="np", **{"batch_size": 4, **options})

    whole = loader()
    whole.set_epoch(3)
    batches = iter(whole)
    next(batches)
    state, rest = whole.state_dict(), list(batches)
    ranks = [loader(batch_size=2, rank=rank, world=2) for rank in (0, 1)]
    for rank in ranks:
        rank.load_state_dict(state)
    same(
        np.concatenate([np.concatenate(step) for step in zip(*ranks, strict=True)]),
        np.concatenate(rest),
    )
    for other in loader(saved(values + 1)), loader(shape=(4, 5)), loader(saved(values)[1:]):
        with pytest.raises(ValueError, match="another data set"):
            other.load_state_dict(state)
    with pytest.raises(ValueError, match="seed 7"):
        loader(seed=8).load_state_dict(state)


def test_a_state_of_patches_is_frozen(saved):
    source = Patches(saved(np.arange(600, dtype="<i2").reshape(20, 30)), (4, 5), count=10)
    state = bytes.fromhex(Loader(source, 2, seed=1, framework="np").state_dict()["position"])
    assert state[56:88] == bytes.fromhex("0100000000000000 a78e01600c506275") + bytes(16)


def test_patches_mix_with_records_of_their_shape(saved, tmp_path):
    volume, records = noise((9, 9), "uint8"), noise((5, 2, 3), "int16")
    np.save(tmp_path / "records.npy", records)
    sources = [
        Patches(saved(volume), (2, 3), count=50, cast="int16"),
        Field(tmp_path / "records.npy"),
    ]
    loader = Loader(Mix(sources, [2, 1], count=12), 12, framework="np")
    batch = next(iter(loader))
    assert loader.corners.count(None) == 4
    for row, corner, index in zip(batch, loader.corners, loader.indices, strict=True):
        same(row, cut([volume], [corner], (2, 3))[0].astype("int16") if corner else records[index])


def test_a_second_cast_is_refused_since_it_would_skip_the_rounding_of_the_first(saved):
    values = noise((4, 4), "float32")
    halves = saved(values).to("float16")
    for refused in (
        lambda: Patches(halves, (4, 4), count=1, cast="float32"),
        lambda: halves.to("float64"),
        lambda: halves[[1, 2]].read("float32"),
        lambda: halves.read_into(np.empty((4, 4), "float32"), cast=True),
    ):
        with pytest.raises(TypeError, match="is cast to F16 already"):
            refused()
    loader = Loader(Patches(halves, (4, 4), count=1, cast="float16"), framework="np")
    same(next(iter(loader))[0], values.astype("float16"))
    same(halves.read("float16"), values.astype("float16"))


def test_a_loader_that_is_given_an_array_names_patches(saved):
    array = saved(noise((4, 4)))
    for data in array, (array, array), {"x": array}:
        with pytest.raises(TypeError, match="load boxes of it with Patches"):
            Loader(data)


def test_what_cannot_be_patches(saved):
    small, large = saved(np.zeros((4, 4), "u1")), saved(np.zeros((8, 8), "u1"))
    for arrays, shape, words in [
        ([large, small], (5, 2), r"0\.npy.*axis 0 has 4 elements, fewer than a patch's 5"),
        (
            [large, saved(np.zeros((8, 8), "i1"))],
            (2, 2),
            r"2\.npy.*holds I8, but .*1\.npy holds U8",
        ),
        ([large, small], 2, "axis that the patches take whole"),
        (large, (2, 2, 2), "more axes"),
        (large, (0, 2), "a patch's size"),
        ([], (2, 2), "at least one array"),
    ]:
        with pytest.raises(ValueError, match=words):
            Patches(arrays, shape, count=1)
    with pytest.raises(TypeError, match="gathered by ids"):
        Patches(large[[1, 2]], (1, 1), count=1)
    for other, words in [
        (Patches(small, (2, 2), count=3), r"0\.npy and .*1\.npy.*cannot have the same corners"),
        (Patches([large, large], (2, 2), count=3), "come from 2 arrays"),
        (Patches(large, (2, 2), count=4), "must be in step"),
    ]:
        with pytest.raises(ValueError, match=words):
            Loader((Patches(large, (2, 2), count=3), other))


def test_patches_of_a_file_that_has_changed_are_an_error(saved, tmp_path):
    loader = Loader(Patches(saved(np.zeros((50, 50))), (5, 5), count=4), framework="np")
    np.save(tmp_path / "0.npy", np.ones((50, 50)))
    with pytest.raises(OSError, match=r"0\.npy has been written"):
        next(iter(loader))


def test_a_forked_worker_uses_its_parents_patches_and_maps_no_file(tmp_path):
    script = """
        import os, sys, numpy as np, pinstage
        np.save(sys.argv[1], np.arange(10_000).reshape(100, 100))
        source = pinstage.Patches(pinstage.Array(sys.argv[1], framework="np"), (3, 3), count=500)
        def epoch():
            batch = next(iter(pinstage.Loader(source, 500, framework="np")))
            assert sys.argv[1] not in open("/proc/self/maps").read()
            return batch
        expected = epoch()
        if not os.fork():
            os._exit(not np.array_equal(epoch(), expected))
        assert os.wait()[1] == 0
    """
    python(script, tmp_path / "a.npy")


def test_a_path_stands_for_its_array_but_an_array_in_memory_is_refused(tmp_path):
    values = np.arange(60).reshape(10, 6)
    np.save(tmp_path / "values.npy", values)
    loader = Loader(Patches(tmp_path / "values.npy", (2, 3), count=5), 5, framework="np")
    batch = next(iter(loader))
    assert np.array_equal(batch, cut([values], loader.corners, (2, 3)))
    with pytest.raises(TypeError, match="ndarray is no Array"):
        Patches([values], (2, 3), count=5)
