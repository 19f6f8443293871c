# SPDX-License-Identifier: MIT
"""Module.to(), load_state_dict() and safetensors' load_file(), with mapped weights."""

import os

import pytest
import safetensors.torch
import torch
from torch import nn

import pinstage
from support import needs_gpu

# A cast on the CPU takes the same path as a move to a GPU.
DESTINATIONS = [
    pytest.param(("cpu", torch.bfloat16), id="cast"),
    pytest.param(("cuda", torch.float32), id="cuda", marks=needs_gpu),
    pytest.param(("cuda", torch.float16), id="cuda-cast", marks=needs_gpu),
]


@pytest.fixture(params=DESTINATIONS)
def to(request):
    return request.param


def make_model():
    return nn.Sequential(nn.Linear(64, 128), nn.BatchNorm1d(128), nn.Linear(128, 64))


def stored_bytes(to):
    """On the CPU, BatchNorm's count of batches needs no cast."""
    return 4 * (2 * 64 * 128 + 5 * 128 + 64) + (8 if to[0] == "cuda" else 0)


@pytest.fixture
def weights(path):
    safetensors.torch.save_file(make_model().state_dict(), path)
    return path


def mapped_model(path, make=make_model):
    model = make()
    model.load_state_dict(safetensors.torch.load_file(path), assign=True)
    return model


def compare(action):
    """Runs it patched and not. It gives a module or a state dict."""
    with pinstage.patch() as report:
        actual = action()
    actual, expected = (
        each.state_dict(keep_vars=True) if isinstance(each, nn.Module) else each
        for each in (actual, action())
    )
    assert list(actual) == list(expected)
    for name, tensor in expected.items():
        torch.testing.assert_close(actual[name], tensor, rtol=0, atol=0, check_stride=True)
        assert actual[name].requires_grad == tensor.requires_grad
    return report


def test_a_mapped_model_is_converted_from_its_file(weights, to):
    assert compare(lambda: mapped_model(weights).to(*to)).bytes == stored_bytes(to)


@pytest.mark.parametrize(
    "method", ["half", "bfloat16", "double", pytest.param("cuda", marks=needs_gpu)]
)
def test_the_short_forms(weights, method):
    report = compare(lambda: getattr(mapped_model(weights), method)())
    assert report.bytes == stored_bytes([method])


def test_without_a_cast_it_stays_mapped(weights):
    model = mapped_model(weights)
    address = model[0].weight.data_ptr()
    with pinstage.patch() as report:
        model.to("cpu").float()
    assert (report.bytes, model[0].weight.data_ptr()) == (0, address)


def test_parameters_stay_the_same_objects_and_keep_their_ties(weights, to):
    model = mapped_model(weights)
    model[2].tied = weight = model[0].weight
    with pinstage.patch() as report:
        model.to(*to)
    assert model[0].weight is model[2].tied is weight
    assert report.bytes == stored_bytes(to)


@pytest.mark.parametrize("through", [lambda each: each.data, lambda each: each.detach().numpy()])
def test_a_change_that_pytorch_does_not_count_is_kept(weights, to, through):
    def convert():
        model = mapped_model(weights)
        through(model[0].weight)[70, 3] = 99
        return model.to(*to)

    report = compare(convert)
    assert report.bytes == stored_bytes(to) - 4 * 64 * 128
    assert any("have been changed" in each for each in report.reasons)


def test_a_file_that_was_replaced_is_not_read(weights, to, tmp_path):
    model, expected = mapped_model(weights), mapped_model(weights).to(*to)
    safetensors.torch.save_file(make_model().state_dict(), tmp_path / "new")
    os.replace(tmp_path / "new", weights)
    safetensors.torch.save_file(make_model().state_dict(), f"{weights} (deleted)")
    with pinstage.patch() as report:
        model.to(*to)
    assert report.bytes == 0
    assert torch.equal(model[0].weight, expected[0].weight)


