# SPDX-License-Identifier: MIT
"""Zarr arrays that zarr-python wrote, and that have been damaged since."""

import errno
import json
import os
import resource

import numcodecs
import numpy as np
import pytest
import zarr
from zarr import codecs
from zarr_arrays import write

import pinstage
from pinstage import Array
from support import noise, same

VALUES = noise((12, 12, 12), "uint8").astype("uint16") + 1
REFUSALS = ValueError, EOFError, OSError

COMPRESSORS = {
    "none": [],
    "zstd": [codecs.ZstdCodec()],
    "gzip": [codecs.GzipCodec()],
    "blosc": [codecs.BloscCodec(cname="lz4")],
    "crc32c": [codecs.Crc32cCodec()],
}
CHECKED = {
    "zstd": [codecs.ZstdCodec(checksum=True)],
    "gzip": [codecs.GzipCodec()],
    "blosc and crc32c": [codecs.BloscCodec(cname="lz4"), codecs.Crc32cCodec()],
}


def check_only_the_chunk_fails(place, path, key="c/1/1/1"):
    """The second try of each read would find anything that the first had left in the cache."""
    array = Array(path, **place.options)
    for index in (..., ..., np.s_[5, 5, 5], np.s_[5, 5, 5]):
        with pytest.raises(REFUSALS, match=key):
            array[index].read()
    with pytest.raises(REFUSALS, match=key):
        list(pinstage.Loader(pinstage.Patches(array, (8, 8, 8), count=2), **place.options))
    same(place.get(array[:4].read()), VALUES[:4])


@pytest.mark.parametrize("kept", [0, 0.5, 0.999])
@pytest.mark.parametrize("codec", COMPRESSORS)
def test_a_cut_chunk_is_an_error_that_names_it(place, path, codec, kept):
    write(path, VALUES, (4, 4, 4), compressors=COMPRESSORS[codec])
    os.truncate(path / "c/1/1/1", int(os.path.getsize(path / "c/1/1/1") * kept))
    check_only_the_chunk_fails(place, path)


@pytest.mark.parametrize("codec", CHECKED)
def test_a_corrupt_chunk_is_an_error_that_names_it(place, path, codec):
    write(path, VALUES, (4, 4, 4), compressors=CHECKED[codec])
    data = bytearray((path / "c/1/1/1").read_bytes())
    data[len(data) // 2] ^= 0x10
    (path / "c/1/1/1").write_bytes(data)
    check_only_the_chunk_fails(place, path)


@pytest.mark.parametrize("planes", [3, 5])
@pytest.mark.parametrize("codec", COMPRESSORS)
def test_a_chunk_of_another_size_is_an_error_that_names_it(place, tmp_path, path, codec, planes):
    write(path, VALUES, (4, 4, 4), compressors=COMPRESSORS[codec])
    write(
        tmp_path / "other", VALUES[:planes, :4, :4], (planes, 4, 4), compressors=COMPRESSORS[codec]
    )
    (tmp_path / "other/c/0/0/0").replace(path / "c/1/1/1")
    check_only_the_chunk_fails(place, path)


def test_a_chunk_of_format_2_is_named_by_its_own_key(place, path):
    write(path, VALUES, (4, 4, 4), zarr_format=2, compressors=numcodecs.LZ4())
    os.truncate(path / "1.1.1", 20)
    check_only_the_chunk_fails(place, path, r"1\.1\.1")


@pytest.mark.parametrize("damage", ["cut", "empty", "index"])
def test_a_damaged_shard_is_an_error_that_names_it(place, path, damage):
    write(path, VALUES, (2, 2, 4), shards=(4, 4, 4))
    data = (path / "c/1/1/1").read_bytes()
    damaged = {"cut": data[:-9], "empty": b"", "index": data[:-20] + b"\xff" * 16 + data[-4:]}
    (path / "c/1/1/1").write_bytes(damaged[damage])
    check_only_the_chunk_fails(place, path)


def forbid(chunk):
    if os.geteuid() == 0:
        pytest.skip("root may read any file")
    chunk.touch(0)


@pytest.mark.parametrize(
    "replace",
    [
        pytest.param(lambda chunk: chunk.mkdir(), id="directory"),
        pytest.param(lambda chunk: chunk.symlink_to("gone"), id="dangling link"),
        pytest.param(lambda chunk: chunk.symlink_to(chunk.name), id="loop"),
        pytest.param(os.mkfifo, id="pipe"),
        forbid,
    ],
)
def test_only_an_absent_chunk_is_filled(place, path, replace):
    write(path, VALUES, (4, 4, 4), fill_value=999)
    (path / "c/1/1/1").unlink()
    assert (place.get(Array(path, **place.options)[4:8, 4:8, 4:8].read()) == 999).all()
    replace(path / "c/1/1/1")
    check_only_the_chunk_fails(place, path)


def test_an_array_that_has_been_moved_away_is_not_filled(tmp_path, path):
    write(path, VALUES, (4, 4, 4))
    array = Array(path)
    path.rename(tmp_path / "elsewhere")
    with pytest.raises(REFUSALS, match="file"):
        array.read()


STORAGE = {"2": {"zarr_format": 2}, "3": {}, "shards": {"shards": (4, 12, 12)}}


@pytest.mark.parametrize("storage", STORAGE)
@pytest.mark.parametrize(
    "change",
    [
        {"data": VALUES.astype("float16")},
        {"data": VALUES[:4]},
        {"data": VALUES[0], "chunks": (4, 4), "shards": None},
        {"chunks": (2, 2, 4)},
        {"chunks": (4, 4, 4), "shards": (4, 4, 12), "zarr_format": 3},
        {"fill_value": 1},
        {"compressors": None},
    ],
    ids=["type", "shape", "rank", "chunks", "shards", "fill", "codecs"],
)
def test_an_array_that_has_been_rewritten_otherwise_is_stale(path, storage, change):
    options = {"data": VALUES, "chunks": (4, 4, 4), "overwrite": True} | STORAGE[storage]
    zarr.create_array(str(path), **options)
    array = Array(path, framework="np")
    same(array[5].read(), VALUES[5])
    zarr.create_array(str(path), **options | change)
    with pytest.raises(OSError, match="open it again") as raised:
        array[5].read()
    assert raised.value.errno == errno.ESTALE


@pytest.mark.parametrize("storage", STORAGE)
def test_an_open_array_may_grow_and_get_attributes_but_not_shrink(path, storage):
    theirs = zarr.create_array(str(path), data=VALUES, chunks=(4, 4, 4), **STORAGE[storage])
    array = Array(path, framework="np")
    theirs.append(VALUES)
    theirs.attrs["unit"] = "K"
    same(array.read(), VALUES)
    theirs.resize((8, 12, 12))
    with pytest.raises(OSError, match="smaller shape"):
        array.read()


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("bz2", {"zarr_format": 2, "compressors": numcodecs.BZ2()}),
        ("lzma", {"zarr_format": 2, "compressors": numcodecs.LZMA()}),
        ("fixedscaleoffset", {"zarr_format": 2, "filters": numcodecs.FixedScaleOffset(1, 2, "u2")}),
        ("numcodecs.bz2", {"compressors": {"name": "numcodecs.bz2", "configuration": {}}}),
    ],
)
@pytest.mark.filterwarnings("ignore:Numcodecs codecs are not in")
def test_an_unknown_codec_is_refused_by_name_before_any_reading(path, name, options):
    write(path, VALUES, (4, 4, 4), **options)
    with pytest.raises(ValueError, match=name):
        Array(path)


