# SPDX-License-Identifier: MIT
"""The same calls through safetensors and through pinstage, and what pinstage takes beyond them."""

import errno
import inspect
import io
import json
import pickle
import struct

import numpy as np
import pytest
import safetensors.numpy
import safetensors.torch
import torch

import pinstage
from casts import TYPES, same_bits, samples
from support import needs_gpu, noise, python, same

LIBRARIES = pytest.mark.parametrize("library", [safetensors, pinstage], ids=["theirs", "ours"])
ARRAYS = {"b": noise((2, 3)), "a": noise(4, "float16"), "é": noise(()), "none": noise((0, 2))}
FILE = safetensors.numpy.save(ARRAYS)


def file_of(header, data=b""):
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def same_arrays(loaded, expected=ARRAYS):
    assert loaded.keys() == expected.keys()
    for name, array in expected.items():
        same(np.asarray(loaded[name]), array)


@pytest.mark.parametrize("module", ["torch", "numpy"])
def test_a_module_takes_the_parameters_of_its_namesake(module):
    theirs, ours = getattr(safetensors, module), getattr(pinstage, module)
    names = [name for name in vars(theirs) if name.startswith(("load", "save"))]
    assert {*names, "safe_open"} == set(ours.__all__)
    for name in names:
        wanted = inspect.signature(getattr(theirs, name)).parameters
        positional = [key for key, each in wanted.items() if each.kind != each.KEYWORD_ONLY]
        signature = inspect.signature(getattr(ours, name))
        signature.bind(**wanted)
        assert list(signature.parameters)[: len(positional)] == positional
        assert module == "numpy" or getattr(pinstage, name) is getattr(ours, name)


def test_the_modules_import_no_framework():
    python("""
        import sys, pinstage.numpy, pinstage.torch
        assert not {"numpy", "torch"} & sys.modules.keys()
    """)


def test_a_file_has_the_bytes_that_safetensors_gives_it_in_any_order(path):
    tensors = {f"{key}{dtype}": samples(dtype)[:6].clone() for dtype in TYPES for key in "éaZ"}
    tensors["complex"] = torch.ones(3, dtype=torch.complex64)
    tensors["pairs"] = torch.ones(3, dtype=torch.uint8).view(torch.float4_e2m1fn_x2)
    expected = safetensors.torch.save(tensors, {"format": "pt"})
    assert pinstage.torch.save(tensors, {"format": "pt"}) == expected
    pinstage.torch.save_file(dict(reversed(tensors.items())), path, {"format": "pt"})
    assert path.read_bytes() == expected
    assert pinstage.save({}, {"a": "2", "b": "1"}) == pinstage.save({}, {"b": "1", "a": "2"})
    assert pinstage.numpy.save(tensor_dict=ARRAYS) == FILE


def test_a_file_in_another_order_still_opens():
    entries = {"z": [0, 1], "a": [1, 2]}
    header = {key: {"dtype": "U8", "shape": [], "data_offsets": at} for key, at in entries.items()}
    loaded = pinstage.load(file_of(header, b"\7\11"))
    assert [(name, int(value)) for name, value in loaded.items()] == [("z", 7), ("a", 9)]


@LIBRARIES
@pytest.mark.parametrize("module, kind", [("torch", torch.Tensor), ("numpy", np.ndarray)])
def test_loading_bytes_and_files(library, module, kind, path):
    module = getattr(library, module)
    module.save_file(module.load(FILE), path, metadata={"k": "v"})
    for loaded in module.load(FILE), module.load_file(path, backend="pread"):
        assert {type(each) for each in loaded.values()} == {kind}
        same_arrays(loaded)
    assert module.load(module.save({})) == {}


@pytest.mark.parametrize("form", [bytes, bytearray, memoryview, io.BytesIO])
def test_load_file_takes_contents(form):
    same_arrays(pinstage.load_file(form(FILE)))
    shard = {"more": noise(3)}
    same_arrays(pinstage.load_file([form(FILE), form(pinstage.save(shard))]), ARRAYS | shard)
    same_bits(pinstage.load_file(form(FILE), dtype="F32")["a"], torch.tensor(ARRAYS["a"]).float())


def test_bytes_without_a_nul_are_a_path_except_to_load(path):
    path.write_bytes(FILE)
    same_arrays(pinstage.load_file(bytes(path)))
    with pytest.raises(pinstage.SafetensorError, match="the data"):
        pinstage.load(bytes(path))


@LIBRARIES
@pytest.mark.parametrize(
    "data",
    [
        b"",
        b"text that is no tensor file",
        FILE[:20],
        FILE[:-1],
        struct.pack("<Q", 1 << 40) + FILE[8:],
        file_of({"w": {"dtype": "F32", "shape": [2], "data_offsets": [0, 4]}}, bytes(4)),
        file_of({"w": []}),
    ],
    ids=["empty", "text", "cut header", "cut data", "huge header", "wrong size", "no entry"],
)
def test_a_bad_file_raises_the_same_exception(library, data, path):
    path.write_bytes(data)
    with pytest.raises(library.SafetensorError):
        library.numpy.load(data)
    with pytest.raises(library.SafetensorError):
        library.torch.load_file(path)


@LIBRARIES
def test_a_bad_request_raises_the_same_exception(library, path):
    with pytest.raises(FileNotFoundError):
        library.safe_open(path, "np")
    path.write_bytes(FILE)
    with library.safe_open(path, "np") as file:
        for request in (
            lambda: file.get_tensor("c"),
            lambda: file.get_slice("c"),
            lambda: file.get_slice("a")[9],
            lambda: library.safe_open(path, "abacus"),
            lambda: library.safe_open(path, "pt", "abacus"),
        ):
            with pytest.raises(library.SafetensorError):
                request()
    with pytest.raises(library.SafetensorError, match="closed"):
        file.keys()


def test_the_exceptions_are_the_built_in_ones_too_and_can_leave_a_worker(path):
    path.write_bytes(struct.pack("<Q", 1 << 31) + b'{"w":')
    with open(path, "ab") as file:
        file.truncate(1 << 32)
    for kind, request in [
        (EOFError, lambda: pinstage.load(FILE[:-1])),
        (KeyError, lambda: pinstage.safe_open(FILE).get_tensor("c")),
        (OSError, lambda: pinstage.load_file(path)),
    ]:
        with pytest.raises(kind) as caught:
            request()
        copy = pickle.loads(pickle.dumps(caught.value))
        assert isinstance(copy, pinstage.SafetensorError) and isinstance(copy, ValueError)
        assert str(copy) == str(caught.value) and "/proc" not in str(copy)
    assert copy.errno == errno.EFBIG


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
def test_each_pattern_has_its_device_and_the_first_match_counts(device):
    devices = {"b": "cpu", "[ab]": device, "n*": torch.device(device)}
    loaded = pinstage.load_file(FILE, devices, slices={"a": np.s_[1:]})
    assert list(loaded) == list(pinstage.load(FILE))
    found = {name: tensor.device.type for name, tensor in loaded.items()}
    assert found == {"a": device, "b": "cpu", "é": "cpu", "none": device}
    same_arrays(
        {name: each.cpu() for name, each in loaded.items()}, ARRAYS | {"a": ARRAYS["a"][1:]}
    )
    with pytest.raises(KeyError, match="layers"):
        pinstage.load_file(FILE, {"layers.*": device})
    with pytest.raises(ValueError, match="abacus"):
        pinstage.load_file(FILE, {"a": "abacus"})
