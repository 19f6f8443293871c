# SPDX-License-Identifier: MIT
"""load_file and save_file, against the formats' own packages."""

import json

import gguf
import ml_dtypes
import numpy as np
import pytest
import safetensors
import safetensors.numpy
import safetensors.torch
import torch

import pinstage
from support import HAS_GPU, noise, same

TYPES = "bool uint8 int8 uint16 int16 int32 int64 float16 float32 float64 complex64".split()


def model():
    tensors = {name: noise((3, 5), name) for name in TYPES}
    return tensors | {"scalar": noise(()), "empty": noise((0, 4)), "é[0]": noise((700, 999))}


def check(place, loaded, expected):
    assert sorted(loaded) == sorted(expected)
    for name, values in expected.items():
        same(place.get(loaded[name]), values)


def test_a_file_loads_as_safetensors_wrote_it(place, path):
    tensors = model()
    safetensors.numpy.save_file(tensors, path)
    check(place, pinstage.load_file(path, **place.options), tensors)


def test_safetensors_loads_what_was_saved(place, path):
    tensors = model()
    pinstage.save_file({name: place.put(x) for name, x in tensors.items()}, path, {"a": "ü"})
    with safetensors.safe_open(path, "np") as file:
        assert (file.metadata(), file.keys()) == ({"a": "ü"}, sorted(tensors))
        for name, values in tensors.items():
            same(file.get_tensor(name), values)


@pytest.mark.parametrize(
    "name", ["bfloat16", "float8_e4m3fn", "float8_e5m2", "float8_e8m0fnu", "float4_e2m1fn_x2"]
)
def test_the_types_of_pytorch_alone_go_both_ways(path, name):
    device = "cuda" if HAS_GPU else "cpu"
    raw = torch.from_numpy(noise((6, 10), "uint8"))
    tensor = raw.view(getattr(torch, name))
    safetensors.torch.save_file({"w": tensor}, path)
    ours = pinstage.load_file(path, device)["w"]
    pinstage.save_file({"w": ours, "part": ours[:, 2:4]}, path)
    theirs = safetensors.torch.load_file(path)
    for loaded in ours.cpu(), theirs["w"]:
        assert (loaded.dtype, loaded.shape) == (tensor.dtype, tensor.shape)
        assert torch.equal(loaded.view(torch.uint8), raw)
    assert torch.equal(theirs["part"].view(torch.uint8), tensor[:, 2:4].view(torch.uint8))


def test_numpy_gets_bfloat16_from_ml_dtypes(path):
    values = noise((4, 3), "float32").astype(ml_dtypes.bfloat16)
    pinstage.save_file({"w": values}, path)
    assert safetensors.torch.load_file(path)["w"].tolist() == values.astype(float).tolist()
    same(pinstage.load_file(path, framework="np")["w"], values)


def test_views_and_shared_memory_are_saved_by_their_values(place, path):
    values = noise((8, 6, 50))
    whole = place.put(values)
    views = [lambda x: x, lambda x: x[2:, 1:5, 7:], lambda x: x[..., ::2], lambda x: x[3].T]
    pinstage.save_file({str(n): view(whole) for n, view in enumerate(views)}, path)
    saved = safetensors.numpy.load_file(path)
    for number, view in enumerate(views):
        same(saved[str(number)], view(values))


def test_arrays_whose_memory_is_not_their_values_are_saved_by_their_values(path):
    values, waves = noise(9), noise(4, "complex64") * 1j
    tensors = {
        "reversed": values[::-1],
        "big": values.astype(">i4"),
        "wide": torch.tensor(values).expand(2, 9),
        "conjugate": torch.tensor(waves, requires_grad=True).conj(),
        "bytes": b"abc",
    }
    pinstage.save_file(tensors, path)
    saved = safetensors.numpy.load_file(path)
    expected = values[::-1], values, np.stack([values] * 2), waves.conj(), np.uint8([97, 98, 99])
    for name, wanted in zip(tensors, expected, strict=True):
        same(saved[name], wanted)


def test_no_tensors_are_a_file_too(path):
    pinstage.save_file({}, path)
    assert safetensors.numpy.load_file(path) == pinstage.load_file(path) == {}


@pytest.mark.parametrize(
    ("tensors", "metadata", "kind", "cause"),
    [
        ({"w": np.array(["a"])}, None, TypeError, "'w'.*no type"),
        ({"w": np.zeros(2, complex)}, None, ValueError, "'w'.*no type"),
        ({"w": 1}, None, TypeError, "int is no array"),
        ({1: b""}, None, TypeError, "must be str"),
        ({"a\0b": b""}, None, ValueError, "NUL"),
        ({"__metadata__": b""}, None, ValueError, "__metadata__"),
        ({}, {"step": 1}, TypeError, "must be str"),
    ],
)
def test_a_refused_save_leaves_the_old_file(path, tensors, metadata, kind, cause):
    path.write_text("old")
    with pytest.raises(kind, match=cause):
        pinstage.save_file(tensors, path, metadata)
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


def test_shards_load_by_their_paths_their_index_or_their_directory(place, tmp_path):
    tensors = {"a": noise(5), "b": noise((2, 2))}
    for name, values in tensors.items():
        safetensors.numpy.save_file({name: values}, tmp_path / name)
    index = tmp_path / "model.safetensors.index.json"
    index.write_text(json.dumps({"weight_map": {"a": "a", "b": "b"}}))
    for paths in [tmp_path / "a", str(tmp_path / "b")], index, tmp_path:
        check(place, pinstage.load_file(paths, **place.options), tensors)


