# SPDX-License-Identifier: MIT
"""Whatever opens a file of tensors gives the same from a packed one, or says why it cannot."""

import gzip
import io
import json
import os

import numpy as np
import pytest
import torch
from packed_files import pack_plainly

import pinstage
from support import noise, python, same


@pytest.fixture
def tensors(path):
    tensors = {
        "wide": noise((5, 70001), "float32"),
        "half": noise((300, 130), "float16"),
        "ids": noise(7),
        "empty": noise((0, 3), "float32"),
    }
    pinstage.save_file(tensors, path, {"format": "pt"}, pack=True)
    assert path.stat().st_size < 0.9 * sum(each.nbytes for each in tensors.values())
    return tensors


def test_whole_tensors_slices_and_casts(path, tensors, place):
    for source in path, path.read_bytes(), io.BytesIO(path.read_bytes()):
        loaded = pinstage.load_file(source, **place.options)
        assert loaded.keys() == tensors.keys()
        for name, tensor in tensors.items():
            same(place.get(loaded[name]), tensor)
    box = np.s_[1:4, 11:69000]
    loaded = pinstage.load_file(path, slices={"wide": box}, dtype="float16", **place.options)
    same(place.get(loaded["wide"]), tensors["wide"][box].astype("float16"))


def test_an_open_file_with_lazy_tensors_and_prefetch(path, tensors, place):
    with pinstage.safe_open(path, **place.options) as file:
        assert file.metadata() == {"format": "pt"}
        same(place.get(file.get_slice("half")[::7, 3]), tensors["half"][::7, 3])
        same(place.get(file["wide"][2:, 9:].read()), tensors["wide"][2:, 9:])
        prefetched = dict(file.tensors(budget_bytes=1 << 16))
    for name, tensor in tensors.items():
        same(place.get(prefetched[name]), tensor)


def test_a_module_from_a_packed_file_of_torch_save(path):
    saved, module = torch.nn.Linear(200, 100), torch.nn.Linear(200, 100)
    torch.save(saved.state_dict(), path)
    pinstage.load_model(module, pack_plainly(path))
    assert torch.equal(module.weight, saved.weight) and torch.equal(module.bias, saved.bias)


def test_more_packed_shards_than_descriptors(tmp_path):
    for at in range(80):
        pinstage.save_file({f"t{at}": np.full(99, at, "f4")}, tmp_path / f"s{at}", pack=True)
    index = tmp_path / "model.safetensors.index.json"
    index.write_text(json.dumps({"weight_map": {f"t{at}": f"s{at}" for at in range(80)}}))
    script = """
        import resource, sys, pinstage
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
        tensors = pinstage.load_file(sys.argv[1], framework="np")
        assert [tensors[f"t{at}"].tolist() for at in range(80)] == [[at] * 99 for at in range(80)]
    """
    python(script, tmp_path)


@pytest.fixture
def volume(tmp_path):
    values = noise((40, 50, 30), "float32")
    np.save(tmp_path / "volume.npy", values)
    return pack_plainly(tmp_path / "volume.npy"), values


def test_read_into_fills_an_array_with_the_values(volume, place):
    path, values = volume
    array = place.put(np.zeros_like(values))
    pinstage.read_into(path, array)
    same(place.get(array), values)


def test_read_into_takes_no_packed_bytes_for_elements(path, tensors):
    with pytest.raises(ValueError, match="packed file of 4 tensors"):
        pinstage.read_into(path, np.zeros(100, "float32"))


def test_an_array_gives_boxes_and_rows_and_cannot_be_written(volume, place):
    path, values = volume
    array = pinstage.Array(path, dtype="float32", **place.options)
    same(place.get(array[3:30, ::2, 5].read()), values[3:30, ::2, 5])
    same(place.get(array[[39, 0, 7]].read()), values[[39, 0, 7]])
    before = path.read_bytes()
    with pytest.raises(ValueError, match="unpack it"):
        pinstage.Array(path, mode="r+", **place.options)[0] = place.put(values[1])
    assert path.read_bytes() == before


def test_an_array_is_read_in_a_child_of_fork(volume):
    script = """
        import os, sys, pinstage
        array = pinstage.Array(sys.argv[1], framework="np")
        expected = array[5:20].read().tobytes()
        if not os.fork():
            os._exit(array[5:20].read().tobytes() != expected)
        assert os.wait()[1] == 0
    """
    python(script, volume[0])


def test_patches_are_those_of_the_original(volume, tmp_path):
    path, values = volume
    np.save(tmp_path / "plain.npy", values)

    def first_batch(path):
        patches = pinstage.Patches([pinstage.Array(path, framework="np")], (8, 9, 10), count=16)
        with pinstage.Loader(patches, 16, framework="np") as loader:
            return next(iter(loader))

    same(first_batch(path), first_batch(tmp_path / "plain.npy"))


@pytest.mark.parametrize("options", [{}, {"dtype": "uint8", "shape": (16,)}])
def test_a_loader_refuses_packed_records(volume, options):
    with pytest.raises(ValueError, match="is packed.*pinstage unpack"):
        pinstage.Loader(pinstage.Field(volume[0], **options), 4, framework="np")


def test_a_packed_file_within_another_is_refused(path, tensors):
    for wrap in gzip.compress, lambda _: pack_plainly(path).read_bytes():
        with pytest.raises(Exception, match="is packed.*pinstage unpack"):
            pinstage.load(wrap(path.read_bytes()))


def test_a_file_that_is_cut_or_rewritten_after_it_was_opened(path, tensors):
    with pinstage.safe_open(path, "np") as file:
        os.truncate(path, 100_000)
        with pytest.raises((EOFError, OSError), match=path.name):
            file.get_tensor("wide")
        with pytest.raises((EOFError, OSError), match=path.name):
            file["wide"][4, :5].read()
