# SPDX-License-Identifier: MIT
"""Zarr arrays, held against zarr-python, which wrote them."""

import numpy as np
import pytest
import torch
import zarr
from boxes import EFFORT, check_boxes, check_patches, random_sizes
from zarr_arrays import KINDS, write, write_random

import pinstage
from pinstage import Array
from support import noise, python, same


@pytest.mark.parametrize("kind", KINDS)
def test_random_boxes_equal_those_of_zarr_python(place, tmp_path, kind):
    for case in range(20 * EFFORT):
        random = np.random.default_rng([KINDS.index(kind), case, len(str(place.options))])
        expected = write_random(random, tmp_path / str(case), kind)
        array = Array(tmp_path / str(case), **place.options)
        check_boxes(random, place, array, expected)
        if expected.ndim and case % 4 == 0:
            shape = [random_sizes(random, 1, 1, size)[0] for size in expected.shape]
            check_patches(place, array, expected, shape)


def test_casts_apply_to_stored_chunks_and_to_the_fill_value(place, path):
    values = noise((20, 30, 40), "uint16")
    values[:8] = 777
    write(path, values, (8, 16, 16), fill_value=777)
    assert not (path / "c/0").exists()
    same(place.get(Array(path, **place.options)[5:].read("float32")), values[5:].astype("float32"))
    halve = {"convert": lambda patch: patch.astype("float32") / 2 - 1, "scale": 0.5, "bias": -1}
    check_patches(place, path, values, (9, 17, 5), cast="float32", **halve)


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_a_group_gives_its_arrays_by_name(path, zarr_format):
    group, values = zarr.open_group(str(path), mode="w", zarr_format=zarr_format), noise((9, 7))
    group.create_array("deep/wind", data=values, chunks=(4, 4))
    same(Array(path, framework="np").read(), values)
    group.create_array("rain", data=values.T + 1, chunks=(4, 4))
    same(Array(path, name="deep/wind", framework="np").read(), values)
    same(Array(path / "rain", framework="np").read(), values.T + 1)
    same(pinstage.load_file(path)["rain"].numpy(), values.T + 1)
    same(pinstage.safe_open(path, "np").get_slice("deep/wind")[2:7, 3], values[2:7, 3])
    with pytest.raises(ValueError, match="holds 2 tensors; choose one with name=.*'rain'"):
        Array(path)
    with pytest.raises(KeyError, match="snow"):
        Array(path, name="snow")
    with pytest.raises(ValueError, match="no OME-Zarr image"):
        Array(path, level=0)


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_an_ome_image_gives_its_levels_in_the_order_of_its_metadata(path, zarr_format):
    group, values = zarr.open_group(str(path), mode="w", zarr_format=zarr_format), noise((16, 24))
    for level, name in enumerate("cab"):
        group.create_array(name, data=values[:: 2**level, :: 2**level], chunks=(5, 5))
    image = {"multiscales": [{"datasets": [{"path": name} for name in "cab"]}]}
    group.attrs.update(image if zarr_format == 2 else {"ome": {"version": "0.5", **image}})
    same(Array(path, framework="np").read(), values)
    same(Array(path, level=2, framework="np").read(), values[::4, ::4])
    with pytest.raises(ValueError, match="level"):
        Array(path, level=3)


def test_an_array_is_known_by_its_metadata_and_must_agree_with_a_description(path):
    write(path, values := noise((5, 6), "int16"), (2, 2))
    same(Array(path / "zarr.json", "int16", (5, 6), framework="np").read(), values)
    with pytest.raises(TypeError, match="holds int16, not float32"):
        Array(path, "float32", (5, 6))
    with pytest.raises(ValueError, match="chunk"):
        Array(path, mode="r+")


def test_a_chunk_that_is_written_again_is_not_served_from_the_cache(path):
    theirs = write(path, values := noise((8, 8)), (8, 8))
    ours = Array(path, framework="np")
    for _ in range(3):
        same(ours[2:5].read(), values[2:5])
        theirs[...] = values = noise((8, 8))


def decodes_in_an_epoch(path):
    before = pinstage.chunk_cache_info().decodes
    assert len(list(pinstage.Loader(pinstage.Patches(path, (40, 40), count=200), 8))) == 25
    return pinstage.chunk_cache_info().decodes - before


def test_overlapping_patches_decompress_each_chunk_once_if_the_budget_allows(path, request):
    request.addfinalizer(pinstage.configure)
    write(path, noise((128, 128)), (32, 32))
    assert decodes_in_an_epoch(path) == 16
    pinstage.configure(chunk_cache_bytes=0)
    assert pinstage.chunk_cache_info().bytes == 0
    assert decodes_in_an_epoch(path) > 200


STREAMING = """
    import sys, numpy as np, pinstage

    def status(key):
        return int(open("/proc/self/status").read().split(key + ":")[1].split()[0]) << 10

    pinstage.configure(max_pinned_bytes=8 << 20, threads=2, chunk_cache_bytes=8 << 20)
    volume, slab = pinstage.Array(sys.argv[1], framework="np"), np.ones((24, 512, 512), "uint16")
    before = status("VmRSS")
    for z in range(0, len(volume) - 24, 24):
        volume[z : z + 24].read_into(slab)
        assert (slab[:, 300, 300] == np.arange(z, z + 24) // 32).all()
    patches = pinstage.Patches(volume, (32, 32, 32), count=64)
    assert sum(map(len, pinstage.Loader(patches, 4, framework="np", prefetch=2))) == 64
    print(status("VmHWM") - before, pinstage.chunk_cache_info().peak_bytes)
"""


def test_host_memory_stays_within_the_budgets_for_a_large_volume(path):
    """The volume has 512 MiB. Each of two queues may pin 8 MiB, and the cache may hold 8."""
    levels = np.broadcast_to(np.arange(1024, dtype="uint16")[:, None, None] // 32, (1024, 128, 128))
    write(path, levels, (32, 128, 128), fill_value=99).resize((1024, 512, 512))
    for z, y, x in np.ndindex(32, 4, 4):
        if y or x:
            (path / f"c/{z}/{y}").mkdir(exist_ok=True)
            (path / f"c/{z}/{y}/{x}").hardlink_to(path / f"c/{z}/0/0")
    growth, peak = map(int, python(STREAMING, path).stdout.split())
    assert 0 < peak <= 8 << 20
    assert growth <= (2 * 8 + 8 + 6) << 20


def test_a_read_in_the_background_fills_a_tensor(path):
    write(path, values := noise((30, 50), "float32"), (8, 8))
    tensor = torch.empty(50, 10).T
    Array(path)[10:20].read_into_async(tensor).wait()
    same(tensor.numpy(), values[10:20])