def edit_metadata(path, **members):
    path.write_text(json.dumps(json.loads(path.read_text()) | members))


def grid(*shape):
    return {"name": "regular", "configuration": {"chunk_shape": shape}}


@pytest.mark.parametrize(
    "members",
    [
        {"shape": [2**62] * 3},
        {"shape": [2**64, 1, 1]},
        {"shape": [-1, 12, 12]},
        {"shape": [12.5, 12, 12]},
        {"shape": [12, 12]},
        {"shape": [1] * 100, "chunk_grid": grid(*[1] * 100)},
        {"chunk_grid": grid(0, 4, 4)},
        {"chunk_grid": grid(2**40, 2**40, 4)},
    ],
)
def test_absurd_shapes_are_refused_at_the_open(path, members):
    write(path, VALUES, (4, 4, 4))
    edit_metadata(path / "zarr.json", **members)
    with pytest.raises(REFUSALS, match="shape|axes|chunk|size"):
        Array(path)


def test_a_vast_array_costs_only_what_is_read_of_it(path):
    write(path, VALUES, (4, 4, 4), fill_value=7)
    edit_metadata(path / "zarr.json", shape=[2**16] * 3)
    array = Array(path, framework="np")
    same(array[8:16, 3, 3].read(), np.concatenate([VALUES[8:, 3, 3], np.full(4, 7, "uint16")]))
    with pytest.raises(MemoryError):
        array.read()


def test_a_box_of_too_many_chunks_is_refused_before_they_are_listed(path):
    zarr.create_array(str(path), shape=(300, 300, 300), chunks=(1, 1, 1), dtype="uint8")
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    with pytest.raises((OverflowError, *REFUSALS), match="separate parts"):
        Array(path, framework="np").read()
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 500_000


def test_no_key_leaves_the_folder_of_the_array(tmp_path, path):
    write(path, VALUES, (4, 4, 4))
    keys = {"name": "default", "configuration": {"separator": "/../../"}}
    edit_metadata(path / "zarr.json", chunk_key_encoding=keys)
    with pytest.raises(ValueError, match="separator"):
        Array(path)

    write(tmp_path / "outside", VALUES, (4, 4, 4))
    image = zarr.open_group(str(tmp_path / "image"), mode="w")
    image.create_array("0", data=VALUES + 1)
    for level in "../outside", str(tmp_path / "outside"):
        image.attrs["ome"] = {"multiscales": [{"datasets": [{"path": level}]}]}
        with pytest.raises(REFUSALS, match="outside"):
            Array(tmp_path / "image", level=0)
