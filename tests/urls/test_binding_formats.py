# SPDX-License-Identifier: MIT
"""Formats whose parsers read far from the start of a file, or from a second file."""

import gzip
import io
import struct

import gguf
import numpy as np
import pytest
import safetensors.numpy
import torch

import pinstage
from helpers import fetch, fetch_tensors, make_tensors, refusal, run, same_tensors, shard

TENSORS = make_tensors(count=4)


def written_by(write):
    write(file := io.BytesIO())
    return file.getvalue()


WRITERS = {
    "m.pt": lambda file: torch.save({k: torch.tensor(v) for k, v in TENSORS.items()}, file),
    "m.npz": lambda file: np.savez(file, **TENSORS),
    "small.npz": lambda file: np.savez_compressed(file, **TENSORS),
    "m.safetensors.gz": lambda file: file.write(gzip.compress(safetensors.numpy.save(TENSORS))),
}


@pytest.mark.parametrize("name", WRITERS)
def test_archives(origin, name):
    url = origin.put(name, written_by(WRITERS[name]))
    same_tensors(pinstage.numpy.load_file(url), TENSORS)
    same_tensors(fetch_tensors(url + "?a=b", "--verify"), TENSORS)


def test_the_parts_of_a_gguf_file_get_the_query_of_the_first(origin, tmp_path):
    writer = gguf.GGUFWriter(tmp_path / "m.gguf", "llama", split_max_tensors=2)
    for name, values in TENSORS.items():
        writer.add_tensor(name, values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    first, _ = (origin.put(part.name, part.read_bytes()) for part in sorted(tmp_path.iterdir()))
    same_tensors(pinstage.numpy.load_file(first + "?sig=1"), TENSORS)
    assert all(request.query == {"sig": "1"} for request in origin.log)


def test_the_header_of_an_array_is_skipped(origin):
    url = origin.put("a.npy", written_by(lambda file: np.save(file, TENSORS["t0"])))
    loaded = fetch(
        url + "?a=b", "--shape", "64,250", "--dtype", "I32", "--slice", "3:5", "--verify"
    )
    assert loaded == TENSORS["t0"][3:5].tobytes()


def test_megatron(origin):
    tokens = np.arange(5, dtype="uint16")
    index = b"MMIDIDX\0\0" + struct.pack("<QBQQ2i2q3q", 1, 8, 2, 3, 2, 3, 0, 4, 0, 1, 2)
    origin.put("text.idx", index)
    column = pinstage.Records.megatron(origin.put("text.bin", tokens.tobytes()))
    (batch,) = pinstage.Loader(column, 2, framework="np", device="cpu")
    assert [each.tolist() for each in batch.split()] == [[0, 1], [2, 3, 4]]
    run("batches", origin.url + "/text", "--batch", 2, "--verify")


def test_the_command_packs_an_object_and_explains_a_prefix(store, tmp_path):
    store.put("m.safetensors", safetensors.numpy.save(TENSORS))
    run("pack", store.presign("m.safetensors"), store.url + "packed")
    same_tensors(fetch_tensors(store.url + "packed"), TENSORS)
    prefix = store.put_all(shard(TENSORS), "model/")
    assert "local" in refusal("pack", prefix, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_format_that_needs_a_local_file_says_so(origin):
    with pytest.raises(ValueError, match="HDF5, which is read only from a local file"):
        pinstage.Array(origin.put("a.h5", b"\x89HDF\r\n\x1a\n" + bytes(500)))
