# SPDX-License-Identifier: MIT
"""A patched torch.load(), held against the unpatched one."""

import argparse
import io
import pickle
import zipfile

import pytest
import torch

import pinstage
from support import needs_gpu

LARGE = 1 << 20  # elements of float32, which make an archive large enough to be sped up


def same_tensor(actual, expected):
    def traits(each):
        return type(each), each.device, each.dtype, each.shape, each.stride(), each.requires_grad

    assert traits(actual) == traits(expected)
    assert actual.storage_offset() == expected.storage_offset()
    assert torch.equal(actual, expected)


def make_state(device="cpu"):
    large = torch.randn(LARGE, device=device)
    return {
        "large": large,
        "view": large[5:905].view(30, 30).t(),
        "parameter": torch.nn.Parameter(torch.randn(3, 5, device=device).bfloat16()),
        "scalar": torch.tensor(7),
        "empty": torch.empty(0, 3),
        "flags": torch.tensor([True, False, True]),
    }


STORED = 4 * LARGE + 30 + 8 + 3


def load_both(path, **options):
    with pinstage.patch() as report:
        actual = torch.load(path, **options)
    expected = torch.load(path, **options)
    assert list(actual) == list(expected)
    for name in expected:
        same_tensor(actual[name], expected[name])
    return actual, report


@pytest.mark.parametrize(
    "map_location", [None, "cpu", torch.device("cpu"), {"cuda:0": "cpu"}, lambda each, _: each]
)
def test_tensors_keep_their_layout_and_their_sharing(path, map_location):
    torch.save(make_state(), path)
    state, report = load_both(path, map_location=map_location)
    assert (report.bytes, report.reasons) == (STORED, [])
    state["large"][6] = 99
    assert state["view"][1, 0] == 99


@pytest.mark.parametrize("protocol", [1, 2, 4, 5])
def test_objects_see_their_values_while_they_are_unpickled(path, protocol):
    sparse = torch.eye(9).to_sparse()
    options = argparse.Namespace(rate=0.5, large=torch.randn(LARGE))
    torch.save([options, sparse, Summed()], path, pickle_protocol=protocol)
    with pinstage.patch() as report:
        loaded = torch.load(path, weights_only=False)
    assert report.bytes == 4 * LARGE + 9 * (16 + 4) + 40
    assert torch.equal(loaded[0].large, options.large)
    assert torch.equal(loaded[1].to_dense(), torch.eye(9))
    assert loaded[2] == 10


class Summed:
    def __reduce__(self):
        return sum, (torch.arange(5),)


class Toucher:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return open, (self.path, "w")


def test_weights_only_still_refuses_code(path, tmp_path):
    torch.save([torch.randn(LARGE), Toucher(tmp_path / "touched")], path)
    with pinstage.patch(), pytest.raises(pickle.UnpicklingError, match="Weights only load failed"):
        torch.load(path)
    assert not (tmp_path / "touched").exists()


def rewrite(path, change=lambda name, data: data, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path) as old:
        records = {name: old.read(name) for name in old.namelist()}
    with zipfile.ZipFile(path, "w", compression, compresslevel=1) as new:
        for name, data in records.items():
            new.writestr(name, change(name, data))


def test_records_at_any_offset_arrive(path):
    torch.save(make_state(), path)
    rewrite(path)
    assert load_both(path)[1].bytes == STORED


def own_path_for(reason, path, **options):
    _, report = load_both(path, **options)
    assert report.bytes == 0
    assert [reason in each for each in report.reasons] == [True]


def test_what_cannot_be_sped_up_is_loaded_by_pytorch_and_explained(path):
    torch.save(make_state(), path)
    own_path_for("stay on the CPU", path, mmap=True)
    own_path_for("stay on the CPU", path, mmap=True, map_location="cpu")
    torch.save({"x": torch.randn(2 * LARGE)}, path)
    rewrite(path, compression=zipfile.ZIP_DEFLATED)
    own_path_for("compressed", path)
    torch.save({"x": torch.arange(LARGE)}, path)
    rewrite(path, lambda name, data: b"big" if name.endswith("/byteorder") else data)
    own_path_for("byte order", path)
    torch.save(make_state(), path, _use_new_zipfile_serialization=False)
    own_path_for("not a zip archive", path, weights_only=False)
    torch.save({"x": torch.ones(3)}, path)
    own_path_for("less than 4 MiB", path)


def test_an_open_file_is_sped_up_and_bytes_in_memory_are_not(path):
    state = make_state()
    torch.save(state, path)
    with pinstage.patch() as report, path.open("rb") as file:
        same_tensor(torch.load(file)["large"], state["large"])
        same_tensor(torch.load(io.BytesIO(path.read_bytes()))["large"], state["large"])
        assert torch.load(path, map_location="meta")["large"].is_meta
    assert report.bytes == STORED
    assert ["neither a path" in each for each in report.reasons] == [True]


def test_an_open_file_is_not_mistaken_for_its_successor(path, tmp_path):
    old = make_state()
    torch.save(old, path)
    with pinstage.patch() as report, path.open("rb") as file:
        torch.save(make_state(), tmp_path / "new")
        (tmp_path / "new").replace(path)
        same_tensor(torch.load(file)["large"], old["large"])
    assert report.bytes == 0


@pytest.mark.parametrize("damage", ["cut", "short record", "cut pickle"])
def test_a_damaged_archive_gets_pytorchs_error(path, damage):
    torch.save([torch.randn(2 * LARGE)], path)
    if damage == "cut":
        path.write_bytes(path.read_bytes()[:-500])
    else:
        suffix = "/data/0" if damage == "short record" else "/data.pkl"
        rewrite(path, lambda name, data: data[:-8] if name.endswith(suffix) else data)
    with pytest.raises((RuntimeError, OSError, EOFError, IndexError)) as expected:
        torch.load(path)
    with pinstage.patch(), pytest.raises(expected.type) as actual:
        torch.load(path)
    assert str(actual.value) == str(expected.value)


@needs_gpu
@pytest.mark.parametrize("mmap", [False, True])
@pytest.mark.parametrize("map_location", [None, "cuda", "cuda:0", {"cpu": "cuda:0"}])
def test_storages_go_straight_to_the_gpu(path, map_location, mmap):
    torch.save(make_state("cuda"), path)
    state, report = load_both(path, map_location=map_location, mmap=mmap)
    assert report.bytes == (STORED - 11 if mmap and not map_location else STORED)
    assert state["view"].untyped_storage().data_ptr() == state["large"].data_ptr()


@needs_gpu
def test_storages_of_the_gpu_can_be_mapped_to_the_cpu(path):
    torch.save(make_state("cuda"), path)
    for map_location in "cpu", {"cuda:0": "cpu"}, lambda each, _: each:
        assert load_both(path, map_location=map_location)[1].bytes == STORED
