# SPDX-License-Identifier: MIT
"""Under the patch, safetensors and PyTorch take a packed file for its original."""

import io

import numpy as np
import pytest
import safetensors.numpy
import safetensors.torch
import torch
from packed_files import pack_plainly
from safetensors import SafetensorError, safe_open

import pinstage
from support import needs_gpu, same

DEVICES = ["cpu", pytest.param("cuda", marks=needs_gpu)]


def same_state(actual, expected):
    assert list(actual) == list(expected)
    for name, tensor in expected.items():
        torch.testing.assert_close(actual[name], tensor, rtol=0, atol=0, check_stride=True)


@pytest.fixture
def files(tmp_path):
    state = {
        "weight": torch.randn(300, 400).bfloat16(),
        "bias": torch.randn(300),
        "steps": torch.tensor(7),
        "empty": torch.empty(0, 3),
    }
    plain, packed = tmp_path / "plain.safetensors", tmp_path / "packed.safetensors"
    pinstage.save_file(state, plain, {"format": "pt"})
    pinstage.save_file(state, packed, {"format": "pt"}, pack=True)
    return plain, packed


@pytest.mark.parametrize("device", DEVICES)
def test_load_file(files, device):
    plain, packed = files
    with pinstage.patch() as report:
        actual = safetensors.torch.load_file(packed, device)
    same_state(actual, safetensors.torch.load_file(plain, device))
    assert (report.bytes, report.reasons) == (241_208, [])
    assert "safetensors: 0.2 MB in 4 tensors" in str(report)


@pytest.mark.parametrize("device", DEVICES)
def test_safe_open_that_was_imported_before_the_patch(files, device):
    def look(path):
        with safe_open(filename=path, framework="pt", device=device) as file:
            assert isinstance(file, safe_open)
            part = file.get_slice("weight")
            facts = file.keys(), file.offset_keys(), file.metadata(), part.get_dtype()
            return facts, {"part": part[7:90], "bias": file.get_tensor("bias")}

    with pinstage.patch():
        assert (safe_open | None) is not None
        expected, actual = map(look, files)
    assert actual[0] == expected[0]
    same_state(actual[1], expected[1])
    assert safe_open is safetensors.safe_open is safetensors.torch.safe_open
    with pytest.raises(SafetensorError):
        look(files[1])


def test_the_bytes_of_a_file(files):
    with pinstage.patch():
        expected, actual = (safetensors.torch.load(each.read_bytes()) for each in files)
    same_state(dict(sorted(actual.items())), dict(sorted(expected.items())))


def test_numpy(path):
    values = np.linspace(-1, 1, 9999, dtype="float32")
    pinstage.save_file({"w": values}, path, pack=True)
    with pinstage.patch():
        same(safetensors.numpy.load_file(path)["w"], values)


def test_a_device_that_pinstage_lacks_gets_a_copy(files, monkeypatch):
    monkeypatch.setattr("pinstage._patch.jobs.is_served", lambda device: False)
    with pinstage.patch():
        file = safe_open(files[1], "pt")
    assert type(file) is safe_open
    same_state(file.get_tensors(), safetensors.torch.load_file(files[0]))


def test_a_missing_file_has_the_librarys_error(path):
    with pinstage.patch():
        for load in safetensors.torch.load_file, torch.load:
            with pytest.raises(FileNotFoundError):
                load(path)


def save_checkpoint(path, elements, **options):
    large = torch.randn(elements)
    torch.save({"large": large, "view": large[5:905].view(30, 30).t()}, path, **options)
    return pack_plainly(path, path.with_suffix(".packed"))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("elements", [1000, 1 << 20])
@pytest.mark.parametrize("mmap", [False, True])
def test_torch_load(path, device, elements, mmap):
    packed = save_checkpoint(path, elements)
    with pinstage.patch() as report:
        actual = torch.load(packed, device, mmap=mmap)
    same_state(actual, torch.load(path, device, mmap=mmap))
    assert actual["view"].untyped_storage().data_ptr() == actual["large"].data_ptr()
    assert bool(report.reasons) == (elements == 1000)


def test_torch_load_of_file_objects_and_of_the_legacy_format(path):
    for is_zip in True, False:
        packed = save_checkpoint(path, 1 << 20, _use_new_zipfile_serialization=is_zip)
        with pinstage.patch(), packed.open("rb") as file:
            for source in file, io.BytesIO(packed.read_bytes()):
                same_state(*(torch.load(f=each, weights_only=False) for each in (source, path)))


def test_a_version_that_is_not_known_maps_no_packed_bytes(path, monkeypatch):
    packed = save_checkpoint(path, 1 << 20)
    monkeypatch.setattr("torch.__version__", "3.0.0")
    with pinstage.patch():
        same_state(torch.load(packed, mmap=True), torch.load(path))


@pytest.mark.parametrize("elements", [100_000, 1 << 20])
def test_a_flipped_bit_is_an_error(path, files, elements):
    for packed in save_checkpoint(path, elements), files[1]:
        data = bytearray(packed.read_bytes())
        data[len(data) // 2] ^= 1
        packed.write_bytes(data)
        with pinstage.patch(), pytest.raises(Exception, match="checksum"):
            (safetensors.torch.load_file if packed == files[1] else torch.load)(packed)