def test_views_and_memory_formats_survive(path, to):
    def make():
        return nn.Sequential(nn.Conv2d(4, 6, 1), nn.Conv2d(6, 8, 3), nn.Linear(5, 5))

    model = make().to(memory_format=torch.channels_last)
    model[2].weight.data = torch.randn(9, 5)[2:7].t()
    model[2].bias.data = torch.randn(20)[11:16]
    torch.save(model.state_dict(), path)

    def convert():
        model = make()
        model.load_state_dict(torch.load(path, mmap=True), assign=True)
        return model.to(*to)

    assert compare(convert).bytes == 4 * (24 + 6 + 8 + 5)


class KeepsItsType(nn.Linear):
    def _apply(self, fn):
        return self


def test_a_module_that_converts_itself_is_left_to_do_so(weights, to):
    def make():
        return nn.Sequential(KeepsItsType(64, 128), *make_model()[1:])

    report = compare(lambda: mapped_model(weights, make).to(*to))
    assert report.bytes == stored_bytes(to) - 4 * 65 * 128


def test_a_state_dict_is_loaded_in_place(weights, to):
    def load():
        model, state = make_model().to(*to), safetensors.torch.load_file(weights)
        address, version = model[0].weight.data_ptr(), model[0].weight._version
        model.load_state_dict(state)
        assert model[0].weight.data_ptr() == address and model[0].weight._version > version
        assert state["0.weight"].dtype == torch.float32 and state["0.weight"].is_cpu
        return model

    assert compare(load).bytes == stored_bytes(to)


def test_missing_unexpected_and_misshapen_keys_are_reported_as_before(weights, to):
    def complaint():
        state = safetensors.torch.load_file(weights)
        state["extra"] = state.pop("0.bias")
        state["2.weight"] = state["2.weight"].view(128, 64)
        with pytest.raises(RuntimeError, match="(?s)Missing.*Unexpected.*size mismatch") as error:
            make_model().to(*to).load_state_dict(state)
        return str(error.value)

    with pinstage.patch() as report:
        assert report.bytes == 0
        actual = complaint()
    assert actual == complaint()
    assert report.bytes == stored_bytes(to) - 4 * 65 * 128


def test_hooks_see_the_stored_values_and_the_last_of_tied_keys_wins(path, to):
    def make():
        return nn.Sequential(*(nn.Linear(9, 9, bias=False) for _ in range(4)))

    def scale(_, state, prefix, *rest):
        state[prefix + "weight"] = state[prefix + "weight"] / 3

    def load():
        model = make().to(*to)
        model[0].register_load_state_dict_pre_hook(scale)
        model[2].weight = model[1].weight
        model.load_state_dict(safetensors.torch.load_file(path))
        return model

    safetensors.torch.save_file(make().state_dict(), path)
    assert compare(load).bytes == 4 * 81


def test_a_file_that_is_cut_raises_where_its_mapping_would_crash(weights):
    model = mapped_model(weights)
    with pinstage.patch():
        os.truncate(weights, 100)
        with pytest.raises(ValueError, match="cut short"):
            model.half()


@needs_gpu
def test_load_file_of_safetensors(weights):
    report = compare(lambda: safetensors.torch.load_file(weights, device="cuda"))
    assert report.bytes == stored_bytes(["cuda"])


@needs_gpu
def test_a_load_comes_after_the_work_on_the_current_stream(weights):
    model, state = make_model().cuda(), safetensors.torch.load_file(weights)
    torch.cuda.synchronize()
    with pinstage.patch() as report, torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(500_000_000)
        model[0].weight.data.zero_()
        model.load_state_dict(state)
    torch.cuda.synchronize()
    assert report.bytes == stored_bytes(["cuda"])
    assert torch.equal(model[0].weight.cpu(), state["0.weight"])


def test_a_buffer_that_requires_a_gradient_still_passes_it_on(weights, to):
    module, leaf = nn.Module(), safetensors.torch.load_file(weights)["0.bias"].requires_grad_()
    module.register_buffer("bias", leaf)
    with pinstage.patch():
        module.to(*to)
    module.bias.sum().backward()
    assert torch.equal(leaf.grad, torch.ones(128))
