# SPDX-License-Identifier: MIT
"""Casts of tensors as they load."""

import numpy as np
import pytest
import safetensors.torch
import torch

import pinstage
from casts import (
    FLOATS,
    TYPES,
    cast_by_torch,
    is_offered,
    on_devices,
    same_bits,
    samples,
)
from pinstage._tensors.lazy import Source
from support import noise, same

SAMPLES = {str(dtype): samples(dtype) for dtype in TYPES}


@pytest.fixture(scope="module")
def every_type(tmp_path_factory):
    path = tmp_path_factory.mktemp("casts") / "samples.safetensors"
    pinstage.save_file(SAMPLES, path)
    return path


@pytest.fixture
def model(path):
    tensors = {"w": noise((6, 8, 10), "float32"), "steps": noise(5), "gain": noise((), "float64")}
    tensors["none"] = noise((0, 3), "float32")
    safetensors.torch.save_file({name: torch.tensor(each) for name, each in tensors.items()}, path)
    return tensors


@pytest.mark.skipif(
    torch.__version__ < "2.16", reason="an older PyTorch rounds some casts otherwise"
)
def test_the_expected_values_are_those_of_a_plain_cast():
    for values in SAMPLES.values():
        for dtype in FLOATS:
            same_bits(cast_by_torch(values, dtype), values.to(dtype))


@on_devices
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_dtype_casts_the_floats_and_leaves_the_others(every_type, dtype, device):
    loaded = pinstage.load_file(every_type, device, dtype=dtype)
    for name, values in SAMPLES.items():
        assert loaded[name].device.type == device
        same_bits(loaded[name], cast_by_torch(values, dtype) if values.dtype in FLOATS else values)


@on_devices
@pytest.mark.parametrize("source", TYPES, ids=str)
def test_every_pair_is_cast_as_in_pytorch_or_refused(every_type, source, device):
    lazy, values = pinstage.safe_open(every_type)[str(source)], SAMPLES[str(source)]
    for dtype in TYPES:
        memory = torch.ones(len(values) * dtype.itemsize, dtype=torch.uint8, device=device)
        if is_offered(source, dtype):
            lazy.read_into(memory.view(dtype), cast=True)
            same_bits(memory.view(dtype), cast_by_torch(values, dtype))
        else:
            with pytest.raises(ValueError, match=rf"no cast from {lazy.dtype} to \w+: "):
                lazy.read_into(memory.view(dtype), cast=True)
            assert (memory == 1).all()


def test_every_way_of_reading_casts(path, model, place):
    halves = {name: each if name == "steps" else each.astype("f2") for name, each in model.items()}
    with pinstage.safe_open(path, dtype="float16", **place.options) as file:
        assert (file["w"].dtype, file["w"].nbytes, file["steps"].dtype) == ("F16", 960, "I32")
        for name, expected in halves.items():
            for tensor in file.get_tensor(name), file[name].read(), dict(file.tensors())[name]:
                same(place.get(tensor), expected)
        same(place.get(file.get_slice("w")[1:, 2, ::3]), halves["w"][1:, 2, ::3])
        same(place.get(file["w"].read("F32")), model["w"])
    loaded = pinstage.load_file(path, dtype=np.float16, slices={"w": np.s_[:, 3:]}, **place.options)
    same(place.get(loaded["w"]), halves["w"][:, 3:])
    with pinstage.safe_open(path, **place.options) as file:
        same(place.get(file["w"].to(torch.float16)[2].read()), halves["w"][2])
        same(place.get(file["steps"].read(torch.float16)), model["steps"])


def test_a_second_cast_is_refused_but_one_may_replace_that_of_the_file(path, model):
    halves, wide = pinstage.safe_open(path, "np")["w"].to("float16"), np.empty((6, 8, 10))
    for refused in lambda: halves.read("float32"), lambda: halves.read_into(wide, cast=True):
        with pytest.raises(TypeError, match="is cast to F16 already"):
            refused()
    pinstage.safe_open(path, dtype="float16")["w"].read_into(wide, cast=True)
    same(wide, model["w"].astype("float64"))


def test_a_cast_fills_part_of_an_array(path, model, place):
    whole, expected = place.put(np.zeros((6, 9, 20))), np.zeros((6, 9, 20))
    lazy = pinstage.safe_open(path)["w"]
    with pytest.raises(TypeError, match="float32, not of float64; pass cast=True"):
        lazy.read_into(whole[:, 1:, :10])
    lazy.read_into_async(whole[:, 1:, :10], cast=True).wait()
    lazy.to("float64")[0].read_into(whole[0, 1:, 10:])
    expected[:, 1:, :10], expected[0, 1:, 10:] = model["w"], model["w"][0]
    same(place.get(whole), expected)


@pytest.mark.parametrize("stored", [">f8", "<f4"])
def test_a_cast_of_an_array_in_fortran_order(tmp_path, stored, place):
    values = np.asfortranarray(noise((5, 7), stored))
    np.save(tmp_path / "a.npy", values)
    loaded = pinstage.load_file(tmp_path / "a.npy", dtype="float32", **place.options)
    same(place.get(loaded["a"]), values.astype("float32"))


def test_whole_tensors_are_cast_without_python_code_for_each(path, model, monkeypatch):
    monkeypatch.setattr(Source, "_allocate", None)
    assert pinstage.load_file(path, dtype=torch.bfloat16)["w"].dtype == torch.bfloat16


def test_a_cast_that_is_not_offered_is_refused_before_any_reading(path, monkeypatch):
    pairs = torch.zeros(4, dtype=torch.uint8).view(torch.float4_e2m1fn_x2)
    pinstage.save_file({"w": torch.ones(3), "pairs": pairs}, path)
    monkeypatch.setattr(Source, "start", None)
    with pytest.raises(ValueError, match="'w'.*no cast from F32 to I32"):
        pinstage.load_file(path, dtype=torch.int32)
    with pytest.raises(ValueError, match="'pairs'.*no cast from F4 to F16"):
        pinstage.load_file(path, dtype=torch.float16)
    with pytest.raises(TypeError, match="'half a float' is not a known type"):
        pinstage.load_file(path, dtype="half a float")
