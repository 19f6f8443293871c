# SPDX-License-Identifier: MIT
"""read_into() with a cast."""

import os

import numpy as np
import pytest
import torch

import pinstage
from casts import TYPES, cast_by_torch, is_offered, on_devices, same_bits, samples
from support import noise, same


@on_devices
@pytest.mark.parametrize("source", TYPES, ids=str)
def test_every_pair_is_cast_as_in_pytorch_or_refused(path, source, device):
    values = samples(source)
    path.write_bytes(b"odd" + values.view(torch.uint8).numpy().tobytes())
    for dtype in TYPES:
        memory = torch.ones(len(values) * dtype.itemsize, dtype=torch.uint8, device=device)
        if is_offered(source, dtype):
            pinstage.read_into(path, memory.view(dtype), 3, cast=True, dtype=source)
            same_bits(memory.view(dtype), cast_by_torch(values, dtype))
        else:
            with pytest.raises(ValueError, match=r"no cast from \w+ to \w+: "):
                pinstage.read_into(path, memory.view(dtype), 3, cast=True, dtype=source)
            assert (memory == 1).all()


@pytest.mark.parametrize("index", [np.s_[1:, :3, 2:7], np.s_[:4, 1:4, ::2]], ids=["rows", "gaps"])
@pytest.mark.parametrize("form", ["bare", "<i2", ">i2"])
def test_a_cast_fills_a_view(tmp_path, form, index, place):
    values, expected = noise((4, 3, 5), "int16"), noise((5, 4, 10), "float32")
    whole, path = place.put(expected), tmp_path / "x.npy"
    if form == "bare":
        values.tofile(path)
    else:
        np.save(path, values.astype(form))
    dtype = "int16" if form == "bare" else None
    pinstage.read_into_async(path, whole[index], cast=True, dtype=dtype).wait()
    expected[index] = values
    same(place.get(whole), expected)


def test_a_pipe_is_cast_only_from_an_offset(pipe):
    (path, descriptor), values, target = pipe, noise(99, "uint8"), np.zeros(99, "float16")
    os.write(descriptor, values.tobytes())
    with pytest.raises(ValueError, match="is a pipe.*offset=0"):
        pinstage.read_into(path, target, cast=True, dtype="uint8")
    pinstage.read_into(path, target, 0, cast=True, dtype="uint8")
    same(target, values.astype("float16"))


@pytest.mark.parametrize(
    "name, dtype, options, error, message",
    [
        ("x.npy", "f8", {}, TypeError, "'float32'.*'float64'; pass cast=True"),
        ("x.npy", "i8", {"cast": True}, ValueError, "no cast from F32 to I64"),
        ("x.npy", ">f8", {"cast": True}, TypeError, "'float32'.*'>f8'"),
        ("x.npy", "f8", {"cast": True, "dtype": "I32"}, TypeError, "float32, not int32"),
        ("x.npy", "f8", {"cast": True, "offset": 128}, TypeError, "pass dtype="),
        ("x.raw", "f4", {"cast": True}, TypeError, "pass dtype="),
        ("x.raw", "f8", {"dtype": "F32"}, TypeError, "'float32'.*'float64'; pass cast=True"),
    ],
)
def test_a_refusal_leaves_the_array_alone(tmp_path, name, dtype, options, error, message):
    np.save(tmp_path / "x.npy", np.ones(9, "float32"))
    np.ones(99, "float32").tofile(tmp_path / "x.raw")
    target = np.zeros(9, dtype)
    with pytest.raises(error, match=message):
        pinstage.read_into(tmp_path / name, target, **options)
    assert not target.any()
