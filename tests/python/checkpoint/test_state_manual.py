# SPDX-License-Identifier: MIT
"""pinstage-checkpoint(7): its examples, and version 1 of the layout, which must always load."""

import collections
import inspect
import json
import math
import re
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from states import same_state
from torch import nn

import pinstage

PAGE = (Path(__file__).parents[3] / "man/man7/pinstage-checkpoint.7").read_text()

# This text is frozen, as are the tensors of its shard. A new layout gets a new version beside it.
VERSION_1 = """{"format": "pinstage-state", "version": 1,
"files": ["tensors-3fa9c2d1-00001-of-00001.safetensors"],
"state": {"type": "dict", "items": [
  ["values", [null, true, 3, 3.0, "text", {"type": "int", "hex": "-0x20000000000001"},
    {"type": "float", "value": "-inf"}, {"type": "bytes", "base64": "AP8="},
    {"type": "complex", "real": 1.0, "imag": {"type": "float", "value": "nan"}},
    {"type": "str", "base64": "7bKA"},
    {"type": "numpy_scalar", "dtype": "int16", "base64": "AQI="}]],
  [7, {"type": "tuple", "items": [{"type": "size", "items": [2]},
    {"type": "counter", "items": [[5, 2]]}]}],
  ["model", {"type": "ordered_dict", "items": [
    ["weight", {"type": "tensor", "name": "model/weight", "dtype": "bfloat16", "shape": [2, 2],
      "device": "cpu", "parameter": true, "requires_grad": true}],
    ["column", {"type": "tensor", "name": "model/weight", "dtype": "bfloat16", "shape": [2],
      "device": "cpu", "offset": 2, "strides": [4]}]],
    "metadata": {"type": "dict", "items": [["version", 2]]}}],
  ["arrays", [{"type": "array", "name": "arrays/0", "dtype": ">i2", "shape": [1]},
    {"type": "array", "name": "arrays/1", "dtype": "int8", "shape": [2, 2], "order": [1, 0]}]],
  ["sparse", {"type": "sparse_coo", "shape": [3], "coalesced": true,
    "indices": {"type": "tensor", "name": "sparse/indices", "dtype": "int64", "shape": [1, 1],
      "device": "cpu"},
    "values": {"type": "tensor", "name": "sparse/values", "dtype": "float32", "shape": [1],
      "device": "cpu"}}]]}}"""
TENSORS_1 = {
    "model/weight": torch.tensor([[1, 2], [3, 4]], dtype=torch.bfloat16),
    "arrays/0": torch.tensor([[1, 2]], dtype=torch.uint8),
    "arrays/1": torch.tensor([[1, 2], [3, 4]], dtype=torch.int8),
    "sparse/indices": torch.tensor([[2]]),
    "sparse/values": torch.tensor([0.5]),
}


def make_state_1():
    weight = nn.Parameter(torch.tensor([[1, 2], [3, 4]], dtype=torch.bfloat16))
    model = collections.OrderedDict(weight=weight, column=weight.detach()[:, 1])
    model._metadata = {"version": 2}
    odd = [-(2**53) - 1, -math.inf, b"\0\xff", complex(1, math.nan), "\udc80", np.int16(0x201)]
    return {
        "values": [None, True, 3, 3.0, "text", *odd],
        7: (torch.Size([2]), collections.Counter([5, 5])),
        "model": model,
        "arrays": [np.array([0x102], ">i2"), np.array([[1, 2], [3, 4]], "int8", order="F")],
        "sparse": torch.tensor([0, 0, 0.5]).to_sparse(),
    }


def test_a_checkpoint_of_version_1_loads(tmp_path):
    folder = tmp_path / "state-000012"
    folder.mkdir()
    (folder / "state.json").write_text(VERSION_1)
    safetensors.torch.save_file(TENSORS_1, folder / json.loads(VERSION_1)["files"][0])
    same_state(pinstage.load_state(folder), make_state_1())
    same_state(pinstage.load_state(tmp_path), make_state_1())


def test_a_save_writes_version_1(path):
    pinstage.save_state(make_state_1(), path)
    manifest = json.loads((path / "state.json").read_text())
    (shard,) = manifest["files"]
    assert manifest == json.loads(VERSION_1) | {"files": [shard]}
    assert re.fullmatch(r"tensors-[0-9a-f]{8}-00001-of-00001\.safetensors", shard)
    stored = safetensors.torch.load_file(path / shard)
    same_state(sorted(stored.items()), sorted(TENSORS_1.items()))


def test_the_synopsis_and_the_examples_of_the_page(tmp_path, monkeypatch):
    for function in pinstage.save_state, pinstage.save_state_async, pinstage.load_state:
        parameters = inspect.signature(function).parameters.values()
        bare = inspect.Signature([each.replace(annotation=each.empty) for each in parameters])
        assert f"{function.__name__}{bare}" in " ".join(PAGE.split())
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"\.Bd -literal -offset indent\n(.*?)\.Ed", PAGE.split("LAYOUT")[0], re.S)
    weights, names = [], {"pinstage": pinstage, "torch": torch}
    for chosen in examples, examples[:1]:  # The second run only resumes.
        model = nn.Linear(2, 1)
        names |= {"model": model, "optimizer": torch.optim.Adam(model.parameters())}
        names["find_loss"] = lambda model: model(torch.randn(2)).square().sum()
        for example in chosen:
            exec(example, names)
        weights.append(model.state_dict())
    same_state(*weights)
    assert (names["newest"], names["older"]) == ({"step": 300}, {"step": 200})
