# SPDX-License-Identifier: MIT
"""HDF5 datasets, held against h5py, which wrote them."""

import ctypes
import io
import os

import h5py
import hdf5plugin
import numpy as np
import pytest
from boxes import (
    DTYPES,
    EFFORT,
    check_boxes,
    check_patches,
    pick,
    random_box,
    random_sizes,
    random_values,
)

import pinstage
from pinstage import Array
from support import noise, same

FILTERS = {
    "none": [{}],
    "built in": [{"compression": "gzip"}, {"compression": "lzf"}],
    "zstd and LZ4": [hdf5plugin.Zstd(), hdf5plugin.LZ4(), hdf5plugin.LZ4(nbytes=100)],
    "Blosc": [hdf5plugin.Blosc(name, 5, n) for n, name in enumerate(["zstd", "lz4", "blosclz"])],
    "bitshuffle": [
        *(hdf5plugin.Bitshuffle(cname=name) for name in ("none", "lz4", "zstd")),
        *(hdf5plugin.Bitshuffle(16, name) for name in ("none", "lz4")),
    ],
}


def random_chunking(random, shape, filters):
    """The limits of the axes decide which of libhdf5's indexes of chunks the dataset gets."""
    limits = tuple(pick(random, [size, size + 9, None]) for size in shape)
    return {
        "chunks": tuple(random_sizes(random, 1, 1 + size // 4, size)[0] for size in shape),
        "maxshape": pick(random, [None, limits, limits]),
        "shuffle": random.random() < 0.4,
        "fletcher32": random.random() < 0.3,
        **pick(random, filters),
    }


def write_random(random, path, filters):
    rank = int(random.integers(bool(filters), 5))
    shape = random_sizes(random, rank, 1, [0, 900, 70, 22, 9][rank])
    values = random_values(random, shape, pick(random, "<>") + pick(random, DTYPES))
    options = random_chunking(random, shape, filters) if filters else {}
    if random.random() < 0.5:
        options["fillvalue"] = random_values(random, (), values.dtype)
        options["fill_time"] = pick(random, ["ifset", "ifset", "never"])
    libver, user_block = pick(random, ["earliest", "latest"]), pick(random, [None, 512, 4096])
    with h5py.File(path, "w", libver=libver, userblock_size=user_block) as file:
        dataset = file.create_dataset("group/data", shape, values.dtype, **options)
        for box in pick(random, [[], [...], [...], [random_box(random, shape)]]):
            dataset[box] = values[box]


@pytest.mark.parametrize("kind", ["contiguous", *FILTERS])
def test_random_boxes_equal_those_of_h5py(place, tmp_path, kind):
    for case in range(16 * EFFORT):
        random = np.random.default_rng([len(kind), case, len(str(place.options))])
        write_random(random, tmp_path / str(case), FILTERS.get(kind))
        with h5py.File(tmp_path / str(case)) as file:
            array, expected = Array(file["group/data"], **place.options), file["group/data"][...]
        check_boxes(random, place, array, expected, count=3)


@pytest.mark.parametrize("limits", [(4, None, 8), (4, 6, None), (9, None, 20), (None, None, 8)])
def test_the_chunks_of_an_axis_that_can_grow_are_in_their_places(path, limits):
    with h5py.File(path, "w", libver="latest") as file:
        file.create_dataset("data", data=noise((4, 6, 8)), chunks=(2, 2, 2), maxshape=limits)
        same(Array(file["data"], framework="np").read(), file["data"][...])


def test_a_chunk_may_have_skipped_a_filter(path):
    with h5py.File(path, "w") as file:
        dataset = file.create_dataset(
            "data", data=noise(30), chunks=10, shuffle=True, compression=1
        )
        dataset.id.write_direct_chunk((10,), noise(10).tobytes(), filter_mask=0b10)
        dataset.id.write_direct_chunk((20,), noise(10).tobytes(), filter_mask=0b11)
    with h5py.File(path) as file:
        same(Array(path, framework="np").read(), file["data"][...])


def test_the_chunks_at_the_edges_may_be_stored_without_filters(path):
    settings = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    settings.set_chunk((4, 4))
    settings.set_shuffle()
    assert ctypes.CDLL(h5py.h5p.__file__).H5Pset_chunk_opts(ctypes.c_int64(settings.id), 2) == 0
    with h5py.File(path, "w", libver="latest") as file:
        space = h5py.h5s.create_simple((10, 8))
        dataset = h5py.h5d.create(file.id, b"data", h5py.h5t.STD_I32LE, space, settings)
        h5py.Dataset(dataset)[...] = values = noise((10, 8))
    assert values[8, :4].tobytes() in path.read_bytes()
    same(Array(path, framework="np").read(), values)


def test_patches_take_a_dataset(place, path):
    with h5py.File(path, "w") as file:
        values = noise((20, 30))
        dataset = file.create_dataset("data", data=values, chunks=(8, 8), compression="gzip")
        check_patches(place, dataset, values, (9, 11))


@pytest.mark.parametrize("chunks", [None, (4, 4)])
def test_writes_that_h5py_still_holds_never_give_stale_values(path, chunks):
    with h5py.File(path, "w") as file:
        dataset = file.create_dataset("data", data=noise((8, 8)), chunks=chunks)
        for source in dataset, path:
            dataset[2] = 5
            array = Array(source, framework="np")
            for _ in range(2):
                same(array.read(), dataset[...])
            dataset[2] = 6
            with pytest.raises(OSError, match="open it again"):
                array[2].read()


def test_writes_through_a_later_open_of_the_file_are_seen_too(path):
    with h5py.File(path, "w") as file:
        file["data"] = noise(8)
    array = Array(path)
    patches, dataset = pinstage.Patches(array, 2, count=1), h5py.File(path, "r+")["data"]
    dataset[2] = 5
    with pytest.raises(OSError, match="again"):
        list(pinstage.Loader(patches))
    with pytest.raises(OSError, match="open it again"):
        array.read()


def test_a_dataset_is_read_from_its_own_file_whatever_has_that_name_now(tmp_path, path):
    for name, values in ("new", noise(9)), (path, old := noise(9)):
        with h5py.File(tmp_path / name, "w") as file:
            file["data"] = values
    with h5py.File(path) as file:
        (tmp_path / "new").replace(path)
        array = Array(file["data"], framework="np")
    same(array.read(), old)


def test_a_path_takes_the_name_of_a_dataset(tmp_path, path):
    with h5py.File(tmp_path / "other", "w") as other, h5py.File(path, "w") as file:
        other["far"], file["a/b"], file["c"] = (far := noise(5)), (near := noise(6)), noise(2)
        file["link"] = h5py.ExternalLink("other", "far")
    same(Array(path, name="a/b", framework="np").read(), near)
    same(Array(path, name="link", framework="np").read(), far)
    with pytest.raises(ValueError, match=r"holds 2 datasets, \['a/b', 'c'\]; choose one"):
        Array(path)
    with pytest.raises(KeyError, match="has no dataset 'a'"):
        Array(path, name="a")
    with pytest.raises(ValueError, match="can only be read"):
        Array(path, name="c", mode="r+")


@pytest.mark.parametrize("options", [{"compression": "gzip"}, {"fletcher32": True}])
def test_a_corrupt_chunk_is_an_error_that_names_it(place, path, options):
    with h5py.File(path, "w") as file:
        dataset = file.create_dataset("data", data=noise((8, 12)), chunks=(4, 4), **options)
        chunk = dataset.id.get_chunk_info_by_coord((4, 8))
    with open(path, "r+b") as file:
        os.pwrite(file.fileno(), b"damage", chunk.byte_offset + chunk.size // 2)
    with pytest.raises(ValueError, match=r"chunk \(1, 2\)"):
        Array(path, **place.options).read()


def create_compact(file):
    settings = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    settings.set_layout(h5py.h5d.COMPACT)
    return file.create_dataset("data", data=noise(4), dcpl=settings)


def create_narrow(file):
    stored = h5py.h5t.STD_I16LE.copy()
    stored.set_precision(12)
    return h5py.Dataset(h5py.h5d.create(file.id, b"data", stored, h5py.h5s.create_simple((4,))))


def create_with(**options):
    return lambda file: file.create_dataset("data", **options)


@pytest.mark.parametrize(
    ("create", "cause"),
    [
        (create_with(data=noise(64), scaleoffset=0), "filter 6, 'scaleoffset'"),
        (create_with(data=noise(64), **hdf5plugin.BZip2()), "filter 307, 'bzip2'"),
        (create_with(data=["text"]), "no plain number"),
        (create_with(data=np.zeros(2, "i4,f4")), "no plain number"),
        (create_with(data=h5py.Empty("f4")), "no shape"),
        (create_with(shape=4, dtype="u1", external="bytes"), "external files"),
        (lambda file: file.create_virtual_dataset("data", h5py.VirtualLayout(4, "u1")), "virtual"),
        (create_compact, "compact"),
        (create_narrow, "not stored as int16"),
    ],
)
def test_a_refusal_names_its_cause(path, create, cause):
    with h5py.File(path, "w") as file, pytest.raises(ValueError, match=f"{cause}.*; read it with"):
        Array(create(file))


def test_a_file_that_h5py_has_not_open_by_a_descriptor_is_refused():
    with h5py.File(image := io.BytesIO(), "w") as file:
        dataset = file.create_dataset("data", data=noise(4))
        with pytest.raises(ValueError, match="driver 'fileobj'"):
            Array(dataset)
    with pytest.raises(ValueError, match="is closed"):
        Array(dataset)
    with pytest.raises(ValueError, match="BytesIO holds HDF5.*give its path"):
        Array(io.BytesIO(image.getvalue()))


def test_a_cut_file_is_refused_by_its_name(path):
    with h5py.File(path, "w") as file:
        file["data"] = noise(1000)
    os.truncate(path, os.path.getsize(path) - 1)
    with pytest.raises(ValueError, match=f"h5py cannot open '{path}'.*truncated"):
        Array(path)


def test_a_dataset_that_has_shrunk_and_grown_again_has_the_fill_value_there(path):
    with h5py.File(path, "w") as file:
        options = {"chunks": (4, 4), "maxshape": (None, None), "fillvalue": 7}
        dataset = file.create_dataset("data", data=noise((10, 10)), **options)
        for shape in (5, 5), (0, 3), (12, 9):
            dataset.resize(shape)
            same(Array(dataset, framework="np").read(), dataset[...])
