# SPDX-License-Identifier: MIT
"""Loads at the limits of memory and descriptors, and with very many names."""

import fnmatch
import json
import os
import struct

import numpy as np
import pytest
import safetensors.numpy

import pinstage
from pinstage import _core
from pinstage._tensors import memory
from support import noise, python, same

MIB = 1 << 20


def test_a_load_larger_than_the_machine_is_refused_before_any_reading(path):
    size = 2 * os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE")
    header = json.dumps({"w": {"dtype": "U8", "shape": [size], "data_offsets": [0, size]}})
    path.write_bytes(struct.pack("<Q", len(header)) + header.encode())
    os.truncate(path, 8 + len(header) + size)
    file = pinstage.safe_open(path, "pt")
    for load in [
        file.get_tensors,
        file["w"].read,
        file.tensors().__next__,
        lambda: file.get_tensor("w"),
        lambda: file.get_slice("w")[1:],
    ]:
        with pytest.raises(MemoryError, match="MiB of CPU memory.*slices="):
            load()
    assert file["w"][-3:].read().tolist() == [0, 0, 0]


@pytest.fixture
def queries(monkeypatch):
    """Has the system report 8 MiB as available, and lists the times that it is asked."""
    asked = []
    monkeypatch.setattr(memory, "_unchecked_bytes", 0)
    monkeypatch.setattr(_core, "query_available_bytes", lambda: asked.append(1) or 8 * MIB)
    return asked


def test_tensors_that_fit_only_apart_are_refused_together_and_can_be_iterated(path, queries):
    tensors = {f"t{number:02}": noise(MIB, "uint8") for number in range(12)}
    safetensors.numpy.save_file(tensors, path)
    with pytest.raises(MemoryError, match=r"12\.0 MiB.* 8\.0 MiB"):
        pinstage.load_file(path, framework="np")
    assert len(pinstage.load_file(path, framework="np", slices={"*": np.s_[::2]})) == 12
    for name, array in pinstage.safe_open(path, "np").tensors():
        same(array, tensors.pop(name))
    assert not tensors


def test_small_tensors_share_a_query_of_the_memory(path, queries):
    safetensors.numpy.save_file({"w": noise(MIB // 100, "uint8")}, path)
    file = pinstage.safe_open(path, "np")
    for _ in range(250):
        file.get_tensor("w")
    assert len(queries) == 3


def test_a_model_may_have_more_files_than_the_process_has_descriptors(tmp_path):
    names = {f"t{at}": f"model-{at + 1:05}-of-00300.safetensors" for at in range(300)}
    for at, (name, file) in enumerate(names.items()):
        safetensors.numpy.save_file({name: np.full(3, at)}, tmp_path / file)
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": names}))
    script = """
        import resource, sys, numpy, pinstage
        resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))
        file = pinstage.safe_open(sys.argv[1], "np")
        mine = [open("/dev/null") for _ in range(40)]
        tensors = file.get_tensors()
        print([int(tensors[f"t{at}"].sum()) for at in range(300)])
    """
    assert json.loads(python(script, tmp_path).stdout) == list(range(0, 900, 3))


def test_many_globs_match_as_each_does_alone(path):
    names = [f"layers.{at}.{part}" for at in range(30) for part in ("up", "down")]
    safetensors.numpy.save_file({name: noise(2) for name in [*names, "é[0]", "é0"]}, path)
    file = pinstage.safe_open(path, "np")
    padding = ["layers.0.u?"] * 20
    for glob in "layers.1*", "*.2.up", "*.2?.*", "layers.[12].down", "*[!p]", "layers.3.up", "é*":
        expected = {"layers.0.up", *fnmatch.filter(file, glob)}
        assert dict(file.tensors([*padding, glob])).keys() == expected
    for pattern, name in ("é[0]", "é[0]"), (r"é\[?\]", "é[0]"), ("é[0-1]", "é0"):
        assert dict(file.tensors([*padding, pattern])).keys() == {"layers.0.up", name}
    with pytest.raises(KeyError, match=r"layers\.x"):
        file.tensors([*padding, "layers.x*"])


@pytest.mark.parametrize("glob", ["layers.{}.*", "*.{}.weight"])
def test_a_glob_for_each_tensor_is_not_tried_on_all(path, monkeypatch, glob):
    safetensors.numpy.save_file({f"layers.{at}.weight": np.arange(99) for at in range(99)}, path)
    tried, filter_tensors = [], _core.filter_tensors
    monkeypatch.delattr(_core, "select_tensors")
    monkeypatch.setattr(
        _core, "filter_tensors", lambda *given: tried.extend(given[2]) or filter_tensors(*given)
    )
    slices = {glob.format(at): at for at in range(99)}
    loaded = pinstage.load_file(path, framework="np", slices=slices)
    assert loaded == {f"layers.{at}.weight": at for at in range(99)}
    assert len(tried) == 99
