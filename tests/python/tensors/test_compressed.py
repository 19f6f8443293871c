# SPDX-License-Identifier: MIT
"""Compressed files, as Python's and NumPy's own writers make them."""

import gzip
import os

import numcodecs
import numpy as np
import pytest
import safetensors.numpy

import pinstage

RANDOM = np.random.default_rng(0)
ARRAYS = {
    "large": RANDOM.integers(0, 9, (700, 1000)).astype("<u2"),
    "zeros": np.zeros(3_000_000, "u1"),
    "columns": np.asfortranarray(RANDOM.random((5, 7)).astype(">f4")),
    "scalar": np.array(3),
    "empty": np.zeros((0, 3)),
}


def check(loaded, expected):
    assert sorted(loaded) == sorted(expected)
    for name, values in expected.items():
        np.testing.assert_array_equal(loaded[name], values)


def load(path):
    return pinstage.load_file(path, framework="np")


def test_a_compressed_npz_file_loads_whole_and_in_parts(tmp_path):
    np.savez_compressed(path := tmp_path / "arrays.npz", **ARRAYS)
    check(load(path), ARRAYS)
    large = pinstage.Array(path, name="large", framework="np")
    np.testing.assert_array_equal(large[[699, 3], 5:9].read(), ARRAYS["large"][[699, 3], 5:9])


def test_a_child_reads_the_members_that_its_parent_has_and_has_not_decoded(tmp_path):
    np.savez_compressed(path := tmp_path / "arrays.npz", **ARRAYS)
    with pinstage.safe_open(path, "np") as file:
        file.get_tensor("large")
        if not (child := os.fork()):
            status = 1
            try:
                check({name: file.get_tensor(name) for name in ARRAYS}, ARRAYS)
                status = 0
            finally:
                os._exit(status)
        assert os.waitpid(child, 0)[1] == 0
        check({name: file.get_tensor(name) for name in ARRAYS}, ARRAYS)


def test_a_gzipped_npy_file_is_named_without_its_suffixes(tmp_path):
    with gzip.open(path := tmp_path / "scan.npy.gz", "wb", 1) as file:
        np.save(file, ARRAYS["large"])
    check(load(path), {"scan": ARRAYS["large"]})
    pinstage.read_into(path, stored := np.empty(path.stat().st_size, "u1"), offset=0)
    assert stored.tobytes() == path.read_bytes()


def test_safetensors_in_frames_of_zstd_load_and_damage_is_found(tmp_path):
    data = safetensors.numpy.save({"large": ARRAYS["large"]})
    codec = numcodecs.Zstd(1, checksum=True)
    stored = codec.encode(data[:5]) + codec.encode(data[5:])
    (path := tmp_path / "model.safetensors.zst").write_bytes(stored)
    check(load(path), {"large": ARRAYS["large"]})
    path.write_bytes(stored[:-1] + bytes([stored[-1] ^ 1]))
    with pytest.raises(ValueError, match=r"model\.safetensors\.zst: .*checksum"):
        load(path)