def test_names_choose_and_slices_cut(place, path):
    tensors = {name: noise((8, 12)) for name in ("h.0.q", "h.0.o", "h.1.q", "embed")}
    safetensors.numpy.save_file(tensors, path)
    slices = {"h.1.q": 3, "*.q": np.s_[2:4], "*.o": np.s_[:, 6:]}
    expected = {
        "h.0.q": tensors["h.0.q"][2:4],
        "h.0.o": tensors["h.0.o"][:, 6:],
        "h.1.q": tensors["h.1.q"][3],
    }
    for names in "h.*", ["*.q", "h.0.o"], lambda name: name != "embed":
        check(
            place, pinstage.load_file(path, names=names, slices=slices, **place.options), expected
        )
    assert pinstage.load_file(path, names=[], **place.options) == {}


def test_very_many_tensors_load(place, path):
    tensors = {str(number): noise(1 + number % 7) for number in range(5000)}
    safetensors.numpy.save_file(tensors, path)
    check(place, pinstage.load_file(path, **place.options), tensors)


def test_a_big_endian_array_in_fortran_order_has_its_values(place, tmp_path):
    values = noise((4, 5, 6))
    np.save(tmp_path / "a.npy", np.asfortranarray(values.astype(">i4")))
    check(place, pinstage.load_file(tmp_path / "a.npy", **place.options), {"a": values})
    cut = pinstage.load_file(tmp_path, slices={"a": np.s_[1:, 2, ::2]}, **place.options)
    check(place, cut, {"a": values[1:, 2, ::2]})


@pytest.mark.parametrize("dtype", ["<U3", "<M8[s]", [("é", "<i2"), ("b", "<f4", (2,))]], ids=str)
def test_the_types_of_numpy_alone_load_into_numpy(tmp_path, dtype):
    values = np.arange(4).astype(dtype)
    np.save(tmp_path / "a.npy", values)
    same(pinstage.load_file(tmp_path, framework="np")["a"], values)
    with pytest.raises(TypeError, match="'a'.*framework='np'"):
        pinstage.load_file(tmp_path)


def test_gguf_gives_quantised_blocks_as_bytes_and_metadata_as_values(place, path):
    kind = gguf.GGMLQuantizationType.Q8_0
    tensors = {"q": gguf.quantize(noise((6, 96), "float32"), kind), "f": noise((2, 3), "float16")}
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_array("tokens", ["a", "b"])
    writer.add_tensor("q", tensors["q"], raw_dtype=kind)
    writer.add_tensor("f", tensors["f"])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    check(place, pinstage.load_file(path, **place.options), tensors)

    file = pinstage.safe_open(path, **place.options)
    assert file.metadata() == {"general.architecture": "llama", "tokens": ["a", "b"]}
    assert (file["q"].shape, file["q"].dtype) == ((6, 96), "Q8_0")
    expected = noise((3, 102), "uint8")
    whole = place.put(expected)
    expected[:, 34:] = tensors["q"][::2, 34:]
    file["q"][::2, 32:].read_into(whole[:, 34:])
    same(place.get(whole), expected)
    for index in np.s_[:, 1:33], np.s_[:, :31], np.s_[:, 0]:
        with pytest.raises(ValueError, match="divide a block"):
            file["q"][index].read()


def test_bad_files_and_arguments_raise_the_fitting_exception(path):
    with pytest.raises(FileNotFoundError, match=str(path)):
        pinstage.load_file(path)
    path.write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(ValueError, match="Git LFS"):
        pinstage.load_file(path)
    path.write_bytes(safetensors.numpy.save({"w": noise(9)})[:-1])
    with pytest.raises(EOFError, match="download"):
        pinstage.load_file(path)
    safetensors.numpy.save_file({"w": noise(9)}, path)
    for options, kind, cause in [
        ({"names": "x*"}, KeyError, "x"),
        ({"slices": {"x": 0}}, KeyError, "x"),
        ({"slices": {"w": (0, 0)}}, IndexError, "'w'.*too many"),
        ({"framework": "tf"}, ValueError, "framework"),
        ({"device": "mps"}, ValueError, "device"),
        ({"device": -1}, ValueError, "device"),
        ({"device": "cuda", "framework": "np"}, ValueError, "NumPy"),
    ]:
        with pytest.raises(kind, match=cause):
            pinstage.load_file(path, **options)


def test_a_variant_picks_one_model_of_a_directory(tmp_path):
    plain, half = {"w": noise(3, "float32")}, {"w": noise(3, "float16")}
    safetensors.numpy.save_file(plain, tmp_path / "model.safetensors")
    safetensors.numpy.save_file(half, tmp_path / "model.fp16.safetensors")
    same(pinstage.load_file(tmp_path, framework="np")["w"], plain["w"])
    same(pinstage.load_file(tmp_path, framework="np", variant="fp16")["w"], half["w"])
    with pytest.raises(FileNotFoundError, match="bf16"):
        pinstage.safe_open(tmp_path, variant="bf16")


@pytest.mark.parametrize("follow", [False, True])
def test_a_save_replaces_a_link_or_on_request_its_target(tmp_path, follow):
    link, target, values = tmp_path / "link", tmp_path / "target", noise(3)
    target.write_bytes(b"old")
    link.symlink_to(target)
    pinstage.save_file({"w": values}, link, **({"follow_symlinks": True} if follow else {}))
    same(safetensors.numpy.load_file(link)["w"], values)
    assert (link.is_symlink(), target.read_bytes() != b"old") == (follow, follow)


def test_tensors_are_not_saved_under_the_name_of_a_npy_file(tmp_path):
    np.save(tmp_path / "a.npy", values := noise(3))
    with pytest.raises(ValueError, match=r"\.npy.*\.safetensors"):
        pinstage.save_file({"w": noise(3)}, tmp_path / "a.npy")
    same(np.load(tmp_path / "a.npy"), values)
