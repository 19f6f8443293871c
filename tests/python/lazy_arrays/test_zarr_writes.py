# SPDX-License-Identifier: MIT
"""Arrays that save_zarr() writes, as zarr-python reads them."""

import os

import numpy as np
import pytest
import zarr
from boxes import DTYPES, EFFORT, pick, random_sizes, random_values

from pinstage import Array, save_zarr
from support import noise, same


def read(path):
    return np.asarray(zarr.open_array(str(path), zarr_format=3)[...])


@pytest.mark.parametrize("compression", ["zstd", "gzip", "blosc-lz4", "blosc-zstd", None])
def test_zarr_python_reads_random_arrays(place, tmp_path, compression):
    random = np.random.default_rng(len(str(compression)))
    for case in range(6 * EFFORT):
        rank, path = case % 5, tmp_path / str(case)
        values = random_values(random, random_sizes(random, rank, 1, 12), pick(random, DTYPES))
        chunks = pick(random, [None, *[random_sizes(random, rank, 4, 14)] * 3])
        array = place.put(values)
        if rank > 1 and case % 2:
            array, values = array[::2, 1:].swapaxes(0, 1), values[::2, 1:].swapaxes(0, 1)
        save_zarr(array, path, chunks=chunks, compression=compression)
        same(read(path), values)
        same(place.get(Array(path, **place.options).read()), values)
        assert chunks in (None, zarr.open_array(str(path)).chunks)


def test_the_settings_arrive_in_the_metadata(path):
    attributes = {"unit": "µm", "spacing": [0.5, 2]}
    save_zarr(noise((4, 6)), path, compression_level=9, dimension_names="yx", attributes=attributes)
    array = zarr.open_array(str(path))
    assert (array.metadata.dimension_names, dict(array.attrs)) == (("y", "x"), attributes)
    assert array.compressors[0].level == 9


def test_new_dimension_names_leave_the_old_attributes_as_they_were(path):
    attributes = {"a": [float("nan"), -float("inf"), "NaN"], "b": {"attributes": 1 << 70}, "c": 0.1}
    save_zarr(values := noise((4, 6)), path)
    zarr.open_array(str(path)).attrs.update(attributes)
    save_zarr(values, path, dimension_names="yx")
    array = zarr.open_array(str(path))
    assert array.metadata.dimension_names == ("y", "x")
    assert repr(dict(array.attrs)) == repr(attributes)


def test_a_reader_of_a_replaced_chunk_keeps_the_old_one_whole(path):
    save_zarr(old := noise((8, 8)), path, chunks=(4, 8), compression=None)
    with open(path / "c/1/0", "rb") as chunk:
        save_zarr(new := noise((8, 8)), path, compression=None)
        assert chunk.read().startswith(old[4:].tobytes())
    same(read(path), new)
    assert os.listdir(path / "c/1") == ["0"]


def test_what_is_there_already_is_left_alone(tmp_path, path):
    save_zarr(values := noise((8, 8)), path)
    for target in path, path / "zarr.json", tmp_path:
        with pytest.raises(FileExistsError):
            save_zarr(noise((9, 8)), target)
    same(read(path), values)


@pytest.mark.parametrize(
    ("array", "options", "message"),
    [
        (noise((4, 4)), {"chunks": (2,)}, "each of the 2 axes"),
        (noise((4, 4)), {"chunks": (2, 0)}, "chunk"),
        (noise((4, 4)), {"dimension_names": "zyx"}, "each of the 2 axes"),
        (noise((4, 4)), {"compression": "lzma"}, "must be one of zstd"),
        (noise((4, 4)), {"compression_level": 99}, "level"),
        (noise((4, 4)), {"attributes": {"gain": np.nan}}, "JSON"),
        (np.array(["text"]), {}, "plain numbers"),
    ],
)
def test_a_refusal_writes_nothing(path, array, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        save_zarr(array, path, **options)
    assert not path.exists()
