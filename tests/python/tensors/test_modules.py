# SPDX-License-Identifier: MIT
"""load_model() and save_model(), held against those of safetensors."""

import copy

import pytest
import safetensors.torch
import torch
from torch import nn

import pinstage
from casts import on_devices, same_bits
from pinstage._tensors.lazy import Source


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(11, 6), nn.Linear(6, 11)
        self.norm, self.conv = nn.BatchNorm1d(6), nn.Conv2d(2, 3, 2)
        self.head.weight = self.embed.weight
        self.register_buffer("scratch", torch.rand(3), persistent=False)
        self.norm.train()(torch.rand(4, 6))


class Derived(nn.Linear):
    """It makes its weight from what the file has under another name."""

    def _load_from_state_dict(self, state, prefix, *rest):
        state[prefix + "weight"] = state.pop(prefix + "bias").expand(3, 3).T * 2
        super()._load_from_state_dict(state, prefix, *rest)


def negate_bias(layers, _):
    layers[0].bias.data.neg_()


def same_state(ours, theirs):
    ours, theirs = ours.state_dict(), theirs.state_dict()
    assert ours.keys() == theirs.keys()
    for name, tensor in theirs.items():
        same_bits(ours[name], tensor)


def load_through_both(model, path, **options):
    twin = copy.deepcopy(model)
    result = pinstage.load_model(model, path, **options)
    assert result == safetensors.torch.load_model(twin, path, **options)
    same_state(model, twin)
    return result


@on_devices
def test_tied_weights_are_saved_once_as_safetensors_saves_them(tmp_path, device):
    model, metadata = Tied().to(device), {"format": "pt"}
    safetensors.torch.save_model(model, tmp_path / "theirs")
    pinstage.save_model(model, tmp_path / "ours")
    assert (tmp_path / "ours").read_bytes() == (tmp_path / "theirs").read_bytes()
    pinstage.save_model(model, tmp_path / "ours", metadata, force_contiguous=False)
    found = pinstage.safe_open(tmp_path / "ours").metadata()
    assert found == {"format": "pt", "head.weight": "embed.weight"}
    assert metadata == {"format": "pt"}


@on_devices
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("left_out", ["head.weight", "embed.weight"])
def test_a_model_is_filled_in_place_and_stays_tied(path, left_out, dtype, device, monkeypatch):
    state, model = Tied().state_dict(), Tied().to(device, dtype)
    del state[left_out]
    safetensors.torch.save_file(state, path)
    addresses = [each.data_ptr() for each in model.state_dict().values()]
    monkeypatch.setattr(Source, "start", None)  # That would make new tensors.
    assert load_through_both(model, path) == (set(), [])
    assert model.head.weight is model.embed.weight
    assert addresses == [each.data_ptr() for each in model.state_dict().values()]
    same_bits(model.conv.weight.detach(), state["conv.weight"].to(dtype))


def test_a_file_with_both_tied_names_loads_as_in_pytorch():
    state, model, twin = Tied().state_dict(), Tied(), Tied()
    state["head.weight"] = torch.rand(11, 6)
    assert pinstage.load_model(model, pinstage.save(state)) == (set(), [])
    twin.load_state_dict(state)
    same_state(model, twin)


def test_missing_and_unexpected_keys_are_reported_as_by_safetensors(path):
    state, model = Tied().state_dict(), Tied()
    for name in "embed.weight", "head.weight", "conv.bias", "norm.num_batches_tracked":
        del state[name]
    safetensors.torch.save_file(state | {"extra": torch.ones(1), "scratch": torch.ones(3)}, path)
    before, messages = copy.deepcopy(model), set()
    for library, target in (pinstage, model), (safetensors.torch, Tied()):
        with pytest.raises(RuntimeError, match="Missing.*\n.*Unexpected") as caught:
            library.load_model(target, path)
        messages.add(str(caught.value))
    assert len(messages) == 1
    same_state(model, before)
    missing, unexpected = load_through_both(model, path, strict=False)
    assert (missing, unexpected) == ({"conv.bias", "embed.weight"}, ["extra", "scratch"])


def test_another_shape_is_refused_in_pytorch_s_words(path):
    pinstage.save_model(nn.Linear(2, 3), path)
    with pytest.raises(RuntimeError, match="size mismatch for weight"):
        pinstage.load_model(nn.Linear(3, 2), path, strict=False)


@on_devices
def test_what_cannot_be_read_in_place_goes_through_pytorch(path, device):
    def make():
        hooked, counted = nn.Sequential(nn.Linear(2, 2)), nn.Module()
        hooked.register_load_state_dict_post_hook(negate_bias)
        counted.register_buffer("steps", torch.zeros(2, dtype=torch.int8))
        conv = nn.Conv2d(2, 3, 2).to(memory_format=torch.channels_last)
        return nn.Sequential(Derived(3, 3), hooked, counted, conv, nn.Linear(2, 2))

    state, model, twin = make().state_dict(), make().to(device), make()
    twin[0].bias.data.copy_(model[0].bias)
    state["2.steps"] = torch.tensor([3.7, -2.0])
    pinstage.save_file(state, path)
    assert pinstage.load_model(model, path, False, device) == ({"0.bias"}, [])
    twin.load_state_dict(state, strict=False)
    same_state(model, twin)


def test_views_of_one_buffer_are_left_out_only_where_another_tensor_has_their_bytes(path):
    def make():
        model, memory = nn.Module(), torch.rand(24)
        parts = {"whole": memory[:8], "inner": memory[2:4], "astride": memory[6:10]}
        parts |= {"even": memory[12::2], "odd": memory[13:20:2]}
        for name, part in parts.items():
            model.register_buffer(name, part)
        return model

    saved, model = make(), make()
    pinstage.save_model(saved, path)
    assert pinstage.safe_open(path).keys() == ["astride", "even", "odd", "whole"]
    assert pinstage.load_model(model, path) == (set(), [])
    same_state(model, saved)


def test_it_takes_what_load_file_takes(tmp_path):
    whole, model = nn.Linear(4, 6), nn.Linear(4, 3)
    pinstage.save_model(whole, tmp_path / "model.big.safetensors")
    options = {"variant": "big", "slices": {"*": slice(3, 6)}, "dtype": torch.bfloat16}
    keys = pinstage.load_model(model, tmp_path, False, {"*": "cpu"}, names="w*", **options)
    assert keys == ({"bias"}, [])
    same_bits(model.weight.detach(), whole.weight.detach()[3:].bfloat16().float())


def test_autograd_notices_the_load(path):
    model = nn.Linear(2, 2)
    pinstage.save_model(model, path)
    loss = model(torch.rand(1, 2, requires_grad=True)).sum()
    pinstage.load_model(model, path)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_lazy_module_takes_its_shape_from_the_file(path):
    saved, model = nn.Linear(2, 3), nn.LazyLinear(3)
    pinstage.save_model(saved, path)
    assert pinstage.load_model(model, path) == (set(), [])
    same_state(model, saved)


def test_a_hook_works_on_the_loaded_values_of_a_weight_that_it_shares(path):
    def double(module, keys):
        module.weight.data *= 2

    saved, model = Tied(), Tied()
    pinstage.save_model(saved, path)
    model.head.register_load_state_dict_post_hook(double)
    pinstage.load_model(model, path)
    assert torch.equal(model.embed.weight, 2 * saved.embed.weight)
